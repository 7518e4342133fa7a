/* The functions that are gpuctl's own, because they give what gpuc_call cannot: integers of any
 * size, and tuples whose items have names. */
#pragma once

#include "client/gpuctl/value.h"

struct builtin {
    gpuc_function listed;
    outcome (*call)(const struct workspace *space, const struct value *argument,
                    struct value *result);
};

/* In alphabetical order; NULL past the last. */
const struct builtin *builtin_at(size_t position);

/* The names of the items that a function of the library gives, ending with NULL; or NULL. */
const char *const *result_fields(const char *function);
