/* The soak's processes: starting them, waiting for them, their failures and their dice. */
#include "tests/soak/soak.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct tally *tally;

static char own_name[64] = "gpuc-soak";
static uint64_t dice;

void give_up(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", own_name, message);
    tally->has_failed = true;
    exit(EXIT_FAILURE);
}

void *shared_new(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

/* SplitMix64. */
int64_t draw(int64_t bound) {
    uint64_t bits = dice += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)bound);
}

void pause_up_to(int64_t time) {
    usleep((useconds_t)(draw(time) / MICROSECOND));
}

pid_t spawn(const char *role, int64_t number, uint64_t seed) {
    fflush(stdout);
    pid_t parent = getpid(), child = fork();
    EXPECT(child >= 0, "cannot fork: %m");
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    snprintf(own_name, sizeof own_name, "%s %" PRId64, role, number);
    dice = seed;
    dice = (uint64_t)draw(INT64_MAX) + (uint64_t)number;
    return 0;
}

/* As waitpid's status; -1 if there is no such child. */
static int await(pid_t child) {
    for (int64_t deadline = now_ns() + PATIENCE; now_ns() < deadline; usleep(500)) {
        int status;
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended != 0)
            return ended > 0 ? status : -1;
    }
    give_up("a client hangs");
}

void await_success(pid_t child) {
    int status = await(child);
    EXPECT(status == 0, "a client ended with the wait status %#x", status);
}

void await_family(void) {
    for (int status; (status = await(-1)) != -1;)
        EXPECT(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL),
               "a client ended with the wait status %#x", status);
}
