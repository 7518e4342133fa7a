/* What can follow a value: `.attribute` and `[subscript]`. */
#pragma once

#include "client/gpuctl/value.h"

outcome attribute_get(const struct workspace *space, const struct value *object, const char *name,
                      struct value *result);

outcome subscript_get(const struct workspace *space, const struct value *object,
                      const struct value *subscript, struct value *result);
/* object[subscript] = value */
outcome subscript_set(const struct workspace *space, const struct value *object,
                      const struct value *subscript, const struct value *value);
