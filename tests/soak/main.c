/* The soak's options, its rounds and its figures. */
#include "tests/soak/soak.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#define MOST_ROUNDS 9
#define MOST_CLIENTS 1024
/* Processes that cause events. */
#define PROVOKERS 12
/* The first round only warms the caches up. It has this fraction of the time and of the events. */
#define WARM_UP_SHARE 10

#define USAGE                                                                                      \
    "usage: gpuc-soak [--seconds 60] [--events 0] [--clients 64] [--rounds 4] [--device host]\n"   \
    "                 [--seed 1]\n"                                                                \
    "It goes on until both the seconds and the events are reached. $GPUC_TEST_CACHE may name a\n"  \
    "folder in which to keep compiled kernels.\n"

static struct {
    int64_t seconds, events, clients, rounds, seed;
} options = {.seconds = 60, .clients = 64, .rounds = 4, .seed = 1};

static struct daemon daemon_under_test;
static pid_t director;

static int64_t parse_number(const char *option, int64_t least, int64_t most) {
    char *end;
    int64_t number = strtoll(optarg, &end, 10);
    if (end == optarg || *end || number < least || number > most)
        errx(2, "--%s takes a number from %" PRId64 " to %" PRId64, option, least, most);
    return number;
}

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"seconds", required_argument, NULL, 't'}, {"events", required_argument, NULL, 'e'},
        {"clients", required_argument, NULL, 'c'}, {"rounds", required_argument, NULL, 'r'},
        {"device", required_argument, NULL, 'd'},  {"seed", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},          {0}};
    pinned.device = "host";
    int letter;
    while ((letter = getopt_long(argc, argv, "", known, NULL)) > 0 && !strchr("h?", letter)) {
        if (letter == 't')
            options.seconds = parse_number("seconds", 0, INT32_MAX);
        else if (letter == 'e')
            options.events = parse_number("events", 0, INT32_MAX);
        else if (letter == 'c')
            options.clients = parse_number("clients", 1, MOST_CLIENTS);
        else if (letter == 'r')
            options.rounds = parse_number("rounds", 2, MOST_ROUNDS);
        else if (letter == 's')
            options.seed = parse_number("seed", 0, INT64_MAX);
        else
            pinned.device = optarg;
    }
    if (letter > 0 || optind < argc) {
        fputs(USAGE, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : 2);
    }
}

/* ---- Rounds ---- */

/* Clients rest between pieces of work, the longer the fewer the processors, so that the rogues get
 * their turn. */
static int64_t longest_rest(void) {
    cpu_set_t cores;
    int64_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return 4 * MILLISECOND * options.clients / (count * count);
}

/* One in four has no rings. */
static void be_client(int64_t number) {
    work_connect(daemon_under_test.local, number / WORK_KINDS % 4 != 1);
    int64_t rest = longest_rest() + 1;
    do {
        work_do((enum work)(number % WORK_KINDS));
        pause_up_to(rest);
    } while (!tally->round_is_over);
    work_disconnect();
}

static int64_t sum_of(const _Atomic int64_t counts[MOST_KINDS]) {
    int64_t sum = 0;
    for (int i = 0; i < MOST_KINDS; i++)
        sum += counts[i];
    return sum;
}

static void run_clients(uint64_t seed, int64_t time, int64_t events) {
    pid_t children[MOST_CLIENTS + PROVOKERS];
    int64_t end = now_ns() + time, last_event = sum_of(tally->events) + events;
    tally->round_is_over = false;
    for (int64_t i = 0; i < options.clients + PROVOKERS; i++) {
        if ((children[i] = spawn(i < options.clients ? "client" : "provoker", i, seed)) > 0)
            continue;
        if (i < options.clients)
            be_client(i);
        else
            rogues_provoke(daemon_under_test.local, seed);
        _exit(EXIT_SUCCESS);
    }
    for (; now_ns() < end || sum_of(tally->events) < last_event; usleep(20000))
        EXPECT(daemon_is_running(&daemon_under_test) && !tally->has_failed, "%s",
               daemon_is_running(&daemon_under_test) ? "a client has failed" : "gpucd has died");
    tally->round_is_over = true;
    for (int64_t i = 0; i < options.clients + PROVOKERS; i++)
        await_success(children[i]);
}

static struct reading run_round(int round, int64_t time, int64_t events) {
    int64_t start = now_ns();
    work_connect(daemon_under_test.local, false);
    work_set_up();
    work_disconnect();
    run_clients((uint64_t)options.seed * (MOST_ROUNDS + 1) + (uint64_t)round, time, events);

    work_connect(daemon_under_test.local, false);
    gauges_await_quiet();
    work_clear_up();
    work_disconnect();
    work_connect(daemon_under_test.local, false);
    struct reading reading = gauges_read(daemon_under_test.pid);
    work_disconnect();
    printf("Round %d took %.0f s; %" PRId64 " events and %" PRId64 " checked results so far\n",
           round, (double)(now_ns() - start) / SECOND, sum_of(tally->events),
           sum_of(tally->checked));
    return reading;
}

/* ---- The daemon, and the figures ---- */

/* Programs are not cached, since those of random lengths would still be filling the cache. */
static void start_daemon(void) {
    int backend_length = strcmp(pinned.device, "host") ? (int)strcspn(pinned.device, ":") : 0;
    sandbox_enter();
    daemon_init(&daemon_under_test,
                "[devices]\nbackends = %.*s\n[memory]\nidle_release = 1\n[cache]\nprograms = 0\n",
                backend_length, pinned.device);
    const char *cache = getenv("GPUC_TEST_CACHE");
    if (cache && *cache)
        snprintf(daemon_under_test.cache, sizeof daemon_under_test.cache, "%s", cache);
    /* What each thread keeps of its freed memory would count as in use. */
    setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", true);
    daemon_start(&daemon_under_test);
}

static void show_log_after_failure(void) {
    if (getpid() == director && daemon_under_test.child)
        fprintf(stderr, "FAILED with the seed %" PRId64 ". The log of gpucd, in %s:\n%s",
                options.seed, daemon_under_test.folder, daemon_log(&daemon_under_test));
}

static void print_counts(const char *title, const _Atomic int64_t counts[MOST_KINDS],
                         const char *const *names, int kinds) {
    printf("\n%-28s %9" PRId64 "\n", title, sum_of(counts));
    for (int i = 0; i < kinds; i++)
        printf("  %-26s %9" PRId64 "\n", names[i], counts[i]);
}

static void print_figures(void) {
    print_counts("Events", tally->events, misdeed_names, MISDEEDS);
    print_counts("Results checked", tally->checked, work_names, WORK_KINDS);
    work_connect(daemon_under_test.local, false);
    printf("\n%-28s %9" PRId64 "\n", "Jobs done", counter(client, "jobs.done"));
    printf("  %-26s %9" PRId64 "\n", "failed or cancelled", counter(client, "jobs.failed"));
    printf("  %-26s %9" PRId64 "\n", "requests by rings", counter(client, "rings.requests"));
    static const char *const paths[] = {"jobs", "batches", "replays"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        printf("  %-8s on %-14s %9" PRId64 "\n", paths[i], pinned.device,
               device_counter(client, pinned.device, paths[i]));
    work_disconnect();
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    tally = shared_new(sizeof *tally);
    director = getpid();
    work_init();
    start_daemon();
    atexit(show_log_after_failure);

    int64_t start = now_ns(), time = options.seconds * SECOND;
    struct reading readings[MOST_ROUNDS + 1];
    readings[0] = run_round(0, time / WARM_UP_SHARE,
                            max64(options.events / WARM_UP_SHARE, (int64_t)4 * MISDEEDS));
    for (int round = 1; round <= options.rounds; round++)
        readings[round] =
            run_round(round, time / options.rounds, ceil_div(options.events, options.rounds));
    print_figures();
    bool is_sound = gauges_judge(readings, (int)options.rounds + 1);
    is_sound &= daemon_stop(&daemon_under_test) && !tally->has_failed;
    sandbox_remove();
    printf("\n%s: %" PRId64 " clients on %s for %.0f s, %" PRId64 " events, %" PRId64
           " results right, seed %" PRId64 "\n",
           is_sound ? "Passed" : "FAILED", options.clients, pinned.device,
           (double)(now_ns() - start) / SECOND, sum_of(tally->events), sum_of(tally->checked),
           options.seed);
    return is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
