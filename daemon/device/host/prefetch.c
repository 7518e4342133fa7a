#include "daemon/device/host/prefetch.h"

#include "daemon/device/host/simd.h"

#include <string.h>

/* An access to fewer bytes in all probably finds them in the second-level cache. */
#define CACHED_BYTES ((int64_t)256 * 1024)
/* The processor follows a stretch of this many bytes by itself, if it is read without pauses. */
#define LONG_STRETCH 1024

static int64_t elements_touched(const struct kernel *kernel,
                                const struct instruction *instruction) {
    int64_t elements = 1;
    for (int axis = 0; axis < rank_of(kernel, instruction); axis++)
        elements *= instruction->access->strides[axis] ? kernel->extents[axis] : 1;
    return elements;
}

/* Whether they go through the same cache lines, as the columns of a narrow table do. */
static bool are_neighbours(const struct stream *stream, const struct instruction *other) {
    const struct access *a = stream->instruction->access, *b = other->access;
    return stream->instruction->buffer == other->buffer &&
           llabs(a->offset - b->offset) * stream->size < CACHE_LINE &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

/* The one of `axes` with the least stride. */
static int nearest_axis(const int64_t *strides, uint32_t axes) {
    int nearest = __builtin_ctz(axes);
    for (int axis = nearest; axes >> axis; axis++)
        if ((axes >> axis & 1) && llabs(strides[axis]) < llabs(strides[nearest]))
            nearest = axis;
    return nearest;
}

/* Axes that leave no cache line out make a stretch, and the next one repeats it. */
static void measure(struct stream *stream, const struct tiling *tiling, uint32_t axes) {
    const int64_t *strides = stream->instruction->access->strides;
    while (axes && stream->stretches == 1) {
        int axis = nearest_axis(strides, axes);
        int64_t step = strides[axis] * stream->size, reach = step * (tiling->sides[axis] - 1);
        axes &= ~(1U << axis);
        stream->start += min64(reach, 0);
        if (llabs(step) <= stream->length + CACHE_LINE) {
            stream->length += llabs(reach);
        } else {
            stream->pitch = llabs(step);
            stream->stretches = tiling->sides[axis];
        }
    }
}

void prefetch_plan_add(struct prefetch_plan *plan, const struct instruction *instruction) {
    int64_t size = (int64_t)dtypes[instruction->dtype].size;
    uint32_t axes = tiling_moving_axes(plan->tiling, instruction);
    if (plan->stream_count == MOST_STREAMS || !axes ||
        elements_touched(plan->tiling->kernel, instruction) < CACHED_BYTES / size)
        return;
    for (int i = 0; i < plan->stream_count; i++)
        if (are_neighbours(&plan->streams[i], instruction))
            return;
    struct stream *stream = &plan->streams[plan->stream_count++];
    *stream = (struct stream){instruction, size, .length = size, .stretches = 1};
    measure(stream, plan->tiling, axes);
    if (stream->length >= LONG_STRETCH && plan->tiling->is_light)
        plan->stream_count--;
}

void prefetch_plan_finish(struct prefetch_plan *plan, int actions, int64_t lead) {
    int64_t lines = 0;
    for (int i = 0; i < plan->stream_count; i++)
        lines += plan->streams[i].stretches * (plan->streams[i].length / CACHE_LINE + 2);
    plan->pace = ceil_div(lines, max64(actions, 1));
    plan->lead = lead;
}

void prefetcher_follow(struct prefetcher *prefetcher, const uint64_t *row, int64_t number) {
    const struct prefetch_plan *plan = prefetcher->plan;
    prefetcher->row = row;
    prefetcher->last_number =
        min64(number + plan->lead, plan->tiling->bands * plan->tiling->band_tiles - 1);
    if (prefetcher->number > number)
        return;
    prefetcher->number = number;
    prefetcher->next_stream = plan->stream_count;
    prefetcher->stretches_left = 0;
    prefetcher->next = prefetcher->end;
}

static void start_stretch(struct prefetcher *prefetcher, uintptr_t first, int64_t length) {
    prefetcher->next = first - first % CACHE_LINE;
    prefetcher->end = first + (uintptr_t)length;
}

/* Leaves it nothing to do if the access stays where it was in the tile before. */
static void start_stream(struct prefetcher *prefetcher, int index) {
    const struct stream *stream = &prefetcher->plan->streams[index];
    int64_t position =
        tile_position(&prefetcher->tile, prefetcher->plan->tiling, stream->instruction);
    uintptr_t first = prefetcher->row[stream->instruction->word] +
                      (uintptr_t)(position * stream->size + stream->start);
    if (first == prefetcher->firsts[index])
        return;
    prefetcher->firsts[index] = first;
    prefetcher->stretches_left = stream->stretches - 1;
    start_stretch(prefetcher, first, stream->length);
}

/* Goes on to the next stretch, stream or tile. False if it is far enough ahead. */
static bool advance(struct prefetcher *prefetcher) {
    const struct prefetch_plan *plan = prefetcher->plan;
    if (prefetcher->stretches_left > 0) {
        const struct stream *stream = &plan->streams[prefetcher->next_stream - 1];
        prefetcher->stretches_left--;
        start_stretch(prefetcher, prefetcher->end + (uintptr_t)(stream->pitch - stream->length),
                      stream->length);
    } else if (prefetcher->next_stream < plan->stream_count) {
        start_stream(prefetcher, prefetcher->next_stream++);
    } else if (prefetcher->number < prefetcher->last_number) {
        int64_t number = ++prefetcher->number, band_tiles = plan->tiling->band_tiles;
        tile_seek_band(&prefetcher->tile, plan->tiling, number / band_tiles);
        tile_seek_in_band(&prefetcher->tile, plan->tiling, number % band_tiles);
        prefetcher->next_stream = 0;
    } else {
        return false;
    }
    return true;
}

void prefetcher_step(struct prefetcher *prefetcher) {
    int64_t lines = prefetcher->plan->pace;
    do {
        uintptr_t next = prefetcher->next;
        for (uintptr_t end = prefetcher->end; lines > 0 && next < end; next += CACHE_LINE, lines--)
            __builtin_prefetch((const void *)next);
        prefetcher->next = next;
    } while (lines > 0 && advance(prefetcher));
}
