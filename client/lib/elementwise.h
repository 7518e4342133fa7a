/* The table's elementwise ops, with NumPy's treatment of numbers. */
#pragma once

#include "client/lib/graph.h"

/* Takes as many operands as the op has. */
gpuc_node elementwise(gpuc_graph *g, enum op op, const gpuc_node *operands);
