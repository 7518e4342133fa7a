/* Part of gpuc.h, which is the file to include: making, viewing, indexing and joining arrays. */

/* ---- Creation ---- */

/* `value` converted and broadcast. */
gpuc_node gpuc_full(gpuc_graph *g, gpuc_shape shape, gpuc_node value, gpuc_dtype dtype);
/* 0, 1, ... length - 1, as int64. */
gpuc_node gpuc_iota(gpuc_graph *g, int64_t length);
/* From `start` up to but not including `stop`, as int64 and as float64. */
gpuc_node gpuc_arange(gpuc_graph *g, int64_t start, int64_t stop, int64_t step);
gpuc_node gpuc_arange_float(gpuc_graph *g, double start, double stop, double step);
/* Evenly spaced float64 points, of which `stop` is the last if `endpoint`. */
gpuc_node gpuc_linspace(gpuc_graph *g, double start, double stop, int64_t count, bool endpoint);
/* Ones on a diagonal: 0 is the main one, and 1 the one above it. */
gpuc_node gpuc_eye(gpuc_graph *g, int64_t rows, int64_t columns, int64_t diagonal,
                   gpuc_dtype dtype);

/* ---- Views: index arithmetic in the kernel that reads them, not copies ---- */

/* One length may be -1. */
gpuc_node gpuc_reshape(gpuc_graph *g, gpuc_node x, gpuc_shape shape);
gpuc_node gpuc_broadcast_to(gpuc_graph *g, gpuc_node x, gpuc_shape shape);
/* GPUC_ALL_AXES reverses their order. */
gpuc_node gpuc_permute_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_swapaxes(gpuc_graph *g, gpuc_node x, int64_t first, int64_t second);
gpuc_node gpuc_matrix_transpose(gpuc_graph *g, gpuc_node x);
gpuc_node gpuc_flip(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_expand_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
/* GPUC_ALL_AXES drops every axis of length 1. */
gpuc_node gpuc_squeeze(gpuc_graph *g, gpuc_node x, gpuc_axes axes);

/* One item between the brackets of a Python subscript. */
typedef struct gpuc_subscript {
    enum { GPUC_AT, GPUC_RANGE, GPUC_NEW_AXIS, GPUC_ELLIPSIS } kind;
    int64_t start;      /* GPUC_AT: the position */
    int64_t stop, step; /* in a range, any of the three may be GPUC_NONE */
} gpuc_subscript;

gpuc_node gpuc_index(gpuc_graph *g, gpuc_node x, const gpuc_subscript *items, size_t count);
