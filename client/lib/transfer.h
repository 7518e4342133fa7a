/* Fills and empties the segments of a remote daemon, in chunks. Call with the client's mutex held,
 * which is released meanwhile. */
#pragma once

#include "client/lib/client.h"

MUST_CHECK gpuc_status transfer_out(gpuc_client *client, const struct session *session,
                                    uint64_t segment, const void *data, size_t size);
MUST_CHECK gpuc_status transfer_in(gpuc_client *client, const struct session *session,
                                   uint64_t segment, void *data, size_t size);
