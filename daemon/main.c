/* gpucd: sets the stages up, then becomes the engine thread. */
#include "daemon/detach.h"
#include "daemon/engine/log.h"
#include "daemon/options.h"

#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum { EXIT_USAGE = 2, ENGINE_PRIORITY = 10 };

struct daemon {
    struct options options;
    struct config config;
    struct server server;
    struct scheduler *scheduler;
    struct watch signals;
    struct alarm tick;
    bool stopping;
};

static void on_signal(struct watch *watch) {
    CONTAINER_OF(watch, struct daemon, signals)->stopping = true;
}

static void on_tick(struct alarm *tick) {
    struct daemon *daemon = CONTAINER_OF(tick, struct daemon, tick);
    int64_t now = now_ns(), idle_since = now - daemon->config.idle_release * SECOND;
    server_tick(&daemon->server, idle_since);
    scheduler_trim(daemon->scheduler, idle_since);
    loop_set_alarm(tick, now + SECOND, on_tick);
    bool is_idle = server_vacant_since(&daemon->server) < now - daemon->config.idle_exit * SECOND;
    /* Leaving would lose the names that are not on disk. */
    daemon->stopping |= daemon->options.on_demand && is_idle && daemon->server.names.transient == 0;
}

static pthread_t engine_thread;

/* For a thread that started before main, as a profiler's does, and so has nothing blocked. */
static void pass_to_engine(int signal) {
    pthread_kill(engine_thread, signal);
}

/* Signals are blocked before any thread starts and read from a descriptor, because drivers install
 * handlers of their own. */
static gpuc_status watch_signals(struct daemon *daemon) {
    static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};
    sigset_t stop;
    sigemptyset(&stop);
    engine_thread = pthread_self();
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        sigaddset(&stop, stop_signals[i]);
        sigaction(stop_signals[i],
                  &(struct sigaction){.sa_handler = pass_to_engine, .sa_flags = SA_RESTART}, NULL);
    }
    sigset_t blocked = stop;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    daemon->signals.fd = signalfd(-1, &stop, SFD_CLOEXEC | SFD_NONBLOCK);
    if (daemon->signals.fd < 0)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot watch for signals");
    return loop_watch(&daemon->signals, EPOLLIN);
}

/* Each client takes two descriptors. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Clients that spin would otherwise share the engine's processor, and starve there. A daemon
 * without the privilege still has the weight of its own session or service. Only this thread is
 * affected. */
static void raise_priority(void) {
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - ENGINE_PRIORITY);
}

static gpuc_status serve(struct daemon *daemon) {
    struct options *options = &daemon->options;
    umask(077);
    raise_descriptor_limit();
    if (sodium_init() < 0)
        return FAIL(GPUC_UNAVAILABLE, "cannot start libsodium");
    TRY(options_prepare(options));
    gpuc_status claim = server_init(&daemon->server, options->endpoints, options->endpoint_count);
    if (claim == GPUC_OVER_LIMIT && options->on_demand)
        return GPUC_OK; /* Another client won the race, and its daemon will serve both. */
    TRY(claim);
    if (options->on_demand)
        TRY(detach_begin(options->state_dir));

    TRY(loop_init());
    TRY(watch_signals(daemon));
    TRY(scheduler_new(&daemon->config, options->cache_dir, &daemon->scheduler));
    TRY(server_start(&daemon->server, daemon->scheduler, options->state_dir));
    detach_end(GPUC_OK);
    loop_set_alarm(&daemon->tick, now_ns() + SECOND, on_tick);
    raise_priority();
    while (!daemon->stopping)
        server_turn(&daemon->server);
    return GPUC_OK;
}

int main(int argc, char **argv) {
    static struct daemon daemon = {.signals = {-1, on_signal}};
    options_parse(argc, argv, &daemon.options);
    daemon.config = config_defaults();
    if (*daemon.options.config_file &&
        config_read(daemon.options.config_file, &daemon.config) != GPUC_OK) {
        log_line("%s", error_message());
        return EXIT_USAGE;
    }
    if (daemon.options.check_config)
        return EXIT_SUCCESS;

    gpuc_status status = serve(&daemon);
    if (status != GPUC_OK)
        log_line("%s", error_message());
    detach_end(status);
    loop_unwatch(&daemon.signals);
    loop_clear_alarm(&daemon.tick);
    server_done(&daemon.server);
    scheduler_free(daemon.scheduler);
    loop_done();
    return status == GPUC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
