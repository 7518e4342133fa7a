/* Calls from a program to the library's functions. gpuctl knows none of them by itself. */
#pragma once

#include "client/gpuctl/value.h"

/* NULL if the library has no such function. */
const gpuc_function *function_find(const char *name);

/* `x.f(a)` is `f(x, a)`, except that a method takes a shape or axes without their parentheses. */
outcome call_function(const struct workspace *space, const char *name, bool is_method,
                      const struct named_value *arguments, size_t count, struct value *result);
