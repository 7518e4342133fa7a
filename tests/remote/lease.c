/* What happens when either side vanishes. A process that is stopped stands for a machine that has
 * gone: its connection stays open, and says nothing. */
#include "tests/remote/remote.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#define SHORT_LEASE "[remote]\nlease = 3\n"
#define LARGE_BYTES (LARGE * (int64_t)sizeof(int64_t))

static void vanish_with_a_tensor(void) {
    gpuc_tensor *tensor = keep_node(g, gpuc_iota(g, LARGE));
    raise(SIGSTOP);
    ASSERT_EVENTUALLY(gpuc_session_number(client) == 1);
    ASSERT_FAILS(gpuc_download(tensor, &(gpuc_buffer *){0}), GPUC_LOST, "lease of 3 s");
    REQUIRE(read_number(g, triangle(g, 10)) == 45, "a new session does not work");
}

/* The one that is quiet, and the one that waits, were last in the library before the other left. */
START_TEST(only_a_client_that_has_vanished_loses_its_memory) {
    use_remote_daemon(SHORT_LEASE);
    AUTO_TENSOR kept = keep_node(g, gpuc_iota(g, LARGE));
    AUTO_CLIENT busy = daemon_connect(&own_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(busy);
    AUTO_FUTURE endless = submit(graph, slow_number(graph, (int64_t)1 << 40), GPUC_READ);
    pid_t child = fork_client(vanish_with_a_tensor);
    ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
    ASSERT_EVENTUALLY(!gpuc_ready_within(endless, 100 * MILLISECOND) &&
                      counter(watcher, "sessions") == 3);
    gpuc_cancel(endless);
    ASSERT_FAILS(gpuc_wait(endless), GPUC_CANCELLED, "cancelled");
    ASSERT_EVENTUALLY(memory_used() == LARGE_BYTES);
    ck_assert(tensor_total(kept) == triangle_value(LARGE));
    kill(child, SIGCONT);
    ck_assert_int_eq(wait_for_exit(child), 0);
}

static void die_with_a_tensor(void) {
    keep_node(g, gpuc_iota(g, LARGE));
    raise(SIGKILL);
}

START_TEST(a_connection_that_closes_ends_its_session_without_the_lease) {
    use_remote_daemon("[remote]\nlease = 3600\n");
    ck_assert_int_eq(wait_for_exit(fork_client(die_with_a_tensor)), 128 + SIGKILL);
    ASSERT_EVENTUALLY(counter(watcher, "sessions") == 2 && memory_used() == 0);
}

static void *stop_daemon_in_a_transfer(UNUSED void *nothing) {
    ASSERT_EVENTUALLY(counter(watcher, "chunks") > 0);
    kill(own_daemon.pid, SIGSTOP);
    return NULL;
}

static gpuc_status upload_for_ever(void) {
    const void *bytes = test_alloc(64 * MIB, 1);
    for (;;) {
        AUTO_TENSOR tensor = NULL;
        TRY(gpuc_upload(client, GPUC_UINT8, GPUC_SHAPE(64 * MIB), bytes, &pinned, &tensor));
    }
}

START_TEST(a_daemon_that_has_vanished_is_given_up) {
    use_remote_daemon(SHORT_LEASE);
    AUTO_CLIENT looping = daemon_connect(&own_daemon);
    struct pollfd events = {.events = POLLIN};
    ASSERT_OK(gpuc_descriptor(looping, &events.fd));
    pthread_t stopper;
    ck_assert_int_eq(pthread_create(&stopper, NULL, stop_daemon_in_a_transfer, NULL), 0);
    ASSERT_FAILS(upload_for_ever(), GPUC_UNAVAILABLE, "has not answered for 3 s");
    while (gpuc_dispatch(looping) == GPUC_OK)
        poll(&events, 1, -1);
    ASSERT_MENTIONS(gpuc_error(), "has not answered");
    pthread_join(stopper, NULL);
    kill(own_daemon.pid, SIGCONT);
}

static gpuc_tensor *heirloom;
static struct gate gate;

static void use_heirloom_later(void) {
    gate_pass(&gate);
    REQUIRE(tensor_total(heirloom) == triangle_value(LARGE), "the tensor is wrong");
}

static void bequeath_and_die(void) {
    heirloom = keep_node(g, gpuc_iota(g, LARGE));
    fork_into(use_heirloom_later);
    raise(SIGKILL);
}

START_TEST(a_child_inherits_after_its_parents_lease_has_ended) {
    use_remote_daemon(SHORT_LEASE);
    adopt_orphans();
    gate = gate_new();
    ck_assert_int_eq(wait_for_exit(fork_client(bequeath_and_die)), 128 + SIGKILL);
    ASSERT_EVENTUALLY(counter(watcher, "sessions") == 2);
    gate_open(&gate);
    assert_descendants_succeed();
    ASSERT_EVENTUALLY(memory_used() == 0 && counter(watcher, "forks") == 0);
}

void remote_lease_tests(TCase *tests) {
    tcase_add_test(tests, only_a_client_that_has_vanished_loses_its_memory);
    tcase_add_test(tests, a_connection_that_closes_ends_its_session_without_the_lease);
    tcase_add_test(tests, a_daemon_that_has_vanished_is_given_up);
    tcase_add_test(tests, a_child_inherits_after_its_parents_lease_has_ended);
}
