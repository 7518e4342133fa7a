/* One trace of a compiled function, prepared.
 *
 * Most callers read the results, so small ones come back with the reply and leave nothing on the
 * device. A caller that feeds them to the next job would then wait for each, so once that happens a
 * second program is run, which keeps them as well. */
#include "array.h"

#define FEW_INPUTS 16

typedef struct Program {
    PyObject ob_base;
    struct variant {
        gpuc_program *prepared;
        gpuc_output *outputs;
    } reading, keeping;
    bool is_chained;
    size_t output_count;
    bool varies;      /* the shape of some output follows a name */
    PyObject *result; /* as the function returned it, with a Value for each array */
    PyObject *device; /* borrowed: the one that its constants are tied to, or NULL */

    /* What the trace assumed. */
    PyObject *captured;
    uint64_t session, write_count;
    uint64_t names_epoch; /* under which it last ran, or 0 */
    bool draws, reads_names, saw_rows, was_refused;
} Program;

static void program_dealloc(PyObject *self) {
    Program *program = (Program *)self;
    gpuc_program_free(program->reading.prepared);
    gpuc_program_free(program->keeping.prepared);
    free(program->reading.outputs);
    free(program->keeping.outputs);
    Py_XDECREF(program->result);
    Py_XDECREF(program->captured);
    object_free(program);
}

PyType_Spec program_spec = {"gpuc._core.Program", sizeof(Program), 0, INTERNAL_TYPE,
                            (PyType_Slot[]){{Py_tp_dealloc, program_dealloc}, {0}}};

/* ---- Preparing ---- */

static bool follows_name(const gpuc_type *type) {
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (type->shape.dims[axis] < 0)
            return true;
    return false;
}

static PyObject *list_output(PyObject *leaf, void *outputs) {
    if (!is_array(leaf))
        return Py_NewRef(leaf);
    struct trace *trace = trace_current();
    OWNED Value *value = array_value((Array *)leaf);
    if (!value || !trace_include(trace, value))
        return NULL;
    gpuc_node node = gpuc_astype(trace->graph.g, value->built.node, value->type.dtype);
    OWNED PyObject *output = OBJECT(trace_value(trace, node, value->device));
    return output && PyList_Append(outputs, output) == 0 ? TAKE(output) : NULL;
}

static bool prepare(struct variant *variant, gpuc_graph *g, const gpuc_node *parameters,
                    size_t parameter_count, PyObject *values, unsigned small_flags) {
    size_t count = (size_t)PyList_Size(values);
    if (!(variant->outputs = calloc(count, sizeof *variant->outputs)))
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        const Value *value = (Value *)PyList_GetItem(values, (Py_ssize_t)i);
        bool is_small = !follows_name(&value->type) && value_is_small(value);
        variant->outputs[i] = (gpuc_output){value->built.node, is_small ? small_flags : GPUC_KEEP};
    }
    return succeeded(WITHOUT_GIL(
        gpuc_prepare(g, parameters, parameter_count, variant->outputs, count, &variant->prepared)));
}

PyObject *program_new(struct trace *trace, const gpuc_node *parameters, size_t count,
                      PyObject *result) {
    OWNED Program *program = object_new(types.program, sizeof *program);
    OWNED PyObject *outputs = program ? PyList_New(0) : NULL;
    if (!outputs || !(program->result = tree_map(result, list_output, outputs)))
        return NULL;
    program->output_count = (size_t)PyList_Size(outputs);
    for (size_t i = 0; i < program->output_count; i++) {
        const Value *output = (Value *)PyList_GetItem(outputs, (Py_ssize_t)i);
        program->varies |= follows_name(&output->type);
        program->device = program->device ? program->device : output->device;
    }
    program->captured = Py_NewRef(trace->captured);
    program->session = session_number();
    program->draws = trace->draws;
    program->reads_names = trace->reads_names;
    program->saw_rows = trace->saw_rows;
    /* Two programs would both begin with the draws that were made while tracing. */
    program->is_chained = trace->draws;
    gpuc_graph *g = trace->graph.g;
    if (program->output_count > 0 &&
        (!prepare(&program->keeping, g, parameters, count, outputs, GPUC_READ | GPUC_KEEP) ||
         (!trace->draws && !prepare(&program->reading, g, parameters, count, outputs, GPUC_READ))))
        return NULL;
    return OBJECT(TAKE(program));
}

bool program_is_stale(PyObject *self) {
    Program *program = (Program *)self;
    if (program->was_refused || program->session != session_number())
        return true;
    if (program->write_count == write_count)
        return false;
    PyObject *entry;
    for (Py_ssize_t position = 0; PyDict_Next(program->captured, &position, NULL, &entry);)
        if (((Array *)PyTuple_GetItem(entry, 0))->version !=
            PyLong_AsUnsignedLongLong(PyTuple_GetItem(entry, 1)))
            return true;
    program->write_count = write_count;
    return false;
}

void program_note_refused(PyObject *program) {
    ((Program *)program)->was_refused = true;
}

void program_note_chained(PyObject *program) {
    ((Program *)program)->is_chained = true;
}

/* ---- Running ---- */

/* A result has no recipe to try again by. So it must not rely on a job that only happens to compute
 * its input, and may fail for something else. */
static bool ready_input(Value *value) {
    if (!value_check_concrete(value) || !value_make_usable(value))
        return false;
    bool is_sent_again = value->buffer && value->was_sent && !value_has_tensor(value);
    return !(value->function || value->failure || is_sent_again) || evaluate(&value, 1, GPUC_KEEP);
}

/* Sets `is_quick` unless the call will copy much. */
static bool describe_input(const struct input *input, gpuc_input *given, bool *is_quick) {
    *given = (gpuc_input){0};
    if (is_value(input->object)) {
        Value *value = (Value *)input->object;
        value->was_sent = true;
        if (value_has_tensor(value) && !(value->job && value->buffer))
            given->tensor = value->tensor;
        else if (!(given->buffer = value->buffer))
            return fail_lost();
    } else if (input->host.shared) {
        given->buffer = input->host.shared;
    } else if (input->host.view.obj) {
        given->data = input->host.view.buf;
        *is_quick &= (size_t)input->host.view.len <= SMALL_BYTES;
    } else {
        given->data = &input->number;
    }
    return true;
}

static Job *start(Program *program, const struct inputs *inputs, const gpuc_policy *policy) {
    const struct variant *variant = program->is_chained ? &program->keeping : &program->reading;
    gpuc_input few[FEW_INPUTS];
    AUTO(free) gpuc_input *many = NULL;
    if (inputs->count > FEW_INPUTS && !(many = calloc(inputs->count, sizeof *many)))
        return (Job *)PyErr_NoMemory();
    gpuc_input *given = many ? many : few;
    for (size_t i = 0; i < inputs->count; i++)
        if (is_value(inputs->items[i].object) && !ready_input((Value *)inputs->items[i].object))
            return NULL;
    bool is_quick = true;
    for (size_t i = 0; i < inputs->count; i++)
        if (!describe_input(&inputs->items[i], &given[i], &is_quick))
            return NULL;
    /* Only the GIL keeps a lazy draw from taking the same number as this run. */
    bool keeps_gil = is_quick || program->draws;
    gpuc_future *future;
    gpuc_status status;
    do {
        gpuc_program *prepared = variant->prepared;
        status = keeps_gil
                     ? gpuc_try_run(prepared, given, inputs->count, policy, &future)
                     : WITHOUT_GIL(gpuc_try_run(prepared, given, inputs->count, policy, &future));
    } while (status == GPUC_BUSY && pause_briefly());
    if (status == GPUC_BUSY || !succeeded(status))
        return NULL;
    Job *job = job_new(future, variant->outputs, program->output_count);
    if (job)
        job->program = Py_NewRef(OBJECT(program));
    return job;
}

/* Waits, but leaves the future for its tensors to be taken. If its shapes were known, any failure
 * but a refusal is left for whoever reads a result. */
static bool wait_for_verdict(Job *job, bool needs_shapes, bool *outgrown) {
    while (!WITHOUT_GIL(gpuc_ready_within(job->future, WAIT_SLICE))) {
        if (PyErr_CheckSignals() < 0) {
            gpuc_cancel(job->future);
            return false;
        }
    }
    gpuc_status status = gpuc_wait(job->future);
    *outgrown = is_refusal(status);
    return (!needs_shapes && !*outgrown) || succeeded(status);
}

struct results {
    Job *job;
    PyObject *device;
    size_t count;
};

static PyObject *make_result(PyObject *leaf, void *context) {
    if (!is_value(leaf))
        return Py_NewRef(leaf);
    struct results *results = context;
    OWNED Value *value = value_new(&((Value *)leaf)->type, results->device, 0);
    if (!value || !job_give(results->job, results->count++, value))
        return NULL;
    if (value->tensor) {
        value->type = *gpuc_tensor_type(value->tensor);
        value->burden = type_bytes(&value->type);
    }
    return array_new(TAKE(value));
}

static PyObject *device_for(const Program *program, const struct inputs *inputs,
                            const Policy *policy) {
    if (policy && policy->device)
        return policy->device;
    for (size_t i = 0; i < inputs->count; i++)
        if (is_value(inputs->items[i].object) && ((Value *)inputs->items[i].object)->device)
            return ((Value *)inputs->items[i].object)->device;
    return program->device;
}

PyObject *program_run(PyObject *self, const struct inputs *inputs, bool *outgrown) {
    Program *program = (Program *)self;
    const Policy *policy = policy_current();
    struct results results = {.device = device_for(program, inputs, policy)};
    gpuc_policy fields = policy_fields(policy, results.device);
    /* Once a name has changed, only the daemon knows whether the program still fits it. */
    uint64_t epoch = program->reads_names ? gpuc_names_epoch(session_client()) : 0;
    bool is_in_doubt = program->reads_names && (epoch == 0 || epoch != program->names_epoch);
    bool needs_shapes = program->varies || program->saw_rows;
    OWNED Job *job = NULL;
    if (program->output_count > 0 &&
        (!(job = results.job = start(program, inputs, &fields)) ||
         ((needs_shapes || is_in_doubt) && !wait_for_verdict(job, needs_shapes, outgrown))))
        return NULL;
    program->names_epoch = epoch;
    return tree_map(program->result, make_result, &results);
}
