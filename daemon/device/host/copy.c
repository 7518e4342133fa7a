#include "daemon/device/host/copy.h"

#include "daemon/device/host/simd.h"

#include <string.h>

/* A line of fewer elements costs more to start than to copy. */
#define SHORT_LINE 8

/* One side of a copy. Units are elements. */
struct steps {
    int64_t element, line;
};

/* The two innermost axes of a copy. */
struct plane {
    int64_t width, lines;
    struct steps to, from;
};

/* Given constant steps and size, this becomes a vector loop. */
SPECIALISED void copy_lines(char *restrict to, int64_t to_step, const char *restrict from,
                            int64_t from_step, struct plane plane, int64_t size) {
    for (int64_t line = 0; line < plane.lines; line++) {
        char *to_line = to + line * plane.to.line * size;
        const char *from_line = from + line * plane.from.line * size;
        EACH_LANE(plane.width)
            memcpy(to_line + lane * to_step * size, from_line + lane * from_step * size,
                   (size_t)size);
    }
}

typedef uint32_t quad __attribute__((vector_size(16), aligned(1), may_alias));

/* Done twice, this transposes. */
SPECIALISED void interleave(quad to[4], const quad from[4]) {
    to[0] = (quad){from[0][0], from[2][0], from[0][1], from[2][1]};
    to[1] = (quad){from[0][2], from[2][2], from[0][3], from[2][3]};
    to[2] = (quad){from[1][0], from[3][0], from[1][1], from[3][1]};
    to[3] = (quad){from[1][2], from[3][2], from[1][3], from[3][3]};
}

/* Of 4 by 4 words. Pitches are in bytes. */
SPECIALISED void transpose_block(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {
    quad rows[4], mixed[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        rows[i] = *(const quad *)(from + i * from_pitch);
    interleave(mixed, rows);
    interleave(rows, mixed);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        *(quad *)(to + i * to_pitch) = rows[i];
}

/* Whether consecutive words of a line go to consecutive lines, in whole blocks. */
SPECIALISED bool is_block_transpose(struct plane plane, int64_t size) {
    return size == sizeof(uint32_t) && plane.from.element == 1 && plane.to.line == 1 &&
           plane.width % 4 == 0 && plane.lines % 4 == 0;
}

SPECIALISED void transpose_blocks(char *to, const char *from, struct plane plane, int64_t size) {
    int64_t to_pitch = plane.to.element * size, from_pitch = plane.from.line * size;
    for (int64_t line = 0; line < plane.lines; line += 4)
        for (int64_t i = 0; i < plane.width; i += 4)
            transpose_block(to + i * to_pitch + line * size, to_pitch,
                            from + line * from_pitch + i * size, from_pitch);
}

SPECIALISED void copy_sized_plane(char *to, const char *from, struct plane plane, int64_t size) {
    bool packs = plane.to.element == 1;
    if (is_block_transpose(plane, size))
        transpose_blocks(to, from, plane, size);
    else if (packs && plane.from.element == 1)
        copy_lines(to, 1, from, 1, plane, size);
    else if (packs && plane.from.element == 0)
        copy_lines(to, 1, from, 0, plane, size);
    else if (packs && plane.from.element == -1)
        copy_lines(to, 1, from, -1, plane, size);
    else if (packs)
        copy_lines(to, 1, from, plane.from.element, plane, size);
    else
        copy_lines(to, plane.to.element, from, plane.from.element, plane, size);
}

FOR_EACH_PROCESSOR static void copy_plane(char *to, const char *from, const struct plane *plane,
                                          size_t size) {
    if (size == 1)
        copy_sized_plane(to, from, *plane, 1);
    else if (size == 2)
        copy_sized_plane(to, from, *plane, 2);
    else if (size == 4)
        copy_sized_plane(to, from, *plane, 4);
    else if (size == 8)
        copy_sized_plane(to, from, *plane, 8);
    else
        copy_sized_plane(to, from, *plane, 16);
}

/* Whether to run the inner loop along `second`: for its length, or to use up each cache line of
 * memory at once. The lanes are in the nearest cache, where order matters little. */
static bool is_better_line(struct pattern_axis second, struct pattern_axis first) {
    if (first.extent < SHORT_LINE || second.extent < SHORT_LINE)
        return second.extent > first.extent;
    return second.stride != 0 && llabs(first.stride) >= SHORT_LINE &&
           llabs(second.stride) < llabs(first.stride);
}

static struct pattern_axis second_axis(const struct pattern *pattern, int rank) {
    return rank > 1 ? pattern->axes[1] : (struct pattern_axis){1, 0};
}

struct transfer {
    const struct pattern *pattern;
    bool gathers;
    int64_t lane_step; /* 1, or 0 if all lanes are the first */
    size_t size;
};

static void copy_inner_axes(char *to, const char *from, const struct transfer *transfer, int rank) {
    const struct pattern *pattern = transfer->pattern;
    struct pattern_axis first = pattern->axes[0];
    struct pattern_axis second = second_axis(pattern, rank);
    struct steps lanes = {transfer->lane_step, transfer->lane_step * first.extent};
    if (is_better_line(second, first)) {
        lanes = (struct steps){lanes.line, lanes.element};
        first = second;
        second = pattern->axes[0];
    }
    struct steps memory = {first.stride, second.stride};
    struct plane plane = {.width = first.extent,
                          .lines = second.extent,
                          .to = transfer->gathers ? lanes : memory,
                          .from = transfer->gathers ? memory : lanes};
    copy_plane(to, from, &plane, transfer->size);
}

/* Repeats the first `filled` bytes until there are `total`. */
static void repeat_bytes(char *bytes, int64_t filled, int64_t total) {
    for (; filled < total; filled *= 2)
        memcpy(bytes + filled, bytes, (size_t)min64(filled, total - filled));
}

/* Copies the innermost `rank` axes. */
static void copy_axes(char *to, const char *from, const struct transfer *transfer, int rank) {
    const struct pattern_axis *axes = transfer->pattern->axes;
    bool repeats = transfer->gathers && rank > 1 && axes[rank - 1].stride == 0;
    if (rank <= 2 && !repeats) {
        copy_inner_axes(to, from, transfer, rank);
        return;
    }
    int64_t memory_step = axes[rank - 1].stride * (int64_t)transfer->size;
    int64_t lane_step = transfer->lane_step * (int64_t)transfer->size;
    for (int axis = 0; axis < rank - 1; axis++)
        lane_step *= axes[axis].extent;
    if (repeats) {
        copy_axes(to, from, transfer, rank - 1);
        repeat_bytes(to, lane_step, lane_step * axes[rank - 1].extent);
        return;
    }
    for (int64_t i = 0; i < axes[rank - 1].extent; i++)
        copy_axes(to + i * (transfer->gathers ? lane_step : memory_step),
                  from + i * (transfer->gathers ? memory_step : lane_step), transfer, rank - 1);
}

void copy_gather(void *lanes, const void *memory, const struct pattern *pattern, size_t size) {
    struct transfer transfer = {.pattern = pattern, .gathers = true, .lane_step = 1, .size = size};
    copy_axes(lanes, memory, &transfer, pattern->rank);
}

void copy_scatter(void *memory, const void *lanes, bool uniform, const struct pattern *pattern,
                  size_t size) {
    struct transfer transfer = {.pattern = pattern, .lane_step = !uniform, .size = size};
    copy_axes(memory, lanes, &transfer, pattern->rank);
}

void copy_prefetch(uintptr_t memory, const struct pattern *pattern, size_t size) {
    struct pattern_axis line = pattern->axes[0], lines = second_axis(pattern, pattern->rank);
    if (line.stride != 1) {
        line = lines;
        lines = pattern->axes[0];
    }
    if (line.stride != 1)
        return;
    for (int64_t i = 0; i < (lines.stride ? lines.extent : 1); i++) {
        uintptr_t start = memory + (uintptr_t)(i * lines.stride) * size;
        for (size_t byte = 0; byte < (size_t)line.extent * size; byte += CACHE_LINE)
            __builtin_prefetch((const void *)(start + byte));
    }
}

void copy_repeat(void *lanes, const void *element, int64_t count, size_t size) {
    copy_plane(lanes, element, &(struct plane){.width = count, .lines = 1, .to.element = 1}, size);
}

FOR_EACH_PROCESSOR static void count_positions(int64_t *lanes, int64_t first,
                                               const struct pattern *pattern) {
    int64_t filled = pattern->axes[0].extent, stride = pattern->axes[0].stride;
    EACH_LANE(filled)
        lanes[lane] = first + lane * stride;
    for (int axis = 1; axis < pattern->rank; axis++) {
        struct pattern_axis outer = pattern->axes[axis];
        for (int64_t i = 1; i < outer.extent; i++)
            EACH_LANE(filled)
                lanes[i * filled + lane] = lanes[lane] + i * outer.stride;
        filled *= outer.extent;
    }
}

void copy_positions(int64_t *lanes, int64_t first, const struct pattern *pattern) {
    count_positions(lanes, first, pattern);
}
