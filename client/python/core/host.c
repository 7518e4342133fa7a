/* To and from NumPy, through the buffer protocol. */
#include "array.h"

/* Lends a gpuc_buffer's memory to the NumPy arrays that are made over it. */
typedef struct Buffer {
    PyObject ob_base;
    gpuc_buffer *buffer;
    bool is_read_only;
    bool is_for_input; /* from shared_empty, whose user has agreed to its not being copied */
} Buffer;

static int buffer_lend(PyObject *self, Py_buffer *view, int flags) {
    const Buffer *lender = (Buffer *)self;
    return PyBuffer_FillInfo(view, self, gpuc_buffer_data(lender->buffer),
                             (Py_ssize_t)gpuc_buffer_bytes(lender->buffer), lender->is_read_only,
                             flags);
}

static void buffer_dealloc(PyObject *self) {
    gpuc_buffer_free(((Buffer *)self)->buffer);
    object_free(self);
}

PyType_Spec buffer_spec = {
    "gpuc._core.Buffer", sizeof(Buffer), 0, INTERNAL_TYPE,
    (PyType_Slot[]){{Py_bf_getbuffer, buffer_lend}, {Py_tp_dealloc, buffer_dealloc}, {0}}};

/* ---- Types ---- */

PyObject *dtype_object(gpuc_dtype dtype) {
    static PyObject *known[GPUC_DTYPE_COUNT];
    if (!known[dtype])
        known[dtype] = PyObject_CallMethod(support, "dtype_named", "s", gpuc_dtype_name(dtype));
    return Py_XNewRef(known[dtype]);
}

PyObject *shape_object(const gpuc_shape *shape) {
    OWNED PyObject *tuple = PyTuple_New(shape->rank);
    for (int axis = 0; tuple && axis < shape->rank; axis++) {
        PyObject *length = PyLong_FromLongLong(shape->dims[axis]);
        if (!length)
            return NULL;
        PyTuple_SetItem(tuple, axis, length);
    }
    return TAKE(tuple);
}

static bool dtype_parse(PyObject *name, gpuc_dtype *dtype) {
    for (*dtype = 0; *dtype < GPUC_DTYPE_COUNT; ++*dtype)
        if (PyUnicode_CompareWithASCIIString(name, gpuc_dtype_name(*dtype)) == 0)
            return true;
    return PyErr_Format(PyExc_TypeError, "gpuc has no dtype %R", name);
}

/* False for any format but a native one of ours. */
static bool format_parse(const char *format, gpuc_dtype *dtype) {
    static const char *const formats[GPUC_DTYPE_COUNT] = {
        [GPUC_BOOL] = "?",       [GPUC_INT8] = "b",        [GPUC_UINT8] = "B",
        [GPUC_INT16] = "h",      [GPUC_UINT16] = "H",      [GPUC_INT32] = "i",
        [GPUC_UINT32] = "I",     [GPUC_INT64] = "l",       [GPUC_UINT64] = "L",
        [GPUC_FLOAT16] = "e",    [GPUC_FLOAT32] = "f",     [GPUC_FLOAT64] = "d",
        [GPUC_COMPLEX64] = "Zf", [GPUC_COMPLEX128] = "Zd",
    };
    _Static_assert(sizeof(long) == sizeof(int64_t), "'l' is int64");
    for (*dtype = 0; *dtype < GPUC_DTYPE_COUNT; ++*dtype)
        if (formats[*dtype] && *formats[*dtype] == *format && strcmp(formats[*dtype], format) == 0)
            return true;
    return false;
}

/* ---- From NumPy ---- */

static bool borrow_as_it_is(struct host_array *host, PyObject *object) {
    if (!Py_IS_TYPE(object, types.ndarray))
        return false;
    if (PyObject_GetBuffer(object, &host->view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return false;
    }
    if (format_parse(host->view.format, &host->type.dtype))
        return true;
    PyBuffer_Release(&host->view);
    return false;
}

static bool borrow_converted(struct host_array *host, PyObject *object) {
    OWNED PyObject *pair = PyObject_CallMethod(support, "as_plain_array", "(O)", object);
    PyObject *array, *name;
    return pair && PyArg_ParseTuple(pair, "OU", &array, &name) &&
           dtype_parse(name, &host->type.dtype) &&
           PyObject_GetBuffer(array, &host->view, PyBUF_C_CONTIGUOUS) == 0;
}

static bool find_shared(struct host_array *host) {
    OWNED PyObject *base = PyObject_GetAttrString(host->view.obj, "base");
    const Buffer *lender = base && Py_IS_TYPE(base, types.buffer) ? (Buffer *)base : NULL;
    if (lender && lender->is_for_input && gpuc_buffer_data(lender->buffer) == host->view.buf &&
        type_equal(gpuc_buffer_type(lender->buffer), &host->type))
        host->shared = lender->buffer;
    return base;
}

static bool shape_from_lengths(const Py_buffer *view, gpuc_shape *shape) {
    if (view->ndim > GPUC_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "an array has at most %d axes, not %d", GPUC_MAX_RANK,
                            view->ndim);
    shape->rank = view->ndim;
    for (int axis = 0; axis < view->ndim; axis++)
        shape->dims[axis] = view->shape[axis];
    return true;
}

bool type_from_pattern(PyObject *pattern, PyObject *dtype_name, gpuc_type *type) {
    __attribute__((cleanup(host_array_done))) struct host_array host = {0};
    *type = (gpuc_type){0};
    return dtype_parse(dtype_name, &type->dtype) &&
           PyObject_GetBuffer(pattern, &host.view, PyBUF_STRIDES) == 0 &&
           shape_from_lengths(&host.view, &type->shape);
}

bool host_array_init(struct host_array *host, PyObject *object) {
    memset(host, 0, sizeof *host);
    return (borrow_as_it_is(host, object) || borrow_converted(host, object)) &&
           shape_from_lengths(&host->view, &host->type.shape) &&
           ((size_t)host->view.len <= SMALL_BYTES || find_shared(host));
}

void host_array_done(struct host_array *host) {
    if (host->view.obj)
        PyBuffer_Release(&host->view);
}

static Value *copy_small(const struct host_array *host, PyObject *device) {
    gpuc_client *client = session_client();
    OWNED Value *value = client ? value_new(&host->type, device, 0) : NULL;
    if (!value ||
        !succeeded(gpuc_buffer_new(client, host->type.dtype, host->type.shape, &value->buffer)))
        return NULL;
    value->burden = (size_t)host->view.len;
    if (host->view.len > 0)
        memcpy(gpuc_buffer_data(value->buffer), host->view.buf, (size_t)host->view.len);
    return TAKE(value);
}

Value *value_await_upload(Job *job, const gpuc_type *type, PyObject *device) {
    OWNED Value *value = value_new(type, device, 0);
    return value && job_give(job, 0, value) && job_wait_or_cancel(job) && value_wait(value)
               ? TAKE(value)
               : NULL;
}

/* Waiting keeps a loop from piling up copies, and lets a shared array be filled again. */
static Value *upload(const struct host_array *host, const Policy *policy, PyObject *device) {
    AUTO_GRAPH graph = {0};
    if (!graph_init(&graph))
        return NULL;
    gpuc_output output = {.flags = GPUC_KEEP};
    output.node =
        host->shared
            ? gpuc_from_buffer(graph.g, host->shared)
            : WITHOUT_GIL(gpuc_array(graph.g, host->type.dtype, host->type.shape, host->view.buf));
    gpuc_policy fields = policy_fields(policy, device);
    OWNED Job *job = submit_graph(graph.g, &output, 1, &fields);
    return job ? value_await_upload(job, &host->type, device) : NULL;
}

Value *value_from_host(PyObject *object, PyObject *device) {
    __attribute__((cleanup(host_array_done))) struct host_array host;
    if (!host_array_init(&host, object))
        return NULL;
    const Policy *policy = policy_current();
    if (!device && policy)
        device = policy->device;
    return (size_t)host.view.len <= SMALL_BYTES ? copy_small(&host, device)
                                                : upload(&host, policy, device);
}

/* ---- To NumPy ---- */

static PyObject *numpy_over(PyObject *memory, const gpuc_type *type) {
    OWNED PyObject *shape = memory ? shape_object(&type->shape) : NULL;
    OWNED PyObject *dtype = shape ? dtype_object(type->dtype) : NULL;
    return dtype ? PyObject_CallFunctionObjArgs(OBJECT(types.ndarray), shape, dtype, memory, NULL)
                 : NULL;
}

/* Takes over the buffer. */
static PyObject *numpy_over_buffer(gpuc_buffer *buffer, bool is_read_only, bool is_for_input) {
    OWNED Buffer *lender = object_new(types.buffer, sizeof *lender);
    if (!lender) {
        gpuc_buffer_free(buffer);
        return NULL;
    }
    lender->buffer = buffer;
    lender->is_read_only = is_read_only;
    lender->is_for_input = is_for_input;
    return numpy_over(OBJECT(lender), gpuc_buffer_type(buffer));
}

static gpuc_buffer *download(Value *value, unsigned flags) {
    AUTO_GRAPH graph = {0};
    if (!graph_init(&graph) || !build_value(&graph, value))
        return NULL;
    gpuc_output output = {value->built.node, flags};
    /* Naming a device, even by $GPUC_DEVICE, would send the tensor through it on its way here. */
    OWNED Job *job = submit_graph(graph.g, &output, 1, &(gpuc_policy){.device = ""});
    return job && job_wait_or_cancel(job) && job_succeeded(job) ? TAKE(job->outputs[0].buffer)
                                                                : NULL;
}

/* The array is made first, while the job may still be running. */
static PyObject *copy_to_numpy(Value *value, bool peek) {
    Py_ssize_t bytes = (Py_ssize_t)type_bytes(&value->type);
    OWNED PyObject *copy =
        peek ? PyBytes_FromStringAndSize(NULL, bytes) : PyByteArray_FromStringAndSize(NULL, bytes);
    OWNED PyObject *array = numpy_over(copy, &value->type);
    if (!array || !evaluate(&value, 1, GPUC_READ))
        return NULL;
    if (!value->buffer) {
        AUTO(gpuc_buffer_free) gpuc_buffer *buffer = download(value, peek ? GPUC_PEEK : GPUC_READ);
        if (!buffer)
            return NULL;
        if (!value->buffer) /* or another thread has fetched it meanwhile */
            value->buffer = TAKE(buffer);
    }
    if (bytes > 0)
        memcpy(peek ? PyBytes_AsString(copy) : PyByteArray_AsString(copy),
               gpuc_buffer_data(value->buffer), (size_t)bytes);
    return TAKE(array);
}

PyObject *value_to_host(Value *value, bool peek) {
    if (!value_check_concrete(value))
        return NULL;
    if (value_is_small(value) || value->buffer)
        return copy_to_numpy(value, peek);
    if (!evaluate(&value, 1, GPUC_READ))
        return NULL;
    gpuc_buffer *buffer = download(value, peek ? GPUC_PEEK : GPUC_READ);
    return buffer ? numpy_over_buffer(buffer, peek, false) : NULL;
}

/* ---- For Python ---- */

static PyObject *from_host(UNUSED PyObject *module, PyObject *args) {
    PyObject *object, *name, *device;
    if (!PyArg_ParseTuple(args, "OO", &object, &name) || !device_parse(name, &device))
        return NULL;
    return array_new(value_from_host(object, device));
}

/* Takes the memory of a large result, over which no NumPy array is left. */
static PyObject *adopt(UNUSED PyObject *module, PyObject *args) {
    Buffer *lender;
    PyObject *name, *device;
    if (!PyArg_ParseTuple(args, "O!O", types.buffer, &lender, &name) ||
        !device_parse(name, &device))
        return NULL;
    gpuc_buffer_seal(lender->buffer);
    struct host_array host = {.type = *gpuc_buffer_type(lender->buffer), .shared = lender->buffer};
    return array_new(upload(&host, policy_current(), device));
}

static PyObject *peek(UNUSED PyObject *module, PyObject *args) {
    Array *array;
    OWNED Value *value =
        PyArg_ParseTuple(args, "O!", types.array, &array) ? array_value(array) : NULL;
    return value ? value_to_host(value, true) : NULL;
}

static PyObject *shared_like(UNUSED PyObject *module, PyObject *args) {
    PyObject *pattern, *name;
    gpuc_type type = {0};
    if (!PyArg_ParseTuple(args, "OU", &pattern, &name) || !type_from_pattern(pattern, name, &type))
        return NULL;
    gpuc_client *client = session_client();
    gpuc_buffer *buffer;
    if (!client ||
        !succeeded(WITHOUT_GIL(gpuc_buffer_new(client, type.dtype, type.shape, &buffer))))
        return NULL;
    return numpy_over_buffer(buffer, false, true);
}

PyMethodDef host_functions[] = {
    {"from_host", from_host, METH_VARARGS, NULL},
    {"adopt", adopt, METH_VARARGS, NULL},
    {"peek", peek, METH_VARARGS, NULL},
    {"shared_like", shared_like, METH_VARARGS, NULL},
    {0},
};
