/* A row's result is a heap of the best positions so far, with the worst of them on top. */
#include "daemon/device/host/select.h"

#include "daemon/device/host/threads.h"
#include "proto/dtype.h"

#define NANOSECONDS_PER_KEY 0.5
/* Even if every key goes into the heap, this many take a few tens of milliseconds. */
#define LONGEST_STRETCH ((int64_t)1 << 20)

struct selection {
    const struct sort *sort;
    const void *keys;
    int64_t *heap;
    int64_t stretch;
    int64_t first_row;
};

static int64_t count_stretches(const struct sort *sort) {
    return ceil_div(sort->length, LONGEST_STRETCH);
}

int64_t host_count_select_parts(const struct sort *sort) {
    return sort->rows * count_stretches(sort);
}

static uint64_t key_at(const struct selection *row, int64_t position) {
    return row->sort->dtype == GPUC_UINT32 ? ((const uint32_t *)row->keys)[position]
                                           : ((const uint64_t *)row->keys)[position];
}

/* The heap lies in the result, where a client may have changed it. */
static uint64_t key_in_heap(const struct selection *row, int64_t position) {
    return key_at(row, (uint64_t)position < (uint64_t)row->sort->length ? position : 0);
}

static bool follows(const struct selection *row, int64_t a, int64_t b) {
    uint64_t first = key_in_heap(row, a), second = key_in_heap(row, b);
    return first != second ? first > second : a > b;
}

/* Puts `position` into a heap of `size`, at `hole` or below it. */
static void sink(const struct selection *row, int64_t size, int64_t hole, int64_t position) {
    int64_t *heap = row->heap;
    for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && follows(row, heap[child + 1], heap[child]);
        if (follows(row, position, heap[child]))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = position;
}

static void select_in_stretch(struct selection row) {
    int64_t count = row.sort->count, first = row.stretch * LONGEST_STRETCH;
    int64_t end = min64(first + LONGEST_STRETCH, row.sort->length);
    for (int64_t position = count; first == 0 && position-- > 0;)
        sink(&row, count, position, position);
    uint64_t worst = key_in_heap(&row, row.heap[0]);
    for (int64_t position = max64(first, count); position < end; position++) {
        if (key_at(&row, position) < worst) {
            sink(&row, count, 0, position);
            worst = key_in_heap(&row, row.heap[0]);
        }
    }
    for (int64_t size = count - 1; end == row.sort->length && size > 0; size--) {
        int64_t last = row.heap[size];
        row.heap[size] = row.heap[0];
        sink(&row, size, 0, last);
    }
}

static void select_rows(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct selection *all = context;
    const struct sort *sort = all->sort;
    int64_t key_bytes = (int64_t)dtypes[sort->dtype].size;
    for (int64_t row = all->first_row + first; row < all->first_row + end; row++)
        select_in_stretch(
            (struct selection){sort, (const char *)all->keys + row * sort->length * key_bytes,
                               all->heap + row * sort->count, .stretch = all->stretch});
}

/* The same stretch of every row comes first, so that threads can share them. */
void host_select(const struct sort *sort, int64_t first, int64_t end, const void *keys,
                 int64_t *positions) {
    for (int64_t part = first, rows; part < end; part += rows) {
        struct selection all = {sort, keys, .stretch = part / sort->rows, part % sort->rows};
        all.heap = positions;
        rows = min64(end - part, sort->rows - all.first_row);
        double keys_read = (double)rows * (double)min64(sort->length, LONGEST_STRETCH);
        threads_share(threads_worth_using(rows, keys_read * NANOSECONDS_PER_KEY), rows, select_rows,
                      &all);
    }
}
