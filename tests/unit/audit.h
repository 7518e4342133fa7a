/* Checks, without running it, that a plan cannot fault. */
#pragma once

#include "daemon/compiler/plan.h"

/* Fails the test unless every access stays in its buffer, every buffer is written before it is
 * read, and scratch buffers that are in use together lie apart. */
void audit_plan(const struct plan *plan, const struct target *target);
