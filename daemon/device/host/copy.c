#include "daemon/device/host/copy.h"

#include "daemon/device/host/simd.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* A line of fewer elements costs more to start than to copy. */
#define SHORT_LINE 8
/* In a line of fewer bytes, too much is in cache lines that it fills only in part. */
#define SHORTEST_UNCACHED 256

/* A plane of fewer elements is not worth a call, if a longer axis can be brought into it. */
#define SMALL_PLANE 64
/* Up to this many lines are woven together or picked apart, and more are transposed in blocks. */
#define MOST_WOVEN 4
#define LARGEST_BLOCK 16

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

/* Weaves a few lines into one, in which their elements take turns. */
SPECIALISED void weave(char *restrict to, const char *restrict from, int64_t from_line,
                       int64_t lines, int64_t width, int64_t size) {
    EACH_LANE(width) {
#pragma GCC unroll 4
        for (int64_t line = 0; line < lines; line++)
            memcpy(to + (lane * lines + line) * size, from + (line * from_line + lane) * size,
                   (size_t)size);
    }
}

/* Weaving each row of a square's first half with one of its second, log2(side) times, transposes
 * it. It stays in registers meanwhile. */
SPECIALISED void transpose_block(char *to, const char *from, struct plane plane, int64_t side,
                                 int64_t size) {
    char squares[2][sizeof(uint64_t) * LARGEST_BLOCK * LARGEST_BLOCK];
    int64_t row = side * size, rounds = __builtin_ctzll((uint64_t)side);
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        weave(squares[0] + i * row, from + i * plane.from.line * size, 0, 1, side, size);
#pragma GCC unroll 4
    for (int64_t round = 0; round < rounds; round++)
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++)
            weave(squares[~round & 1] + 2 * i * row, squares[round & 1] + i * row, side * side / 2,
                  2, side, size);
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        weave(to + i * plane.to.element * size, squares[rounds & 1] + i * row, 0, 1, side, size);
}

/* The last block in each direction moves back to end at the edge. */
SPECIALISED void transpose_blocks(char *to, const char *from, struct plane plane, int64_t side,
                                  int64_t size) {
    for (int64_t lines_done = 0; lines_done < plane.lines; lines_done += side)
        for (int64_t done = 0; done < plane.width; done += side) {
            int64_t line = min64(lines_done, plane.lines - side);
            int64_t i = min64(done, plane.width - side);
            transpose_block(to + (i * plane.to.element + line) * size,
                            from + (line * plane.from.line + i) * size, plane, side, size);
        }
}

/* Of a plane that is read along its lines and written across them. False if it is too small. */
SPECIALISED bool transpose(char *to, const char *from, struct plane plane, int64_t size) {
    int64_t woven = plane.to.element == plane.lines ? plane.lines : 0;
    int64_t side = size > 8 ? 0 : min64(plane.width, plane.lines);
    if (woven == 2)
        weave(to, from, plane.from.line, 2, plane.width, size);
    else if (woven == 3)
        weave(to, from, plane.from.line, 3, plane.width, size);
    else if (woven == 4)
        weave(to, from, plane.from.line, 4, plane.width, size);
    else if (side >= 16 && size < 8)
        transpose_blocks(to, from, plane, 16, size);
    else if (side >= 8)
        transpose_blocks(to, from, plane, 8, size);
    else if (side >= 4)
        transpose_blocks(to, from, plane, 4, size);
    else
        return false;
    return true;
}

/* Into consecutive elements. */
SPECIALISED void pack_lines(char *to, const char *from, struct plane plane, int64_t size) {
    switch (plane.from.element) {
    case -1:
        return copy_lines(to, 1, from, -1, plane, size);
    case 0:
        return copy_lines(to, 1, from, 0, plane, size);
    case 1:
        return copy_lines(to, 1, from, 1, plane, size);
    case 2:
        return copy_lines(to, 1, from, 2, plane, size);
    case 3:
        return copy_lines(to, 1, from, 3, plane, size);
    case 4:
        return copy_lines(to, 1, from, 4, plane, size);
    default:
        return copy_lines(to, 1, from, plane.from.element, plane, size);
    }
}

SPECIALISED void copy_sized_plane(char *to, const char *from, struct plane plane, int64_t size) {
    if (plane.from.element == 1 && plane.to.line == 1 && transpose(to, from, plane, size))
        return;
    if (plane.to.element == 1)
        pack_lines(to, from, plane, size);
    else
        copy_lines(to, plane.to.element, from, plane.from.element, plane, size);
}

FOR_EACH_PROCESSOR static void copy_plane(char *to, const char *from, const struct plane *plane,
                                          size_t size) {
    WITH_CONSTANT_SIZE(size, copy_sized_plane, to, from, *plane);
}

static void write_uncached(char *to, const char *from, size_t bytes) {
#ifdef __x86_64__
    size_t done = -(uintptr_t)to % CACHE_LINE;
    if (done)
        memcpy(to, from, done);
    for (; bytes - done >= CACHE_LINE; done += CACHE_LINE)
#pragma GCC unroll 4
        for (size_t i = 0; i < CACHE_LINE / sizeof(__m128i); i++)
            _mm_stream_si128((__m128i *)(to + done) + i,
                             _mm_loadu_si128((const __m128i_u *)(from + done) + i));
    if (done < bytes)
        memcpy(to + done, from + done, bytes - done);
#else
    memcpy(to, from, bytes);
#endif
}

void copy_settle(void) {
#ifdef __x86_64__
    _mm_sfence();
#endif
}

/* A copy as a loop nest, innermost axis first, of two axes or more. Steps are in elements. */
struct transfer {
    struct transfer_axis {
        int64_t extent, to, from;
    } axes[DOMAIN_MAX_RANK];
    int rank;
    int64_t size;
    bool skips_cache;
};

static void swap_axes(struct transfer *transfer, int a, int b) {
    struct transfer_axis first = transfer->axes[a];
    transfer->axes[a] = transfer->axes[b];
    transfer->axes[b] = first;
}

/* Whether to run the inner loop along `second`: for its length, because a transposition is read
 * along its lines, or to use up each cache line at once. */
static bool is_better_line(struct transfer_axis second, struct transfer_axis first) {
    if (first.to == 1 && second.from == 1 && min64(first.extent, second.extent) > MOST_WOVEN)
        return first.from > MOST_WOVEN;
    if (first.extent < SHORT_LINE || second.extent < SHORT_LINE)
        return second.extent > first.extent;
    return llabs(first.from) >= SHORT_LINE && second.from != 0 &&
           llabs(second.from) < llabs(first.from);
}

/* Chooses the two axes that copy_plane is given. */
static void choose_plane(struct transfer *transfer) {
    const struct transfer_axis *axes = transfer->axes;
    for (int axis = 2; axis < transfer->rank; axis++)
        if (axes[0].extent < SHORT_LINE && axes[0].extent * axes[1].extent < SMALL_PLANE &&
            axes[axis].extent > axes[1].extent)
            swap_axes(transfer, 1, axis);
    if (is_better_line(axes[1], axes[0]))
        swap_axes(transfer, 0, 1);
}

/* Copies the innermost `rank` axes. */
static void copy_axes(char *to, const char *from, const struct transfer *transfer, int rank) {
    struct transfer_axis first = transfer->axes[0], last = transfer->axes[rank - 1];
    int64_t size = transfer->size;
    if (rank == 1) {
        write_uncached(to, from, (size_t)(first.extent * size));
    } else if (rank == 2 && !transfer->skips_cache) {
        struct plane plane = {
            first.extent, last.extent, {first.to, last.to}, {first.from, last.from}};
        copy_plane(to, from, &plane, (size_t)size);
    } else {
        for (int64_t i = 0; i < last.extent; i++)
            copy_axes(to + i * last.to * size, from + i * last.from * size, transfer, rank - 1);
    }
}

/* From the first `rank` axes of a pattern to lanes that are `step` apart. Returns their count. */
static int64_t transfer_init(struct transfer *transfer, const struct pattern *pattern, int rank,
                             int64_t step, size_t size) {
    int64_t count = 1;
    transfer->axes[1] = (struct transfer_axis){.extent = 1};
    for (int axis = 0; axis < rank; count *= pattern->axes[axis++].extent)
        transfer->axes[axis] = (struct transfer_axis){pattern->axes[axis].extent, count * step,
                                                      pattern->axes[axis].stride};
    transfer->rank = (int)max64(rank, 2);
    transfer->size = (int64_t)size;
    transfer->skips_cache = false;
    return count;
}

void copy_gather(void *lanes, const void *memory, const struct pattern *pattern, size_t size) {
    struct pattern_axis last = pattern->axes[pattern->rank - 1];
    bool repeats = pattern->rank > 1 && last.stride == 0;
    struct transfer transfer;
    size_t filled =
        size * (size_t)transfer_init(&transfer, pattern, pattern->rank - repeats, 1, size);
    choose_plane(&transfer);
    copy_axes(lanes, memory, &transfer, transfer.rank);
    for (size_t total = repeats ? filled * (size_t)last.extent : 0; filled < total; filled *= 2)
        memcpy((char *)lanes + filled, lanes, filled < total - filled ? filled : total - filled);
}

void copy_scatter(void *memory, const void *lanes, enum scatter_manner manner,
                  const struct pattern *pattern, size_t size) {
    struct transfer transfer;
    transfer_init(&transfer, pattern, pattern->rank, manner != SCATTER_FIRST, size);
    for (struct transfer_axis *axis = transfer.axes; axis < transfer.axes + transfer.rank; axis++)
        *axis = (struct transfer_axis){axis->extent, axis->from, axis->to};
    struct pattern_axis line = pattern->axes[0];
    transfer.skips_cache = manner == SCATTER_UNCACHED && line.stride == 1 &&
                           (size_t)line.extent * size >= SHORTEST_UNCACHED;
    if (!transfer.skips_cache)
        choose_plane(&transfer);
    copy_axes(memory, lanes, &transfer, transfer.rank);
}

/* Asks for the cache lines that writing these bytes would have to wait for. */
static void prefetch_for_writing(const char *first, int64_t bytes, bool skips_cache) {
    for (int64_t at = -(int64_t)((uintptr_t)first % CACHE_LINE); at < bytes; at += CACHE_LINE)
        if (!skips_cache || at < 0 || at + CACHE_LINE > bytes)
            __builtin_prefetch(first + at);
}

/* Goes by a strip of a few rows, since those in memory may all fall in one set of the cache. The
 * processor does not foresee such short rows, so each strip asks for the next. */
void copy_panel(void *memory, struct pattern_axis rows, const void *panel,
                struct pattern_axis lines, bool skips_cache, size_t size) {
    _Alignas(CACHE_LINE) char strip[LARGEST_BLOCK * PANEL_DEPTH];
    int64_t pitch = rows.stride * (int64_t)size, bytes = lines.extent * (int64_t)size;
    skips_cache &= bytes >= PANEL_DEPTH / 2;
    for (int64_t first = 0, end; first < rows.extent; first = end) {
        end = min64(first + LARGEST_BLOCK, rows.extent);
        for (int64_t row = end; row < min64(end + LARGEST_BLOCK, rows.extent); row++)
            prefetch_for_writing((char *)memory + row * pitch, bytes, skips_cache);
        struct plane plane = {end - first, lines.extent, {lines.extent, 1}, {1, lines.stride}};
        copy_plane(strip, (const char *)panel + first * (int64_t)size, &plane, size);
        for (int64_t row = first; row < end; row++) {
            char *to = (char *)memory + row * pitch, *from = strip + (row - first) * bytes;
            if (skips_cache)
                write_uncached(to, from, (size_t)bytes);
            else
                memcpy(to, from, (size_t)bytes);
        }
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
