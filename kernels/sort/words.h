/* What a kernel of the sort finds in the argument table. The compiler includes this too. */

enum {
    SORT_WORD_ROWS,
    SORT_WORD_LENGTH,
    SORT_WORD_TILES,     /* in each row */
    SORT_WORD_RUN_TILES, /* in each of the sorted runs that are merged; a power of two */
    SORT_WORD_FROM,      /* the address of what it reads, */
    SORT_WORD_TO,        /* of what it writes, */
    SORT_WORD_SPLITS,    /* and, in a merge, of its splits */
};

/* The same for select.h. */
enum {
    SELECT_WORD_ROWS,
    SELECT_WORD_LENGTH,
    SELECT_WORD_COUNT, /* of the positions that are wanted of each row */
    SELECT_WORD_FROM,
    SELECT_WORD_TO,
    SELECT_WORD_BLOCKS, /* the address of the chosen blocks' numbers */
};

/* Its slots are a multiple of this. */
enum { SELECT_RANKED_AT_ONCE = 8 };
