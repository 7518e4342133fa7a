/* The passes that turn a graph into a plan, in the order that plan.c runs them.
 *
 * They allocate only from the two arenas, which jump back to plan.c when memory runs out, so none
 * of them can fail.
 */
#pragma once

#include "daemon/compiler/ir.h"
#include "daemon/compiler/plan.h"

struct compiler {
    const struct graph *graph;
    const struct target *target;
    struct plan *plan;    /* what it points to is in its own arena */
    struct arena scratch; /* for everything that the plan does not keep */
    struct ir ir;
    struct prospect *prospects; /* by node */
    struct value **outputs;
};

/* lower.c: fills `ir` and `outputs` from the graph. */
void lower_graph(struct compiler *c);
/* `a` as another type, through the casts that kernels have. */
struct value *lower_convert(struct compiler *c, struct value *a, gpuc_dtype to);

/* The type in which `op` is computed for operands of `dtype`. */
gpuc_dtype working_dtype(enum op op, gpuc_dtype dtype);

/* A node whose result is not empty, for the functions below to lower. What they return may be in a
 * working type. */
struct lowering {
    uint32_t node;
    enum op op;
    const int64_t *attributes;
    struct operand {
        struct value *value;
        const gpuc_shape *shape;
    } * operands;
    size_t operand_count;
    struct op_outcome outcome;
};

static inline bool is_pointwise(enum op op) {
    return ops[op].kind == OP_ELEMENTWISE || op == OP_astype;
}

/* For a pointwise node: `a` in the type of the operand at `position`, and the op on such values. */
struct value *lower_operand(struct compiler *c, const struct lowering *node, size_t position,
                            struct value *a);
struct value *lower_apply(struct compiler *c, const struct lowering *node,
                          struct value *const *values);

/* What will become of a node's result. */
struct prospect {
    bool is_private; /* one node alone uses its value */
    /* The fewest bytes of an element, of it and of the pointwise results that follow one by one
     * from it alone. 0 if the last of those is stored anyway. */
    size_t cheapest_store;
};

/* Of a join, in one kernel. */
#define MOST_PARTS 4

/* join.c */
struct value *lower_concat(struct compiler *c, const struct lowering *node);
void find_prospects(struct compiler *c);
/* A pointwise node with these operands as a join of its parts, or NULL if that would not pay. */
struct value *lower_by_parts(struct compiler *c, const struct lowering *node,
                             struct value *const *values);

/* A shape seen from one of its axes. */
struct along {
    int64_t before, length, after;
};

struct along along_axis(const gpuc_shape *shape, int axis);
/* Positions `first` to `first + count` of that axis. */
struct layout along_range(struct along along, int64_t first, int64_t count);

/* product.c: `a` and `b` have the result's element type. */
struct value *lower_matmul(struct compiler *c, struct value *a, const gpuc_shape *a_shape,
                           struct value *b, const gpuc_shape *b_shape, const gpuc_shape *shape);
/* extremes.c: `op` is argmax or argmin, computed in `dtype`. */
struct value *lower_arg_extreme(struct compiler *c, enum op op, gpuc_dtype dtype, struct value *a,
                                const struct op_outcome *outcome);
/* indexing.c */
struct value *lower_take(struct compiler *c, const struct lowering *node);
struct value *lower_put(struct compiler *c, const struct lowering *node);
struct value *lower_add_at(struct compiler *c, const struct lowering *node);
struct value *lower_nonzero(struct compiler *c, const struct lowering *node);
/* sequence.c */
struct value *lower_scan(struct compiler *c, enum op op, struct value *a, struct along along);
/* The longest axis that one kernel scans. */
int64_t longest_scan(const struct target *target, bool along_memory);
struct value *lower_cumulative(struct compiler *c, const struct lowering *node);
/* sort.c */
struct value *lower_sort(struct compiler *c, const struct lowering *node);
/* Unsigned keys, whose ascending order is the one that is wanted of `a`. */
struct value *sort_keys(struct compiler *c, struct value *a, bool descending);
/* What those were made from. */
struct value *source_of_keys(struct value *keys, bool *descending);
/* select.c: like ir_view, but does not sort whole rows for the first few places of each. */
struct value *lower_view(struct compiler *c, struct value *a, const struct layout *layout);

/* fuse.c: decides which values are stored, and adds the plan's buffers and steps. */
void fuse_values(struct compiler *c);

/* schedule.c: decides how a kernel's domain is walked, and adds it to the plan, as several steps if
 * it splits. Like fusion, it adds the last step first. */
void schedule_kernel(struct compiler *c, struct kernel kernel);

/* pieces.c: adds a library product as steps over blocks of its result, each of bounded work. */
void matmul_add_steps(struct compiler *c, const struct matmul_calls *calls, int a, int b, int to);
/* Whether a call of this size is worth making, where a larger one would need these copied. */
bool matmul_call_pays(const struct target *target, const struct matmul *call, int64_t elements);

/* sort.c: adds the steps of a sort between two buffers, the last first. */
void sort_add_steps(struct compiler *c, const struct sort *sort, int from, int to);
/* merge.c and radix.c: the two ways to do that with kernels. */
int merge_count_passes(const struct target *target, const struct sort *sort);
void merge_add_steps(struct compiler *c, const struct sort *sort, int from, int to);
void radix_add_steps(struct compiler *c, const struct sort *sort, int from, int to);
/* select.c: adds the step of a VALUE_SELECT. `blocks` is any buffer if it has none. */
void select_add_step(struct compiler *c, const struct value *positions, int from, int blocks,
                     int to);

/* Products need groups of 32. A CPU is given half that for speed, but can run them. */
#define LEAST_GROUP_SIZE 16

/* How threads share a skinny product; see kernels/skinny/tile.h. */
struct skinny_tiling {
    const struct skinny *product; /* NULL in other kernels */
    int64_t group_size, results, jobs, vectors, items, stretch;
    bool is_across, matrix_is_packed, vectors_are_packed, streams, is_short, is_long, is_one_round;
    int64_t shifts; /* so many groups share a tile's lines, each with `vectors` of a job's */
};

/* skinny.c */
bool skinny_suits(const struct target *target, const struct skinny *product);
struct skinny_tiling skinny_choose_tiling(const struct target *target,
                                          const struct skinny *product);
/* A guess at the work of one result, in operations on one element. */
int64_t skinny_operations(const struct skinny *product);
void skinny_add_words(struct plan *plan, struct step *step, const struct instruction *instruction);

#define VECTOR_BYTES 16
/* A tile stages this much of each point, and in all at most half the local memory that every device
 * has. */
#define STAGED_BYTES_PER_POINT 16
#define STAGED_BYTES (16 * KIB)

/* How threads share a kernel's domain; see kernels/schedule/loops.h. */
struct tiling {
    int group_size, team, lanes, unroll;
    bool resident; /* a part of a row fits its team's registers, and stays there between passes */
    struct skinny_tiling skinny;
    int cluster;    /* so many groups, each one team, share a row; 0 if they do not */
    bool is_ragged; /* the lanes need not divide their axis */
    bool crosses;   /* nor stop at its end: they follow the points of a map in order */
    bool is_snug;   /* a row that is resident fills more than half of its registers */
    int steps;      /* that each group takes; 0 for a reduction, whose parts are chosen apart */
    bool
        comes_in_pairs; /* a unit must have room for two groups, one to load while the other sums */
    bool shares_divisors; /* a thread has enough points to prepare a divisor for */
    bool has_whole_steps; /* a step's text comes twice, first without tests */
};

/* band.c */
bool band_suits(const struct target *target, const struct matmul *sizes);
/* Returns the value whose buffer has an operand's matrices, which is a view's source if it can be.
 */
const struct value *band_locate(const struct value *value, int64_t rows, int64_t columns,
                                struct matrices *matrices);
/* If the value is a banded product, or a reordering of one that its kernel can write, returns that
 * product and where in the value its results go. Otherwise NULL. */
const struct value *band_place(const struct value *stored, struct matrices *results);
/* The first instruction that has a band, or NULL. */
const struct instruction *band_of(const struct kernel *kernel);
/* Also sets the kernel's groups and parts. */
struct tiling band_share(const struct target *target, struct kernel *kernel);
void band_add_words(struct plan *plan, struct step *step, const struct instruction *instruction);

/* tiling.c: for a map, row, column or tile. */
struct tiling choose_tiling(struct compiler *c, const struct kernel *kernel);
/* lanes.c: sets `lanes`, to at most `most`, and `is_ragged` and `crosses`. */
void choose_lanes(struct compiler *c, const struct kernel *kernel, int most, struct tiling *tiling);
/* The most lanes, up to `most`, that divide their axis and whose accesses move as vectors. */
int choose_whole_lanes(struct compiler *c, const struct kernel *kernel, int most);

/* How a load or store moves a thread's lanes; see kernels/schedule/routes.h. Accesses to
 * neighbouring elements form a run, and share the route of its lowest, the leader. */
struct route {
    int leader, member, width;
    int lanes, step, origin, chunk, piece;
    bool is_span;          /* all lanes lie in one piece */
    bool is_flat, crosses; /* where lanes cross: whether it follows them in order, or not */
    bool is_staged;        /* it goes through local memory, being transposed */
};

/* routes.c: one for each instruction, in the scratch arena; of those of other kinds,
 * only a gather of whole vectors has its `chunk` set. */
struct route *find_routes(struct compiler *c, const struct kernel *kernel, int lanes, bool crosses);
/* Whether the access takes one element after another, throughout the domain. */
bool is_in_order(const struct kernel *kernel, const struct access *access);
/* Whether the tile's load runs along its rows, and so across neighbouring threads. */
bool is_transposed(const struct kernel *kernel, const struct instruction *load);

/* table.c: gives the step its words in the argument table. */
void table_add_step(struct compiler *c, struct step *step);
void table_add_words(struct plan *plan, const int64_t *words, size_t count);
/* Adds a word for an address in a buffer, and lists the buffer in the step. */
void table_add_address(struct plan *plan, struct step *step, int buffer, size_t byte_offset);
/* Returns the check's word. Checks come before every step's words. */
int table_add_check(struct plan *plan, struct check check);

/* A kernel's words start with these, then two for each extent. After the word of an access come
 * those of its strides that are not 0 or 1, then the three of its lookup. */
enum { WORD_ROWS, WORD_LENGTH, WORD_SPAN, WORD_EXTENTS };

static inline bool stride_is_literal(int64_t stride) {
    return stride == 0 || stride == 1;
}

static inline int lookup_word(const struct kernel *kernel, const struct instruction *lookup) {
    int word = lookup->word + 1;
    for (int axis = 0; axis < kernel->rank; axis++)
        word += !stride_is_literal(lookup->access->strides[axis]);
    return word;
}

/* emit.c: the text of a kernel that has its words, in the plan's arena. */
const char *emit_kernel(struct compiler *c, const struct kernel *kernel,
                        const struct tiling *tiling);
/* head.c: the lines that include the dialect. */
const char *emit_dialect(enum dialect dialect);
/* Those, and the lines for one type's scalar functions, in the scratch arena. */
const char *emit_includes(struct compiler *c, gpuc_dtype dtype);

/* scratch.c: places the scratch buffers, reusing those that are no longer needed. */
void place_scratch(struct compiler *c);

/* plan.c */
int plan_add_buffer(struct plan *plan, enum buffer_role role, gpuc_dtype dtype, int64_t elements);
struct step *plan_add_step(struct plan *plan);

/* Reductions and other axes of up to this length are written out, in large kernels. */
#define SHORT_AXIS 4

/* Whether so many points keep the device busy. For fewer, a quick compile matters more. */
static inline bool is_worth_unrolling(const struct target *target, int64_t points) {
    return points >= (int64_t)target->units * 256;
}

/* Whether a thread's lanes are neighbouring rows, and not points of one row. */
static inline bool has_row_lanes(const struct kernel *kernel) {
    return kernel->schedule == SCHEDULE_COLUMN || kernel->schedule == SCHEDULE_TILE;
}

static inline int kernel_lane_axis(const struct kernel *kernel) {
    return (has_row_lanes(kernel) ? kernel->outer_rank : kernel->rank) - 1;
}

static inline int64_t words_of(const struct instruction *instruction) {
    return ceil_div((int64_t)dtypes[instruction->dtype].size, 4);
}

static inline bool is_load_or_store(const struct instruction *instruction) {
    return instruction->kind == INSTR_LOAD || instruction->kind == INSTR_STORE;
}

/* Whether the access comes back to its elements often enough to find them in a cache. */
static inline bool is_reused(const struct kernel *kernel, const struct instruction *instruction) {
    int64_t repeats = 1;
    for (int axis = 0; axis < kernel->rank; axis++)
        repeats *= instruction->access->strides[axis] ? 1 : kernel->extents[axis];
    return repeats > SHORT_AXIS;
}

static inline bool looks_up(const struct instruction *instruction) {
    return instruction->kind == INSTR_GATHER || instruction->kind == INSTR_SCATTER;
}

static inline bool writes_memory(const struct instruction *instruction) {
    return instruction->kind == INSTR_STORE || instruction->kind == INSTR_SCATTER ||
           instruction->kind == INSTR_LAST_PRODUCT;
}

static inline bool touches_memory(const struct instruction *instruction) {
    return instruction->access && instruction->kind != INSTR_INDEX;
}

/* Whether the instruction is a scan whose parts pass their totals on through its buffer. */
static inline bool has_ledger(const struct kernel *kernel, const struct instruction *instruction) {
    return instruction->kind == INSTR_SCAN && kernel->splits > 1;
}

/* nest.c: for each instruction, whether its value may change along the axis. In the scratch arena.
 */
bool *find_moving(struct compiler *c, const struct kernel *kernel, int axis);
/* How many times the kernel goes over each row. */
int kernel_passes(const struct kernel *kernel);
