/* Mutable arrays over immutable values. A write gives the base a new value; a view remembers the
 * steps that made it, and takes them again when it finds that its base has changed. */
#include "array.h"

uint64_t write_count;

PyObject *array_new(Value *value) {
    Array *array = value ? (Array *)PyType_GenericAlloc(types.array, 0) : NULL;
    if (!array) {
        Py_XDECREF(OBJECT(value));
        return NULL;
    }
    array->value = value;
    array->number = next_number();
    return OBJECT(array);
}

static Array *base_of(Array *array) {
    return array->base ? array->base : array;
}

/* The steps from the base to the array, then `last` unless it is NULL. */
static PyObject *steps_to(const Array *array, PyObject *last) {
    Py_ssize_t count = last != NULL;
    for (PyObject *path = array->path; path && path != Py_None; path = PyTuple_GetItem(path, 0))
        count++;
    PyObject *steps = PyTuple_New(count);
    if (steps && last)
        PyTuple_SetItem(steps, --count, NEW_REF(last));
    for (PyObject *path = array->path; steps && count > 0; path = PyTuple_GetItem(path, 0))
        PyTuple_SetItem(steps, --count, Py_NewRef(PyTuple_GetItem(path, 1)));
    return steps;
}

Value *array_value(Array *array) {
    Array *base = base_of(array);
    struct trace *trace = trace_current();
    if (trace && !trace_note_array(trace, base))
        return NULL;
    if (array->parked && !array_unpark(array))
        return NULL;
    if (array->version != base->version) {
        OWNED Array *held = NEW_REF(base); /* the view may be detached while this waits */
        OWNED PyObject *steps = steps_to(array, NULL);
        if (!steps || !array_unpark(held))
            return NULL;
        uint64_t version = base->version;
        OWNED Value *source = NEW_REF(base->value);
        Value *value = RECORD(&view_function, OBJECT(source), steps);
        if (!value)
            return NULL;
        array->version = version;
        SET_REF(array->value, value);
    }
    return NEW_REF(array->value);
}

/* ---- Views ---- */

static PyObject *step_of(const struct call *call) {
    OWNED PyObject *step = PyTuple_New((Py_ssize_t)(2 * call->count - 1));
    for (size_t i = 0; step && i < call->count; i++) {
        const char *text = i == 0 ? call->function->name : call->arguments[i].keyword;
        PyObject *label = text ? PyUnicode_FromString(text) : Py_NewRef(Py_None);
        if (!label)
            return NULL;
        PyTuple_SetItem(step, i == 0 ? 0 : (Py_ssize_t)(2 * i - 1), label);
        if (i > 0)
            PyTuple_SetItem(step, (Py_ssize_t)(2 * i), NEW_REF(call->arguments[i].object));
    }
    return TAKE(step);
}

static PyObject *record_view(const struct call *call, Array *source) {
    uint64_t version = source->version;
    OWNED Array *view = (Array *)array_new((Value *)record(call));
    OWNED PyObject *step = view ? step_of(call) : NULL;
    if (!step || !(view->path = PyTuple_Pack(2, source->path ? source->path : Py_None, step)))
        return NULL;
    view->base = NEW_REF(base_of(source));
    view->version = version;
    return OBJECT(TAKE(view));
}

static PyObject *wrap_value(PyObject *leaf, UNUSED void *context) {
    return is_value(leaf) ? array_new((Value *)NEW_REF(leaf)) : NEW_REF(leaf);
}

PyObject *array_record(const struct call *call, PyObject *first) {
    if (call->function->is_view && first && is_array(first))
        return record_view(call, (Array *)first);
    OWNED PyObject *result = record(call);
    if (!result)
        return NULL;
    return is_value(result) ? array_new((Value *)TAKE(result)) : tree_map(result, wrap_value, NULL);
}

/* As in NumPy, arrays among the subscripts give a copy, and so does naming one element. */
static bool key_gives_view(PyObject *key, int rank) {
    Py_ssize_t count = PyTuple_Size(key), integers = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (is_value(PyTuple_GetItem(key, i)))
            return false;
        integers += PyLong_CheckExact(PyTuple_GetItem(key, i));
    }
    return integers < count || integers < rank;
}

PyObject *array_subscript(PyObject *self, PyObject *key) {
    OWNED PyObject *frozen = freeze_key(key);
    OWNED Value *value = frozen ? array_value((Array *)self) : NULL;
    if (!value)
        return NULL;
    struct argument arguments[] = {{NULL, OBJECT(value)}, {NULL, frozen}};
    return array_record(&(struct call){&index_function, arguments, 2, NULL},
                        key_gives_view(frozen, value->type.shape.rank) ? self : NULL);
}

/* ---- Writing ---- */

static bool check_writable(const Array *base) {
    const struct trace *trace = trace_current();
    if (trace && base->number < trace->graph.number)
        return PyErr_Format(PyExc_TypeError,
                            "a compiled function cannot write to an array from outside it; "
                            "return the new value instead");
    return true;
}

static void replace_value(Array *base, Value *value) {
    base->version++;
    write_count++;
    SET_REF(base->value, value);
    Py_CLEAR(base->parked);
}

/* Recording may wait, so it is repeated if another thread has written meanwhile. */
static bool write_through(Array *array, PyObject *last_step, PyObject *values) {
    OWNED Array *base = NEW_REF(base_of(array));
    OWNED PyObject *steps = check_writable(base) ? steps_to(array, last_step) : NULL;
    while (steps && array_unpark(base)) {
        OWNED Value *old = NEW_REF(base->value);
        OWNED Value *written = RECORD(&assign_function, OBJECT(old), steps, values);
        if (!written)
            break;
        if (base->value == old) {
            replace_value(base, TAKE(written));
            return true;
        }
    }
    return false;
}

bool array_write(Array *array, PyObject *values) {
    if (array->base || !is_value(values) ||
        !type_equal(&((Value *)values)->type, &array->value->type))
        return write_through(array, NULL, values);
    if (!check_writable(array))
        return false;
    replace_value(array, (Value *)NEW_REF(values));
    return true;
}

/* The mask of `x[mask] = one_value`, which needs no count of its elements; else NULL. */
static Value *lone_mask(const Array *array, PyObject *key, PyObject *values) {
    if (PyTuple_Size(key) != 1 || !is_value(PyTuple_GetItem(key, 0)) ||
        (is_value(values) && ((Value *)values)->type.shape.rank > 0))
        return NULL;
    Value *mask = (Value *)PyTuple_GetItem(key, 0);
    gpuc_type leading = {GPUC_BOOL, array->value->type.shape};
    leading.shape.rank = (int)min64(leading.shape.rank, mask->type.shape.rank);
    return type_equal(&mask->type, &leading) ? mask : NULL;
}

static bool write_masked(Array *array, Value *mask, PyObject *value) {
    const struct function *where = function_named("where");
    OWNED Value *old = where ? array_value(array) : NULL;
    OWNED PyObject *no_steps = old ? PyTuple_New(0) : NULL;
    OWNED PyObject *new_axis = no_steps ? Py_BuildValue("(sO)", "...", Py_None) : NULL;
    OWNED Value *filled = new_axis ? RECORD(&assign_function, OBJECT(old), no_steps, value) : NULL;
    if (!filled)
        return false;
    OWNED Value *wide = NEW_REF(mask);
    while (wide && wide->type.shape.rank < old->type.shape.rank)
        SET_REF(wide, RECORD(&index_function, OBJECT(wide), new_axis));
    OWNED Value *written = wide ? RECORD(where, OBJECT(wide), OBJECT(filled), OBJECT(old)) : NULL;
    return written && array_write(array, OBJECT(written));
}

int array_assign_subscript(PyObject *self, PyObject *key, PyObject *values) {
    if (!values) {
        PyErr_SetString(PyExc_ValueError, "cannot delete the elements of an array");
        return -1;
    }
    Array *array = (Array *)self;
    OWNED PyObject *frozen_key = freeze_key(key);
    OWNED PyObject *frozen = frozen_key ? freeze(values, ROLE_OPERAND) : NULL;
    if (!frozen)
        return -1;
    Value *mask = lone_mask(array, frozen_key, frozen);
    if (mask)
        return write_masked(array, mask, frozen) ? 0 : -1;
    OWNED PyObject *step = Py_BuildValue("sOO", index_function.name, Py_None, frozen_key);
    return step && write_through(array, step, frozen) ? 0 : -1;
}
