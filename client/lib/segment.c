#include "client/lib/segment.h"

#include "client/lib/buffer.h"

#include <string.h>
#include <sys/mman.h>

#define READ_AND_WRITE (PROT_READ | PROT_WRITE)

static struct segment *find(const struct table *segments, uint64_t id) {
    return TABLE_OWNER(table_find(segments, &id, sizeof id), struct segment);
}

static void segment_free(struct segment *segment) {
    if (segment->data != MAP_FAILED)
        munmap(segment->data, segment->size);
    close_at_scope_end(&segment->fd);
    free(segment);
}

gpuc_status segments_add(struct table *segments, const struct wire_segment *announced, int *fd) {
    struct segment *segment = malloc(sizeof *segment);
    if (!segment)
        return FAIL_NO_MEMORY();
    /* The daemon has allocated the pages; mapping them in one go is far cheaper than by faults. */
    void *data = announced->is_portal ? MAP_FAILED
                                      : mmap(NULL, announced->size, READ_AND_WRITE,
                                             MAP_SHARED | MAP_POPULATE, *fd, 0);
    *segment = (struct segment){
        .id = announced->id,
        .size = announced->size,
        .data = data,
        .fd = announced->is_portal || wire_may_keep_descriptor(table_count(segments)) ? take_fd(fd)
                                                                                      : -1,
    };
    gpuc_status status = table_add(segments, &segment->entry, &segment->id, sizeof segment->id);
    if (status != GPUC_OK)
        segment_free(segment);
    return status;
}

bool segments_contain(const struct table *segments, uint64_t id) {
    return find(segments, id) != NULL;
}

bool segments_could_not_map(const struct table *segments, uint64_t id) {
    const struct segment *segment = find(segments, id);
    return segment && segment->data == MAP_FAILED;
}

gpuc_status segments_find(const struct table *segments, uint64_t id, size_t bytes,
                          struct segment **out) {
    struct segment *segment = find(segments, id);
    if (!segment || segment->data == MAP_FAILED || segment->size < bytes)
        return FAIL(GPUC_OUT_OF_MEMORY,
                    "cannot map %zu bytes of shared memory: out of address space or descriptors",
                    bytes);
    *out = segment;
    return GPUC_OK;
}

gpuc_status segments_take_portal(struct table *segments, uint64_t id, size_t *size, int *fd) {
    struct segment *segment = find(segments, id);
    *size = segment->size;
    *fd = take_fd(&segment->fd);
    segments_retire(segments, id);
    return *fd >= 0 ? GPUC_OK : FAIL(GPUC_OUT_OF_MEMORY, "no descriptor is left for a portal");
}

void segments_retire(struct table *segments, uint64_t id) {
    struct segment *segment = find(segments, id);
    if (segment) {
        table_remove(segments, &segment->entry);
        segment_free(segment);
    }
}

/* ---- Buffers ---- */

void segment_add_buffer(struct segment *segment, gpuc_buffer *buffer) {
    buffer->segment = segment->id;
    buffer->mapping = segment;
    buffer->data = segment->data;
    LIST_INSERT_HEAD(&segment->buffers, buffer, link);
}

void segment_remove_buffer(gpuc_buffer *buffer) {
    struct segment *segment = TAKE(buffer->mapping);
    LIST_REMOVE(buffer, link);
    if (segment->id == 0 && LIST_EMPTY(&segment->buffers))
        segment_free(segment);
}

/* ---- Fork ---- */

void segments_expose(struct table *segments) {
    for (struct table_entry *entry = segments->first; entry; entry = table_next(entry)) {
        struct segment *segment = CONTAINER_OF(entry, struct segment, entry);
        segment->is_exposed |= !LIST_EMPTY(&segment->buffers);
    }
}

/* With the descriptor, a page is copied only when it is written to. If the system refuses the
 * memory, there is nobody to tell, and the segment stays shared. */
static void make_private(struct segment *segment) {
    AUTO(close) int fd = take_fd(&segment->fd);
    int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *own = mmap(NULL, segment->size, READ_AND_WRITE, flags, fd, 0);
    if (own == MAP_FAILED)
        return;
    if (fd < 0)
        memcpy(own, segment->data, segment->size);
    if (mremap(own, segment->size, segment->size, MREMAP_MAYMOVE | MREMAP_FIXED, segment->data) ==
        MAP_FAILED)
        munmap(own, segment->size);
}

void segments_disown(struct table *segments) {
    while (segments->first) {
        struct segment *segment = CONTAINER_OF(segments->first, struct segment, entry);
        table_remove(segments, &segment->entry);
        if (LIST_EMPTY(&segment->buffers)) {
            segment_free(segment);
            continue;
        }
        make_private(segment);
        segment->id = 0;
        gpuc_buffer *buffer;
        LIST_FOREACH(buffer, &segment->buffers, link)
            buffer->segment = 0;
    }
}
