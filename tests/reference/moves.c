/* Random graphs. Each grows by moves that use any of the earlier arrays, so
 * nodes are shared, and those that no output needs stay in the graph as dead code. */
#include "tests/reference/moves.h"

#define USUAL_MOVES 24
#define MAX_MOVES 150 /* of every 16th graph, which so outgrows a kernel */
#define MAX_ELEMENTS 20000
#define MAX_RANK 5
#define CHOOSE(list) ((list)[random_below(COUNT_OF(list))])

static array pool[MAX_MOVES + 1];
static int pool_size;

static bool one_in(int64_t count) {
    return random_below(count) == 0;
}

static int64_t random_length(void) {
    static const int64_t lengths[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12, 16, 33, 64, 130, 1025};
    return one_in(150) ? 0 : CHOOSE(lengths);
}

static gpuc_dtype random_dtype(void) {
    return one_in(2) ? GPUC_FLOAT32 : (gpuc_dtype)random_below(GPUC_DTYPE_COUNT);
}

static int random_axis(array x) {
    return (int)random_below(x->shape.rank);
}

/* Mostly a recent one, which makes graphs deep. */
static array earlier(void) {
    return pool[pool_size - 1 - random_below(one_in(3) ? pool_size : min64(pool_size, 2))];
}

static bool fits(const gpuc_shape *shape) {
    return shape->rank <= MAX_RANK && shape_size(shape) <= MAX_ELEMENTS;
}

/* Near overflow, the order of a sum decides its result. The other suites have those values. */
static bool is_tame(array x) {
    for (int64_t i = 0; i < x->size; i++)
        if (!(cabsl(x->at[i].value) < 1e30L && isfinite(x->at[i].tolerance)))
            return false;
    return fits(&x->shape);
}

static array fresh(gpuc_dtype dtype, gpuc_shape shape) {
    if (!fits(&shape))
        return NULL;
    if (one_in(10))
        return cast(reshape(iota(shape_size(&shape)), shape), dtype);
    return one_in(8) ? noise(dtype, shape) : whole_numbers(dtype, shape);
}

static bool usable_with(array x, array y) {
    gpuc_shape both;
    return is_exact(y) && shape_broadcast(&x->shape, &y->shape, &both) == GPUC_OK && fits(&both);
}

/* An array that broadcasts with `x`. */
static array partner(array x) {
    for (int tries = (int)random_below(6); tries > 0; tries--) {
        array y = pool[random_below(pool_size)];
        if (y != x && usable_with(x, y))
            return y;
    }
    gpuc_dtype dtype = one_in(4) ? random_dtype() : x->dtype;
    if (one_in(4))
        return constant(dtype, (double)random_below(4));
    gpuc_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = one_in(3) ? 1 : shape.dims[axis];
    return fresh(dtype, shape);
}

/* ---- Moves. Each makes an array from `x`, or returns NULL if it cannot. ---- */

static array move_elementwise(array x) {
    /* None of these can tell the two zeros apart and still give a finite result. */
    static const enum op choices[] = {
        OP_add,      OP_add,      OP_add,         OP_subtract,    OP_subtract, OP_multiply,
        OP_multiply, OP_divide,   OP_maximum,     OP_minimum,     OP_less,     OP_equal,
        OP_abs,      OP_negative, OP_square,      OP_floor,       OP_relu,     OP_remainder,
        OP_sqrt,     OP_conj,     OP_bitwise_xor, OP_logical_not, OP_real,
    };
    enum op op = CHOOSE(choices);
    array y = ops[op].arity > 1 ? partner(x) : NULL;
    if (!accepts(op, dtype_promote(x->dtype, (y ? y : x)->dtype)) ||
        (op == OP_sqrt && is_complex(x->dtype)))
        return NULL;
    return y && one_in(2) ? apply(op, y, x) : apply(op, x, y);
}

static array move_where(array x) {
    array condition = partner(x);
    return where(condition, x, one_in(2) ? condition : constant(x->dtype, 1));
}

static array move_cast(array x) {
    return cast(x, random_dtype());
}

static array move_reduce(array x) {
    static const enum op choices[] = {OP_sum, OP_sum,    OP_sum,    OP_prod, OP_max, OP_max,
                                      OP_min, OP_argmax, OP_argmin, OP_all,  OP_any};
    enum op op = CHOOSE(choices);
    /* Whether a floating product overflows on the way depends on the order. */
    if (!accepts(op, x->dtype) || (op == OP_prod && is_inexact(x->dtype)) ||
        (x->size == 0 && op != OP_sum))
        return NULL;
    gpuc_axes axes = GPUC_AXES(random_axis(x));
    for (int axis = (int)axes.axes[0] + 1; axis < x->shape.rank; axis++)
        if (one_in(3))
            axes.axes[axes.count++] = axis;
    return reduce(op, x, one_in(8) ? GPUC_ALL_AXES : axes, one_in(2));
}

/* A reduction that goes back into the array it came from, as in softmax. */
static array move_normalise(array x) {
    if (x->size == 0)
        return NULL;
    enum op op = one_in(2) && !is_complex(x->dtype) ? OP_max : OP_sum;
    array reduced = reduce(op, x, GPUC_AXES(one_in(2) ? -1 : random_axis(x)), !one_in(5));
    return usable_with(x, reduced) ? apply(OP_add, x, reduced) : NULL;
}

static array move_matmul(array x) {
    int64_t k = x->shape.dims[x->shape.rank - 1], n = random_length();
    array y = x->shape.rank > 1 && one_in(3) ? transpose(x) : fresh(x->dtype, GPUC_SHAPE(k, n));
    if (!y || x->size * y->shape.dims[y->shape.rank - 1] > 10 * (int64_t)MAX_ELEMENTS)
        return NULL;
    return matmul(x, y);
}

static array move_permute(array x) {
    gpuc_axes order = {.count = x->shape.rank};
    for (int axis = 0; axis < order.count; axis++) {
        int64_t other = random_below(axis + 1);
        order.axes[axis] = order.axes[other];
        order.axes[other] = axis;
    }
    return permute(x, order);
}

static array move_reshape(array x) {
    gpuc_shape shape = {.rank = 1 + (int)random_below(4)};
    int64_t rest = x->size;
    for (int axis = 0; axis < shape.rank - 1; axis++) {
        int64_t length = 1 + random_below(12);
        while (rest % length != 0)
            length--;
        shape.dims[axis] = length;
        rest /= length;
    }
    shape.dims[shape.rank - 1] = rest;
    return reshape(x, shape);
}

static array move_broadcast(array x) {
    gpuc_shape shape = {.rank = x->shape.rank + one_in(2)};
    for (int axis = shape.rank, from = x->shape.rank; axis-- > 0;) {
        int64_t length = --from < 0 ? 1 : x->shape.dims[from];
        shape.dims[axis] = length == 1 ? random_length() : length;
    }
    return fits(&shape) ? broadcast(x, shape) : NULL;
}

static array move_slice(array x) {
    static const int64_t steps[] = {1, 1, 1, 2, 3, -1, -1, -2};
    int axis = random_axis(x);
    int64_t step = CHOOSE(steps), margin = x->shape.dims[axis] / 3 + 1;
    int64_t low = random_below(margin), high = -1 - random_below(margin);
    struct range range = {step > 0 ? low : high, step > 0 ? high : low, step};
    if (margin == 1 || one_in(2))
        range.stop = GPUC_NONE;
    return slice(x, axis, range);
}

static array move_pick(array x) {
    int axis = random_axis(x);
    return x->shape.dims[axis] ? pick(x, axis, random_below(x->shape.dims[axis])) : NULL;
}

/* The same node read through two layouts in one kernel. */
static array move_mirror(array x) {
    array mirror = one_in(2) ? flip(x, random_axis(x)) : move_permute(x);
    return usable_with(x, mirror) ? apply(OP_add, x, mirror) : NULL;
}

static array move_diagonal(array x) {
    return x->shape.rank > 1 ? diagonal(x, one_in(2) ? 0 : random_below(5) - 2) : NULL;
}

static array move_windows(array x) {
    int axis = random_axis(x);
    return windows(x, axis, min64(x->shape.dims[axis], 1 + random_below(4)));
}

static array move_slice_at(array x) {
    int axis = random_axis(x);
    int64_t length = x->shape.dims[axis];
    return slice_at(x, axis, random_indices(GPUC_INT32, GPUC_NO_AXES, length, 2),
                    length - random_below(length / 2 + 1));
}

static array move_pad(array x) {
    gpuc_padding padding = {.mode = x->size ? random_below(GPUC_PAD_WRAP + 1) : GPUC_PAD_CONSTANT};
    for (int turns = 1 + one_in(2); turns > 0; turns--) {
        int axis = random_axis(x);
        padding.before[axis] = random_below(5);
        padding.after[axis] = random_below(5);
    }
    return pad(x, padding, constant(x->dtype, (double)random_below(3)));
}

static array move_concat(array x) {
    array parts[5];
    int axis = random_axis(x), count = 1 + (int)random_below(COUNT_OF(parts));
    for (int i = 0; i < count; i++) {
        gpuc_shape shape = x->shape;
        shape.dims[axis] = random_below(5);
        array other = pool[random_below(pool_size)];
        if (!is_exact(other) || !shape_equal(&other->shape, &x->shape))
            other = flip(x, random_axis(x));
        parts[i] = one_in(2) ? other : fresh(one_in(6) ? random_dtype() : x->dtype, shape);
        if (!parts[i])
            return NULL;
    }
    parts[random_below(count)] = x;
    return concat(parts, count, axis);
}

/* A view of 0, 1, ... limit - 1, in which the daemon can see a pattern. NULL if none fits. */
static array regular_indices(gpuc_shape shape, int64_t limit) {
    gpuc_shape distinct = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        distinct.dims[axis] = one_in(3) ? 1 : shape.dims[axis];
    int64_t count = shape_size(&distinct), step = 1 + random_below(2);
    if (count == 0 || count * step > limit)
        return NULL;
    int64_t start = one_in(2) ? limit - count * step : 0;
    array run = slice(iota(limit), 0, RANGE(start, start + count * step, step));
    return broadcast(reshape(one_in(2) ? run : flip(run, 0), distinct), shape);
}

/* Indices of an axis of `x`: given, or computed from `x`. They have its rank if `along`, and are in
 * range unless `stray`. NULL if they would pick too many elements. */
static array indices_of(array x, int axis, bool along, bool stray) {
    int64_t length = x->shape.dims[axis];
    if (along && one_in(3)) {
        array whole = cast(x, GPUC_INT32);
        return stray ? whole : apply(OP_remainder, whole, constant(GPUC_INT32, (double)length));
    }
    if (along && one_in(6))
        return in_order(x, axis, one_in(2), true);
    gpuc_shape shape = along ? x->shape : (gpuc_shape){(int)random_below(3), {0, 3}};
    for (int i = 0; along && i < shape.rank; i++)
        shape.dims[i] = one_in(3) ? 1 : shape.dims[i];
    shape.dims[along ? axis : 0] = length || stray ? random_length() : 0;
    int64_t picked = along ? shape.dims[axis] : shape_size(&shape);
    if (picked * x->size > MAX_ELEMENTS * length || (length == 0 && picked > 0 && !stray))
        return NULL;
    int64_t margin = stray ? 2 : 0;
    array regular = one_in(2) ? regular_indices(shape, length + margin) : NULL;
    gpuc_dtype dtype = one_in(2) ? GPUC_INT64 : (gpuc_dtype)(GPUC_INT8 + random_below(8));
    return regular ? regular : random_indices(dtype, shape, length, margin);
}

static array gathered(array x, array indices, int axis, bool along, bool stray) {
    return (along ? take_along : take)(x, indices, axis, stray ? constant(x->dtype, 1) : NULL);
}

static array move_gather(array x) {
    int axis = random_axis(x);
    bool along = one_in(2), stray = one_in(3);
    array indices = indices_of(x, axis, along, stray);
    return indices ? gathered(x, indices, axis, along, stray) : NULL;
}

/* Values to write through a view: often its own, changed. */
static array values_for(array view) {
    if (one_in(3))
        return apply(OP_add, view->shape.rank ? flip(view, random_axis(view)) : view, view);
    array values = partner(view);
    gpuc_shape both = values ? common_shape(values->shape, view->shape) : GPUC_NO_AXES;
    bool usable = values && shape_equal(&both, &view->shape) &&
                  (is_complex(view->dtype) || !is_complex(values->dtype));
    return usable ? values : NULL;
}

static array move_scatter(array x) {
    enum scatter how = random_below(SCATTER_COUNT);
    int axis = random_axis(x);
    bool along = how == PUT_ALONG || how == ADD_ALONG, stray = one_in(3);
    array indices = indices_of(x, axis, along, stray);
    array values = indices ? values_for(gathered(x, indices, axis, along, stray)) : NULL;
    if (!values || !is_tame(values))
        return NULL;
    return scatter(how, x, indices, values, axis, stray ? GPUC_OR_DROP : GPUC_OR_FAIL);
}

static array move_assign(array x) {
    static array (*const writable_views[])(array) = {
        move_slice,   move_slice,    move_pick,     move_permute,
        move_reshape, move_diagonal, move_slice_at, move_gather,
    };
    array view = x;
    for (int64_t depth = 1 + random_below(4); depth > 0 && view->shape.rank > 0; depth--) {
        array deeper = CHOOSE(writable_views)(view);
        view = deeper && fits(&deeper->shape) ? deeper : view;
    }
    array values = values_for(view);
    return values ? assign(x, view, values) : NULL;
}

static array move_scan(array x) {
    return scan(!is_inexact(x->dtype) && one_in(3) ? OP_multiply : OP_add, x, random_axis(x));
}

static array move_sort(array x) {
    int axis = random_axis(x);
    bool descending = one_in(2);
    return in_order(x, axis, descending, one_in(2));
}

static const struct move {
    array (*make)(array x);
    int weight;
    bool needs_axis;
    bool computes; /* and so needs an exact operand */
} moves[] = {
    {move_elementwise, 8, false, true}, {move_where, 1, false, true},
    {move_cast, 2, false, true},        {move_reduce, 3, true, true},
    {move_normalise, 3, true, true},    {move_matmul, 1, true, true},
    {move_mirror, 1, true, true},       {move_permute, 3, true, false},
    {move_reshape, 3, false, false},    {move_broadcast, 2, false, false},
    {move_slice, 3, true, false},       {move_pick, 1, true, false},
    {move_diagonal, 1, true, false},    {move_windows, 1, true, false},
    {move_slice_at, 1, true, false},    {move_pad, 2, true, false},
    {move_concat, 2, true, true},       {move_gather, 3, true, true},
    {move_scatter, 3, true, true},      {move_assign, 2, false, true},
    {move_scan, 2, true, true},         {move_sort, 1, true, true},
};

static array random_move(array x) {
    const struct move *move;
    do
        move = &CHOOSE(moves);
    while (random_below(8) >= move->weight);
    if ((move->needs_axis && x->shape.rank == 0) || (move->computes && !is_exact(x)))
        return NULL;
    return move->make(x);
}

static array first_array(void) {
    for (;;) {
        gpuc_shape shape = {.rank = 1 + (int)random_below(4)};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = random_length();
        array x = fresh(random_dtype(), shape);
        if (x)
            return x;
    }
}

struct outputs random_graph(int seed, bool fused) {
    random_seed((uint64_t)seed);
    pool_size = 0;
    pool[pool_size++] = first_array();
    int64_t size = seed % 16 == 15 ? MAX_MOVES : 6 + random_below(USUAL_MOVES - 5);
    while (pool_size < size) {
        array made = random_move(earlier());
        if (made && is_tame(made))
            pool[pool_size++] = fused ? made : in_memory(made);
    }
    struct outputs outputs = {1 + (int)random_below(MAX_OUTPUTS), {pool[pool_size - 1]}};
    for (int i = 1; i < outputs.count; i++)
        outputs.arrays[i] = one_in(2) ? earlier() : pool[random_below(pool_size)];
    return outputs;
}
