/* gpuc-soak: clients that check every result, beside clients that misbehave, in rounds between
 * which the daemon must come back to where it began. docs/robustness.md has the options. */
#pragma once

#include "tests/support/fixture.h"

#include <stdatomic.h>

DEFINE_AUTO(gpuc_program *, gpuc_program_free)
DEFINE_AUTO(gpuc_stream *, gpuc_stream_free)
DEFINE_AUTO(gpuc_listing *, gpuc_listing_free)

/* Only turns a hang into a message. */
#define PATIENCE (180 * SECOND)
#define MOST_KINDS 16

/* What all the processes count together, in shared memory. */
struct tally {
    atomic_bool round_is_over, has_failed;
    _Atomic int64_t events_begun, events[MOST_KINDS], checked[MOST_KINDS];
};

extern struct tally *tally;

/* ---- process.c ---- */

/* Says who failed and why, fails the soak and ends this process. */
_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1);
#define EXPECT(condition, ...) ((condition) ? (void)0 : give_up(__VA_ARGS__))
#define TRUST(call) EXPECT((call) == GPUC_OK, "%s: %s", #call, gpuc_error())

/* Zeroed memory that children share. */
void *shared_new(size_t size);
/* Like fork, for a child that dies with this process, has that name in messages, and draws from
 * that seed. */
pid_t spawn(const char *role, int64_t number, uint64_t seed);
/* Fails the soak unless the child exits with 0, and in time. */
void await_success(pid_t child);
/* The same for all the children and the orphans that this process has adopted, which may also have
 * been killed. */
void await_family(void);

/* From 0 to below `bound`. */
int64_t draw(int64_t bound);
void pause_up_to(int64_t time);

/* ---- work.c: each kind of work does a little, and checks every result ---- */

enum work { PLAIN, PREPARED, BATCHED, NAMES, TRANSFERS, FORKS, TOKENS, CHAINS, WORK_KINDS };
extern const char *const work_names[WORK_KINDS];

/* Once, before any process is spawned. */
void work_init(void);
/* Sets `client` and `g`. */
void work_connect(const char *endpoint, bool has_rings);
void work_do(enum work kind);
void work_disconnect(void);
/* Around a round, for a process that is connected: publishes what the work reads, and removes every
 * name and token that it has left. */
void work_set_up(void);
void work_clear_up(void);

/* Starts a job of the plan that BATCHED has in common, without looking at its result. */
gpuc_future *work_start_product(void);
/* The program that BATCHED uses to look up LOOKUPS int64 positions. */
gpuc_program *work_lookup_program(void);
#define LOOKUPS 256

/* ---- rogue.c ---- */

enum misdeed {
    KILLED_AT_START,
    KILLED_IN_UPLOAD,
    KILLED_IN_BATCH,
    KILLED_HOLDING,
    KILLED_IN_FORK,
    KILLED_PUBLISHING,
    STOPPED_AND_CONTINUED,
    STOPPED_AND_KILLED,
    NEVER_READING,
    SCRIBBLING_ON_RING,
    SCRIBBLING_ON_SEGMENTS,
    MISDEEDS
};
extern const char *const misdeed_names[MISDEEDS];

/* Causes one event after another until the round is over. */
void rogues_provoke(const char *endpoint, uint64_t seed);

/* ---- gauge.c ---- */

#define MOST_GAUGES 24

struct reading {
    int64_t values[MOST_GAUGES];
};

/* Waits until the daemon, with which `client` has the only session, has finished with the others.
 */
void gauges_await_quiet(void);
/* Waits until it has given back all that it will. */
struct reading gauges_read(pid_t daemon);
/* Prints them, and returns whether they show no leak. The first is the beginning. */
bool gauges_judge(const struct reading *readings, int count);
