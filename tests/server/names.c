/* Published names: what each call does, and what clients see while they change. */
#include "tests/server/names.h"

#include <sys/mman.h>

START_TEST(a_name_outlasts_its_publisher_and_is_versioned) {
    publish_copies("w", 3, 4, NULL);
    reconnect();
    ck_assert_int_eq(sum_of("w"), 12);
    ck_assert_uint_eq(listed("w")->version, 1);
    publish_copies("w", 5, 2, NULL);
    ck_assert_int_eq(sum_of("w"), 10);
    ck_assert_uint_eq(listed("w")->version, 2);

    ASSERT_OK(gpuc_unpublish(client, "w"));
    ck_assert_ptr_null(listed("w"));
    ASSERT_FAILS(try_reading("w"), GPUC_NOT_FOUND, "nothing is published as \"w\"");
    ASSERT_FAILS(gpuc_unpublish(client, "w"), GPUC_NOT_FOUND, "\"w\"");
    reconnect();
    assert_all_released();
}

START_TEST(snapshots_and_graphs_keep_their_version) {
    ASSERT_OK(publish_pair("pair", 1, 4, NULL));
    AUTO_TENSOR snapshot = NULL;
    AUTO(gpuc_group_free) gpuc_group *group = NULL;
    ASSERT_OK(gpuc_snapshot(client, "pair/b", &snapshot));
    ASSERT_OK(gpuc_snapshot_group(client, "pair", &group));
    gpuc_node a = gpuc_from_name(g, "pair/a");
    ASSERT_OK(publish_pair("pair", 10, 7, NULL));

    char with_owner[64];
    snprintf(with_owner, sizeof with_owner, "@%u/pair/b", geteuid());
    gpuc_node both = total(g, gpuc_add(g, a, gpuc_from_name(g, with_owner)));
    ck_assert(read_number(g, both) == 8);
    AUTO_PROGRAM program = prepare_one(both, GPUC_READ);
    ck_assert(run_number(program) == 140);

    ASSERT_OK(gpuc_unpublish(client, "pair"));
    ck_assert(read_number(g, total(g, gpuc_from_tensor(g, snapshot))) == 4);
    ck_assert(group->version == 1 && group->count == 2);
    ck_assert_str_eq(group->members[1].name, "b");
    ck_assert(read_number(g, total(g, gpuc_from_tensor(g, group->members[1].tensor))) == 4);
}

START_TEST(members_change_alone) {
    ASSERT_OK(publish_pair("bert", 1, 4, TRANSIENT));
    publish_copies("bert/b", 2, 3, NULL);
    publish_copies("bert/layer/0.w", 5, 1, NULL);
    ASSERT_OK(gpuc_unpublish(client, "bert/a"));
    ck_assert(sum_of("bert/b") == 6 && sum_of("bert/layer/0.w") == 5);
    const gpuc_listed_name *bert = listed("bert");
    ck_assert(bert->version == 4 && bert->count == 2 && bert->options.transient);
    ck_assert_str_eq(bert->members[0].name, "b");
    ck_assert(bert->members[0].type.dtype == GPUC_INT64);
    ck_assert_int_eq(bert->members[0].type.shape.dims[0], 3);

    ASSERT_FAILS(try_reading("bert/a"), GPUC_NOT_FOUND, "\"bert\" has no member \"a\"");
    ASSERT_FAILS(gpuc_unpublish(client, "bert/a"), GPUC_NOT_FOUND, "no member \"a\"");
    ASSERT_FAILS(try_reading("bert"), GPUC_INVALID, "is a group", "\"bert/b\"");
    ASSERT_OK(gpuc_unpublish(client, "bert/b"));
    ASSERT_OK(gpuc_unpublish(client, "bert/layer/0.w"));
    ck_assert_ptr_null(listed("bert"));
}

START_TEST(a_tensor_and_a_group_do_not_mix) {
    AUTO_TENSOR rows = copies_of(1, 2);
    publish_copies("one", 1, 4, NULL);
    ASSERT_OK(publish_pair("pair", 1, 4, NULL));
    ASSERT_FAILS(gpuc_publish(client, "one/a", rows, NULL), GPUC_INVALID, "is one tensor");
    ASSERT_FAILS(gpuc_append(client, "pair", rows, NULL), GPUC_INVALID, "is a group");
    ASSERT_FAILS(try_reading("one/a"), GPUC_NOT_FOUND, "no member \"a\"");
    ASSERT_OK(publish_pair("one", 2, 4, NULL));
    ASSERT_OK(gpuc_publish(client, "pair", rows, NULL));
    ck_assert(sum_of("one/a") == 8 && sum_of("pair") == 2);
}

START_TEST(rows_are_appended_in_order) {
    for (int64_t start = 0; start < 30; start += 10) {
        gpuc_node numbers = gpuc_arange(g, start, start + 10, 1);
        AUTO_TENSOR rows = keep_node(g, gpuc_reshape(g, numbers, GPUC_SHAPE(5, 2)));
        ASSERT_OK(gpuc_append(client, "table", rows, NULL));
    }
    gpuc_node wanted = gpuc_reshape(g, gpuc_iota(g, 30), GPUC_SHAPE(15, 2));
    ck_assert(read_number(g, total(g, gpuc_equal(g, gpuc_from_name(g, "table"), wanted))) == 30);

    AUTO_TENSOR vector = copies_of(1, 2);
    AUTO_TENSOR floats = keep_node(g, gpuc_ones(g, GPUC_SHAPE(1, 2), GPUC_FLOAT32));
    AUTO_TENSOR lone = keep_node(g, triangle(g, 3));
    ASSERT_FAILS(gpuc_append(client, "table", vector, NULL), GPUC_INVALID, "[2]", "int64[15,2]");
    ASSERT_FAILS(gpuc_append(client, "table", floats, NULL), GPUC_BAD_TYPE, "float32[1,2]");
    ASSERT_FAILS(gpuc_append(client, "new", lone, NULL), GPUC_INVALID, "no rows");
    ck_assert(listed("table")->version == 3 && !listed("new"));
}

START_TEST(a_group_is_appended_to_wholly_or_not_at_all) {
    ASSERT_OK(publish_pair("pair", 1, 4, NULL));
    AUTO_TENSOR rows = copies_of(10, 2);
    AUTO_TENSOR floats = keep_node(g, gpuc_ones(g, GPUC_SHAPE(2), GPUC_FLOAT32));
    gpuc_member members[] = {{"a", rows}, {"b", floats}};
    ASSERT_FAILS(gpuc_append_group(client, "pair", members, 2, NULL), GPUC_BAD_TYPE, "float32");
    ck_assert_int_eq(sum_of("pair/a"), 4);
    members[1].tensor = rows;
    ASSERT_OK(gpuc_append_group(client, "pair", members, 2, NULL));
    ASSERT_OK(gpuc_append(client, "pair/b", rows, NULL));
    ck_assert(sum_of("pair/a") == 24 && sum_of("pair/b") == 44);
}

START_TEST(publishing_waits_for_its_tensor_and_shares_its_failure) {
    AUTO_FUTURE good = submit(g, triangle(g, 1 << 22), GPUC_KEEP);
    AUTO_FUTURE bad = submit(g, failing_node(), GPUC_KEEP);
    AUTO_TENSOR pending = future_tensor(good);
    AUTO_TENSOR failed = future_tensor(bad);
    ASSERT_OK(gpuc_publish(client, "w", pending, NULL));
    ASSERT_FAILS(gpuc_publish(client, "w", failed, NULL), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
    ck_assert_int_eq(sum_of("w"), triangle_value(1 << 22));
}

START_TEST(a_publish_that_does_not_fit_keeps_the_old_version) {
    ck_assert(daemon_stop(&own_daemon));
    use_own_daemon("[memory]\ndevice_limit = 24M\nslab = 1M\n");
    publish_copies("w", 1, 1 << 20, NULL);
    AUTO_TENSOR rows = copies_of(2, 1 << 20);
    ASSERT_FAILS(gpuc_append(client, "w", rows, NULL), GPUC_OUT_OF_MEMORY, "out of memory on host");
    ck_assert_int_eq(sum_of("w"), 1 << 20);
}

static gpuc_status overwrite(gpuc_buffer *const *arrays, UNUSED size_t count,
                             UNUSED void *context) {
    memset(gpuc_buffer_data(arrays[0]), 0xff, gpuc_buffer_bytes(arrays[0]));
    return GPUC_OK;
}

/* A large tensor on the host lies in memory that its client can write to. */
START_TEST(no_client_can_write_to_what_is_published) {
    gpuc_mapping mapping = {GPUC_MAP_UPDATE, .tensor = copies_of(1, 1 << 16)};
    ASSERT_OK(gpuc_publish(client, "w", mapping.tensor, TRANSIENT));
    ASSERT_OK(gpuc_host_map(client, &mapping, 1, overwrite, NULL, &pinned));
    gpuc_tensor_free(mapping.tensor);
    ASSERT_OK(gpuc_snapshot(client, "w", &mapping.tensor));
    ASSERT_OK(gpuc_host_map(client, &mapping, 1, overwrite, NULL, &pinned));
    gpuc_tensor_free(mapping.tensor);
    reconnect();
    ASSERT_EVENTUALLY(counter(client, "segments.live") == 0);
    ck_assert_int_eq(sum_of("w"), 1 << 16);
}

static const struct {
    const char *name, *reason;
} bad_names[] = {
    {"", "empty"},
    {"/etc/passwd", "empty"},
    {"a/", "slash"},
    {"a//b", "empty part"},
    {"a/b/", "empty part"},
    {"line\nbreak", "control"},
    {"a/\x1b[0m", "control"},
    {"\xff\xfe", "UTF-8"},
    {"__metadata__", "reserved"},
    {"a/__metadata__", "reserved"},
    {"@", "@USER/NAME"},
    {"@root", "@USER/NAME"},
    {"@0/@0/a", "cannot start with @"},
    {"123456789.123456789.123456789.123456789.123456789.123456789.123456789.123456789.1",
     "at most 80 bytes"},
    {NULL, "NULL"},
};

START_TEST(a_bad_name_is_refused) {
    AUTO_TENSOR tensor = copies_of(1, 1);
    ASSERT_OK(gpuc_publish(client, "a/fine", tensor, NULL));
    const char *name = bad_names[_i].name, *reason = bad_names[_i].reason;
    ASSERT_FAILS(gpuc_publish(client, name, tensor, NULL), GPUC_INVALID, reason);
    ASSERT_FAILS(gpuc_unpublish(client, name), GPUC_INVALID, reason);
    ASSERT_FAILS(try_reading(name), GPUC_INVALID, reason);
    ck_assert_uint_eq(listed("a")->version, 1);
}

START_TEST(bad_arguments_are_refused) {
    AUTO_TENSOR one = copies_of(1, 1);
    gpuc_member twice[] = {{"a", one}, {"a", one}}, unnamed[] = {{"", one}};
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    ASSERT_FAILS(gpuc_publish_group(client, "g", twice, 2, NULL), GPUC_INVALID, "\"a\"", "twice");
    ASSERT_FAILS(gpuc_publish_group(client, "g", twice, 0, NULL), GPUC_INVALID, "at least one");
    ASSERT_FAILS(gpuc_publish_group(client, "g", unnamed, 1, NULL), GPUC_INVALID, "no name");
    ASSERT_FAILS(gpuc_publish_group(client, "g/h", twice, 1, NULL), GPUC_INVALID, "slash");
    ASSERT_FAILS(gpuc_publish(client, "w", NULL, NULL), GPUC_INVALID, "tensor is NULL");
    ASSERT_FAILS(gpuc_publish(other, "w", one, NULL), GPUC_INVALID, "another client");
    ASSERT_FAILS(gpuc_publish(client, "w", one, &(gpuc_publishing){.group = "no such group"}),
                 GPUC_INVALID, "no Unix group \"no such group\"");
    ASSERT_FAILS(try_reading("@no such user/w"), GPUC_NOT_FOUND, "no user \"no such user\"");
    gpuc_from_name(g, "w");
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_NOT_FOUND, "nothing is published as \"w\"");
}

/* ---- Many clients ---- */

#define READERS 40
#define APPENDERS 6
#define APPENDS 10

static struct race { _Atomic int64_t last_version, joined; } * race;

static int64_t rows_of(int64_t version) {
    return 100 + version % 5 * 3000;
}

/* Version v has rows_of(v) copies of v in each member. */
static void read_until_the_last_version(void) {
    gpuc_node a = gpuc_from_name(g, "pair/a"), b = gpuc_from_name(g, "pair/b");
    gpuc_node facts[] = {gpuc_min(g, a, GPUC_ALL_AXES, false), gpuc_max(g, b, GPUC_ALL_AXES, false),
                         total(g, gpuc_equal(g, a, b))};
    AUTO_PROGRAM program = prepare_one(gpuc_stack(g, facts, COUNT_OF(facts), 0), GPUC_READ);
    race->joined++;
    for (int64_t version = 0; version < race->last_version; usleep(200)) {
        AUTO_FUTURE future = run_once(program);
        AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
        ASSERT_OK(gpuc_future_buffer(future, 0, &result));
        const int64_t *seen = gpuc_buffer_data(result);
        REQUIRE(seen[0] == seen[1] && seen[2] == rows_of(seen[0]), "a mixed version");
        REQUIRE(seen[0] >= version, "an older version after a newer");
        version = seen[0];
    }
}

START_TEST(clients_never_see_a_mixed_version_or_fail) {
    race = mmap(NULL, sizeof *race, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(race, MAP_FAILED);
    race->last_version = INT64_MAX;
    int64_t version = 1;
    ASSERT_OK(publish_pair("pair", version, rows_of(version), NULL));
    pid_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        readers[i] = fork_client(read_until_the_last_version);
    for (int with_all = 0; with_all < 60; with_all += race->joined == READERS) {
        version++;
        ASSERT_OK(publish_pair("pair", version, rows_of(version), version % 3 ? NULL : TRANSIENT));
    }
    race->last_version = version;
    for (int i = 0; i < READERS; i++)
        ck_assert_int_eq(wait_for_exit(readers[i]), 0);
    ck_assert_int_eq(counter(client, "jobs.failed"), 0);
}

static void append_ones(void) {
    AUTO_TENSOR rows = copies_of(1, 3);
    for (int i = 0; i < APPENDS; i++)
        ASSERT_OK(gpuc_append(client, "log", rows, NULL));
}

START_TEST(appends_from_many_clients_all_count) {
    pid_t appenders[APPENDERS];
    for (int i = 0; i < APPENDERS; i++)
        appenders[i] = fork_client(append_ones);
    for (int i = 0; i < APPENDERS; i++)
        ck_assert_int_eq(wait_for_exit(appenders[i]), 0);
    restart_own_daemon();
    ck_assert_int_eq(sum_of("log"), (int64_t)3 * APPENDERS * APPENDS);
    ck_assert_uint_eq(listed("log")->version, (uint64_t)APPENDERS * APPENDS);
}

static void start_daemon(void) {
    use_own_daemon("");
}

void names_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start_daemon, NULL);
    tcase_add_test(tests, a_name_outlasts_its_publisher_and_is_versioned);
    tcase_add_test(tests, snapshots_and_graphs_keep_their_version);
    tcase_add_test(tests, members_change_alone);
    tcase_add_test(tests, a_tensor_and_a_group_do_not_mix);
    tcase_add_test(tests, rows_are_appended_in_order);
    tcase_add_test(tests, a_group_is_appended_to_wholly_or_not_at_all);
    tcase_add_test(tests, publishing_waits_for_its_tensor_and_shares_its_failure);
    tcase_add_test(tests, a_publish_that_does_not_fit_keeps_the_old_version);
    tcase_add_test(tests, no_client_can_write_to_what_is_published);
    tcase_add_loop_test(tests, a_bad_name_is_refused, 0, COUNT_OF(bad_names));
    tcase_add_test(tests, bad_arguments_are_refused);
    tcase_add_test(tests, clients_never_see_a_mixed_version_or_fail);
    tcase_add_test(tests, appends_from_many_clients_all_count);
    names_disk_tests(tests);
    names_user_tests(tests);
    names_protocol_tests(tests);
}
