/* The names that a program can use: its arguments and variables, then constants and dtypes. */
#pragma once

#include "client/gpuctl/value.h"

struct scope {
    void *variables; /* a search.h tree of struct named_value */
};

/* Keeps `name`. */
outcome scope_set(struct scope *scope, const char *name, struct value value);
outcome scope_get(const struct scope *scope, const char *name, struct value *value);
void scope_done(struct scope *scope);
