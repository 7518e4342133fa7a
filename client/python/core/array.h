/* What users hold: arrays, NumPy's arrays, and compiled functions. */
#pragma once

#include "value.h"

/* ---- host.c ---- */

/* A NumPy array's elements, in row-major order. */
struct host_array {
    Py_buffer view;
    gpuc_type type;
    gpuc_buffer *shared; /* if they are all of a buffer from shared_empty */
};

MUST_CHECK bool host_array_init(struct host_array *host, PyObject *object);
void host_array_done(struct host_array *host);

/* These may wait. */
Value *value_from_host(PyObject *object, PyObject *device);
/* The one output, which is kept, of a job that nothing else needs. */
Value *value_await_upload(Job *job, const gpuc_type *type, PyObject *device);
/* A new NumPy array. With `peek` it is read-only, and may be the device's own memory. */
PyObject *value_to_host(Value *value, bool peek);

/* `pattern` is a NumPy array that has only the shape, since its strides are zero. */
MUST_CHECK bool type_from_pattern(PyObject *pattern, PyObject *dtype_name, gpuc_type *type);
PyObject *dtype_object(gpuc_dtype dtype);
PyObject *shape_object(const gpuc_shape *shape);

extern PyType_Spec buffer_spec;
extern PyMethodDef host_functions[];

/* ---- array.c ---- */

struct Array {
    PyObject ob_base;
    Value *value;
    uint64_t number;  /* from next_number */
    uint64_t version; /* counts the writes to a base. In a view, the base's when `value` was made */
    Array *base;      /* NULL unless this is a view; never a view itself */
    PyObject *path;   /* of a view: (the path before it or None, the last step) */
    PyObject *parked; /* a NumPy array of the elements, when `value` is only a type and a device */
    PyObject *weak_references;
};

/* Counts the writes to all arrays. */
extern uint64_t write_count;

static inline bool is_array(PyObject *object) {
    return Py_IS_TYPE(object, types.array);
}

/* Takes over the value, which may be NULL after a failure. */
PyObject *array_new(Value *value);
/* Its present value, as a new reference. May wait. */
Value *array_value(Array *array);
/* Records a call, and gives its results as arrays. `first` is its first argument as it was given.
 */
PyObject *array_record(const struct call *call, PyObject *first);
/* Replaces all the elements with frozen `values`. */
MUST_CHECK bool array_write(Array *array, PyObject *values);

PyObject *array_subscript(PyObject *self, PyObject *key);
int array_assign_subscript(PyObject *self, PyObject *key, PyObject *values);

/* ---- park.c ---- */

/* May wait. */
MUST_CHECK bool array_unpark(Array *array);

extern PyMethodDef park_functions[];

/* ---- array_type.c ---- */

extern PyType_Spec array_spec;

/* ---- trace.c ---- */

/* A function being compiled. Whatever has a lower number than its graph is from outside. */
struct trace {
    struct graph graph;
    PyObject *captured; /* a dict of the arrays from outside: id to (base, version) */
    bool draws;         /* random numbers */
    bool reads_names;
    bool saw_rows; /* Python has been told a length that follows a name */
};

/* This thread's, or NULL. */
struct trace *trace_current(void);
MUST_CHECK bool trace_begin(struct trace *trace);
void trace_end(struct trace *trace);
/* Puts a value in the trace's graph. May wait. */
MUST_CHECK bool trace_include(struct trace *trace, Value *value);
Value *trace_value(struct trace *trace, gpuc_node node, PyObject *device);
MUST_CHECK bool trace_note_array(struct trace *trace, Array *array);
/* For a traced value that is used outside its trace. */
void *fail_escaped(void);
/* The shape with plain lengths. */
MUST_CHECK bool value_shape(const Value *value, gpuc_shape *shape);
/* Raises if a value is traced, and so has no elements. */
MUST_CHECK bool value_check_concrete(const Value *value);

/* ---- tree.c ---- */

/* Tuples, named tuples, lists and dicts nest. Anything else is a leaf. */
bool is_branch(PyObject *object);
typedef PyObject *leaf_mapper(PyObject *leaf, void *context);
/* A copy of the tree with what `map` gives for each leaf. */
PyObject *tree_map(PyObject *tree, leaf_mapper *map, void *context);

/* ---- program.c ---- */

/* The arguments of a compiled call that are given at run time. */
struct inputs {
    struct input {
        PyObject *object; /* a reference: a Value, a NumPy array or a number */
        struct host_array host;
        union {
            bool boolean;
            int64_t integer;
            double parts[2];
        } number;
    } * items;
    size_t count, capacity;
};

/* Prepares the trace of a function that returned `result`. */
PyObject *program_new(struct trace *trace, const gpuc_node *parameters, size_t count,
                      PyObject *result);
/* Whether tracing the function again would give another program. */
bool program_is_stale(PyObject *self);
/* Returns the function's result. Sets `outgrown` if it failed, and tracing again may help. */
PyObject *program_run(PyObject *self, const struct inputs *inputs, bool *outgrown);
/* The daemon would not run it, as when a name has another type: the next call traces again. */
void program_note_refused(PyObject *program);
/* A result was wanted as an input before it had arrived: later runs leave theirs on the device. */
void program_note_chained(PyObject *program);

extern PyType_Spec program_spec;

/* ---- compiled.c, dlpack.c, names.c ---- */

extern PyType_Spec compiled_spec;
extern PyMethodDef dlpack_functions[], names_functions[];
