#include "client/lib/job.h"

#include "client/lib/buffer.h"
#include "client/lib/copy.h"
#include "client/lib/policy.h"
#include "client/lib/tensor.h"
#include "proto/shape.h"

#include <string.h>

gpuc_status job_new(gpuc_client *client, const struct result *results, size_t count,
                    const gpuc_policy *policy, struct job **job) {
    AUTO(job_free) struct job *made = malloc(sizeof *made + count * sizeof *made->outputs);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (struct job){.client = client_ref(client)};
    TRY(policy_copy(policy, &made->policy));
    for (const struct result *result = results; result < results + count; result++) {
        gpuc_tensor *tensor = result->keep ? tensor_new(client, &result->type) : NULL;
        if (result->keep && !tensor)
            return FAIL_NO_MEMORY();
        made->outputs[made->count++] = (struct job_output){
            .type = result->type, .read = result->read, .varies = result->varies, .tensor = tensor};
    }
    *job = TAKE(made);
    return GPUC_OK;
}

void job_free(struct job *job) {
    client_lock(job->client);
    request_done(&job->request);
    client_unlock(job->client);
    for (size_t i = 0; i < job->count; i++) {
        gpuc_tensor_free(job->outputs[i].tensor);
        gpuc_buffer_free(job->outputs[i].buffer);
    }
    policy_done(&job->policy);
    gpuc_client_free(job->client);
    free(job->failure_message);
    free(job);
}

void job_fail(struct job *job, gpuc_status status) {
    free(job->failure_message);
    job->failure = status;
    job->failure_message = strdup(error_message());
}

gpuc_status job_check_failure(const struct job *job) {
    return job->failure == GPUC_OK ? GPUC_OK : gpuc_fail(job->failure, job->failure_message);
}

gpuc_status job_status(struct job *job) {
    TRY(job_check_failure(job));
    LOCK_SCOPE(job->client);
    TRY(request_wait(&job->request, GPUC__REPLY__BODY_DONE, NO_DEADLINE));
    const Gpuc__Done *done = job->request.reply->done;
    if ((done->n_values != job->count && !job->has_brief_reply) ||
        done->device >= job->request.session->roster->count)
        return FAIL(GPUC_UNAVAILABLE, "the daemon's reply does not match the job");
    return GPUC_OK;
}

gpuc_status job_info(struct job *job, gpuc_job_info *info) {
    TRY(job_status(job));
    const Gpuc__Done *done = job->request.reply->done;
    *info = (gpuc_job_info){
        .device = job->request.session->roster->devices[done->device].name,
        .stream = (int)done->stream,
        .sequence = done->sequence,
        .queued_ns = done->queued_ns,
        .ran_ns = done->ran_ns,
    };
    return GPUC_OK;
}

gpuc_status job_learn_shape(struct job *job, size_t output) {
    struct job_output *wanted = &job->outputs[output];
    if (!wanted->varies)
        return GPUC_OK;
    TRY(job_status(job));
    const Gpuc__Value *value = job->request.reply->done->values[output];
    TRY(wire_read_shape(value->shape, value->n_shape, &wanted->type.shape));
    if (wanted->tensor)
        wanted->tensor->type = wanted->type;
    wanted->varies = false;
    return GPUC_OK;
}

gpuc_status job_fetch(struct job *job, size_t output) {
    TRY(job_status(job));
    TRY(job_learn_shape(job, output));
    struct job_output *wanted = &job->outputs[output];
    if (wanted->buffer)
        return GPUC_OK;
    if (wanted->place)
        return buffer_from_place(job->client, &wanted->type, wanted->place, &wanted->buffer);
    LOCK_SCOPE(job->client);
    Gpuc__Value *value = job->request.reply->done->values[output];
    return buffer_from_value(&job->request, &wanted->type, value, &wanted->buffer);
}

gpuc_status job_fetch_into(struct job *job, size_t output, void *data) {
    TRY(job_status(job));
    struct job_output *wanted = &job->outputs[output];
    if (job->client->address.is_remote && job->request.reply->done->values[output]->segment) {
        LOCK_SCOPE(job->client);
        return value_fetch(&job->request, job->request.reply->done->values[output], data,
                           type_bytes(&wanted->type));
    }
    TRY(job_fetch(job, output));
    copy_bytes(data, wanted->buffer->data, wanted->buffer->bytes);
    return GPUC_OK;
}
