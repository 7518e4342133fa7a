#include "client/gpuctl/scope.h"

#include "client/gpuctl/calls.h"
#include "client/gpuctl/element.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/spelling.h"
#include "client/gpuctl/storage.h"

#include <math.h>
#include <search.h>
#include <string.h>

static const struct named_value constants[] = {
    {"True", {VALUE_BOOL, .integer = 1}},     {"False", {VALUE_BOOL, .integer = 0}},
    {"None", {.kind = VALUE_NONE}},           {"newaxis", {.kind = VALUE_NONE}},
    {"pi", {VALUE_FLOAT, .real = M_PI}},      {"e", {VALUE_FLOAT, .real = M_E}},
    {"inf", {VALUE_FLOAT, .real = INFINITY}}, {"nan", {VALUE_FLOAT, .real = NAN}},
};

static int compare_names(const void *a, const void *b) {
    return strcmp(((const struct named_value *)a)->name, ((const struct named_value *)b)->name);
}

outcome scope_set(struct scope *scope, const char *name, struct value value) {
    struct named_value *variable = allocate(1, sizeof *variable);
    *variable = (struct named_value){name, value_kept(value)};
    struct named_value **slot = tsearch(variable, &scope->variables, compare_names);
    if (!slot)
        return FAIL(FAILED, "out of memory");
    *slot = variable;
    return DONE;
}

static void consider_variable(const void *slot, VISIT visit UNUSED, void *spelling) {
    spelling_consider(spelling, (*(struct named_value *const *)slot)->name);
}

static outcome unknown_name(const struct scope *scope, const char *name) {
    if (function_find(name))
        return FAIL(MISUSED, "'%s' is a function; write %s(...)", name, name);
    if (strcmp(name, "np") == 0 || strcmp(name, "numpy") == 0 || strcmp(name, "xp") == 0)
        return FAIL(MISUSED, "unknown name '%s'; functions and constants need no prefix", name);
    struct spelling spelling = {.typed = name};
    twalk_r(scope->variables, consider_variable, &spelling);
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        spelling_consider(&spelling, constants[i].name);
    for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++)
        spelling_consider(&spelling, gpuc_dtype_name(dtype));
    return FAIL(MISUSED, "unknown name '%s'%s", name,
                spelling_advice(&spelling, format_text("; pass it as %s=FILE", name)));
}

outcome scope_get(const struct scope *scope, const char *name, struct value *value) {
    struct named_value key = {.name = name};
    struct named_value **slot = tfind(&key, &scope->variables, compare_names);
    size_t count = COUNT_OF(constants);
    const struct named_value *found =
        slot ? *slot : lfind(&key, constants, &count, sizeof key, compare_names);
    if (found) {
        *value = found->value;
        return DONE;
    }
    *value = (struct value){.kind = VALUE_DTYPE};
    return dtype_find(name, &value->dtype) ? DONE : unknown_name(scope, name);
}

static void keep(void *variable UNUSED) {
}

void scope_done(struct scope *scope) {
    tdestroy(scope->variables, keep);
}
