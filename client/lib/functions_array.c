/* The rows of making, viewing, indexing and joining arrays, and their adapters. */
#include "client/lib/call.h"
#include "client/lib/elementwise.h"
#include "client/lib/number.h"
#include "client/lib/view.h"

#include <string.h>

#define BOOL_VALUE(x) ((gpuc_value){GPUC_VALUE_BOOL, .boolean = (x)})

static bool require(const struct call *c, gpuc_status status) {
    return graph_require(c->g, c->function->listed.name, status);
}

/* ---- Element types and shapes ---- */

/* A dtype stands for an array of that type. */
static gpuc_node typed_item(const struct call *c, int position, const gpuc_value *item) {
    if (item->kind != GPUC_VALUE_DTYPE && item->kind != GPUC_VALUE_TEXT)
        return item_node(c, position, item);
    return gpuc_zeros(c->g, GPUC_NO_AXES, item_dtype(c, position, item));
}

static gpuc_value call_result_type(const struct call *c) {
    gpuc_value given = arg_items(c, 0), result = {.kind = GPUC_VALUE_DTYPE};
    struct nodes operands = call_new_nodes(c, given.tuple.count);
    for (size_t i = 0; i < operands.count; i++)
        operands.items[i] = typed_item(c, 0, &given.tuple.items[i]);
    require(c, gpuc_result_type(c->g, operands.items, operands.count, &result.dtype));
    return result;
}

static gpuc_value call_can_cast(const struct call *c) {
    gpuc_dtype from = type_of(c->g, typed_item(c, 0, arg_value(c, 0))).dtype;
    return BOOL_VALUE(gpuc_can_cast(from, item_dtype(c, 1, arg_value(c, 1))));
}

static bool is_of_kind(const struct call *c, gpuc_dtype dtype, const gpuc_value *kind) {
    static const struct {
        const char *name;
        unsigned kinds;
    } named[] = {
        {"signed integer", GPUC_KIND_SIGNED}, {"unsigned integer", GPUC_KIND_UNSIGNED},
        {"integral", GPUC_KIND_INTEGRAL},     {"real floating", GPUC_KIND_FLOAT},
        {"numeric", GPUC_KIND_NUMERIC},       {"complex floating", GPUC_KIND_COMPLEX},
    };
    if (kind->kind == GPUC_VALUE_TEXT && kind->text)
        for (size_t i = 0; i < COUNT_OF(named); i++)
            if (strcmp(named[i].name, kind->text) == 0)
                return gpuc_isdtype(dtype, named[i].kinds);
    return item_dtype(c, 1, kind) == dtype; /* "bool" too */
}

static gpuc_value call_isdtype(const struct call *c) {
    gpuc_dtype dtype = item_dtype(c, 0, arg_value(c, 0));
    gpuc_value kinds = arg_items(c, 1);
    bool found = false;
    for (size_t i = 0; i < kinds.tuple.count; i++)
        found |= is_of_kind(c, dtype, &kinds.tuple.items[i]);
    return BOOL_VALUE(found);
}

static gpuc_value call_broadcast_shapes(const struct call *c) {
    gpuc_value given = arg_items(c, 0), result;
    gpuc_shape shape = {0};
    for (size_t i = 0; i < given.tuple.count; i++) {
        gpuc_shape pair[] = {shape, item_shape(c, 0, &given.tuple.items[i])};
        require(c, gpuc_broadcast_shapes(pair, COUNT_OF(pair), &shape));
    }
    gpuc_value *lengths = call_tuple(c, (size_t)shape.rank, &result);
    for (size_t axis = 0; axis < result.tuple.count; axis++)
        lengths[axis] = (gpuc_value){GPUC_VALUE_INT, .integer = shape.dims[axis]};
    return result;
}

static gpuc_value call_in_bounds(const struct call *c) {
    gpuc_shape shape = pinned_shape_of(c->g, arg_node(c, 0)), position = arg_shape(c, 1);
    return BOOL_VALUE(require(c, check_one_each("indices", position.rank, shape.rank)) &&
                      gpuc_in_bounds(&shape, position.dims));
}

/* ---- Creation: the dtype is the last parameter of these ---- */

static gpuc_node call_asarray(const struct call *c) {
    return as_asked(c, arg_node(c, 0), 1);
}

static gpuc_node filled(const struct call *c, gpuc_node value) {
    gpuc_dtype dtype = arg_dtype(c, c->count - 1, type_of(c->g, value).dtype);
    return gpuc_full(c->g, arg_shape(c, 0), value, dtype);
}

static gpuc_node filled_like(const struct call *c, gpuc_node value) {
    return gpuc_full_like(c->g, as_asked(c, arg_node(c, 0), c->count - 1), value);
}

ADAPTER(call_zeros, filled(c, gpuc_float(g, 0)))
ADAPTER(call_ones, filled(c, gpuc_float(g, 1)))
ADAPTER(call_zeros_like, filled_like(c, gpuc_int(g, 0)))
ADAPTER(call_ones_like, filled_like(c, gpuc_int(g, 1)))
ADAPTER(call_eye, gpuc_eye(g, arg_int(c, 0), arg_int(c, arg_is_none(c, 1) ? 0 : 1), arg_int(c, 2),
                           arg_dtype(c, 3, GPUC_FLOAT64)))
ADAPTER(call_tril, gpuc_tril(g, arg_node(c, 0), arg_int(c, 1)))
ADAPTER(call_triu, gpuc_triu(g, arg_node(c, 0), arg_int(c, 1)))

static gpuc_node call_full(const struct call *c) {
    return filled(c, arg_node(c, 1));
}

static gpuc_node call_full_like(const struct call *c) {
    return filled_like(c, arg_node(c, 1));
}

static gpuc_node call_arange(const struct call *c) {
    int stop = arg_is_none(c, 1) ? 0 : 1; /* a lone argument is the stop */
    gpuc_node range;
    if (arg_is_float(c, 0) || arg_is_float(c, 1) || arg_is_float(c, 2))
        range = gpuc_arange_float(c->g, stop ? arg_float(c, 0) : 0, arg_float(c, stop),
                                  arg_float(c, 2));
    else
        range = gpuc_arange(c->g, stop ? arg_int(c, 0) : 0, arg_int(c, stop), arg_int(c, 2));
    return as_asked(c, range, 3);
}

/* Between two numbers, whose real and imaginary parts are spaced separately. */
static gpuc_node points_between_numbers(gpuc_graph *g, const gpuc_node ends[2], int64_t count,
                                        bool endpoint) {
    union scalar start = number_convert(&g->nodes[ends[0].id], GPUC_COMPLEX128);
    union scalar stop = number_convert(&g->nodes[ends[1].id], GPUC_COMPLEX128);
    gpuc_node real = gpuc_linspace(g, start.float64[0], stop.float64[0], count, endpoint);
    if (common_dtype(g, ends, 2) != GPUC_COMPLEX128)
        return real;
    return gpuc_make_complex(g, real,
                             gpuc_linspace(g, start.float64[1], stop.float64[1], count, endpoint));
}

/* As in NumPy, the points lie along a new first axis. */
static gpuc_node points_between_arrays(gpuc_graph *g, const gpuc_node ends[2], int64_t count,
                                       bool endpoint) {
    gpuc_dtype dtype = inexact_dtype(common_dtype(g, ends, 2));
    gpuc_node start = gpuc_astype(g, ends[0], dtype_promote(dtype, GPUC_FLOAT64));
    gpuc_node distance = gpuc_subtract(g, ends[1], start);
    gpuc_node fractions = gpuc_linspace(g, 0, 1, count, endpoint);
    for (int axis = type_of(g, distance).shape.rank; axis > 0; axis--)
        fractions = gpuc_expand_dims(g, fractions, GPUC_AXES(-1));
    gpuc_node points = gpuc_add(g, gpuc_multiply(g, fractions, distance), start);
    gpuc_node is_end = gpuc_equal(g, fractions, gpuc_int(g, 1));
    return gpuc_astype(g, gpuc_where(g, is_end, ends[1], points), dtype);
}

static gpuc_node call_linspace(const struct call *c) {
    gpuc_graph *g = c->g;
    gpuc_node ends[] = {arg_node(c, 0), arg_node(c, 1)};
    int64_t count = arg_int(c, 2);
    bool endpoint = arg_bool(c, 3);
    if (!graph_is_sound(g))
        return NO_NODE;
    gpuc_node points = is_number(&g->nodes[ends[0].id]) && is_number(&g->nodes[ends[1].id])
                           ? points_between_numbers(g, ends, count, endpoint)
                           : points_between_arrays(g, ends, count, endpoint);
    if (is_integer(arg_dtype(c, 4, GPUC_FLOAT64)))
        points = gpuc_floor(g, points);
    return as_asked(c, points, 4);
}

static gpuc_value call_meshgrid(const struct call *c) {
    static const char *const indexings[] = {"xy", "ij", NULL};
    struct nodes grids = arg_nodes(c, 0);
    gpuc_meshgrid(c->g, grids.items, grids.count, arg_choice(c, 1, indexings) == 0, grids.items);
    return call_nodes(c, grids.items, grids.count);
}

/* ---- Views ---- */

ADAPTER(call_reshape, gpuc_reshape(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_ravel, gpuc_ravel(g, arg_node(c, 0)))
ADAPTER(call_broadcast_to, gpuc_broadcast_to(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_permute_dims, gpuc_permute_dims(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_swapaxes, gpuc_swapaxes(g, arg_node(c, 0), arg_int(c, 1), arg_int(c, 2)))
ADAPTER(call_moveaxis, gpuc_moveaxis(g, arg_node(c, 0), arg_axes(c, 1), arg_axes(c, 2)))
ADAPTER(call_matrix_transpose, gpuc_matrix_transpose(g, arg_node(c, 0)))
ADAPTER(call_flip, gpuc_flip(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_expand_dims, gpuc_expand_dims(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_squeeze, gpuc_squeeze(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_diagonal,
        gpuc_diagonal(g, arg_node(c, 0), arg_int(c, 1), arg_int(c, 2), arg_int(c, 3)))
ADAPTER(call_windows, gpuc_sliding_window_view(g, arg_node(c, 0), arg_shape(c, 1), arg_axes(c, 2)))

static gpuc_value call_broadcast_arrays(const struct call *c) {
    struct nodes arrays = arg_nodes(c, 0);
    gpuc_broadcast_arrays(c->g, arrays.items, arrays.count);
    return call_nodes(c, arrays.items, arrays.count);
}

/* A tuple, a vector, or for an array of one axis the start itself. */
static gpuc_node call_dynamic_slice(const struct call *c) {
    gpuc_node x = arg_node(c, 0);
    gpuc_node lone = arg_value(c, 1)->kind == GPUC_VALUE_TUPLE ? NO_NODE : arg_node(c, 1);
    bool is_lone = lone.id && type_of(c->g, lone).shape.rank == 0;
    struct nodes starts = is_lone ? (struct nodes){&lone, 1} : arg_nodes(c, 1);
    if (!require(c, check_one_each("starts", (int64_t)starts.count, type_of(c->g, x).shape.rank)))
        return NO_NODE;
    return gpuc_dynamic_slice(c->g, x, starts.items, arg_shape(c, 2));
}

/* As in NumPy: one width, one (before, after) pair, or either of them for each axis in a tuple. */
static void arg_widths(const struct call *c, int position, int rank, gpuc_padding *padding) {
    gpuc_value given = arg_items(c, position);
    bool is_nested = given.tuple.count > 0 && given.tuple.items[0].kind == GPUC_VALUE_TUPLE;
    const gpuc_value *pairs = is_nested ? given.tuple.items : &given;
    size_t count = is_nested ? given.tuple.count : 1;
    if (count != 1 && !require(c, check_one_each("pairs of widths", (int64_t)count, rank)))
        return;
    for (int axis = 0; axis < rank; axis++) {
        gpuc_shape pair = item_shape(c, position, &pairs[count == 1 ? 0 : axis]);
        if (pair.rank != 1 && pair.rank != 2) {
            call_fail(c, GPUC_INVALID, "takes one or two widths for an axis, not %d", pair.rank);
            return;
        }
        padding->before[axis] = pair.dims[0];
        padding->after[axis] = pair.dims[pair.rank - 1];
    }
}

static gpuc_node call_pad(const struct call *c) {
    static const char *const modes[] = {[GPUC_PAD_CONSTANT] = "constant",
                                        [GPUC_PAD_EDGE] = "edge",
                                        [GPUC_PAD_REFLECT] = "reflect",
                                        [GPUC_PAD_WRAP] = "wrap",
                                        NULL};
    gpuc_node x = arg_node(c, 0);
    gpuc_padding padding = {.mode = arg_choice(c, 2, modes), .value = arg_optional_node(c, 3)};
    if (padding.value.id && padding.mode != GPUC_PAD_CONSTANT)
        return call_fail(c, GPUC_INVALID, "takes 'constant_values' only with mode 'constant'");
    arg_widths(c, 1, type_of(c->g, x).shape.rank, &padding);
    return gpuc_pad(c->g, x, &padding);
}

/* ---- Gather and scatter ---- */

/* The last two parameters, "mode" and "fill_value". */
static gpuc_bounds gather_bounds(const struct call *c) {
    static const char *const modes[] = {"fail", "fill", NULL};
    gpuc_node fill = arg_optional_node(c, c->count - 1);
    if (arg_choice(c, c->count - 2, modes) == 1)
        return GPUC_OR_FILL(fill.id ? fill : gpuc_int(c->g, 0));
    if (fill.id)
        call_fail(c, GPUC_INVALID, "takes 'fill_value' only with mode 'fill'");
    return GPUC_OR_FAIL;
}

static gpuc_bounds scatter_bounds(const struct call *c) {
    static const char *const modes[] = {"fail", "drop", NULL};
    return arg_choice(c, c->count - 1, modes) == 1 ? GPUC_OR_DROP : GPUC_OR_FAIL;
}

#define GATHER(name)                                                                               \
    ADAPTER(call_##name,                                                                           \
            gpuc_##name(g, arg_node(c, 0), arg_node(c, 1), arg_axis(c, 2), gather_bounds(c)))
#define SCATTER(name)                                                                              \
    ADAPTER(call_##name, gpuc_##name(g, arg_node(c, 0), arg_node(c, 1), arg_node(c, 2),            \
                                     arg_axis(c, 3), scatter_bounds(c)))

GATHER(take)
GATHER(take_along_axis)
SCATTER(put)
SCATTER(put_along_axis)
SCATTER(scatter_add)
SCATTER(add_along_axis)

static gpuc_node call_take_axes(const struct call *c) {
    gpuc_value given = arg_items(c, 1);
    struct nodes lists = call_new_nodes(c, given.tuple.count);
    for (size_t i = 0; i < lists.count; i++)
        if (given.tuple.items[i].kind != GPUC_VALUE_NONE)
            lists.items[i] = item_node(c, 1, &given.tuple.items[i]);
    return gpuc_take_axes(c->g, arg_node(c, 0), lists.items, lists.count, gather_bounds(c));
}

/* ---- Joining and repeating ---- */

static gpuc_node call_concat(const struct call *c) {
    struct nodes arrays = arg_nodes(c, 0);
    return gpuc_concat(c->g, arrays.items, arrays.count, arg_axis(c, 1));
}

static gpuc_node call_stack(const struct call *c) {
    struct nodes arrays = arg_nodes(c, 0);
    return gpuc_stack(c->g, arrays.items, arrays.count, arg_int(c, 1));
}

static gpuc_value call_unstack(const struct call *c) {
    gpuc_node x = arg_node(c, 0);
    gpuc_shape shape = pinned_shape_of(c->g, x);
    int axis;
    if (!require(c, shape_axis(&shape, arg_int(c, 1), &axis)))
        return NODE_VALUE(NO_NODE);
    struct nodes parts = call_new_nodes(c, (size_t)shape.dims[axis]);
    gpuc_unstack(c->g, x, axis, parts.items, parts.count);
    return call_nodes(c, parts.items, parts.count);
}

ADAPTER(call_repeat, gpuc_repeat(g, arg_node(c, 0), arg_node(c, 1), arg_axis(c, 2)))
ADAPTER(call_tile, gpuc_tile(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_roll, gpuc_roll(g, arg_node(c, 0), arg_shape(c, 1), arg_axes(c, 2)))

/* ---- The table ---- */

#define VIEW(...) ALIASING_ROW(__VA_ARGS__, GPUC_VIEW)
#define COPIED_VIEW(...) ALIASING_ROW(__VA_ARGS__, GPUC_COPIED_VIEW)

#define OR_FILL ", mode='fail', fill_value=None"
#define WRITES(axis) "x, indices, values, axis=" #axis ", mode='fail'"

/* clang-format off */
static const struct function functions[] = {
    ROW(result_type,      "*arrays_and_dtypes", call_result_type,      "The dtype that arrays, numbers and dtypes are promoted to.")
    ROW(can_cast,         "from_, to",          call_can_cast,         "Whether promotion can take one dtype to another.")
    ROW(isdtype,          "dtype, kind",        call_isdtype,          "Whether a dtype is of a kind, such as 'integral' or 'real floating'.")
    ROW(broadcast_shapes, "*shapes",            call_broadcast_shapes, "The shape that several broadcast to.")
    ROW(in_bounds,        "x, position",        call_in_bounds,        "Whether x has an element at a position.")

    VIEW(asarray,   "x, dtype=None",                                  call_asarray,    "x as an array.")
    ROW(array,      "x, dtype=None",                                  call_asarray,    "x as a new array.")
    ROW(copy,       "x, dtype=None",                                  call_asarray,    "The same as array.")
    ROW(zeros,      "shape, dtype=None",                              call_zeros,      "An array of zeros, by default float64.")
    ROW(empty,      "shape, dtype=None",                              call_zeros,      "The same as zeros, which costs nothing more.")
    ROW(ones,       "shape, dtype=None",                              call_ones,       "An array of ones, by default float64.")
    ROW(full,       "shape, fill_value, dtype=None",                  call_full,       "An array of one value.")
    ROW(zeros_like, "x, dtype=None",                                  call_zeros_like, "Zeros with the shape and type of x.")
    ROW(empty_like, "x, dtype=None",                                  call_zeros_like, "The same as zeros_like.")
    ROW(ones_like,  "x, dtype=None",                                  call_ones_like,  "Ones with the shape and type of x.")
    ROW(full_like,  "x, fill_value, dtype=None",                      call_full_like,  "One value with the shape and type of x.")
    ROW(arange,     "start, stop=None, step=1, dtype=None",           call_arange,     "From start, or 0, up to but not including stop.")
    ROW(linspace,   "start, stop, num=50, endpoint=True, dtype=None", call_linspace,   "Evenly spaced points from start to stop, which may be arrays.")
    ROW(eye,        "n_rows, n_cols=None, k=0, dtype=None",           call_eye,        "Ones on diagonal k, and zeros elsewhere.")
    ROW(tril,       "x, k=0",                                         call_tril,       "x with zeros above diagonal k.")
    ROW(triu,       "x, k=0",                                         call_triu,       "x with zeros below diagonal k.")
    ROW(meshgrid,   "*arrays, indexing='xy'",                         call_meshgrid,   "A grid of coordinates for each vector; 'ij' keeps the axes in order.")

    VIEW(reshape,             "x, shape",                      call_reshape,          "The same elements in another shape; one length may be -1.")
    VIEW(ravel,               "x",                             call_ravel,            "The elements along one axis.")
    ROW(flatten,              "x",                             call_ravel,            "The same as ravel, as a new array.")
    VIEW(broadcast_to,        "x, shape",                      call_broadcast_to,     "The elements repeated to fill a shape.")
    ROW(broadcast_arrays,     "*arrays",                       call_broadcast_arrays, "Each array broadcast to the shape of all.")
    VIEW(permute_dims,        "x, axes",                       call_permute_dims,     "The axes in another order.")
    VIEW(transpose,           "x, axes=None",                  call_permute_dims,     "The axes in another order, by default reversed.")
    VIEW(swapaxes,            "x, axis1, axis2",               call_swapaxes,         "Two axes exchanged.")
    VIEW(moveaxis,            "x, source, destination",        call_moveaxis,         "Some axes moved, and the others in their order.")
    VIEW(matrix_transpose,    "x",                             call_matrix_transpose, "The last two axes exchanged.")
    VIEW(flip,                "x, axis=None",                  call_flip,             "The elements in reverse order.")
    VIEW(expand_dims,         "x, axis=0",                     call_expand_dims,      "x with new axes of length 1.")
    VIEW(squeeze,             "x, axis=None",                  call_squeeze,          "x without axes of length 1.")
    VIEW(diagonal,            "x, offset=0, axis1=0, axis2=1", call_diagonal,         "A diagonal of two axes, as the last axis.")
    VIEW(sliding_window_view, "x, window_shape, axis=None",    call_windows,          "Every window of a shape, as the last axes.")
    VIEW(dynamic_slice,       "x, starts, sizes",              call_dynamic_slice,    "A block that starts at run-time values, clamped so that it fits.")
    COPIED_VIEW(pad, "x, pad_width, mode='constant', constant_values=None", call_pad, "x with a border: 'constant', 'edge', 'reflect' or 'wrap'.")

    COPIED_VIEW(take,            "x, indices, axis=None" OR_FILL, call_take,            "The elements at some indices of an axis; the other mode is 'fill'.")
    COPIED_VIEW(take_axes,       "x, lists" OR_FILL,              call_take_axes,       "The elements at a list of indices, or None for all, of each axis.")
    COPIED_VIEW(take_along_axis, "x, indices, axis=-1" OR_FILL,   call_take_along_axis, "The elements at indices that may differ across the other axes.")
    ROW(put,                     WRITES(None),                    call_put,             "A copy of x with values where take would read; the other mode is 'drop'.")
    ROW(put_along_axis,          WRITES(-1),                      call_put_along_axis,  "A copy of x with values where take_along_axis would read.")
    ROW(scatter_add,             WRITES(0),                       call_scatter_add,     "A copy of x with every value added where take would read.")
    ROW(add_along_axis,          WRITES(-1),                      call_add_along_axis,  "A copy of x with every value added where take_along_axis would read.")

    ROW(concat,       "arrays, axis=0",        call_concat,  "Arrays joined along an axis.")
    ROW(concatenate,  "arrays, axis=0",        call_concat,  "NumPy's name for concat.")
    ROW(stack,        "arrays, axis=0",        call_stack,   "Arrays joined along a new axis.")
    VIEW(unstack,     "x, axis=0",             call_unstack, "A tuple of the parts along an axis.")
    ROW(repeat,       "x, repeats, axis=None", call_repeat,  "Each element repeated, by one count or by its own.")
    ROW(tile,         "x, repetitions",        call_tile,    "The whole array repeated along each axis.")
    COPIED_VIEW(roll, "x, shift, axis=None",   call_roll,    "The elements shifted, with those that leave coming back at the start.")
};
/* clang-format on */

FUNCTION_TABLE(array_functions, functions);
