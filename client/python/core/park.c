/* Where an array's elements are, for code that manages memory, as Dask's workers do. A parked array
 * has them in this process, and goes to the daemon when it is next used. */
#include "array.h"

/* Is called with each array that has gone to the daemon, or NULL. */
static PyObject *watcher;

bool array_unpark(Array *array) {
    while (array->parked) {
        OWNED PyObject *elements = NEW_REF(array->parked);
        OWNED Value *value = value_from_host(elements, array->value->device);
        if (!value)
            return false;
        if (array->parked != elements) /* another thread was quicker */
            continue;
        value->device = array->value->device; /* a policy ties only what is made under it */
        SET_REF(array->value, TAKE(value));
        Py_CLEAR(array->parked);
        OWNED PyObject *answer = watcher ? PyObject_CallFunction(watcher, "O", array) : NULL;
        if (watcher && !answer)
            return false;
    }
    return true;
}

static PyObject *watch_unparking(UNUSED PyObject *module, PyObject *function) {
    SET_REF(watcher, NEW_REF(function));
    return NEW_REF(Py_None);
}

/* Takes a NumPy array that nothing else will change. Needs no daemon, unless it names a device. */
static PyObject *new_parked(UNUSED PyObject *module, PyObject *args) {
    PyObject *elements, *name, *device;
    __attribute__((cleanup(host_array_done))) struct host_array host = {0};
    if (!PyArg_ParseTuple(args, "O!O", types.ndarray, &elements, &name) ||
        !device_parse(name, &device) || !host_array_init(&host, elements))
        return NULL;
    Array *array = (Array *)array_new(value_new(&host.type, device, 0));
    if (array)
        array->parked = NEW_REF(elements);
    return OBJECT(array);
}

/* Leaves alone a view, whose base would keep the memory, and an array that changes meanwhile. */
static PyObject *park(UNUSED PyObject *module, PyObject *args) {
    Array *array;
    if (!PyArg_ParseTuple(args, "O!", types.array, &array))
        return NULL;
    if (array->parked || array->base)
        return NEW_REF(Py_None);
    OWNED Value *value = NEW_REF(array->value);
    OWNED PyObject *lent = value_to_host(value, true);
    /* What the daemon lends is scarcer than this process's own memory, and may be the tensor. */
    OWNED PyObject *elements = lent ? PyObject_CallMethod(lent, "copy", NULL) : NULL;
    OWNED Value *outline = elements ? value_new(&value->type, value->device, 0) : NULL;
    if (!outline)
        return NULL;
    if (array->value == value) {
        array->parked = TAKE(elements);
        SET_REF(array->value, TAKE(outline));
    }
    return NEW_REF(Py_None);
}

static PyObject *mark(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    return PyLong_FromUnsignedLongLong(next_number());
}

/* Makes a view that is younger than a mark an array of its own, so that its base may die. */
static PyObject *detach(UNUSED PyObject *module, PyObject *args) {
    Array *array;
    unsigned long long since;
    if (!PyArg_ParseTuple(args, "O!K", types.array, &array, &since))
        return NULL;
    if (array->base && array->number > since) {
        OWNED Value *up_to_date = array_value(array);
        if (!up_to_date)
            return NULL;
        Py_CLEAR(array->base);
        Py_CLEAR(array->path);
    }
    return NEW_REF(Py_None);
}

/* Within a process, arrays with the same number have the same elements. */
static PyObject *value_number(UNUSED PyObject *module, PyObject *args) {
    Array *array;
    OWNED Value *value =
        PyArg_ParseTuple(args, "O!", types.array, &array) ? array_value(array) : NULL;
    return value ? PyLong_FromUnsignedLongLong(value->number) : NULL;
}

PyMethodDef park_functions[] = {
    {"new_parked", new_parked, METH_VARARGS, NULL},
    {"park", park, METH_VARARGS, NULL},
    {"watch_unparking", watch_unparking, METH_O, NULL},
    {"mark", mark, METH_NOARGS, NULL},
    {"detach", detach, METH_VARARGS, NULL},
    {"value_number", value_number, METH_VARARGS, NULL},
    {0},
};
