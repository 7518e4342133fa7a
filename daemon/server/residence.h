/* Which stored names have their elements in the host's memory. A name is loaded when it is used,
 * and unloaded when the memory is wanted for something else. For the engine thread only. */
#pragma once

#include "daemon/server/names.h"

/* Sees that the members have tensors. They stay while the edition or any of them has another
 * reference. */
MUST_CHECK gpuc_status residence_load(struct names *names, struct edition *edition);
/* For an edition that has just become a name's current one, and one that has ceased to be. Either
 * may be NULL. */
void residence_replace(struct edition *old, struct edition *next);
