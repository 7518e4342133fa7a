#include "client/lib/call.h"

static gpuc_node call_asarray(const struct call *c) {
    return as_asked(c, arg_node(c, 0), 1);
}

/* ---- Views ---- */

ADAPTER(call_reshape, gpuc_reshape(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_ravel, gpuc_reshape(g, arg_node(c, 0), GPUC_SHAPE(-1)))
ADAPTER(call_broadcast_to, gpuc_broadcast_to(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_permute_dims, gpuc_permute_dims(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_swapaxes, gpuc_swapaxes(g, arg_node(c, 0), arg_int(c, 1), arg_int(c, 2)))
ADAPTER(call_matrix_transpose, gpuc_matrix_transpose(g, arg_node(c, 0)))
ADAPTER(call_flip, gpuc_flip(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_expand_dims, gpuc_expand_dims(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_squeeze, gpuc_squeeze(g, arg_node(c, 0), arg_axes(c, 1)))

/* ---- Creation: the dtype is the last parameter of these ---- */

static gpuc_node filled(const struct call *c, gpuc_node value) {
    gpuc_dtype dtype = arg_dtype(c, c->count - 1, type_of(c->g, value).dtype);
    return gpuc_full(c->g, arg_shape(c, 0), value, dtype);
}

static gpuc_node filled_like(const struct call *c, gpuc_node value) {
    gpuc_type like = type_of(c->g, arg_node(c, 0));
    return gpuc_full(c->g, like.shape, value, arg_dtype(c, c->count - 1, like.dtype));
}

ADAPTER(call_zeros, filled(c, gpuc_float(g, 0)))
ADAPTER(call_ones, filled(c, gpuc_float(g, 1)))
ADAPTER(call_zeros_like, filled_like(c, gpuc_int(g, 0)))
ADAPTER(call_ones_like, filled_like(c, gpuc_int(g, 1)))
ADAPTER(call_eye, gpuc_eye(g, arg_int(c, 0), arg_int(c, arg_is_none(c, 1) ? 0 : 1), arg_int(c, 2),
                           arg_dtype(c, 3, GPUC_FLOAT64)))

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

static gpuc_node call_linspace(const struct call *c) {
    gpuc_node points =
        gpuc_linspace(c->g, arg_float(c, 0), arg_float(c, 1), arg_int(c, 2), arg_bool(c, 3));
    return as_asked(c, points, 4);
}

/* clang-format off */
static const struct function functions[] = {
    ROW(asarray,          "x, dtype=None",         call_asarray,          "x as an array.")
    ROW(reshape,          "x, shape",              call_reshape,          "The same elements in another shape; one length may be -1.")
    ROW(ravel,            "x",                     call_ravel,            "The elements along one axis.")
    ROW(flatten,          "x",                     call_ravel,            "The same as ravel.")
    ROW(broadcast_to,     "x, shape",              call_broadcast_to,     "The elements repeated to fill a shape.")
    ROW(permute_dims,     "x, axes",               call_permute_dims,     "The axes in another order.")
    ROW(transpose,        "x, axes=None",          call_permute_dims,     "The axes in another order, by default reversed.")
    ROW(swapaxes,         "x, axis1, axis2",       call_swapaxes,         "Two axes exchanged.")
    ROW(matrix_transpose, "x",                     call_matrix_transpose, "The last two axes exchanged.")
    ROW(flip,             "x, axis=None",          call_flip,             "The elements in reverse order.")
    ROW(expand_dims,      "x, axis=0",             call_expand_dims,      "x with new axes of length 1.")
    ROW(squeeze,          "x, axis=None",          call_squeeze,          "x without axes of length 1.")

    ROW(zeros,      "shape, dtype=None",                              call_zeros,      "An array of zeros, by default float64.")
    ROW(ones,       "shape, dtype=None",                              call_ones,       "An array of ones, by default float64.")
    ROW(full,       "shape, fill_value, dtype=None",                  call_full,       "An array of one value.")
    ROW(zeros_like, "x, dtype=None",                                  call_zeros_like, "Zeros with the shape and type of x.")
    ROW(ones_like,  "x, dtype=None",                                  call_ones_like,  "Ones with the shape and type of x.")
    ROW(full_like,  "x, fill_value, dtype=None",                      call_full_like,  "One value with the shape and type of x.")
    ROW(arange,     "start, stop=None, step=1, dtype=None",           call_arange,     "From start, or 0, up to but not including stop.")
    ROW(linspace,   "start, stop, num=50, endpoint=True, dtype=None", call_linspace,   "Evenly spaced points from start to stop.")
    ROW(eye,        "n_rows, n_cols=None, k=0, dtype=None",           call_eye,        "Ones on diagonal k, and zeros elsewhere.")

};
/* clang-format on */

FUNCTION_TABLE(array_functions, functions);
