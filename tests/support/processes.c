#include "tests/support/processes.h"

#include "tests/support/jobs.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

pid_t fork_into(void (*body)(void)) {
    pid_t child = fork();
    REQUIRE(child >= 0, "cannot fork");
    if (child > 0)
        return child;
    body();
    _exit(EXIT_SUCCESS);
}

void adopt_orphans(void) {
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

static pid_t child_other_than(pid_t excluded) {
    DIR *processes = opendir("/proc");
    REQUIRE(processes, "cannot list the processes");
    pid_t found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        bool is_child =
            pid > 0 && waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
        found = is_child && pid != excluded ? pid : 0;
    }
    closedir(processes);
    return found;
}

void assert_descendants_succeed(void) {
    for (pid_t child; (child = child_other_than(own_daemon.child));) {
        int status = wait_for_exit(child);
        REQUIRE(status == 0 || status == 128 + SIGKILL, "a descendant ended with %d", status);
    }
}

struct gate gate_new(void) {
    struct gate gate;
    ck_assert_int_eq(pipe2(gate.ends, O_CLOEXEC), 0);
    return gate;
}

void gate_open(const struct gate *gate) {
    REQUIRE(write(gate->ends[1], "", 1) == 1, "cannot open a gate");
}

void gate_pass(const struct gate *gate) {
    REQUIRE(read(gate->ends[0], &(char){0}, 1) == 1, "cannot pass a gate");
}

void admit_strangers(void) {
    const char *entries[] = {"..", ".", "gpuc", "gpuc.side"};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        ck_assert_int_eq(chmod(daemon_path(&own_daemon, entries[i]).text, i < 2 ? 0711 : 0666), 0);
}

void become_stranger(void) {
    REQUIRE(setgroups(0, NULL) == 0 && setgid(STRANGER) == 0 && setuid(STRANGER) == 0,
            "cannot change user");
}

gpuc_node hours_of_work(void) {
    gpuc_node ramp = gpuc_astype(g, gpuc_iota(g, on_cpu() ? 1 << 19 : 1 << 22), GPUC_FLOAT32);
    gpuc_node pairs = gpuc_multiply(g, gpuc_expand_dims(g, ramp, GPUC_AXES(1)), ramp);
    return total(g, gpuc_max(g, gpuc_sin(g, pairs), GPUC_AXES(1), false));
}

long double tensor_total(gpuc_tensor *tensor) {
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(client);
    return read_number(graph, total(graph, gpuc_from_tensor(graph, tensor)));
}

int64_t buffer_total(const gpuc_buffer *buffer) {
    const int64_t *values = gpuc_buffer_data(buffer);
    int64_t sum = 0;
    for (size_t i = 0; i < gpuc_buffer_bytes(buffer) / sizeof *values; i++)
        sum += values[i];
    return sum;
}

static gpuc_status negate(gpuc_buffer *const *arrays, UNUSED size_t count, UNUSED void *context) {
    int64_t *values = gpuc_buffer_data(arrays[0]);
    for (size_t i = 0; i < gpuc_buffer_bytes(arrays[0]) / sizeof *values; i++)
        values[i] = -values[i];
    return GPUC_OK;
}

void negate_in_place(gpuc_tensor **tensor) {
    gpuc_mapping mapping = {.access = GPUC_MAP_UPDATE, .tensor = *tensor};
    ASSERT_OK(gpuc_host_map(client, &mapping, 1, negate, NULL, NULL));
    *tensor = mapping.tensor;
}

void churn_segments(void) {
    gpuc_buffer *results[8];
    for (size_t i = 0; i < COUNT_OF(results); i++)
        results[i] = read_node(g, filled(g, GPUC_INT64, GPUC_SHAPE(LARGE), 7));
    for (size_t i = 0; i < COUNT_OF(results); i++)
        gpuc_buffer_free(results[i]);
}

int shared_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps, "cannot read this process's mappings");
    int count = 0;
    for (char line[2 * PATH_SIZE]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:gpuc") && strstr(line, " rw-s ");
    fclose(maps);
    return count;
}

void assert_refused(struct raw *raw, Gpuc__Request request, const char *cause) {
    request.base = ((Gpuc__Request)GPUC__REQUEST__INIT).base;
    request.id = ++raw->last_id;
    raw_send_frame(raw, raw_pack(&request), false);
    const Gpuc__Reply *reply = raw_receive(raw);
    ck_assert_int_ne(reply->status, GPUC_OK);
    ASSERT_MENTIONS(reply->error, cause);
}
