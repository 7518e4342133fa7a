/* What a skinny product finds in the argument table, from its instruction's word on. The compiler
 * includes this too. Strides count elements. */

enum {
    SKINNY_WORD_MATRIX, /* two addresses */
    SKINNY_WORD_VECTORS,
    SKINNY_WORD_RESULT_COUNT,
    SKINNY_WORD_VECTOR_COUNT,
    SKINNY_WORD_LENGTH,
    SKINNY_WORD_MATRIX_LINE_STRIDE,
    SKINNY_WORD_MATRIX_TERM_STRIDE,
    SKINNY_WORD_VECTORS_LINE_STRIDE,
    SKINNY_WORD_VECTORS_TERM_STRIDE,
    SKINNY_WORD_COUNT
};
