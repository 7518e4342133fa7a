#include "array.h"

static bool is_named_tuple(PyObject *object) {
    return PyTuple_Check(object) && PyObject_HasAttrString(object, "_make");
}

bool is_branch(PyObject *object) {
    return PyTuple_CheckExact(object) || PyList_CheckExact(object) || PyDict_Check(object) ||
           is_named_tuple(object);
}

/* A subclass, such as OrderedDict, becomes a plain dict. */
static PyObject *map_dict(PyObject *tree, leaf_mapper *map, void *context) {
    OWNED PyObject *mapped = PyDict_New();
    PyObject *key, *item;
    for (Py_ssize_t position = 0; mapped && PyDict_Next(tree, &position, &key, &item);) {
        OWNED PyObject *held_key = Py_NewRef(key), *held_item = Py_NewRef(item);
        OWNED PyObject *made = tree_map(held_item, map, context);
        if (!made || PyDict_SetItem(mapped, held_key, made) < 0)
            return NULL;
    }
    return TAKE(mapped);
}

static PyObject *map_sequence(PyObject *tree, leaf_mapper *map, void *context) {
    OWNED PyObject *items = PySequence_Tuple(tree);
    OWNED PyObject *mapped = items ? PyTuple_New(PyTuple_Size(items)) : NULL;
    for (Py_ssize_t i = 0; mapped && i < PyTuple_Size(items); i++) {
        PyObject *made = tree_map(PyTuple_GetItem(items, i), map, context);
        if (!made)
            return NULL;
        PyTuple_SetItem(mapped, i, made);
    }
    if (!mapped || PyTuple_CheckExact(tree))
        return TAKE(mapped);
    return PyList_Check(tree) ? PySequence_List(mapped)
                              : PyObject_CallMethod(tree, "_make", "(O)", mapped);
}

PyObject *tree_map(PyObject *tree, leaf_mapper *map, void *context) {
    if (is_array(tree) || !is_branch(tree))
        return map(tree, context);
    if (Py_EnterRecursiveCall(" while walking nested arrays"))
        return NULL;
    PyObject *mapped =
        PyDict_Check(tree) ? map_dict(tree, map, context) : map_sequence(tree, map, context);
    Py_LeaveRecursiveCall();
    return mapped;
}
