/* Where daemons listen by default. */
#pragma once

#include "base/error.h"

#define ENDPOINT_SYSTEM "ipc:///run/gpuc/gpuc"
#define ENDPOINT_SIZE 256

/* The endpoint of this user's own daemon. Makes its folder, and fails unless only this user can
 * enter it. */
MUST_CHECK gpuc_status endpoint_of_user(char endpoint[ENDPOINT_SIZE]);
