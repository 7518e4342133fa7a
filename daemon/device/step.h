/* The work that a device is given: fused kernels, matrix products and sorts. Plain data, made by
 * the compiler. */
#pragma once

#include "proto/domain.h"
#include "proto/ops.h"

enum instruction_kind {
    INSTR_LOAD,   /* the accessed element of `buffer` */
    INSTR_INDEX,  /* the accessed position itself, as int64 */
    INSTR_SCALAR, /* a value from the argument table */
    INSTR_CAST,   /* operands[0] converted: see kernels/scalar/ for the pairs that exist */
    INSTR_APPLY,  /* `op`, which is defined for the type of its last operand */
    INSTR_REDUCE, /* operands[0], an inner value, folded with `op`, starting from operands[1] */
    INSTR_STORE,  /* operands[0] into the accessed element of `buffer` */
    /* The fold with `op` of operands[0], an inner value, up to each point of the row. operands[1]
     * is the op's identity. A kernel has at most one scan, and then one inner axis. It is
     * split only where groups start in order, and its parts then add up in `buffer`. One that is
     * split, or is the host's, has no reduction. */
    INSTR_SCAN,
    /* These two move the access by operands[0], an int64 position along an axis of `buffer`: see
     * `struct lookup`. */
    INSTR_GATHER, /* that element or, out of range, operands[1] if there is one */
    /* Folds operands[1], an int64, into that element atomically: add or maximum. The host goes
     * through the points in order, and so can also put any type, and add an int32 or a float64. If
     * it adds the last to a complex128, the imaginary part collects the rounding errors. */
    INSTR_SCATTER,
    /* The element of a product at this point of the domain, which it fills in order. A kernel has
     * at most one; if it is `skinny`, then no fold. The host is given neither this nor the next. */
    INSTR_PRODUCT,
    /* Stores a `band` product whose left matrices are operands[0], an inner value, in order. */
    INSTR_LAST_PRODUCT,
};

/* Term k of line i is at offset + i * line_stride + k * term_stride. Units are elements. */
struct lines {
    int64_t count, offset, line_stride, term_stride;
};

/* The dot product of each line of a matrix with each of a few vectors. Has no padding. */
struct skinny {
    int64_t dtype, length;
    struct lines matrix, vectors;
    int64_t is_by_vector; /* the results are [vector][line], and not [line][vector] */
};

/* Element (i, j) of matrix t is at offset + t / run * run_stride + t % run * matrix_stride +
 * i * row_stride + j * column_stride. Units are elements. */
struct matrices {
    int64_t offset, run, run_stride, matrix_stride, row_stride, column_stride;
};

/* A stack of small products, each m by k times k by n. Its kernel has batch * m rows, one inner
 * axis and no scan. */
struct band {
    int64_t batch, m, n, k;
    struct matrices right;
    struct matrices rows; /* the left ones or, of a kernel's last product, the results */
};

/* The axis that a gather or scatter looks its position up in. A negative position counts from the
 * end. One that is then out of range has no effect and, unless `check` is -1, sets word `check`
 * of the job's whole row of the argument table to 1, which fails the job. */
struct lookup {
    int64_t length, stride; /* if the length is 0, a gather can still read position 0 */
    int check;
};

/* Its operands are earlier instructions. */
struct instruction {
    enum instruction_kind kind;
    gpuc_dtype dtype;
    enum op op;
    int operands[OP_MAX_ARITY];
    int operand_count;
    bool adds_a_term; /* of an add: it is a step of a sum that is written out */
    /* An inner value is computed for each point of the domain, an outer one once for each row.
     * Outer values may be the operands of inner ones, but not the reverse, except of a reduction.
     * What is stored is at the level of its store. A scan and a scatter are inner, and so are the
     * values that they fold and the position of a scatter or of an inner gather. */
    bool inner;
    /* How many reductions come before it, one after another. A reduction of stage s is folded
     * during pass s - 1 over the row; an inner store of stage s is written during pass s. */
    int stage;
    const struct access *access; /* load, index, store, gather, scatter */
    struct lookup lookup;
    const struct skinny *skinny;
    const struct band *band;
    int buffer;        /* of the plan: for an access to memory, or a product's vectors or `rows` */
    int matrix_buffer; /* for its other side */
    int scalar;        /* scalar: one of the job's, or -1 for `constant` */
    uint64_t constant[2];
    /* Where the job's row of the argument table has the scalar's bytes, the index's offset, or the
     * address of the buffer's element `access->offset`. */
    int word;
};

enum schedule {
    SCHEDULE_MAP,    /* no reduction: one row, whose points are independent */
    SCHEDULE_ROW,    /* reductions, with memory running along the rows */
    SCHEDULE_COLUMN, /* reductions, with memory running across the rows */
    SCHEDULE_SORT,   /* a fixed kernel of kernels/sort/, with no domain and no instructions */
    SCHEDULE_SKINNY, /* a map with a product */
    SCHEDULE_SELECT, /* the first few positions of a sort; fixed like its kernels */
    SCHEDULE_TILE,   /* a map with one inner axis, walked like a column */
    SCHEDULE_BAND,   /* rows that a small product gives, or takes, or both */
};

/* A loop nest. Its domain is `rows` rows (the outer axes) of `length` points (the inner axes), in
 * row-major order. Neither is 0; either may have no axes, and is then 1. */
struct kernel {
    enum schedule schedule;
    int rank, outer_rank;
    int64_t extents[DOMAIN_MAX_RANK];
    int64_t rows, length;
    /* Each row is cut into `splits` parts of `span` points, the last perhaps shorter, which run
     * independently. With several parts, reductions yield partial results, all of stage 1, and part
     * p adds p * rows to the position of each outer store. */
    int64_t splits, span;

    struct instruction *instructions;
    int instruction_count;

    /* For devices that compile; unset for the host. */
    const char *source; /* its #include lines name files of kernels/ */
    bool is_prebuilt;   /* `source` is only its name in kernels/sort/radix.cu */
    int group_size;     /* threads */
    int64_t groups;
    /* If not 0, each group works for this many jobs of a batch at once, or for those that remain.
     */
    int jobs_per_group;
};

/* The number of the first instruction of this kind, or else one past the last. */
static inline int find_instruction(const struct kernel *kernel, enum instruction_kind kind) {
    int number = 0;
    while (number < kernel->instruction_count && kernel->instructions[number].kind != kind)
        number++;
    return number;
}

static inline bool kernel_has(const struct kernel *kernel, enum instruction_kind kind) {
    return find_instruction(kernel, kind) < kernel->instruction_count;
}

/* Element (i, j) of matrix t of the batch is at offset + t * batch_stride + i * leading + j, or
 * with i and j exchanged if `transposed`. Units are elements. */
struct matrix {
    int64_t offset, batch_stride, leading;
    int64_t transposed;
};

static inline int64_t matrix_position(const struct matrix *matrix, int64_t t, int64_t i,
                                      int64_t j) {
    return matrix->offset + t * matrix->batch_stride +
           (matrix->transposed ? j * matrix->leading + i : i * matrix->leading + j);
}

/* c[t] = a[t] (m by k) times b[t] (k by n), with c not transposed. No size is 0 or above INT32_MAX,
 * nor is `leading`; no stride is negative; `batch_stride` may be 0. Has no padding, to be hashed.
 */
struct matmul {
    int64_t dtype;
    int64_t batch, m, n, k;
    struct matrix a, b, c;
    int64_t workspace; /* bytes of scratch that the library may use */
    int64_t units;     /* how many of the device's it should fill */
};

#define LONGEST_VECTOR_SUM 4096

/* Whether it is one of those with a vector that the host has loops of its own for. */
static inline bool is_vector_product(const struct matmul *matmul) {
    return (matmul->m == 1 || (matmul->n == 1 && matmul->c.leading <= 1)) &&
           matmul->k <= LONGEST_VECTOR_SUM &&
           (matmul->dtype == GPUC_FLOAT32 || matmul->dtype == GPUC_FLOAT64);
}

/* Orders each of `rows` rows of `length` elements, stably, and writes the first `count` in that
 * order. What it reads stays as it is. No size is 0; `length` is below 2^31. Has no padding. */
struct sort {
    int64_t dtype; /* not complex. Its zeros are equal, and its NaNs are equal and the largest. */
    int64_t descending;
    int64_t rows, length, count;
    /* Whether it writes int64 positions within the row instead. Its elements are then uint32 or
     * uint64 keys, in ascending order. Only such a sort, on the host, can stop short of `length`.
     */
    int64_t gives_positions;
    int64_t first_byte, end_byte; /* of an element, from the lowest: those that decide its place */
};

/* The host is also given one row of bools, of any length, for the positions of the true ones. */
static inline bool sort_lists_nonzero(const struct sort *sort) {
    return sort->gives_positions && sort->dtype == GPUC_BOOL;
}

/* The places of a sort's buffers in `step.buffers`. */
enum { SORT_FROM, SORT_TO, SORT_WORKSPACE };

/* The places of a matrix product's buffers in `step.buffers`. */
enum { MATMUL_A, MATMUL_B, MATMUL_C, MATMUL_WORKSPACE };

#define MOST_STRANDS 8

/* The earlier steps, or launches, that must end before one starts. */
struct awaited {
    int count;
    int positions[MOST_STRANDS];
};

struct step {
    enum { STEP_KERNEL, STEP_MATMUL, STEP_SORT } kind;
    union {
        struct kernel kernel;
        struct matmul matmul;
        struct sort sort;
    };
    /* The plan's buffers that it touches. For a kernel, one for each access to memory and two for a
     * product, in order. */
    int *buffers;
    int buffer_count;
    int first_word; /* where its part of a row starts; `instruction.word` counts from here */
    int strand;     /* steps of different strands may overlap: see daemon/compiler/strands.c */
};
