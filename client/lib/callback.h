/* Callbacks, which make a future a chain. The library has no thread to run them in, so they run in
 * a thread that waits for their future or calls gpuc_dispatch, with no lock held. */
#pragma once

#include "client/lib/future.h"

/* Runs those that are due, unless this thread is in a callback already. Call with a reference to
 * the future, and with the client's mutex, which is released meanwhile. */
void callbacks_run(gpuc_future *future);

/* For a forked child, whose parent will run them: drops every callback. Call while there is only
 * one thread, with a reference to the client and without its mutex. */
void callbacks_disown(gpuc_client *client);

/* The future whose callback this thread is in, or NULL. */
const gpuc_future *callback_current(void);
/* Fails in a callback, where the thread that waited might be the one needed to end the wait. */
MUST_CHECK gpuc_status callback_forbid_waiting(void);
