/* What one user has freed never reaches another through a job, whether that succeeds or not. */
#include "tests/suites.h"
#include "tests/support/marker.h"

#define F32(...) source(GPUC_FLOAT32, GPUC_SHAPE(__VA_ARGS__))

/* ---- Formulas, for every schedule ---- */

static enum { PLAIN_NUMBERS, MARKERS, BAD_INDICES } contents;

static gpuc_node source(gpuc_dtype dtype, gpuc_shape shape) {
    int64_t size = gpuc_shape_size(&shape);
    AUTO_BUFFER buffer = NULL;
    ASSERT_OK(gpuc_buffer_new(client, dtype, shape, &buffer));
    uint8_t *bytes = gpuc_buffer_data(buffer);
    for (size_t i = 0; i < gpuc_buffer_bytes(buffer); i++)
        bytes[i] = (uint8_t)(0x38 + i * i % 7); /* a modest number, in every floating type */
    if (contents == MARKERS)
        write_marker(bytes, gpuc_buffer_bytes(buffer));
    gpuc_node x = gpuc_from_buffer(g, buffer);
    if (contents != BAD_INDICES || size == 0)
        return x;
    gpuc_node mostly_beyond = gpuc_multiply(g, gpuc_iota(g, shape.dims[0]), gpuc_int(g, 3));
    return gpuc_take(g, x, mostly_beyond, 0, GPUC_OR_FAIL);
}

/* Some are out of range, and most places are never named. */
static gpuc_node sparse_positions(int64_t count) {
    return gpuc_multiply(g, gpuc_iota(g, count), gpuc_int(g, 7));
}

static gpuc_bounds write_bounds(void) {
    return contents == BAD_INDICES ? GPUC_OR_FAIL : GPUC_OR_DROP;
}

static gpuc_node empty(int64_t n) {
    const gpuc_value items[] = {{GPUC_VALUE_INT, .integer = n}, {GPUC_VALUE_INT, .integer = 33}};
    return gpuc_call(g, "empty", &(gpuc_argument){.value = {GPUC_VALUE_TUPLE, .tuple = {items, 2}}},
                     1);
}

static gpuc_node empty_product(int64_t n) {
    return gpuc_matmul(g, F32(3, n, 0), F32(3, 0, 33));
}

static gpuc_node empty_sum(int64_t n) {
    return gpuc_sum(g, F32(n, 0, 33), GPUC_AXES(1), false);
}

static gpuc_node gather_from_nothing(int64_t n) {
    return gpuc_take(g, F32(0, 33), sparse_positions(n), 0, GPUC_OR_FILL(gpuc_int(g, 1)));
}

static gpuc_node padding(int64_t n) {
    return gpuc_pad(g, F32(n, 29), &(gpuc_padding){.before = {3, 1}, .after = {2, 5}});
}

/* Whole chunks are loaded, which reach into what follows the tensor. */
static gpuc_node end_of_tensor(int64_t n) {
    gpuc_node x = stored(source(GPUC_FLOAT16, GPUC_SHAPE(n * 33)));
    return gpuc_add(g, gpuc_flip(g, x, GPUC_AXES(0)), total(g, gpuc_astype(g, x, GPUC_FLOAT32)));
}

static gpuc_node map(int64_t n) {
    return gpuc_flip(g, F32(n, 33), GPUC_AXES(1));
}

static gpuc_node tile(int64_t n) {
    return gpuc_matrix_transpose(g, F32(n, 131));
}

static gpuc_node rows(int64_t n) {
    return gpuc_softmax(g, F32(n, 33), GPUC_AXES(1));
}

static gpuc_node columns(int64_t n) {
    return gpuc_sum(g, F32(7, n * 33), GPUC_AXES(0), false);
}

static gpuc_node partial_sums(int64_t n) {
    return total(g, F32(n * 131));
}

static gpuc_node scan_along(int64_t n) {
    return gpuc_cumulative_sum(g, F32(n * 33), 0, true);
}

static gpuc_node scan_across(int64_t n) {
    return gpuc_cumulative_sum(g, F32(n, 33), 0, false);
}

static gpuc_node sort(int64_t n) {
    return gpuc_sort(g, F32(n * 33), 0, true);
}

static gpuc_node argsort(int64_t n) {
    return gpuc_argsort(g, F32(33, n), 1, false);
}

static gpuc_node top_k(int64_t n) {
    return gpuc_top_k(g, F32(n * 33), 5, 0, true).values;
}

static gpuc_node skinny_product(int64_t n) {
    return gpuc_matmul(g, source(GPUC_FLOAT16, GPUC_SHAPE(3, 301)),
                       source(GPUC_FLOAT16, GPUC_SHAPE(301, n)));
}

static gpuc_node library_product(int64_t n) {
    return gpuc_matmul(g, F32(n, 135), F32(135, 33));
}

static gpuc_node banded_products(int64_t n) {
    return gpuc_matmul(g, gpuc_matmul(g, F32(n % 50 + 13, 21), F32(21, 35)), F32(35, 27));
}

static gpuc_node put(int64_t n) {
    return gpuc_put(g, F32(n, 33), sparse_positions(n), F32(n, 33), 0, write_bounds());
}

static gpuc_node scatter_add(int64_t n) {
    return gpuc_scatter_add(g, F32(n, 33), sparse_positions(n), F32(n, 33), 0, write_bounds());
}

static gpuc_node join(int64_t n) {
    return gpuc_concat(g, (gpuc_node[]){F32(n, 31), F32(n, 0), F32(n, 3)}, 3, 1);
}

/* clang-format off */
#define FORMULA(function, ...) {#function, function, __VA_ARGS__}
/* clang-format on */

static const struct formula {
    const char *name;
    gpuc_node (*build)(int64_t n);
    bool can_fail;
    bool is_quick; /* to compile */
} formulas[] = {
    FORMULA(empty, false, true),
    FORMULA(empty_product, false, true),
    FORMULA(empty_sum, false, true),
    FORMULA(gather_from_nothing, false, false),
    FORMULA(padding, true, true),
    FORMULA(end_of_tensor, false, true),
    FORMULA(map, true, true),
    FORMULA(tile, true, false),
    FORMULA(rows, true, false),
    FORMULA(columns, true, false),
    FORMULA(partial_sums, true, true),
    FORMULA(scan_along, true, false),
    FORMULA(scan_across, true, false),
    FORMULA(sort, true, false),
    FORMULA(argsort, true, false),
    FORMULA(top_k, true, false),
    FORMULA(skinny_product, true, false),
    FORMULA(library_product, true, false),
    FORMULA(banded_products, true, false),
    FORMULA(put, true, false),
    FORMULA(scatter_add, true, false),
    FORMULA(join, true, false),
};

/* Results that come through the ring, and through segments. */
static const int64_t sizes[] = {61, 4099};

static const struct formula *formula;
static int64_t size;

static gpuc_future *run_formula(void) {
    new_graph();
    return submit(g, gpuc_astype(g, formula->build(size), GPUC_FLOAT32), GPUC_READ);
}

static gpuc_buffer *result_of(gpuc_future *future) {
    gpuc_buffer *buffer;
    ASSERT_OK(gpuc_future_buffer(future, 0, &buffer));
    gpuc_future_free(future);
    return buffer;
}

/* On every stream, for what lies outside the slab: staging, and the kernel's own memory. */
static void run_formula_on_markers(void) {
    contents = MARKERS;
    for (int i = 0; i < 4; i++)
        gpuc_buffer_free(result_of(run_formula()));
}

/* In memory that lasts until the test ends. */
static void *copy_of(gpuc_buffer *taken) {
    AUTO_BUFFER buffer = taken;
    return memcpy(test_alloc((int64_t)gpuc_buffer_bytes(buffer), 1), gpuc_buffer_data(buffer),
                  gpuc_buffer_bytes(buffer));
}

static void seek_with_formula(void) {
    contents = PLAIN_NUMBERS;
    const void *before = copy_of(result_of(run_formula()));
    leave_marker(run_formula_on_markers);
    AUTO_BUFFER after = result_of(run_formula());
    REQUIRE(memcmp(before, gpuc_buffer_data(after), gpuc_buffer_bytes(after)) == 0 &&
                !has_marker(gpuc_buffer_data(after), gpuc_buffer_bytes(after)) &&
                !mappings_have_marker(),
            "%s of size %ld shows the marker", formula->name, size);
    assert_memory_was_recycled();
}

/* A result is copied to shared memory, or made there, before the job is known to have failed. */
static void seek_with_bad_indices(void) {
    leave_marker(run_formula_on_markers);
    contents = BAD_INDICES;
    AUTO_FUTURE failed = run_formula();
    ASSERT_FAILS(gpuc_wait(failed), GPUC_BAD_INDEX, "out of range");
    REQUIRE(!mappings_have_marker(), "%s of size %ld shows the marker when it fails", formula->name,
            size);
    assert_memory_was_recycled();
}

START_TEST(no_job_shows_the_marker) {
    start_seeking();
    size = sizes[_i];
    for (formula = formulas; formula < formulas + COUNT_OF(formulas); formula++) {
        if (!formula->is_quick && !is_thorough() && on_cpu())
            continue;
        seek_with_formula();
        if (formula->can_fail)
            seek_with_bad_indices();
    }
}

/* ---- Jobs that are stopped ---- */

/* It is stopped with its sums begun, and its result not written. */
START_TEST(no_stopped_job_shows_the_marker) {
    start_seeking();
    leave_marker(NULL);
    gpuc_node places = gpuc_bitwise_and(g, gpuc_iota(g, (int64_t)1 << 37), gpuc_int(g, 1));
    gpuc_node counts = gpuc_scatter_add(g, gpuc_zeros(g, GPUC_SHAPE(sizes[_i] * 33), GPUC_INT64),
                                        places, gpuc_int(g, 1), 0, GPUC_OR_FAIL);
    int64_t slices = device_counter(client, pinned.device, "slices");
    AUTO_FUTURE stopped = submit(g, gpuc_astype(g, counts, GPUC_FLOAT32), GPUC_READ | GPUC_KEEP);
    AUTO_FUTURE dependant = submit(g, gpuc_negative(g, pending_node(stopped)), GPUC_READ);
    ASSERT_EVENTUALLY(device_counter(client, pinned.device, "slices") > slices + 2);
    gpuc_cancel(stopped);
    ASSERT_FAILS(gpuc_wait(stopped), GPUC_CANCELLED, "cancelled");
    ASSERT_FAILS(gpuc_wait(dependant), GPUC_CANCELLED, "cancelled");
    AUTO_TENSOR unwritten = future_tensor(stopped);
    ASSERT_FAILS(gpuc_download(unwritten, &(gpuc_buffer *){0}), GPUC_CANCELLED, "cancelled");
    ck_assert(!mappings_have_marker());
    assert_memory_was_recycled();
}

/* ---- Batches ---- */

enum { FULL_BATCH = 8, PART_BATCH = 5, WIDTH = 301 };

/* The matrix is large enough to be read once for the batch. */
static gpuc_program *prepare_layer(void) {
    gpuc_node x = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(WIDTH));
    gpuc_node y = gpuc_matmul(g, x, stored(F32(WIDTH, 257)));
    return prepare(gpuc_subtract(g, y, gpuc_max(g, y, GPUC_ALL_AXES, false)), PARAMETERS(x));
}

/* The jobs all wait for one, and so become ready together. */
static void run_batch(int count) {
    AUTO_PROGRAM program = prepare_layer();
    float x[WIDTH] = {1, 2, 3};
    if (contents == MARKERS)
        write_marker(x, sizeof x);
    gpuc_future *futures[FULL_BATCH];
    ASSERT_OK(gpuc_run(program, INPUTS({.data = x}), NULL, &futures[0]));
    AUTO_BUFFER alone = result_of(futures[0]);
    enum { ROUNDS = 12 }; /* so that every stream comes to replay it */
    int64_t batches = device_counter(client, pinned.device, "batches");
    for (int round = 0; round < ROUNDS; round++) {
        AUTO_FUTURE gate = submit_under(&(gpuc_policy){.device = "host"},
                                        slow_number(g, (int64_t)1 << 36), GPUC_READ);
        for (int i = 0; i < count; i++)
            ASSERT_OK(gpuc_run(program, INPUTS({.data = x}), PINNED(AFTER(gate)), &futures[i]));
        gpuc_cancel(gate);
        for (int i = 0; i < count; i++) {
            AUTO_BUFFER batched = result_of(futures[i]);
            ck_assert_mem_eq(gpuc_buffer_data(batched), gpuc_buffer_data(alone),
                             gpuc_buffer_bytes(alone));
        }
    }
    ck_assert_int_lt(device_counter(client, pinned.device, "batches") - batches,
                     (int64_t)ROUNDS * count);
}

static void run_full_batch_of_markers(void) {
    contents = MARKERS;
    run_batch(FULL_BATCH);
}

START_TEST(no_unused_row_of_a_batch_shows_the_marker) {
    start_seeking();
    leave_marker(run_full_batch_of_markers);
    run_batch(PART_BATCH);
    ck_assert(!mappings_have_marker());
    assert_memory_was_recycled();
}

void markers_tests(TCase *tests) {
    if (is_wrapped())
        return;
    tcase_add_loop_test(tests, no_job_shows_the_marker, 0, COUNT_OF(sizes));
    tcase_add_loop_test(tests, no_stopped_job_shows_the_marker, 0, COUNT_OF(sizes));
    if (!on_host())
        tcase_add_test(tests, no_unused_row_of_a_batch_shows_the_marker);
    markers_in_shared_memory_tests(tests);
}
