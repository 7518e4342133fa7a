/* Gathers, writes and joins. A gather is a view, and every write goes through one. */
#include "tests/reference/array.h"
#include "tests/reference/total.h"

/* ---- Gathers ---- */

/* Shows, at `position`, the element at `coordinates` with `index` for the one on `axis`. */
static void look_up(struct array *y, int64_t position, int64_t *coordinates, int axis,
                    number index) {
    array fill = y->operands[2];
    real length = y->operands[0]->shape.dims[axis], at = creall(index);
    if (at >= -length && at < length) {
        coordinates[axis] = (int64_t)(at < 0 ? at + length : at);
        view_show(y, position, coordinates);
    } else {
        REQUIRE(fill, "position %Lg is out of range", at);
        view_fill(y, position, fill);
    }
}

static struct array *gather_new(const char *name, __typeof__(gpuc_take) *gather, array x,
                                array indices, int axis, array fill, gpuc_shape shape) {
    gpuc_bounds bounds = fill ? GPUC_OR_FILL(fill->node) : GPUC_OR_FAIL;
    struct array *y = view_new(label_of("%s %d", name, axis),
                               gather(g, x->node, indices->node, axis, bounds), x, shape);
    y->operands[1] = indices;
    y->operands[2] = fill;
    return y;
}

array take(array x, array indices, int axis, array fill) {
    int rank = indices->shape.rank;
    gpuc_shape shape = {.rank = x->shape.rank + rank - 1};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < axis          ? x->shape.dims[i]
                        : i < axis + rank ? indices->shape.dims[i - axis]
                                          : x->shape.dims[i - rank + 1];
    struct array *y = gather_new("take", gpuc_take, x, indices, axis, fill, shape);
    for (int64_t i = 0; i < y->size; i++) {
        int64_t to[GPUC_MAX_RANK + 1] = {0}, from[GPUC_MAX_RANK];
        coordinates_of(&shape, i, to);
        for (int j = 0; j < x->shape.rank; j++)
            from[j] = to[j <= axis ? j : j + rank - 1];
        look_up(y, i, from, axis, indices->at[position_of(&indices->shape, to + axis)].value);
    }
    return y;
}

array take_along(array x, array indices, int axis, array fill) {
    gpuc_shape others = x->shape;
    others.dims[axis] = 1;
    struct array *y = gather_new("take_along_axis", gpuc_take_along_axis, x, indices, axis, fill,
                                 common_shape(others, indices->shape));
    for (int64_t i = 0; i < y->size; i++) {
        int64_t coordinates[GPUC_MAX_RANK];
        coordinates_of(&y->shape, i, coordinates);
        look_up(y, i, coordinates, axis, broadcast_element(indices, &y->shape, i).value);
    }
    return y;
}

/* ---- Writes ---- */

static int64_t position_in_base(array base, array view, int64_t position) {
    for (; view != base && position != NOWHERE; view = view->operands[0])
        position = view->sources[position];
    return position;
}

static struct total total_from(struct element first, gpuc_dtype dtype) {
    struct total total = total_of_nothing(OP_add, dtype);
    total_include(&total, converted(first, dtype, dtype).value);
    return total;
}

/* `base` with `values` written, or added, through `view` in row-major order. */
static array written(const char *label, gpuc_node node, array base, array view, array values,
                     bool adds) {
    struct array *y = array_new(label, node, base->dtype, base->shape);
    memcpy(y->operands, (array[]){base, view, values}, sizeof y->operands);
    memcpy(y->at, base->at, (size_t)y->size * sizeof *y->at);
    struct total *totals = TEST_NEW(struct total, adds ? y->size : 0);
    for (int64_t i = 0; i < view->size; i++) {
        int64_t at = position_in_base(base, view, i);
        if (at == NOWHERE)
            continue;
        y->at[at] = converted(broadcast_element(values, &view->shape, i), values->dtype, y->dtype);
        if (adds) {
            if (totals[at].count == 0)
                totals[at] = total_from(base->at[at], y->dtype);
            total_include(&totals[at], y->at[at].value);
            y->at[at] = total_element(&totals[at]);
        }
    }
    return y;
}

array assign(array base, array view, array values) {
    return written("assign", gpuc_assign(g, base->node, view->node, values->node), base, view,
                   values, false);
}

array scatter(enum scatter how, array x, array indices, array values, int axis,
              gpuc_bounds bounds) {
    static const struct {
        const char *name;
        __typeof__(gpuc_put) *scatter;
        __typeof__(take) *gather;
        bool adds;
    } kinds[] = {
        [PUT] = {"put", gpuc_put, take, false},
        [ADD] = {"scatter_add", gpuc_scatter_add, take, true},
        [PUT_ALONG] = {"put_along_axis", gpuc_put_along_axis, take_along, false},
        [ADD_ALONG] = {"add_along_axis", gpuc_add_along_axis, take_along, true},
    };
    array unseen = bounds.mode == GPUC_BOUNDS_DROP ? constant(x->dtype, 0) : NULL;
    gpuc_node node = kinds[how].scatter(g, x->node, indices->node, values->node, axis, bounds);
    return written(kinds[how].name, node, x, kinds[how].gather(x, indices, axis, unseen), values,
                   kinds[how].adds);
}

/* ---- Joins ---- */

array concat(const array *parts, int count, int axis) {
    gpuc_node *nodes = TEST_NEW(gpuc_node, count);
    gpuc_type type = {parts[0]->dtype, parts[0]->shape};
    type.shape.dims[axis] = 0;
    for (int i = 0; i < count; i++) {
        nodes[i] = parts[i]->node;
        type.dtype = dtype_promote(type.dtype, parts[i]->dtype);
        type.shape.dims[axis] += parts[i]->shape.dims[axis];
    }
    struct array *y = array_new(label_of("concat of %d on axis %d", count, axis),
                                gpuc_concat(g, nodes, (size_t)count, axis), type.dtype, type.shape);
    memcpy(y->operands, parts, (size_t)min64(count, OP_MAX_ARITY) * sizeof *parts);
    int64_t start = 0;
    for (const array *part = parts; part < parts + count; part++) {
        array x = *part;
        for (int64_t i = 0; i < x->size; i++) {
            int64_t coordinates[GPUC_MAX_RANK];
            coordinates_of(&x->shape, i, coordinates);
            coordinates[axis] += start;
            y->at[position_of(&y->shape, coordinates)] = converted(x->at[i], x->dtype, y->dtype);
        }
        start += x->shape.dims[axis];
    }
    return y;
}
