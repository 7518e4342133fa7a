/* An immutable array that clients can name. It exists from the moment its job is submitted, and has
 * a value once that job has ended well. For the engine thread only. */
#pragma once

#include "daemon/memory/allocator.h"
#include "daemon/memory/budget.h"

struct tensor {
    struct promise ready; /* the rest is set once it is */
    int references;
    bool has_handle;       /* one of the references is the client's */
    int stopped_users;     /* 0, except while entangled.c looks for jobs that nobody wants */
    int counted_jobs;      /* likewise, while residence.c looks for jobs to wait for */
    struct budget *budget; /* a reference, or NULL */
    size_t charge;
    struct quota *quotas; /* its maker's, by device, which its copies count towards */
    gpuc_type type;
    int home;                           /* the device that made it */
    struct block *copies[DEVICE_LIMIT]; /* by device: its home's, and any made since */
    struct promise *in_transit;         /* the end of a job that is making a copy, or NULL */
    uint32_t replicas;                  /* a bit for each device whose copy may be evicted */
    struct spare spare;                 /* listed while there is any */
    struct spare *origin;               /* of the name that can load it again, or NULL */
};

_Static_assert(DEVICE_LIMIT <= 32, "`replicas` has a bit for each");

MUST_CHECK gpuc_status tensor_new(struct tensor **tensor);

static inline struct tensor *tensor_ref(struct tensor *tensor) {
    tensor->references++;
    return tensor;
}

void tensor_unref(struct tensor *tensor);
DEFINE_AUTO(struct tensor *, tensor_unref)

/* Settles a pending tensor as equal to a ready one that is in no pool and has only its home. */
void tensor_settle_as(struct tensor *tensor, const struct tensor *equal);
/* A job has used its copy on this device, which may be new. */
void tensor_note_use(struct tensor *tensor, int device);
/* Gives a ready tensor the copies that an equal one has on other devices, but none that a client
 * could write to. */
void tensor_share_copies(struct tensor *tensor, const struct tensor *equal);

/* The elements of a ready tensor whose home is the host. Any thread may read them. */
static inline const void *tensor_on_host(const struct tensor *tensor) {
    return region_address(tensor->copies[tensor->home]->region);
}
