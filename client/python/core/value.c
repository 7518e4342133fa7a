#include "value.h"

uint64_t next_number(void) {
    static uint64_t last;
    return ++last;
}

size_t type_bytes(const gpuc_type *type) {
    size_t bytes = gpuc_dtype_size(type->dtype);
    for (int axis = 0; axis < type->shape.rank; axis++)
        bytes *= (size_t)type->shape.dims[axis];
    return bytes;
}

bool type_equal(const gpuc_type *a, const gpuc_type *b) {
    return a->dtype == b->dtype && a->shape.rank == b->shape.rank &&
           memcmp(a->shape.dims, b->shape.dims, (size_t)a->shape.rank * sizeof(int64_t)) == 0;
}

Value *value_new(const gpuc_type *type, PyObject *device, size_t argument_count) {
    Value *value =
        object_new(types.value, sizeof *value + argument_count * sizeof *value->arguments);
    if (!value)
        return NULL;
    value->type = *type;
    value->number = next_number();
    value->device = device;
    value->item = -1;
    value->previous = value->next = value;
    return value;
}

Value *value_from_tensor(gpuc_tensor *tensor, PyObject *device) {
    Value *value = value_new(gpuc_tensor_type(tensor), device, 0);
    if (!value) {
        gpuc_tensor_free(tensor);
        return NULL;
    }
    value->tensor = tensor;
    value->burden = type_bytes(&value->type);
    return value;
}

static void leave_ring(Value *value) {
    value->previous->next = value->next;
    value->next->previous = value->previous;
    value->previous = value->next = value;
}

void value_drop_recipe(Value *value) {
    leave_ring(value);
    value->function = NULL;
    value->depth = 0;
    while (value->count > 0)
        Py_DECREF(value->arguments[--value->count].object);
    Py_CLEAR(value->policy);
}

/* Recipes form chains of any length, so the values that die with this one queue up and are freed by
 * the outermost call. */
static void value_dealloc(PyObject *self) {
    static Value *queue;
    static bool is_freeing;
    Value *value = (Value *)self;
    leave_ring(value);
    value->next = queue;
    queue = value;
    if (is_freeing)
        return;
    is_freeing = true;
    while ((value = queue)) {
        queue = value->next;
        value->next = value;
        value_drop_recipe(value);
        gpuc_tensor_free(value->tensor);
        gpuc_buffer_free(value->buffer);
        Py_XDECREF(OBJECT(value->job));
        Py_XDECREF(value->failure);
        object_free(value);
    }
    is_freeing = false;
}

PyType_Spec value_spec = {"gpuc._core.Value", sizeof(Value), 0, INTERNAL_TYPE,
                          (PyType_Slot[]){{Py_tp_dealloc, value_dealloc}, {0}}};
