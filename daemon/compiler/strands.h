/* strands.c: which steps of a plan may run side by side. */
#pragma once

#include "daemon/compiler/passes.h"

/* Sets the `strand` of each step, before scratch is placed. All are 0 unless more strands would
 * pay. */
void choose_strands(struct compiler *c);
bool has_strands(const struct plan *plan);
/* Sets the plan's `awaited` if its strands still pay, now that some buffers share memory. */
void order_strands(struct compiler *c);
