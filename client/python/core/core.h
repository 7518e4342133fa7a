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

/* The same for a call that libgpuc can interrupt. It then fails with the signal handler's exception
 * set, which `succeeded` leaves as it is. */
#define UNTIL_SIGNAL(call)                                                                         \
    ({                                                                                             \
        gpuc_set_interrupter(has_signal_raised);                                                   \
        __auto_type outcome_ = WITHOUT_GIL(call);                                                  \
        gpuc_set_interrupter(NULL);                                                                \
        outcome_;                                                                                  \
    })

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define INTERNAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Defines type_capsule, which takes over a handle of libgpuc. */
#define DEFINE_CAPSULE(type)                                                                       \
    static void type##_destroy(PyObject *capsule) {                                                \
        type##_free(PyCapsule_GetPointer(capsule, #type));                                         \
    }                                                                                              \
    static PyObject *type##_capsule(__typeof__(type) *handle) {                                    \
        PyObject *capsule = PyCapsule_New(handle, #type, type##_destroy);                          \
        if (!capsule)                                                                              \
            type##_free(handle);                                                                   \
        return capsule;                                                                            \
    }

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

/* Counts the sessions that this process has lost. A tensor dies with its own. */
uint64_t session_number(void);

/* Waits to connect if need be. */
gpuc_client *session_client(void);
/* For a value whose tensor belongs to an earlier session. */
void *fail_lost(void);
void *fail_with(gpuc_status status, const char *message);
/* Raises libgpuc's last error unless the status is GPUC_OK. */
MUST_CHECK bool succeeded(gpuc_status status);
/* Runs the handlers, in a thread that has released the GIL. */
bool has_signal_raised(void);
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
