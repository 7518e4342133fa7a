/* Gives a client whose session is over a new one, with the daemon that now has the same endpoint.
 * No request is ever sent again, so no job can run twice. */
#pragma once

#include "client/lib/client.h"

/* Call with the client's mutex held, which is released meanwhile. If it fails, it may be tried
 * again. */
MUST_CHECK gpuc_status reconnect(gpuc_client *client);
