/* Writing through views. The steps that made a view of its base, applied to the base's positions
 * 0, 1, 2, ..., give the position of each of the view's elements, and a put writes there. The
 * daemon turns a put at a strided view of an iota into a strided store. */
#include "client/lib/gather.h"
#include "client/lib/measure.h"
#include "client/lib/view.h"
#include "proto/domain.h"

/* The nodes from the one after a base to a view of it. */
struct chain {
    gpuc_node base, *steps;
    size_t length;
    bool drops;     /* some elements of the view may be fill values, which are none of the base's */
    bool varies;    /* some length follows a name */
    bool stretches; /* some step is of a kind that can repeat elements */
};

static void chain_done(struct chain *chain) {
    free(chain->steps);
}

#define AUTO_CHAIN __attribute__((cleanup(chain_done))) struct chain

static bool is_gather(enum op op) {
    return op == OP_take_along_axis || op == OP_take_or_fill;
}

static bool is_strided(enum op op) {
    return op == OP_reshape || op == OP_broadcast_to || op == OP_permute_dims || op == OP_slice ||
           op == OP_diagonal || op == OP_sliding_window;
}

/* Pins it, as graph_type does. */
static const gpuc_shape *shape_of(const gpuc_graph *g, gpuc_node x) {
    g->nodes[x.id].pinned = true;
    return &g->nodes[x.id].type->shape;
}

static gpuc_node operand_of(const gpuc_graph *g, gpuc_node x, int i) {
    return (gpuc_node){g->nodes[x.id].operands[i]};
}

static gpuc_status count_steps(const gpuc_graph *g, gpuc_node base, gpuc_node view, size_t *count) {
    TRY(graph_check(g, base));
    TRY(graph_check(g, view));
    for (*count = 0; view.id != base.id; view = operand_of(g, view, 0), ++*count)
        if (!is_strided(g->nodes[view.id].op) && !is_gather(g->nodes[view.id].op))
            return FAIL(GPUC_INVALID, "the array is not a view of that base");
    return GPUC_OK;
}

static gpuc_status chain_init(struct chain *chain, const gpuc_graph *g, gpuc_node base,
                              gpuc_node view) {
    TRY(count_steps(g, base, view, &chain->length));
    chain->base = base;
    chain->steps = calloc(chain->length + 1, sizeof *chain->steps);
    if (!chain->steps)
        return FAIL_NO_MEMORY();
    for (size_t i = chain->length; i-- > 0; view = operand_of(g, view, 0)) {
        chain->steps[i] = view;
        const struct node *step = &g->nodes[view.id];
        chain->drops |= step->op == OP_take_or_fill;
        chain->varies |= step->varying != 0;
        chain->stretches |=
            step->op == OP_broadcast_to || step->op == OP_sliding_window || step->repeats;
    }
    chain->varies |= g->nodes[base.id].varying != 0;
    return GPUC_OK;
}

bool gpuc_is_view(const gpuc_graph *g, gpuc_node base, gpuc_node view) {
    size_t count;
    return count_steps(g, base, view, &count) == GPUC_OK;
}

/* The same step from another source. A valid `fill` replaces the step's own. */
static gpuc_node replay(gpuc_graph *g, gpuc_node step, gpuc_node source, gpuc_node fill) {
    struct node old = g->nodes[step.id];
    struct node_spec spec = {
        .op = old.op,
        .operands = {source, {old.operands[1]}, fill.id ? fill : (gpuc_node){old.operands[2]}},
        .attributes = old.has_placeholders ? old.attributes + old.attribute_count : old.attributes,
        .attribute_count = old.attribute_count,
    };
    gpuc_node copy = graph_add(g, &spec);
    if (copy.id)
        g->nodes[copy.id].repeats = old.repeats;
    return copy;
}

gpuc_node gpuc_rebase(gpuc_graph *g, gpuc_node base, gpuc_node view, gpuc_node new_base) {
    AUTO_CHAIN chain = {0};
    TRY_BUILD(g, "rebase", chain_init(&chain, g, base, view));
    TRY_BUILD(g, "rebase", graph_check(g, new_base));
    const gpuc_shape *wanted = &g->nodes[base.id].type->shape;
    const gpuc_shape *given = &g->nodes[new_base.id].type->shape;
    if (!shape_equal(wanted, given))
        return graph_fail(g, "rebase",
                          FAIL(GPUC_INVALID, "the new base has shape %s, not %s",
                               shape_text(given).text, shape_text(wanted).text));
    gpuc_shape outline = outline_of(g, base);
    new_base = reshaped(g, new_base, &outline);
    for (size_t i = 0; i < chain.length; i++)
        new_base = replay(g, chain.steps[i], new_base, NO_NODE);
    return new_base;
}

/* ---- What is known without running anything ---- */

/* The steps so far, as runs that each collapse to one layout. */
struct mapping {
    struct layout run; /* the last */
    bool is_one_run;   /* so `run` reads the base itself */
    bool run_is_distinct, earlier_may_repeat;
};

static struct mapping mapping_of_base(const gpuc_shape *shape) {
    return (struct mapping){layout_contiguous(shape), shape_size(shape) > 0, true, false};
}

static bool mapping_may_repeat(const struct mapping *mapping) {
    return mapping->earlier_may_repeat || !mapping->run_is_distinct;
}

/* Pins the step, whose layout has its lengths in it. */
static gpuc_status step_outcome(const gpuc_graph *g, gpuc_node step, struct op_outcome *outcome) {
    struct node *node = &g->nodes[step.id];
    node->pinned = true;
    const gpuc_type *types[OP_MAX_ARITY];
    for (uint32_t i = 0; i < node_arity(node); i++)
        types[i] = g->nodes[node->operands[i]].type;
    struct op_use use = {.op = node->op,
                         .operands = types,
                         .operand_count = node_arity(node),
                         .attributes = node->attributes,
                         .attribute_count = node->attribute_count};
    return op_infer(&use, outcome);
}

static void mapping_extend(struct mapping *mapping, const struct node *step,
                           const struct op_outcome *outcome) {
    const gpuc_shape *shape = &step->type->shape;
    bool has_layout = is_strided(step->op) && shape_size(shape) > 0;
    bool is_distinct = !has_layout || layout_is_distinct(&outcome->layout);
    struct layout both;
    if (has_layout && layout_compose(&outcome->layout, &mapping->run, &both)) {
        mapping->run = both;
        mapping->run_is_distinct =
            (mapping->run_is_distinct && is_distinct) || layout_is_distinct(&both);
        return;
    }
    *mapping = (struct mapping){
        .run = has_layout ? outcome->layout : layout_contiguous(shape),
        .run_is_distinct = is_distinct,
        .earlier_may_repeat = mapping_may_repeat(mapping) || step->repeats,
    };
}

static gpuc_status chain_mapping(const gpuc_graph *g, const struct chain *chain, size_t steps,
                                 struct mapping *mapping) {
    *mapping = mapping_of_base(shape_of(g, chain->base));
    for (size_t i = 0; i < steps; i++) {
        struct op_outcome outcome;
        TRY(step_outcome(g, chain->steps[i], &outcome));
        mapping_extend(mapping, &g->nodes[chain->steps[i].id], &outcome);
    }
    return GPUC_OK;
}

bool gpuc_is_contiguous(const gpuc_graph *g, gpuc_node base, gpuc_node view) {
    AUTO_CHAIN chain = {0};
    struct mapping mapping;
    if (chain_init(&chain, g, base, view) != GPUC_OK ||
        chain_mapping(g, &chain, chain.length, &mapping) != GPUC_OK)
        return false;
    if (shape_size(shape_of(g, view)) == 0)
        return true;
    struct layout simple = layout_simplify(&mapping.run);
    return mapping.is_one_run &&
           (simple.shape.rank == 0 || (simple.shape.rank == 1 && simple.strides[0] == 1));
}

/* ---- Positions ---- */

/* Step `at`, a gather, applied to `positions`. If they have a stride along its axis, arithmetic
 * does it, and they need not be stored. That leaves it to the put to fail for an index out of
 * range. */
static gpuc_node gather_positions(gpuc_graph *g, const struct chain *chain, size_t at,
                                  gpuc_node positions, bool is_first_gather) {
    gpuc_node step = chain->steps[at];
    const gpuc_shape *source = shape_of(g, operand_of(g, step, 0));
    int64_t outside = shape_size(shape_of(g, chain->base));
    if (is_first_gather && chain->drops == (g->nodes[step.id].op == OP_take_or_fill)) {
        struct mapping mapping;
        struct op_outcome outcome;
        struct layout layout;
        TRY_BUILD(g, "assign", chain_mapping(g, chain, at, &mapping));
        TRY_BUILD(g, "assign", step_outcome(g, step, &outcome));
        int axis = outcome.axis;
        if (mapping.is_one_run && layout_reshape(&mapping.run, source, &layout))
            return gpuc_add(g, slice_axis(g, positions, axis, (struct range){0, 1, 1}),
                            position_term(g, operand_of(g, step, 1), source->dims[axis],
                                          layout.strides[axis], outside));
    }
    return replay(g, step, positions, gpuc_astype(g, gpuc_int(g, outside), GPUC_INT64));
}

/* For each element of the view, its flat position in the base, or one past the base if it has none.
 */
static gpuc_node chain_positions(gpuc_graph *g, const struct chain *chain) {
    const gpuc_shape *shape = shape_of(g, chain->base);
    gpuc_node positions = reshaped(g, gpuc_iota(g, shape_size(shape)), shape);
    size_t gathers = 0;
    for (size_t i = 0; i < chain->length; i++)
        positions = is_gather(g->nodes[chain->steps[i].id].op)
                        ? gather_positions(g, chain, i, positions, gathers++ == 0)
                        : replay(g, chain->steps[i], positions, NO_NODE);
    return gpuc_ravel(g, positions);
}

/* For a view that may repeat elements, as a slice of padding or of windows may or may not. Unless
 * it is too large for its base, a job counts the writes to each element. */
static gpuc_status check_distinct(gpuc_graph *g, const struct chain *chain, gpuc_node view) {
    const gpuc_shape *shape = shape_of(g, view);
    int64_t size = shape_size(shape_of(g, chain->base)), repeated = 1;
    if (chain->drops || shape_size(shape) <= size) {
        gpuc_node writes =
            gpuc_add_along_axis(g, gpuc_zeros(g, GPUC_SHAPE(size), GPUC_INT64),
                                chain_positions(g, chain), gpuc_int(g, 1), 0, GPUC_OR_DROP);
        gpuc_node is_repeated = gpuc_greater(g, writes, gpuc_int(g, 1));
        TRY(measure(g, gpuc_sum(g, is_repeated, GPUC_ALL_AXES, false), &repeated, NULL, 0));
    }
    if (repeated > 0)
        return FAIL(GPUC_INVALID,
                    "the view of shape %s repeats elements of its base, so it cannot be written",
                    shape_text(shape).text);
    return GPUC_OK;
}

/* ---- Writing ---- */

/* The last step that is not a reshape, if it is a gather that a put at the same indices inverts,
 * and its source is a strided view that can be written; else NO_NODE. */
static gpuc_node invertible_gather(const gpuc_graph *g, const struct chain *chain) {
    size_t end = chain->length;
    while (end > 0 && g->nodes[chain->steps[end - 1].id].op == OP_reshape)
        end--;
    if (end == 0 || !is_gather(g->nodes[chain->steps[end - 1].id].op))
        return NO_NODE;
    gpuc_node gather = chain->steps[end - 1];
    struct mapping before;
    struct op_outcome outcome;
    if (chain_mapping(g, chain, end - 1, &before) != GPUC_OK || !before.is_one_run ||
        mapping_may_repeat(&before) || step_outcome(g, gather, &outcome) != GPUC_OK)
        return NO_NODE;
    const gpuc_shape *source = shape_of(g, operand_of(g, gather, 0));
    outcome.type.shape.dims[outcome.axis] = source->dims[outcome.axis];
    return shape_equal(&outcome.type.shape, source) ? gather : NO_NODE;
}

/* Takes none of the short cuts that depend on lengths. */
static gpuc_node assign_at_any_lengths(gpuc_graph *g, const struct chain *chain, gpuc_node view,
                                       gpuc_node values) {
    gpuc_shape outline = outline_of(g, chain->base);
    int64_t size = length_of_all(g, &outline);
    gpuc_node positions = reshaped(g, gpuc_iota(g, size), &outline);
    gpuc_node outside = gpuc_astype(g, gpuc_length(g, size), GPUC_INT64);
    for (size_t i = 0; i < chain->length; i++)
        positions = replay(g, chain->steps[i], positions, outside);
    values =
        values_to_fit(g, values, &(gpuc_type){g->nodes[view.id].type->dtype, outline_of(g, view)});
    return gpuc_put_along_axis(g, chain->base, gpuc_ravel(g, positions), gpuc_ravel(g, values),
                               GPUC_NONE, GPUC_OR_DROP);
}

gpuc_node gpuc_assign(gpuc_graph *g, gpuc_node base, gpuc_node view, gpuc_node values) {
    AUTO_CHAIN chain = {0};
    struct mapping mapping;
    TRY_BUILD(g, "assign", chain_init(&chain, g, base, view));
    if (chain.varies && !chain.stretches)
        return assign_at_any_lengths(g, &chain, view, values);
    TRY_BUILD(g, "assign", chain_mapping(g, &chain, chain.length, &mapping));
    values = values_to_fit(g, values, g->nodes[view.id].type);
    TRY_BUILD(g, "assign", gpuc_graph_status(g));
    const gpuc_shape *shape = shape_of(g, base);
    int64_t count = shape_size(shape_of(g, view));
    if (count == 0)
        return base;
    if (mapping_may_repeat(&mapping))
        TRY_BUILD(g, "assign", check_distinct(g, &chain, view));
    if (count == shape_size(shape) && gpuc_is_contiguous(g, base, view))
        return reshaped(g, values, shape);

    gpuc_bounds bounds = chain.drops ? GPUC_OR_DROP : GPUC_OR_FAIL;
    gpuc_node gather = invertible_gather(g, &chain);
    if (!gather.id)
        return gpuc_put_along_axis(g, base, chain_positions(g, &chain), gpuc_ravel(g, values),
                                   GPUC_NONE, bounds);
    /* Its own positions broadcast over whole rows, which is less work than one for each element. */
    gpuc_node source = operand_of(g, gather, 0);
    values = reshaped(g, values, shape_of(g, gather));
    values = gpuc_put_along_axis(g, source, operand_of(g, gather, 1), values,
                                 g->nodes[gather.id].attributes[0], bounds);
    return gpuc_assign(g, base, source, values);
}
