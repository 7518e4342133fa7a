/* The reference evaluator. Each function adds a node to the graph `g` and works out, element by
 * element, what the node must hold. Arrays last until the test ends.
 *
 * To add an operation, make its result with array_new and fill it: by coordinates if it moves
 * elements (views.c, indexing.c), or lane by lane if it works along axes (folds.c). */
#pragma once

#include "tests/reference/scalar.h"
#include "tests/support/fixture.h"

#define NOWHERE (-1)

struct array {
    gpuc_node node;
    gpuc_dtype dtype;
    gpuc_shape shape;
    int64_t size;
    struct element *at;
    int64_t *sources; /* of a view: where each element lies in its operand, or NOWHERE */
    /* For reports of failure. */
    const char *label;
    const struct array *operands[OP_MAX_ARITY];
    bool is_elementwise;
};

typedef const struct array *array;

/* ---- array.c: inputs and elementwise work ---- */

/* Its elements are zero. Fails the test unless the node has this type. */
struct array *array_new(const char *label, gpuc_node node, gpuc_dtype dtype, gpuc_shape shape);
/* Text that lasts until the test ends. */
const char *label_of(const char *format, ...) PRINTF_LIKE(1);
const char *list_label(const char *name, const int64_t *items, int count);

bool accepts(enum op op, gpuc_dtype dtype);
/* Operations need exact operands, since tolerances are not carried through arithmetic. */
bool is_exact(array x);
/* The element that broadcasting `x` to `shape` puts at `position`. */
struct element broadcast_element(array x, const gpuc_shape *shape, int64_t position);
gpuc_shape common_shape(gpuc_shape a, gpuc_shape b);
struct element converted(struct element element, gpuc_dtype from, gpuc_dtype to);
void coordinates_of(const gpuc_shape *shape, int64_t position, int64_t *coordinates);
int64_t position_of(const gpuc_shape *shape, const int64_t *coordinates);

/* The values are rounded to the type, or wrapped. */
array input(gpuc_dtype dtype, gpuc_shape shape, const number *values);
#define VECTOR(dtype, ...)                                                                         \
    input(dtype, GPUC_SHAPE(COUNT_OF(((number[]){__VA_ARGS__}))), (number[]){__VA_ARGS__})
/* A run-time scalar. */
array constant(gpuc_dtype dtype, double value);
array iota(int64_t length);
/* Runs `x` as a job of its own, so that nothing fuses with it. */
array in_memory(array x);

array cast(array x, gpuc_dtype dtype);
/* `b` is NULL for a unary op. */
array apply(enum op op, array a, array b);
array where(array condition, array a, array b);
array philox(enum op op, array counter_low, array counter_high, array key);

/* ---- views.c ---- */

struct array *view_new(const char *label, gpuc_node node, array x, gpuc_shape shape);
/* Set one element of a view: to its operand's at these coordinates, or to the broadcast `fill`. */
void view_show(struct array *view, int64_t position, const int64_t *coordinates);
void view_fill(struct array *view, int64_t position, array fill);

struct range {
    int64_t start, stop, step; /* as in Python; GPUC_NONE omits one */
};
#define RANGE(start, stop, step) ((struct range){start, stop, step})

array reshape(array x, gpuc_shape shape);
array broadcast(array x, gpuc_shape shape);
array permute(array x, gpuc_axes order);
/* Exchanges the last two axes. */
array transpose(array x);
array slice(array x, int axis, struct range range);
array flip(array x, int axis);
/* x[..., position, ...], which drops the axis. */
array pick(array x, int axis, int64_t position);
/* Of the last two axes. */
array diagonal(array x, int64_t offset);
array windows(array x, int axis, int64_t length);
/* `count` positions from a start that is known only at run time. */
array slice_at(array x, int axis, array start, int64_t count);
array pad(array x, gpuc_padding padding, array value);

/* ---- indexing.c ---- */

/* Without `fill`, every index must be in range. */
array take(array x, array indices, int axis, array fill);
array take_along(array x, array indices, int axis, array fill);

enum scatter { PUT, ADD, PUT_ALONG, ADD_ALONG, SCATTER_COUNT };
array scatter(enum scatter how, array x, array indices, array values, int axis, gpuc_bounds bounds);
/* `view` was made from `base` by views and gathers. */
array assign(array base, array view, array values);

array concat(const array *parts, int count, int axis);
#define CONCAT(axis, ...) concat((array[]){__VA_ARGS__}, COUNT_OF(((array[]){__VA_ARGS__})), axis)

/* ---- folds.c ---- */

array reduce(enum op op, array x, gpuc_axes axes, bool keepdims);
/* Running totals by OP_add or OP_multiply. */
array scan(enum op op, array x, int axis);
/* The elements in order or, with `as_positions`, where they were. */
array in_order(array x, int axis, bool descending, bool as_positions);
array matmul(array a, array b);

enum statistic { MEAN, VAR, STD, LOGSUMEXP, SOFTMAX, LOG_SOFTMAX, STATISTIC_COUNT };
/* Of a floating array. The axes are kept, and variances have a correction of 1. */
array statistic(enum statistic which, array x, gpuc_axes axes);

/* ---- samples.c ---- */

void random_seed(uint64_t seed);
int64_t random_below(int64_t limit);
/* Small whole numbers, whose sums and products are mostly exact in any order. */
array whole_numbers(gpuc_dtype dtype, gpuc_shape shape);
/* Between -4 and 4 with every digit in use or, for an integer type, anywhere in its range. */
array noise(gpuc_dtype dtype, gpuc_shape shape);
/* A vector of the type's limits, zeros, ties, infinities and so on. */
array special_values(gpuc_dtype dtype);
/* Indices of an axis of this length, from either end. They miss it by up to `margin`. */
array random_indices(gpuc_dtype dtype, gpuc_shape shape, int64_t length, int64_t margin);

/* Every type. The first few are the most unlike, and the count stops at them unless is_thorough. */
extern const gpuc_dtype telling_types[GPUC_DTYPE_COUNT];
int telling_type_count(void);

/* ---- expect.c: running on the device under test, and comparing ---- */

/* One job, with an output for each array. */
void expect_all(const array *arrays, int count);
#define EXPECT(...) expect_all((array[]){__VA_ARGS__}, COUNT_OF(((array[]){__VA_ARGS__})))

/* Checks many arrays of one shape with few kernels: one program computes them all, and each run of
 * it picks one by its scalars. */
void expect_packed(const array *arrays, int count);

/* Checks a vector, or any array in row-major order, against values written out in the test. */
void expect_values(gpuc_node node, gpuc_dtype dtype, const number *values, int64_t count);
#define EXPECT_VALUES(node, dtype, ...)                                                            \
    expect_values(node, dtype, (number[]){__VA_ARGS__}, COUNT_OF(((number[]){__VA_ARGS__})))

void expect_same_bits(const gpuc_buffer *a, const gpuc_buffer *b);
/* Runs `node` alone, then this many times at once, and expects the same bits from all. */
void expect_repeatable(gpuc_node node, int repeats);
