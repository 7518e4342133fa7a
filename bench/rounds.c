/* One program, timed in rounds of jobs: the requests of worker.py. */
#include "bench/stored.h"

#include <string.h>

/* The program over one copy of its inputs. */
struct input_set {
    struct input {
        const char *name;
        gpuc_tensor *tensor; /* if it is resident */
        gpuc_buffer *buffer; /* if not; the first set owns it */
    } * inputs;
    size_t input_count;
    gpuc_graph *graph;
    gpuc_output output;
    gpuc_future *last_job;
};

/* ---- load and unload ---- */

outcome do_unload(struct driver *driver, UNUSED json_t *request, UNUSED json_t *reply) {
    for (size_t i = 0; i < driver->set_count; i++) {
        struct input_set *set = &driver->sets[i];
        gpuc_future_free(set->last_job);
        gpuc_graph_free(set->graph);
        for (size_t k = 0; k < set->input_count; k++) {
            gpuc_tensor_free(set->inputs[k].tensor);
            gpuc_buffer_free(i == 0 ? set->inputs[k].buffer : NULL);
        }
    }
    gpuc_generator_free(TAKE(driver->generator));
    driver->sets = NULL;
    driver->set_count = driver->turn = 0;
    return DONE;
}

/* A resident input is a new copy on the device for each set. */
static outcome add_input(const struct driver *driver, const char *name, json_t *stored) {
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    TRY(stored_read(driver->client, stored, &buffer));
    const gpuc_type *type = gpuc_buffer_type(buffer);
    struct input input = {copy_text(name, strlen(name)),
                          .buffer = driver->resident ? NULL : buffer};
    for (size_t i = 0; i < driver->set_count; i++) {
        if (driver->resident)
            TRY(library(gpuc_upload(driver->client, type->dtype, type->shape,
                                    gpuc_buffer_data(buffer), &driver->policy, &input.tensor)));
        APPEND(driver->sets[i].inputs, driver->sets[i].input_count, input);
    }
    if (input.buffer)
        buffer = NULL;
    return DONE;
}

static outcome evaluate(const struct driver *driver, struct input_set *set) {
    struct named_value *arguments = allocate(set->input_count, sizeof *arguments);
    for (size_t i = 0; i < set->input_count; i++) {
        const struct input *input = &set->inputs[i];
        gpuc_node node = input->tensor ? gpuc_from_tensor(set->graph, input->tensor)
                                       : gpuc_from_buffer(set->graph, input->buffer);
        arguments[i] = (struct named_value){input->name, array_value(node)};
    }
    struct workspace space = {driver->client, set->graph, driver->generator};
    struct value result;
    TRY(program_evaluate(&driver->program, &space, arguments, set->input_count, &result));
    set->output.flags = driver->resident ? GPUC_KEEP : GPUC_READ;
    return value_to_node(&space, &result, &set->output.node);
}

static outcome build_graph(const struct driver *driver, struct input_set *set) {
    gpuc_graph_free(set->graph);
    set->graph = gpuc_graph_new(driver->client);
    TRY(library(gpuc_graph_set_policy(set->graph, &driver->policy)));
    struct memory_mark mark = memory_mark();
    TRY(evaluate(driver, set));
    memory_rewind(mark);
    return DONE;
}

outcome do_load(struct driver *driver, json_t *request, json_t *reply) {
    const char *text, *name;
    json_t *inputs, *stored;
    int set_count, resident, afresh = false;
    UNPACK(request, "{s:s, s:o, s:i, s:b, s?b}", "text", &text, "inputs", &inputs, "sets",
           &set_count, "resident", &resident, "afresh", &afresh);
    if (set_count < 1)
        return FAIL(MISUSED, "bad request: no sets");

    TRY(do_unload(driver, request, reply));
    TRY(program_parse((struct source){"program", copy_text(text, strlen(text))}, &driver->program));
    TRY(library(gpuc_generator_from_entropy(&driver->generator)));
    driver->resident = resident;
    driver->afresh = afresh;
    for (int i = 0; i < set_count; i++)
        APPEND(driver->sets, driver->set_count, (struct input_set){0});
    json_object_foreach(inputs, name, stored) {
        TRY(add_input(driver, name, stored));
    }
    for (int i = 0; i < (afresh ? 1 : set_count); i++)
        TRY(build_graph(driver, &driver->sets[i]));
    return DONE;
}

static outcome require_program(const struct driver *driver) {
    return driver->set_count > 0 ? DONE : FAIL(MISUSED, "bad request: no program is loaded");
}

/* ---- result and weigh ---- */

outcome do_result(struct driver *driver, json_t *request, json_t *reply) {
    const char *path;
    UNPACK(request, "{s:s}", "path", &path);
    TRY(require_program(driver));
    const struct input_set *set = &driver->sets[0];
    gpuc_output output = {set->output.node, GPUC_READ};
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
    gpuc_job_info info;
    TRY(library(gpuc_submit(set->graph, &output, 1, &driver->policy, &future)));
    TRY(library(gpuc_future_buffer(future, 0, &result)));
    TRY(library(gpuc_future_info(future, &info)));
    json_object_set_new(reply, "device", json_string(info.device));
    return stored_write(gpuc_buffer_type(result), gpuc_buffer_data(result), path, reply, "result");
}

/* A job reserves its plan's outputs and scratch, and libraries' workspaces are in the scratch. */
outcome do_weigh(struct driver *driver, UNUSED json_t *request, json_t *reply) {
    TRY(require_program(driver));
    const struct input_set *set = &driver->sets[0];
    AUTO(free) char *text = NULL;
    TRY(library(gpuc_explain(set->graph, &set->output, 1, &driver->policy, &text)));
    AUTO(json_decref) json_t *plan = json_loads(text, 0, NULL);
    json_t *buffers, *buffer;
    json_int_t size, total;
    UNPACK(plan, "{s:I, s:I, s:o}", "size", &size, "scratch_bytes", &total, "buffers", &buffers);
    size_t i;
    json_array_foreach(buffers, i, buffer) {
        const char *role;
        json_int_t bytes;
        UNPACK(buffer, "{s:s, s:I}", "role", &role, "bytes", &bytes);
        if (strcmp(role, "output") == 0)
            total += bytes;
    }
    json_object_set_new(reply, "bytes", json_integer(total));
    json_object_set_new(reply, "size", json_integer(size));
    return DONE;
}

/* ---- time ---- */

/* Waits for the set's last job, if any, and lets go of its result. */
static outcome retire(const struct driver *driver, struct input_set *set) {
    AUTO(gpuc_future_free) gpuc_future *future = TAKE(set->last_job);
    if (!future)
        return DONE;
    AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
    return library(driver->resident ? gpuc_wait(future) : gpuc_future_buffer(future, 0, &result));
}

/* One job for each set is in flight, which keeps every stream fed and bounds memory. */
static outcome run_jobs(struct driver *driver, int jobs) {
    for (int i = 0; i < jobs; i++) {
        struct input_set *set = &driver->sets[driver->turn++ % driver->set_count];
        TRY(retire(driver, set));
        if (driver->afresh)
            TRY(build_graph(driver, set));
        TRY(library(gpuc_submit(set->graph, &set->output, 1, &driver->policy, &set->last_job)));
    }
    for (size_t i = 0; i < driver->set_count; i++)
        TRY(retire(driver, &driver->sets[i]));
    return DONE;
}

outcome do_time(struct driver *driver, json_t *request, json_t *reply) {
    int jobs, rounds;
    UNPACK(request, "{s:i, s:i}", "jobs", &jobs, "rounds", &rounds);
    TRY(require_program(driver));
    json_t *seconds = json_array();
    json_object_set_new(reply, "seconds", seconds);
    for (int i = 0; i < rounds; i++) {
        int64_t start = now_ns();
        TRY(run_jobs(driver, jobs));
        json_array_append_new(seconds, json_real((double)(now_ns() - start) / SECOND));
    }
    return DONE;
}
