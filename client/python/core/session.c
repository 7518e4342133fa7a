/* The process's one client, its errors, and what belongs to it: devices, policies and generators.
 */
#include "core.h"

static gpuc_client *client;
/* Every device name that has been accepted, to itself. */
static PyObject *device_names;

/* Once in a process, and not if the user has chosen a device. */
static bool warn_if_on_cpu(void) {
    static bool has_warned;
    const char *reason = gpuc_unusable_devices(client), *chosen = getenv("GPUC_DEVICE");
    size_t count;
    const gpuc_device *devices = gpuc_devices(client, &count);
    for (size_t i = 0; i < count; i++)
        if (devices[i].device_class != GPUC_CPU)
            return true;
    if (!reason || has_warned || (chosen && *chosen))
        return true;
    has_warned = true;
    return PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "gpuc is computing on the CPU. %s", reason) ==
           0;
}

/* libgpuc would do this by itself, but perhaps in a call that holds the GIL. */
static bool reconnect_if_over(void) {
    static uint64_t connected;
    uint64_t number = session_number();
    if (number == connected)
        return true;
    if (!succeeded(UNTIL_SIGNAL(gpuc_reconnect(client))))
        return false;
    connected = number;
    return warn_if_on_cpu();
}

gpuc_client *session_client(void) {
    if (client)
        return reconnect_if_over() ? client : NULL;
    gpuc_client *made = NULL;
    if (!succeeded(UNTIL_SIGNAL(gpuc_connect(NULL, &made))))
        return NULL;
    if (client) /* another thread was quicker */
        gpuc_client_free(made);
    else
        client = made;
    return client == made && !warn_if_on_cpu() ? NULL : client;
}

uint64_t session_number(void) {
    return gpuc_session_number(client);
}

/* ---- Errors ---- */

void *fail_lost(void) {
    OWNED PyObject *type = PyObject_GetAttrString(support, "TensorLost");
    return type ? PyErr_Format(type, "the array was lost with the daemon that held it") : NULL;
}

void *fail_with(gpuc_status status, const char *message) {
    OWNED PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    OWNED PyObject *error = text ? PyObject_CallMethod(support, "error", "iO", status, text) : NULL;
    if (error)
        PyErr_SetObject(OBJECT(Py_TYPE(error)), error);
    return NULL;
}

bool has_signal_raised(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

bool succeeded(gpuc_status status) {
    if (status != GPUC_OK && !(status == GPUC_CANCELLED && PyErr_Occurred()))
        fail_with(status, gpuc_error());
    return status == GPUC_OK;
}

bool pause_briefly(void) {
    WITHOUT_GIL(nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL));
    return PyErr_CheckSignals() == 0;
}

/* ---- Devices ---- */

/* A dict of what `describe` says of each device, without those of which it says None. */
static PyObject *describe_devices(PyObject *(*describe)(const gpuc_device *)) {
    if (!session_client())
        return NULL;
    size_t count;
    const gpuc_device *devices = gpuc_devices(client, &count);
    OWNED PyObject *list = PyDict_New();
    for (size_t i = 0; list && i < count; i++) {
        OWNED PyObject *fact = describe(&devices[i]);
        if (!fact || (fact != Py_None && PyDict_SetItemString(list, devices[i].name, fact) < 0))
            return NULL;
    }
    return TAKE(list);
}

static PyObject *is_cpu(const gpuc_device *device) {
    return PyBool_FromLong(device->device_class == GPUC_CPU);
}

/* Only a device that has portals has one. */
static PyObject *uuid_of(const gpuc_device *device) {
    return device->uuid ? PyBytes_FromStringAndSize((const char *)device->uuid, GPUC_UUID_SIZE)
                        : Py_NewRef(Py_None);
}

static PyObject *list_devices(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    return describe_devices(is_cpu);
}

static PyObject *list_uuids(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    return describe_devices(uuid_of);
}

static PyObject *daemon_status(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    gpuc_client *asked = session_client();
    AUTO(free) char *json = NULL;
    return asked && succeeded(UNTIL_SIGNAL(gpuc_daemon_status(asked, &json)))
               ? PyUnicode_FromString(json)
               : NULL;
}

bool device_parse(PyObject *name, PyObject **device) {
    *device = NULL;
    if (name == Py_None)
        return true;
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "a device is a name such as 'host', not %R", name);
    if (!device_names && !(device_names = PyDict_New()))
        return false;
    if ((*device = PyDict_GetItem(device_names, name)))
        return true;
    OWNED PyObject *known = list_devices(NULL, NULL);
    if (!known)
        return false;
    if (!PyDict_GetItem(known, name)) {
        OWNED PyObject *names = PyDict_Keys(known);
        const char *reason = gpuc_unusable_devices(client);
        return names && PyErr_Format(PyExc_ValueError, "there is no device %R in %R%s%s", name,
                                     names, reason ? ". " : "", reason ? reason : "");
    }
    if (!PyDict_GetItem(device_names, name) && PyDict_SetItem(device_names, name, name) < 0)
        return false;
    *device = PyDict_GetItem(device_names, name);
    return true;
}

static PyObject *check_device(UNUSED PyObject *module, PyObject *name) {
    return device_parse(name, &(PyObject *){NULL}) ? NEW_REF(Py_None) : NULL;
}

/* ---- Policies ---- */

static size_t policy_count;
static PyObject *get_policy; /* the method of the context variable */

Policy *policy_current(void) {
    if (policy_count == 0)
        return NULL;
    OWNED PyObject *policy = PyObject_CallNoArgs(get_policy);
    return policy && Py_IS_TYPE(policy, types.policy) ? (Policy *)policy : NULL;
}

gpuc_policy policy_fields(const Policy *policy, PyObject *device) {
    gpuc_policy fields = policy ? policy->fields : (gpuc_policy){0};
    if (!device && policy)
        device = policy->device;
    fields.device = device ? PyUnicode_AsUTF8AndSize(device, NULL) : NULL;
    return fields;
}

static void policy_dealloc(PyObject *self) {
    Py_XDECREF(((Policy *)self)->stream);
    Py_XDECREF(((Policy *)self)->pool);
    policy_count--;
    object_free(self);
}

static PyObject *policy_new(UNUSED PyTypeObject *type, PyObject *args, UNUSED PyObject *kwargs) {
    PyObject *name, *device, *stream, *pool;
    int priority, fallback;
    unsigned long long timeout_ns;
    if (!PyArg_ParseTuple(args, "OOOiKp", &name, &stream, &pool, &priority, &timeout_ns,
                          &fallback) ||
        !device_parse(name, &device))
        return NULL;
    gpuc_policy fields = {
        .priority = priority, .timeout_ns = timeout_ns, .forbid_fallback = !fallback};
    if ((stream != Py_None && !(fields.stream = PyCapsule_GetPointer(stream, "gpuc_stream"))) ||
        (pool != Py_None && !(fields.pool = PyCapsule_GetPointer(pool, "gpuc_pool"))) ||
        (!get_policy && !(get_policy = PyObject_GetAttrString(support, "get_policy"))))
        return NULL;
    Policy *policy = object_new(types.policy, sizeof *policy);
    if (!policy)
        return NULL;
    policy->fields = fields;
    policy->device = device;
    policy->stream = Py_NewRef(stream);
    policy->pool = Py_NewRef(pool);
    policy_count++;
    return OBJECT(policy);
}

PyType_Spec policy_spec = {
    "gpuc._core.Policy", sizeof(Policy), 0, Py_TPFLAGS_DEFAULT,
    (PyType_Slot[]){{Py_tp_new, policy_new}, {Py_tp_dealloc, policy_dealloc}, {0}}};

/* ---- Handles, which Python holds as capsules ---- */

DEFINE_CAPSULE(gpuc_stream)
DEFINE_CAPSULE(gpuc_pool)
DEFINE_CAPSULE(gpuc_generator)

static PyObject *new_stream(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    gpuc_stream *stream;
    if (!session_client() || !succeeded(gpuc_stream_new(client, &stream)))
        return NULL;
    return gpuc_stream_capsule(stream);
}

static PyObject *new_pool(UNUSED PyObject *module, PyObject *bytes) {
    gpuc_pool *pool;
    uint64_t capacity = PyLong_AsUnsignedLongLong(bytes);
    if (PyErr_Occurred() || !session_client() || !succeeded(gpuc_pool_new(client, capacity, &pool)))
        return NULL;
    return gpuc_pool_capsule(pool);
}

static PyObject *new_generator(UNUSED PyObject *module, PyObject *seed) {
    gpuc_generator *generator;
    if (seed == Py_None)
        return succeeded(gpuc_generator_from_entropy(&generator))
                   ? gpuc_generator_capsule(generator)
                   : NULL;
    uint64_t number = PyLong_AsUnsignedLongLong(seed);
    if (PyErr_Occurred() || !succeeded(gpuc_generator_new(number, &generator)))
        return NULL;
    return gpuc_generator_capsule(generator);
}

static PyObject *spawn_generator(UNUSED PyObject *module, PyObject *capsule) {
    gpuc_generator *child, *parent = PyCapsule_GetPointer(capsule, "gpuc_generator");
    if (!parent || !succeeded(gpuc_generator_spawn(parent, &child)))
        return NULL;
    return gpuc_generator_capsule(child);
}

PyObject *generator_state(PyObject *capsule) {
    gpuc_generator *generator = PyCapsule_GetPointer(capsule, "gpuc_generator");
    gpuc_generator_state state;
    if (!generator || !succeeded(gpuc_generator_save(generator, &state)))
        return NULL;
    return PyBytes_FromStringAndSize((const char *)&state, sizeof state);
}

gpuc_generator *generator_from_state(PyObject *bytes) {
    gpuc_generator_state state;
    gpuc_generator *generator = NULL;
    memcpy(&state, PyBytes_AsString(bytes), sizeof state);
    gpuc_generator_restore(&state, &generator);
    return generator;
}

static PyObject *save_generator(UNUSED PyObject *module, PyObject *capsule) {
    return generator_state(capsule);
}

static PyObject *restore_generator(UNUSED PyObject *module, PyObject *bytes) {
    if (!PyBytes_Check(bytes) || PyBytes_Size(bytes) != sizeof(gpuc_generator_state))
        return PyErr_Format(PyExc_ValueError, "%R is not the state of a generator", bytes);
    gpuc_generator *generator = generator_from_state(bytes);
    return generator ? gpuc_generator_capsule(generator) : PyErr_NoMemory();
}

static PyObject *descriptor(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    int fd;
    if ((!client && !session_client()) || !succeeded(gpuc_descriptor(client, &fd)))
        return NULL;
    return PyLong_FromLong(fd);
}

static PyObject *dispatch(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    if (client)
        gpuc_dispatch(client); /* If the session is over, its jobs say so themselves. */
    return NEW_REF(Py_None);
}

static PyObject *get_session_number(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    return PyLong_FromUnsignedLongLong(session_number());
}

PyMethodDef session_functions[] = {
    {"session_number", get_session_number, METH_NOARGS, NULL},
    {"daemon_status", daemon_status, METH_NOARGS, NULL},
    {"device_uuids", list_uuids, METH_NOARGS, NULL},
    {"check_device", check_device, METH_O, NULL},
    {"devices", list_devices, METH_NOARGS, NULL},
    {"new_stream", new_stream, METH_NOARGS, NULL},
    {"new_pool", new_pool, METH_O, NULL},
    {"new_generator", new_generator, METH_O, NULL},
    {"spawn_generator", spawn_generator, METH_O, NULL},
    {"save_generator", save_generator, METH_O, NULL},
    {"restore_generator", restore_generator, METH_O, NULL},
    {"descriptor", descriptor, METH_NOARGS, NULL},
    {"dispatch", dispatch, METH_NOARGS, NULL},
    {0},
};
