#include "client/lib/segment.h"

#include <sys/mman.h>

struct segment {
    struct table_entry entry;
    uint64_t id;
    size_t size; /* bytes */
    void *data;  /* MAP_FAILED if it is not mapped */
};

static struct segment *find(const struct table *segments, uint64_t id) {
    return TABLE_OWNER(table_find(segments, &id, sizeof id), struct segment);
}

static void segment_free(struct segment *segment) {
    if (segment->data != MAP_FAILED)
        munmap(segment->data, segment->size);
    free(segment);
}

gpuc_status segments_add(struct table *segments, const struct wire_segment *announced, int fd) {
    struct segment *segment = malloc(sizeof *segment);
    if (!segment)
        return FAIL_NO_MEMORY();
    /* The daemon has allocated the pages; mapping them in one go is far cheaper than by faults. */
    int flags = MAP_SHARED | MAP_POPULATE;
    *segment = (struct segment){
        .id = announced->id,
        .size = announced->size,
        .data = mmap(NULL, announced->size, PROT_READ | PROT_WRITE, flags, fd, 0),
    };
    gpuc_status status = table_add(segments, &segment->entry, &segment->id, sizeof segment->id);
    if (status != GPUC_OK)
        segment_free(segment);
    return status;
}

bool segments_contain(const struct table *segments, uint64_t id) {
    return find(segments, id) != NULL;
}

gpuc_status segments_find(const struct table *segments, uint64_t id, size_t bytes, void **data) {
    const struct segment *segment = find(segments, id);
    if (!segment || segment->data == MAP_FAILED || segment->size < bytes)
        return FAIL(GPUC_OUT_OF_MEMORY,
                    "cannot map %zu bytes of shared memory: out of address space or descriptors",
                    bytes);
    *data = segment->data;
    return GPUC_OK;
}

void segments_retire(struct table *segments, uint64_t id) {
    struct segment *segment = find(segments, id);
    if (segment) {
        table_remove(segments, &segment->entry);
        segment_free(segment);
    }
}

void segments_done(struct table *segments) {
    while (segments->first)
        segments_retire(segments, CONTAINER_OF(segments->first, struct segment, entry)->id);
}
