/* A submitted job, which any number of threads and values may wait for. */
#include "array.h"

static LIST_HEAD(, Job) unfinished;

Job *job_new(gpuc_future *future, const gpuc_output *outputs, size_t count) {
    Job *job = object_new(types.job, sizeof *job + count * sizeof *job->outputs);
    if (!job) {
        gpuc_future_free(future);
        return NULL;
    }
    job->future = future;
    job->count = count;
    for (size_t i = 0; i < count; i++)
        job->outputs[i].flags = outputs[i].flags;
    LIST_INSERT_HEAD(&unfinished, job, link);
    return job;
}

bool job_give(Job *job, size_t output, Value *value) {
    if (job->outputs[output].flags & GPUC_KEEP) {
        gpuc_tensor *tensor;
        if (!succeeded(gpuc_future_tensor(job->future, output, &tensor)))
            return false;
        gpuc_tensor_free(value->tensor);
        value->tensor = tensor;
    }
    if (value->function || value->buffer)
        job->outputs[output].value = NEW_REF(value);
    else
        job->is_only_source |= !value->tensor;
    value->job = NEW_REF(job);
    value->output = output;
    value->depth = 0;
    value->burden = type_bytes(&value->type);
    return true;
}

void value_update(Value *value) {
    Job *job = value->job;
    if (!job || job->future)
        return;
    if (job->status == GPUC_OK) {
        if (!value->buffer)
            value->buffer = TAKE(job->outputs[value->output].buffer);
        value_drop_recipe(value);
    } else if (value->function || value->buffer) {
        gpuc_tensor_free(TAKE(value->tensor));
    } else {
        return; /* the job stays, as the reason why there is nothing */
    }
    Py_CLEAR(value->job);
}

/* ---- Ending ---- */

static void end(Job *job, gpuc_status status, const char *message) {
    OWNED Job *held = NEW_REF(job);
    job->status = status;
    job->message = status == GPUC_OK ? NULL : strdup(message);
    gpuc_future_free(TAKE(job->future));
    LIST_REMOVE(job, link);
    for (size_t i = 0; i < job->count; i++) {
        OWNED Value *value = TAKE(job->outputs[i].value);
        if (value)
            value_update(value);
    }
}

/* For a future that is ready. */
static void collect(Job *job) {
    gpuc_status status = gpuc_wait(job->future);
    for (size_t i = 0; i < job->count && status == GPUC_OK; i++)
        if (job->outputs[i].flags & (GPUC_READ | GPUC_PEEK))
            status = gpuc_future_buffer(job->future, i, &job->outputs[i].buffer);
    if (job->program && is_refusal(status))
        program_note_refused(job->program);
    end(job, status, gpuc_error());
}

/* A remote daemon's results have yet to cross the network, which other threads need not wait for.
 * The future keeps them for collect, where any failure but an interruption happens again. */
static bool await_results(Job *job) {
    if (!gpuc_ready_within(job->future, WAIT_SLICE))
        return false;
    gpuc_status status = GPUC_OK;
    for (size_t i = 0; i < job->count && status == GPUC_OK; i++) {
        gpuc_buffer *buffer = NULL;
        if (job->outputs[i].flags & (GPUC_READ | GPUC_PEEK))
            status = gpuc_future_buffer(job->future, i, &buffer);
        gpuc_buffer_free(buffer);
    }
    return true;
}

/* Waits a little, and fails only if a signal handler raises. */
static bool watch(Job *job) {
    if (job->is_watched)
        return pause_briefly();
    job->is_watched = true;
    bool is_ready = UNTIL_SIGNAL(await_results(job));
    job->is_watched = false;
    if (PyErr_Occurred())
        return false;
    if (is_ready)
        collect(job);
    return is_ready || PyErr_CheckSignals() == 0;
}

bool job_wait(Job *job) {
    OWNED Job *held = NEW_REF(job);
    while (job->future)
        if (!watch(job))
            return false;
    return true;
}

bool job_wait_or_cancel(Job *job) {
    if (job_wait(job))
        return true;
    gpuc_cancel(job->future);
    if (job->future && !job->is_watched)
        end(job, GPUC_CANCELLED, "the job was interrupted");
    return false;
}

bool job_succeeded(const Job *job) {
    return job->status == GPUC_OK || fail_with(job->status, job->message ? job->message : "");
}

bool value_wait(Value *value) {
    while (value->job) {
        OWNED Job *job = NEW_REF(value->job);
        if (!job_wait(job))
            return false;
        value_update(value);
        if (value->job == job)
            return job_succeeded(job);
    }
    return true;
}

/* ---- For futures ---- */

static PyObject *job_poll(PyObject *self, UNUSED PyObject *nothing) {
    Job *job = (Job *)self;
    if (job->future && !job->is_watched && gpuc_ready(job->future))
        collect(job);
    return PyBool_FromLong(!job->future);
}

static PyObject *job_wait_method(PyObject *self, UNUSED PyObject *nothing) {
    return job_wait((Job *)self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *job_check(PyObject *self, UNUSED PyObject *nothing) {
    return job_succeeded((Job *)self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *job_cancel(PyObject *self, UNUSED PyObject *nothing) {
    gpuc_cancel(((Job *)self)->future);
    return NEW_REF(Py_None);
}

static void job_dealloc(PyObject *self) {
    Job *job = (Job *)self;
    if (job->future)
        LIST_REMOVE(job, link);
    gpuc_future_free(job->future);
    for (size_t i = 0; i < job->count; i++)
        gpuc_buffer_free(job->outputs[i].buffer);
    free(job->message);
    Py_XDECREF(job->program);
    object_free(job);
}

static PyMethodDef methods[] = {
    {"poll", job_poll, METH_NOARGS, NULL},
    {"wait", job_wait_method, METH_NOARGS, NULL},
    {"check", job_check, METH_NOARGS, NULL},
    {"cancel", job_cancel, METH_NOARGS, NULL},
    {0},
};

PyType_Spec job_spec = {
    "gpuc._core.Job", sizeof(Job), 0, INTERNAL_TYPE,
    (PyType_Slot[]){{Py_tp_dealloc, job_dealloc}, {Py_tp_methods, methods}, {0}}};

/* ---- Fork. A child inherits tensors, even pending ones, but no replies. ---- */

static PyObject *before_fork(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    for (Job *job = LIST_FIRST(&unfinished); job;) {
        bool is_needed = job->is_only_source;
        if (is_needed && !job_wait(job))
            return NULL;
        job = is_needed ? LIST_FIRST(&unfinished) : LIST_NEXT(job, link);
    }
    return NEW_REF(Py_None);
}

/* A value with a recipe is lazy again, in case the job fails. The others have their tensors. */
static PyObject *after_fork_in_child(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    for (Job *job; (job = LIST_FIRST(&unfinished));) {
        job->is_watched = false;
        bool can_repeat = job->outputs[0].value;
        end(job, can_repeat || job->is_only_source ? GPUC_CANCELLED : GPUC_OK,
            "the job belongs to the parent process");
    }
    return NEW_REF(Py_None);
}

PyMethodDef job_functions[] = {
    {"before_fork", before_fork, METH_NOARGS, NULL},
    {"after_fork_in_child", after_fork_in_child, METH_NOARGS, NULL},
    {0},
};
