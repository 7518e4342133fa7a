/* ArrayBase: the operators and attributes that must be quick. gpuc.Array adds the methods. */
#include "array.h"

#include <structmember.h>

/* ---- Operators ---- */

struct operation {
    const char *name;
    const struct function *function; /* found at the first use */
};

static bool is_operand(PyObject *object) {
    return is_array(object) || is_number(object) || is_numpy(object) || PyList_Check(object) ||
           PyTuple_Check(object) || PyLong_Check(object) || PyFloat_Check(object);
}

/* `b` is NULL for a unary operator. */
static Value *apply(struct operation *op, PyObject *a, PyObject *b) {
    if (!op->function && !(op->function = function_named(op->name)))
        return NULL;
    OWNED PyObject *first = freeze(a, ROLE_OPERAND);
    if (!first || !b)
        return first ? RECORD(op->function, first) : NULL;
    OWNED PyObject *second = freeze(b, ROLE_OPERAND);
    return second ? RECORD(op->function, first, second) : NULL;
}

/* `[x] * n` for a traced number is the list's business, which then asks for n's value. */
static bool is_repetition(PyObject *sequence, PyObject *count) {
    return is_array(count) && ((Array *)count)->value->is_weak &&
           (PyList_Check(sequence) || PyTuple_Check(sequence));
}

static PyObject *binary(struct operation *op, PyObject *a, PyObject *b) {
    if (!is_operand(a) || !is_operand(b) || is_repetition(a, b) || is_repetition(b, a))
        return NEW_REF(Py_NotImplemented);
    return array_new(apply(op, a, b));
}

/* NumPy's "same_kind" casting. */
static bool is_castable(gpuc_dtype from, gpuc_dtype to) {
    unsigned kind = GPUC_KIND_BOOL;
    while (!gpuc_isdtype(from, kind))
        kind <<= 1;
    return gpuc_isdtype(to, ~(kind - 1));
}

static PyObject *in_place(struct operation *op, PyObject *self, PyObject *other) {
    Array *array = (Array *)self;
    if (!is_operand(other) || array->value->is_weak) /* a number is not changed but replaced */
        return NEW_REF(Py_NotImplemented);
    OWNED Value *result = apply(op, self, other);
    if (!result)
        return NULL;
    const gpuc_type *type = &array->value->type;
    if (!is_castable(result->type.dtype, type->dtype))
        return PyErr_Format(PyExc_TypeError, "%s in place gives %s, which cannot be stored in %s",
                            op->name, gpuc_dtype_name(result->type.dtype),
                            gpuc_dtype_name(type->dtype));
    if (!result->is_traced && !type_equal(&(gpuc_type){type->dtype, result->type.shape}, type)) {
        OWNED PyObject *given = shape_object(&result->type.shape);
        OWNED PyObject *wanted = given ? shape_object(&type->shape) : NULL;
        return wanted ? PyErr_Format(PyExc_ValueError, "%s in place gives shape %R, not %R",
                                     op->name, given, wanted)
                      : NULL;
    }
    return array_write(array, OBJECT(result)) ? NEW_REF(self) : NULL;
}

#define UNARY_OPERATORS(X)                                                                         \
    X(negative, negative) X(positive, positive) X(absolute, abs) X(invert, bitwise_invert)
#define BINARY_OPERATORS(X)                                                                        \
    X(add, add)                                                                                    \
    X(subtract, subtract)                                                                          \
    X(multiply, multiply)                                                                          \
    X(true_divide, divide)                                                                         \
    X(floor_divide, floor_divide)                                                                  \
    X(remainder, remainder)                                                                        \
    X(matrix_multiply, matmul)                                                                     \
    X(and, bitwise_and)                                                                            \
    X(or, bitwise_or)                                                                              \
    X(xor, bitwise_xor) X(lshift, bitwise_left_shift) X(rshift, bitwise_right_shift)

#define DEFINE_UNARY(slot, function)                                                               \
    static PyObject *array_##slot(PyObject *a) {                                                   \
        static struct operation op = {.name = #function};                                          \
        return array_new(apply(&op, a, NULL));                                                     \
    }
#define DEFINE_BINARY(slot, function)                                                              \
    static struct operation slot##_operator = {.name = #function};                                 \
    static PyObject *array_##slot(PyObject *a, PyObject *b) {                                      \
        return binary(&slot##_operator, a, b);                                                     \
    }                                                                                              \
    static PyObject *array_inplace_##slot(PyObject *a, PyObject *b) {                              \
        return in_place(&slot##_operator, a, b);                                                   \
    }

UNARY_OPERATORS(DEFINE_UNARY)
BINARY_OPERATORS(DEFINE_BINARY)
DEFINE_BINARY(pow, pow)

static PyObject *array_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? array_pow(a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *array_inplace_power(PyObject *a, PyObject *b, UNUSED PyObject *modulus) {
    return array_inplace_pow(a, b);
}

static PyObject *array_compare(PyObject *a, PyObject *b, int comparison) {
    static struct operation operators[] = {
        [Py_LT] = {.name = "less"},    [Py_LE] = {.name = "less_equal"},
        [Py_EQ] = {.name = "equal"},   [Py_NE] = {.name = "not_equal"},
        [Py_GT] = {.name = "greater"}, [Py_GE] = {.name = "greater_equal"},
    };
    return binary(&operators[comparison], a, b);
}

/* ---- Attributes ---- */

static PyObject *get_shape(PyObject *self, UNUSED void *closure) {
    gpuc_shape shape;
    return value_shape(((Array *)self)->value, &shape) ? shape_object(&shape) : NULL;
}

static PyObject *get_ndim(PyObject *self, UNUSED void *closure) {
    return PyLong_FromLong(((Array *)self)->value->type.shape.rank);
}

static PyObject *get_dtype(PyObject *self, UNUSED void *closure) {
    return dtype_object(((Array *)self)->value->type.dtype);
}

static PyObject *get_base(PyObject *self, UNUSED void *closure) {
    return Py_NewRef(((Array *)self)->base ? OBJECT(((Array *)self)->base) : Py_None);
}

static PyObject *get_device(PyObject *self, UNUSED void *closure) {
    PyObject *device = ((Array *)self)->value->device;
    return Py_NewRef(device ? device : Py_None);
}

static PyObject *get_is_traced(PyObject *self, UNUSED void *closure) {
    const Array *array = (Array *)self;
    return PyBool_FromLong(array->value->is_traced ||
                           (array->base && array->base->value->is_traced));
}

static PyObject *get_is_number(PyObject *self, UNUSED void *closure) {
    return PyBool_FromLong(((Array *)self)->value->is_weak);
}

static PyObject *get_parked(PyObject *self, UNUSED void *closure) {
    return Py_NewRef(((Array *)self)->parked ? ((Array *)self)->parked : Py_None);
}

static PyObject *copy_to_host(Array *array) {
    if (array->parked && !trace_current()) /* a trace must learn what it depends on */
        return PyObject_CallMethod(array->parked, "copy", NULL);
    OWNED Value *value = array_value(array);
    return value ? value_to_host(value, false) : NULL;
}

static PyObject *to_numpy(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"dtype", "copy", NULL};
    PyObject *dtype = Py_None, *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:__array__", keywords, &dtype, &copy))
        return NULL;
    if (copy == Py_False)
        return PyErr_Format(PyExc_ValueError, "a gpuc array cannot reach NumPy without a copy");
    OWNED PyObject *array = copy_to_host((Array *)self);
    if (!array || dtype == Py_None)
        return TAKE(array);
    return PyObject_CallMethod(array, "astype", "OssOO", dtype, "C", "unsafe", Py_True, Py_False);
}

static void array_dealloc(PyObject *self) {
    Array *array = (Array *)self;
    PyTypeObject *type = Py_TYPE(self);
    if (array->weak_references)
        PyObject_ClearWeakRefs(self);
    Py_XDECREF(OBJECT(array->value));
    Py_XDECREF(OBJECT(array->base));
    Py_XDECREF(array->path);
    Py_XDECREF(array->parked);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The length of each axis.", NULL},
    {"ndim", get_ndim, NULL, "The number of axes.", NULL},
    {"dtype", get_dtype, NULL, "The type of the elements, as a NumPy dtype.", NULL},
    {"base", get_base, NULL, "The array that this is a view of, or None.", NULL},
    {"_device", get_device, NULL, NULL, NULL},
    {"_is_number", get_is_number, NULL, NULL, NULL},
    {"_parked", get_parked, NULL, NULL, NULL},
    {"_is_traced", get_is_traced, NULL, NULL, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"__array__", METHOD(to_numpy), METH_VARARGS | METH_KEYWORDS,
     "__array__($self, /, dtype=None, copy=None)\n--\n\nEvaluates, and copies to a NumPy array."},
    {0},
};

static PyMemberDef members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Array, weak_references), READONLY, NULL},
    {0},
};

#define UNARY_SLOT(slot, function) {Py_nb_##slot, array_##slot},
#define BINARY_SLOTS(slot, function)                                                               \
    {Py_nb_##slot, array_##slot}, {Py_nb_inplace_##slot, array_inplace_##slot},

static PyType_Slot slots[] = {
    {Py_tp_dealloc, array_dealloc},
    {Py_tp_getset, attributes},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_richcompare, array_compare},
    {Py_mp_subscript, array_subscript},
    {Py_mp_ass_subscript, array_assign_subscript},
    {Py_nb_power, array_power},
    {Py_nb_inplace_power, array_inplace_power},
    UNARY_OPERATORS(UNARY_SLOT) BINARY_OPERATORS(BINARY_SLOTS){0},
};

PyType_Spec array_spec = {"gpuc._core.ArrayBase", sizeof(Array), 0,
                          INTERNAL_TYPE | Py_TPFLAGS_BASETYPE, slots};
