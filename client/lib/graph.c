#include "client/lib/graph.h"

#include "client/lib/buffer.h"
#include "client/lib/lengths.h"
#include "client/lib/names.h"
#include "client/lib/policy.h"
#include "client/lib/tensor.h"

#include <inttypes.h>
#include <string.h>

#define FIRST_CAPACITY 16

_Static_assert(sizeof(union scalar) == WIRE_SCALAR_SIZE, "scalars are sent as they are stored");
_Static_assert(OP_LIMIT - 1 <= UINT8_MAX, "a node has one byte for its op");

gpuc_graph *gpuc_graph_new(gpuc_client *client) {
    gpuc_graph *g = malloc(sizeof *g);
    if (!g)
        return NULL;
    *g = (gpuc_graph){.client = client ? client_ref(client) : NULL, .next_id = 1};
    if (!client)
        graph_fail(g, NULL, FAIL(GPUC_INVALID, "client is NULL"));
    return g;
}

void gpuc_graph_free(gpuc_graph *g) {
    if (!g)
        return;
    while (g->sources.first) {
        struct source *source = CONTAINER_OF(g->sources.first, struct source, entry);
        table_remove(&g->sources, &source->entry);
        gpuc_buffer_free(source->of.buffer);
        gpuc_tensor_free(source->of.tensor);
    }
    for (struct variable *variable = g->variables; variable; variable = variable->older)
        counter_unref(variable->counter);
    snapshots_free(g->snapshots);
    policy_done(&g->policy);
    gpuc_client_free(g->client);
    arena_done(&g->arena);
    free(g->nodes);
    free(g);
}

gpuc_status gpuc_graph_status(const gpuc_graph *g) {
    return g ? error_raise(&g->error) : FAIL_NO_MEMORY();
}

gpuc_status gpuc_graph_set_policy(gpuc_graph *g, const gpuc_policy *policy) {
    TRY(gpuc_graph_status(g));
    gpuc_policy copy = {0};
    if (policy) {
        if (policy->after_count > 0)
            return FAIL(GPUC_INVALID, "`after` is for the policy of one job, not of a graph");
        TRY(policy_check(policy, g->client));
        TRY(policy_copy(policy, &copy));
    }
    policy_done(&g->policy);
    g->policy = copy;
    return GPUC_OK;
}

gpuc_node graph_fail(gpuc_graph *g, const char *function, gpuc_status status) {
    if (graph_is_sound(g)) {
        if (function)
            error_prefix("node %" PRIu32 " (%s)", g->next_id, function);
        error_save(&g->error, status);
    }
    gpuc_graph_status(g); /* leaves the first error as this thread's message */
    return NO_NODE;
}

gpuc_status graph_check(const gpuc_graph *g, gpuc_node x) {
    if (!graph_is_sound(g))
        return gpuc_graph_status(g);
    if (x.id == 0 || x.id >= g->next_id)
        return FAIL(GPUC_INVALID, "node %" PRIu32 " is not in this graph", x.id);
    return GPUC_OK;
}

gpuc_status graph_peek(const gpuc_graph *g, gpuc_node x, const gpuc_type **type) {
    TRY(graph_check(g, x));
    *type = g->nodes[x.id].type;
    return GPUC_OK;
}

gpuc_status graph_type(const gpuc_graph *g, gpuc_node x, const gpuc_type **type) {
    TRY(graph_peek(g, x, type));
    g->nodes[x.id].pinned = true;
    return GPUC_OK;
}

gpuc_status gpuc_node_type(const gpuc_graph *g, gpuc_node x, gpuc_type *type) {
    REQUIRE(type);
    const gpuc_type *known;
    TRY(graph_type(g, x, &known));
    *type = *known;
    return GPUC_OK;
}

/* ---- Recording ---- */

static gpuc_status make_room(gpuc_graph *g) {
    if (g->next_id < g->capacity)
        return GPUC_OK;
    if (g->capacity > UINT32_MAX / 2)
        return FAIL(GPUC_OVER_LIMIT, "the graph is full");
    uint32_t capacity = g->capacity ? 2 * g->capacity : FIRST_CAPACITY;
    struct node *nodes = reallocarray(g->nodes, capacity, sizeof *nodes);
    if (!nodes)
        return FAIL_NO_MEMORY();
    g->nodes = nodes;
    g->capacity = capacity;
    return GPUC_OK;
}

static const gpuc_type *scalar_type(gpuc_dtype dtype) {
#define SCALAR_TYPE(name, type, ...) [type] = {.dtype = (type)},
    static const gpuc_type types[GPUC_DTYPE_COUNT] = {TYPES_EVERY(SCALAR_TYPE, )};
    return &types[dtype];
}

/* A type is three times the size of a node, and most nodes have that of an operand. */
static const gpuc_type *keep_type(gpuc_graph *g, const gpuc_type *type, const struct op_use *use) {
    if (type->shape.rank == 0)
        return scalar_type(type->dtype);
    for (size_t i = 0; i < use->operand_count; i++) {
        const gpuc_type *known = use->operands[i];
        if (known->dtype == type->dtype && shape_equal(&known->shape, &type->shape))
            return known;
    }
    return arena_copy(&g->arena, type, sizeof *type);
}

static gpuc_status keep_attributes(gpuc_graph *g, const struct node_spec *spec, struct node *node) {
    size_t count = spec->attribute_count;
    for (size_t i = 0; op_takes_lengths(spec->op) && i < count; i++)
        node->has_placeholders |= is_placeholder(spec->attributes[i]);
    int64_t *kept = ARENA_NEW(&g->arena, int64_t, node->has_placeholders ? 2 * count : count);
    if (!kept)
        return FAIL_NO_MEMORY();
    memcpy(node->has_placeholders ? kept + count : kept, spec->attributes, count * sizeof *kept);
    for (size_t i = 0; node->has_placeholders && i < count; i++)
        kept[i] = length_now(g, spec->attributes[i]);
    node->attributes = kept;
    node->attribute_count = (uint8_t)count;
    return GPUC_OK;
}

static gpuc_status describe(gpuc_graph *g, const struct node_spec *spec, struct node *node) {
    const gpuc_type *types[OP_MAX_ARITY];
    struct op_use use = {
        .op = spec->op,
        .operands = types,
        .dtype = spec->dtype,
        .operand_count = (size_t)ops[spec->op].arity,
        .attributes = spec->attributes,
        .attribute_count = spec->attribute_count,
    };
    *node = (struct node){.op = (uint8_t)spec->op, .weak = spec->weak};
    for (size_t i = 0; i < use.operand_count; i++) {
        TRY(graph_peek(g, spec->operands[i], &types[i]));
        node->operands[i] = spec->operands[i].id;
    }
    if (spec->attribute_count > 0 && spec->op != OP_input) {
        TRY(keep_attributes(g, spec, node));
        use.attributes = node->attributes;
    }
    struct op_outcome outcome;
    TRY(op_infer(&use, &outcome));
    node->type = keep_type(g, &outcome.type, &use);
    if (!node->type)
        return FAIL_NO_MEMORY();
    if (g->snapshots)
        lengths_inherit(g, node, &outcome);
    return GPUC_OK;
}

gpuc_node graph_add(gpuc_graph *g, const struct node_spec *spec) {
    const char *function = ops[spec->op].name;
    TRY_BUILD(g, function, gpuc_graph_status(g));
    TRY_BUILD(g, function, make_room(g));
    TRY_BUILD(g, function, describe(g, spec, &g->nodes[g->next_id]));
    return (gpuc_node){g->next_id++};
}

static gpuc_status describe_concat(gpuc_graph *g, const gpuc_node *parts, size_t count,
                                   int64_t axis, struct node *node) {
    if (count > WIRE_MAX_NODES)
        return FAIL(GPUC_OVER_LIMIT, "at most %d arrays can be joined", WIRE_MAX_NODES);
    AUTO(free) const gpuc_type **types = calloc(count + 1, sizeof *types);
    int64_t *axis_and_ids = ARENA_NEW(&g->arena, int64_t, count + 1);
    if (!types || !axis_and_ids)
        return FAIL_NO_MEMORY();
    axis_and_ids[0] = axis;
    for (size_t i = 0; i < count; i++) {
        TRY(graph_peek(g, parts[i], &types[i]));
        axis_and_ids[1 + i] = parts[i].id;
    }
    struct op_use use = {OP_concat, 0, types, count, axis_and_ids, 1};
    struct op_outcome outcome;
    TRY(op_infer(&use, &outcome));
    *node = (struct node){keep_type(g, &outcome.type, &use), .attributes = axis_and_ids,
                          .operands = {(uint32_t)count}, .op = OP_concat, .attribute_count = 1};
    if (!node->type)
        return FAIL_NO_MEMORY();
    lengths_inherit(g, node, &outcome);
    return GPUC_OK;
}

gpuc_node graph_add_concat(gpuc_graph *g, const gpuc_node *parts, size_t count, int64_t axis) {
    TRY_BUILD(g, "concat", gpuc_graph_status(g));
    TRY_BUILD(g, "concat", make_room(g));
    TRY_BUILD(g, "concat", describe_concat(g, parts, count, axis, &g->nodes[g->next_id]));
    return (gpuc_node){g->next_id++};
}

gpuc_node graph_add_scalar(gpuc_graph *g, gpuc_dtype dtype, union scalar value, bool weak) {
    TRY_BUILD(g, "scalar", gpuc_graph_status(g));
    TRY_BUILD(g, "scalar", make_room(g));
    g->nodes[g->next_id] =
        (struct node){.op = OP_scalar, .type = scalar_type(dtype), .value = value, .weak = weak};
    return (gpuc_node){g->next_id++};
}

gpuc_node graph_add_variable(gpuc_graph *g, struct variable variable) {
    TRY_BUILD(g, "scalar", gpuc_graph_status(g));
    variable.older = g->variables;
    struct variable *kept = arena_copy(&g->arena, &variable, sizeof variable);
    if (!kept)
        return graph_fail(g, "scalar", FAIL_NO_MEMORY());
    if (kept->counter)
        counter_ref(kept->counter);
    g->variables = kept;
    return kept->node;
}

gpuc_node graph_add_counter(gpuc_graph *g, struct counter *counter) {
    TRY_BUILD(g, "scalar", gpuc_graph_status(g));
    union scalar value = {.integers = {(int64_t)counter_take(counter)}};
    gpuc_node node = graph_add_scalar(g, GPUC_UINT64, value, false);
    return graph_add_variable(g, (struct variable){.node = node, .counter = counter});
}

/* ---- Inputs ---- */

gpuc_node graph_add_input(gpuc_graph *g, const gpuc_type *type, const struct source *source) {
    gpuc_node input =
        graph_add(g, &(struct node_spec){.op = OP_input,
                                         .dtype = type->dtype,
                                         .attributes = type->shape.dims,
                                         .attribute_count = (size_t)type->shape.rank});
    if (input.id)
        g->nodes[input.id].source = source;
    return input;
}

/* A buffer or tensor has one node however often it is asked for, so a job is passed it once. */
static gpuc_node add_input(gpuc_graph *g, struct source_key key, const gpuc_type *type) {
    struct source *source = TABLE_OWNER(table_find(&g->sources, &key, sizeof key), struct source);
    if (source)
        return source->node;

    source = ARENA_NEW(&g->arena, struct source, 1);
    if (!source)
        return graph_fail(g, "input", FAIL_NO_MEMORY());
    source->of = key;
    TRY_BUILD(g, "input", table_add(&g->sources, &source->entry, &source->of, sizeof source->of));
    if (key.buffer)
        buffer_ref(key.buffer);
    else
        tensor_ref(key.tensor);
    source->node = graph_add_input(g, type, source);
    return source->node;
}

gpuc_node gpuc_from_buffer(gpuc_graph *g, gpuc_buffer *buffer) {
    TRY_BUILD(g, "input", gpuc_graph_status(g));
    if (!buffer)
        return graph_fail(g, "input", FAIL(GPUC_INVALID, "buffer is NULL"));
    return add_input(g, (struct source_key){.buffer = buffer}, &buffer->type);
}

gpuc_node gpuc_from_tensor(gpuc_graph *g, gpuc_tensor *tensor) {
    TRY_BUILD(g, "input", gpuc_graph_status(g));
    if (!tensor)
        return graph_fail(g, "input", FAIL(GPUC_INVALID, "tensor is NULL"));
    if (tensor->client != g->client)
        return graph_fail(g, "input", FAIL(GPUC_INVALID, "the tensor belongs to another client"));
    return add_input(g, (struct source_key){.tensor = tensor}, &tensor->type);
}

gpuc_node graph_add_computed(gpuc_graph *g, gpuc_node x, gpuc_tensor *tensor) {
    gpuc_node input = gpuc_from_tensor(g, tensor);
    if (input.id)
        g->nodes[input.id].reads_names = g->nodes[input.id].is_stale = g->nodes[x.id].reads_names;
    return input;
}

gpuc_node gpuc_array(gpuc_graph *g, gpuc_dtype dtype, gpuc_shape shape, const void *data) {
    TRY_BUILD(g, "input", gpuc_graph_status(g));
    AUTO(gpuc_buffer_free) gpuc_buffer *copy = NULL;
    TRY_BUILD(g, "input", buffer_copy(g->client, &(gpuc_type){dtype, shape}, data, &copy));
    return gpuc_from_buffer(g, copy);
}
