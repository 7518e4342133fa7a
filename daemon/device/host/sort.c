/* What is sorted is items: 32 bits of a key, above its position. No two are equal, so every way of
 * ordering them is stable. Keys of 64 bits are ordered by their upper halves, and then each run of
 * ties by its lower halves.
 *
 * A range of items is split by its highest digit until it fits the cache, and then sorted from its
 * lowest digit up. The shortest ranges are sorted by counting. */
#include "daemon/device/host/sort.h"

#include "daemon/device/host/simd.h"
#include "daemon/device/host/threads.h"

#include <string.h>

#define POSITION_BITS 32
#define DIGIT_BITS 8
#define RADIX (1 << DIGIT_BITS)

/* The most items that are sorted by counting, and that fit the second-level cache twice. */
#define FEW_ITEMS 64
#define CACHED_ITEMS 32768

#define MOST_CHUNKS 32
#define NANOSECONDS_PER_ITEM 5

/* Some neighbouring places of one row's result. */
struct range {
    const void *keys; /* the whole row's */
    enum { WHOLE_KEYS, UPPER_HALVES, LOWER_HALVES } part;
    int64_t count;
    uint64_t *items, *spare;
    int64_t *positions;
    int key_bits; /* how many of the lowest can differ between its items */
    int threads;
};

static void sort_items(struct range range);

static struct range subrange(struct range range, int64_t first, int64_t count, int threads) {
    range.items += first;
    range.spare += first;
    range.positions += first;
    range.count = count;
    range.threads = threads;
    return range;
}

static void swap_buffers(struct range *range) {
    uint64_t *items = range->items;
    range->items = range->spare;
    range->spare = items;
}

/* A pass takes about a nanosecond for each item. */
static int threads_for(int most, int64_t items) {
    return items <= CACHED_ITEMS ? 1 : threads_worth_using(most, (double)items);
}

/* ---- Passes over a range, of which each thread takes a chunk ---- */

static int chunk_count(const struct range *range) {
    return (int)min64(range->threads, MOST_CHUNKS);
}

static int64_t chunk_start(const struct range *range, int64_t chunk) {
    return range->count * chunk / chunk_count(range);
}

static void for_each_chunk(const struct range *range, thread_work *work, void *context) {
    threads_share(chunk_count(range), chunk_count(range), work, context);
}

static uint32_t key_at(const struct range *range, uint32_t position) {
    if (range->part == WHOLE_KEYS)
        return ((const uint32_t *)range->keys)[position];
    uint64_t key = ((const uint64_t *)range->keys)[position];
    return (uint32_t)(range->part == UPPER_HALVES ? key >> 32 : key);
}

/* Only the lower halves are loaded into items that have been moved. */
static uint64_t item_for(const struct range *range, int64_t place) {
    uint32_t position =
        (uint32_t)(range->part == LOWER_HALVES ? range->items[place] : (uint64_t)place);
    return (uint64_t)key_at(range, position) << POSITION_BITS | position;
}

struct loading {
    struct range range;
    uint64_t first_item;
    _Atomic uint64_t differing; /* the bits in which some item is unlike the first */
};

static void load_chunks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    struct loading *loading = context;
    const struct range range = loading->range;
    uint64_t first_item = loading->first_item, differing = 0;
    for (int64_t i = chunk_start(&range, first), stop = chunk_start(&range, end); i < stop; i++) {
        range.items[i] = item_for(&range, i);
        differing |= range.items[i] ^ first_item;
    }
    loading->differing |= differing;
}

static void load_and_sort(struct range range) {
    struct loading loading = {range, item_for(&range, 0), 0};
    for_each_chunk(&range, load_chunks, &loading);
    uint32_t differing = (uint32_t)(loading.differing >> POSITION_BITS);
    range.key_bits = differing ? 32 - __builtin_clz(differing) : 0;
    sort_items(range);
}

static int digit_of(uint64_t item, int shift) {
    return (int)(item >> (POSITION_BITS + shift)) & (RADIX - 1);
}

/* Moves a range's items to its spare memory, in the order of one digit. */
struct distribution {
    struct range range;
    int shift;
    /* For each chunk and digit: how many items it has, then where the next of them goes. */
    uint32_t places[MOST_CHUNKS][RADIX];
};

static void count_chunks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    struct distribution *distribution = context;
    const struct range range = distribution->range;
    int shift = distribution->shift;
    for (int64_t chunk = first; chunk < end; chunk++) {
        uint32_t *counts = memset(distribution->places[chunk], 0, sizeof *distribution->places);
        int64_t stop = chunk_start(&range, chunk + 1);
        for (int64_t i = chunk_start(&range, chunk); i < stop; i++)
            counts[digit_of(range.items[i], shift)]++;
    }
}

static void move_chunks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    struct distribution *distribution = context;
    const struct range range = distribution->range;
    int shift = distribution->shift;
    for (int64_t chunk = first; chunk < end; chunk++) {
        uint32_t *places = distribution->places[chunk];
        int64_t stop = chunk_start(&range, chunk + 1);
        for (int64_t i = chunk_start(&range, chunk); i < stop; i++)
            range.spare[places[digit_of(range.items[i], shift)]++] = range.items[i];
    }
}

/* Orders the items by the digit at `shift`. Digit d then lies from starts[d] to starts[d + 1]. */
static void distribute(struct range *range, int shift, uint32_t starts[RADIX + 1]) {
    struct distribution distribution; /* large, so each chunk clears only its own part */
    distribution.range = *range;
    distribution.shift = shift;
    for_each_chunk(range, count_chunks, &distribution);
    uint32_t place = 0;
    for (int digit = 0, chunks = chunk_count(range); digit < RADIX; digit++) {
        starts[digit] = place;
        for (int chunk = 0; chunk < chunks; chunk++) {
            uint32_t count = distribution.places[chunk][digit];
            distribution.places[chunk][digit] = place;
            place += count;
        }
    }
    starts[RADIX] = place;
    for_each_chunk(range, move_chunks, &distribution);
    swap_buffers(range);
}

/* ---- The three ways to sort ---- */

/* An item's place is the number of smaller ones. That is quadratic, but has no branches. */
FOR_EACH_PROCESSOR static void sort_by_counting(struct range *range) {
    const uint64_t *items = range->items;
    int64_t count = range->count;
    for (int64_t i = 0; i < count; i++) {
        int64_t smaller = 0;
#pragma omp simd reduction(+ : smaller)
        for (int64_t other = 0; other < count; other++)
            smaller += items[other] < items[i];
        range->spare[smaller] = items[i];
    }
    swap_buffers(range);
}

static void sort_from_lowest_digit(struct range *range) {
    uint32_t starts[RADIX + 1];
    for (int shift = 0; shift < range->key_bits; shift += DIGIT_BITS)
        distribute(range, shift, starts);
}

struct buckets {
    struct range range;
    uint32_t starts[RADIX + 1];
};

/* A bucket that is more than one thread's share is sorted by all of them. */
static struct range bucket_at(const struct buckets *buckets, int64_t digit) {
    const struct range *range = &buckets->range;
    int64_t first = buckets->starts[digit], count = buckets->starts[digit + 1] - first;
    bool is_large = count * range->threads > range->count;
    return subrange(*range, first, count, is_large ? threads_for(range->threads, count) : 1);
}

static void sort_small_buckets(void *context, UNUSED int thread, int64_t first, int64_t end) {
    for (int64_t digit = first; digit < end; digit++) {
        struct range bucket = bucket_at(context, digit);
        if (bucket.threads == 1)
            sort_items(bucket);
    }
}

static void sort_from_highest_digit(struct range range) {
    struct buckets buckets = {.range = range};
    buckets.range.key_bits = (int)max64(range.key_bits - DIGIT_BITS, 0);
    distribute(&buckets.range, buckets.range.key_bits, buckets.starts);
    threads_share(range.threads, RADIX, sort_small_buckets, &buckets);
    for (int digit = 0; digit < RADIX; digit++) {
        struct range bucket = bucket_at(&buckets, digit);
        if (bucket.threads > 1)
            sort_items(bucket);
    }
}

/* ---- Results ---- */

static void write_chunks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct range range = *(const struct range *)context;
    for (int64_t i = chunk_start(&range, first), stop = chunk_start(&range, end); i < stop; i++)
        range.positions[i] = (uint32_t)range.items[i];
}

static void break_ties(struct range range) {
    range.part = LOWER_HALVES;
    for (int64_t first = 0, end; first < range.count; first = end) {
        uint64_t upper = range.items[first] >> POSITION_BITS;
        end = range.key_bits == 0 ? range.count : first + 1;
        while (end < range.count && range.items[end] >> POSITION_BITS == upper)
            end++;
        if (end - first == 1)
            range.positions[first] = (uint32_t)range.items[first];
        else
            load_and_sort(
                subrange(range, first, end - first, threads_for(range.threads, end - first)));
    }
}

static void sort_items(struct range range) {
    if (range.key_bits > 0 && range.count > CACHED_ITEMS) {
        sort_from_highest_digit(range);
        return;
    }
    if (range.count <= FEW_ITEMS)
        sort_by_counting(&range);
    else
        sort_from_lowest_digit(&range);
    if (range.part == UPPER_HALVES)
        break_ties(range);
    else
        for_each_chunk(&range, write_chunks, &range);
}

/* ---- Rows ---- */

struct rows {
    const struct sort *sort;
    const char *keys;
    int64_t *positions;
    uint64_t *workspace;
    int threads_per_row;
};

static void sort_rows(void *context, int thread, int64_t first, int64_t end) {
    const struct rows *rows = context;
    int64_t length = rows->sort->length, key_bytes = rows->sort->key_bytes;
    uint64_t *items = rows->workspace + 2 * length * thread;
    for (int64_t row = first; row < end; row++)
        load_and_sort((struct range){
            .keys = rows->keys + row * length * key_bytes,
            .part = key_bytes == sizeof(uint32_t) ? WHOLE_KEYS : UPPER_HALVES,
            .count = length,
            .items = items,
            .spare = items + length,
            .positions = rows->positions + row * length,
            .threads = rows->threads_per_row,
        });
}

void host_sort(const struct sort *sort, const void *keys, int64_t *positions, void *workspace) {
    double nanoseconds = (double)sort->rows * (double)sort->length * NANOSECONDS_PER_ITEM;
    int across = threads_worth_using(sort->rows, nanoseconds);
    int within = threads_for(threads_available(), sort->length);
    struct rows rows = {sort, keys, positions, workspace, within > across ? within : 1};
    threads_share(within > across ? 1 : across, sort->rows, sort_rows, &rows);
}
