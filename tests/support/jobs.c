#include "tests/support/jobs.h"

gpuc_program *prepare(gpuc_node y, const gpuc_node *parameters, size_t count) {
    gpuc_program *program;
    ASSERT_OK(gpuc_graph_set_policy(g, &pinned));
    ASSERT_OK(gpuc_prepare(g, parameters, count, &(gpuc_output){y, GPUC_READ}, 1, &program));
    new_graph();
    return program;
}

gpuc_stream *new_stream(void) {
    gpuc_stream *stream;
    ASSERT_OK(gpuc_stream_new(client, &stream));
    return stream;
}

gpuc_future *submit_under(const gpuc_policy *policy, gpuc_node x, unsigned flags) {
    gpuc_future *future;
    ASSERT_OK(gpuc_submit(g, &(gpuc_output){x, flags}, 1, policy, &future));
    return future;
}

gpuc_node pending_node(gpuc_future *future) {
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = future_tensor(future);
    return gpuc_from_tensor(g, tensor);
}

gpuc_node failing_node(void) {
    return gpuc_iota(g, (int64_t)1 << 42);
}

void attempt_while_blocked(const gpuc_policy *policy, bool (*attempt)(gpuc_future *blocker)) {
    bool done = false;
    for (int64_t work = is_wrapped() ? 1 << 12 : 1 << 20; !done; work *= 4) {
        int64_t started = jobs_started();
        AUTO_FUTURE blocker = submit_under(policy, slow_number(g, work), GPUC_KEEP);
        ASSERT_EVENTUALLY(jobs_started() > started);
        done = attempt(blocker);
        ASSERT_OK(gpuc_wait(blocker));
        ASSERT_EVENTUALLY(counter(client, "jobs.pending") == 0);
    }
}

bool still_blocks(gpuc_future *blocker) {
    counter(client, "pid"); /* requests take effect in order */
    return !gpuc_ready(blocker);
}

int64_t jobs_started(void) {
    return device_counter(client, pinned.device, "jobs");
}

int64_t bytes_copied(const char *device) {
    AUTO(json_decref) json_t *report = device_report(client, device);
    return report_number(report, "uploaded_bytes") + report_number(report, "downloaded_bytes");
}

static bool is_cpu(gpuc_client *session) {
    size_t count;
    const gpuc_device *devices = gpuc_devices(session, &count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(devices[i].name, pinned.device) == 0)
            return devices[i].device_class == GPUC_CPU;
    return false;
}

bool on_cpu(void) {
    return is_cpu(client);
}

bool is_unified(gpuc_client *session) {
    return is_cpu(session) && !is_wrapped();
}
