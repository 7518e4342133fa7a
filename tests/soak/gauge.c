/* What the daemon holds when it is at rest.
 *
 * What it counts itself must come back exactly. What the system counts includes the allocator's and
 * the drivers' caches, which grow to a high-water mark at moments of their own. A leak differs in
 * growing in every round. So such a gauge has a tight bound on its least growth in a round, and a
 * loose one on its growth in all. */
#include "tests/soak/soak.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define UNMEASURED (-1)

/* A sanitizer has its own allocator, which keeps what is freed, and looks for leaks at the exit. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif

static pid_t daemon_pid;
static json_t *status;

/* ---- Sources ---- */

static int64_t of_daemon(const char *path) {
    return report_number(status, path);
}

static int64_t of_devices(const char *path) {
    int64_t sum = 0;
    json_t *devices = report_at(status, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        sum += report_number(json_array_get(devices, i), path);
    return sum;
}

static int64_t other_sessions(UNUSED const char *nothing) {
    return of_daemon("sessions") - 1;
}

static int64_t slabs(UNUSED const char *nothing) {
    return of_devices("memory.driver_allocations") - of_devices("memory.driver_releases");
}

static int64_t heap(const char *path) {
    return IS_SANITIZED ? UNMEASURED : of_daemon(path) / (int64_t)KIB;
}

static struct path in_proc(const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", daemon_pid, name);
    return path;
}

static int64_t count_entries(const char *name) {
    DIR *folder = opendir(in_proc(name).text);
    EXPECT(folder, "cannot read %s: %m", in_proc(name).text);
    int64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

/* The sum of the numbers that follow `key` at the start of a line. */
static int64_t sum_lines(FILE *file, const char *key) {
    int64_t sum = UNMEASURED;
    for (char line[PATH_MAX], *end; file && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        int64_t number = strtoll(line + strlen(key), &end, 10);
        if (end > line + strlen(key))
            sum = max64(sum, 0) + number;
    }
    return sum;
}

DEFINE_AUTO(FILE *, fclose)
DEFINE_AUTO(FILE *, pclose)

static int64_t resident(const char *key) {
    AUTO(fclose) FILE *file = fopen(in_proc("status").text, "re");
    return IS_SANITIZED ? UNMEASURED : sum_lines(file, key);
}

static int64_t mappings_of(const char *name) {
    AUTO(fclose) FILE *file = fopen(in_proc("maps").text, "re");
    int64_t count = 0;
    for (char line[PATH_MAX]; file && fgets(line, sizeof line, file);)
        count += strstr(line, name) != NULL;
    return file ? count : UNMEASURED;
}

/* Of every GPU, whoever uses it: the driver's own memory shows nowhere else. */
static int64_t gpu_memory(const char *command) {
    if (strncmp(pinned.device, "cuda", strlen("cuda")) != 0)
        return UNMEASURED;
    AUTO(pclose) FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): a constant */
    return sum_lines(output, "");
}

/* ---- Gauges ---- */

struct allowance {
    int64_t in_every_round, in_all;
};

static const struct gauge {
    const char *name;
    int64_t (*read)(const char *argument);
    const char *argument;
    bool must_be_zero;
    struct allowance alone, with_driver;
} gauges[] = {
    {"sessions", other_sessions, NULL, .must_be_zero = true},
    {"handles", of_daemon, "handles", .must_be_zero = true},
    {"forks", of_daemon, "forks", .must_be_zero = true},
    {"tokens", of_daemon, "tokens", .must_be_zero = true},
    {"pending requests", of_daemon, "jobs.pending", .must_be_zero = true},
    {"programs", of_daemon, "programs.cached", .must_be_zero = true},
    {"segments", of_daemon, "segments.live", .must_be_zero = true},
    {"mapped segments", mappings_of, "memfd:gpuc", .must_be_zero = true},
    {"device bytes in use", of_devices, "memory.used", .must_be_zero = true},
    {"device bytes reserved", of_devices, "memory.reserved", .must_be_zero = true},
    {"slabs from drivers", slabs, NULL, .must_be_zero = true},
    {"descriptors", count_entries, "fd", .with_driver = {0, 16}},
    {"threads", count_entries, "task", .alone = {0, 1024}, .with_driver = {0, 1024}},
    {"heap in use, KiB", heap, "heap_at_rest", false, {8, 256}, {1 << 10, 64 << 10}},
    {"resident, KiB", resident, "VmRSS:", false, {4 << 10, 64 << 10}, {16 << 10, 256 << 10}},
    {"GPU memory, MiB", gpu_memory,
     "nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits 2>/dev/null",
     .with_driver = {2, 128}},
};

_Static_assert(COUNT_OF(gauges) <= MOST_GAUGES, "a reading has room for every gauge");

static void await_status(bool (*is_ready)(void)) {
    for (int64_t deadline = now_ns() + PATIENCE / 3; now_ns() < deadline; usleep(20000)) {
        char *text;
        TRUST(gpuc_daemon_status(client, &text));
        json_decref(status);
        status = report_parse(text);
        if (is_ready())
            return;
    }
}

static bool is_quiet(void) {
    return other_sessions(NULL) == 0 && of_daemon("jobs.pending") == 0;
}

void gauges_await_quiet(void) {
    await_status(is_quiet);
}

static bool is_at_rest(void) {
    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++)
        if (gauge->must_be_zero && gauge->read(gauge->argument) > 0)
            return false;
    return of_daemon("heap_at_rest") >= 0;
}

/* If it never comes to rest, the reading shows why. */
struct reading gauges_read(pid_t daemon) {
    daemon_pid = daemon;
    await_status(is_at_rest);
    struct reading reading = {0};
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        reading.values[i] = gauges[i].read(gauges[i].argument);
    return reading;
}

static bool is_sound(size_t index, const struct reading *readings, int count) {
    const struct gauge *gauge = &gauges[index];
    int64_t least_growth = INT64_MAX, most = 0;
    for (int i = 0; i < count; i++) {
        most = max64(most, readings[i].values[index]);
        if (i > 0)
            least_growth =
                min64(least_growth, readings[i].values[index] - readings[i - 1].values[index]);
    }
    if (gauge->must_be_zero)
        return most == 0;
    struct allowance allowed = strcmp(pinned.device, "host") ? gauge->with_driver : gauge->alone;
    return least_growth <= allowed.in_every_round &&
           readings[count - 1].values[index] - readings[0].values[index] <= allowed.in_all;
}

bool gauges_judge(const struct reading *readings, int count) {
    printf("\n%-28s %9s", "The daemon at rest", "warmed up");
    for (int round = 1; round < count; round++)
        printf("   round %d", round);
    bool all_sound = true;
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        if (readings[0].values[i] == UNMEASURED)
            continue;
        printf("\n  %-26s", gauges[i].name);
        for (int round = 0; round < count; round++)
            printf(" %9" PRId64, readings[round].values[i]);
        bool sound = is_sound(i, readings, count);
        printf("%s", sound ? "" : "   LEAKS");
        all_sound &= sound;
    }
    printf("\n");
    return all_sound;
}
