#include "value.h"

void walk_done(struct walk *walk) {
    for (size_t i = 0; i < walk->count; i++)
        Py_DECREF(walk->values[i]);
    free(walk->values);
    *walk = (struct walk){0};
}

void walk_add(struct walk *walk, Value *value) {
    if (!walk->number)
        walk->number = next_number();
    if (value->walk == walk->number)
        return;
    if (walk->count == walk->capacity) {
        size_t capacity = walk->capacity ? 2 * walk->capacity : 64;
        Value **values = reallocarray(walk->values, capacity, sizeof *values);
        walk->is_short |= !values;
        if (!values)
            return;
        walk->values = values;
        walk->capacity = capacity;
    }
    value->walk = walk->number;
    value->readers = 1; /* the walk itself */
    walk->values[walk->count++] = NEW_REF(value);
}

static void add_operand(Value *operand, void *walk) {
    walk_add(walk, operand);
    operand->readers++;
}

static int compare_numbers(const void *a, const void *b) {
    uint64_t first = (*(Value *const *)a)->number, second = (*(Value *const *)b)->number;
    return (first > second) - (first < second);
}

bool walk_complete(struct walk *walk, bool with_siblings) {
    for (size_t i = 0; i < walk->count; i++) {
        Value *value = walk->values[i];
        if (!value_is_lazy(value))
            continue;
        visit_operands(value->arguments, value->count, add_operand, walk);
        if (with_siblings)
            walk_add(walk, value->next);
    }
    if (walk->is_short)
        return PyErr_NoMemory();
    if (walk->count > 1)
        qsort(walk->values, walk->count, sizeof *walk->values, compare_numbers);
    return true;
}

bool walk_is_held(const Value *value) {
    return Py_REFCNT(OBJECT(value)) > value->readers;
}

static void note_operand(UNUSED Value *operand, void *found) {
    *(bool *)found = true;
}

bool value_is_cheap(const Value *value) {
    bool has_operands = false;
    visit_operands(value->arguments, value->count, note_operand, &has_operands);
    return value->function->is_view || (!has_operands && !value_draws(value));
}
