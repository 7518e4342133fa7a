/* Policies, and the streams and pools that they name. */
#pragma once

#include "client/lib/client.h"

/* A stream or a pool: all that the library knows of either is its name in the session. */
struct resource {
    atomic_size_t references;
    gpuc_client *client; /* a reference */
    uint64_t handle;
};

struct gpuc_stream {
    struct resource resource;
};

struct gpuc_pool {
    struct resource resource;
};

MUST_CHECK gpuc_status policy_check(const gpuc_policy *policy, const gpuc_client *client);

/* A copy that owns what it points to, and so lacks `after`. */
MUST_CHECK gpuc_status policy_copy(const gpuc_policy *policy, gpuc_policy *copy);
void policy_done(gpuc_policy *copy);

/* Sets the fields of a Run that a checked policy decides, but for `after`. The Run borrows. */
void policy_apply(const gpuc_policy *policy, Gpuc__Run *run);
