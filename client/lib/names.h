/* What a graph keeps of the names that it reads. */
#pragma once

#include "client/lib/gpuc.h"

/* One version of a name, with a tensor for each member. */
struct snapshot;

/* Frees a graph's list of them. */
void snapshots_free(struct snapshot *newest);
