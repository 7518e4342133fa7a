/* Calling a compiled function: one pass over the arguments gives its signature and its inputs. */
#include "array.h"

#include <structmember.h>

#define MOST_PROGRAMS 256

typedef struct Compiled {
    PyObject ob_base;
    PyObject *function;
    PyObject *statics;  /* a set of the positions and keywords whose values are in the signature */
    PyObject *programs; /* by signature, oldest first */
} Compiled;

/* ---- Signatures ---- */

enum tag { TAG_ARRAY, TAG_NUMBER, TAG_STATIC, TAG_TUPLE, TAG_LIST, TAG_DICT };

struct signature {
    int64_t *words, few_words[64];
    size_t length, capacity;
    PyObject *objects; /* a list of those that are compared by equality, or NULL */
    struct inputs inputs;
    struct input few_inputs[4];
};

static void signature_init(struct signature *signature) {
    signature->words = signature->few_words;
    signature->length = 0;
    signature->capacity = COUNT_OF(signature->few_words);
    signature->objects = NULL;
    signature->inputs = (struct inputs){signature->few_inputs, 0, COUNT_OF(signature->few_inputs)};
}

static void signature_done(struct signature *signature) {
    for (size_t i = 0; i < signature->inputs.count; i++) {
        host_array_done(&signature->inputs.items[i].host);
        Py_XDECREF(signature->inputs.items[i].object);
    }
    if (signature->words != signature->few_words)
        free(signature->words);
    if (signature->inputs.items != signature->few_inputs)
        free(signature->inputs.items);
    Py_XDECREF(signature->objects);
}

/* Doubles a full list that starts out in `few`. */
static void *grown(void *items, const void *few, size_t *capacity, size_t item_size) {
    void *larger = calloc(2 * *capacity, item_size);
    if (!larger)
        return PyErr_NoMemory();
    memcpy(larger, items, *capacity * item_size);
    if (items != few)
        free(items);
    *capacity *= 2;
    return larger;
}

static bool add_word(struct signature *signature, int64_t word) {
    if (signature->length == signature->capacity) {
        int64_t *words =
            grown(signature->words, signature->few_words, &signature->capacity, sizeof *words);
        if (!words)
            return false;
        signature->words = words;
    }
    signature->words[signature->length++] = word;
    return true;
}

static bool add_tag(struct signature *signature, enum tag tag, int64_t detail) {
    return add_word(signature, detail << CHAR_BIT | tag);
}

static bool add_type(struct signature *signature, const gpuc_type *type) {
    bool added = add_tag(signature, TAG_ARRAY, type->shape.rank << CHAR_BIT | type->dtype);
    for (int axis = 0; added && axis < type->shape.rank; axis++)
        added = add_word(signature, type->shape.dims[axis]);
    return added;
}

/* With its type, since 1, 1.0 and True are equal. */
static bool add_static(struct signature *signature, PyObject *object) {
    if (PyObject_Hash(object) == -1) {
        PyErr_Clear();
        return PyErr_Format(
            PyExc_TypeError,
            "an argument of a compiled function must be an array, a number, a tuple, "
            "list or dict of them, or hashable; a static one must be hashable: got %R",
            Py_TYPE(object));
    }
    return (signature->objects || (signature->objects = PyList_New(0))) &&
           PyList_Append(signature->objects, OBJECT(Py_TYPE(object))) == 0 &&
           PyList_Append(signature->objects, object) == 0 && add_tag(signature, TAG_STATIC, 0);
}

static bool is_input(PyObject *object) {
    return is_array(object) || is_number(object) || is_numpy(object);
}

static gpuc_dtype number_dtype(PyObject *number) {
    return PyFloat_CheckExact(number)  ? GPUC_FLOAT64
           : PyLong_CheckExact(number) ? GPUC_INT64
           : PyBool_Check(number)      ? GPUC_BOOL
                                       : GPUC_COMPLEX128;
}

static bool read_number(struct input *input) {
    switch (number_dtype(input->object)) {
    case GPUC_BOOL:
        input->number.boolean = input->object == Py_True;
        return true;
    case GPUC_INT64:
        input->number.integer = PyLong_AsLongLong(input->object);
        return input->number.integer != -1 || !PyErr_Occurred();
    default:
        input->number.parts[0] = PyComplex_RealAsDouble(input->object);
        input->number.parts[1] = PyComplex_ImagAsDouble(input->object);
        return true;
    }
}

static bool add_input(struct signature *signature, PyObject *object) {
    struct inputs *inputs = &signature->inputs;
    if (inputs->count == inputs->capacity) {
        struct input *items =
            grown(inputs->items, signature->few_inputs, &inputs->capacity, sizeof *items);
        if (!items)
            return false;
        inputs->items = items;
    }
    struct input *input = &inputs->items[inputs->count++];
    input->host.view.obj = NULL;
    input->host.shared = NULL;
    if (is_array(object))
        return (input->object = OBJECT(array_value((Array *)object))) &&
               add_type(signature, &((Value *)input->object)->type);
    input->object = Py_NewRef(object);
    if (is_number(object))
        return read_number(input) && add_tag(signature, TAG_NUMBER, number_dtype(object));
    return host_array_init(&input->host, object) && add_type(signature, &input->host.type);
}

static bool add_tree(struct signature *signature, PyObject *tree);

/* In these two, `statics` is NULL except for the arguments themselves. */
static bool add_child(struct signature *signature, PyObject *child, PyObject *label,
                      PyObject *statics) {
    OWNED PyObject *held = Py_NewRef(child);
    return statics && PySet_Contains(statics, label) == 1 ? add_static(signature, child)
                                                          : add_tree(signature, child);
}

static bool add_branch(struct signature *signature, PyObject *branch, PyObject *statics) {
    if (PyDict_Check(branch)) {
        PyObject *key, *item;
        bool added = add_tag(signature, TAG_DICT, PyDict_Size(branch));
        for (Py_ssize_t position = 0; added && PyDict_Next(branch, &position, &key, &item);)
            added = add_static(signature, key) && add_child(signature, item, key, statics);
        return added;
    }
    OWNED PyObject *items = PySequence_Tuple(branch);
    bool is_list = PyList_Check(branch);
    bool added =
        items && add_tag(signature, is_list ? TAG_LIST : TAG_TUPLE, PyTuple_Size(items)) &&
        (is_list || PyTuple_CheckExact(branch) || add_static(signature, OBJECT(Py_TYPE(branch))));
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(items); i++) {
        OWNED PyObject *position = PyLong_FromSsize_t(i);
        added = position && add_child(signature, PyTuple_GetItem(items, i), position, statics);
    }
    return added;
}

static bool add_tree(struct signature *signature, PyObject *tree) {
    if (is_input(tree))
        return add_input(signature, tree);
    if (!is_branch(tree))
        return add_static(signature, tree);
    if (Py_EnterRecursiveCall(" while reading the arguments of a compiled function"))
        return false;
    bool added = add_branch(signature, tree, NULL);
    Py_LeaveRecursiveCall();
    return added;
}

static PyObject *signature_key(const struct signature *signature) {
    OWNED PyObject *words = PyBytes_FromStringAndSize(
        (const char *)signature->words, (Py_ssize_t)(signature->length * sizeof(int64_t)));
    if (!words || !signature->objects)
        return TAKE(words);
    return PyList_Append(signature->objects, words) == 0 ? PyList_AsTuple(signature->objects)
                                                         : NULL;
}

/* ---- Tracing ---- */

struct tracing {
    struct trace trace;
    const struct inputs *inputs;
    gpuc_node *parameters;
    size_t count;
};

static void tracing_done(struct tracing *tracing) {
    trace_end(&tracing->trace);
    free(tracing->parameters);
}

/* Meets the inputs in the order that the signature did. */
static PyObject *make_parameter(PyObject *leaf, void *context) {
    struct tracing *tracing = context;
    if (!is_input(leaf))
        return Py_NewRef(leaf);
    if (tracing->count == tracing->inputs->count)
        return PyErr_Format(PyExc_RuntimeError, "the arguments changed during the call");
    const struct input *input = &tracing->inputs->items[tracing->count];
    gpuc_graph *g = tracing->trace.graph.g;
    const gpuc_type *type =
        is_value(input->object) ? &((Value *)input->object)->type : &input->host.type;
    gpuc_node node = is_number(input->object)
                         ? gpuc_number_parameter(g, number_dtype(input->object))
                         : gpuc_parameter(g, type->dtype, type->shape);
    tracing->parameters[tracing->count++] = node;
    Value *value = trace_value(&tracing->trace, node, NULL);
    if (value)
        value->is_weak = is_number(input->object);
    return array_new(value);
}

static PyObject *traced_argument(struct tracing *tracing, PyObject *argument, PyObject *label,
                                 PyObject *statics) {
    return PySet_Contains(statics, label) == 1 ? Py_NewRef(argument)
                                               : tree_map(argument, make_parameter, tracing);
}

static PyObject *trace_call(Compiled *compiled, const struct inputs *inputs, PyObject *args,
                            PyObject *kwargs) {
    __attribute__((cleanup(tracing_done))) struct tracing tracing = {.inputs = inputs};
    if (!trace_begin(&tracing.trace))
        return NULL;
    if (!(tracing.parameters = calloc(inputs->count + 1, sizeof *tracing.parameters)))
        return PyErr_NoMemory();
    OWNED PyObject *new_args = PyTuple_New(PyTuple_Size(args));
    OWNED PyObject *new_kwargs = new_args ? PyDict_New() : NULL;
    if (!new_kwargs)
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(args); i++) {
        OWNED PyObject *position = PyLong_FromSsize_t(i);
        PyObject *traced = position ? traced_argument(&tracing, PyTuple_GetItem(args, i), position,
                                                      compiled->statics)
                                    : NULL;
        if (!traced)
            return NULL;
        PyTuple_SetItem(new_args, i, traced);
    }
    PyObject *keyword, *argument;
    for (Py_ssize_t position = 0; kwargs && PyDict_Next(kwargs, &position, &keyword, &argument);) {
        OWNED PyObject *traced = traced_argument(&tracing, argument, keyword, compiled->statics);
        if (!traced || PyDict_SetItem(new_kwargs, keyword, traced) < 0)
            return NULL;
    }
    OWNED PyObject *result = PyObject_Call(compiled->function, new_args, new_kwargs);
    return result ? program_new(&tracing.trace, tracing.parameters, tracing.count, result) : NULL;
}

static bool remember(Compiled *compiled, PyObject *key, PyObject *program) {
    PyObject *oldest;
    if (PyDict_Size(compiled->programs) >= MOST_PROGRAMS &&
        PyDict_Next(compiled->programs, &(Py_ssize_t){0}, &oldest, NULL)) {
        OWNED PyObject *held = Py_NewRef(oldest);
        if (PyDict_DelItem(compiled->programs, held) < 0)
            return false;
    }
    return PyDict_SetItem(compiled->programs, key, program) == 0;
}

/* ---- The type ---- */

static PyObject *compiled_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    Compiled *compiled = (Compiled *)self;
    if (trace_current()) /* it becomes part of the function that calls it */
        return PyObject_Call(compiled->function, args, kwargs);
    __attribute__((cleanup(signature_done))) struct signature signature;
    signature_init(&signature);
    if (!add_branch(&signature, args, compiled->statics) ||
        (kwargs && PyDict_Size(kwargs) > 0 && !add_branch(&signature, kwargs, compiled->statics)))
        return NULL;
    OWNED PyObject *key = signature_key(&signature);
    if (!key)
        return NULL;
    OWNED PyObject *program = Py_XNewRef(PyDict_GetItemWithError(compiled->programs, key));
    bool outgrown = false;
    if (program && !program_is_stale(program)) {
        PyObject *result = program_run(program, &signature.inputs, &outgrown);
        if (!outgrown)
            return result;
        PyErr_Clear();
    }
    if (PyErr_Occurred())
        return NULL;
    SET_REF(program, trace_call(compiled, &signature.inputs, args, kwargs));
    if (!program || !remember(compiled, key, program))
        return NULL;
    return program_run(program, &signature.inputs, &outgrown);
}

static PyObject *compiled_new(PyTypeObject *type, PyObject *args, UNUSED PyObject *kwargs) {
    PyObject *function, *statics;
    if (!PyArg_ParseTuple(args, "OO!", &function, &PyFrozenSet_Type, &statics))
        return NULL;
    OWNED Compiled *compiled = (Compiled *)PyType_GenericAlloc(type, 0);
    if (!compiled || !(compiled->programs = PyDict_New()))
        return NULL;
    compiled->function = Py_NewRef(function);
    compiled->statics = Py_NewRef(statics);
    return OBJECT(TAKE(compiled));
}

/* There is no tp_clear: any cycle also runs through a function or a dict, which have one. */
static int compiled_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Compiled *)self)->function);
    Py_VISIT(((Compiled *)self)->programs);
    return 0;
}

static void compiled_dealloc(PyObject *self) {
    Compiled *compiled = (Compiled *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(compiled->function);
    Py_XDECREF(compiled->statics);
    Py_XDECREF(compiled->programs);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyMemberDef members[] = {
    {"_function", T_OBJECT_EX, offsetof(Compiled, function), READONLY, NULL},
    {"_statics", T_OBJECT_EX, offsetof(Compiled, statics), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, compiled_new},
    {Py_tp_call, compiled_call},
    {Py_tp_traverse, compiled_traverse},
    {Py_tp_dealloc, compiled_dealloc},
    {Py_tp_members, members},
    {0},
};

PyType_Spec compiled_spec = {"gpuc._core.CompiledBase", sizeof(Compiled), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
