/* The type and shape rule of each op. */
#include "proto/ops.h"

#include <inttypes.h>
#include <string.h>

typedef gpuc_status rule(const struct op_use *use, struct op_outcome *out);

static gpuc_status expect_attributes(const struct op_use *use, size_t count) {
    if (use->attribute_count != count)
        return FAIL(GPUC_INVALID, "takes %zu attributes, not %zu", count, use->attribute_count);
    return GPUC_OK;
}

static gpuc_status stated_dtype(const struct op_use *use, gpuc_dtype *dtype) {
    if (use->dtype >= GPUC_DTYPE_COUNT)
        return FAIL(GPUC_BAD_TYPE, "unknown element type %" PRIu32, use->dtype);
    *dtype = use->dtype;
    return GPUC_OK;
}

static gpuc_status stated_shape(const struct op_use *use, gpuc_shape *shape) {
    if (use->attribute_count > GPUC_MAX_RANK)
        return FAIL(GPUC_INVALID, "an array has at most %d axes, not %zu", GPUC_MAX_RANK,
                    use->attribute_count);
    shape->rank = (int)use->attribute_count;
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = use->attributes[axis];
    return GPUC_OK;
}

/* Reads the attributes as distinct axes of the first operand. */
static gpuc_status stated_axes(const struct op_use *use, int axes[GPUC_MAX_RANK], unsigned *set) {
    *set = 0;
    for (size_t i = 0; i < use->attribute_count; i++) {
        int axis;
        TRY(shape_axis(&use->operands[0]->shape, use->attributes[i], &axis));
        if (*set >> axis & 1)
            return FAIL(GPUC_INVALID, "axis %d is named twice", axis);
        *set |= 1U << axis;
        axes[i] = axis;
    }
    return GPUC_OK;
}

static gpuc_status expect_broadcast(const gpuc_shape *from, const gpuc_shape *to) {
    gpuc_shape both;
    if (shape_broadcast(from, to, &both) != GPUC_OK || !shape_equal(&both, to))
        return FAIL(GPUC_INVALID, "shape %s does not broadcast to %s", shape_text(from).text,
                    shape_text(to).text);
    return GPUC_OK;
}

static void append_axis(struct layout *layout, const struct layout *source, int axis) {
    layout->strides[layout->shape.rank] = source->strides[axis];
    layout->shape.dims[layout->shape.rank++] = source->shape.dims[axis];
}

static gpuc_status is_view(const struct op_use *use, struct op_outcome *out) {
    out->operand_dtype = use->operands[0]->dtype;
    out->type = (gpuc_type){out->operand_dtype, out->layout.shape};
    return GPUC_OK;
}

/* Attributes: the shape. */
static gpuc_status input_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_dtype(use, &out->type.dtype));
    TRY(stated_shape(use, &out->type.shape));
    return shape_check(&out->type.shape);
}

static gpuc_status scalar_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(expect_attributes(use, 0));
    return stated_dtype(use, &out->type.dtype);
}

/* Attributes: the length. */
static gpuc_status iota_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(expect_attributes(use, 1));
    out->type = (gpuc_type){GPUC_INT64, {1, {use->attributes[0]}}};
    return shape_check(&out->type.shape);
}

static gpuc_status astype_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(expect_attributes(use, 0));
    out->operand_dtype = use->operands[0]->dtype;
    out->type.shape = use->operands[0]->shape;
    return stated_dtype(use, &out->type.dtype);
}

/* Attributes: the shape, in which one length may be -1 for "whatever is left". */
static gpuc_status reshape_rule(const struct op_use *use, struct op_outcome *out) {
    gpuc_shape stated;
    TRY(stated_shape(use, &stated));
    gpuc_shape shape = stated;
    int64_t *open = NULL;
    for (int axis = 0; axis < shape.rank && !open; axis++)
        if (shape.dims[axis] == -1)
            open = &shape.dims[axis];
    if (open)
        *open = 1;
    TRY(shape_check(&shape));

    int64_t size = shape_size(&use->operands[0]->shape), known = shape_size(&shape);
    if (open ? known == 0 || size % known != 0 : size != known)
        return FAIL(GPUC_INVALID, "shape %s cannot become %s",
                    shape_text(&use->operands[0]->shape).text, shape_text(&stated).text);
    if (open)
        *open = size / known;
    out->layout = layout_contiguous(&shape);
    return is_view(use, out);
}

/* Attributes: the shape. */
static gpuc_status broadcast_rule(const struct op_use *use, struct op_outcome *out) {
    const gpuc_shape *from = &use->operands[0]->shape;
    gpuc_shape to;
    TRY(stated_shape(use, &to));
    TRY(shape_check(&to));
    TRY(expect_broadcast(from, &to));
    out->layout = layout_broadcast(from, &to);
    return is_view(use, out);
}

/* Attributes: for each axis of the result, the operand's axis. */
static gpuc_status permute_rule(const struct op_use *use, struct op_outcome *out) {
    struct layout source = layout_contiguous(&use->operands[0]->shape);
    if (use->attribute_count != (size_t)source.shape.rank)
        return FAIL(GPUC_INVALID, "%zu axes cannot reorder shape %s", use->attribute_count,
                    shape_text(&source.shape).text);
    int axes[GPUC_MAX_RANK];
    unsigned set;
    TRY(stated_axes(use, axes, &set));
    for (size_t i = 0; i < use->attribute_count; i++)
        append_axis(&out->layout, &source, axes[i]);
    return is_view(use, out);
}

static int64_t slice_bound(int64_t bound, int64_t length, int64_t step, int64_t if_omitted) {
    if (bound == GPUC_NONE)
        return if_omitted;
    int64_t lowest = step > 0 ? 0 : -1;
    return min64(max64(bound < 0 ? bound + length : bound, lowest), length + lowest);
}

/* Attributes: start, stop and step for each axis, as in Python; GPUC_NONE omits one. */
static gpuc_status slice_rule(const struct op_use *use, struct op_outcome *out) {
    out->layout = layout_contiguous(&use->operands[0]->shape);
    TRY(expect_attributes(use, 3 * (size_t)out->layout.shape.rank));
    const int64_t *range = use->attributes;
    for (int axis = 0; axis < out->layout.shape.rank; axis++, range += 3) {
        int64_t length = out->layout.shape.dims[axis];
        int64_t step = range[2] == GPUC_NONE ? 1 : range[2];
        if (step == 0)
            return FAIL(GPUC_INVALID, "the step on axis %d is zero", axis);
        int64_t start = slice_bound(range[0], length, step, step > 0 ? 0 : length - 1);
        int64_t stop = slice_bound(range[1], length, step, step > 0 ? length : -1);
        int64_t count = ceil_div(max64(step > 0 ? stop - start : start - stop, 0), llabs(step));
        out->layout.shape.dims[axis] = count;
        out->layout.offset += count ? start * out->layout.strides[axis] : 0;
        out->layout.strides[axis] *= count > 1 ? step : 1;
    }
    return is_view(use, out);
}

/* Both operands have at least two axes; the others broadcast. */
static gpuc_status matmul_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(expect_attributes(use, 0));
    const gpuc_shape *a = &use->operands[0]->shape, *b = &use->operands[1]->shape;
    gpuc_shape a_batch = *a, b_batch = *b, *shape = &out->type.shape;
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    if (a->rank < 2 || b->rank < 2 || a->dims[a->rank - 1] != b->dims[b->rank - 2] ||
        shape_broadcast(&a_batch, &b_batch, shape) != GPUC_OK)
        return FAIL(GPUC_INVALID, "shapes %s and %s do not multiply", shape_text(a).text,
                    shape_text(b).text);
    shape->dims[shape->rank++] = a->dims[a->rank - 2];
    shape->dims[shape->rank++] = b->dims[b->rank - 1];
    TRY(shape_check(shape));

    out->reduced = a->dims[a->rank - 1];
    gpuc_shape products = {2, {shape_size(shape), out->reduced}};
    TRY(shape_check(&products));
    out->operand_dtype = dtype_promote(use->operands[0]->dtype, use->operands[1]->dtype);
    out->type.dtype = out->operand_dtype;
    return GPUC_OK;
}

static gpuc_status diagonal_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(expect_attributes(use, 0));
    out->layout = layout_contiguous(&use->operands[0]->shape);
    gpuc_shape *shape = &out->layout.shape;
    if (shape->rank < 2)
        return FAIL(GPUC_INVALID, "shape %s has no diagonal", shape_text(shape).text);
    int last = --shape->rank;
    shape->dims[last - 1] = min64(shape->dims[last - 1], shape->dims[last]);
    out->layout.strides[last - 1]++;
    return is_view(use, out);
}

/* For the ops whose first attribute, of `count`, is an axis of their first operand. */
static gpuc_status stated_axis(const struct op_use *use, size_t count, struct op_outcome *out) {
    TRY(expect_attributes(use, count));
    return shape_axis(&use->operands[0]->shape, use->attributes[0], &out->axis);
}

/* Attributes: the axis, and the length of a window. */
static gpuc_status window_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_axis(use, 2, out));
    out->layout = layout_contiguous(&use->operands[0]->shape);
    gpuc_shape *shape = &out->layout.shape;
    int64_t window = use->attributes[1];
    if (window < 0 || window > shape->dims[out->axis])
        return FAIL(GPUC_INVALID, "a window of %" PRId64 " does not fit axis %d of shape %s",
                    window, out->axis, shape_text(shape).text);
    if (shape->rank == GPUC_MAX_RANK)
        return FAIL(GPUC_INVALID, "an array has at most %d axes", GPUC_MAX_RANK);
    shape->dims[out->axis] -= window - 1;
    out->layout.strides[shape->rank] = out->layout.strides[out->axis];
    shape->dims[shape->rank++] = window;
    TRY(shape_check(shape));
    return is_view(use, out);
}

/* Attributes: the axis. */
static gpuc_status concat_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_axis(use, 1, out));
    out->type = *use->operands[0];
    for (size_t i = 1; i < use->operand_count; i++) {
        gpuc_shape shape = use->operands[i]->shape;
        int64_t length = out->axis < shape.rank ? shape.dims[out->axis] : 0;
        shape.dims[out->axis] = out->type.shape.dims[out->axis];
        if (!shape_equal(&shape, &out->type.shape))
            return FAIL(GPUC_INVALID, "shapes %s and %s (operand %zu) do not join on axis %d",
                        shape_text(&use->operands[0]->shape).text,
                        shape_text(&use->operands[i]->shape).text, i, out->axis);
        out->type.dtype = dtype_promote(out->type.dtype, use->operands[i]->dtype);
        out->type.shape.dims[out->axis] += length;
        TRY(shape_check(&out->type.shape));
    }
    out->operand_dtype = out->type.dtype;
    return GPUC_OK;
}

/* The second operand holds positions along `out->axis` of the first, from the end if negative. The
 * two have the same rank, and broadcast on the other axes to give `both`. */
static gpuc_status positions_rule(const struct op_use *use, const struct op_outcome *out,
                                  gpuc_shape *both) {
    const gpuc_type *positions = use->operands[1];
    enum dtype_kind kind = dtypes[positions->dtype].kind;
    if (kind != KIND_SIGNED && kind != KIND_UNSIGNED)
        return FAIL(GPUC_BAD_TYPE, "indices are integers, not %s", dtypes[positions->dtype].name);
    gpuc_shape others = use->operands[0]->shape;
    others.dims[out->axis] = 1;
    if (positions->shape.rank != others.rank ||
        shape_broadcast(&others, &positions->shape, both) != GPUC_OK)
        return FAIL(GPUC_INVALID, "indices of shape %s do not fit axis %d of shape %s",
                    shape_text(&positions->shape).text, out->axis,
                    shape_text(&use->operands[0]->shape).text);
    return GPUC_OK;
}

/* Operands: the array, the positions and, for take_or_fill, a value that broadcasts to the result.
 * Attributes: the axis. A position out of range fails a job of take_along_axis. */
static gpuc_status take_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_axis(use, 1, out));
    TRY(positions_rule(use, out, &out->type.shape));
    out->type.dtype = out->operand_dtype = use->operands[0]->dtype;
    return use->op == OP_take_or_fill ? expect_broadcast(&use->operands[2]->shape, &out->type.shape)
                                      : GPUC_OK;
}

/* Operands: the array, the positions, and values that broadcast to them; these are converted to the
 * array's type. Of several puts at one position the last wins. Attributes: the axis, and 1 to drop
 * the writes that are out of range or 0 to fail the job. */
static gpuc_status put_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_axis(use, 2, out));
    TRY(positions_rule(use, out, &out->positions));
    out->type = *use->operands[0];
    out->operand_dtype = out->type.dtype;
    gpuc_shape written = out->positions;
    written.dims[out->axis] = out->type.shape.dims[out->axis];
    if (!shape_equal(&written, &out->type.shape))
        return FAIL(GPUC_INVALID, "indices of shape %s reach beyond shape %s",
                    shape_text(&use->operands[1]->shape).text, shape_text(&out->type.shape).text);
    if (!use->attributes[1] && written.dims[out->axis] == 0 && shape_size(&out->positions) > 0)
        return FAIL(GPUC_BAD_INDEX, "every index is out of range for an axis of length 0");
    return expect_broadcast(&use->operands[2]->shape, &out->positions);
}

/* Attributes: the axis. */
static gpuc_status cumulative_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_axis(use, 1, out));
    TRY(op_operand_dtype(OP_sum, use->operands[0]->dtype, &out->operand_dtype));
    out->type = (gpuc_type){out->operand_dtype, use->operands[0]->shape};
    return GPUC_OK;
}

/* Attributes: the axis, and 1 for descending order. NaN counts as the largest value. */
static gpuc_status sort_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(stated_axis(use, 2, out));
    out->type = *use->operands[0];
    if (use->op == OP_argsort)
        out->type.dtype = GPUC_INT64;
    if (out->type.shape.dims[out->axis] > INT32_MAX)
        return FAIL(GPUC_OVER_LIMIT, "an axis to sort has fewer than 2^31 elements");
    return op_operand_dtype(OP_order_key, use->operands[0]->dtype, &out->operand_dtype);
}

/* Attributes: how many positions. If there are fewer true elements, the last positions are 0. */
static gpuc_status nonzero_rule(const struct op_use *use, struct op_outcome *out) {
    const gpuc_type *mask = use->operands[0];
    TRY(iota_rule(use, out));
    if (mask->dtype != GPUC_BOOL || mask->shape.rank != 1)
        return FAIL(GPUC_INVALID, "needs a vector of bools");
    out->operand_dtype = GPUC_BOOL;
    out->reduced = mask->shape.dims[0];
    if (out->type.shape.dims[0] > out->reduced)
        return FAIL(GPUC_INVALID, "asks for more positions than there are elements");
    return GPUC_OK;
}

static gpuc_status reduction_rule(const struct op_use *use, struct op_outcome *out) {
    struct layout source = layout_contiguous(&use->operands[0]->shape);
    int axes[GPUC_MAX_RANK];
    unsigned reduced;
    TRY(stated_axes(use, axes, &reduced));
    for (int axis = 0; axis < source.shape.rank; axis++)
        if (!(reduced >> axis & 1))
            append_axis(&out->layout, &source, axis);
    out->type.shape = out->layout.shape;

    out->reduced = 1;
    for (int axis = 0; axis < source.shape.rank; axis++) {
        if (reduced >> axis & 1) {
            append_axis(&out->layout, &source, axis);
            out->reduced *= source.shape.dims[axis];
        }
    }
    bool has_identity =
        ops[use->op].result == RESULT_TOTAL || use->op == OP_all || use->op == OP_any;
    if (out->reduced == 0 && !has_identity)
        return FAIL(GPUC_INVALID, "an axis to reduce is empty in shape %s",
                    shape_text(&source.shape).text);
    TRY(op_operand_dtype(use->op, use->operands[0]->dtype, &out->operand_dtype));
    out->type.dtype = op_result_dtype(use->op, out->operand_dtype);
    return GPUC_OK;
}

static gpuc_status elementwise_rule(const struct op_use *use, struct op_outcome *out) {
    TRY(expect_attributes(use, 0));
    gpuc_dtype promoted = GPUC_BOOL;
    for (size_t i = 0; i < use->operand_count; i++) {
        TRY(shape_broadcast(&out->type.shape, &use->operands[i]->shape, &out->type.shape));
        if (i > 0 || ops[use->op].result != RESULT_CHOICE)
            promoted = dtype_promote(promoted, use->operands[i]->dtype);
    }
    TRY(op_operand_dtype(use->op, promoted, &out->operand_dtype));
    out->type.dtype = op_result_dtype(use->op, out->operand_dtype);
    return GPUC_OK;
}

static rule *const rules[OP_LIMIT] = {
    [OP_input] = input_rule,
    [OP_scalar] = scalar_rule,
    [OP_iota] = iota_rule,
    [OP_astype] = astype_rule,
    [OP_reshape] = reshape_rule,
    [OP_broadcast_to] = broadcast_rule,
    [OP_permute_dims] = permute_rule,
    [OP_slice] = slice_rule,
    [OP_matmul] = matmul_rule,
    [OP_diagonal] = diagonal_rule,
    [OP_sliding_window] = window_rule,
    [OP_concat] = concat_rule,
    [OP_take_along_axis] = take_rule,
    [OP_take_or_fill] = take_rule,
    [OP_put_along_axis] = put_rule,
    [OP_add_along_axis] = put_rule,
    [OP_cumulative_sum] = cumulative_rule,
    [OP_cumulative_prod] = cumulative_rule,
    [OP_argsort] = sort_rule,
    [OP_sort] = sort_rule,
    [OP_flatnonzero] = nonzero_rule,
#define GPUC_REDUCTION(number, ...) [number] = reduction_rule,
#define GPUC_ELEMENTWISE(number, ...) [number] = elementwise_rule,
#include "proto/gpuc_ops.def"
};

gpuc_status op_infer(const struct op_use *use, struct op_outcome *outcome) {
    if (use->op >= OP_LIMIT || !ops[use->op].name)
        return FAIL(GPUC_INVALID, "unknown op %" PRIu32, use->op);
    if (use->op == OP_concat && use->operand_count == 0)
        return FAIL(GPUC_INVALID, "needs at least one operand");
    if (use->op != OP_concat && use->operand_count != (size_t)ops[use->op].arity)
        return FAIL(GPUC_INVALID, "takes %d operands, not %zu", ops[use->op].arity,
                    use->operand_count);
    memset(outcome, 0, sizeof *outcome);
    return rules[use->op](use, outcome);
}
