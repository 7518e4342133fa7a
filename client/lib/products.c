/* Sums of products: the matrix product, and what is written with it. */
#include "client/lib/elementwise.h"
#include "client/lib/view.h"

static bool inner_lengths_agree(const gpuc_shape *a, const gpuc_shape *b) {
    return a->rank > 0 && b->rank > 0 && a->dims[a->rank - 1] == b->dims[max64(b->rank - 2, 0)];
}

/* The wire multiplies only matrices, so a vector is given a second axis and the product loses it.
 * Operands that do not agree are left as they are, for the error to show the caller's shapes. */
gpuc_node gpuc_matmul(gpuc_graph *g, gpuc_node a, gpuc_node b) {
    const gpuc_type *left, *right;
    TRY_BUILD(g, "matmul", graph_peek(g, a, &left));
    TRY_BUILD(g, "matmul", graph_peek(g, b, &right));
    bool agree = inner_lengths_agree(&left->shape, &right->shape);
    gpuc_axes lent = {0};
    if (agree && left->shape.rank == 1) {
        a = gpuc_expand_dims(g, a, GPUC_AXES(0));
        lent.axes[lent.count++] = -2;
    }
    if (agree && right->shape.rank == 1) {
        b = gpuc_expand_dims(g, b, GPUC_AXES(1));
        lent.axes[lent.count++] = -1;
    }
    gpuc_node product = graph_add(g, &(struct node_spec){.op = OP_matmul, .operands = {a, b}});
    return lent.count > 0 ? gpuc_squeeze(g, product, lent) : product;
}

/* ---- Contractions ---- */

/* An operand's axes, parted into those that are summed over and the rest. */
struct factor {
    const gpuc_shape *whole;
    gpuc_shape outline;
    struct part {
        gpuc_axes axes;
        gpuc_shape shape, outline;
    } free, summed;
};

static void part_add(struct part *part, const struct factor *factor, int axis) {
    part->axes.axes[part->axes.count++] = axis;
    part->shape.dims[part->shape.rank++] = factor->whole->dims[axis];
    part->outline.dims[part->outline.rank++] = factor->outline.dims[axis];
}

static gpuc_status factor_init(struct factor *factor, const gpuc_graph *g, gpuc_node x,
                               const gpuc_axes *summed) {
    const gpuc_type *type;
    axis_set set;
    TRY(graph_peek(g, x, &type));
    TRY(axes_resolve(&type->shape, summed, &set));
    *factor = (struct factor){.whole = &type->shape, .outline = outline_of(g, x)};
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (!axis_is_in(set, axis))
            part_add(&factor->free, factor, axis);
        else if (summed->count == GPUC_ALL_AXES.count)
            part_add(&factor->summed, factor, axis);
    for (int i = 0; i < summed->count; i++) {
        int axis;
        TRY(shape_axis(factor->whole, summed->axes[i], &axis));
        part_add(&factor->summed, factor, axis);
    }
    return GPUC_OK;
}

static gpuc_status expect_matching(const struct factor *a, const struct factor *b) {
    if (shape_equal(&a->summed.shape, &b->summed.shape))
        return GPUC_OK;
    return FAIL(GPUC_INVALID, "shapes %s and %s have lengths %s and %s on the axes to sum over",
                shape_text(a->whole).text, shape_text(b->whole).text,
                shape_text(&a->summed.shape).text, shape_text(&b->summed.shape).text);
}

/* Keeps that check for lengths that change. */
static gpuc_node kept_matching(gpuc_graph *g, gpuc_node x, const struct factor *own,
                               const struct factor *other) {
    for (int i = 0; i < own->summed.axes.count; i++)
        x = with_length(g, x, (int)own->summed.axes.axes[i], other->summed.outline.dims[i]);
    return x;
}

static gpuc_node arranged(gpuc_graph *g, gpuc_node x, const struct part *first,
                          const struct part *last) {
    gpuc_axes order = first->axes;
    for (int i = 0; i < last->axes.count; i++)
        order.axes[order.count++] = last->axes.axes[i];
    return gpuc_permute_dims(g, x, order);
}

static gpuc_node as_matrix(gpuc_graph *g, gpuc_node x, const struct part *rows,
                           const struct part *columns) {
    gpuc_shape shape = {2, {length_of_all(g, &rows->outline), length_of_all(g, &columns->outline)}};
    return gpuc_reshape(g, arranged(g, x, rows, columns), shape);
}

gpuc_node gpuc_tensordot(gpuc_graph *g, gpuc_node a, gpuc_node b, gpuc_axes of_a, gpuc_axes of_b) {
    struct factor left, right;
    gpuc_shape shape;
    TRY_BUILD(g, "tensordot", factor_init(&left, g, a, &of_a));
    TRY_BUILD(g, "tensordot", factor_init(&right, g, b, &of_b));
    TRY_BUILD(g, "tensordot", expect_matching(&left, &right));
    TRY_BUILD(g, "tensordot",
              shape_splice(g, &right.free.outline, 0, 0, &left.free.outline, &shape));
    a = as_matrix(g, a, &left.free, &left.summed);
    b = as_matrix(g, kept_matching(g, b, &right, &left), &right.summed, &right.free);
    return gpuc_reshape(g, gpuc_matmul(g, a, b), shape);
}

/* A reduction, which fuses with its neighbours, and not a batch of 1 by 1 matrix products. */
gpuc_node gpuc_vecdot(gpuc_graph *g, gpuc_node a, gpuc_node b, int64_t axis) {
    struct factor left, right;
    TRY_BUILD(g, "vecdot", factor_init(&left, g, a, &GPUC_AXES(axis)));
    TRY_BUILD(g, "vecdot", factor_init(&right, g, b, &GPUC_AXES(axis)));
    TRY_BUILD(g, "vecdot", expect_matching(&left, &right));
    gpuc_dtype dtype = common_dtype(g, (gpuc_node[]){a, b}, 2);
    a = gpuc_astype(g, arranged(g, a, &left.free, &left.summed), working_dtype(dtype));
    b = arranged(g, kept_matching(g, b, &right, &left), &right.free, &right.summed);
    if (dtypes[dtype].kind == KIND_COMPLEX)
        a = gpuc_conj(g, a);
    return gpuc_astype(g, gpuc_sum(g, gpuc_multiply(g, a, b), GPUC_AXES(-1), false), dtype);
}
