#include "array.h"

struct types types;
PyObject *support;

void *object_new(PyTypeObject *type, size_t size) {
    PyObject *object = PyObject_Calloc(1, size);
    return object ? PyObject_Init(object, type) : PyErr_NoMemory();
}

void object_free(void *object) {
    PyTypeObject *type = Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *set_array_class(UNUSED PyObject *module, PyObject *subclass) {
    if (!PyType_Check(subclass) || !PyType_IsSubtype((PyTypeObject *)subclass, types.array_base))
        return PyErr_Format(PyExc_TypeError, "%R is not a subclass of ArrayBase", subclass);
    types.array = (PyTypeObject *)Py_NewRef(subclass);
    return Py_NewRef(subclass);
}

static PyMethodDef own_functions[] = {{"set_array_class", set_array_class, METH_O, NULL}, {0}};

static bool add_types(PyObject *module) {
    const struct {
        PyTypeObject **type;
        PyType_Spec *spec;
    } all[] = {
        {&types.array_base, &array_spec},  {&types.buffer, &buffer_spec},
        {&types.compiled, &compiled_spec}, {&types.job, &job_spec},
        {&types.policy, &policy_spec},     {&types.program, &program_spec},
        {&types.value, &value_spec},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        *all[i].type = (PyTypeObject *)PyType_FromSpec(all[i].spec);
        if (!*all[i].type || PyModule_AddType(module, *all[i].type) < 0)
            return false;
    }
    return true;
}

static bool add_functions(PyObject *module) {
    PyMethodDef *lists[] = {own_functions,   session_functions, table_functions,
                            job_functions,   host_functions,    evaluate_functions,
                            names_functions, dlpack_functions,  park_functions};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (PyModule_AddFunctions(module, lists[i]) < 0)
            return false;
    return true;
}

static bool import_modules(void) {
    OWNED PyObject *numpy = PyImport_ImportModule("numpy");
    return numpy && (types.ndarray = (PyTypeObject *)PyObject_GetAttrString(numpy, "ndarray")) &&
           (types.numpy_scalar = (PyTypeObject *)PyObject_GetAttrString(numpy, "generic")) &&
           (support = PyImport_ImportModule("gpuc._support"));
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpuc._core", .m_size = -1};
    OWNED PyObject *module = PyModule_Create(&definition);
    if (!module || !import_modules() || !add_types(module) || !add_functions(module) ||
        PyModule_AddStringConstant(module, "VERSION", GPUC_VERSION) < 0 ||
        PyModule_AddIntConstant(module, "MAX_RANK", GPUC_MAX_RANK) < 0)
        return NULL;
    return TAKE(module);
}
