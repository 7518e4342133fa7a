#include "daemon/server/intake.h"

#include "daemon/scheduler/scheduler.h"

#define NODES_PER_DELIVERY 3

/* The job's graph. Everything in it lies in the intake's arena. */
struct draft {
    Gpuc__Graph graph;
    Gpuc__Node *nodes;
    uint32_t *operands;
    struct job *job;
};

static Gpuc__Node *add_node(struct draft *draft, enum op op) {
    Gpuc__Node *node = &draft->nodes[draft->graph.n_nodes];
    gpuc__node__init(node);
    node->op = op;
    return draft->graph.nodes[draft->graph.n_nodes++] = node;
}

/* A tensor in a segment is passed as bytes, so that the result is not that same memory. */
static uint32_t add_input(struct draft *draft, const gpuc_type *type, struct tensor *tensor,
                          const void *bytes) {
    const struct segment *segment = tensor ? tensor->copies[tensor->home]->segment : NULL;
    struct argument *argument = &draft->job->arguments[draft->job->argument_count++];
    if (tensor && !segment)
        argument->tensor = tensor;
    else
        *argument =
            (struct argument){.bytes = segment ? segment->data : bytes, .size = type_bytes(type)};

    Gpuc__Node *node = add_node(draft, OP_input);
    node->dtype = type->dtype;
    node->attributes = (int64_t *)type->shape.dims;
    node->n_attributes = (size_t)type->shape.rank;
    return (uint32_t)draft->graph.n_nodes - 1;
}

static void add_delivery(struct draft *draft, const struct delivery *delivery) {
    static const int64_t first_axis = 0;
    uint32_t input = add_input(draft, delivery->type, delivery->tensor, delivery->bytes);
    if (delivery->before) {
        uint32_t *operands = draft->operands;
        *draft->operands++ = add_input(draft, &delivery->before->type, delivery->before, NULL);
        *draft->operands++ = input;
        Gpuc__Node *join = add_node(draft, OP_concat);
        join->operands = operands;
        join->n_operands = 2;
        join->attributes = (int64_t *)&first_axis;
        join->n_attributes = 1;
    }
    draft->graph.outputs[draft->graph.n_outputs++] = (uint32_t)draft->graph.n_nodes - 1;
    draft->job->results[draft->job->result_count++].tensor = delivery->result;
}

static gpuc_status define(struct scheduler *scheduler, const Gpuc__Graph *graph,
                          struct program **program) {
    __attribute__((cleanup(arena_done))) struct arena arena = {0};
    ProtobufCBinaryData bytes = {.data =
                                     arena_alloc(&arena, gpuc__graph__get_packed_size(graph), 1)};
    if (!bytes.data)
        return FAIL_NO_MEMORY();
    bytes.len = gpuc__graph__pack(graph, bytes.data);
    struct digest digest = digest_of(bytes.data, bytes.len, NULL);
    return program_get(&scheduler->programs, scheduler->chores, &digest, bytes, &arena, program);
}

static void finished(struct job *job, gpuc_status status) {
    promise_settle(&CONTAINER_OF(job, struct intake, job)->ended, status);
    job_done(job);
}

gpuc_status intake_start(struct intake *intake, struct account *account,
                         const struct delivery *deliveries, size_t count) {
    struct arena *arena = &intake->arena;
    struct job *job = &intake->job;
    *job = (struct job){
        .id = (uintptr_t)job,
        .account = account,
        .arena = arena,
        .arguments = ARENA_NEW(arena, struct argument, 2 * count),
        .results = ARENA_NEW(arena, struct result, count),
        .policy = {.device = "host", .level = PRIORITY_LEVELS / 2},
        .finished = finished,
    };
    struct draft draft = {
        .graph = GPUC__GRAPH__INIT,
        .nodes = ARENA_NEW(arena, Gpuc__Node, NODES_PER_DELIVERY * count),
        .operands = ARENA_NEW(arena, uint32_t, 2 * count),
        .job = job,
    };
    draft.graph.nodes = ARENA_NEW(arena, Gpuc__Node *, NODES_PER_DELIVERY * count);
    draft.graph.outputs = ARENA_NEW(arena, uint32_t, count);
    if (!job->arguments || !job->results || !draft.nodes || !draft.operands || !draft.graph.nodes ||
        !draft.graph.outputs)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        add_delivery(&draft, &deliveries[i]);
    TRY(define(account->scheduler, &draft.graph, &job->program));

    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].tensor)
            tensor_ref(job->arguments[i].tensor);
    for (size_t i = 0; i < count; i++)
        tensor_ref(job->results[i].tensor);
    promise_init(&intake->ended);
    job_submit(job);
    return GPUC_OK;
}

void intake_done(struct intake *intake) {
    promise_done(&intake->ended);
    arena_done(&intake->arena);
}
