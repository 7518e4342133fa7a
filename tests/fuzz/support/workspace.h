/* For the targets that call gpuctl's parts: a private daemon, in a process of its own. */
#pragma once

#include "client/gpuctl/input.h"
#include "tests/fuzz/support/input.h"

/* Calls `attempt` with a new graph, and frees all that it allocates. It may refuse the input, but
 * must say why, and the daemon must survive. */
void try_in_workspace(outcome (*attempt)(const struct workspace *space));
