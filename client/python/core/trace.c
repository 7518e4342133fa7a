/* Tracing a function for `compile`. What depends on its arguments, on names or on random numbers is
 * built straight into the program's graph. Anything else stays an ordinary array. */
#include "array.h"

static _Thread_local struct trace *current;
/* Of all threads. Spares the common case a look at thread-local storage. */
static size_t trace_count;

struct trace *trace_current(void) {
    return trace_count ? current : NULL;
}

bool trace_begin(struct trace *trace) {
    current = trace;
    trace_count++;
    return graph_init(&trace->graph) && (trace->captured = PyDict_New());
}

void trace_end(struct trace *trace) {
    current = NULL;
    trace_count--;
    graph_done(&trace->graph);
    Py_XDECREF(trace->captured);
}

Value *trace_value(struct trace *trace, gpuc_node node, PyObject *device) {
    gpuc_type type;
    Value *value = succeeded(gpuc_node_outline(trace->graph.g, node, &type))
                       ? value_new(&type, device, 0)
                       : NULL;
    if (value) {
        value->is_traced = true;
        value->built = (struct place){trace->graph.number, node};
    }
    return value;
}

bool trace_note_array(struct trace *trace, Array *array) {
    if (array->number > trace->graph.number)
        return true;
    OWNED PyObject *id = PyLong_FromVoidPtr(array);
    OWNED PyObject *entry = id ? Py_BuildValue("OK", array, array->version) : NULL;
    return entry && PyDict_SetItem(trace->captured, id, entry) == 0;
}

void *fail_escaped(void) {
    return PyErr_Format(PyExc_TypeError,
                        "this array was made while a compiled function was traced, and has no "
                        "value outside it; return it from that function");
}

/* For a traced value. */
static bool check_own(const struct trace *trace, const Value *value) {
    if (trace && value->built.graph == trace->graph.number)
        return true;
    fail_escaped();
    return false;
}

bool value_check_concrete(const Value *value) {
    if (!value->is_traced)
        return true;
    if (check_own(trace_current(), value))
        PyErr_Format(
            PyExc_TypeError,
            value->is_weak
                ? "a number that is passed to a compiled function has no value while the "
                  "function is traced; list its parameter in static_argnames"
                : "an array has no value while a compiled function is traced, so it cannot "
                  "be read or branched on; use gpuc.where");
    return false;
}

bool value_shape(const Value *value, gpuc_shape *shape) {
    gpuc_type type = value->type;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        if (type.shape.dims[axis] >= 0)
            continue;
        struct trace *trace = trace_current();
        if (!check_own(trace, value) ||
            !succeeded(gpuc_node_type(trace->graph.g, value->built.node, &type)))
            return false;
        trace->saw_rows = true;
    }
    *shape = type.shape;
    return true;
}

/* ---- Constants ---- */

/* What is older than the trace, such as weights, is computed now and not at each run. */
static bool needs_work(const struct trace *trace, const Value *value) {
    if (value->job || value_draws(value)) /* in a program it would draw anew */
        return true;
    if (value->number > trace->graph.number)
        return false;
    return value->function ? !value_is_cheap(value) : value->buffer && !value_has_tensor(value);
}

bool trace_include(struct trace *trace, Value *value) {
    if (value->is_traced)
        return check_own(trace, value);
    for (;;) {
        AUTO_WALK walk = {0};
        walk_add(&walk, value);
        if (!walk_complete(&walk, false))
            return false;
        size_t left = walk.count;
        while (left > 0 && !needs_work(trace, walk.values[left - 1]))
            left--;
        if (left > 0) {
            OWNED Value *needed = NEW_REF(walk.values[left - 1]);
            walk_done(&walk);
            if (!evaluate(&needed, 1, GPUC_KEEP))
                return false;
            continue;
        }
        for (size_t i = 0; i < walk.count; i++)
            if (!build_value(&trace->graph, walk.values[i]))
                return false;
        return true;
    }
}
