/* gpucd: sets the stages up, then becomes the engine thread. */
#include "daemon/detach.h"
#include "daemon/device/fatal.h"
#include "daemon/engine/log.h"
#include "daemon/manager.h"
#include "daemon/server/server.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum { EXIT_DEVICE_LOST = 3, ENGINE_PRIORITY = 10 };

/* ZeroMQ does not tell when a reply has been read, and a client gives up when the daemon goes.
 * The time starts again with each chunk that a remote client fetches. */
#define LAST_REPLIES_TIME (250 * MILLISECOND)

struct daemon {
    struct options options;
    struct config config;
    struct server server;
    struct scheduler *scheduler;
    struct watch signals;
    struct alarm tick;
    enum { SERVING, DRAINING, DRAINED, STOPPED } phase;
    struct alarm phase_end;
    struct task fatal_error;

    struct task reload;
    struct config reloaded;
    int reloads_due;           /* the first is under way */
    struct error reload_error; /* of the latest */
};

static void tell_status(const struct daemon *daemon) {
    const struct server *server = &daemon->server;
    manager_tell_status(
        "%s; sessions: %zu; jobs: %" PRIu64 " pending, %" PRIu64 " done, %" PRIu64 " failed%s%s",
        daemon->phase == SERVING ? "Serving" : "Stopping", table_count(&server->sessions),
        server->statistics.pending, server->statistics.done, server->statistics.failed,
        daemon->reload_error.status == GPUC_OK ? "" : "; not reloaded: ",
        daemon->reload_error.message);
}

/* ---- Reloading ---- */

/* On a worker, since the names of users may come over a network. */
static gpuc_status read_again(struct task *reload) {
    struct daemon *daemon = CONTAINER_OF(reload, struct daemon, reload);
    return options_read_config(&daemon->options, &daemon->reloaded);
}

static void finish_reload(struct task *reload) {
    struct daemon *daemon = CONTAINER_OF(reload, struct daemon, reload);
    daemon->reload_error = reload->outcome;
    if (reload->outcome.status == GPUC_OK) {
        config_replace(&daemon->config, &daemon->reloaded);
        scheduler_reconfigure(daemon->scheduler);
        server_forget_runs(&daemon->server);
        remote_review_keys(&daemon->server);
        log_event(LOG_INFO, "reloaded", "reloaded the settings");
    } else {
        log_event(LOG_ERR, "reload-failed", "keeping the old settings: %s",
                  reload->outcome.message);
    }
    tell_status(daemon);
    if (--daemon->reloads_due > 0)
        workers_submit(daemon->scheduler->chores, reload, read_again, finish_reload);
    else if (daemon->phase == SERVING)
        manager_tell_ready();
}

static void start_reload(struct daemon *daemon) {
    if (daemon->phase != SERVING || daemon->reloads_due++ > 0)
        return;
    manager_tell_reloading();
    workers_submit(daemon->scheduler->chores, &daemon->reload, read_again, finish_reload);
}

/* ---- Stopping ---- */

static void stop_now(struct alarm *phase_end) {
    struct daemon *daemon = CONTAINER_OF(phase_end, struct daemon, phase_end);
    if (daemon->phase == DRAINING && daemon->server.statistics.pending > 0)
        log_event(LOG_WARNING, "abandoned", "cancelling what has not ended; requests: %" PRIu64,
                  daemon->server.statistics.pending);
    daemon->phase = STOPPED;
}

static void start_draining(struct daemon *daemon) {
    uint64_t pending = daemon->server.statistics.pending;
    log_event(LOG_INFO, "stopping", "stopping; requests to finish: %" PRIu64, pending);
    bool has_tenants =
        !LIST_EMPTY(&daemon->server.remote.tenants); /* who may be fetching results */
    daemon->phase = pending > 0 || has_tenants ? DRAINING : STOPPED;
    server_drain(&daemon->server);
    manager_tell_stopping(daemon->config.drain);
    tell_status(daemon);
    loop_set_alarm(&daemon->phase_end, now_ns() + daemon->config.drain * SECOND, stop_now);
}

static void finish_draining(struct daemon *daemon) {
    while (daemon->phase == DRAINING && daemon->server.statistics.pending > 0)
        server_turn(&daemon->server);
    if (daemon->phase == DRAINING)
        daemon->phase = DRAINED;
    int64_t limit = daemon->phase_end.at;
    for (uint64_t chunks = UINT64_MAX; daemon->phase == DRAINED && daemon->server.sessions.first;) {
        if (chunks != daemon->server.statistics.chunks) {
            chunks = daemon->server.statistics.chunks;
            loop_clear_alarm(&daemon->phase_end);
            loop_set_alarm(&daemon->phase_end, min64(now_ns(), limit) + LAST_REPLIES_TIME,
                           stop_now);
        }
        server_turn(&daemon->server);
    }
}

/* Nothing is cleaned up, since any call of a driver that has failed may never return. The names on
 * disk are as safe as from SIGKILL. */
static void on_fatal_error(struct task *fatal_error) {
    struct daemon *daemon = CONTAINER_OF(fatal_error, struct daemon, fatal_error);
    log_event(LOG_ERR, "device-lost", "exiting after a fatal device error: %s",
              fatal_error->outcome.message);
    manager_tell_status("Exiting after a fatal device error");
    error_set("the daemon exited after a fatal device error: %s", fatal_error->outcome.message);
    server_abandon(&daemon->server, LAST_REPLIES_TIME);
    _exit(EXIT_DEVICE_LOST);
}

/* ---- Events ---- */

static void on_signal(struct watch *watch) {
    struct daemon *daemon = CONTAINER_OF(watch, struct daemon, signals);
    for (struct signalfd_siginfo signal; read(watch->fd, &signal, sizeof signal) > 0;) {
        if (signal.ssi_signo == SIGHUP)
            start_reload(daemon);
        else if (daemon->phase == SERVING)
            start_draining(daemon);
        else
            stop_now(&daemon->phase_end);
    }
}

static void on_tick(struct alarm *tick) {
    struct daemon *daemon = CONTAINER_OF(tick, struct daemon, tick);
    int64_t now = now_ns(), idle_since = now - daemon->config.idle_release * SECOND;
    server_tick(&daemon->server, idle_since);
    scheduler_trim(daemon->scheduler, idle_since);
    tell_status(daemon);
    loop_set_alarm(tick, now + SECOND, on_tick);
    bool is_idle = server_vacant_since(&daemon->server) < now - daemon->config.idle_exit * SECOND;
    /* Leaving would lose the names that are not on disk. */
    if (daemon->phase == SERVING && daemon->options.exits_when_idle && is_idle &&
        daemon->server.names.transient == 0)
        start_draining(daemon);
}

/* ---- Starting ---- */

static pthread_t engine_thread;

/* For a thread that started before main, as a profiler's does, and so has nothing blocked. */
static void pass_to_engine(int signal) {
    pthread_kill(engine_thread, signal);
}

/* Signals are blocked before any thread starts and read from a descriptor, because drivers install
 * handlers of their own. */
static gpuc_status watch_signals(struct daemon *daemon) {
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    sigset_t watched;
    sigemptyset(&watched);
    engine_thread = pthread_self();
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigaddset(&watched, signals[i]);
        sigaction(signals[i],
                  &(struct sigaction){.sa_handler = pass_to_engine, .sa_flags = SA_RESTART}, NULL);
    }
    sigset_t blocked = watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    daemon->signals.fd = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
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
    if (options->on_demand)
        manager_disown();
    TRY(manager_take_sockets(options));
    TRY(options_prepare(options, &daemon->config));
    struct key_pair keys = {0};
    TRY(options_read_keys(options, &daemon->config, &keys));
    gpuc_status claim =
        server_init(&daemon->server, options->endpoints, options->endpoint_count, &keys);
    if (claim == GPUC_OVER_LIMIT && options->on_demand)
        return GPUC_OK; /* Another client won the race, and its daemon will serve both. */
    TRY(claim);
    if (options->on_demand)
        TRY(detach_begin(options->state_dir));

    TRY(loop_init());
    TRY(watch_signals(daemon));
    manager_tell_status("Opening the devices");
    TRY(scheduler_new(&daemon->config, options->cache_dir, &daemon->scheduler));
    TRY(server_start(&daemon->server, daemon->scheduler, options->state_dir));
    fatal_error_watch(&daemon->fatal_error);
    detach_end(GPUC_OK);
    loop_set_alarm(&daemon->tick, now_ns() + SECOND, on_tick);
    raise_priority();
    tell_status(daemon);
    manager_tell_ready();
    while (daemon->phase == SERVING)
        server_turn(&daemon->server);
    finish_draining(daemon);
    return GPUC_OK;
}

static gpuc_status read_settings(struct daemon *daemon) {
    TRY(options_read_config(&daemon->options, &daemon->config));
    if (!daemon->options.check_config)
        return GPUC_OK;
    TRY(options_add_configured(&daemon->options, &daemon->config));
    return options_read_keys(&daemon->options, &daemon->config, &(struct key_pair){0});
}

int main(int argc, char **argv) {
    static struct daemon daemon = {.signals = {-1, on_signal},
                                   .fatal_error.resume = on_fatal_error};
    options_parse(argc, argv, &daemon.options);
    if (read_settings(&daemon) != GPUC_OK) {
        log_event(LOG_ERR, "bad-settings", "%s", error_message());
        return EXIT_USAGE;
    }
    if (daemon.options.check_config)
        return EXIT_SUCCESS;

    gpuc_status status = serve(&daemon);
    if (status != GPUC_OK)
        log_event(LOG_ERR, "failed", "%s", error_message());
    detach_end(status);
    loop_unwatch(&daemon.signals);
    loop_clear_alarm(&daemon.tick);
    loop_clear_alarm(&daemon.phase_end);
    server_done(&daemon.server);
    scheduler_free(daemon.scheduler);
    manager_done();
    loop_done();
    config_done(&daemon.config);
    return status == GPUC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
