#include "daemon/server/entangled.h"

#include "daemon/scheduler/job.h"
#include "daemon/server/run.h"

/* ---- Running ---- */

/* The home of a pending tensor is not known, so it is taken to be the worst that it could be. */
static bool may_lend(const struct session *session, const struct handle *handle,
                     Gpuc__Sharing sharing) {
    const struct tensor *tensor = handle->object;
    bool will_write = sharing == GPUC__SHARING__TAKE;
    if (will_write && estate_promises(&session->estate, handle))
        return false;
    if (tensor->ready.status != GPUC_OK)
        return !session->has_foreign_tensors && !(will_write && session->segments.has_exposed);
    const struct segment *home = tensor->copies[tensor->home]->segment;
    return !home || (home->pool == &session->segments && !(will_write && home->is_exposed));
}

static bool may_lend_arguments(const struct session *session, const Gpuc__Run *run,
                               Gpuc__Sharing sharing) {
    for (size_t i = 0; i < run->n_arguments; i++) {
        const Gpuc__Argument *argument = run->arguments[i];
        const struct handle *handle = argument->source_case == GPUC__ARGUMENT__SOURCE_TENSOR
                                          ? session_find_handle(session, argument->tensor)
                                          : NULL;
        if (handle && handle->kind == HANDLE_TENSOR && !may_lend(session, handle, sharing))
            return false;
    }
    return true;
}

/* Any output may turn out to be one of the arguments. */
static void limit_sharing(const struct session *session, Gpuc__Run *run, Gpuc__Sharing sharing) {
    bool is_checked = false;
    for (size_t i = 0; i < run->n_outputs; i++) {
        if (!run->outputs[i]->read || run->outputs[i]->sharing != sharing)
            continue;
        if (!is_checked && may_lend_arguments(session, run, sharing))
            return;
        is_checked = true;
        run->outputs[i]->sharing = GPUC__SHARING__COPY;
    }
}

gpuc_status entangled_run_start(struct session *session, struct request **request) {
    Gpuc__Run *run = (*request)->message->run;
    limit_sharing(session, run, GPUC__SHARING__SHARE);
    limit_sharing(session, run, GPUC__SHARING__TAKE);
    return run_start(session, request);
}

/* ---- Jobs that outlive their session ---- */

static bool is_wanted(const struct job *job) {
    for (size_t i = 0; i < job->result_count && job->stop == GPUC_OK; i++) {
        const struct tensor *tensor = job->results[i].tensor;
        if (tensor && tensor->references > 1 + tensor->stopped_users)
            return true;
    }
    return false;
}

static void count_as_stopped(const struct job *job, int change) {
    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].tensor)
            job->arguments[i].tensor->stopped_users += change;
}

bool entangled_stop_unwanted(struct session *session) {
    struct job *jobs[WIRE_MAX_PENDING + 1]; /* as session_begin_request allows */
    size_t count = 0;
    for (struct table_entry *entry = session->account.jobs.first; entry; entry = table_next(entry))
        jobs[count++] = CONTAINER_OF(entry, struct job, entry);

    /* The latest first, since only later jobs use a job's results. */
    bool any_wanted = false;
    for (size_t i = count; i-- > 0;) {
        if (is_wanted(jobs[i])) {
            any_wanted = true;
            continue;
        }
        count_as_stopped(jobs[i], 1);
        job_stop(jobs[i], GPUC_CANCELLED);
    }
    for (size_t i = 0; i < count; i++)
        if (jobs[i]->stop != GPUC_OK)
            count_as_stopped(jobs[i], -1);
    return any_wanted;
}
