/* Configuration, endpoints, and daemons that clients start. */
#include "tests/suites.h"

#include "proto/endpoint.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static const struct {
    const char *config, *line, *culprit;
} bad_configs[] = {
    {"[devices]\n\nstreems = 2\n", ":3", "streems"},
    {"[devices]\nstreams = 0\n", ":2", "streams"},
    {"[devices]\nstreams = 65\n", ":2", "streams"},
    {"[devices]\nbackends = vulkan\n", ":2", "vulkan"},
    {"[memory]\nslab = 1M\ndevice_limit = 12Q\n", ":3", "device_limit"},
    {"[memory]\ndevice_limit = 99999999999T\n", ":2", "device_limit"},
    {"[memory]\nslab = -1\n", ":2", "slab"},
    {"[nonsense]\nslab = 1M\n", ":2", "slab"},
    {"[memory]\nslab\n", ":2", "gpucd.conf"},
};

START_TEST(a_bad_configuration_is_named) {
    struct daemon daemon;
    daemon_init(&daemon, "%s", bad_configs[_i].config);
    const char *options[] = {"--check-config", NULL};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        ck_assert_int_eq(daemon_run(&daemon, options[i]), 2);
        AUTO(free) char *log = daemon_log(&daemon);
        ASSERT_MENTIONS(log, daemon_path(&daemon, "gpucd.conf").text, bad_configs[_i].line,
                        bad_configs[_i].culprit);
    }
}

START_TEST(checking_a_good_configuration_starts_nothing) {
    struct daemon daemon;
    daemon_init(&daemon, "; a comment\n[memory]\nslab = 4M\n[cache]\ndisk = 1G\n");
    ck_assert_int_eq(daemon_run(&daemon, "--check-config"), 0);
    ck_assert_int_ne(access(daemon_path(&daemon, "gpuc").text, F_OK), 0);
    ck_assert_int_eq(daemon_run(&daemon, "--no-such-option"), 2);
}

START_TEST(a_second_daemon_on_an_endpoint_is_refused) {
    use_own_daemon("");
    struct daemon second;
    daemon_init(&second, HOST_ONLY);
    memcpy(second.local, own_daemon.local, sizeof second.local);
    ck_assert_int_eq(daemon_run(&second, NULL), 1);
    AUTO(free) char *log = daemon_log(&second);
    ASSERT_MENTIONS(log, own_daemon.folder);
    ck_assert_int_eq(daemon_run(&second, "--on-demand"), 0);

    AUTO(gpuc_client_free) gpuc_client *newcomer = daemon_connect(&own_daemon);
    ck_assert_int_eq(counter(newcomer, "pid"), own_daemon.pid);
}

START_TEST(only_its_user_may_connect) {
    use_own_daemon("");
    const char *sockets[] = {"gpuc", "gpuc.side"};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        struct stat status;
        ck_assert_int_eq(stat(daemon_path(&own_daemon, sockets[i]).text, &status), 0);
        ck_assert_uint_eq(status.st_mode & (S_IRWXG | S_IRWXO), 0);
    }
}

START_TEST(a_named_endpoint_is_used_or_reported) {
    AUTO(gpuc_client_free) gpuc_client *named = NULL;
    ASSERT_FAILS(gpuc_connect(NULL, &named), GPUC_UNAVAILABLE, getenv("GPUC_ENDPOINT"));
    ASSERT_FAILS(gpuc_connect("nonsense", &named), GPUC_INVALID, "nonsense");
    setenv("GPUC_ENDPOINT", shared_daemon.endpoint, true);
    ASSERT_OK(gpuc_connect(NULL, &named));
    ck_assert_int_eq(counter(named, "pid"), shared_daemon.pid);
}

/* Makes this a user who has no daemon yet. One that is started becomes a child of this process. */
static void become_a_new_user(void) {
    struct daemon home;
    daemon_init(&home, HOST_ONLY "[daemon]\nidle_exit = 2\n");
    ck_assert_int_eq(mkdir(daemon_path(&home, "gpuc").text, 0700), 0);
    ck_assert_int_eq(
        rename(daemon_path(&home, "gpucd.conf").text, daemon_path(&home, "gpuc/gpucd.conf").text),
        0);
    setenv("XDG_RUNTIME_DIR", home.folder, true);
    setenv("XDG_CONFIG_HOME", home.folder, true);
    unsetenv("GPUC_ENDPOINT");
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

/* Of the daemon that a client with no endpoint gets; 0 if it gets none. */
static pid_t default_daemon(void) {
    AUTO(gpuc_client_free) gpuc_client *session = NULL;
    return gpuc_connect(NULL, &session) == GPUC_OK ? (pid_t)counter(session, "pid") : 0;
}

static void stop_started_daemon(pid_t daemon) {
    ck_assert_int_gt(daemon, 0);
    kill(daemon, SIGTERM);
    ck_assert_int_eq(wait_for_exit(daemon), 0);
}

START_TEST(a_started_daemon_exits_when_idle_and_is_started_again) {
    become_a_new_user();
    gpuc_client *session;
    ASSERT_OK(gpuc_connect(NULL, &session));
    pid_t first = (pid_t)counter(session, "pid");
    ASSERT_EVENTUALLY(counter(session, "uptime_s") >= 3); /* a session keeps it */
    gpuc_client_free(session);
    ck_assert_int_eq(wait_for_exit(first), 0);
    stop_started_daemon(default_daemon());
}

START_TEST(the_next_call_replaces_a_started_daemon_that_has_died) {
    become_a_new_user();
    AUTO(gpuc_client_free) gpuc_client *session = NULL;
    ASSERT_OK(gpuc_connect(NULL, &session));
    pid_t first = (pid_t)counter(session, "pid");
    kill(first, SIGKILL);
    ck_assert_int_eq(wait_for_exit(first), 128 + SIGKILL);
    ASSERT_EVENTUALLY(gpuc_session_number(session) == 1);
    stop_started_daemon((pid_t)counter(session, "pid"));
}

START_TEST(racing_clients_get_one_daemon) {
    become_a_new_user();
    pid_t racers[8];
    pid_t *found =
        mmap(NULL, sizeof racers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(found, MAP_FAILED);
    for (size_t i = 0; i < COUNT_OF(racers); i++) {
        racers[i] = fork();
        if (racers[i] == 0) {
            found[i] = default_daemon();
            _exit(0);
        }
    }
    for (size_t i = 0; i < COUNT_OF(racers); i++) {
        ck_assert_int_eq(wait_for_exit(racers[i]), 0);
        ck_assert_int_eq(found[i], found[0]);
    }
    stop_started_daemon(found[0]);
}

START_TEST(a_started_daemon_keeps_nothing_of_its_caller) {
    become_a_new_user();
    int ends[2], output = dup(STDOUT_FILENO);
    ck_assert_int_eq(pipe(ends), 0);
    dup2(ends[1], STDOUT_FILENO);
    pid_t daemon = default_daemon();
    dup2(output, STDOUT_FILENO);
    close(ends[1]);

    struct pollfd reader = {.fd = ends[0]};
    ck_assert(poll(&reader, 1, 0) == 1 && reader.revents & POLLHUP);
    ck_assert_int_ne(getsid(daemon), getsid(0));
    stop_started_daemon(daemon);
}

START_TEST(starting_can_be_forbidden) {
    become_a_new_user();
    setenv("GPUC_AUTOSTART", "0", true);
    gpuc_client *session;
    ASSERT_FAILS(gpuc_connect(NULL, &session), GPUC_UNAVAILABLE, getenv("XDG_RUNTIME_DIR"));
}

void startup_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_bad_configuration_is_named, 0, COUNT_OF(bad_configs));
    tcase_add_test(tests, checking_a_good_configuration_starts_nothing);
    tcase_add_test(tests, a_second_daemon_on_an_endpoint_is_refused);
    tcase_add_test(tests, only_its_user_may_connect);
    tcase_add_test(tests, a_named_endpoint_is_used_or_reported);
    if (access(&ENDPOINT_SYSTEM[strlen("ipc://")], F_OK) == 0) {
        puts("Skipping the tests of starting on demand: clients would use the system service.");
        return;
    }
    tcase_add_test(tests, a_started_daemon_exits_when_idle_and_is_started_again);
    tcase_add_test(tests, the_next_call_replaces_a_started_daemon_that_has_died);
    tcase_add_test(tests, racing_clients_get_one_daemon);
    tcase_add_test(tests, a_started_daemon_keeps_nothing_of_its_caller);
    tcase_add_test(tests, starting_can_be_forbidden);
}
