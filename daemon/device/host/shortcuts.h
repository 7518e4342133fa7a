/* Loops that give the results of kernels/scalar/ with vector instructions that a compiler cannot
 * find for those definitions. Each function returns NULL if it has none. */
#pragma once

#include "daemon/device/host/loops.h"

lane_loop *shortcut_for_op(enum op op, gpuc_dtype dtype);
lane_loop *shortcut_for_cast(gpuc_dtype to, gpuc_dtype from);
