/* A client among many, which runs a prepared program over and over: the requests of member.py. */
#include "bench/stored.h"

#include <string.h>

enum { MAX_DEPTH = 16 };

struct workload {
    const char *name;
    gpuc_program *program;
    char *inputs; /* one after another */
    size_t input_count, input_bytes;
    size_t read_output; /* the others stay on the device */
};

/* ---- publish and prepare ---- */

outcome do_publish(struct driver *driver, json_t *request, UNUSED json_t *reply) {
    const char *name;
    json_t *stored;
    UNPACK(request, "{s:s, s:o}", "name", &name, "array", &stored);
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = NULL;
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(driver->client);
    TRY(stored_read(driver->client, stored, &buffer));
    TRY(library(gpuc_eval(g, gpuc_from_buffer(g, buffer), &driver->policy, &tensor)));
    return library(
        gpuc_publish(driver->client, name, tensor, &(gpuc_publishing){.transient = true}));
}

/* The first axis of `stored` runs over the inputs. */
static outcome read_inputs(struct workload *workload, json_t *stored, gpuc_type *type) {
    gpuc_type all;
    TRY(stored_type(stored, &all));
    if (all.shape.rank < 1 || all.shape.rank > GPUC_MAX_RANK || all.shape.dims[0] < 1)
        return FAIL(MISUSED, "bad request: no inputs");
    *type = (gpuc_type){all.dtype, {.rank = all.shape.rank - 1}};
    memcpy(type->shape.dims, all.shape.dims + 1, type->shape.rank * sizeof *all.shape.dims);
    TRY(library(gpuc_type_bytes(type, &workload->input_bytes)));
    workload->input_count = all.shape.dims[0];
    workload->inputs = allocate(workload->input_count, workload->input_bytes);
    return stored_read_into(stored, workload->inputs,
                            workload->input_count * workload->input_bytes);
}

static outcome evaluate(const struct workspace *space, const char *text, gpuc_node x,
                        json_t *weights, struct value *last) {
    struct named_value *arguments = NULL;
    size_t count = 0;
    APPEND(arguments, count, ((struct named_value){"x", array_value(x)}));
    const char *variable, *published;
    json_t *weight;
    json_object_foreach(weights, variable, weight) {
        UNPACK(weight, "{s:s}", "name", &published);
        gpuc_node node = gpuc_from_name(space->graph, published);
        APPEND(arguments, count, ((struct named_value){variable, array_value(node)}));
    }
    TRY(library(gpuc_graph_status(space->graph)));
    struct program program;
    TRY(program_parse((struct source){"program", text}, &program));
    return program_evaluate(&program, space, arguments, count, last);
}

static outcome prepare(struct workload *workload, const struct workspace *space, gpuc_node x,
                       struct value results) {
    if (results.count == 0)
        return FAIL(MISUSED, "the program has no result");
    gpuc_output *outputs = allocate(results.count, sizeof *outputs);
    workload->read_output = results.count - 1;
    for (size_t i = 0; i < results.count; i++) {
        outputs[i].flags = i == workload->read_output ? GPUC_READ : GPUC_KEEP;
        TRY(value_to_node(space, &results.items[i], &outputs[i].node));
    }
    return library(gpuc_prepare(space->graph, &x, 1, outputs, results.count, &workload->program));
}

outcome do_prepare(struct driver *driver, json_t *request, UNUSED json_t *reply) {
    const char *name, *text;
    json_t *inputs, *weights;
    UNPACK(request, "{s:s, s:s, s:o, s:o}", "name", &name, "text", &text, "inputs", &inputs,
           "weights", &weights);
    struct workload workload = {.name = copy_text(name, strlen(name))};
    gpuc_type type;
    TRY(read_inputs(&workload, inputs, &type));

    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(driver->client);
    struct workspace space = {.client = driver->client, .graph = g};
    gpuc_policy policy = driver->policy;
    policy.forbid_fallback = policy.device != NULL;
    TRY(library(gpuc_graph_set_policy(g, &policy)));
    gpuc_node x = gpuc_parameter(g, type.dtype, type.shape);
    struct value last;
    TRY(evaluate(&space, text, x, weights, &last));
    TRY(prepare(&workload, &space, x, value_as_tuple(&last)));
    APPEND(driver->workloads, driver->workload_count, workload);
    return DONE;
}

/* ---- loop ---- */

struct loop {
    const struct workload *workload;
    size_t first_input, depth;
    size_t issued, finished;
    gpuc_future *in_flight[MAX_DEPTH]; /* job n is at n % depth */
    int64_t *times;                    /* when the loop began, then when each job finished */
    size_t capacity;
    gpuc_job_info first_job;
    gpuc_type result_type;
    void *result; /* a copy of the latest */
};

static void loop_done(struct loop *loop) {
    for (size_t i = 0; i < MAX_DEPTH; i++)
        gpuc_future_free(loop->in_flight[i]);
    free(loop->times);
    free(loop->result);
}

static outcome note_time(struct loop *loop) {
    if (loop->finished == loop->capacity) {
        size_t capacity = 2 * loop->capacity + 4096;
        int64_t *times = reallocarray(loop->times, capacity, sizeof *times);
        if (!times)
            return FAIL(FAILED, "out of memory");
        loop->times = times;
        loop->capacity = capacity;
    }
    loop->times[loop->finished] = now_ns();
    return DONE;
}

static outcome note_first_job(struct loop *loop, gpuc_future *future, const gpuc_buffer *result) {
    loop->result_type = *gpuc_buffer_type(result);
    loop->result = malloc(gpuc_buffer_bytes(result));
    if (!loop->result)
        return FAIL(FAILED, "out of memory");
    return library(gpuc_future_info(future, &loop->first_job));
}

static outcome issue(struct loop *loop) {
    const struct workload *workload = loop->workload;
    size_t turn = (loop->first_input + loop->issued) % workload->input_count;
    gpuc_input input = {.data = workload->inputs + turn * workload->input_bytes};
    gpuc_future **future = &loop->in_flight[loop->issued++ % loop->depth];
    return library(gpuc_run(workload->program, &input, 1, NULL, future));
}

static outcome finish(struct loop *loop) {
    gpuc_future **oldest = &loop->in_flight[loop->finished % loop->depth];
    AUTO(gpuc_future_free) gpuc_future *future = TAKE(*oldest);
    AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
    TRY(library(gpuc_future_buffer(future, loop->workload->read_output, &result)));
    if (loop->finished++ == 0)
        TRY(note_first_job(loop, future, result));
    memcpy(loop->result, gpuc_buffer_data(result), gpuc_buffer_bytes(result));
    return note_time(loop);
}

static outcome run_between(struct loop *loop, int64_t start, int64_t end) {
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){start / SECOND, start % SECOND}, NULL);
    TRY(note_time(loop));
    do {
        while (loop->issued - loop->finished < loop->depth)
            TRY(issue(loop));
        TRY(finish(loop));
    } while (loop->times[loop->finished] < end);
    while (loop->finished < loop->issued)
        TRY(finish(loop));
    return DONE;
}

static const struct workload *find_workload(const struct driver *driver, const char *name) {
    for (size_t i = 0; i < driver->workload_count; i++)
        if (strcmp(driver->workloads[i].name, name) == 0)
            return &driver->workloads[i];
    return NULL;
}

outcome do_loop(struct driver *driver, json_t *request, json_t *reply) {
    const char *name, *times_path, *result_path;
    json_int_t first, depth, start, end;
    UNPACK(request, "{s:s, s:I, s:I, s:I, s:I, s:s, s:s}", "name", &name, "first", &first, "depth",
           &depth, "start", &start, "end", &end, "times", &times_path, "result", &result_path);
    const struct workload *workload = find_workload(driver, name);
    if (!workload)
        return FAIL(MISUSED, "bad request: %s is not prepared", name);
    if (depth < 1 || depth > MAX_DEPTH)
        return FAIL(MISUSED, "bad request: the depth must be from 1 to %d", MAX_DEPTH);

    __attribute__((cleanup(loop_done))) struct loop loop = {
        .workload = workload, .first_input = first, .depth = depth};
    TRY(run_between(&loop, start, end));
    json_object_set_new(reply, "device", json_string(loop.first_job.device));
    gpuc_type times_type = {GPUC_INT64, GPUC_SHAPE((int64_t)loop.finished + 1)};
    TRY(stored_write(&times_type, loop.times, times_path, reply, "times"));
    return stored_write(&loop.result_type, loop.result, result_path, reply, "result");
}
