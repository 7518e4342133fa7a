#include "tests/unit/random_graph.h"

/* A slice has three attributes for each axis. */
#define MOST_AXES (GPUC_MAX_RANK / 3)

#define ONE_OF(...) CHOICE_OF(below, __VA_ARGS__)

static chooser *choose;
static enum graph_size size;
static uint32_t last; /* node */
/* The graph has many outputs and mostly short axes, so that its steps can overlap. */
static bool is_wide;

static int64_t below(int64_t limit) {
    return limit > 1 ? choose(limit) : 0;
}

/* Many lie at a threshold of the compiler, or beside it. */
static int64_t awkward_length(void) {
    switch (is_wide ? 2 + below(16) : below(8)) {
    case 0:
        return size == GRAPH_HUGE ? ONE_OF(0, 1, 1, 1, 97, 65537, 1000003, INT32_MAX)
                                  : ONE_OF(0, 1, 1, 97);
    case 1:
        return ((int64_t)1 << below(size == GRAPH_HUGE ? 41 : 15)) + ONE_OF(-1, 0, 0, 1);
    case 2:
    case 3:
        return ((int64_t)1 << below(size == GRAPH_HUGE ? 16 : 8)) + ONE_OF(-1, 0, 0, 1);
    default:
        return 1 + below(16);
    }
}

static uint32_t recent_node(void) {
    return last - (uint32_t)below(min64(below(4) ? 2 : 20, last + 1));
}

static gpuc_dtype any_dtype(void) {
    return below(2) ? GPUC_FLOAT32 : (gpuc_dtype)below(GPUC_DTYPE_COUNT);
}

/* Returns the last node, which is another if this one is not valid. */
static uint32_t attempt(struct node node) {
    last += try_node(node);
    return last;
}
#define ATTEMPT(...) attempt((struct node){.op = __VA_ARGS__})

static gpuc_shape any_shape(void) {
    bool has_many_axes = below(8) == 7;
    gpuc_shape shape = {.rank = (int)below(has_many_axes ? GPUC_MAX_RANK + 1 : 4)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = has_many_axes ? ONE_OF(1, 2, 2, 3) : awkward_length();
    return shape;
}

static enum op any_op(enum op_kind kind) {
    enum op op = (enum op)below(OP_LIMIT);
    while (!ops[op].name || ops[op].kind != kind)
        op = (op + 1) % OP_LIMIT;
    return op;
}

static uint32_t add_slice(uint32_t x) {
    const gpuc_shape *shape = &type_of(x)->shape;
    gpuc_shape ranges = {0};
    for (int axis = 0; axis < min64(shape->rank, MOST_AXES); axis++) {
        bool is_whole = below(2);
        ranges.dims[ranges.rank++] = is_whole || below(2) ? GPUC_NONE : below(shape->dims[axis]);
        ranges.dims[ranges.rank++] = is_whole || below(2) ? GPUC_NONE : awkward_length();
        ranges.dims[ranges.rank++] = is_whole ? 1 : ONE_OF(1, 1, 1, -1, -1, 2, -3, 1 << 20);
    }
    return ATTEMPT(OP_slice, {x}, ranges);
}

static gpuc_shape shuffled_axes(int rank) {
    gpuc_shape order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int64_t other = below(axis + 1);
        order.dims[axis] = order.dims[other];
        order.dims[other] = axis;
    }
    return order;
}

static uint32_t add_view(uint32_t x) {
    gpuc_shape shape = type_of(x)->shape, order = shuffled_axes(shape.rank), other = order;
    switch (below(8)) {
    case 0:
        return ATTEMPT(OP_permute_dims, {x}, order);
    case 1:
        for (int axis = 0; axis < shape.rank; axis++)
            other.dims[axis] = shape.dims[order.dims[axis]];
        return ATTEMPT(OP_reshape, {x}, other);
    case 2:
        return ATTEMPT(OP_reshape, {x}, {1 + (int)below(3), {-1, 1 + below(4), 1 + below(2)}});
    case 3:
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = shape.dims[axis] == 1 ? awkward_length() : shape.dims[axis];
        return ATTEMPT(OP_broadcast_to, {x}, shape);
    case 4:
        return below(2) ? ATTEMPT(OP_diagonal, {x})
                        : ATTEMPT(OP_sliding_window, {x}, {2, {order.dims[0], awkward_length()}});
    default:
        return add_slice(x);
    }
}

/* An input of this shape: plain, broadcast, or with gaps and reversed. */
static uint32_t add_operand(gpuc_shape shape, gpuc_dtype dtype) {
    gpuc_shape stored = shape, ranges = {0};
    int64_t form = below(3);
    for (int axis = 0; form > 0 && axis < min64(shape.rank, MOST_AXES); axis++) {
        int64_t step = ONE_OF(1, 1, -1, 2), margin = below(9);
        stored.dims[axis] = form == 2  ? shape.dims[axis] * llabs(step) + margin
                            : below(2) ? shape.dims[axis]
                                       : 1;
        ranges.dims[ranges.rank++] = step > 0 ? margin : -1 - margin;
        ranges.dims[ranges.rank++] = GPUC_NONE;
        ranges.dims[ranges.rank++] = step;
    }
    uint32_t input = ATTEMPT(OP_input, .attributes = stored, .dtype = dtype);
    return form == 2 ? ATTEMPT(OP_slice, {input}, ranges)
                     : ATTEMPT(OP_broadcast_to, {input}, shape);
}

static void add_product(uint32_t x) {
    gpuc_type type = *type_of(x);
    int rank = type.shape.rank;
    if (rank < 2)
        return;
    gpuc_shape other = below(2) ? type.shape : (gpuc_shape){.rank = 2};
    bool is_left = below(2);
    other.dims[other.rank - 1 - is_left] = type.shape.dims[rank - 2 + is_left];
    other.dims[other.rank - 2 + is_left] = awkward_length();
    uint32_t y = add_operand(other, type.dtype);
    ATTEMPT(OP_matmul, {is_left ? x : y, is_left ? y : x});
}

static void add_lookup(uint32_t x, int64_t axis) {
    gpuc_shape shape = type_of(x)->shape;
    shape.dims[axis] = awkward_length();
    uint32_t positions = below(4)
                             ? add_operand(shape, ONE_OF(GPUC_INT8, GPUC_INT64, GPUC_UINT64))
                             : add_view(ATTEMPT(OP_iota, .attributes = {1, {shape.dims[axis]}}));
    uint32_t values = add_operand(type_of(positions)->shape, type_of(x)->dtype);
    if (below(2))
        ATTEMPT(ONE_OF(OP_take_along_axis, OP_take_or_fill), {x, positions, values}, {1, {axis}});
    else
        ATTEMPT(ONE_OF(OP_put_along_axis, OP_add_along_axis), {x, positions, values},
                {2, {axis, below(2)}});
}

/* Half of the time, the result meets its operand again. */
static void add_reduction(uint32_t x) {
    gpuc_shape kept = type_of(x)->shape, axes = shuffled_axes(kept.rank);
    axes.rank = (int)min64(ONE_OF(1, 1, 1, 2, 2, 3, 0, GPUC_MAX_RANK), kept.rank);
    for (int i = 0; i < axes.rank; i++)
        kept.dims[axes.dims[i]] = 1;
    uint32_t total = ATTEMPT(
        ONE_OF(OP_sum, OP_sum, OP_max, OP_argmin, OP_any, OP_prod, OP_min, OP_argmax, OP_all), {x},
        axes);
    if (below(2))
        ATTEMPT(OP_add, {x, ATTEMPT(OP_reshape, {total}, kept)});
}

static void add_first_few(uint32_t matrix) {
    uint32_t order = ATTEMPT(OP_argsort, {matrix}, {2, {-1, below(2)}});
    int64_t rows = awkward_length(), count = ONE_OF(1, 2, 10, 64, 65, 128, 129);
    ATTEMPT(OP_slice, {order}, {6, {0, rows, 1, 0, count, 1}});
}

/* Chance alone seldom makes a skinny product, or the first few of a long sort. */
static void add_search(void) {
    gpuc_dtype dtype = ONE_OF(GPUC_FLOAT16, GPUC_FLOAT32, GPUC_FLOAT64);
    int64_t vectors = ONE_OF(1, 1, 3, 4, 5, 8, 9, 16, 17, 32, 33, 128, 129);
    int64_t length = ONE_OF(15, 16, 97, 512, 1025, 4096, 4097, 32768, 32769);
    int64_t results = ONE_OF(7, 8, 513, 2048, 8192, 8193, 1000003, INT32_MAX);
    bool is_left = below(2);
    uint32_t a = add_operand((gpuc_shape){2, {is_left ? vectors : results, length}}, dtype);
    uint32_t b = add_operand((gpuc_shape){2, {length, is_left ? results : vectors}}, dtype);
    uint32_t scores = ATTEMPT(OP_matmul, {a, b});
    if (below(2))
        add_first_few(scores);
}

/* Nor a banded product. Later steps may follow it with row work, and another. */
static void add_small_product(void) {
    gpuc_dtype dtype = ONE_OF(GPUC_FLOAT16, GPUC_FLOAT32);
    int64_t heads = ONE_OF(1, 2, 3), m = ONE_OF(15, 16, 33), k = ONE_OF(20, 32, 65);
    uint32_t a = add_operand((gpuc_shape){4, {2, heads, m, k}}, dtype);
    uint32_t b = add_operand((gpuc_shape){3, {heads, k, ONE_OF(16, 33, 64)}}, dtype);
    uint32_t scores = ATTEMPT(OP_matmul, {a, b});
    if (below(2))
        add_reduction(scores);
    if (below(2))
        add_product(last);
}

/* Whatever an op's rule lets through, however little sense it makes. */
static void add_wild_node(void) {
    struct node node = {.op = any_op(OP_STRUCTURAL), .dtype = any_dtype()};
    for (int i = 0; i < OP_MAX_ARITY; i++)
        node.operands[i] = recent_node();
    node.attributes.rank = (int)ONE_OF(0, 1, 1, 2, 2, 3, 4, 6, 9);
    for (int i = 0; i < node.attributes.rank; i++)
        node.attributes.dims[i] =
            below(4) ? below(7) - 3
                     : ONE_OF(INT64_MIN, INT64_MIN + 1, INT64_MAX, INT32_MAX, INT32_MIN,
                              SHAPE_MAX_ELEMENTS, SHAPE_MAX_ELEMENTS / 2, -SHAPE_MAX_ELEMENTS);
    attempt(node);
}

void random_graph_grow(void) {
    uint32_t x = recent_node();
    int64_t axis = below(type_of(x)->shape.rank);
    switch (below(21)) {
    case 0:
        add_operand(any_shape(), any_dtype());
        break;
    case 1:
        ATTEMPT(OP_astype, {x}, .dtype = any_dtype());
        break;
    case 2:
    case 3:
    case 4:
        ATTEMPT(ONE_OF(OP_add, OP_multiply, OP_exp, OP_less, OP_where),
                {x, below(2) ? recent_node() : add_operand(type_of(x)->shape, any_dtype()), x});
        break;
    case 5:
    case 6:
        add_product(x);
        break;
    case 7:
    case 8:
        add_reduction(x);
        break;
    case 9:
        add_lookup(x, axis);
        break;
    case 10:
        ATTEMPT(ONE_OF(OP_cumulative_sum, OP_cumulative_prod, OP_concat, OP_concat),
                {x, recent_node()}, {1, {axis}});
        break;
    case 11:
        ATTEMPT(OP_flatnonzero, {x}, {1, {below(4)}});
        add_slice(ATTEMPT(ONE_OF(OP_argsort, OP_sort), {x}, {2, {axis, below(2)}}));
        break;
    case 12:
        if (size == GRAPH_HUGE)
            add_search();
        else
            add_first_few(x);
        break;
    case 13:
        ATTEMPT(any_op(OP_ELEMENTWISE), {x, recent_node(), recent_node()});
        break;
    case 14:
        ATTEMPT(OP_multiply, {x, ATTEMPT(OP_scalar, .dtype = any_dtype())});
        break;
    case 15:
        add_wild_node();
        break;
    case 16:
        add_small_product();
        break;
    default:
        add_view(x);
    }
}

void random_graph_begin(chooser *new_chooser, enum graph_size new_size) {
    choose = new_chooser;
    size = new_size;
    is_wide = below(4) == 3;
    last = MATRIX(any_dtype(), 1 + below(16), (int64_t)1 << below(size == GRAPH_HUGE ? 16 : 8));
    add_operand(any_shape(), any_dtype());
}

struct graph *random_graph_finish(void) {
    uint32_t outputs[32];
    size_t count = is_wide ? COUNT_OF(outputs) : 1 + (size_t)below(4);
    for (size_t i = 0; i < count; i++)
        outputs[i] = i == 0 ? last : i < 3 ? recent_node() : last - (uint32_t)below(last);
    return finish_graph(outputs, count);
}
