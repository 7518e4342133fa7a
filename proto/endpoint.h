/* Where daemons listen. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <string.h>

#define IPC_SCHEME "ipc://"
#define TCP_SCHEME "tcp://"
#define SIDE_SUFFIX ".side" /* of the side socket's path: see wire.h */
#define ENDPOINT_SYSTEM "ipc:///run/gpuc/gpuc"
#define ENDPOINT_SIZE 256

static inline bool endpoint_is_remote(const char *endpoint) {
    return strncmp(endpoint, TCP_SCHEME, strlen(TCP_SCHEME)) == 0;
}

/* Whether the text is HOST:PORT. An IPv6 address is in brackets. */
bool endpoint_is_address(const char *text);

/* The endpoint of this user's own daemon. Makes its folder, and fails unless only this user can
 * enter it. */
MUST_CHECK gpuc_status endpoint_of_user(char endpoint[ENDPOINT_SIZE]);
