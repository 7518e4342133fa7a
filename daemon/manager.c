#include "daemon/manager.h"

#include <fcntl.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#define FEEDS_PER_TIMEOUT 4
/* For the devices to be closed, after the last job. */
#define CLOSING_TIME (30 * SECOND)

static struct alarm feeding;
static char last_status[2 * ERROR_MESSAGE_SIZE];

void manager_disown(void) {
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    unsetenv("LISTEN_PID");
}

/* ---- Sockets ---- */

static gpuc_status add_socket(struct options *options, const char *name, int kind, int fd) {
    struct endpoint *endpoint;
    TRY(options_add_endpoint(options, name, &endpoint));
    endpoint->sockets[kind] = fd;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot use the socket of %s", name);
    return GPUC_OK;
}

static gpuc_status take_tcp_socket(struct options *options, int fd) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[INET6_ADDRSTRLEN + IF_NAMESIZE], port[NI_MAXSERV], name[ENDPOINT_SIZE];
    if (getsockname(fd, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return FAIL(GPUC_INVALID, "descriptor %d from the service manager has no address", fd);
    snprintf(name, sizeof name,
             address.ss_family == AF_INET6 ? TCP_SCHEME "[%s]:%s" : TCP_SCHEME "%s:%s", host, port);
    return add_socket(options, name, ZEROMQ_SOCKET, fd);
}

static gpuc_status take_socket(struct options *options, int fd) {
    if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, true, 0) > 0)
        return take_tcp_socket(options, fd);
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address - 1; /* so that the path ends */
    char *path = address.sun_path, name[ENDPOINT_SIZE];
    getsockname(fd, (struct sockaddr *)&address, &size);
    char *suffix = strrchr(path, '.');
    bool is_side = suffix && strcmp(suffix, SIDE_SUFFIX) == 0;
    if (!*path || sd_is_socket_unix(fd, is_side ? SOCK_SEQPACKET : SOCK_STREAM, true, NULL, 0) <= 0)
        return FAIL(GPUC_INVALID,
                    "descriptor %d from the service manager is neither a stream socket that "
                    "listens at some PATH, nor a sequential packet socket at PATH" SIDE_SUFFIX,
                    fd);
    if (is_side)
        *suffix = '\0';
    snprintf(name, sizeof name, IPC_SCHEME "%s", path);
    return add_socket(options, name, is_side ? SIDE_SOCKET : ZEROMQ_SOCKET, fd);
}

gpuc_status manager_take_sockets(struct options *options) {
    int count = sd_listen_fds(true);
    if (count < 0)
        return FAIL(GPUC_INVALID, "cannot take the service manager's sockets: %s",
                    strerror(-count));
    for (int i = 0; i < count; i++)
        TRY(take_socket(options, SD_LISTEN_FDS_START + i));
    return GPUC_OK;
}

/* ---- News ---- */

static void feed_watchdog(struct alarm *alarm) {
    uint64_t timeout;
    if (sd_watchdog_enabled(false, &timeout) <= 0)
        return;
    sd_notify(false, "WATCHDOG=1");
    int64_t interval = min64((int64_t)(timeout / FEEDS_PER_TIMEOUT), INT32_MAX) * MICROSECOND;
    loop_set_alarm(alarm, now_ns() + interval, feed_watchdog);
}

void manager_tell_ready(void) {
    sd_notify(false, "READY=1");
    if (!feeding.ring)
        feed_watchdog(&feeding);
}

void manager_tell_reloading(void) {
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, now_ns() / MICROSECOND);
}

void manager_tell_stopping(int64_t drain) {
    sd_notifyf(false, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%" PRId64,
               (drain * SECOND + CLOSING_TIME) / MICROSECOND);
}

void manager_tell_status(const char *format, ...) {
    char status[sizeof last_status];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status, sizeof status, format, arguments);
    va_end(arguments);
    status[strcspn(status, "\n")] = '\0'; /* The rest would be taken for other news. */
    if (strcmp(status, last_status) != 0)
        sd_notifyf(false, "STATUS=%s", (char *)memcpy(last_status, status, sizeof status));
}

void manager_done(void) {
    loop_clear_alarm(&feeding);
}
