/* Nodes that run at most once. A group of them is a job of its own, rather than extra outputs of
 * the first job to need it, so that its other users cannot inherit that job's failure or
 * cancellation. */
#pragma once

#include "client/lib/run.h"

/* Sends the groups that the outputs need, each after those that it needs. The outputs and options
 * must have been checked. */
MUST_CHECK gpuc_status once_send_needed(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                                        const struct run_options *options);
