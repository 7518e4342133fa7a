/* Arrays in this process's memory. A remote client's are private, and reach the daemon through a
 * *stand-in*: a buffer that has a segment there, and no data here. */
#pragma once

#include "client/lib/exchange.h"

#include <stdalign.h>

struct gpuc_buffer {
    atomic_size_t references;
    gpuc_client *client; /* a reference */
    gpuc_type type;
    size_t bytes;
    uint64_t segment; /* leased for the life of the buffer, or 0, as it is in a forked child */
    struct session *session;      /* in which it was leased, or NULL */
    struct segment *mapping;      /* that holds `data`, or NULL */
    LIST_ENTRY(gpuc_buffer) link; /* among the mapping's */
    uint32_t generation;          /* the client's, when it was made */
    gpuc_buffer *stand_in; /* a reference, once a sealed buffer has been sent; under the mutex */
    bool sealed;           /* never written again, so the segment may become a tensor */
    void *data;            /* in the mapping, or else `own` */
    alignas(max_align_t) char own[];
};

/* gpuc_buffer_free drops a reference. */
gpuc_buffer *buffer_ref(gpuc_buffer *buffer);
DEFINE_AUTO(gpuc_buffer *, gpuc_buffer_free)

/* Whether the daemon knows its segment, which it does not once that session is over. */
bool buffer_is_leased(const gpuc_buffer *buffer);
/* Just before such a segment is named in a request, with the client's mutex held. */
MUST_CHECK gpuc_status buffer_check_lease(const gpuc_buffer *buffer);

/* A sealed copy of `data`. */
MUST_CHECK gpuc_status buffer_copy(gpuc_client *client, const gpuc_type *type, const void *data,
                                   gpuc_buffer **copy);
/* The largest argument that travels in its request. A segment costs a remote client round trips. */
static inline size_t buffer_most_inline(const gpuc_client *client) {
    return client->address.is_remote ? 4 * WIRE_INLINE_BYTES : WIRE_INLINE_BYTES;
}

/* A sealed copy in a segment, however small. */
MUST_CHECK gpuc_status buffer_share(gpuc_client *client, const gpuc_type *type, const void *data,
                                    gpuc_buffer **copy);
/* The same of a buffer, which is copied only once in a session if it is sealed, and is either
 * remote or of an earlier session. */
MUST_CHECK gpuc_status buffer_share_again(gpuc_client *client, gpuc_buffer *buffer,
                                          gpuc_buffer **copy);
/* An unsealed copy, in this process's own memory. */
MUST_CHECK gpuc_status buffer_from_place(gpuc_client *client, const gpuc_type *type,
                                         const void *place, gpuc_buffer **buffer);
/* Copies the segment of a value in a remote daemon's reply, and ends the lease. Call with the
 * client's mutex held. */
MUST_CHECK gpuc_status value_fetch(const struct request *request, Gpuc__Value *value, void *data,
                                   size_t bytes);
/* Takes over the value's lease, if it has one. Call with the client's mutex held. */
MUST_CHECK gpuc_status buffer_from_value(const struct request *request, const gpuc_type *type,
                                         Gpuc__Value *value, gpuc_buffer **buffer);
