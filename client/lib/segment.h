/* This process's mappings of a session's shared memory, by segment id. The daemon leases the same
 * segments again and again, so each is mapped once and stays mapped until it is retired. Call with
 * the client's mutex held. */
#pragma once

#include "base/table.h"
#include "client/lib/gpuc.h"
#include "proto/wire.h"

#include <stdbool.h>
#include <sys/queue.h>

struct segment {
    struct table_entry entry;
    uint64_t id; /* 0 if it was inherited: it is then in no table, and goes with its last buffer */
    size_t size; /* bytes */
    void *data;  /* MAP_FAILED if it is not mapped */
    int fd;      /* for a forked child to map it again; -1 if descriptors are scarce */
    bool is_exposed; /* it had a buffer at a fork */
    LIST_HEAD(, gpuc_buffer) buffers;
};

/* May take `fd`. A segment that cannot be mapped fails only those who look for it. */
MUST_CHECK gpuc_status segments_add(struct table *segments, const struct wire_segment *announced,
                                    int *fd);
bool segments_contain(const struct table *segments, uint64_t id);
bool segments_could_not_map(const struct table *segments, uint64_t id);
/* Fails unless it has `bytes` that are mapped. */
MUST_CHECK gpuc_status segments_find(const struct table *segments, uint64_t id, size_t bytes,
                                     struct segment **segment);
/* Removes what was announced for a portal, and gives its descriptor, to close. */
MUST_CHECK gpuc_status segments_take_portal(struct table *segments, uint64_t id, size_t *size,
                                            int *fd);
void segments_retire(struct table *segments, uint64_t id);

/* Makes the start of the segment the buffer's data. */
void segment_add_buffer(struct segment *segment, gpuc_buffer *buffer);
void segment_remove_buffer(gpuc_buffer *buffer);

/* Before a fork, marks those that the child will go on seeing. */
void segments_expose(struct table *segments);
/* In the child: buffers become its private memory, at the same addresses. The rest is unmapped. */
void segments_disown(struct table *segments);
