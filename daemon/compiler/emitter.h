/* Writing a kernel's text: head.c starts it, emit.c adds its loops, and emit_access.c what touches
 * memory. */
#pragma once

#include "daemon/compiler/passes.h"

struct emitter {
    struct arena *arena;
    const struct kernel *kernel;
    const struct tiling *tiling;
    enum dialect dialect;
    char *text;
    size_t length, capacity;
    int depth;
    int scan;       /* its instruction, or else past the last */
    bool *computed; /* the inner values that are in scope */
    const struct route *routes;
    const bool *differs_by_lane;
    int scope, *fetched_in; /* a number for each loop, and the last in which each run was loaded */
};

/* Appends text, indenting each line by the braces that are open. */
PRINTF_LIKE(2) void put(struct emitter *e, const char *format, ...);
/* All that comes before the first instruction. It leaves braces open. */
void put_head(struct emitter *e);

/* An instruction's value for one lane, as an operand or the result of instruction `user`. */
void put_value(struct emitter *e, int number, int user);
/* These name the coordinates of the thread's row, and of its item. */
void put_row(struct emitter *e);
void put_point(struct emitter *e);
/* A lookup for one lane, or another access for all of a thread's. */
void put_access(struct emitter *e, int number);
/* Brings a tile's transposed loads, if it has any, into local memory. */
void put_staging(struct emitter *e);

static inline const struct instruction *instruction_at(const struct emitter *e, int number) {
    return &e->kernel->instructions[number];
}

static inline const char *type_of(const struct emitter *e, int number) {
    return dtypes[instruction_at(e, number)->dtype].kernel_name;
}

/* See kernels/dialect/cuda_divisor.h. */
static inline bool has_shared_divisor(const struct emitter *e,
                                      const struct instruction *instruction) {
    enum op op = instruction->op;
    bool divides = dtypes[instruction->dtype].kind < KIND_FLOAT
                       ? op == OP_floor_divide || op == OP_remainder
                       : op == OP_divide && instruction->dtype == GPUC_FLOAT32;
    return e->dialect == DIALECT_CUDA && e->tiling->shares_divisors && divides &&
           instruction->inner && !instruction_at(e, instruction->operands[1])->inner;
}
