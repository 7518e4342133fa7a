#include "client/gpuctl/builtins.h"

#include "client/gpuctl/element.h"
#include "client/gpuctl/memory.h"

#include <string.h>

static outcome type_of(const struct workspace *space, const struct value *value, gpuc_type *type) {
    gpuc_node node;
    TRY(value_to_node(space, value, &node));
    return library(gpuc_node_type(space->graph, node, type));
}

/* Of a dtype, its name or an array. */
static outcome dtype_of(const struct workspace *space, const struct value *value,
                        gpuc_dtype *dtype) {
    if (value->kind == VALUE_TEXT)
        return dtype_find(value->text, dtype) ? DONE
                                              : FAIL(MISUSED, "unknown dtype '%s'", value->text);
    gpuc_type type = {.dtype = value->dtype};
    if (value->kind != VALUE_DTYPE)
        TRY(type_of(space, value, &type));
    *dtype = type.dtype;
    return DONE;
}

/* Copies an item for each field. */
static struct value record(const char *const *fields, const struct value *items) {
    struct value tuple = {VALUE_TUPLE, .fields = fields};
    while (fields[tuple.count])
        tuple.count++;
    tuple.items = memcpy(allocate(tuple.count, sizeof *items), items, tuple.count * sizeof *items);
    return tuple;
}

static outcome call_finfo(const struct workspace *space, const struct value *argument,
                          struct value *result) {
    static const char *const fields[] = {"bits",  "eps", "max", "min", "smallest_normal",
                                         "dtype", NULL};
    gpuc_dtype dtype;
    gpuc_float_info info;
    TRY(dtype_of(space, argument, &dtype));
    TRY(library(gpuc_finfo(dtype, &info)));
    *result = record(fields,
                     (struct value[]){INT_VALUE(info.bits), FLOAT_VALUE(info.eps),
                                      FLOAT_VALUE(info.max), FLOAT_VALUE(info.min),
                                      FLOAT_VALUE(info.smallest_normal), DTYPE_VALUE(info.dtype)});
    return DONE;
}

static outcome call_iinfo(const struct workspace *space, const struct value *argument,
                          struct value *result) {
    static const char *const fields[] = {"bits", "max", "min", "dtype", NULL};
    gpuc_dtype dtype;
    gpuc_integer_info info;
    TRY(dtype_of(space, argument, &dtype));
    TRY(library(gpuc_iinfo(dtype, &info)));
    *result = record(fields, (struct value[]){INT_VALUE(info.bits), INT_VALUE(info.max),
                                              INT_VALUE(info.min), DTYPE_VALUE(dtype)});
    return DONE;
}

static outcome call_len(const struct workspace *space, const struct value *argument,
                        struct value *result) {
    if (value_has_items(argument)) {
        *result = INT_VALUE(argument->count);
        return DONE;
    }
    gpuc_type type;
    TRY(type_of(space, argument, &type));
    if (type.shape.rank == 0)
        return FAIL(FAILED, "a number, or an array of no axes, has no length");
    *result = INT_VALUE(type.shape.dims[0]);
    return DONE;
}

const struct builtin *builtin_at(size_t position) {
    static const struct builtin builtins[] = {
        {{"finfo", "type", "(bits, eps, max, min, smallest_normal, dtype) of a float type.",
          GPUC_NEW_ARRAY},
         call_finfo},
        {{"iinfo", "type", "(bits, max, min, dtype) of an integer type.", GPUC_NEW_ARRAY},
         call_iinfo},
        {{"len", "x", "The length of the first axis, or of a tuple.", GPUC_NEW_ARRAY}, call_len},
    };
    return position < COUNT_OF(builtins) ? &builtins[position] : NULL;
}

const char *const *result_fields(const char *function) {
    static const struct {
        const char *function, *fields[5];
    } rows[] = {
        {"top_k", {"values", "indices"}},
        {"unique_all", {"values", "indices", "inverse_indices", "counts"}},
        {"unique_counts", {"values", "counts"}},
        {"unique_inverse", {"values", "inverse_indices"}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].function, function) == 0)
            return rows[i].fields;
    return NULL;
}
