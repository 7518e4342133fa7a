/* Writing a kernel's text: head.c starts it, and emit.c adds its loops. */
#pragma once

#include "daemon/compiler/passes.h"

struct emitter {
    struct arena *arena;
    const struct kernel *kernel;
    const struct tiling *tiling;
    char *text;
    size_t length, capacity;
    int depth;
    int scan;       /* its instruction, or else past the last */
    bool *computed; /* the inner values that are in scope */
};

/* Appends text, indenting each line by the braces that are open. */
PRINTF_LIKE(2) void put(struct emitter *e, const char *format, ...);
/* All that comes before the first instruction. It leaves braces open. */
void put_head(struct emitter *e, enum dialect dialect);

static inline const struct instruction *instruction_at(const struct emitter *e, int number) {
    return &e->kernel->instructions[number];
}

static inline const char *type_of(const struct emitter *e, int number) {
    return dtypes[instruction_at(e, number)->dtype].kernel_name;
}
