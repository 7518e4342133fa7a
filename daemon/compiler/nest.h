/* Writing a kernel: instructions go in, and a loop nest in its simplest form comes out. */
#pragma once

#include "daemon/compiler/passes.h"
#include "proto/domain.h"

struct nest {
    struct compiler *c;
    struct domain domain; /* its axes only; the instructions have the accesses */
    bool reduces;
    struct instruction *instructions; /* in the scratch arena */
    int count;
};

/* Without reductions, a scan or a band, every axis is inner. */
struct nest nest_start(struct compiler *c, const struct domain *domain, bool reduces);

/* The domain of a finished kernel, to make another from. */
struct domain kernel_domain(const struct kernel *kernel);

/* Works out the instruction's level and stage, and returns its number. Borrows its access. */
int nest_add(struct nest *nest, struct instruction instruction);

/* Drops what no store needs, puts the outer axes first and merges the axes that it can. The kernel
 * is in the plan's arena and has no schedule yet. */
struct kernel nest_finish(struct nest *nest);

/* unroll.c: the kernel with its short axes written out, where that pays. */
struct kernel unroll_kernel(struct compiler *c, struct kernel kernel);
/* unroll.c: a map as rows along `axis`, so that what stands still along it is done once a row. */
struct kernel map_as_rows(struct compiler *c, const struct kernel *map, int axis);
