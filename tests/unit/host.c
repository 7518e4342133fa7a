/* The host's copies and threads, at sizes and moments that whole jobs seldom meet. */
#include "daemon/device/host/copy.h"
#include "daemon/device/host/nonzero.h"
#include "daemon/device/host/threads.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* Around each width at which a copy changes its method. */
static const int64_t extents[] = {2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 300};

static int64_t position_of_lane(const struct pattern *pattern, int64_t lane) {
    int64_t position = 0;
    for (int axis = 0; axis < pattern->rank; lane /= pattern->axes[axis++].extent)
        position += lane % pattern->axes[axis].extent * pattern->axes[axis].stride;
    return position;
}

/* The buffers end where the pattern does, so that a sanitizer sees any access beyond it. */
static void check_copies(const struct pattern *pattern, size_t size) {
    int64_t count = pattern_volume(pattern), lowest = 0, highest = 0;
    for (int axis = 0; axis < pattern->rank; axis++) {
        int64_t reach = (pattern->axes[axis].extent - 1) * pattern->axes[axis].stride;
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    size_t bytes = (size_t)(highest - lowest + 1) * size, first = (size_t)-lowest * size;
    AUTO(free) char *memory = calloc(bytes, 1);
    AUTO(free) char *expected = calloc(bytes, 1);
    AUTO(free) char *lanes = malloc((size_t)count * size);
    for (size_t i = 0; i < bytes; i++)
        memory[i] = (char)(i % 251 + 1);

    copy_gather(lanes, memory + first, pattern, size);
    int64_t wrong = 0;
    for (int64_t lane = 0; lane < count; lane++) {
        size_t at = (size_t)(position_of_lane(pattern, lane) - lowest) * size;
        wrong += memcmp(lanes + (size_t)lane * size, memory + at, size) != 0;
        memcpy(expected + at, memory + at, size);
    }
    ck_assert_int_eq(wrong, 0);

    static const enum scatter_manner manners[] = {SCATTER_EACH, SCATTER_UNCACHED};
    for (size_t i = 0; i < COUNT_OF(manners); i++) {
        memset(memory, 0, bytes);
        copy_scatter(memory + first, lanes, manners[i], pattern, size);
        ck_assert(memcmp(memory, expected, bytes) == 0);
    }
}

START_TEST(copies_move_each_element_and_no_other) {
    for (size_t i = 0; i < COUNT_OF(extents) * COUNT_OF(extents); i++) {
        int64_t a = extents[i % COUNT_OF(extents)], b = extents[i / COUNT_OF(extents)];
        const int64_t strides[][2] = {{1, a + 1}, {b, 1}, {b + 3, 1}, {-1, a},        {-b, 1},
                                      {0, 1},     {1, 0}, {2, 2 * a}, {3, -3 * a - 1}};
        for (size_t k = 0; k < COUNT_OF(strides) && a * b < 10000; k++) {
            struct pattern pattern = {2, {{a, strides[k][0]}, {b, strides[k][1]}}};
            check_copies(&pattern, (size_t)1 << _i);
            if (a * b > 100)
                continue;
            pattern_extend(&pattern, 19, k % 2 ? 0 : 1000);
            check_copies(&pattern, (size_t)1 << _i);
        }
    }
}

START_TEST(a_panel_reaches_each_row_and_nothing_between) {
    enum { GAP = 3 };
    int64_t size = (int64_t)1 << _i, most = PANEL_DEPTH / size;
    const int64_t depths[] = {1, 3, 5, most / 2, most - 1, most};
    for (size_t i = 0; i < COUNT_OF(extents) * COUNT_OF(depths) * 2; i++) {
        int64_t length = extents[i / 2 % COUNT_OF(extents)],
                depth = depths[i / 2 / COUNT_OF(extents)];
        struct pattern_axis rows = {length, depth + GAP}, lines = {depth, length + GAP};
        size_t bytes = (size_t)((length * rows.stride - GAP) * size);
        int64_t panel_bytes = (depth * lines.stride - GAP) * size;
        AUTO(free) char *memory = calloc(bytes, 1);
        AUTO(free) char *expected = calloc(bytes, 1);
        AUTO(free) char *panel = malloc((size_t)panel_bytes);
        for (int64_t at = 0; at < panel_bytes; at++)
            panel[at] = (char)(at % 251 + 1);
        for (int64_t row = 0; row < length; row++)
            for (int64_t line = 0; line < depth; line++)
                memcpy(expected + (row * rows.stride + line) * size,
                       panel + (line * lines.stride + row) * size, (size_t)size);
        copy_panel(memory, rows, panel, lines, i % 2, (size_t)size);
        ck_assert(memcmp(memory, expected, bytes) == 0);
    }
}

enum { CALLERS = 3, ROUNDS = 2000, MOST_ITEMS = 40, MOST_THREADS = 4 };

struct tally {
    int threads;
    int visits[MOST_ITEMS];
    atomic_bool is_seated[MOST_THREADS];
};

static atomic_int faults;

static void visit(void *context, int thread, int64_t first, int64_t end) {
    struct tally *tally = context;
    faults += thread >= tally->threads || atomic_exchange(&tally->is_seated[thread], true);
    for (int64_t item = first; item < end; item++)
        tally->visits[item]++;
    for (int64_t until = now_ns() + MICROSECOND; now_ns() < until;) /* so that helpers can come */
        continue;
    tally->is_seated[thread] = false;
}

static void *share_repeatedly(UNUSED void *nothing) {
    for (int round = 0; round < ROUNDS; round++) {
        struct tally tally = {.threads = 1 + round % MOST_THREADS};
        int items = round % (MOST_ITEMS + 1);
        threads_share(tally.threads, items, visit, &tally);
        for (int item = 0; item < MOST_ITEMS; item++)
            faults += tally.visits[item] != (item < items);
    }
    return NULL;
}

START_TEST(callers_that_share_helpers_get_each_item_done_once) {
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, share_repeatedly, NULL), 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    ck_assert_int_eq(faults, 0);
}

/* A client that writes its own graphs may ask for more, or fewer, than there are. */
START_TEST(nonzero_gives_exactly_as_many_positions_as_were_asked_for) {
    enum { LENGTH = 200000, APART = 1000, UNTOUCHED = -1 };
    const int64_t counts[] = {1, 150, LENGTH / APART, 500}, count = counts[_i];
    static uint8_t mask[LENGTH];
    static int64_t positions[501];
    for (int i = 0; i < LENGTH; i++)
        mask[i] = i % APART == 7 ? 200 : 0;
    memset(positions, UNTOUCHED, sizeof positions);
    struct sort sort = {GPUC_BOOL, true, 1, LENGTH, count, .gives_positions = true};
    host_nonzero(&sort, 0, host_count_nonzero_parts(&sort), mask, positions, &(int64_t){UNTOUCHED});
    for (int64_t i = 0; i < count; i++)
        ck_assert_int_eq(positions[i], i < LENGTH / APART ? i * APART + 7 : 0);
    ck_assert_int_eq(positions[count], UNTOUCHED);
}

TCase *host_tests(void) {
    TCase *tests = tcase_create("host");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, copies_move_each_element_and_no_other, 0, 5);
    tcase_add_loop_test(tests, a_panel_reaches_each_row_and_nothing_between, 0, 5);
    tcase_add_test(tests, callers_that_share_helpers_get_each_item_done_once);
    tcase_add_loop_test(tests, nonzero_gives_exactly_as_many_positions_as_were_asked_for, 0, 4);
    return tests;
}
