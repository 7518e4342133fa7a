/* This process's mappings of a session's shared memory, by segment id. The daemon leases the same
 * segments again and again, so each is mapped once and stays mapped until it is retired. */
#pragma once

#include "base/table.h"
#include "proto/wire.h"

#include <stdbool.h>

/* Borrows `fd`. A segment that cannot be mapped fails only those who look for it. */
MUST_CHECK gpuc_status segments_add(struct table *segments, const struct wire_segment *announced,
                                    int fd);
bool segments_contain(const struct table *segments, uint64_t id);
/* Where the first `bytes` of a segment are. */
MUST_CHECK gpuc_status segments_find(const struct table *segments, uint64_t id, size_t bytes,
                                     void **data);
void segments_retire(struct table *segments, uint64_t id);
void segments_done(struct table *segments);
