/* Part of gpuc.h, which is the file to include: making, viewing, indexing and joining arrays.
 * docs/views.md has the rules. Where an `axis` may be GPUC_NONE, that flattens the array first. */

/* ---- Element types and shapes ---- */

/* Bits for gpuc_isdtype. */
enum {
    GPUC_KIND_BOOL = 1,
    GPUC_KIND_UNSIGNED = 2,
    GPUC_KIND_SIGNED = 4,
    GPUC_KIND_FLOAT = 8,
    GPUC_KIND_COMPLEX = 16,
    GPUC_KIND_INTEGRAL = GPUC_KIND_UNSIGNED | GPUC_KIND_SIGNED,
    GPUC_KIND_NUMERIC = GPUC_KIND_INTEGRAL | GPUC_KIND_FLOAT | GPUC_KIND_COMPLEX,
};

typedef struct gpuc_float_info {
    gpuc_dtype dtype; /* of a complex type, its real type, which the rest describes */
    int bits;
    double eps, min, max, smallest_normal;
} gpuc_float_info;

typedef struct gpuc_integer_info {
    int bits;
    int64_t min;
    uint64_t max;
} gpuc_integer_info;

bool gpuc_isdtype(gpuc_dtype dtype, unsigned kinds);
/* Whether promotion can take `from` to `to`. */
bool gpuc_can_cast(gpuc_dtype from, gpuc_dtype to);
gpuc_status gpuc_finfo(gpuc_dtype dtype, gpuc_float_info *info);
gpuc_status gpuc_iinfo(gpuc_dtype dtype, gpuc_integer_info *info);
/* The type that one or more arrays and numbers are promoted to. */
gpuc_status gpuc_result_type(const gpuc_graph *g, const gpuc_node *operands, size_t count,
                             gpuc_dtype *dtype);
gpuc_status gpuc_broadcast_shapes(const gpuc_shape *shapes, size_t count, gpuc_shape *shape);
/* Whether `position`, one index for each axis and from the end if negative, names an element. */
bool gpuc_in_bounds(const gpuc_shape *shape, const int64_t *position);

/* ---- Creation ---- */

/* `value` converted and broadcast. */
gpuc_node gpuc_full(gpuc_graph *g, gpuc_shape shape, gpuc_node value, gpuc_dtype dtype);
gpuc_node gpuc_full_like(gpuc_graph *g, gpuc_node x, gpuc_node value);
gpuc_node gpuc_zeros(gpuc_graph *g, gpuc_shape shape, gpuc_dtype dtype);
gpuc_node gpuc_ones(gpuc_graph *g, gpuc_shape shape, gpuc_dtype dtype);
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
/* Each matrix of `x` with zeros above, or below, a diagonal. */
gpuc_node gpuc_tril(gpuc_graph *g, gpuc_node x, int64_t diagonal);
gpuc_node gpuc_triu(gpuc_graph *g, gpuc_node x, int64_t diagonal);
/* Fills `grids`, where grid i varies along axis i. `cartesian` exchanges the first two axes. */
void gpuc_meshgrid(gpuc_graph *g, const gpuc_node *vectors, size_t count, bool cartesian,
                   gpuc_node *grids);

/* ---- Views: index arithmetic in the kernel that reads them, not copies ---- */

/* One length may be -1. */
gpuc_node gpuc_reshape(gpuc_graph *g, gpuc_node x, gpuc_shape shape);
gpuc_node gpuc_ravel(gpuc_graph *g, gpuc_node x);
gpuc_node gpuc_broadcast_to(gpuc_graph *g, gpuc_node x, gpuc_shape shape);
/* Replaces each array with its broadcast to the shape of all. */
void gpuc_broadcast_arrays(gpuc_graph *g, gpuc_node *arrays, size_t count);
/* GPUC_ALL_AXES reverses their order. */
gpuc_node gpuc_permute_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_swapaxes(gpuc_graph *g, gpuc_node x, int64_t first, int64_t second);
gpuc_node gpuc_moveaxis(gpuc_graph *g, gpuc_node x, gpuc_axes source, gpuc_axes destination);
gpuc_node gpuc_matrix_transpose(gpuc_graph *g, gpuc_node x);
gpuc_node gpuc_flip(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_expand_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
/* GPUC_ALL_AXES drops every axis of length 1. */
gpuc_node gpuc_squeeze(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
/* Replaces two axes with a last one: element i is at i of `first` and i + offset of `second`. */
gpuc_node gpuc_diagonal(gpuc_graph *g, gpuc_node x, int64_t offset, int64_t first, int64_t second);
/* Every window over `axes`, which has one axis for each length. The window's axes come last. */
gpuc_node gpuc_sliding_window_view(gpuc_graph *g, gpuc_node x, gpuc_shape window, gpuc_axes axes);
/* A block of shape `sizes`. `starts` has an integer of no axes for each axis, counted from the end
 * if negative, then clamped so that the block fits. */
gpuc_node gpuc_dynamic_slice(gpuc_graph *g, gpuc_node x, const gpuc_node *starts, gpuc_shape sizes);

typedef struct gpuc_padding {
    enum { GPUC_PAD_CONSTANT, GPUC_PAD_EDGE, GPUC_PAD_REFLECT, GPUC_PAD_WRAP } mode;
    int64_t before[GPUC_MAX_RANK], after[GPUC_MAX_RANK]; /* elements, for each axis */
    gpuc_node value;                                     /* the constant; 0 if left zero */
} gpuc_padding;

gpuc_node gpuc_pad(gpuc_graph *g, gpuc_node x, const gpuc_padding *padding);

/* One item between the brackets of a NumPy subscript. */
typedef struct gpuc_subscript {
    enum { GPUC_AT, GPUC_RANGE, GPUC_NEW_AXIS, GPUC_ELLIPSIS, GPUC_ARRAY } kind;
    gpuc_node array;    /* positions, or a mask, for which a job is run to learn its count */
    int64_t start;      /* GPUC_AT: the position */
    int64_t stop, step; /* in a range, any of the three may be GPUC_NONE */
} gpuc_subscript;

gpuc_node gpuc_index(gpuc_graph *g, gpuc_node x, const gpuc_subscript *items, size_t count);

/* ---- Writing through views. `view` is `base`, or was made from it by views and gathers. ---- */

/* A new base, in which the view's elements are `values`, converted and broadcast. Fails if two of
 * them are one element of the base, unless an index list names it twice: then the last wins. */
gpuc_node gpuc_assign(gpuc_graph *g, gpuc_node base, gpuc_node view, gpuc_node values);
/* The same view of another array of the base's shape, such as the result of gpuc_assign. */
gpuc_node gpuc_rebase(gpuc_graph *g, gpuc_node base, gpuc_node view, gpuc_node new_base);
bool gpuc_is_view(const gpuc_graph *g, gpuc_node base, gpuc_node view);
/* Whether the view's elements, in row-major order, are known to be consecutive in the base. */
bool gpuc_is_contiguous(const gpuc_graph *g, gpuc_node base, gpuc_node view);

/* ---- Gather and scatter. Indices are integers, counted from the end if negative. ---- */

/* What an index that is out of range does. */
typedef struct gpuc_bounds {
    enum { GPUC_BOUNDS_FAIL, GPUC_BOUNDS_FILL, GPUC_BOUNDS_DROP } mode;
    gpuc_node fill;
} gpuc_bounds;

#define GPUC_OR_FAIL ((gpuc_bounds){GPUC_BOUNDS_FAIL, {0}})          /* fails the job */
#define GPUC_OR_FILL(value) ((gpuc_bounds){GPUC_BOUNDS_FILL, value}) /* in a gather, gives this */
#define GPUC_OR_DROP ((gpuc_bounds){GPUC_BOUNDS_DROP, {0}})          /* in a scatter, nothing */

/* The axes of `indices` take the place of `axis`, which may be GPUC_NONE. */
gpuc_node gpuc_take(gpuc_graph *g, gpuc_node x, gpuc_node indices, int64_t axis,
                    gpuc_bounds bounds);
/* `lists` has, for each of the first `count` axes, a vector of indices or a zero node for all. */
gpuc_node gpuc_take_axes(gpuc_graph *g, gpuc_node x, const gpuc_node *lists, size_t count,
                         gpuc_bounds bounds);
/* `indices` has the rank of `x`, and broadcasts with it on the other axes. */
gpuc_node gpuc_take_along_axis(gpuc_graph *g, gpuc_node x, gpuc_node indices, int64_t axis,
                               gpuc_bounds bounds);

/* A copy of `x` with `values` where gpuc_take would read. Of several at one place the last wins. */
gpuc_node gpuc_put(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values, int64_t axis,
                   gpuc_bounds bounds);
/* The same, but every value is added. */
gpuc_node gpuc_scatter_add(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values,
                           int64_t axis, gpuc_bounds bounds);
/* Likewise, where gpuc_take_along_axis would read. */
gpuc_node gpuc_put_along_axis(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values,
                              int64_t axis, gpuc_bounds bounds);
gpuc_node gpuc_add_along_axis(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values,
                              int64_t axis, gpuc_bounds bounds);

/* ---- Joining and repeating ---- */

/* `axis` may be GPUC_NONE. */
gpuc_node gpuc_concat(gpuc_graph *g, const gpuc_node *arrays, size_t count, int64_t axis);
gpuc_node gpuc_stack(gpuc_graph *g, const gpuc_node *arrays, size_t count, int64_t axis);
/* Fills `parts` with views, and fails unless `count` is the length of the axis. */
void gpuc_unstack(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_node *parts, size_t count);
/* Repeats each element along `axis`, which may be GPUC_NONE. Unless `counts` is a gpuc_int, a job
 * is run to learn its sum. */
gpuc_node gpuc_repeat(gpuc_graph *g, gpuc_node x, gpuc_node counts, int64_t axis);
gpuc_node gpuc_tile(gpuc_graph *g, gpuc_node x, gpuc_shape repetitions);
/* One shift for each axis, or one for all. GPUC_ALL_AXES rolls the flattened array. */
gpuc_node gpuc_roll(gpuc_graph *g, gpuc_node x, gpuc_shape shifts, gpuc_axes axes);
