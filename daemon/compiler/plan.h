/* The compiler: a graph and a target in, a plan out. It is pure and links no GPU library. */
#pragma once

#include "daemon/compiler/graph.h"
#include "daemon/device/step.h"
#include "daemon/device/target.h"

/* Every buffer of a plan starts at a multiple of this many bytes. */
#define PLAN_ALIGNMENT 256

enum buffer_role { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_SCRATCH };

struct buffer {
    enum buffer_role role;
    gpuc_dtype dtype;
    size_t bytes;
    /* Of a scratch buffer: in its home if that is an output, else in the job's block of scratch. */
    size_t offset;
    int home; /* the first of the buffers that take turns in its memory; often itself */
    /* An input that is read once for a whole batch, whose jobs must so all have the same. */
    bool is_common;
};

/* A place in the argument table's row that differs from job to job. */
struct patch {
    int word;
    int source; /* a buffer, whose address is added; or a scalar, whose bytes are copied */
    int bytes;  /* of a scalar; 0 for an address */
};

/* A node that fails the job if an index is out of range. */
struct check {
    uint32_t node;
    enum op op;
    int64_t length; /* of the axis */
};

/* Immutable once made. */
struct plan {
    struct arena arena;
    /* The graph's inputs in order, then the outputs that need computing, then scratch. */
    struct buffer *buffers;
    int buffer_count;
    int *outputs; /* the buffer of each of the graph's outputs; maybe an input, or repeated */
    size_t scratch_bytes;

    struct step *steps;
    int step_count;
    /* The steps may always run in order. Unless this is NULL, it is quicker to let each wait only
     * for the steps listed here. One more list, after theirs, is for the plan's end. */
    struct awaited *awaited;

    uint64_t *row; /* a job's row of the argument table, before its patches */
    int row_words;
    struct check *checks; /* one for each of the row's first words, which a kernel may set */
    int check_count;
    struct patch *patches;
    int patch_count;
};

/* Whether it is a scratch buffer that lies in an output, before that is written. */
static inline bool is_guest(const struct plan *plan, const struct buffer *buffer) {
    return buffer->role == BUFFER_SCRATCH && plan->buffers[buffer->home].role == BUFFER_OUTPUT;
}

MUST_CHECK gpuc_status plan_new(const struct graph *graph, const struct target *target,
                                struct plan **plan);
void plan_free(struct plan *plan);

/* A guess at its work, in operations on one element. */
double step_operations(const struct step *step);

/* Writes one job's row, given the address of each buffer and the scalars of its Run message. The
 * plan has steps. */
void plan_fill_row(const struct plan *plan, const uint64_t *addresses, const uint8_t *scalars,
                   uint64_t *row);
/* The job's status, given the first `check_count` words of its row after it has run. */
MUST_CHECK gpuc_status plan_check_indices(const struct plan *plan, const uint64_t *row);
