/* Builds the Run of a job and sends it. */
#pragma once

#include "client/lib/future.h"

struct run_options {
    const gpuc_policy *policy;
    uint64_t program; /* the graph's handle, or 0 to find it in the client's cache */
    bool never_wait;  /* fail with GPUC_BUSY rather than wait for another job */
    bool explain;
};

/* Checks the policy, and waits for the callbacks of the futures in `after`. Comes before anything
 * is encoded or drawn: those callbacks may use the graph, and a refusal should cost nothing. */
MUST_CHECK gpuc_status run_check(gpuc_client *client, const struct run_options *options);
/* Call after run_check. Fails if an argument or scalar lacks its value. */
MUST_CHECK gpuc_status run_send(gpuc_client *client, const struct encoded_graph *encoded,
                                const struct run_options *options, gpuc_future **future);
