/* Arrays that can be assigned to, over a library whose arrays cannot. An array and its views share
 * a storage, whose contents an assignment replaces; a view is made again from them when it is read.
 */
#pragma once

#include "client/gpuctl/operators.h"

struct storage {
    gpuc_node contents; /* of a list, invalid until it is used as an array */
    bool is_written;
};

/* `value` as it is kept under a name or in a tuple. A list can then be assigned to, and a view that
 * NumPy would have copied no longer writes through. */
struct value value_kept(struct value value);
/* The array that a list became when it was assigned to; any other value as it is. */
struct value value_now(struct value value);

/* Like value_to_node, but gives an array value that shares the storage of `value`. */
outcome value_to_array(const struct workspace *space, const struct value *value,
                       struct value *array);
/* What a builder made of `array`, which came from value_to_array. */
outcome array_derive(const struct workspace *space, const struct value *array, gpuc_node node,
                     gpuc_aliasing aliasing, struct value *result);

outcome check_assignable(const struct value *target);
/* target[...] = values */
outcome array_assign(const struct workspace *space, const struct value *target, gpuc_node values);
/* `operands[0] += operands[1]` and its like. With a `renamed` to take it, a result that the target
 * cannot hold is not an error, unless the target is a view. */
outcome array_update(const struct workspace *space, const struct operation *operation,
                     const struct value operands[2], struct value *renamed);
