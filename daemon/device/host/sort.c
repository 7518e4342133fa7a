/* Sorting for positions; quicksort.c sorts elements.
 *
 * What is sorted is items: 32 bits of a key, above its position. No two are equal, so every way of
 * ordering them is stable. Keys of 64 bits are ordered by their upper halves, and then each run of
 * ties by its lower halves.
 *
 * A range of items is split by its highest digit until it fits the cache, and then sorted from its
 * lowest digit up. The shortest ranges are sorted by counting. */
#include "daemon/device/host/sort.h"

#include "daemon/device/host/nonzero.h"
#include "daemon/device/host/quicksort.h"
#include "daemon/device/host/runs.h"
#include "daemon/device/host/select.h"
#include "daemon/device/host/simd.h"
#include "daemon/device/host/threads.h"
#include "proto/dtype.h"

#include <string.h>

#define POSITION_BITS 32
#define DIGIT_BITS 8
#define RADIX (1 << DIGIT_BITS)

/* The most items that are sorted by counting, and that fit the second-level cache twice. */
#define FEW_ITEMS 64
#define CACHED_ITEMS 32768

/* Items that are counted side by side: one vector of the widest kind. */
#define COUNTED_TOGETHER 8
/* How many places ahead the keys of ties are prefetched. */
#define LOOK_AHEAD 24

#define MOST_CHUNKS 32
#define NANOSECONDS_PER_ITEM 5
/* A row is sorted in one go if it has up to this many elements for each thread. */
#define MOST_ITEMS_OF_THREAD ((int64_t)1 << 23)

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

/* Works on places `first` to `end - 1`. */
typedef void chunk_work(void *context, int chunk, int64_t first, int64_t end);

struct chunked_pass {
    int64_t count, chunks;
    chunk_work *work;
    void *context;
};

static void run_chunks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct chunked_pass *pass = context;
    for (int64_t chunk = first; chunk < end; chunk++)
        pass->work(pass->context, (int)chunk, pass->count * chunk / pass->chunks,
                   pass->count * (chunk + 1) / pass->chunks);
}

SPECIALISED void for_each_chunk(const struct range *range, chunk_work *work, void *context) {
    int chunks = chunk_count(range);
    if (chunks == 1)
        work(context, 0, 0, range->count);
    else
        threads_share(chunks, chunks, run_chunks,
                      &(struct chunked_pass){range->count, chunks, work, context});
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
    const struct range *range;
    /* For each chunk, the bits that are set in any of its items, and in all of them. */
    uint64_t any[MOST_CHUNKS], all[MOST_CHUNKS];
};

static void load_chunk(void *context, int chunk, int64_t first, int64_t end) {
    struct loading *loading = context;
    const struct range range = *loading->range;
    uint64_t any = 0, all = UINT64_MAX;
    for (int64_t i = first; i < end; i++) {
        uint64_t item = range.items[i] = item_for(&range, i);
        any |= item;
        all &= item;
    }
    loading->any[chunk] = any;
    loading->all[chunk] = all;
}

static void load_and_sort(struct range range) {
    struct loading loading;
    loading.range = &range;
    for_each_chunk(&range, load_chunk, &loading);
    uint64_t any = 0, all = UINT64_MAX;
    for (int chunk = 0; chunk < chunk_count(&range); chunk++) {
        any |= loading.any[chunk];
        all &= loading.all[chunk];
    }
    uint32_t differing = (uint32_t)((any ^ all) >> POSITION_BITS);
    range.key_bits = differing ? 32 - __builtin_clz(differing) : 0;
    sort_items(range);
}

static int digit_of(uint64_t item, int64_t shift) {
    return (int)(item >> (POSITION_BITS + shift)) & (RADIX - 1);
}

/* Moves a range's items to its spare memory, in the order of one digit. */
struct distribution {
    const struct range *range;
    int shift;
    /* For each chunk and digit: how many items it has, then where the next of them goes. */
    uint32_t places[MOST_CHUNKS][RADIX];
};

static void count_chunk(void *context, int chunk, int64_t first, int64_t end) {
    struct distribution *distribution = context;
    const uint64_t *items = distribution->range->items;
    uint32_t *counts = memset(distribution->places[chunk], 0, sizeof *distribution->places);
    for (int64_t i = first, shift = distribution->shift; i < end; i++)
        counts[digit_of(items[i], shift)]++;
}

static void move_chunk(void *context, int chunk, int64_t first, int64_t end) {
    struct distribution *distribution = context;
    const struct range range = *distribution->range;
    uint32_t *places = distribution->places[chunk];
    for (int64_t i = first, shift = distribution->shift; i < end; i++)
        range.spare[places[digit_of(range.items[i], shift)]++] = range.items[i];
}

/* Orders the items by the digit at `shift`. Digit d then lies from starts[d] to starts[d + 1]. */
static void distribute(struct range *range, int shift, uint32_t starts[RADIX + 1]) {
    struct distribution distribution; /* large, so each chunk clears only its own part */
    distribution.range = range;
    distribution.shift = shift;
    for_each_chunk(range, count_chunk, &distribution);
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
    for_each_chunk(range, move_chunk, &distribution);
    swap_buffers(range);
}

/* ---- The three ways to sort ---- */

/* An item's place is the number of smaller ones. That is quadratic, but has no branches. */
FOR_EACH_PROCESSOR static void sort_by_counting(struct range *range) {
    const uint64_t *items = range->items;
    int64_t count = range->count;
    for (int64_t first = 0; first < count; first += COUNTED_TOGETHER) {
        uint64_t own[COUNTED_TOGETHER], smaller[COUNTED_TOGETHER] = {0};
        EACH_LANE(COUNTED_TOGETHER)
            own[lane] = items[min64(first + lane, count - 1)];
        for (int64_t other = 0; other < count; other++)
            EACH_LANE(COUNTED_TOGETHER)
                smaller[lane] += items[other] < own[lane];
        for (int lane = 0; lane < COUNTED_TOGETHER; lane++)
            range->spare[smaller[lane]] = own[lane];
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

static void write_chunk(void *context, UNUSED int chunk, int64_t first, int64_t end) {
    const struct range range = *(const struct range *)context;
    for (int64_t i = first; i < end; i++)
        range.positions[i] = (uint32_t)range.items[i];
}

static bool ties_with_next(const struct range *range, int64_t place) {
    return place + 1 < range->count &&
           (range->items[place] ^ range->items[place + 1]) >> POSITION_BITS == 0;
}

static void prefetch_if_tied(const struct range *range, int64_t place) {
    if (!ties_with_next(range, place))
        return;
    __builtin_prefetch((const uint64_t *)range->keys + (uint32_t)range->items[place]);
    __builtin_prefetch((const uint64_t *)range->keys + (uint32_t)range->items[place + 1]);
}

static void break_ties(struct range range) {
    range.part = LOWER_HALVES;
    if (range.key_bits == 0 && range.count > 1) {
        load_and_sort(range);
        return;
    }
    for (int64_t first = 0, last = 0; last < range.count; last++) {
        prefetch_if_tied(&range, last + LOOK_AHEAD);
        if (ties_with_next(&range, last))
            continue;
        if (first == last)
            range.positions[first] = (uint32_t)range.items[first];
        else
            load_and_sort(subrange(range, first, last + 1 - first, 1));
        first = last + 1;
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
        for_each_chunk(&range, write_chunk, &range);
}

/* ---- Rows ---- */

struct rows {
    const struct sort *sort;
    const char *from;
    char *to, *workspace;
    int threads_per_row;
};

static void sort_rows_for_positions(void *context, int thread, int64_t first, int64_t end) {
    const struct rows *rows = context;
    int64_t length = rows->sort->length, key_bytes = (int64_t)dtypes[rows->sort->dtype].size;
    uint64_t *items = (uint64_t *)rows->workspace + 2 * length * thread;
    for (int64_t row = first; row < end; row++)
        load_and_sort((struct range){
            .keys = rows->from + row * length * key_bytes,
            .part = key_bytes == sizeof(uint32_t) ? WHOLE_KEYS : UPPER_HALVES,
            .count = length,
            .items = items,
            .spare = items + length,
            .positions = (int64_t *)rows->to + row * length,
            .threads = rows->threads_per_row,
        });
}

static void sort_rows_of_elements(void *context, int thread, int64_t first, int64_t end) {
    const struct rows *rows = context;
    int64_t length = rows->sort->length, bytes = (int64_t)dtypes[rows->sort->dtype].size;
    char *workspace = rows->workspace + 2 * length * thread * max64(bytes, sizeof(uint32_t));
    for (int64_t row = first; row < end; row++)
        quicksort_row(rows->sort, rows->from + row * length * bytes,
                      rows->to + row * length * bytes, workspace, rows->threads_per_row);
}

void host_sort_rows(const struct sort *sort, const void *from, void *to, void *workspace) {
    double nanoseconds = (double)sort->rows * (double)sort->length * NANOSECONDS_PER_ITEM;
    int across = threads_worth_using(sort->rows, nanoseconds);
    int within = threads_for(threads_available(), sort->length);
    bool shares_rows = within > across;
    threads_share(shares_rows ? 1 : across, sort->rows,
                  sort->gives_positions ? sort_rows_for_positions : sort_rows_of_elements,
                  &(struct rows){sort, from, to, workspace, shares_rows ? within : 1});
}

/* ---- Parts ---- */

static int64_t longest_run(void) {
    return MOST_ITEMS_OF_THREAD * threads_available();
}

int64_t host_count_sort_parts(const struct sort *sort) {
    if (sort_lists_nonzero(sort))
        return host_count_nonzero_parts(sort);
    return sort->count < sort->length ? host_count_select_parts(sort)
                                      : sort->rows * runs_count_parts(sort->length, longest_run());
}

void host_sort(const struct sort *sort, int64_t first, int64_t end, const void *from, void *to,
               void *workspace) {
    if (sort_lists_nonzero(sort))
        return host_nonzero(sort, first, end, from, to, workspace);
    if (sort->count < sort->length)
        return host_select(sort, first, end, from, to);
    int64_t from_row = sort->length * (int64_t)dtypes[sort->dtype].size;
    int64_t to_row = sort->gives_positions ? sort->length * (int64_t)sizeof(int64_t) : from_row;
    int64_t parts = runs_count_parts(sort->length, longest_run());
    if (parts == 1) {
        struct sort some = *sort;
        some.rows = end - first;
        host_sort_rows(&some, (const char *)from + first * from_row, (char *)to + first * to_row,
                       workspace);
        return;
    }
    for (int64_t part = first; part < end; part++)
        runs_do_part(sort, longest_run(), part % parts,
                     (const char *)from + part / parts * from_row,
                     (char *)to + part / parts * to_row, workspace);
}
