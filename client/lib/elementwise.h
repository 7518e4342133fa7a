/* The table's elementwise ops, with NumPy's treatment of numbers. */
#pragma once

#include "client/lib/graph.h"

/* Reads as many operands as the op takes. */
gpuc_node elementwise(gpuc_graph *g, enum op op, const gpuc_node operands[OP_MAX_ARITY]);
