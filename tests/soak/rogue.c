/* Clients that misbehave. An event is the life of one: it starts its misdeed, and at a random
 * moment after that its parent stops or kills it. Until then it checks its results, unless it
 * scribbles. */
#include "proto/ring.h"
#include "tests/soak/soak.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Elements: too many to travel in a message. */
#define LARGE 20000
#define UNREAD_JOBS 100

const char *const misdeed_names[] = {
    [KILLED_AT_START] = "killed while connecting",
    [KILLED_IN_UPLOAD] = "killed during a transfer",
    [KILLED_IN_BATCH] = "killed in a batch",
    [KILLED_HOLDING] = "killed holding results",
    [KILLED_IN_FORK] = "killed while forking",
    [KILLED_PUBLISHING] = "killed while publishing",
    [STOPPED_AND_CONTINUED] = "stopped, then continued",
    [STOPPED_AND_KILLED] = "stopped, then killed",
    [NEVER_READING] = "never reading replies",
    [SCRIBBLING_ON_RING] = "scribbling on its ring",
    [SCRIBBLING_ON_SEGMENTS] = "scribbling on its segments",
};

/* Between a rogue and its parent. */
static struct { atomic_bool has_begun, may_end; } * cue;

static gpuc_future *start(gpuc_node x, unsigned flags) {
    gpuc_future *future;
    TRUST(gpuc_submit(g, &(gpuc_output){x, flags}, 1, &pinned, &future));
    return future;
}

static void ask_for_rings(void) {
    work_do(PREPARED);
}

/* ---- Misdeeds. None frees anything. ---- */

static void work_until_told(enum work kind) {
    ask_for_rings();
    for (cue->has_begun = true; !cue->may_end;)
        work_do(kind);
}

/* It has a result of each kind, an unclaimed token, a running job and one that waits for that. */
static void hold_results(void) {
    gpuc_future *done = start(gpuc_iota(g, LARGE), GPUC_READ | GPUC_KEEP);
    gpuc_tensor *tensor;
    TRUST(gpuc_future_buffer(done, 0, &(gpuc_buffer *){0}));
    TRUST(gpuc_future_tensor(done, 0, &tensor));
    TRUST(gpuc_share_tensor(tensor, &(gpuc_sharing){.lifetime_ns = MILLISECOND}, &(gpuc_token){0}));
    gpuc_node slow = gpuc_sum(g, gpuc_sin(g, gpuc_iota(g, 1 << 26)), GPUC_ALL_AXES, false);
    TRUST(gpuc_future_tensor(start(slow, GPUC_KEEP), 0, &tensor));
    start(gpuc_add(g, gpuc_from_tensor(g, tensor), gpuc_iota(g, LARGE)), GPUC_READ | GPUC_KEEP);
    cue->has_begun = true;
    pause();
}

/* Stopping keeps ZeroMQ's thread from reading too. */
static void never_read(void) {
    ask_for_rings();
    gpuc_node results[] = {gpuc_iota(g, 4096), gpuc_iota(g, LARGE)};
    for (int i = 0; i < UNREAD_JOBS; i++) {
        work_start_product();
        start(results[draw(8) == 0], GPUC_READ);
    }
    cue->has_begun = true;
    raise(SIGSTOP);
}

/* ---- Scribbling ---- */

static struct {
    struct area {
        volatile uint8_t *bytes;
        size_t size;
    } areas[64];
    int count;
    struct ring *requests; /* or NULL */
} targets;

static void add_target(void *bytes, size_t size) {
    if (targets.count < (int)COUNT_OF(targets.areas))
        targets.areas[targets.count++] = (struct area){bytes, size};
}

/* The rings are the one piece of shared memory of their size. */
static void find_targets(bool of_rings) {
    FILE *maps = fopen("/proc/self/maps", "re");
    EXPECT(maps, "cannot read this process's mappings: %m");
    for (char line[512], *end; fgets(line, sizeof line, maps);) {
        char *start = (char *)strtoul(line, &end, 16);
        size_t size = strtoul(end + 1, NULL, 16) - (uintptr_t)start;
        bool is_rings = size >= sizeof(struct rings) && size < sizeof(struct rings) * 9 / 8;
        if (!strstr(line, "memfd:gpuc"))
            continue;
        if (!of_rings) {
            size_t skipped = is_rings ? offsetof(struct rings, places) : 0;
            add_target(start + skipped, is_rings ? 16 * KIB : size);
        } else if (is_rings) {
            struct rings *rings = (struct rings *)start;
            targets.requests = &rings->requests;
            add_target(rings->requests.bytes, RING_BYTES);
            if (draw(2)) /* Its positions too, which soon ends the session. */
                add_target(rings, offsetof(struct ring, bytes));
            if (draw(4) == 0)
                add_target(&rings->replies, offsetof(struct rings, places) - sizeof(struct ring));
        }
    }
    fclose(maps);
}

/* Only this thread draws from now on. */
__attribute__((no_sanitize("thread"))) static void *scribble(UNUSED void *nothing) {
    for (cue->has_begun = true;; usleep(20)) {
        if (targets
                .requests) { /* The last records are those that the daemon may have yet to read. */
            uint32_t position = targets.requests->written - 1 - (uint32_t)draw(256);
            targets.requests->bytes[position % RING_BYTES] ^= 1 << draw(8);
            if (draw(16) > 0)
                continue;
        }
        const struct area *area = &targets.areas[draw(targets.count)];
        for (int i = 0; i < 2000; i++)
            area->bytes[draw((int64_t)area->size)] = (uint8_t)(draw(2) ? draw(256) : draw(3));
    }
    return NULL;
}

static void await_death(UNUSED int signal) {
    for (;;)
        pause();
}

/* The library trusts what is in its own process's memory, and may do anything with it. */
static void forgive_crashes(void) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        signal(signals[i], await_death);
}

/* Everything that could be led out of bounds by data that changes under it. */
static size_t list_delicate_outputs(gpuc_node x, gpuc_output outputs[static 8]) {
    gpuc_node nodes[] = {
        gpuc_take(g, x, x, 0, GPUC_OR_FILL(gpuc_int(g, 0))),
        gpuc_put(g, x, x, x, 0, GPUC_OR_DROP),
        gpuc_scatter_add(g, x, x, x, 0, GPUC_OR_DROP),
        gpuc_sort(g, x, 0, false),
        gpuc_argsort(g, x, 0, true),
        gpuc_top_k(g, x, 10, 0, true).indices,
        gpuc_take(g, x, x, 0, GPUC_OR_FAIL),
    };
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        outputs[i] = (gpuc_output){nodes[i], GPUC_READ | GPUC_KEEP};
    return COUNT_OF(nodes);
}

static void run_delicate_jobs(const gpuc_output *output) {
    int64_t places[LOOKUPS] = {0};
    gpuc_future *futures[2] = {0};
    gpuc_submit(g, output, 1, &pinned, &futures[0]);
    gpuc_run(work_lookup_program(), &(gpuc_input){.data = places}, 1, &pinned, &futures[1]);
    for (size_t i = 0; i < COUNT_OF(futures); i++) {
        gpuc_ready_within(futures[i], 10 * MILLISECOND);
        gpuc_future_free(futures[i]);
    }
}

/* A sealed buffer may become the tensor itself, where the device's memory is the host's. */
static void scribble_during_jobs(bool on_rings) {
    gpuc_buffer *buffer;
    TRUST(gpuc_buffer_new(client, GPUC_INT64, GPUC_SHAPE(LARGE), &buffer));
    for (int64_t i = 0; i < LARGE; i++)
        ((int64_t *)gpuc_buffer_data(buffer))[i] = draw(LARGE);
    gpuc_node x = gpuc_from_buffer(g, buffer);
    if (draw(2)) {
        gpuc_tensor *tensor;
        gpuc_buffer_seal(buffer);
        TRUST(gpuc_eval(g, x, &pinned, &tensor));
        x = gpuc_from_tensor(g, tensor);
    }
    gpuc_output outputs[8];
    const gpuc_output *output = &outputs[draw((int64_t)list_delicate_outputs(x, outputs))];
    TRUST(gpuc_read(g, output->node, &pinned, &buffer));
    gpuc_buffer_free(buffer);
    for (; targets.count == 0; find_targets(on_rings))
        run_delicate_jobs(output);

    forgive_crashes();
    pthread_t scribbler;
    EXPECT(pthread_create(&scribbler, NULL, scribble, NULL) == 0, "cannot start a thread");
    for (;;)
        run_delicate_jobs(output);
}

/* ---- Events ---- */

static void misbehave(enum misdeed misdeed, const char *endpoint) {
    static const enum work pastimes[] = {PLAIN, PREPARED, BATCHED, NAMES, TRANSFERS, CHAINS};
    cue->has_begun = misdeed == KILLED_AT_START;
    work_connect(endpoint, misdeed == SCRIBBLING_ON_RING || draw(4) > 0);
    switch (misdeed) {
    case KILLED_IN_UPLOAD:
        return work_until_told(TRANSFERS);
    case KILLED_IN_BATCH:
        return work_until_told(BATCHED);
    case KILLED_HOLDING:
        return hold_results();
    case KILLED_IN_FORK:
        return work_until_told(FORKS);
    case KILLED_PUBLISHING:
        return work_until_told(NAMES);
    case NEVER_READING:
        return never_read();
    case SCRIBBLING_ON_RING:
    case SCRIBBLING_ON_SEGMENTS:
        ask_for_rings();
        return scribble_during_jobs(misdeed == SCRIBBLING_ON_RING);
    default:
        return work_until_told(pastimes[draw(COUNT_OF(pastimes))]);
    }
}

static void await_beginning(pid_t rogue, enum misdeed misdeed) {
    for (int64_t deadline = now_ns() + PATIENCE; !cue->has_begun; usleep(200)) {
        siginfo_t ended = {0};
        waitid(P_PID, (id_t)rogue, &ended, WEXITED | WNOHANG | WNOWAIT);
        EXPECT(!ended.si_pid && now_ns() < deadline, "a client to be %s did not begin",
               misdeed_names[misdeed]);
    }
}

static void cause_event(int64_t number, const char *endpoint, uint64_t seed) {
    enum misdeed misdeed = (enum misdeed)(number % MISDEEDS);
    cue->has_begun = cue->may_end = false;
    pid_t rogue = spawn("event", number, seed);
    if (rogue == 0) {
        misbehave(misdeed, endpoint);
        _exit(EXIT_SUCCESS);
    }
    await_beginning(rogue, misdeed);
    /* From within one call to several jobs later, on a fast machine or a crowded one. */
    pause_up_to(200 * MICROSECOND << draw(misdeed >= NEVER_READING ? 10 : 8));
    if (misdeed == STOPPED_AND_CONTINUED || misdeed == STOPPED_AND_KILLED) {
        kill(rogue, SIGSTOP);
        pause_up_to(100 * MILLISECOND);
    }
    cue->may_end = true;
    kill(rogue, misdeed == STOPPED_AND_CONTINUED ? SIGCONT : SIGKILL);
    await_family();
    tally->events[misdeed]++;
}

void rogues_provoke(const char *endpoint, uint64_t seed) {
    cue = shared_new(sizeof *cue);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    while (!tally->round_is_over)
        cause_event(tally->events_begun++, endpoint, seed);
}
