/* gpuc-faults [-j WORKERS] [-n POINTS] [SWEEP...]: fails each call of a kind in turn, once and from
 * then on, in gpucd-faulty or in the copy of libgpuc that is linked into this program. See
 * docs/testing.md. */
#include "tests/faults/fault.h"
#include "tests/faults/scenario.h"
#include "tests/support/fixture.h"

#include <dirent.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define HANG_SECONDS 120
#define LOG_TAIL (4 * KIB)
#define NEVER INT64_MAX

enum victim { DAEMON, STARTING_DAEMON, LIBRARY };

struct sweep {
    const char *name;
    enum victim victim;
    enum fault_kind kind;
    bool is_on_device; /* and not on the host */
    bool is_remote;
    int cost; /* of a point, roughly, as a multiple of the cheapest */
};

static const struct sweep sweeps[] = {
    {"allocation", DAEMON, FAULT_ALLOCATION, .cost = 1},
    {"launch", DAEMON, FAULT_LAUNCH, .cost = 2},
    {"library", LIBRARY, FAULT_ALLOCATION, .cost = 1},
    {"remote-allocation", DAEMON, FAULT_ALLOCATION, .is_remote = true, .cost = 4},
    {"remote-library", LIBRARY, FAULT_ALLOCATION, .is_remote = true, .cost = 4},
    {"start", STARTING_DAEMON, FAULT_ALLOCATION, .cost = 12},
    {"device-allocation", DAEMON, FAULT_ALLOCATION, .is_on_device = true, .cost = 4},
    {"device-compile", DAEMON, FAULT_COMPILE, .is_on_device = true, .cost = 24},
    {"device-launch", DAEMON, FAULT_LAUNCH, .is_on_device = true, .cost = 4},
};

static int64_t sample; /* how many points of the cheapest sweep to try; 0 for all of each */
static int workers = 1, worker; /* each is a process, with a daemon of its own */

/* A worker's. Its test and its daemon share it, so that it outlasts either's crash. */
static struct progress {
    struct trigger daemons; /* first, where the daemon looks */
    struct trigger own;
    struct daemon daemon;
    int act;
} * progress;

/* Of one sweep, over all workers. */
static struct totals { _Atomic int64_t calls, runs, struck, noticed; } * totals;

static struct trigger *trigger_of(const struct sweep *sweep) {
    return sweep->victim == LIBRARY ? &progress->own : &progress->daemons;
}

/* ---- One point ---- */

static int count_descriptors(pid_t process) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = opendir(path);
    REQUIRE(folder, "the daemon has gone");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static struct { int daemons_descriptors, own_descriptors; } baseline;

static bool holds_nothing(void) {
    static const char *const counters[] = {"jobs.pending", "handles", "programs.cached",
                                           "segments.live", "devices.0.memory.used"};
    AUTO(json_decref) json_t *report = daemon_report(client);
    bool is_idle = report_number(report, "sessions") == 1;
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        is_idle &= report_number(report, counters[i]) == 0;
    return is_idle && (on_host() || device_counter(client, pinned.device, "memory.used") == 0);
}

/* `client` has been connected all along, and must not have noticed anything. */
static void assert_all_is_back(void) {
    scenario_clear(client);
    ASSERT_EVENTUALLY(holds_nothing());
    ck_assert_uint_eq(gpuc_session_number(client), 0);
    ASSERT_EVENTUALLY(count_descriptors(own_daemon.pid) <= baseline.daemons_descriptors);
    ASSERT_EVENTUALLY(count_descriptors(getpid()) <= baseline.own_descriptors);
}

static bool is_plausible(gpuc_status status) {
    return status == GPUC_OUT_OF_MEMORY || status == GPUC_OVER_LIMIT ||
           status == GPUC_DEVICE_FAILED || status == GPUC_UNAVAILABLE || status == GPUC_LOST;
}

/* Whatever has failed, the same client must then be able to do it all. */
static bool perform_and_recover(const struct sweep *sweep, const struct act *act) {
    struct trigger *armed = trigger_of(sweep);
    struct stage stage = {own_daemon.endpoint, pinned, daemon_connect(&own_daemon)};
    armed->kind = sweep->kind;
    gpuc_status status = act->perform(&stage);
    armed->kind = FAULT_NONE;
    if (status != GPUC_OK) {
        REQUIRE(armed->calls >= armed->first && is_plausible(status) && *gpuc_error(),
                "status %d: %s", status, gpuc_error());
        /* The end of the session may still be on its way to the client. */
        gpuc_status again = act->perform(&stage);
        if (again == GPUC_UNAVAILABLE || again == GPUC_LOST)
            again = act->perform(&stage);
        REQUIRE(again == GPUC_OK, "afterwards, status %d: %s", again, gpuc_error());
    }
    gpuc_client_free(stage.client);
    assert_all_is_back();
    return status != GPUC_OK;
}

static bool start_and_stop(const struct sweep *sweep) {
    struct trigger *armed = trigger_of(sweep);
    armed->kind = sweep->kind;
    int status = daemon_run(&own_daemon, "--exit-when-idle");
    own_daemon.child = 0;
    armed->kind = FAULT_NONE;
    AUTO(free) char *log = daemon_log(&own_daemon);
    REQUIRE(status <= 2 && !strstr(log, "Sanitizer") && !strstr(log, "runtime error"),
            "gpucd exited with %d:\n%s", status, log);
    return status != 0;
}

static void try_point(const struct sweep *sweep, int act, int64_t first, int64_t last) {
    struct trigger *armed = trigger_of(sweep);
    *armed = (struct trigger){.first = first, .last = last};
    progress->act = act;
    alarm(HANG_SECONDS);
    totals->noticed += sweep->victim == STARTING_DAEMON ? start_and_stop(sweep)
                                                        : perform_and_recover(sweep, &acts[act]);
    totals->runs += first != NEVER;
    totals->struck += armed->calls >= first;
}

/* ---- One sweep ---- */

/* Nothing is cached, so that each performance makes the same calls. Kernels are, unless their
 * making is what fails. */
static void set_up(const struct sweep *sweep) {
    bool keeps_kernels = sweep->kind != FAULT_COMPILE;
    const char *device = pinned.device = sweep->is_on_device ? pinned.device : "host";
    over_tcp = sweep->is_remote;
    trigger = &progress->own;
    daemon_init(&own_daemon,
                "[daemon]\nidle_exit = 0\n[devices]\nbackends = %.*s\n"
                "[memory]\nslab = 128K\nhost_limit = %d\n"
                "[cache]\nprograms = 0\n%s",
                on_host() ? 0 : (int)strcspn(device, ":"), device, SCENARIO_HOST_LIMIT,
                keeps_kernels ? "" : "kernels = 0\ndisk = 0\n");
    own_daemon.program = "gpucd-faulty";
    const char *cache = getenv("GPUC_TEST_CACHE");
    if (keeps_kernels && cache && *cache)
        snprintf(own_daemon.cache, sizeof own_daemon.cache, "%s", cache);
    progress->daemon = own_daemon;
    daemon_start(&own_daemon);
    /* A remote bystander would renew its lease, and so send requests that can fail. */
    ASSERT_OK(gpuc_connect(own_daemon.local, &client));

    struct stage stage = {own_daemon.endpoint, pinned, daemon_connect(&own_daemon)};
    for (int act = 0; act < ACT_COUNT; act++)
        ASSERT_OK(acts[act].perform(&stage));
    gpuc_client_free(stage.client);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1 && counter(client, "segments.live") == 0);
    baseline.daemons_descriptors = count_descriptors(own_daemon.pid);
    baseline.own_descriptors = count_descriptors(getpid());
    if (sweep->victim == STARTING_DAEMON)
        fixture_teardown(); /* which leaves a name on disk */
    else
        assert_all_is_back();
}

/* Points are numbered through all the acts, from 0. */
static void try_numbered(const struct sweep *sweep, const int64_t *calls, int64_t point,
                         bool persists) {
    int act = 0;
    while (point >= calls[act])
        point -= calls[act++];
    try_point(sweep, act, point + 1, persists ? NEVER : point + 1);
}

START_TEST(run_sweep) {
    const struct sweep *sweep = &sweeps[_i];
    signal(SIGALRM, SIG_DFL);
    set_up(sweep);
    int64_t calls[ACT_COUNT] = {0}, points = 0;
    for (int act = 0; act < (sweep->victim == STARTING_DAEMON ? 1 : ACT_COUNT); act++) {
        try_point(sweep, act, NEVER, NEVER);
        points += calls[act] = trigger_of(sweep)->calls;
    }
    REQUIRE(points > 0, "nothing was called");
    totals->calls = points;

    unsigned seed = (unsigned)(setting("GPUC_TEST_SEED", 0) + worker);
    for (int64_t i = worker; i < ceil_div(sample, sweep->cost); i += workers) {
        int64_t point = rand_r(&seed) % points;
        try_numbered(sweep, calls, point, rand_r(&seed) % 2);
    }
    for (int64_t point = worker; !sample && point < points; point += workers) {
        try_numbered(sweep, calls, point, false);
        try_numbered(sweep, calls, point, true);
    }
    fixture_teardown(); /* LeakSanitizer has the last word, in the daemon and here. */
}

static void tell_last_point(const struct sweep *sweep) {
    const struct trigger *armed = trigger_of(sweep);
    printf("The last to fail was call %ld of %s%s: addr2line -fipse %s", armed->first,
           sweep->victim == STARTING_DAEMON ? "the start" : acts[progress->act].name,
           armed->last == NEVER ? ", and all after it" : "",
           sweep->victim == LIBRARY ? "gpuc-faults" : "gpucd-faulty");
    for (size_t i = 0; i < COUNT_OF(armed->trace); i++)
        printf(" %#lx", armed->trace[i]);
    AUTO(free) char *log = daemon_log(&progress->daemon);
    size_t length = strlen(log);
    printf("\nThe daemon's log ends:\n%s", log + (length > LOG_TAIL ? length - LOG_TAIL : 0));
}

/* ---- The program ---- */

/* Zeroed. The descriptor stays open, and is inherited by daemons. */
static void *share(size_t size, int *fd) {
    *fd = memfd_create("gpuc-faults", 0);
    void *memory = *fd < 0 || ftruncate(*fd, (off_t)size) != 0
                       ? MAP_FAILED
                       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "cannot share memory");
    return memory;
}

static int work(int number) {
    char path[PATH_SIZE];
    int fd;
    progress = share(sizeof *progress, &fd);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    setenv(FAULT_FILE_VARIABLE, path, true);

    TCase *tests = tcase_create(sweeps[number].name);
    tcase_set_timeout(tests, 0);
    tcase_add_loop_test(tests, run_sweep, number, number + 1);
    Suite *suite = suite_create("faults");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_SILENT);
    int failures = srunner_ntests_failed(runner);
    if (failures > 0) {
        srunner_print(runner, CK_NORMAL);
        tell_last_point(&sweeps[number]);
    }
    srunner_free(runner);
    return failures;
}

static bool passes(int number) {
    int64_t start = now_ns();
    *totals = (struct totals){0};
    for (worker = 0; worker < workers; worker++) {
        pid_t child = fork();
        if (child < 0)
            err(EXIT_FAILURE, "cannot start a worker");
        if (child == 0)
            exit(work(number));
    }
    bool has_passed = true;
    for (int status; wait(&status) > 0;)
        has_passed &= status == 0;
    printf("%-18s %6.1f s  %ld calls; %ld runs, %ld with a fault, %ld with an error%s\n",
           sweeps[number].name, (double)(now_ns() - start) / SECOND, totals->calls, totals->runs,
           totals->struck, totals->noticed, has_passed ? "" : "; FAILED");
    fflush(stdout);
    return has_passed;
}

static int find_sweep(const char *name) {
    for (int i = 0; i < (int)COUNT_OF(sweeps); i++)
        if (strcmp(sweeps[i].name, name) == 0)
            return i;
    errx(EXIT_FAILURE, "there is no sweep \"%s\"", name);
}

int main(int argc, char **argv) {
    for (int option; (option = getopt(argc, argv, "j:n:")) != -1;) {
        long number = option == '?' ? 0 : strtol(optarg, NULL, 10);
        if (number <= 0)
            errx(EXIT_FAILURE, "usage: gpuc-faults [-j WORKERS] [-n POINTS] [SWEEP...]");
        if (option == 'j')
            workers = (int)number;
        else
            sample = number;
    }
    pinned.device = getenv("GPUC_TEST_DEVICE") ?: "opencl:0";
    check_set_max_msg_size(64 * KIB);
    sandbox_enter();
    scenario_init();
    totals = share(sizeof *totals, &(int){0});
    int failures = 0;
    for (int i = optind; i < argc; i++)
        failures += !passes(find_sweep(argv[i]));
    for (int i = 0; optind == argc && i < (int)COUNT_OF(sweeps); i++)
        failures += !passes(i);
    sandbox_remove();
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
