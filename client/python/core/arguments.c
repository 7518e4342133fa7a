/* Python's arguments, frozen: what the caller changes afterwards does not change a recipe. */
#include "array.h"

void call_done(struct call *call) {
    for (size_t i = 0; i < call->count; i++)
        Py_DECREF(call->arguments[i].object);
}

/* Exactly: NumPy's float64 is a float too, but promotes as an array does. */
bool is_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
           PyComplex_CheckExact(object);
}

bool is_numpy(PyObject *object) {
    return PyObject_TypeCheck(object, types.ndarray) ||
           PyObject_TypeCheck(object, types.numpy_scalar);
}

/* Only an int that is an operand by itself can be widened. */
static bool check_fits(PyObject *object) {
    return !PyLong_CheckExact(object) || PyLong_AsLongLong(object) != -1 || !PyErr_Occurred();
}

static PyObject *freeze_items(PyObject *sequence, enum role role) {
    OWNED PyObject *given = PySequence_Tuple(sequence);
    Py_ssize_t count = given ? PyTuple_Size(given) : 0;
    OWNED PyObject *frozen = given ? PyTuple_New(count) : NULL;
    if (!frozen || Py_EnterRecursiveCall(" while reading an argument"))
        return NULL;
    Py_ssize_t done = 0;
    for (; done < count; done++) {
        OWNED PyObject *item = freeze(PyTuple_GetItem(given, done), role);
        if (!item || !check_fits(item))
            break;
        PyTuple_SetItem(frozen, done, TAKE(item));
    }
    Py_LeaveRecursiveCall();
    return done == count ? TAKE(frozen) : NULL;
}

/* `converter` gives a number, a string, a list of such or an array. */
static PyObject *freeze_converted(const char *converter, PyObject *object, enum role role) {
    OWNED PyObject *converted = PyObject_CallMethod(support, converter, "(O)", object);
    return converted ? freeze(converted, role) : NULL;
}

static bool is_sequence(PyObject *object) {
    return PyTuple_Check(object) || PyList_Check(object);
}

/* Clamped as Python clamps a slice's, and so that it is not GPUC_NONE. */
static PyObject *freeze_position(PyObject *object) {
    Py_ssize_t position = PyNumber_AsSsize_t(object, NULL);
    if (position == -1 && PyErr_Occurred())
        return NULL;
    return PyLong_FromLongLong(max64(position, -INT64_MAX));
}

PyObject *freeze(PyObject *object, enum role role) {
    if (role == ROLE_OFFSET)
        return freeze_position(object);
    if (role == ROLE_SETTING && !check_fits(object))
        return NULL;
    if (is_array(object) && role != ROLE_SETTING)
        return OBJECT(array_value((Array *)object));
    if (is_number(object) || object == Py_None || PyCapsule_CheckExact(object))
        return NEW_REF(object);
    switch (role) {
    case ROLE_OPERANDS:
        return is_sequence(object) ? freeze_items(object, ROLE_OPERAND)
                                   : freeze(object, ROLE_OPERAND);
    case ROLE_OPERAND:
        return is_numpy(object) ? OBJECT(value_from_host(object, NULL))
                                : freeze_converted("as_operand", object, role);
    case ROLE_DTYPE:
        if (is_sequence(object))
            return freeze_items(object, role);
        return is_numpy(object) ? freeze(object, ROLE_OPERAND)
                                : PyObject_CallMethod(support, "dtype_name", "(O)", object);
    default:
        break;
    }
    if (PyUnicode_Check(object))
        return PyUnicode_AsUTF8AndSize(object, NULL) ? NEW_REF(object) : NULL;
    return is_sequence(object) ? freeze_items(object, role)
                               : freeze_converted("as_setting", object, role);
}

/* ---- Subscripts ---- */

static PyObject *freeze_slice(PyObject *slice) {
    static const char *const names[] = {"start", "stop", "step"};
    OWNED PyObject *frozen = PyTuple_New(COUNT_OF(names));
    for (size_t i = 0; frozen && i < COUNT_OF(names); i++) {
        OWNED PyObject *part = PyObject_GetAttrString(slice, names[i]);
        PyObject *item = !part || part == Py_None ? TAKE(part) : freeze_position(part);
        if (!item)
            return NULL;
        PyTuple_SetItem(frozen, (Py_ssize_t)i, item);
    }
    return TAKE(frozen);
}

static PyObject *freeze_subscript(PyObject *item) {
    if (item == Py_None)
        return NEW_REF(item);
    if (item == Py_Ellipsis)
        return PyUnicode_FromString("...");
    if (PySlice_Check(item))
        return freeze_slice(item);
    if (PyLong_CheckExact(item))
        return freeze_position(item);
    OWNED PyObject *index =
        is_array(item) ? NEW_REF(item) : PyObject_CallMethod(support, "as_index", "(O)", item);
    if (!index)
        return NULL;
    if (PyLong_CheckExact(index))
        return freeze_position(index);
    OWNED Value *array = (Value *)freeze(index, ROLE_OPERAND);
    if (array && !gpuc_isdtype(array->type.dtype, GPUC_KIND_INTEGRAL | GPUC_KIND_BOOL))
        return PyErr_Format(PyExc_IndexError, "an index must be of integers or bools, not of %s",
                            gpuc_dtype_name(array->type.dtype));
    return OBJECT(TAKE(array));
}

PyObject *freeze_key(PyObject *key) {
    Py_ssize_t count = PyTuple_Check(key) ? PyTuple_Size(key) : 1;
    OWNED PyObject *frozen = PyTuple_New(count);
    for (Py_ssize_t i = 0; frozen && i < count; i++) {
        PyObject *item = freeze_subscript(PyTuple_Check(key) ? PyTuple_GetItem(key, i) : key);
        if (!item)
            return NULL;
        PyTuple_SetItem(frozen, i, item);
    }
    return TAKE(frozen);
}

/* ---- Operands ---- */

static void visit_object(PyObject *object, operand_visitor *visit, void *context) {
    if (is_value(object))
        visit((Value *)object, context);
    else if (PyTuple_CheckExact(object))
        for (Py_ssize_t i = 0; i < PyTuple_Size(object); i++)
            visit_object(PyTuple_GetItem(object, i), visit, context);
}

void visit_operands(const struct argument *arguments, size_t count, operand_visitor *visit,
                    void *context) {
    for (size_t i = 0; i < count; i++)
        visit_object(arguments[i].object, visit, context);
}

static void note_inexact(Value *operand, void *found) {
    *(bool *)found |= gpuc_isdtype(operand->type.dtype, GPUC_KIND_FLOAT | GPUC_KIND_COMPLEX);
}

/* Beside a float array or dtype such an int is a float, and otherwise a uint64. */
static PyObject *widened(const struct call *call, PyObject *integer) {
    bool is_inexact = false;
    visit_operands(call->arguments, call->count, note_inexact, &is_inexact);
    for (size_t i = 0; i < call->count; i++) {
        PyObject *object = call->arguments[i].object;
        const char *text = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, NULL) : "";
        is_inexact |= strstr(text, "float") || strstr(text, "complex");
    }
    if (is_inexact)
        return PyNumber_Float(integer);
    OWNED PyObject *scalar = PyObject_CallMethod(support, "as_uint64", "O", integer);
    return scalar ? freeze(scalar, ROLE_OPERAND) : NULL;
}

bool call_widen_integers(struct call *call) {
    for (size_t i = 0; i < call->count; i++) {
        PyObject **object = &call->arguments[i].object;
        int overflow = 0;
        if (PyLong_CheckExact(*object))
            PyLong_AsLongLongAndOverflow(*object, &overflow);
        if (!overflow)
            continue;
        PyObject *wide = widened(call, *object);
        if (!wide)
            return false;
        SET_REF(*object, wide);
    }
    return true;
}
