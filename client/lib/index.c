/* NumPy's subscripts: a slice, then the removal of some axes and the insertion of others, then one
 * gather for all the arrays among the items. */
#include "client/lib/gather.h"
#include "client/lib/view.h"

#include <inttypes.h>

/* An array among the items. */
struct selector {
    gpuc_node array;
    int axis, count; /* the axes that it indexes, once the other items have been applied */
    bool is_mask;
};

struct indexing {
    struct range ranges[GPUC_MAX_RANK];
    bool slices;
    gpuc_axes dropped; /* of the slice */
    gpuc_axes added;   /* of what is left of it */
    struct selector selectors[GPUC_MAX_RANK];
    int selector_count;
};

static gpuc_status selector_init(const gpuc_graph *g, gpuc_node array, struct selector *selector) {
    const gpuc_type *type;
    TRY(graph_peek(g, array, &type));
    bool is_mask = type->dtype == GPUC_BOOL;
    *selector = (struct selector){array, 0, is_mask ? type->shape.rank : 1, is_mask};
    return is_mask ? GPUC_OK : indices_check(g, array, &type);
}

/* Also works out how many axes the ellipsis stands for. */
static gpuc_status check_subscripts(const gpuc_graph *g, const gpuc_shape *shape,
                                    const gpuc_subscript *items, size_t count, int *skipped) {
    int64_t of_kind[GPUC_ARRAY + 1] = {0}, used = 0;
    for (size_t i = 0; i < count; i++) {
        if ((unsigned)items[i].kind >= COUNT_OF(of_kind))
            return FAIL(GPUC_INVALID, "subscript %zu is of no known kind", i);
        of_kind[items[i].kind]++;
        if (items[i].kind == GPUC_ARRAY) {
            struct selector selector;
            TRY(selector_init(g, items[i].array, &selector));
            used += selector.count;
            of_kind[GPUC_NEW_AXIS] += selector.count == 0;
        }
    }
    used += of_kind[GPUC_AT] + of_kind[GPUC_RANGE];
    if (of_kind[GPUC_ELLIPSIS] > 1)
        return FAIL(GPUC_BAD_INDEX, "an index has at most one ellipsis");
    if (used > shape->rank)
        return FAIL(GPUC_BAD_INDEX, "%" PRId64 " indices are too many for shape %s", used,
                    shape_text(shape).text);
    *skipped = shape->rank - (int)used;
    return check_rank(shape->rank - of_kind[GPUC_AT] + of_kind[GPUC_NEW_AXIS]);
}

static gpuc_status range_at(const gpuc_shape *shape, int axis, int64_t index, struct range *range) {
    int64_t length = shape->dims[axis];
    if (index < -length || index >= length)
        return FAIL(GPUC_BAD_INDEX, "index %" PRId64 " is out of range for axis %d of shape %s",
                    index, axis, shape_text(shape).text);
    *range = (struct range){index, index == -1 ? GPUC_NONE : index + 1, 1};
    return GPUC_OK;
}

/* The standard lets an axis of a mask be empty, whatever it indexes. */
static gpuc_status check_mask(const gpuc_shape *shape, int axis, const gpuc_shape *mask) {
    for (int i = 0; i < mask->rank; i++)
        if (mask->dims[i] != shape->dims[axis + i] && mask->dims[i] != 0)
            return FAIL(GPUC_BAD_INDEX, "a mask of shape %s does not match shape %s from axis %d",
                        shape_text(mask).text, shape_text(shape).text, axis);
    return GPUC_OK;
}

/* Advances `axis` over those that the array indexes. */
static gpuc_status plan_selector(const gpuc_graph *g, const gpuc_shape *shape, gpuc_node array,
                                 int *axis, struct indexing *plan) {
    struct selector *selector = &plan->selectors[plan->selector_count++];
    TRY(selector_init(g, array, selector));
    if (selector->is_mask)
        TRY(check_mask(shape, *axis, &g->nodes[array.id].type->shape));
    selector->axis = *axis - plan->dropped.count + plan->added.count;
    *axis += selector->count;
    if (selector->count == 0) { /* a lone bool masks a new axis */
        plan->added.axes[plan->added.count++] = selector->axis;
        selector->count = 1;
    }
    return GPUC_OK;
}

static gpuc_status plan_indexing(const gpuc_graph *g, const gpuc_shape *shape,
                                 const gpuc_subscript *items, size_t count, struct indexing *plan) {
    int skipped, axis = 0;
    TRY(check_list(items, count));
    TRY(check_subscripts(g, shape, items, count, &skipped));
    for (int i = 0; i < shape->rank; i++)
        plan->ranges[i] = WHOLE_AXIS;
    for (size_t i = 0; i < count; i++) {
        const gpuc_subscript *item = &items[i];
        int result_axis = axis - plan->dropped.count + plan->added.count;
        switch (item->kind) {
        case GPUC_AT:
            TRY(range_at(shape, axis, item->start, &plan->ranges[axis]));
            plan->dropped.axes[plan->dropped.count++] = axis++;
            plan->slices = true;
            break;
        case GPUC_RANGE:
            plan->ranges[axis++] = (struct range){item->start, item->stop, item->step};
            plan->slices |=
                item->start != GPUC_NONE || item->stop != GPUC_NONE || item->step != GPUC_NONE;
            break;
        case GPUC_NEW_AXIS:
            plan->added.axes[plan->added.count++] = result_axis;
            break;
        case GPUC_ELLIPSIS:
            axis += skipped;
            break;
        case GPUC_ARRAY:
            TRY(plan_selector(g, shape, item->array, &axis, plan));
            break;
        }
    }
    return GPUC_OK;
}

/* ---- The arrays ---- */

/* NumPy puts the axes of the arrays in their place only if nothing but integers stands between the
 * arrays and integers. Otherwise it puts them first. */
static bool arrays_are_together(const gpuc_subscript *items, size_t count) {
    int runs = 0;
    bool in_run = false;
    for (size_t i = 0; i < count; i++) {
        bool selects = items[i].kind == GPUC_ARRAY || items[i].kind == GPUC_AT;
        runs += selects && !in_run;
        in_run = selects;
    }
    return runs == 1;
}

/* Turns each mask into positions, and gives the shape that all the positions broadcast to. */
static gpuc_status resolve_selectors(gpuc_graph *g, struct indexing *plan, gpuc_shape *selected) {
    for (int i = 0; i < plan->selector_count; i++) {
        struct selector *selector = &plan->selectors[i];
        const gpuc_type *type;
        if (selector->is_mask)
            selector->array = gpuc_flatnonzero(g, selector->array);
        TRY(graph_peek(g, selector->array, &type));
        if (shape_broadcast(selected, &type->shape, selected) != GPUC_OK)
            return FAIL_WITHIN(GPUC_BAD_INDEX, "the index arrays disagree");
    }
    return GPUC_OK;
}

/* Flat positions among the axes from the first selector's to `end`. Their shape is that of the
 * selectors, then the axes in between that have none. */
static gpuc_node combine_selectors(gpuc_graph *g, const gpuc_shape *shape,
                                   const struct indexing *plan, int end) {
    const struct selector *selector = plan->selectors;
    int first = selector->axis;
    gpuc_node selected = NO_NODE, kept = NO_NODE;
    gpuc_axes kept_axes = {0};
    for (int axis = first; axis < end;) {
        int count = axis == selector->axis ? selector->count : 1;
        int64_t length = length_span(g, shape, axis, count);
        int64_t stride = length_span(g, shape, axis + count, end - axis - count);
        if (axis == selector->axis) {
            gpuc_node term = position_term(g, selector++->array, length, stride,
                                           length_span(g, shape, first, end - first));
            selected = axis == first ? term : gpuc_add(g, selected, term);
        } else {
            gpuc_node term = whole_axis_term(g, length, stride);
            kept = kept.id ? gpuc_add(g, gpuc_expand_dims(g, kept, GPUC_AXES(-1)), term) : term;
            kept_axes.axes[kept_axes.count] = -1 - kept_axes.count;
            kept_axes.count++;
        }
        axis += count;
    }
    return kept.id ? gpuc_add(g, gpuc_expand_dims(g, selected, kept_axes), kept) : selected;
}

static gpuc_node apply_selectors(gpuc_graph *g, gpuc_node x, struct indexing *plan, bool in_place) {
    gpuc_shape outline = outline_of(g, x), selected = {0};
    TRY_BUILD(g, "index", graph_check(g, x));
    for (const struct selector *mask = plan->selectors;
         mask < plan->selectors + plan->selector_count; mask++)
        for (int i = 0; mask->is_mask && i < mask->count; i++)
            length_pinned(g, outline.dims[mask->axis + i]);
    TRY_BUILD(g, "index", resolve_selectors(g, plan, &selected));
    const struct selector *last = &plan->selectors[plan->selector_count - 1];
    int first = plan->selectors[0].axis, end = last->axis + last->count;
    gpuc_node positions =
        plan->selector_count == 1 ? last->array : combine_selectors(g, &outline, plan, end);
    x = gather_span(g, x, first, end - first, positions, GPUC_OR_FAIL);
    if (in_place || first == 0)
        return x;
    gpuc_axes source = {.count = selected.rank}, front = {.count = selected.rank};
    for (int i = 0; i < selected.rank; i++) {
        source.axes[i] = first + i;
        front.axes[i] = i;
    }
    return gpuc_moveaxis(g, x, source, front);
}

gpuc_node gpuc_index(gpuc_graph *g, gpuc_node x, const gpuc_subscript *items, size_t count) {
    const gpuc_type *type;
    struct indexing plan = {0};
    TRY_BUILD(g, "index", graph_peek(g, x, &type));
    TRY_BUILD(g, "index", plan_indexing(g, &type->shape, items, count, &plan));
    if (plan.slices)
        x = add_slice(g, x, plan.ranges, type->shape.rank);
    if (plan.dropped.count > 0)
        x = gpuc_squeeze(g, x, plan.dropped);
    if (plan.added.count > 0)
        x = gpuc_expand_dims(g, x, plan.added);
    if (plan.selector_count > 0)
        x = apply_selectors(g, x, &plan, arrays_are_together(items, count));
    return x;
}
