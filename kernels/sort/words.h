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
