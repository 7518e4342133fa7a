/* Input past each limit is refused, clearly, by a daemon and a client that have little memory and
 * processor time to spend on it. The suite `long_jobs` has the limits on a job's time. */
#include "proto/ops.h"
#include "tests/suites.h"
#include "tests/support/processes.h"

#include <stdio.h>
#include <sys/resource.h>
#include <zmq.h>

#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define IS_SANITIZED true /* which maps terabytes, and is several times slower */
#else
#define IS_SANITIZED false
#endif

#define CPU_SECONDS (IS_SANITIZED ? 100 : 10)
#define FURTHER_MEMORY GIB

/* ---- The caps ---- */

static size_t data_bytes(pid_t pid) {
    char text[PATH_SIZE];
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *status = fopen(text, "re");
    REQUIRE(status, "cannot read %s", text);
    while (fgets(text, sizeof text, status) && !strstr(text, "VmData:"))
        continue;
    fclose(status);
    return strtoul(text + strlen("VmData:"), NULL, 10) * KIB;
}

static void cap(pid_t pid) {
    ck_assert_int_eq(prlimit(pid, RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS}, NULL), 0);
    size_t bytes = data_bytes(pid) + FURTHER_MEMORY;
    ck_assert(IS_SANITIZED || prlimit(pid, RLIMIT_DATA, &(struct rlimit){bytes, bytes}, NULL) == 0);
}

static void start_capped(void) {
    stay_local();
    use_own_daemon("");
    cap(own_daemon.pid);
    cap(getpid());
}

static void assert_still_serving(void) {
    new_graph();
    ck_assert(read_number(g, triangle(g, 100)) == 4950);
}

static void assert_over_limit(const Gpuc__Reply *reply, const char *cause) {
    REQUIRE(reply->status == GPUC_OVER_LIMIT, "status %u: %s", reply->status, reply->error);
    ASSERT_MENTIONS(reply->error, cause);
}

/* ---- Messages ---- */

START_TEST(a_message_that_is_too_large_ends_only_its_session) {
    AUTO(raw_close) struct raw *raw = raw_new();
    zmq_setsockopt(raw->socket, ZMQ_RECONNECT_IVL, &(int){-1}, sizeof(int));
    ck_assert_int_eq(zmq_connect(raw->socket, own_daemon.local), 0);
    raw_hello(raw, WIRE_VERSION);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 2);
    raw_send_frame(raw,
                   (ProtobufCBinaryData){WIRE_MAX_MESSAGE + 1, test_alloc(WIRE_MAX_MESSAGE + 1, 1)},
                   false);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
}

/* Each node is some 500 bytes. */
START_TEST(the_library_sends_no_such_message) {
    gpuc_node x =
        gpuc_ones(g, GPUC_SHAPE(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2), GPUC_INT8);
    for (int i = 0; i < 200000; i++)
        x = gpuc_flip(g, x, GPUC_ALL_AXES);
    ASSERT_FAILS(gpuc_read(g, x, &pinned, &(gpuc_buffer *){0}), GPUC_OVER_LIMIT,
                 "over the limit of 67108864");
}

/* ---- Graphs ---- */

/* Lists that are packed one after another are one list. */
static ProtobufCBinaryData scalars(size_t count) {
    Gpuc__Node node = GPUC__NODE__INIT;
    node.op = OP_scalar;
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    graph.n_nodes = 1;
    graph.nodes = &(Gpuc__Node *){&node};
    ProtobufCBinaryData one = raw_pack(&graph);
    ProtobufCBinaryData all = {count * one.len, test_alloc((int64_t)count, one.len)};
    for (size_t i = 0; i < count; i++)
        memcpy(all.data + i * one.len, one.data, one.len);
    return all;
}

static ProtobufCBinaryData too_many_nodes(void) {
    return scalars(WIRE_MAX_NODES + 1);
}

static ProtobufCBinaryData a_message_full_of_nodes(void) {
    return scalars(WIRE_MAX_MESSAGE / 4 - 100);
}

static ProtobufCBinaryData joined(size_t operands, size_t outputs) {
    Gpuc__Node iota = GPUC__NODE__INIT, concat = GPUC__NODE__INIT;
    iota.op = OP_iota;
    concat.op = OP_concat;
    iota.n_attributes = concat.n_attributes = 1;
    iota.attributes = concat.attributes = &(int64_t){0};
    concat.operands = TEST_NEW(uint32_t, (int64_t)(concat.n_operands = operands));
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    graph.n_nodes = 2;
    graph.nodes = (Gpuc__Node *[]){&iota, &concat};
    graph.outputs = TEST_NEW(uint32_t, (int64_t)(graph.n_outputs = outputs));
    return raw_pack(&graph);
}

static ProtobufCBinaryData too_many_operands(void) {
    return joined(WIRE_MAX_OPERANDS + 1, 1);
}

static ProtobufCBinaryData too_many_outputs(void) {
    return joined(1, WIRE_MAX_NODES + 1);
}

static const struct {
    ProtobufCBinaryData (*pack)(void);
    const char *cause;
} large_graphs[] = {
    {too_many_nodes, "at most 1048576 nodes, not 1048577"},
    {a_message_full_of_nodes, "too many parts"},
    {too_many_operands, "at most 4194304 operands, not 4194305"},
    {too_many_outputs, "at most 1048576 outputs, not 1048577"},
};

START_TEST(a_graph_that_is_too_large_is_refused) {
    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Run run = GPUC__RUN__INIT;
    raw_define(raw, run.program = 1, large_graphs[_i].pack());
    assert_over_limit(raw_run(raw, &run), large_graphs[_i].cause);
}

START_TEST(a_list_that_is_too_long_is_refused) {
    enum { COUNT = WIRE_MAX_NODES + 1 };
    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Run run = GPUC__RUN__INIT;
    raw_define(raw, run.program = 1, joined(1, 0));
    run.after = TEST_NEW(uint64_t, run.n_after = COUNT);
    assert_over_limit(raw_run(raw, &run), "at most 1048576 others to come after");

    Gpuc__Argument argument = GPUC__ARGUMENT__INIT;
    run.arguments = TEST_NEW(Gpuc__Argument *, run.n_arguments = COUNT);
    for (size_t i = 0; i < COUNT; i++)
        run.arguments[i] = &argument;
    assert_over_limit(raw_run(raw, &run), "at most 1048576 arguments");

    Gpuc__Free release = GPUC__FREE__INIT;
    release.handles = TEST_NEW(uint64_t, release.n_handles = COUNT);
    raw_tell(raw, GPUC__REQUEST__BODY_FREE, &release);
    assert_over_limit(raw_receive(raw), "at most 1048576 handles");
}

START_TEST(the_library_refuses_too_many_nodes) {
    gpuc_node x = gpuc_iota(g, 3);
    for (int i = 0; i < WIRE_MAX_NODES; i++)
        x = gpuc_negative(g, x);
    ASSERT_FAILS(gpuc_read(g, x, &pinned, &(gpuc_buffer *){0}), GPUC_OVER_LIMIT,
                 "at most 1048576 nodes, not 1048577");
    new_graph();
    gpuc_diff(g, gpuc_iota(g, (int64_t)1 << 40), 0, 1 << 30, (gpuc_node){0}, (gpuc_node){0});
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_OVER_LIMIT, "diff", "at most 1048576 nodes");
}

START_TEST(the_library_refuses_too_large_a_shape) {
    gpuc_node x = gpuc_iota(g, 1);
    for (int rank = 1; rank <= GPUC_MAX_RANK; rank++) {
        ASSERT_OK(gpuc_graph_status(g));
        x = gpuc_expand_dims(g, x, GPUC_AXES(0));
    }
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "16 axes");
    new_graph();
    gpuc_zeros(g, GPUC_SHAPE(1 << 28, 1 << 28, 2), GPUC_BOOL);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "2^56 elements");
}

/* ---- Names and handles ---- */

static char *letters(size_t count) {
    return memset(test_alloc((int64_t)count + 1, 1), 'a', count);
}

static gpuc_status publish_members(gpuc_tensor *tensor, size_t count) {
    gpuc_member *members = TEST_NEW(gpuc_member, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        char *name = TEST_NEW(char, 24);
        snprintf(name, 24, "%zu", i);
        members[i] = (gpuc_member){name, tensor};
    }
    return gpuc_publish_group(client, "group", members, count, TRANSIENT);
}

START_TEST(a_name_that_is_too_large_is_refused) {
    AUTO_TENSOR tensor = copies_of(1, 1);
    ASSERT_OK(
        gpuc_publish_group(client, letters(80), &(gpuc_member){letters(512), tensor}, 1, NULL));
    ASSERT_FAILS(gpuc_publish(client, letters(81), tensor, NULL), GPUC_INVALID, "at most 80 bytes");
    ASSERT_FAILS(gpuc_publish(client, letters(32 * MIB), tensor, NULL), GPUC_INVALID,
                 "at most 80 bytes");
    ASSERT_FAILS(gpuc_publish_group(client, "a", &(gpuc_member){letters(513), tensor}, 1, NULL),
                 GPUC_INVALID, "512 bytes");
    ASSERT_FAILS(publish_members(tensor, WIRE_MAX_MEMBERS + 1), GPUC_OVER_LIMIT,
                 "at most 65536 members");
}

/* Each snapshot of the largest group takes as many handles. */
START_TEST(a_member_or_a_handle_too_many_is_refused) {
    AUTO_TENSOR tensor = copies_of(1, 1);
    ASSERT_OK(publish_members(tensor, WIRE_MAX_MEMBERS));
    ASSERT_FAILS(gpuc_publish(client, "group/more", tensor, NULL), GPUC_OVER_LIMIT,
                 "at most 65536 members");

    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Lookup lookup = GPUC__LOOKUP__INIT;
    lookup.name = "group";
    for (lookup.first_handle = 1; lookup.first_handle < WIRE_MAX_HANDLES;
         lookup.first_handle += WIRE_MAX_MEMBERS)
        ck_assert_int_eq(raw_ask(raw, GPUC__REQUEST__BODY_LOOKUP, &lookup)->status, GPUC_OK);
    lookup.name = "group/0";
    assert_over_limit(raw_ask(raw, GPUC__REQUEST__BODY_LOOKUP, &lookup), "at most 1048576 handles");
    raw_free(raw, 1);
    ck_assert_int_eq(raw_ask(raw, GPUC__REQUEST__BODY_LOOKUP, &lookup)->status, GPUC_OK);
}

void limits_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start_capped, assert_still_serving);
    tcase_add_test(tests, a_message_that_is_too_large_ends_only_its_session);
    tcase_add_test(tests, the_library_sends_no_such_message);
    tcase_add_loop_test(tests, a_graph_that_is_too_large_is_refused, 0, COUNT_OF(large_graphs));
    tcase_add_test(tests, a_list_that_is_too_long_is_refused);
    tcase_add_test(tests, the_library_refuses_too_many_nodes);
    tcase_add_test(tests, the_library_refuses_too_large_a_shape);
    tcase_add_test(tests, a_name_that_is_too_large_is_refused);
    tcase_add_test(tests, a_member_or_a_handle_too_many_is_refused);
}
