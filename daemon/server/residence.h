/* Which stored names have their elements in the host's memory. A name is loaded when it is used,
 * and unloaded when the memory is wanted for something else. For the engine thread only. */
#pragma once

#include "daemon/server/names.h"

/* For an edition that has just become a name's current one, and one that has ceased to be. Either
 * may be NULL. */
void residence_replace(struct edition *old, struct edition *next);
