#include "tests/reference/array.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *label_of(const char *format, ...) {
    enum { LABEL_SIZE = 128 };
    char *text = TEST_NEW(char, LABEL_SIZE);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, LABEL_SIZE, format, arguments);
    va_end(arguments);
    return text;
}

const char *list_label(const char *name, const int64_t *items, int count) {
    for (int i = 0; i < count; i++)
        name = label_of("%s %" PRId64, name, items[i]);
    return name;
}

struct array *array_new(const char *label, gpuc_node node, gpuc_dtype dtype, gpuc_shape shape) {
    gpuc_type type;
    ASSERT_OK(gpuc_graph_status(g));
    ASSERT_OK(gpuc_node_type(g, node, &type));
    REQUIRE(type.dtype == dtype && shape_equal(&type.shape, &shape), "%s is %s%s, not %s%s", label,
            dtypes[type.dtype].name, shape_text(&type.shape).text, dtypes[dtype].name,
            shape_text(&shape).text);
    struct array *x = TEST_NEW(struct array, 1);
    *x = (struct array){node, dtype, shape, shape_size(&shape), .label = label};
    x->at = TEST_NEW(struct element, x->size);
    return x;
}

bool accepts(enum op op, gpuc_dtype dtype) {
    return op_operand_dtype(op, dtype, &(gpuc_dtype){0}) == GPUC_OK;
}

bool is_exact(array x) {
    for (int64_t i = 0; i < x->size; i++)
        if (x->at[i].tolerance != 0)
            return false;
    return true;
}

void coordinates_of(const gpuc_shape *shape, int64_t position, int64_t *coordinates) {
    for (int axis = shape->rank; axis-- > 0; position /= shape->dims[axis])
        coordinates[axis] = position % shape->dims[axis];
}

/* An axis of length 1 takes any coordinate, as broadcasting needs. */
int64_t position_of(const gpuc_shape *shape, const int64_t *coordinates) {
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            position = position * shape->dims[axis] + coordinates[axis];
    return position;
}

struct element broadcast_element(array x, const gpuc_shape *shape, int64_t position) {
    int64_t coordinates[GPUC_MAX_RANK] = {0};
    coordinates_of(shape, position, coordinates);
    return x->at[position_of(&x->shape, coordinates + shape->rank - x->shape.rank)];
}

array input(gpuc_dtype dtype, gpuc_shape shape, const number *values) {
    int64_t size = shape_size(&shape);
    void *bytes = test_alloc(size, dtypes[dtype].size);
    for (int64_t i = 0; i < size; i++)
        number_store(dtype, bytes, i, number_convert(values[i], dtype, dtype));
    struct array *x = array_new("input", gpuc_array(g, dtype, shape, bytes), dtype, shape);
    for (int64_t i = 0; i < size; i++)
        x->at[i].value = number_load(dtype, bytes, i);
    return x;
}

array constant(gpuc_dtype dtype, double value) {
    gpuc_node node = filled(g, dtype, GPUC_NO_AXES, value);
    struct array *x = array_new(label_of("constant %g", value), node, dtype, GPUC_NO_AXES);
    x->at->value = number_convert(value, GPUC_FLOAT64, dtype);
    return x;
}

array iota(int64_t length) {
    struct array *x = array_new("iota", gpuc_iota(g, length), GPUC_INT64, GPUC_SHAPE(length));
    for (int64_t i = 0; i < length; i++)
        x->at[i].value = i;
    return x;
}

struct element converted(struct element element, gpuc_dtype from, gpuc_dtype to) {
    REQUIRE(element.tolerance == 0, "the reference needs exact operands");
    element.value = number_convert(element.value, from, to);
    return element;
}

array in_memory(array x) {
    struct array *y = array_new("stored", stored(x->node), x->dtype, x->shape);
    y->operands[0] = x;
    y->at = x->at;
    return y;
}

array cast(array x, gpuc_dtype dtype) {
    struct array *y = array_new("astype", gpuc_astype(g, x->node, dtype), dtype, x->shape);
    y->operands[0] = x;
    y->is_elementwise = true;
    for (int64_t i = 0; i < y->size; i++)
        y->at[i] = converted(x->at[i], x->dtype, dtype);
    return y;
}

static struct element operand_element(array x, array result, int64_t position, gpuc_dtype dtype) {
    return converted(broadcast_element(x, &result->shape, position), x->dtype, dtype);
}

gpuc_shape common_shape(gpuc_shape a, gpuc_shape b) {
    REQUIRE(shape_broadcast(&a, &b, &a) == GPUC_OK, "%s", error_message());
    return a;
}

/* The operands that the op does not take are NULL. */
static struct array *elementwise_new(enum op op, gpuc_dtype dtype, array a, array b, array c) {
    const array operands[OP_MAX_ARITY] = {a, b, c};
    size_t arity = 0;
    gpuc_argument arguments[OP_MAX_ARITY];
    gpuc_shape shape = GPUC_NO_AXES;
    for (; arity < OP_MAX_ARITY && operands[arity]; arity++) {
        array x = operands[arity];
        arguments[arity] = (gpuc_argument){.value = {GPUC_VALUE_NODE, .node = x->node}};
        shape = common_shape(shape, x->shape);
    }
    struct array *y =
        array_new(ops[op].name, gpuc_call(g, ops[op].name, arguments, arity), dtype, shape);
    memcpy(y->operands, operands, sizeof operands);
    y->is_elementwise = true;
    return y;
}

array apply(enum op op, array a, array b) {
    array second = b ? b : a;
    gpuc_dtype dtype;
    REQUIRE(op_operand_dtype(op, dtype_promote(a->dtype, second->dtype), &dtype) == GPUC_OK, "%s",
            error_message());
    struct array *y = elementwise_new(op, op_result_dtype(op, dtype), a, b, NULL);
    for (int64_t i = 0; i < y->size; i++) {
        struct element left = operand_element(a, y, i, dtype);
        struct element right = operand_element(second, y, i, dtype);
        y->at[i] = scalar_apply(op, dtype, left.value, right.value);
        y->at[i].unsigned_zero |= left.unsigned_zero || right.unsigned_zero;
    }
    return y;
}

array where(array condition, array a, array b) {
    struct array *y = elementwise_new(OP_where, dtype_promote(a->dtype, b->dtype), condition, a, b);
    for (int64_t i = 0; i < y->size; i++) {
        bool chosen = operand_element(condition, y, i, GPUC_BOOL).value != 0;
        y->at[i] = operand_element(chosen ? a : b, y, i, y->dtype);
    }
    return y;
}

array philox(enum op op, array counter_low, array counter_high, array key) {
    REQUIRE(counter_low && counter_high && key, "philox takes three operands");
    struct array *y = elementwise_new(op, GPUC_UINT64, counter_low, counter_high, key);
    const array operands[] = {counter_low, counter_high, key};
    for (int64_t i = 0; i < y->size; i++) {
        uint64_t words[COUNT_OF(operands)];
        for (size_t j = 0; j < COUNT_OF(words); j++)
            words[j] = (uint64_t)creall(operand_element(operands[j], y, i, y->dtype).value);
        y->at[i].value = scalar_philox(op, words[0], words[1], words[2]);
    }
    return y;
}
