/* Cutting a lazy loop, so that it runs in bounded memory. */
#include "value.h"

/* A value that is cheap to store. One between two reductions may be far too large to. */
#define MODEST_BYTES (16 * MIB)

/* The estimate counts inputs that are held anyway, so this counts exactly. One large input is no
 * reason to give up fusion. */
static bool weigh(Value *value, size_t *burden) {
    AUTO_WALK walk = {0};
    walk_add(&walk, value);
    if (!walk_complete(&walk, false))
        return false;
    size_t largest = 0;
    for (size_t i = 0; i < walk.count; i++) {
        const Value *part = walk.values[i];
        size_t bytes = value_is_lazy(part)  ? RECIPE_BURDEN
                       : walk_is_held(part) ? 0
                                            : type_bytes(&part->type);
        *burden += bytes;
        largest = (size_t)max64((int64_t)largest, (int64_t)bytes);
    }
    *burden -= largest;
    return true;
}

bool flush(Value *value) {
    if (evaluate(&value, 1, GPUC_KEEP))
        return true;
    if (!PyErr_ExceptionMatches(PyExc_IndexError))
        return false;
    OWNED PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    SET_REF(value->failure, PyObject_Str(error));
    if (value->failure && value_is_lazy(value))
        value_drop_recipe(value);
    return value->failure;
}

bool flush_if_due(Value *value) {
    if (!value_is_lazy(value) || !flush_may_be_due(value->depth, value->burden))
        return true;
    size_t bytes = type_bytes(&value->type);
    bool is_modest = !value->function->is_view && bytes <= MODEST_BYTES;
    if (value->depth >= (is_modest ? FLUSH_DEPTH : 2 * FLUSH_DEPTH))
        return flush(value);
    if (value->burden < FLUSH_BURDEN)
        return true;
    size_t burden = value->burden = 0;
    return weigh(value, &burden) && (burden < FLUSH_BURDEN / 2 || burden < bytes || flush(value));
}
