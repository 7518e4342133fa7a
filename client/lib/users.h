/* Users and groups, which people name and the daemon knows only by number. Text is in `arena`. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* "@alice/bert" as "@1000/bert", and any other name as it is. */
MUST_CHECK gpuc_status name_for_daemon(const char *name, struct arena *arena, char **spelled);
/* The reverse, as far as the user has a name. NULL if out of memory. */
const char *name_for_people(const char *name, struct arena *arena);

/* A group's name, or its number in digits. */
MUST_CHECK gpuc_status group_number(const char *group, uint32_t *number);
/* NULL if out of memory. */
const char *group_name(uint32_t number, struct arena *arena);
