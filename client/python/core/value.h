/* Values: their recipes, and the jobs that compute them. */
#pragma once

#include "core.h"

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
    return value->tensor && !gpuc_tensor_is_lost(value->tensor);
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
