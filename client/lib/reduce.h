/* The table's reductions. */
#pragma once

#include "client/lib/view.h"

gpuc_node reduce(gpuc_graph *g, enum op op, gpuc_node x, const gpuc_axes *axes, bool keepdims);
/* The same for axes that have been resolved, which the result lacks. */
gpuc_node reduce_set(gpuc_graph *g, enum op op, gpuc_node x, axis_set axes);
