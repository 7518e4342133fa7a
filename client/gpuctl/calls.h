/* Calls from a program to the library's functions, and to the few of builtins.h. */
#pragma once

#include "client/gpuctl/value.h"

/* NULL past the last. */
const gpuc_function *function_at(size_t position);
/* NULL if there is none. */
const gpuc_function *function_find(const char *name);

/* `x.f(a)` is `f(x, a)`, except that a method takes a shape or axes without their parentheses. */
outcome call_function(const struct workspace *space, const char *name, bool is_method,
                      const struct named_value *arguments, size_t count, struct value *result);
