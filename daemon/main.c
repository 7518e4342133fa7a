/* gpucd: sets the stages up, then becomes the engine thread. */
#include "daemon/detach.h"
#include "daemon/engine/log.h"
#include "daemon/options.h"

#include <signal.h>
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

enum { EXIT_USAGE = 2 };

struct daemon {
    struct options options;
    struct config config;
    struct server server;
    struct scheduler *scheduler;
    struct watch signals, clock;
    bool stopping;
};

static void on_signal(struct watch *watch) {
    CONTAINER_OF(watch, struct daemon, signals)->stopping = true;
}

static void on_tick(struct watch *watch) {
    struct daemon *daemon = CONTAINER_OF(watch, struct daemon, clock);
    uint64_t ticks;
    if (read(watch->fd, &ticks, sizeof ticks) < 0 || daemon->stopping)
        return;
    int64_t now = now_ns(), idle_since = now - daemon->config.idle_release * SECOND;
    server_tick(&daemon->server, idle_since);
    scheduler_trim(daemon->scheduler, idle_since);
    daemon->stopping = daemon->options.on_demand && server_vacant_since(&daemon->server) <
                                                        now - daemon->config.idle_exit * SECOND;
}

/* Signals are blocked before any thread starts and read from a descriptor, because drivers install
 * handlers of their own. */
static gpuc_status watch_signals_and_clock(struct daemon *daemon) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGHUP);
    sigset_t blocked = stop;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, NULL);

    daemon->signals.fd = signalfd(-1, &stop, SFD_CLOEXEC | SFD_NONBLOCK);
    daemon->clock.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    struct itimerspec each_second = {{.tv_sec = 1}, {.tv_sec = 1}};
    if (daemon->signals.fd < 0 || timerfd_settime(daemon->clock.fd, 0, &each_second, NULL) != 0)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot watch signals and the clock");
    TRY(loop_watch(&daemon->signals, EPOLLIN));
    return loop_watch(&daemon->clock, EPOLLIN);
}

/* Each client takes two descriptors. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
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
    TRY(watch_signals_and_clock(daemon));
    TRY(scheduler_new(&daemon->config, options->cache_dir, &daemon->scheduler));
    TRY(server_start(&daemon->server, daemon->scheduler));
    detach_end(GPUC_OK);
    while (!daemon->stopping)
        loop_turn(!scheduler_poll(daemon->scheduler));
    return GPUC_OK;
}

int main(int argc, char **argv) {
    static struct daemon daemon = {.signals = {-1, on_signal}, .clock = {-1, on_tick}};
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
    loop_unwatch(&daemon.clock);
    server_done(&daemon.server);
    scheduler_free(daemon.scheduler);
    loop_done();
    return status == GPUC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
