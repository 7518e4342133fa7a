#include "daemon/server/residence.h"

#include "daemon/server/intake.h"
#include "daemon/server/session.h"

/* How often a load makes room and waits for it, since others may take that room first. */
#define MOST_ROUNDS 8
#define HOST 0 /* among the devices */

/* ---- Unloading ---- */

static void withdraw(struct edition *edition) {
    for (size_t i = 0; edition->spare.is_listed && i < edition->count; i++)
        edition->members[i].tensor->origin = NULL;
    spare_withdraw(&edition->spare);
}

static size_t measure(struct spare *spare, const struct shortage *shortage) {
    const struct edition *edition = CONTAINER_OF(spare, struct edition, spare);
    if (edition->references > 1) /* A change is working on it. */
        return 0;
    size_t bytes = 0;
    for (size_t i = 0; i < edition->count; i++) {
        const struct tensor *tensor = edition->members[i].tensor;
        const struct block *block = tensor->copies[tensor->home];
        if (!block_relieves(block, shortage) ||
            tensor->references > 1 + (shortage->can_wait ? tensor->counted_jobs : 0))
            return 0;
        bytes += block->size;
    }
    return bytes;
}

static void unload(struct spare *spare, UNUSED const struct shortage *shortage) {
    struct edition *edition = CONTAINER_OF(spare, struct edition, spare);
    withdraw(edition);
    for (size_t i = 0; i < edition->count; i++)
        tensor_unref(TAKE(edition->members[i].tensor));
}

static void offer(struct edition *edition) {
    edition->spare = (struct spare){.measure = measure, .evict = unload};
    for (size_t i = 0; i < edition->count; i++)
        edition->members[i].tensor->origin = &edition->spare;
    spare_note_use(&edition->spare);
}

/* ---- Waiting for room ---- */

/* The loads of one user take turns, so that the files in hand are few. */
struct load {
    struct task task;
    struct names *names;
    struct shelf *shelf;
    struct edition *edition; /* a reference */
    TAILQ_ENTRY(load) link;
    bool has_begun;
    char *file;
    const char *elements;
    /* Their results are references, and become the members' tensors only if the copy succeeds. */
    struct delivery *deliveries;
    struct intake intake;

    int64_t asked_at, round_began_at;
    int rounds;
};

/* The first job of an open session for which `visit` returns true, or NULL. */
static struct job *find_job(const struct load *load,
                            bool (*visit)(const struct load *load, const struct job *job)) {
    const struct table *sessions = &CONTAINER_OF(load->names, struct server, names)->sessions;
    for (struct table_entry *entry = sessions->first; entry; entry = table_next(entry)) {
        const struct table *jobs = &CONTAINER_OF(entry, struct session, entry)->account.jobs;
        for (struct table_entry *each = jobs->first; each; each = table_next(each))
            if (visit(load, CONTAINER_OF(each, struct job, entry)))
                return CONTAINER_OF(each, struct job, entry);
    }
    return NULL;
}

/* A job that came before the load cannot be waiting for it, nor for those behind it. */
static bool will_end_first(const struct load *load, const struct job *job) {
    return job->arrived_at <= load->round_began_at &&
           (job->arrived_at < load->asked_at || job_needs_only_device(job));
}

static bool count_uses(const struct load *load, const struct job *job) {
    for (size_t i = 0; i < job->argument_count && will_end_first(load, job); i++)
        if (job->arguments[i].tensor)
            job->arguments[i].tensor->counted_jobs++;
    return false;
}

static bool clear_uses(UNUSED const struct load *load, const struct job *job) {
    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].tensor)
            job->arguments[i].tensor->counted_jobs = 0;
    return false;
}

static bool will_free_memory(const struct load *load, const struct job *job) {
    for (size_t i = 0; i < job->argument_count && will_end_first(load, job); i++) {
        const struct tensor *tensor = job->arguments[i].tensor;
        if (tensor && tensor->copies[HOST] && tensor->references == tensor->counted_jobs)
            return true;
    }
    return false;
}

static struct job *find_last_user(const struct load *load) {
    find_job(load, count_uses);
    struct job *job = find_job(load, will_free_memory);
    find_job(load, clear_uses);
    return job;
}

/* Names that only jobs hold are unloaded at once, so that no further job comes to keep them. */
static void begin_round(struct load *load, gpuc_status failure) {
    const struct allocator *allocator = &load->names->scheduler->executors[HOST].allocator;
    const struct quota *users = &load->shelf->account.user->device_memory[HOST];
    struct quota all = allocator_as_quota(allocator);
    struct shortage shortage = {allocator, failure == GPUC_OVER_LIMIT ? users : NULL, true};
    size_t bytes = (size_t)edition_disk_bytes(load->edition);
    size_t needed = quota_shortfall(shortage.quota ?: &all, bytes);
    load->round_began_at = now_ns();
    find_job(load, count_uses);
    spares_evict(&shortage, needed, needed ?: bytes);
    find_job(load, clear_uses);
}

/* After a copy has failed: whether to try again. If so, the load's task will be resumed. */
static bool await_room(struct load *load, gpuc_status failure) {
    if (failure != GPUC_OUT_OF_MEMORY && failure != GPUC_OVER_LIMIT)
        return false;
    struct job *job = find_last_user(load);
    if (!job && load->rounds++ == MOST_ROUNDS)
        return false;
    if (!job) {
        begin_round(load, failure);
        job = find_last_user(load);
    }
    if (job && job->arrived_at >= load->asked_at)
        job_go_ahead(job);
    if (!job || promise_await(&job->ended, &load->task) != PENDING)
        loop_post(&load->task);
    return true;
}

/* ---- Loading ---- */

static void start_load(struct load *load);

static void drop_copies(struct load *load) {
    for (size_t i = 0; load->deliveries && i < load->edition->count; i++)
        tensor_unref(load->deliveries[i].result);
    free(TAKE(load->deliveries));
    intake_done(&load->intake);
    load->intake = (struct intake){0};
}

/* Those who hold the tensors get the failure, and the next to ask has the file read again. */
static void give_up(struct names *names, struct edition *edition, gpuc_status status) {
    for (size_t i = 0; i < edition->count; i++) {
        struct tensor *tensor = TAKE(edition->members[i].tensor);
        if (tensor)
            promise_settle(&tensor->ready, status);
        tensor_unref(tensor);
    }
    names->epoch++;
}

static void end_load(struct load *load, gpuc_status status) {
    struct edition *edition = load->edition;
    if (status != GPUC_OK)
        give_up(load->names, edition, status);
    for (size_t i = 0; status == GPUC_OK && i < edition->count; i++)
        tensor_settle_as(edition->members[i].tensor, load->deliveries[i].result);
    if (status == GPUC_OK && edition->is_current)
        offer(edition);
    drop_copies(load);
    load->names->loading--;
    edition->load = NULL;
    edition_unref(edition);

    struct shelf *shelf = load->shelf;
    TAILQ_REMOVE(&shelf->loads, load, link);
    free(load->file);
    free(load);
    start_load(TAILQ_FIRST(&shelf->loads));
}

static gpuc_status start_copy(struct load *load) {
    const struct edition *edition = load->edition;
    if (!(load->deliveries = calloc(edition->count, sizeof *load->deliveries)))
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < edition->count; i++) {
        const struct member *member = &edition->members[i];
        load->deliveries[i] =
            (struct delivery){.type = &member->type, .bytes = load->elements + member->offset};
        TRY(tensor_new(&load->deliveries[i].result));
    }
    return intake_start(&load->intake, &load->shelf->account, load->deliveries, edition->count);
}

static void copy_elements(struct task *task) {
    struct load *load = CONTAINER_OF(task, struct load, task);
    task->resume = copy_elements;
    gpuc_status status = load->deliveries ? GPUC_OK : start_copy(load);
    if (status == GPUC_OK)
        status = promise_await(&load->intake.ended, task);
    if (status == PENDING)
        return;
    if (await_room(load, status))
        drop_copies(load);
    else
        end_load(load, status);
}

static gpuc_status read_file(struct task *task) {
    struct load *load = CONTAINER_OF(task, struct load, task);
    return store_read(&load->names->store, load->edition, &load->file, &load->elements);
}

static void file_was_read(struct task *task) {
    struct load *load = CONTAINER_OF(task, struct load, task);
    gpuc_status status = error_raise(&task->outcome);
    edition_note_damage(load->edition, status);
    if (status == GPUC_OK)
        copy_elements(task);
    else
        end_load(load, status);
}

static void start_load(struct load *load) {
    if (!load || load->has_begun)
        return;
    load->has_begun = true;
    workers_submit(names_disk(load->names, &load->edition->title), &load->task, read_file,
                   file_was_read);
}

static gpuc_status make_tensors(struct edition *edition) {
    for (size_t i = 0; i < edition->count; i++)
        TRY(tensor_new(&edition->members[i].tensor));
    return GPUC_OK;
}

gpuc_status residence_load(struct names *names, struct edition *edition) {
    if (edition->count == 0)
        return FAIL(GPUC_STORAGE_FAILED, "%s", edition->damage ?: "its file is damaged");
    if (edition->spare.is_listed)
        spare_note_use(&edition->spare);
    if (edition->members[0].tensor)
        return GPUC_OK;
    struct load *load = malloc(sizeof *load);
    gpuc_status status = load ? make_tensors(edition) : FAIL_NO_MEMORY();
    if (status != GPUC_OK) {
        give_up(names, edition, status);
        free(load);
        return status;
    }
    struct shelf *shelf = names_shelf(names, edition->title.owner);
    *load = (struct load){
        .names = names, .shelf = shelf, .edition = edition_ref(edition), .asked_at = now_ns()};
    names->loading++;
    edition->load = load;
    TAILQ_INSERT_TAIL(&shelf->loads, load, link);
    start_load(TAILQ_FIRST(&shelf->loads));
    return GPUC_OK;
}

void residence_replace(struct edition *old, struct edition *next) {
    if (old) {
        old->is_current = false;
        withdraw(old);
        start_load(old->load); /* out of turn, since its file is about to be closed */
    }
    if (!next)
        return;
    next->is_current = true;
    if (!next->transient && next->count > 0 && next->members[0].tensor)
        offer(next);
}
