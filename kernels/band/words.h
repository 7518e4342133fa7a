/* The sizes of a banded product, and what it finds in the argument table from its instruction's
 * word on. The compiler includes this too. */

enum {
    BAND_SIDE = 32,     /* of the blocks in which the right matrix passes through local memory */
    BAND_LONGEST = 128, /* of the rows of the left matrix, and of the result */
};

/* See `struct matrices` in daemon/device/step.h. Here the strides count bytes. */
enum {
    STACK_WORD_ADDRESS,
    STACK_WORD_RUN,
    STACK_WORD_RUN_STRIDE,
    STACK_WORD_MATRIX_STRIDE,
    STACK_WORD_ROW_STRIDE,
    STACK_WORD_COLUMN_STRIDE,
    STACK_WORD_COUNT
};

enum {
    BAND_WORD_M,
    BAND_WORD_N,
    BAND_WORD_K,
    BAND_WORD_RIGHT,
    /* The left matrices of a kernel's first product, or the results of its last. */
    BAND_WORD_ROWS = BAND_WORD_RIGHT + STACK_WORD_COUNT,
};
