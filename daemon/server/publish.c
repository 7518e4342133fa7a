#include "daemon/server/publish.h"

#include "daemon/server/intake.h"
#include "daemon/server/residence.h"

/* Lives in its request's arena. The changes of one name take turns. */
struct change {
    struct task task;
    struct session *session;
    struct request *request;
    struct names *names;
    const Gpuc__Publish *message;
    size_t stage, cursor; /* how far it has come */

    /* References. */
    struct edition *given; /* the message's members, with the client's tensors */
    struct edition *old;   /* NULL if there is none */
    struct edition *next;  /* NULL if the name goes */
    struct name *name;     /* claimed */
    bool has_turn, is_stored;
    int64_t disk_room, disk_booked; /* bytes: free there; of the shelf's `booked` */
    struct intake intake;
};

static bool is_action(const struct change *change, Gpuc__Publish__Action action) {
    return change->message->action == action;
}

#define IS(change, action) is_action(change, GPUC__PUBLISH__ACTION__##action)

/* Whether members that the message does not name stay. */
static bool keeps_others(const struct change *change) {
    return change->old && !IS(change, REPLACE) && change->given->count > 0;
}

/* ---- The stages. One that is PENDING runs again, from `change->cursor`. ---- */

static gpuc_status await_members(struct change *change, struct edition *edition) {
    for (; change->cursor < edition->count; change->cursor++) {
        struct tensor *tensor = edition->members[change->cursor].tensor;
        if (tensor)
            TRY(promise_await(&tensor->ready, &change->task));
    }
    return GPUC_OK;
}

static gpuc_status await_given(struct change *change) {
    return await_members(change, change->given);
}

static gpuc_status await_turn(struct change *change) {
    struct name *name = change->name;
    if (name->is_changing)
        return promise_await(&name->changed, &change->task);
    name->is_changing = change->has_turn = true;
    promise_init(&name->changed);
    change->old = name->current ? edition_ref(name->current) : NULL;
    if (!change->old && IS(change, REMOVE))
        return FAIL(GPUC_NOT_FOUND, "nothing is published as \"%s\"", name->title.root);
    return keeps_others(change) ? residence_load(change->names, change->old) : GPUC_OK;
}

static gpuc_status await_old(struct change *change) {
    if (!keeps_others(change))
        return GPUC_OK;
    if (!change->old->members[0].tensor)
        return FAIL(GPUC_STORAGE_FAILED, "%s", change->old->damage ?: "it could not be loaded");
    return await_members(change, change->old);
}

static gpuc_status check_kinds(const struct change *change) {
    const char *root = change->name->title.root;
    if (edition_is_group(change->old) == edition_is_group(change->given))
        return GPUC_OK;
    return edition_is_group(change->old)
               ? FAIL(GPUC_INVALID, "\"%s\" is a group, so name one of its members", root)
               : FAIL(GPUC_INVALID, "\"%s\" is one tensor, and has no members", root);
}

/* The member whose rows come before those of `given`, or NULL. */
static const struct member *extended(const struct change *change, const struct member *given) {
    return change->old && IS(change, APPEND) ? edition_find(change->old, given->name) : NULL;
}

static gpuc_status appended_type(const gpuc_type *old, const gpuc_type *rows, gpuc_type *both) {
    *both = *rows;
    both->shape.dims[0] = old->shape.dims[0];
    if (old->dtype != rows->dtype || rows->shape.rank == 0 ||
        !shape_equal(&both->shape, &old->shape))
        return FAIL(old->dtype != rows->dtype ? GPUC_BAD_TYPE : GPUC_INVALID,
                    "%s%s cannot be appended to %s%s", dtypes[rows->dtype].name,
                    shape_text(&rows->shape).text, dtypes[old->dtype].name,
                    shape_text(&old->shape).text);
    both->shape.dims[0] += rows->shape.dims[0];
    return shape_check(&both->shape);
}

static gpuc_status add_given(struct change *change, const struct member *given) {
    if (IS(change, REMOVE))
        return edition_find(change->old, given->name)
                   ? GPUC_OK
                   : FAIL(GPUC_NOT_FOUND, "\"%s\" has no member \"%s\"", change->name->title.root,
                          given->name);
    gpuc_type type = given->tensor->type;
    const struct member *before = extended(change, given);
    if (before)
        TRY(appended_type(&before->type, &given->tensor->type, &type));
    else if (IS(change, APPEND) && type.shape.rank == 0)
        return FAIL(GPUC_INVALID, "an array with no axes has no rows to append");
    TRY(edition_add(change->next, given->name, &type, NULL));
    return tensor_new(&change->next->members[change->next->count - 1].tensor);
}

static void choose_terms(const struct change *change, struct edition *next) {
    const Gpuc__Terms *terms = change->message->terms;
    if (terms) {
        next->transient = terms->transient;
        next->group = terms->shared ? terms->group : NO_GROUP;
    } else if (keeps_others(change)) {
        next->transient = change->old->transient;
        next->group = change->old->group;
    }
}

static gpuc_status compose(struct change *change) {
    const struct edition *given = change->given, *old = change->old;
    size_t others = keeps_others(change) ? old->count : 0;
    if (others > 0)
        TRY(check_kinds(change));
    TRY(edition_new(&given->title, &change->next));
    TRY(edition_reserve(change->next, given->count + others));
    change->next->version = old ? old->version + 1 : 1;
    choose_terms(change, change->next);
    for (size_t i = 0; i < given->count; i++)
        TRY(add_given(change, &given->members[i]));
    for (size_t i = 0; i < others; i++) {
        const struct member *member = &old->members[i];
        if (!edition_find(given, member->name))
            TRY(edition_add(change->next, member->name, &member->type, member->tensor));
    }
    if (change->next->count == 0) {
        edition_unref(TAKE(change->next));
        return GPUC_OK;
    }
    TRY(edition_settle(change->next));
    return change->next->transient ? GPUC_OK : names_open_store(change->names);
}

static void advance(struct task *task);

/* For a stage that only does `work`, whose outcome it leaves in the task. */
static gpuc_status on_disk_thread(struct change *change, gpuc_status (*work)(struct task *)) {
    if (change->cursor++ > 0)
        return GPUC_OK;
    workers_submit(names_disk(change->names, &change->given->title), &change->task, work, advance);
    return PENDING;
}

static gpuc_status measure_room(struct task *task) {
    struct change *change = CONTAINER_OF(task, struct change, task);
    return store_measure_room(&change->names->store, &change->disk_room);
}

/* A percentage is of what is free or the user's already, so nobody takes the last of the disk. */
static gpuc_status book_disk(struct change *change) {
    struct shelf *shelf = change->name->shelf;
    int64_t growth = edition_disk_bytes(change->next) - edition_disk_bytes(change->old);
    int64_t amount = shelf->account.user->limits.disk;
    if (growth <= 0 || amount == UNLIMITED)
        return GPUC_OK;
    TRY(on_disk_thread(change, measure_room));
    TRY(error_raise(&change->task.outcome));
    int64_t limit = amount_of(amount, change->disk_room + shelf->stored);
    struct quota quota = {shelf->owner, (size_t)limit, (size_t)(shelf->stored + shelf->booked)};
    if (!quota_has_room(&quota, (size_t)growth))
        return FAIL_OVER_QUOTA(&quota, growth, "disk");
    shelf->booked += change->disk_booked = growth;
    return GPUC_OK;
}

static void end_booking(struct change *change) {
    change->name->shelf->booked -= change->disk_booked;
    change->disk_booked = 0;
}

static gpuc_status start_copy(struct change *change) {
    const struct edition *given = change->given;
    if (IS(change, REMOVE))
        return GPUC_OK;
    struct delivery *deliveries = ARENA_NEW(&change->request->arena, struct delivery, given->count);
    if (!deliveries)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < given->count; i++) {
        const struct member *member = &given->members[i], *before = extended(change, member);
        deliveries[i] = (struct delivery){
            .type = &member->tensor->type,
            .tensor = member->tensor,
            .before = before ? before->tensor : NULL,
            .result = edition_find(change->next, member->name)->tensor,
        };
    }
    return intake_start(&change->intake, &change->name->shelf->account, deliveries, given->count);
}

/* A device that has the value already need not be sent it again. */
static gpuc_status await_copy(struct change *change) {
    if (IS(change, REMOVE))
        return GPUC_OK;
    TRY(promise_await(&change->intake.ended, &change->task));
    for (size_t i = 0; i < change->given->count; i++) {
        const struct member *member = &change->given->members[i];
        if (!extended(change, member))
            tensor_share_copies(edition_find(change->next, member->name)->tensor, member->tensor);
    }
    return GPUC_OK;
}

static bool is_on_disk(const struct edition *edition) {
    return edition && !edition->transient;
}

static gpuc_status write_file(struct task *task) {
    struct change *change = CONTAINER_OF(task, struct change, task);
    const struct store *store = &change->names->store;
    /* Until the new edition is bound, a job may yet ask for the old one to be loaded. */
    if (is_on_disk(change->old))
        store_hold(store, change->old);
    TRY(is_on_disk(change->next) ? store_write(store, change->next)
                                 : store_remove(store, &change->given->title));
    change->is_stored = true;
    return store_sync(store, &change->given->title);
}

/* Closing a large file that has been replaced takes as long as removing it. */
static gpuc_status close_old_file(struct task *task) {
    store_let_go(CONTAINER_OF(task, struct change, task)->old);
    return error_raise(&task->outcome);
}

/* Once the file has changed the name must too, even if flushing its folder then failed. */
static gpuc_status commit(struct change *change) {
    if (is_on_disk(change->old) || is_on_disk(change->next))
        TRY(on_disk_thread(change, write_file));
    end_booking(change);
    if (change->is_stored || change->task.outcome.status == GPUC_OK)
        names_bind(change->names, change->name, TAKE(change->next));
    return GPUC_OK;
}

static gpuc_status conclude(struct change *change) {
    if (is_on_disk(change->old))
        TRY(on_disk_thread(change, close_old_file));
    return error_raise(&change->task.outcome);
}

static gpuc_status (*const stages[])(struct change *) = {
    await_given, await_turn, await_old, compose,  book_disk,
    start_copy,  await_copy, commit,    conclude,
};

static gpuc_status run_stages(struct change *change) {
    for (; change->stage < COUNT_OF(stages); change->stage++, change->cursor = 0)
        TRY(stages[change->stage](change));
    return GPUC_OK;
}

/* ---- The request ---- */

static void finish(struct change *change, gpuc_status status) {
    struct session *session = change->session;
    server_check_names(session->server);
    session_answer(session, change->request, status, &(Gpuc__Reply)GPUC__REPLY__INIT);
    if (change->has_turn) {
        end_booking(change);
        change->name->is_changing = false;
        promise_settle(&change->name->changed, GPUC_OK);
    }
    if (change->name)
        names_release(change->name);
    intake_done(&change->intake);
    edition_unref(change->given);
    edition_unref(change->old);
    edition_unref(change->next);
    request_free(change->request);
    session_end_request(session);
}

static void advance(struct task *task) {
    struct change *change = CONTAINER_OF(task, struct change, task);
    gpuc_status status = run_stages(change);
    if (status != PENDING)
        finish(change, status);
}

static gpuc_status take_title(const struct change *change, struct title *title) {
    const char *member;
    uid_t user = change->session->peer.uid;
    TRY(title_parse(change->message->root, user, title, &member));
    TRY(check_spelling(title->root, MAX_ROOT));
    if (title->owner != user)
        return FAIL(GPUC_DENIED, "\"%s\" belongs to user %u, and only its owner can change it",
                    title->root, title->owner);
    return *member ? FAIL(GPUC_INVALID, "the name of a group cannot have a slash") : GPUC_OK;
}

static gpuc_status take_message(struct change *change) {
    const Gpuc__Publish *message = change->message;
    if ((unsigned)message->action > GPUC__PUBLISH__ACTION__REMOVE)
        return FAIL(GPUC_INVALID, "unknown action %d", message->action);
    if (message->n_members == 0 && !IS(change, REMOVE))
        return FAIL(GPUC_INVALID, "a group needs at least one member");
    struct title title;
    TRY(take_title(change, &title));
    TRY(edition_new(&title, &change->given));
    TRY(edition_reserve(change->given,
                        (size_t)min64((int64_t)message->n_members, WIRE_MAX_MEMBERS)));
    for (size_t i = 0; i < message->n_members; i++) {
        AUTO(tensor_unref) struct tensor *tensor = NULL;
        if (!IS(change, REMOVE))
            TRY(session_get_handle(change->session, message->members[i]->tensor, HANDLE_TENSOR,
                                   &tensor));
        TRY(edition_add(change->given, message->members[i]->name, &(gpuc_type){0}, tensor));
    }
    TRY(edition_settle(change->given));
    names_open_store(change->names); /* A change that needs the store will say why it cannot. */
    return names_claim(change->names, &title, &change->name);
}

gpuc_status publish_start(struct session *session, struct request **request) {
    struct change *change = ARENA_NEW(&(*request)->arena, struct change, 1);
    if (!change)
        return FAIL_NO_MEMORY();
    TRY(session_begin_request(session));
    change->task.resume = advance;
    change->session = session;
    change->names = &session->server->names;
    change->message = (*request)->message->publish;
    change->request = TAKE(*request);
    gpuc_status status = take_message(change);
    if (status == GPUC_OK)
        advance(&change->task);
    else
        finish(change, status);
    return GPUC_OK;
}
