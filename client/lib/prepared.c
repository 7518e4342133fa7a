/* Prepared programs. A graph is walked, serialised and defined once; a run only fills the slots of
 * its parameters and counters, and sends them. */
#include "client/lib/buffer.h"
#include "client/lib/once.h"
#include "client/lib/parameter.h"
#include "client/lib/policy.h"
#include "client/lib/submit.h"
#include "client/lib/tensor.h"
#include "proto/shape.h"

#include <inttypes.h>

#define NO_SLOT SIZE_MAX

struct parameter {
    gpuc_type type;
    bool is_number;
    size_t slot; /* among the arguments; NO_SLOT for a number, or an array that is not used */
};

/* A scalar that each run takes from a counter or, without one, from a number parameter. */
struct binding {
    size_t slot;             /* among the scalars */
    struct counter *counter; /* a reference */
    uint64_t offset;         /* the counter's, when the program was prepared */
    size_t parameter;
    gpuc_dtype dtype;
};

struct gpuc_program {
    gpuc_client *client; /* a reference */
    uint64_t handle;
    gpuc_policy policy; /* from policy_copy */
    struct arena arena;
    struct encoded_graph encoded; /* has a reference to each input, and nothing of the Define */
    struct parameter *parameters;
    struct binding *bindings; /* in the order of recording, which is that of drawing */
    size_t parameter_count, binding_count;
    atomic_bool has_run;
};

DEFINE_AUTO(gpuc_program *, gpuc_program_free)

void gpuc_program_free(gpuc_program *program) {
    if (!program)
        return;
    if (program->handle) {
        LOCK_SCOPE(program->client);
        handle_free(program->client, program->handle);
    }
    for (size_t i = 0; i < program->encoded.argument_count; i++) {
        gpuc_tensor_free(program->encoded.arguments[i].input.tensor);
        gpuc_buffer_free(program->encoded.arguments[i].input.buffer);
    }
    for (size_t i = 0; i < program->binding_count; i++)
        counter_unref(program->bindings[i].counter);
    policy_done(&program->policy);
    gpuc_client_free(program->client);
    arena_done(&program->arena);
    free(program);
}

/* ---- Preparing ---- */

/* Copies the lists of `from` into `arena`. */
static gpuc_status copy_values(const struct encoded_graph *from, struct arena *arena,
                               struct encoded_graph *copy) {
    struct encoded_graph made = *from;
    made.arguments =
        arena_copy(arena, from->arguments, from->argument_count * sizeof *from->arguments);
    made.scalars = arena_copy(arena, from->scalars, from->scalar_count * sizeof *from->scalars);
    if (!made.arguments || !made.scalars)
        return FAIL_NO_MEMORY();
    *copy = made;
    return GPUC_OK;
}

/* Makes the program independent of the graph and of the memory it was encoded in. */
static gpuc_status keep_encoded(gpuc_program *program, const struct encoded_graph *encoded) {
    struct arena *arena = &program->arena;
    gpuc_type *types = ARENA_NEW(arena, gpuc_type, encoded->argument_count);
    struct result *results =
        arena_copy(arena, encoded->results, encoded->result_count * sizeof *results);
    if (!types || !results)
        return FAIL_NO_MEMORY();
    TRY(copy_values(encoded, arena, &program->encoded));
    program->encoded.graph = (ProtobufCBinaryData){0};
    program->encoded.names = NULL;
    program->encoded.results = results;
    for (size_t i = 0; i < encoded->argument_count; i++) {
        struct argument *argument = &program->encoded.arguments[i];
        types[i] = *argument->type;
        argument->type = &types[i];
        if (argument->input.tensor)
            tensor_ref(argument->input.tensor);
        if (argument->input.buffer)
            buffer_ref(argument->input.buffer);
    }
    return GPUC_OK;
}

/* Sets `places`, by node id, to one more than each parameter's position. */
static gpuc_status bind_parameters(gpuc_program *program, const gpuc_graph *g,
                                   const gpuc_node *parameters, size_t count, size_t *places) {
    program->parameters = ARENA_NEW(&program->arena, struct parameter, count);
    if (!program->parameters)
        return FAIL_NO_MEMORY();
    program->parameter_count = count;
    for (size_t i = 0; i < count; i++) {
        const struct node *node = &g->nodes[parameters[i].id];
        if (places[parameters[i].id])
            return FAIL(GPUC_INVALID, "parameter %zu is listed twice", i);
        places[parameters[i].id] = i + 1;
        struct parameter *parameter = &program->parameters[i];
        *parameter = (struct parameter){.type = *node->type, .is_number = node->weak};
        if (graph_slot(g, parameters[i], &parameter->slot))
            program->encoded.parameter_count--;
        else
            parameter->slot = NO_SLOT;
    }
    return GPUC_OK;
}

static gpuc_status bind_variables(gpuc_program *program, const gpuc_graph *g,
                                  const size_t *places) {
    /* Filled from the end, since the graph lists the newest first. */
    size_t most = program->encoded.scalar_count;
    program->bindings = ARENA_NEW(&program->arena, struct binding, most);
    if (!program->bindings)
        return FAIL_NO_MEMORY();
    program->bindings += most;
    for (const struct variable *variable = g->variables; variable; variable = variable->older) {
        struct binding binding = {.dtype = variable->dtype};
        if (!graph_slot(g, variable->node, &binding.slot))
            continue;
        if (variable->counter) {
            binding.counter = counter_ref(variable->counter);
            binding.offset = counter_offset(variable->counter);
        } else if (places[variable->parameter.id]) {
            binding.parameter = places[variable->parameter.id] - 1;
            program->encoded.parameter_count--;
        } else {
            continue;
        }
        *--program->bindings = binding;
        program->binding_count++;
    }
    return GPUC_OK;
}

static gpuc_status bind_all(gpuc_program *program, const gpuc_graph *g, const gpuc_node *parameters,
                            size_t count) {
    AUTO(free) size_t *places = calloc(g->next_id, sizeof *places);
    if (!places)
        return FAIL_NO_MEMORY();
    TRY(bind_parameters(program, g, parameters, count, places));
    TRY(bind_variables(program, g, places));
    if (program->encoded.parameter_count > 0)
        return FAIL(GPUC_INVALID, "the outputs depend on a parameter that is not listed");
    return GPUC_OK;
}

static gpuc_status check_request(const gpuc_graph *g, const gpuc_node *parameters,
                                 size_t parameter_count, const gpuc_output *outputs,
                                 size_t output_count) {
    TRY(graph_check_outputs(g, outputs, output_count));
    for (size_t i = 0; i < output_count; i++)
        if (outputs[i].flags & GPUC_REUSE)
            return FAIL(GPUC_INVALID, "an output of a prepared program cannot have GPUC_REUSE");
    for (size_t i = 0; i < parameter_count; i++) {
        REQUIRE(parameters);
        TRY(graph_check(g, parameters[i]));
        if (!is_parameter(&g->nodes[parameters[i].id]))
            return FAIL(GPUC_INVALID, "node %" PRIu32 " is not a parameter", parameters[i].id);
    }
    return GPUC_OK;
}

gpuc_status gpuc_prepare(gpuc_graph *g, const gpuc_node *parameters, size_t parameter_count,
                         const gpuc_output *outputs, size_t output_count, gpuc_program **program) {
    TRY(check_request(g, parameters, parameter_count, outputs, output_count));
    TRY(once_send_needed(g, outputs, output_count, &(struct run_options){.policy = &g->policy}));
    TRY(parameters_make_scalars(g));
    AUTO_ARENA scratch = {0};
    struct encoded_graph encoded;
    TRY(graph_encode(g, outputs, output_count, true, &scratch, &encoded));

    AUTO(gpuc_program_free) gpuc_program *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    made->client = client_ref(g->client);
    TRY(policy_copy(&g->policy, &made->policy));
    TRY(keep_encoded(made, &encoded));
    TRY(bind_all(made, g, parameters, parameter_count));
    LOCK_SCOPE(g->client);
    TRY(program_define(g->client, encoded.graph, encoded.names, encoded.name_count, &made->handle));
    *program = TAKE(made);
    return GPUC_OK;
}

/* ---- Running ---- */

static gpuc_status check_input(const gpuc_program *program, const struct parameter *parameter,
                               const gpuc_input *input) {
    const gpuc_type *wanted = &parameter->type;
    int given = !!input->tensor + !!input->buffer + !!input->data;
    if (given > 1 || (given == 0 && type_bytes(wanted) > 0))
        return FAIL(GPUC_INVALID, "set one of tensor, buffer and data");
    if (!input->tensor && !input->buffer)
        return GPUC_OK;
    if (parameter->is_number)
        return FAIL(GPUC_INVALID, "a number is given as data");
    if (input->tensor && input->tensor->client != program->client)
        return FAIL(GPUC_INVALID, "the tensor belongs to another client");
    const gpuc_type *type = input->tensor ? &input->tensor->type : &input->buffer->type;
    if (type->dtype != wanted->dtype)
        return FAIL(GPUC_BAD_TYPE, "the type is %s, not %s", dtypes[type->dtype].name,
                    dtypes[wanted->dtype].name);
    if (!shape_equal(&type->shape, &wanted->shape))
        return FAIL(GPUC_INVALID, "the shape is %s, not %s", shape_text(&type->shape).text,
                    shape_text(&wanted->shape).text);
    return GPUC_OK;
}

static gpuc_status fill_inputs(const gpuc_program *program, const gpuc_input *inputs,
                               struct encoded_graph *encoded) {
    for (size_t i = 0; i < program->parameter_count; i++) {
        const struct parameter *parameter = &program->parameters[i];
        gpuc_status status = check_input(program, parameter, &inputs[i]);
        if (status != GPUC_OK)
            return FAIL_WITHIN(status, "input %zu", i);
        if (parameter->slot != NO_SLOT)
            encoded->arguments[parameter->slot].input = inputs[i];
    }
    for (size_t i = 0; i < program->binding_count; i++) {
        const struct binding *binding = &program->bindings[i];
        if (binding->counter)
            continue;
        size_t at = binding->parameter;
        gpuc_status status = parameter_convert(&program->parameters[at].type, inputs[at].data,
                                               binding->dtype, &encoded->scalars[binding->slot]);
        if (status != GPUC_OK)
            return FAIL_WITHIN(status, "input %zu", at);
    }
    return GPUC_OK;
}

/* The first run has the numbers that were drawn when the graph was recorded, unless a fork has
 * moved their counter since. */
static void fill_counters(gpuc_program *program, struct encoded_graph *encoded) {
    bool has_run = atomic_exchange(&program->has_run, true);
    for (size_t i = 0; i < program->binding_count; i++) {
        const struct binding *binding = &program->bindings[i];
        if (binding->counter && (has_run || binding->offset != counter_offset(binding->counter)))
            encoded->scalars[binding->slot].integers[0] = (int64_t)counter_take(binding->counter);
    }
}

static gpuc_status run(gpuc_program *program, const gpuc_input *inputs, size_t count,
                       struct run_options options, gpuc_future **future) {
    REQUIRE(program);
    if (count != program->parameter_count)
        return FAIL(GPUC_INVALID, "the program takes %zu inputs, not %zu", program->parameter_count,
                    count);
    if (count > 0)
        REQUIRE(inputs);
    options.program = program->handle;
    if (!options.policy)
        options.policy = &program->policy;

    AUTO_ARENA arena = {0};
    struct encoded_graph encoded;
    TRY(copy_values(&program->encoded, &arena, &encoded));
    TRY(fill_inputs(program, inputs, &encoded));
    /* A run that is refused must not use up a draw, or the sequence would depend on load. */
    TRY(run_check(program->client, &options));
    fill_counters(program, &encoded);
    return run_send(program->client, &encoded, &options, future);
}

gpuc_status gpuc_run(gpuc_program *program, const gpuc_input *inputs, size_t count,
                     const gpuc_policy *policy, gpuc_future **future) {
    return run(program, inputs, count, (struct run_options){.policy = policy}, future);
}

gpuc_status gpuc_try_run(gpuc_program *program, const gpuc_input *inputs, size_t count,
                         const gpuc_policy *policy, gpuc_future **future) {
    struct run_options options = {.policy = policy, .never_wait = true};
    return run(program, inputs, count, options, future);
}
