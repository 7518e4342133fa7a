/* What is merged is items: elements, or positions in the row. They go to and fro between the result
 * and the workspace, starting on the side that makes them end in the result. */
#include "daemon/device/host/runs.h"

#include "daemon/device/host/simd.h"
#include "daemon/device/host/sort.h"
#include "daemon/device/host/threads.h"
#include "daemon/device/order.h"

#include <string.h>

/* How many places ahead the keys of positions are prefetched. */
#define LOOK_AHEAD 16
#define NANOSECONDS_PER_ITEM 3

/* Of the two neighbouring runs that start at `first` and `middle`, into places `from` to `to`. */
struct merge {
    struct order order;
    const char *keys; /* of the row, if the items are positions */
    int64_t key_bytes, item_bytes, length;
    const char *source;
    char *target;
    int64_t first, middle, end;
    int64_t from, to;
    int threads;
};

static int count_passes(int64_t length, int64_t longest_run) {
    return __builtin_ctzll((uint64_t)ceil_pow2(ceil_div(length, longest_run)));
}

int64_t runs_count_parts(int64_t length, int64_t longest_run) {
    int passes = count_passes(length, longest_run);
    return (int64_t)(1 + passes) << passes;
}

/* ---- Merging ---- */

SPECIALISED uint64_t load(const char *array, int64_t place, int64_t bytes) {
    uint64_t item = 0;
    memcpy(&item, array + place * bytes, (size_t)bytes);
    return item;
}

/* A client may have changed the position, if it lay in the result. */
SPECIALISED const char *key_of_position(const struct merge *merge, int64_t place, int64_t bytes) {
    uint64_t position = load(merge->source, place, sizeof position);
    return merge->keys + (position < (uint64_t)merge->length ? position : 0) * (uint64_t)bytes;
}

SPECIALISED uint64_t key_at(const struct merge *merge, int64_t place, int64_t bytes,
                            bool looks_up) {
    return looks_up ? load(key_of_position(merge, place, bytes), 0, bytes)
                    : order_key(merge->order, load(merge->source, place, bytes));
}

/* Where the left run stands once the merge has come to `place`. Ties go to the left. */
SPECIALISED int64_t left_at(const struct merge *merge, int64_t place, int64_t bytes,
                            bool looks_up) {
    int64_t low = max64(merge->first, place - (merge->end - merge->middle));
    int64_t high = min64(place, merge->middle);
    while (low < high) {
        int64_t left = (low + high) / 2, right = merge->middle + place - left - 1;
        if (key_at(merge, right, bytes, looks_up) < key_at(merge, left, bytes, looks_up))
            high = left;
        else
            low = left + 1;
    }
    return low;
}

SPECIALISED void merge_places(const struct merge merge, int64_t place, int64_t end, int64_t bytes,
                              bool looks_up) {
    int64_t item = looks_up ? (int64_t)sizeof(int64_t) : bytes;
    int64_t left = left_at(&merge, place, bytes, looks_up), right = merge.middle + place - left;
    for (; place < end && left < merge.middle && right < merge.end; place++) {
        bool takes_right =
            key_at(&merge, right, bytes, looks_up) < key_at(&merge, left, bytes, looks_up);
        int64_t taken = takes_right ? right : left;
        if (looks_up)
            __builtin_prefetch(
                key_of_position(&merge, min64(taken + LOOK_AHEAD, merge.end - 1), bytes));
        memcpy(merge.target + place * item, merge.source + taken * item, (size_t)item);
        right += takes_right;
        left += !takes_right;
    }
    memcpy(merge.target + place * item, merge.source + (left < merge.middle ? left : right) * item,
           (size_t)((end - place) * item));
}

static void merge_shares(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct merge *merge = context;
    int64_t from = merge->from + (merge->to - merge->from) * first / merge->threads;
    int64_t to = merge->from + (merge->to - merge->from) * end / merge->threads;
    if (merge->keys && merge->key_bytes == sizeof(uint32_t))
        merge_places(*merge, from, to, sizeof(uint32_t), true);
    else if (merge->keys)
        merge_places(*merge, from, to, sizeof(uint64_t), true);
    else if (merge->key_bytes == sizeof(uint8_t))
        merge_places(*merge, from, to, sizeof(uint8_t), false);
    else if (merge->key_bytes == sizeof(uint16_t))
        merge_places(*merge, from, to, sizeof(uint16_t), false);
    else if (merge->key_bytes == sizeof(uint32_t))
        merge_places(*merge, from, to, sizeof(uint32_t), false);
    else
        merge_places(*merge, from, to, sizeof(uint64_t), false);
}

/* ---- Parts ---- */

/* Rounded up, so that the last run is a short one and the workspace has room after each. */
static int64_t start_of_run(int64_t length, int passes, int64_t run) {
    return ceil_div(length * run, (int64_t)1 << passes);
}

static void sort_run(struct sort run, const struct merge *merge, const char *from,
                     char *workspace) {
    char *items = merge->target + merge->from * merge->item_bytes;
    run.rows = 1;
    run.count = run.length = merge->to - merge->from;
    host_sort_rows(&run, from + merge->from * merge->key_bytes, items,
                   workspace + round_up((size_t)(merge->to * merge->item_bytes), sizeof(uint32_t)));
    for (int64_t i = 0; run.gives_positions && i < run.length; i++)
        ((uint64_t *)items)[i] += (uint64_t)merge->from;
}

void runs_do_part(const struct sort *sort, int64_t longest_run, int64_t part, const void *from,
                  void *to, void *workspace) {
    int64_t length = sort->length, key_bytes = (int64_t)dtypes[sort->dtype].size;
    int passes = count_passes(length, longest_run), pass = (int)(part >> passes);
    int64_t run = part % ((int64_t)1 << passes), runs = (int64_t)1 << pass;
    bool fills_result = (passes - pass) % 2 == 0;
    struct merge merge = {
        .order = order_of_sort(sort),
        .keys = sort->gives_positions ? from : NULL,
        .key_bytes = key_bytes,
        .item_bytes = sort->gives_positions ? (int64_t)sizeof(int64_t) : key_bytes,
        .length = length,
        .source = fills_result ? workspace : to,
        .target = fills_result ? to : workspace,
        .first = start_of_run(length, passes, run - run % runs),
        .middle = start_of_run(length, passes, run - run % runs + runs / 2),
        .end = start_of_run(length, passes, run - run % runs + runs),
        .from = start_of_run(length, passes, run),
        .to = start_of_run(length, passes, run + 1),
    };
    int64_t items = merge.to - merge.from;
    merge.threads = threads_worth_using(items, (double)items * NANOSECONDS_PER_ITEM);
    if (pass == 0)
        sort_run(*sort, &merge, from, workspace);
    else
        threads_share(merge.threads, merge.threads, merge_shares, &merge);
}
