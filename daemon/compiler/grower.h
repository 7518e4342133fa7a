/* The kernel that is being grown: grow.c decides what it computes, rows.c how it reduces, and
 * instruct.c writes its instructions. */
#pragma once

#include "daemon/compiler/fuser.h"

/* Bounds on one kernel, which keep its compile time and its registers in check. */
#define MAX_REQUESTS 192
#define MAX_LOADS 40
#define MAX_BULK 48 /* see bulk_of */

struct request {
    const struct value *value;
    const struct access *access;
    const struct access *source; /* of a gather, into what it reads */
    struct request *next;        /* for the same value */
    struct request *operands[OP_MAX_ARITY];
    struct request **terms; /* of a reduction that is written out, in place of operands[0] */
    bool loaded;
    int instruction;
};

struct grower {
    struct compiler *c;
    struct facts *facts; /* by id */

    /* A view adds a request but cannot be declined, hence the slack. */
    struct domain domain;
    struct access accesses[4 * MAX_REQUESTS];
    struct request requests[4 * MAX_REQUESTS];
    const struct value *waiting[4 * MAX_REQUESTS]; /* requested and not visited; ascending */
    const struct value *visited[4 * MAX_REQUESTS];
    int request_count, waiting_count, visited_count;
    int operations, reductions, bulk;
    int possible_loads; /* requests that are loaded or undecided */
    int64_t length;     /* of a row; 0 until the first reduction */
    bool may_reduce;
    const struct value *scan; /* the one whose axis its rows were laid along, or NULL */
    bool has_scanned;
    int64_t product_size;   /* of the skinny product that it could compute, or 0 */
    int64_t band_rows;      /* of each matrix of its banded products, or 0 */
    bool has_first_product; /* a banded one */
    bool stores_points;     /* the stored value runs along the rows, so it needs a second pass */
};

/* A write to memory, whose operands are the results of `requests`. */
struct ending {
    struct instruction write;
    struct request *requests[2];
};

static inline int count_requests(const struct facts *facts) {
    int count = 0;
    for (const struct request *request = facts->requests; request; request = request->next)
        count++;
    return count;
}

static inline struct lookup lookup_of(const struct value *value) {
    return (struct lookup){value->is.length, value->is.stride, value->is.position};
}

/* grow.c: whether the kernel can take this many further operations and loads. */
bool grower_has_room(const struct grower *g, int64_t operations, int64_t loads);
/* How long a compiler takes over one use of the value, in plain math functions. Its time grows
 * faster than their number: 16 sines take NVRTC 2 s, and 32 over 6 s. */
int bulk_of(const struct grower *g, const struct value *value);

/* rows.c */
/* Whether the kernel would compute each element of the value about once, as it is requested. */
bool is_seldom_repeated(const struct grower *g, const struct value *value);
/* Whether a large kernel would compute its elements so often that a step of its own would pay. */
bool is_often_repeated(const struct grower *g, const struct value *value);
/* Whether the kernel can fold `reduction` once for each of the elements that `request` touches. */
bool reduction_fits(const struct grower *g, const struct request *request,
                    const struct value *reduction);
/* Whether the kernel can compute the scan along its rows. */
bool scan_fits(const struct grower *g, const struct request *request, const struct value *scan);
/* Lays the kernel's rows along those of a banded product, unless it is wanted in some other way. */
bool follow_band(struct grower *g, const struct request *request);
/* Whether the reduction is better as one operation for each term, which needs no rows. */
bool should_write_out(const struct grower *g, const struct value *reduction);
/* The first reduction gives the kernel its rows. */
void open_rows(struct grower *g, const struct access *result, int64_t length);
/* Where the terms are of a reduction that is folded, or one of a reduction that is written out. */
const struct access *access_to_rows(struct grower *g, const struct access *result);
const struct access *access_to_term(struct grower *g, const struct request *request, int64_t term);

/* instruct.c: the instruction of a banded product, whose `rows` lie in `buffer`. */
struct instruction band_instruction(struct grower *g, enum instruction_kind kind,
                                    const struct value *product, const struct matrices *rows,
                                    int buffer);
/* Writes the kernel that has been grown, and schedules it. */
void close_kernel(struct grower *g, const struct ending *endings, int count);
