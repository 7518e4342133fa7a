/* Joining arrays. A join is always stored, so the pointwise work that follows one is done on its
 * parts instead, for as long as that leads to storing less. */
#include "daemon/compiler/passes.h"

struct value *lower_concat(struct compiler *c, const struct lowering *node) {
    const gpuc_type *type = &node->outcome.type;
    struct along whole = along_axis(&type->shape, node->outcome.axis);
    struct value *joined = NULL;
    int64_t filled = 0;
    for (size_t i = 0; i < node->operand_count; i++) {
        struct value *part = lower_convert(c, node->operands[i].value, type->dtype);
        int64_t length = node->operands[i].shape->dims[node->outcome.axis];
        struct layout place = along_range(whole, filled, length);
        if (length == whole.length)
            return part;
        if (length > 0)
            joined = ir_join(&c->ir, joined, shape_size(&type->shape), &place, part);
        filled += length;
    }
    return joined;
}

void find_prospects(struct compiler *c) {
    const Gpuc__Graph *wire = c->graph->wire;
    const gpuc_type *types = c->graph->types;
    struct prospect *prospects = c->prospects =
        ARENA_NEW(&c->scratch, struct prospect, wire->n_nodes);
    size_t *uses = ARENA_NEW(&c->scratch, size_t, wire->n_nodes);
    for (size_t output = 0; output < wire->n_outputs; output++)
        uses[wire->outputs[output]]++;
    for (size_t node = wire->n_nodes; node-- > 0;) {
        const Gpuc__Node *message = wire->nodes[node];
        prospects[node].is_private = uses[node] == 1;
        for (size_t i = 0; i < message->n_operands; i++) {
            uint32_t operand = message->operands[i];
            size_t own = dtypes[types[operand].dtype].size, later = prospects[node].cheapest_store;
            bool follows = (is_pointwise(message->op) || message->op == OP_reshape) &&
                           shape_size(&types[operand].shape) == shape_size(&types[node].shape);
            if (message->op == OP_matmul && uses[operand] == 0)
                own = 0;
            prospects[operand].cheapest_store =
                uses[operand]++ == 0 && follows && later < own ? later : own;
        }
    }
}

/* Lists the writes of a join of a few parts, the last first. Returns 0 for any other value. */
static int list_parts(const struct value *join, const struct value **writes) {
    int count = 0;
    for (; join && count < MOST_PARTS && join->is.kind == VALUE_WRITE && join->is.op == OP_concat;
         join = join->is.operands[1])
        writes[count++] = join;
    return join ? 0 : count;
}

/* NULL if another operand is a view that would have to be stored, to be cut into these parts. */
static struct value *apply_to_part(struct compiler *c, const struct lowering *node,
                                   struct value *const *values, size_t joined,
                                   const struct value *write) {
    struct value *parts[OP_MAX_ARITY] = {0};
    for (size_t i = 0; i < node->operand_count; i++) {
        parts[i] = i == joined ? lower_operand(c, node, i, write->is.operands[0])
                               : ir_view(&c->ir, values[i], write->is.layout);
        if (i != joined && values[i]->is.kind == VALUE_VIEW &&
            parts[i]->is.operands[0] == values[i])
            return NULL;
    }
    return lower_convert(c, lower_apply(c, node, parts), node->outcome.type.dtype);
}

struct value *lower_by_parts(struct compiler *c, const struct lowering *node,
                             struct value *const *values) {
    const uint32_t *operands = c->graph->wire->nodes[node->node]->operands;
    const struct value *writes[MOST_PARTS];
    size_t joined = 0;
    int count = 0;
    for (size_t i = 0; i < node->operand_count && count == 0; joined = i++) {
        const struct value *a = node->operands[i].value;
        if (c->prospects[operands[i]].is_private && a->is.size == values[i]->is.size &&
            c->prospects[node->node].cheapest_store < dtypes[a->is.dtype].size)
            count = list_parts(a, writes);
    }
    struct value *join = NULL;
    while (count-- > 0) {
        struct value *part = apply_to_part(c, node, values, joined, writes[count]);
        if (!part)
            return NULL;
        join = ir_join(&c->ir, join, values[0]->is.size, writes[count]->is.layout, part);
    }
    return join;
}
