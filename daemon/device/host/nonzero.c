/* Threads count the true elements of each chunk, which tells them where its positions go. */
#include "daemon/device/host/nonzero.h"

#include "daemon/device/host/simd.h"
#include "daemon/device/host/threads.h"

#include <string.h>

#define CHUNK ((int64_t)1 << 16)
#define CHUNKS_PER_STRETCH 256
#define NANOSECONDS_PER_ELEMENT 0.3

struct stretch {
    const uint8_t *mask;
    int64_t *positions;
    int64_t first, length;                  /* its first element, and the whole vector's length */
    int64_t starts[CHUNKS_PER_STRETCH + 1]; /* of each chunk's positions */
};

int64_t host_count_nonzero_parts(const struct sort *sort) {
    return ceil_div(sort->length, CHUNK * CHUNKS_PER_STRETCH);
}

FOR_EACH_PROCESSOR static void count_chunks(void *context, UNUSED int thread, int64_t first,
                                            int64_t end) {
    struct stretch *stretch = context;
    for (int64_t chunk = first; chunk < end; chunk++) {
        int64_t at = stretch->first + chunk * CHUNK, length = min64(CHUNK, stretch->length - at);
        const uint8_t *mask = stretch->mask + at;
        int32_t count = 0;
#pragma omp simd reduction(+ : count)
        for (int64_t i = 0; i < length; i++)
            count += mask[i] != 0;
        stretch->starts[chunk + 1] = count;
    }
}

/* Each element writes its position at the next place, and a true one keeps that place. A client may
 * have changed the mask since it was counted, so both ends are checked. */
static void list_chunks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct stretch *stretch = context;
    const uint8_t *mask = stretch->mask;
    int64_t *restrict positions = stretch->positions;
    for (int64_t chunk = first; chunk < end; chunk++) {
        int64_t at = stretch->first + chunk * CHUNK, last = min64(at + CHUNK, stretch->length);
        int64_t place = stretch->starts[chunk], full = stretch->starts[chunk + 1];
        for (uint64_t word; at + 8 <= last && place + 8 <= full; at += 8) {
            memcpy(&word, mask + at, sizeof word);
            if (word == 0)
                continue;
#pragma GCC unroll 8
            for (int i = 0; i < 8; i++) {
                positions[place] = at + i;
                place += mask[at + i] != 0;
            }
        }
        for (; at < last && place < full; at++) {
            positions[place] = at;
            place += mask[at] != 0;
        }
        memset(positions + place, 0, (size_t)(full - place) * sizeof *positions);
    }
}

/* The workspace has the number of positions that earlier parts wrote. */
void host_nonzero(const struct sort *sort, int64_t first, int64_t end, const void *mask,
                  int64_t *positions, int64_t *workspace) {
    struct stretch stretch = {mask, positions, .length = sort->length};
    for (int64_t part = first; part < end; part++) {
        stretch.first = part * CHUNK * CHUNKS_PER_STRETCH;
        int64_t length = min64(CHUNK * CHUNKS_PER_STRETCH, sort->length - stretch.first);
        int64_t chunks = ceil_div(length, CHUNK);
        int threads = threads_worth_using(chunks, (double)length * NANOSECONDS_PER_ELEMENT);
        threads_share(threads, chunks, count_chunks, &stretch);
        stretch.starts[0] = part == 0 ? 0 : *workspace;
        for (int64_t *start = stretch.starts; start < stretch.starts + chunks; start++)
            start[1] = min64(start[0] + start[1], sort->count);
        threads_share(threads, chunks, list_chunks, &stretch);
        *workspace = stretch.starts[chunks];
    }
    if (end == host_count_nonzero_parts(sort))
        memset(positions + *workspace, 0, (size_t)(sort->count - *workspace) * sizeof *positions);
}
