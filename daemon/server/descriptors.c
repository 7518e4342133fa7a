#include "daemon/server/descriptors.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* In sixteenths of RLIMIT_NOFILE. Between the two, a client can connect and be told why it is
 * refused. Of the rest, segments may keep four. */
#define SESSIONS_SHARE 10
#define CONNECTIONS_SHARE 11
#define PAUSE (100 * MICROSECOND)

static rlim_t descriptor_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* A new descriptor has the lowest number that is free. */
static bool has_room_within(rlim_t sixteenths) {
    AUTO(close) int probe = eventfd(0, EFD_CLOEXEC);
    return probe >= 0 && (rlim_t)probe < descriptor_limit() / 16 * sixteenths;
}

bool descriptors_allow_session(void) {
    return has_room_within(SESSIONS_SHARE);
}

gpuc_status descriptors_check_session(void) {
    if (descriptors_allow_session())
        return GPUC_OK;
    return FAIL(GPUC_OVER_LIMIT,
                "the daemon has too few descriptors for another session: its RLIMIT_NOFILE is %ju",
                (uintmax_t)descriptor_limit());
}

/* Takes the place of the C library's, for libzmq. That accepts whoever comes, and aborts if an ipc
 * listener meets EMFILE; after ENFILE it tries again at once, while the client waits in the
 * socket's backlog. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int accept4(int listener, __SOCKADDR_ARG address,
                                                   socklen_t *size, int flags) {
    if (has_room_within(CONNECTIONS_SHARE)) {
        int fd = (int)syscall(SYS_accept4, listener, address, size, flags);
        if (fd >= 0 || (errno != EMFILE && errno != ENOMEM && errno != ENOBUFS))
            return fd;
    }
    nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
    errno = ENFILE;
    return -1;
}
