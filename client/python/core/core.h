/* gpuc._core: the array type, recording, and the call path of compiled functions.
 *
 * An Array is a mutable name for an immutable Value. A lazy value is a recipe: a function of
 * libgpuc and its arguments. It belongs to no graph, so reference counts alone decide what is kept,
 * and a failed call spoils nothing. A recipe is built in a scratch graph to learn its type, unless
 * that is remembered, and again in the graph of the job that computes it.
 *
 * A function that fails returns false or NULL with a Python exception set. The GIL guards all state
 * here, so a function whose comment says that it waits may find any of it changed afterwards. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "base/util.h"

#include <gpuc.h>
#include <string.h>
#include <sys/queue.h>

/* The most that libgpuc sends in a message. Such a value is cheap to hold in this process. */
#define SMALL_BYTES (64 * KIB)
#define MOST_PARAMETERS 8
/* How long a signal may go unnoticed. */
#define WAIT_SLICE (20 * MILLISECOND)

typedef struct Array Array;
typedef struct Job Job;
typedef struct Policy Policy;
typedef struct Value Value;

/* ---- References ---- */

static inline void release_at_scope_end(void *variable) {
    Py_XDECREF(*(PyObject **)variable);
}

#define OWNED __attribute__((cleanup(release_at_scope_end)))
#define OBJECT(pointer) ((PyObject *)(pointer))
/* Unlike Py_XNewRef it is inline. Use it for Py_RETURN_NONE too: the headers of 3.12 leave out
 * the reference that 3.11 needs. */
#define NEW_REF(pointer)                                                                           \
    ({                                                                                             \
        __auto_type referred_ = (pointer);                                                         \
        Py_XINCREF(OBJECT(referred_));                                                             \
        referred_;                                                                                 \
    })
#define SET_REF(place, owned)                                                                      \
    do {                                                                                           \
        PyObject *old_ = OBJECT(place);                                                            \
        (place) = (owned);                                                                         \
        Py_XDECREF(old_);                                                                          \
    } while (0)

#define WITHOUT_GIL(call)                                                                          \
    ({                                                                                             \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        __auto_type result_ = (call);                                                              \
        PyEval_RestoreThread(thread_);                                                             \
        result_;                                                                                   \
    })

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define INTERNAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)

DEFINE_AUTO(gpuc_buffer *, gpuc_buffer_free)
DEFINE_AUTO(gpuc_future *, gpuc_future_free)
DEFINE_AUTO(gpuc_generator *, gpuc_generator_free)
DEFINE_AUTO(gpuc_graph *, gpuc_graph_free)
DEFINE_AUTO(gpuc_tensor *, gpuc_tensor_free)

/* ---- module.c ---- */

extern struct types {
    PyTypeObject *array_base, *buffer, *compiled, *job, *policy, *program, *value;
    PyTypeObject *array; /* the subclass that users see */
    PyTypeObject *ndarray, *numpy_scalar;
} types;

/* gpuc._support: the error classes, and what is easier to ask of NumPy in Python. */
extern PyObject *support;

/* A zeroed object of `size` bytes, for a type without garbage collection. */
void *object_new(PyTypeObject *type, size_t size);
void object_free(void *object);

/* ---- session.c ---- */

/* Counts the sessions that this process has had. A tensor dies with its own. */
extern uint64_t session_number;

/* Waits to connect if need be. */
gpuc_client *session_client(void);
/* For a value whose tensor belongs to an earlier session. */
void *fail_lost(void);
void *fail_with(gpuc_status status, const char *message);
/* Raises libgpuc's last error unless the status is GPUC_OK. */
MUST_CHECK bool succeeded(gpuc_status status);
/* Waits a moment, for a caller that polls. */
MUST_CHECK bool pause_briefly(void);

struct Policy {
    PyObject ob_base;
    gpuc_policy fields;               /* without the device */
    PyObject *device, *stream, *pool; /* each may be NULL */
};

/* Borrowed, and NULL outside `with gpuc.policy()`. */
Policy *policy_current(void);
/* Either may be NULL. `device` overrides the policy's. */
gpuc_policy policy_fields(const Policy *policy, PyObject *device);
/* Borrows the one string that stands for a device, so that devices compare by address. None gives
 * NULL. */
MUST_CHECK bool device_parse(PyObject *name, PyObject **device);

/* A gpuc_generator_state as bytes. */
PyObject *generator_state(PyObject *capsule);
/* NULL if out of memory, with no exception. */
gpuc_generator *generator_from_state(PyObject *bytes);

extern PyType_Spec policy_spec;
extern PyMethodDef session_functions[];

/* ---- functions.c ---- */

/* How a Python argument is understood, since a list may be an array, a shape or several arrays. */
enum role {
    ROLE_SETTING,
    ROLE_OPERAND,
    ROLE_OPERANDS,
    ROLE_DTYPE,
    ROLE_OFFSET, /* an int that means the same once it is beyond any length */
};

struct function {
    const char *name;
    bool is_view, is_variadic;
    size_t count, required;
    struct parameter {
        const char *name;
        enum role role;
    } parameters[MOST_PARAMETERS];
    PyMethodDef method;
};

/* Beside the library's: (x, key), (base, steps) and (base, steps, values). A step is a tuple of a
 * function's name, and a keyword or None and a value for each argument after the first. */
extern const struct function index_function, view_function, assign_function;

const struct function *function_named(const char *name);

extern PyMethodDef table_functions[];

/* ---- arguments.c ---- */

/* An argument in a form that nothing can change: None, a bool, number, string, generator's capsule,
 * Value, or a tuple of these. A recipe has a generator's state instead. In a key, a slice is a
 * tuple and the ellipsis a string. */
struct argument {
    const char *keyword; /* NULL if positional; lasts as long as the process */
    PyObject *object;
};

struct call {
    const struct function *function;
    struct argument *arguments;
    size_t count;
    PyObject *device; /* borrowed; NULL unless one was asked for */
};

void call_done(struct call *call);
#define AUTO_CALL __attribute__((cleanup(call_done))) struct call

/* These may wait. */
PyObject *freeze(PyObject *object, enum role role);
PyObject *freeze_key(PyObject *key);
/* Replaces the ints beyond int64, which libgpuc's numbers cannot hold. */
MUST_CHECK bool call_widen_integers(struct call *call);

bool is_number(PyObject *object);
bool is_numpy(PyObject *object);

typedef void operand_visitor(Value *operand, void *context);
void visit_operands(const struct argument *arguments, size_t count, operand_visitor *visit,
                    void *context);

/* ---- value.c ---- */

/* A node of the graph with that number. */
struct place {
    uint64_t graph;
    gpuc_node node;
};

struct Value {
    PyObject ob_base;
    gpuc_type type;   /* an outline, if it is traced */
    uint64_t number;  /* from next_number, so above those of its operands */
    PyObject *device; /* borrowed; NULL if the daemon may choose */

    /* The elements are in either or both, or will be when the job has ended. */
    gpuc_tensor *tensor;
    uint64_t session;    /* the tensor's */
    gpuc_buffer *buffer; /* at most SMALL_BYTES */
    Job *job;
    size_t output;     /* of the job */
    PyObject *failure; /* instead: the message of an IndexError */
    bool was_sent;     /* the buffer has been an input of a job */

    bool is_traced; /* it is only the node `built`, in the graph of a function being compiled */
    bool is_weak;   /* traced, and computed from Python numbers alone */

    struct place built;
    uint64_t walk;      /* the last that reached it */
    Py_ssize_t readers; /* the references to it from within that walk */

    /* The recipe. It stays until a job has succeeded, so that one which fails loses nothing. */
    const struct function *function;
    Policy *policy;
    int item;               /* of a function that gives several arrays, else -1 */
    Value *previous, *next; /* a ring of the other items, which are not references */
    unsigned depth;         /* of the longest chain of recipes that ends here */
    size_t burden;          /* roughly, the bytes that it holds and no reader has counted */
    size_t count;
    struct argument arguments[];
};

/* Numbers values, arrays, graphs and walks in the order of their making. */
uint64_t next_number(void);

Value *value_new(const gpuc_type *type, PyObject *device, size_t argument_count);
/* Takes over the tensor. */
Value *value_from_tensor(gpuc_tensor *tensor, PyObject *device);
void value_drop_recipe(Value *value);
size_t type_bytes(const gpuc_type *type);
bool type_equal(const gpuc_type *a, const gpuc_type *b);

static inline bool is_value(PyObject *object) {
    return Py_IS_TYPE(object, types.value);
}

static inline bool value_is_lazy(const Value *value) {
    return value->function && !value->job;
}

static inline bool value_draws(const Value *value) {
    return value->count > 0 && PyBytes_CheckExact(value->arguments[value->count - 1].object);
}

static inline bool value_has_tensor(const Value *value) {
    return value->tensor && value->session == session_number;
}

static inline bool value_is_small(const Value *value) {
    return type_bytes(&value->type) <= SMALL_BYTES;
}

extern PyType_Spec value_spec;

/* ---- build.c ---- */

struct graph {
    gpuc_graph *g;
    uint64_t number;
    bool is_probe;            /* its inputs are parameters, which have only a type */
    gpuc_node first_argument; /* of the latest call, if that is an array */
};

MUST_CHECK bool graph_init(struct graph *graph);
void graph_done(struct graph *graph);
#define AUTO_GRAPH __attribute__((cleanup(graph_done))) struct graph

/* Builds a call whose operands are in the graph. A failure is left in the graph. With `may_wait`,
 * other threads run meanwhile. */
gpuc_value build_call(struct graph *graph, const struct call *call, bool may_wait);
/* Adds a value whose operands are in the graph. */
MUST_CHECK bool build_value(struct graph *graph, Value *value);

/* ---- walk.c ---- */

/* References to some values and to all that their recipes need. */
struct walk {
    uint64_t number;
    Value **values;
    size_t count, capacity;
    bool is_short; /* of memory */
};

void walk_done(struct walk *walk);
#define AUTO_WALK __attribute__((cleanup(walk_done))) struct walk

void walk_add(struct walk *walk, Value *value);
/* Adds what the values so far need, and puts operands before their readers. `with_siblings` adds
 * the other results of the same calls. */
MUST_CHECK bool walk_complete(struct walk *walk, bool with_siblings);
/* Whether anything refers to a value but the recipes of the latest walk. */
bool walk_is_held(const Value *value);
/* Whether computing a lazy value again costs less than storing it. */
bool value_is_cheap(const Value *value);

/* ---- job.c ---- */

struct Job {
    PyObject ob_base;
    gpuc_future *future; /* NULL once it has ended */
    gpuc_status status;
    char *message;
    bool is_watched;     /* a thread is waiting on the future */
    bool is_only_source; /* of some value that has neither a recipe nor a tensor */
    PyObject *program;   /* that it is a run of, or NULL */
    LIST_ENTRY(Job) link;
    size_t count;
    struct job_output {
        unsigned flags;
        gpuc_buffer *buffer; /* once it has ended, until its value takes it */
        Value *value;        /* to tell when it ends, or NULL */
    } outputs[];
};

static inline bool is_refusal(gpuc_status status) {
    return status == GPUC_INVALID || status == GPUC_BAD_TYPE;
}

/* Takes over the future. */
Job *job_new(gpuc_future *future, const gpuc_output *outputs, size_t count);
/* Makes `value` an output. Does not wait, unless its shape follows a name. */
MUST_CHECK bool job_give(Job *job, size_t output, Value *value);
/* Waits for it to end, well or not. Fails only if a signal handler raises. */
MUST_CHECK bool job_wait(Job *job);
/* The same for a job that nothing else needs, which such a signal cancels. */
MUST_CHECK bool job_wait_or_cancel(Job *job);
/* Raises the failure of a job that has ended. */
MUST_CHECK bool job_succeeded(const Job *job);
/* Takes in the outcome of the value's job, if that has ended. */
void value_update(Value *value);
/* Waits for the value's job. If that fails the value is lazy again or, without a recipe, raises. */
MUST_CHECK bool value_wait(Value *value);

extern PyType_Spec job_spec;
extern PyMethodDef job_functions[];

/* ---- evaluate.c ---- */

/* Computes the values and waits. The large ones are kept on the device, and the small ones are
 * treated as `flags` says: GPUC_READ, GPUC_KEEP or both. */
MUST_CHECK bool evaluate(Value *const *targets, size_t count, unsigned flags);
/* Waits if the value is a job's result that comes only to this process. */
MUST_CHECK bool value_make_usable(Value *value);
/* Sends a job, and waits only for room to. */
Job *submit_graph(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                  const gpuc_policy *policy);

extern PyMethodDef evaluate_functions[];

/* ---- flush.c ---- */

/* A loop is cut at the first modest value past this depth, and at any past twice as much. Cutting
 * at a depth gives equal graphs each time round, which the daemon has already compiled. */
#define FLUSH_DEPTH 256
/* What a value may hold on to through its recipe, counting each recipe as some bytes. */
#define FLUSH_BURDEN (128 * MIB)
#define RECIPE_BURDEN (16 * KIB)

static inline bool flush_may_be_due(unsigned depth, size_t burden) {
    return depth >= FLUSH_DEPTH || burden >= FLUSH_BURDEN;
}

/* Computes a value that nobody has asked for. A bad index is reported only when it is read. */
MUST_CHECK bool flush(Value *value);
MUST_CHECK bool flush_if_due(Value *value);

/* ---- memo.c ---- */

/* Of a call that gives one array. */
struct outcome {
    gpuc_type type;
    bool is_first_argument; /* itself, as from a conversion to its own type */
};

struct memo_key {
    uint64_t hash, length, words[22];
};

/* Makes the call's key. NULL if the call is not remembered. */
const struct outcome *memo_find(const struct call *call, struct memo_key *key);
void memo_store(const struct memo_key *key, const struct outcome *outcome);

/* ---- record.c ---- */

/* A Value, a tuple of them, or a plain answer such as a dtype. May wait. */
PyObject *record(const struct call *call);
/* For a function that gives one array. Borrows the frozen positional arguments. */
#define RECORD(function, ...)                                                                      \
    record_positional(function, (PyObject *[]){__VA_ARGS__},                                       \
                      COUNT_OF(((PyObject *[]){__VA_ARGS__})))
Value *record_positional(const struct function *function, PyObject *const *objects, size_t count);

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
/* A new NumPy array. With `peek` it is read-only, and may be the device's own memory. */
PyObject *value_to_host(Value *value, bool peek);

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

/* ---- array_type.c ---- */

extern PyType_Spec array_spec;

/* ---- trace.c ---- */

/* A function being compiled. Whatever has a lower number than its graph is from outside. */
struct trace {
    struct graph graph;
    PyObject *captured; /* a dict of the arrays from outside: id to (base, version) */
    bool draws;         /* random numbers */
    bool saw_rows;      /* Python has been told a length that follows a name */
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

/* ---- compiled.c, names.c ---- */

extern PyType_Spec compiled_spec;
extern PyMethodDef names_functions[];
