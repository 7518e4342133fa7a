/* A marker that one user, the owner, leaves in the daemon's memory, and that another, the seeker,
 * looks for. They are two users if the tests run as root, and otherwise two sessions. */
#pragma once

#include "tests/support/processes.h"

/* Repeated, it is a NaN of every floating type, so it also shows in whatever is computed from it.
 */
#define MARKER 0x7ff5
#define OWNER (STRANGER + 1)
/* Of int16, too many to travel inline. */
#define MARKED_ELEMENTS 150001

void write_marker(void *memory, size_t bytes);
/* An int16 input of `g` that holds it. */
gpuc_node marker_array(int64_t elements);
/* Whether memory, aligned to 4, has the marker or a float32 NaN that could have been made from it.
 */
bool has_marker(const void *memory, size_t bytes);

/* Starts a daemon whose device has one slab, and makes `client` the seeker. */
void start_seeking(void);
/* Runs `body` in a process of the owner's, with its own `client`, and then fills the slab with the
 * marker and frees it. */
void leave_marker(void (*body)(void));
/* Only starts that process. */
pid_t fork_owner(void (*body)(void));

/* Whether any memory that this process shares with the daemon has the marker, used or not. */
bool mappings_have_marker(void);
/* Fails unless the seeker has taken memory since the marker was left, and all of it was marked. */
void assert_memory_was_recycled(void);

/* Part of the suite `markers`. */
void markers_in_shared_memory_tests(TCase *tests);
