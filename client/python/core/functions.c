/* A Python function for each row of libgpuc's table. */
#include "array.h"

#define MOST_FUNCTIONS 512

const struct function index_function = {.name = "[]", .is_view = true};
const struct function view_function = {.name = "view", .is_view = true};
const struct function assign_function = {.name = "[]="};

static struct function functions[MOST_FUNCTIONS];
static size_t function_count;

const struct function *function_named(const char *name) {
    for (size_t i = 0; i < function_count; i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    PyErr_Format(PyExc_ImportError, "libgpuc has no function '%s'", name);
    return NULL;
}

/* ---- Calling ---- */

static bool add_argument(struct call *call, const struct parameter *parameter, bool by_keyword,
                         PyObject *object) {
    PyObject *frozen = freeze(object, parameter->role);
    if (frozen)
        call->arguments[call->count++] =
            (struct argument){by_keyword ? parameter->name : NULL, frozen};
    return frozen;
}

static bool add_keyword(struct call *call, PyObject *keyword, PyObject *object, size_t positional) {
    const struct function *function = call->function;
    for (size_t i = function->is_variadic; i < function->count; i++) {
        if (PyUnicode_CompareWithASCIIString(keyword, function->parameters[i].name) != 0)
            continue;
        if (i < positional && !function->is_variadic)
            return PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument %R",
                                function->name, keyword);
        return add_argument(call, &function->parameters[i], true, object);
    }
    if (PyUnicode_CompareWithASCIIString(keyword, "device") == 0)
        return device_parse(object, &call->device);
    return PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R",
                        function->name, keyword);
}

static PyObject *bind_and_record(const struct function *function, struct argument *room,
                                 PyObject *const *args, size_t positional, PyObject *keywords) {
    AUTO_CALL call = {function, room, 0, NULL};
    for (size_t i = 0; i < positional; i++)
        if (!add_argument(&call, &function->parameters[function->is_variadic ? 0 : i], false,
                          args[i]))
            return NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++)
        if (!add_keyword(&call, PyTuple_GetItem(keywords, i), args[positional + (size_t)i],
                         positional))
            return NULL;
    if (call.count < function->required)
        return PyErr_Format(PyExc_TypeError, "%s() needs %zu arguments but got %zu", function->name,
                            function->required, call.count);
    return call_widen_integers(&call) ? array_record(&call, positional ? args[0] : NULL) : NULL;
}

static PyObject *call_function(PyObject *holder, PyObject *const *args, Py_ssize_t given,
                               PyObject *keywords) {
    const struct function *function = *(struct function **)PyModule_GetState(holder);
    size_t positional = (size_t)given;
    if (function->is_variadic) {
        AUTO(free) struct argument *room = calloc(positional + MOST_PARAMETERS, sizeof *room);
        return room ? bind_and_record(function, room, args, positional, keywords)
                    : PyErr_NoMemory();
    }
    if (positional > function->count)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %zu arguments but got %zu",
                            function->name, function->count, positional);
    struct argument room[MOST_PARAMETERS];
    return bind_and_record(function, room, args, positional, keywords);
}

/* ---- Defining ---- */

static PyObject *function_table(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    OWNED PyObject *rows = PyList_New(0);
    const gpuc_function *listed;
    for (size_t i = 0; rows && (listed = gpuc_function_at(i)); i++) {
        OWNED PyObject *row = Py_BuildValue("sssi", listed->name, listed->signature,
                                            listed->summary, listed->aliasing == GPUC_VIEW);
        if (!row || PyList_Append(rows, row) < 0)
            return NULL;
    }
    return TAKE(rows);
}

/* Python names and pickles a built-in function as a plain one only if its `self` is a module. */
static PyObject *python_function(struct function *function) {
    static PyModuleDef holder_definition = {PyModuleDef_HEAD_INIT, .m_name = "gpuc",
                                            .m_size = sizeof function};
    OWNED PyObject *holder = PyModule_Create(&holder_definition);
    OWNED PyObject *home = holder ? PyModule_GetNameObject(holder) : NULL;
    if (!home)
        return NULL;
    *(struct function **)PyModule_GetState(holder) = function;
    return PyCFunction_NewEx(&function->method, holder, home);
}

static PyObject *define_function(UNUSED PyObject *module, PyObject *args) {
    if (function_count == MOST_FUNCTIONS)
        return PyErr_Format(PyExc_ImportError, "libgpuc has too many functions");
    struct function *function = &functions[function_count];
    PyObject *parameters;
    int is_view, is_variadic, required;
    if (!PyArg_ParseTuple(args, "ssppiO!", &function->name, &function->method.ml_doc, &is_view,
                          &is_variadic, &required, &PyTuple_Type, &parameters))
        return NULL;
    function->is_view = is_view;
    function->is_variadic = is_variadic;
    function->required = (size_t)required;
    function->count = (size_t)PyTuple_Size(parameters);
    if (function->count > MOST_PARAMETERS)
        return PyErr_Format(PyExc_ImportError, "%s() has too many parameters", function->name);
    for (size_t i = 0; i < function->count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(parameters, (Py_ssize_t)i), "si",
                              &function->parameters[i].name, &function->parameters[i].role))
            return NULL;
    function->method.ml_name = function->name;
    function->method.ml_meth = METHOD(call_function);
    function->method.ml_flags = METH_FASTCALL | METH_KEYWORDS;
    function_count++;
    Py_INCREF(args); /* for good, since the strings are its own */
    return python_function(function);
}

PyMethodDef table_functions[] = {
    {"function_table", function_table, METH_NOARGS, NULL},
    {"define_function", define_function, METH_VARARGS, NULL},
    {0},
};
