/* What a daemon does only once, as its counters show. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

static int64_t on_device(const char *path) {
    return device_counter(client, pinned.device, path);
}

/* From a new graph each time, as plain client code does. */
static void run_scaled_sum(int64_t length, double scale) {
    new_graph();
    array a = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(length));
    array b = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(length));
    EXPECT(apply(OP_add, apply(OP_multiply, constant(GPUC_FLOAT32, scale), a), b));
}

/* The number of times that anything costly has been done. */
static const char *slow_work(void) {
    return label_of("%ld driver allocations, %ld releases, %ld segments, %ld programs, %ld plans, "
                    "%ld compiled, %ld from disk",
                    on_device("memory.driver_allocations"), on_device("memory.driver_releases"),
                    counter(client, "segments.created"), counter(client, "programs.misses"),
                    on_device("plans"), on_device("kernels.compiled"),
                    on_device("kernels.from_disk"));
}

START_TEST(a_repeated_job_allocates_and_compiles_nothing) {
    const int64_t lengths[] = {100, 40000}; /* inline, and in segments */
    use_own_daemon("");
    for (int warm_up = 0; warm_up < 4; warm_up++)
        run_scaled_sum(lengths[_i], 2.5);
    const char *before = slow_work();
    int64_t launches = on_device("launches");
    for (int i = 0; i < 10; i++)
        run_scaled_sum(lengths[_i], i);
    ck_assert_str_eq(slow_work(), before);
    ck_assert_int_eq(on_device("launches"), launches + 10);
}

START_TEST(sessions_share_programs) {
    ck_assert(read_number(g, triangle(g, 4321)) == triangle_value(4321));
    int64_t misses = counter(client, "programs.misses"), hits = counter(client, "programs.hits");
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&shared_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    ck_assert(read_number(graph, triangle(graph, 4321)) == triangle_value(4321));
    ck_assert_int_eq(counter(client, "programs.misses"), misses);
    ck_assert_int_eq(counter(client, "programs.hits"), hits + 1);
}

START_TEST(a_new_length_or_scalar_compiles_nothing) {
    run_scaled_sum(5001, 2.5);
    int64_t kernels = on_device("kernels.compiled") + on_device("kernels.from_disk");
    run_scaled_sum(5001, -1);
    run_scaled_sum(5003, 0);
    run_scaled_sum(7777, 1);
    ck_assert_int_eq(on_device("kernels.compiled") + on_device("kernels.from_disk"), kernels);
}

START_TEST(idle_memory_is_given_back) {
    use_own_daemon("[memory]\nidle_release = 1\n");
    run_scaled_sum(40000, 2.5);
    new_graph();
    ck_assert_int_gt(on_device("memory.driver_allocations"), 0);
    ASSERT_EVENTUALLY(on_device("memory.reserved") == 0 && counter(client, "segments.live") == 0);
}

/* Each is a program of its own, and is left to the caches when its session ends. */
static void run_distinct_programs(int count) {
    for (int i = 0; i < count; i++) {
        ck_assert(read_number(g, triangle(g, 100 + i)) == triangle_value(100 + i));
        reconnect();
    }
}

START_TEST(caches_keep_to_their_bytes) {
    use_own_daemon("[cache]\nmemory = 64K\n");
    run_distinct_programs(40);
    ck_assert_int_lt(counter(client, "programs.cached"), 40);
    ck_assert_int_gt(counter(client, "programs.idle_bytes"), 32 * KIB);
    ck_assert_int_le(counter(client, "programs.idle_bytes"), 64 * KIB);
    ck_assert_int_le(on_device("idle_plan_bytes"), 64 * KIB);
    ck_assert_int_le(on_device("kernels.idle_bytes"), 64 * KIB);

    int64_t plans = on_device("plans");
    run_distinct_programs(1);
    ck_assert_int_eq(on_device("plans"), plans + 1);
}

static int64_t bytes_found;

static int add_size(UNUSED const char *path, const struct stat *status, int kind) {
    bytes_found += kind == FTW_F ? status->st_size : 0;
    return 0;
}

static int64_t bytes_under(const char *folder) {
    bytes_found = 0;
    ck_assert(ftw(daemon_path(&own_daemon, folder).text, add_size, 4) == 0 || errno == ENOENT);
    return bytes_found;
}

START_TEST(kernels_on_disk_keep_to_their_bytes) {
    use_own_daemon("");
    run_scaled_sum(100, 2.5);
    int64_t limit = bytes_under("cache/kernels") * 3 / 2;
    ck_assert(daemon_stop(&own_daemon));
    use_own_daemon(label_of("[cache]\ndisk = %ld\n", limit));
    run_scaled_sum(100, 2.5);
    run_distinct_programs(1);
    ck_assert(read_number(g, total(g, filled(g, GPUC_FLOAT32, GPUC_SHAPE(7), 1))) == 7);
    ck_assert_int_ge(on_device("kernels.compiled"), 3);
    ck_assert_int_le(bytes_under("cache/kernels"), limit);
    ck_assert(daemon_stop(&own_daemon));
    ck_assert_int_le(bytes_under("cache/pocl"), limit);
}

/* Only gpucd's own files: a driver's are the driver's to check. */
static void damage_kernel_files(int (*damage)(const char *, const struct stat *, int)) {
    ck_assert_int_eq(ftw(daemon_path(&own_daemon, "cache/kernels").text, damage, 4), 0);
}

static int cut_short(const char *path, const struct stat *status, int kind) {
    return kind == FTW_F ? truncate(path, status->st_size / 2) : 0;
}

static int change_a_byte(const char *path, const struct stat *status, int kind) {
    if (kind != FTW_F)
        return 0;
    FILE *file = fopen(path, "r+e");
    REQUIRE(file, "cannot open %s", path);
    fseek(file, status->st_size / 2, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, -1, SEEK_CUR);
    fputc(byte ^ 1, file);
    return fclose(file);
}

static void assert_first_job_loads(int64_t compiled, int64_t from_disk) {
    run_scaled_sum(100, 2.5);
    ck_assert_int_eq(on_device("kernels.compiled"), compiled);
    ck_assert_int_eq(on_device("kernels.from_disk"), from_disk);
    restart_own_daemon();
}

START_TEST(kernels_outlast_a_restart_unless_damaged) {
    use_own_daemon("");
    assert_first_job_loads(1, 0);
    damage_kernel_files(cut_short);
    assert_first_job_loads(1, 0);
    damage_kernel_files(change_a_byte);
    assert_first_job_loads(1, 0);
    assert_first_job_loads(0, 1);
}

void caches_tests(TCase *tests) {
    tcase_add_test(tests, sessions_share_programs);
    if (!on_host())
        tcase_add_test(tests, a_new_length_or_scalar_compiles_nothing);
    if (is_wrapped())
        return; /* the rest start daemons that the wrapper would not see */
    tcase_add_loop_test(tests, a_repeated_job_allocates_and_compiles_nothing, 0, 2);
    tcase_add_test(tests, idle_memory_is_given_back);
    tcase_add_test(tests, caches_keep_to_their_bytes);
    if (on_host())
        return;
    tcase_add_test(tests, kernels_outlast_a_restart_unless_damaged);
    tcase_add_test(tests, kernels_on_disk_keep_to_their_bytes);
}
