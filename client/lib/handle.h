/* The names that a client gives to what the daemon holds for it. None is used twice, so one that
 * was made before a session ended is known by its number. A tensor or a portal is then lost. A
 * program, a stream or a pool has a *definition*, which a later session is sent when it needs it.
 *
 * Call with the client's mutex held. */
#pragma once

#include "client/lib/client.h"

/* Call after exchange_wait_for_room. Drop it if the daemon never heard of it, and free it if it
 * did.
 */
MUST_CHECK gpuc_status handle_new(gpuc_client *client, uint64_t *handle);
/* Sets `handle`, a field of `message`, to a new name, of which the message is the definition. */
MUST_CHECK gpuc_status handle_announce(gpuc_client *client, Gpuc__Request *message,
                                       uint64_t *handle);
void handle_drop(gpuc_client *client);
void handle_free(gpuc_client *client, uint64_t handle);

/* Needs no mutex. */
static inline bool handle_is_lost(const gpuc_client *client, uint64_t handle) {
    return handle && handle <= client->last_lost_handle;
}

/* Fails with GPUC_LOST if the message uses a tensor or a portal that is. */
MUST_CHECK gpuc_status handles_check(const gpuc_client *client, const Gpuc__Request *message);
/* A Define has no reply, so a request that has failed for want of memory may mean that its program
 * was refused. That is defined again before its next run, and the cached ones make room. */
void handles_note_shortage(gpuc_client *client, uint64_t program);
/* Sends the definitions that the Run needs and this session lacks. */
MUST_CHECK gpuc_status handles_restore(gpuc_client *client, const Gpuc__Run *run);
void handles_done(gpuc_client *client);
