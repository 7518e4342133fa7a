/* Arrays that the daemon holds. */
#pragma once

#include "client/lib/client.h"

struct gpuc_tensor {
    atomic_size_t references;
    gpuc_client *client; /* a reference */
    uint64_t handle;     /* 0 until the job that makes it has been sent */
    gpuc_type type;
};

/* NULL if out of memory. */
gpuc_tensor *tensor_new(gpuc_client *client, const gpuc_type *type);
/* gpuc_tensor_free drops a reference. */
gpuc_tensor *tensor_ref(gpuc_tensor *tensor);
