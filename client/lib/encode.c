#include "client/lib/encode.h"

#include "client/lib/lengths.h"
#include "client/lib/walk.h"

/* The message borrows the node's attributes, and `operands`, which it fills. */
static void describe(const gpuc_graph *g, const struct node *node, uint32_t *operands,
                     Gpuc__Node *message) {
    *message = (Gpuc__Node)GPUC__NODE__INIT;
    message->op = node->op;
    message->operands = operands;
    message->n_operands = node_arity(node);
    for (uint32_t i = 0; i < message->n_operands; i++)
        operands[i] = g->nodes[stand_in_for(g, node_operand(node, i))].position;
    if (node->op == OP_input || node->op == OP_scalar || node->op == OP_astype)
        message->dtype = node->type->dtype;
    if (node->op == OP_input) {
        message->attributes = (int64_t *)node->type->shape.dims;
        message->n_attributes = (size_t)node->type->shape.rank;
    } else if (node->attribute_count > 0) {
        message->attributes = (int64_t *)node->attributes;
        message->n_attributes = node->attribute_count;
    }
}

static bool is_named(const struct walk *walk, const struct node *node) {
    return walk->follows_names && node->op == OP_input && node->source->name;
}

static bool has_open_rows(const struct walk *walk, const struct node *node) {
    return is_named(walk, node) && node->varying && !node->pinned;
}

/* Leaves out what the daemon fills in, so that the bytes are the same for any number of rows. */
static gpuc_status leave_open(const gpuc_graph *g, const struct node *node, struct arena *arena,
                              Gpuc__Node *message) {
    size_t count = message->n_attributes;
    Gpuc__Length *lengths = ARENA_NEW(arena, Gpuc__Length, count);
    message->lengths = ARENA_NEW(arena, Gpuc__Length *, count);
    message->attributes = arena_copy(arena, message->attributes, count * sizeof(int64_t));
    if (!lengths || !message->lengths || !message->attributes)
        return FAIL_NO_MEMORY();
    if (node->op == OP_input)
        message->attributes[0] = 0;
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        int64_t given = node_outline(node, i);
        if (!is_placeholder(given))
            continue;
        Gpuc__Length *length = message->lengths[message->n_lengths++] = &lengths[i];
        gpuc__length__init(length);
        length->attribute = i;
        length->node = g->nodes[stand_in_for(g, placeholder_node(given))].position;
        length->axis = (uint32_t)placeholder_axis(given);
        message->attributes[i] = 0;
    }
    return GPUC_OK;
}

static gpuc_status serialise(const gpuc_graph *g, const struct walk *walk,
                             const gpuc_output *outputs, size_t count, struct arena *arena,
                             ProtobufCBinaryData *bytes) {
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    Gpuc__Node *wire = ARENA_NEW(arena, Gpuc__Node, walk->nodes);
    uint32_t *operands = ARENA_NEW(arena, uint32_t, walk->operands);
    graph.nodes = ARENA_NEW(arena, Gpuc__Node *, walk->nodes);
    graph.outputs = ARENA_NEW(arena, uint32_t, count);
    if (!wire || !operands || !graph.nodes || !graph.outputs)
        return FAIL_NO_MEMORY();
    for (uint32_t id = walk->first; id; id = g->nodes[id].link, wire++) {
        const struct node *node = &g->nodes[id];
        describe(g, node, operands, wire);
        if (has_open_rows(walk, node) || (walk->follows_names && node->has_placeholders))
            TRY(leave_open(g, node, arena, wire));
        operands += wire->n_operands;
        graph.nodes[graph.n_nodes++] = wire;
    }
    for (size_t i = 0; i < count; i++)
        graph.outputs[graph.n_outputs++] = g->nodes[stand_in_for(g, outputs[i].node.id)].position;

    bytes->data = arena_alloc(arena, gpuc__graph__get_packed_size(&graph), 1);
    if (!bytes->data)
        return FAIL_NO_MEMORY();
    bytes->len = gpuc__graph__pack(&graph, bytes->data);
    return GPUC_OK;
}

static gpuc_status add_name(const struct walk *walk, const struct node *node, struct arena *arena,
                            struct encoded_graph *encoded) {
    Gpuc__NamedInput *input = ARENA_NEW(arena, Gpuc__NamedInput, 1);
    Gpuc__Type *type = ARENA_NEW(arena, Gpuc__Type, 1);
    encoded->names = arena_grow(arena, encoded->names, encoded->name_count, sizeof input);
    if (!input || !type || !encoded->names)
        return FAIL_NO_MEMORY();
    *type = wire_type(node->type);
    gpuc__named_input__init(input);
    input->argument = node->position;
    input->name = (char *)node->source->name;
    input->type = type;
    input->any_rows = has_open_rows(walk, node);
    encoded->names[encoded->name_count++] = input;
    encoded->arguments[node->position] = (struct argument){.type = node->type, .is_named = true};
    return GPUC_OK;
}

/* Replaces the position of each input and scalar with its slot. */
static gpuc_status gather_values(gpuc_graph *g, const struct walk *walk, struct arena *arena,
                                 struct encoded_graph *encoded) {
    encoded->scalars = ARENA_NEW(arena, union scalar, walk->scalars);
    encoded->arguments = ARENA_NEW(arena, struct argument, walk->inputs);
    if (!encoded->scalars || !encoded->arguments)
        return FAIL_NO_MEMORY();
    for (uint32_t id = walk->first; id; id = g->nodes[id].link) {
        struct node *node = &g->nodes[id];
        encoded->parameter_count += node->parameter;
        if (walk->follows_names && node->is_stale)
            return FAIL(
                GPUC_INVALID,
                "the program cannot follow its names: it uses what an earlier job computed "
                "from one, such as a size that depends on the data; take a snapshot instead");
        if (node->op == OP_scalar) {
            node->position = (uint32_t)encoded->scalar_count++;
            encoded->scalars[node->position] = node->value;
        } else if (node->op == OP_input) {
            node->position = (uint32_t)encoded->argument_count++;
            gpuc_input input = {.tensor = node->source->of.tensor,
                                .buffer = node->source->of.buffer};
            encoded->arguments[node->position] =
                (struct argument){.input = input, .type = node->type};
            if (is_named(walk, node))
                TRY(add_name(walk, node, arena, encoded));
        }
    }
    return GPUC_OK;
}

static gpuc_status gather_results(const gpuc_graph *g, const gpuc_output *outputs, size_t count,
                                  struct arena *arena, struct encoded_graph *encoded) {
    encoded->results = ARENA_NEW(arena, struct result, count);
    if (!encoded->results)
        return FAIL_NO_MEMORY();
    encoded->result_count = count;
    for (size_t i = 0; i < count; i++) {
        unsigned flags = outputs[i].flags;
        encoded->results[i] = (struct result){
            .type = *g->nodes[outputs[i].node.id].type,
            .read = flags & (GPUC_READ | GPUC_PEEK),
            .varies = encoded->name_count > 0 && g->nodes[outputs[i].node.id].varying,
            .keep = flags & (GPUC_KEEP | GPUC_REUSE),
            .sharing = flags & GPUC_PEEK ? GPUC__SHARING__SHARE : GPUC__SHARING__COPY,
        };
    }
    return GPUC_OK;
}

gpuc_status graph_check_outputs(const gpuc_graph *g, const gpuc_output *outputs, size_t count) {
    const unsigned known = GPUC_READ | GPUC_KEEP | GPUC_PEEK | GPUC_REUSE;
    TRY(gpuc_graph_status(g));
    if (count == 0 || !outputs)
        return FAIL(GPUC_INVALID, "a job needs at least one output");
    TRY(wire_check_count(count, "a job", "outputs"));
    for (size_t i = 0; i < count; i++) {
        if (outputs[i].flags == 0 || outputs[i].flags & ~known)
            return FAIL(GPUC_INVALID,
                        "the flags of an output are one or more of GPUC_READ, "
                        "GPUC_KEEP, GPUC_PEEK and GPUC_REUSE, not %u",
                        outputs[i].flags);
        TRY(graph_check(g, outputs[i].node));
    }
    return GPUC_OK;
}

gpuc_status graph_encode(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         bool follows_names, struct arena *arena, struct encoded_graph *encoded) {
    struct walk walk = {.follows_names = follows_names && g->snapshots};
    if (walk.follows_names)
        lengths_pin_names(g);
    walk_graph(g, outputs, count, &walk);
    TRY(wire_check_count(walk.nodes, "a job", "nodes"));
    *encoded = (struct encoded_graph){0};
    TRY(serialise(g, &walk, outputs, count, arena, &encoded->graph));
    TRY(gather_values(g, &walk, arena, encoded));
    return gather_results(g, outputs, count, arena, encoded);
}

bool graph_slot(const gpuc_graph *g, gpuc_node x, size_t *slot) {
    *slot = g->nodes[x.id].position;
    return g->nodes[x.id].walk == g->walks;
}
