#include "daemon/server/bequest.h"

#include "daemon/server/session.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#define NOT_FREED UINT64_MAX
/* Handles that are copied before others get their turn: about 100 us of work. */
#define HANDLES_AT_A_TIME 512

struct bequest_name {
    struct session_key parent;
    uint64_t number;
};

struct bequest {
    struct bequest_name name;
    struct table_entry entry; /* among the server's */
    TAILQ_ENTRY(bequest) link;
    struct session *parent;
    struct watch pipe;      /* hangs up when no process is left that could inherit */
    bool is_open;           /* such a process may be left; a remote client has no pipe to tell by */
    int references;         /* one while it is open, and one for each Inherit under way */
    struct promise reached; /* the parent's requests from before the fork have all been served */
    SLIST_HEAD(, handle) kept;
};

/* ---- Handles ---- */

static bool includes(const struct bequest *bequest, const struct handle *handle) {
    return bequest && handle->kind != HANDLE_PORTAL && handle->made_after < bequest->name.number &&
           handle->freed_after >= bequest->name.number;
}

static struct bequest *latest_reached(const struct estate *estate) {
    struct bequest *bequest = TAILQ_LAST(&estate->bequests, bequests);
    while (bequest && bequest->name.number > estate->reached)
        bequest = TAILQ_PREV(bequest, bequests, link);
    return bequest;
}

static void keep_or_free(struct estate *estate, struct bequest *keeper, struct handle *handle) {
    if (includes(keeper, handle)) {
        SLIST_INSERT_HEAD(&keeper->kept, handle, among_kept);
        return;
    }
    TAILQ_REMOVE(&estate->handles, handle, by_age);
    handle_free(handle);
}

void estate_init(struct estate *estate) {
    *estate = (struct estate){0};
    TAILQ_INIT(&estate->handles);
    TAILQ_INIT(&estate->bequests);
}

void estate_add(struct estate *estate, struct handle *handle) {
    handle->made_after = estate->reached;
    handle->freed_after = NOT_FREED;
    TAILQ_INSERT_TAIL(&estate->handles, handle, by_age);
}

void estate_release(struct estate *estate, struct handle *handle) {
    handle->freed_after = estate->reached;
    if (handle->kind == HANDLE_TENSOR)
        ((struct tensor *)handle->object)->has_handle = false;
    keep_or_free(estate, latest_reached(estate), handle);
}

bool estate_promises(const struct estate *estate, const struct handle *handle) {
    return includes(latest_reached(estate), handle);
}

/* ---- Forks ---- */

bool estate_awaits_fork(const struct estate *estate) {
    return latest_reached(estate) != TAILQ_LAST(&estate->bequests, bequests);
}

static void reach(struct estate *estate, uint64_t number) {
    struct bequest *bequest = TAILQ_LAST(&estate->bequests, bequests);
    for (; bequest && bequest->name.number > estate->reached;
         bequest = TAILQ_PREV(bequest, bequests, link))
        if (bequest->name.number <= number && bequest->reached.status == PENDING)
            promise_settle(&bequest->reached, GPUC_OK);
    if (number > estate->reached)
        estate->reached = number;
}

void estate_close(struct estate *estate) {
    reach(estate, estate->announced);
}

static void bequest_unref(struct bequest *bequest) {
    if (!bequest || --bequest->references > 0)
        return;
    struct session *parent = bequest->parent;
    struct bequest *earlier = TAILQ_PREV(bequest, bequests, link);
    for (struct handle *handle; (handle = SLIST_FIRST(&bequest->kept));) {
        SLIST_REMOVE_HEAD(&bequest->kept, among_kept);
        keep_or_free(&parent->estate, earlier, handle);
    }
    TAILQ_REMOVE(&parent->estate.bequests, bequest, link);
    parent->estate.bequest_count--;
    table_remove(&parent->server->bequests, &bequest->entry);
    promise_done(&bequest->reached);
    free(bequest);
    session_review(parent);
}

static gpuc_status fail_as_lapsed(void) {
    return FAIL(GPUC_UNAVAILABLE, "the daemon has not kept what this process inherited: it was "
                                  "restarted, or a descriptor of the library's was closed");
}

static void lapse(struct bequest *bequest) {
    if (!bequest->is_open)
        return;
    bequest->is_open = false;
    loop_unwatch(&bequest->pipe);
    if (bequest->reached.status == PENDING)
        promise_settle(&bequest->reached, fail_as_lapsed());
    bequest_unref(bequest);
}

static void pipe_closed(struct watch *pipe) {
    lapse(CONTAINER_OF(pipe, struct bequest, pipe));
}

void estate_revoke(struct estate *estate) {
    for (struct bequest *bequest = TAILQ_FIRST(&estate->bequests), *next; bequest; bequest = next) {
        next = TAILQ_NEXT(bequest, link);
        lapse(bequest);
    }
}

void bequests_revoke(struct server *server) {
    for (struct table_entry *entry = server->bequests.first, *next; entry; entry = next) {
        next = table_next(entry);
        lapse(CONTAINER_OF(entry, struct bequest, entry));
    }
}

static struct bequest *find(const struct server *server, const struct bequest_name *name) {
    return TABLE_OWNER(table_find(&server->bequests, name, sizeof *name), struct bequest);
}

/* Anything else might never hang up. */
static bool is_end_to_read(int fd) {
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
}

/* NULL if it cannot be made. */
static struct bequest *bequest_new(struct session *session, uint64_t number) {
    struct estate *estate = &session->estate;
    struct bequest_name name = {session->key, number};
    AUTO(free)
    struct bequest *bequest = find(session->server, &name) ? NULL : malloc(sizeof *bequest);
    if (!bequest)
        return NULL;
    *bequest = (struct bequest){
        .name = name, .parent = session, .pipe.fd = -1, .is_open = true, .references = 1};
    if (table_add(&session->server->bequests, &bequest->entry, &bequest->name, sizeof name) !=
        GPUC_OK)
        return NULL;
    promise_init(&bequest->reached);
    TAILQ_INSERT_TAIL(&estate->bequests, bequest, link);
    estate->bequest_count++;
    session->is_entangled = true;
    return TAKE(bequest);
}

void bequest_announce(struct session *session, uint64_t number, int taken) {
    AUTO(close) int pipe = taken;
    struct estate *estate = &session->estate;
    if (number <= estate->announced || number <= estate->reached)
        return;
    estate->announced = number;
    struct bequest *bequest = is_end_to_read(pipe) ? bequest_new(session, number) : NULL;
    if (!bequest)
        return;
    bequest->pipe = (struct watch){take_fd(&pipe), pipe_closed};
    if (loop_watch(&bequest->pipe, EPOLLHUP) != GPUC_OK)
        lapse(bequest);
}

/* A remote client numbers its forks without gaps, and a child may be the first to tell of some. */
static void announce_remote(struct session *session, uint64_t number) {
    struct estate *estate = &session->estate;
    if (number - estate->announced > WIRE_MAX_FORKS)
        return;
    while (estate->announced < number)
        if (++estate->announced > estate->reached && estate->bequest_count < WIRE_MAX_FORKS)
            bequest_new(session, estate->announced);
}

/* Hears of the forks up to this one, if they have been made. */
static void catch_up(struct session *session, uint64_t number) {
    if (session->tenancy)
        announce_remote(session, number);
    else if (session->side && number > session->estate.announced)
        side_catch_up(session->side);
}

void bequest_reach(struct session *session, const Gpuc__Fork *message) {
    if (message->is_over) {
        struct bequest_name name = {session->key, message->number};
        struct bequest *bequest = session->tenancy ? find(session->server, &name) : NULL;
        if (bequest)
            lapse(bequest);
        return;
    }
    catch_up(session, message->number);
    reach(&session->estate, message->number);
    Gpuc__Reply receipt = GPUC__REPLY__INIT;
    receipt.fork = message->number;
    if (session->tenancy)
        server_send(session->server, &session->key, &receipt);
    session_review(session);
}

/* ---- Inheriting ---- */

/* Lives in its request's arena. */
struct inheritance {
    struct task task;
    struct session *heir;
    struct request *request;
    struct bequest *bequest;   /* a reference */
    const struct handle *last; /* that was copied; the bequest keeps it in the list */
};

static gpuc_status copy_some(struct inheritance *inheritance) {
    struct bequest *bequest = inheritance->bequest;
    TRY(account_check_open(&inheritance->heir->account));
    TRY(promise_await(&bequest->reached, &inheritance->task));
    const struct handle *handle = inheritance->last ? TAILQ_NEXT(inheritance->last, by_age)
                                                    : TAILQ_FIRST(&bequest->parent->estate.handles);
    for (int copied = 0; handle && handle->made_after < bequest->name.number;
         handle = TAILQ_NEXT(handle, by_age)) {
        if (!includes(bequest, handle))
            continue;
        if (copied++ == HANDLES_AT_A_TIME) {
            loop_post(&inheritance->task);
            return PENDING;
        }
        struct handle *copy;
        TRY(handle_inherit(handle, &bequest->parent->peer, &copy));
        TRY(session_take_handle(inheritance->heir, copy));
        inheritance->last = handle;
    }
    return GPUC_OK;
}

static void go_on_inheriting(struct task *task) {
    struct inheritance *inheritance = CONTAINER_OF(task, struct inheritance, task);
    struct session *heir = inheritance->heir;
    gpuc_status status = copy_some(inheritance);
    if (status == PENDING)
        return;
    session_answer(heir, inheritance->request, status, &(Gpuc__Reply)GPUC__REPLY__INIT);
    bequest_unref(inheritance->bequest);
    request_free(inheritance->request);
    session_end_request(heir);
}

/* A local child may have become another user. A remote one is who its key says. */
static bool may_inherit(const struct session *heir, const struct session *parent) {
    return (!heir->tenancy && !parent->tenancy) || heir->peer.uid == parent->peer.uid;
}

static gpuc_status find_named(struct session *heir, const Gpuc__Inherit *message,
                              struct bequest **bequest) {
    struct bequest_name name = {.parent.connection = message->connection, .number = message->fork};
    if (message->parent.len != WIRE_KEY_SIZE)
        return FAIL(GPUC_INVALID, "a session key has %d bytes", WIRE_KEY_SIZE);
    memcpy(name.parent.bytes, message->parent.data, WIRE_KEY_SIZE);
    struct session *parent = session_find(heir->server, &name.parent);
    if (parent == heir)
        return FAIL(GPUC_INVALID, "a session cannot inherit from itself");
    if (parent && may_inherit(heir, parent))
        catch_up(parent, name.number);
    *bequest = find(heir->server, &name);
    return *bequest && may_inherit(heir, (*bequest)->parent) ? GPUC_OK : fail_as_lapsed();
}

gpuc_status bequest_inherit(struct session *heir, struct request **request) {
    struct bequest *bequest;
    TRY(find_named(heir, (*request)->message->inherit, &bequest));
    struct inheritance *inheritance = ARENA_NEW(&(*request)->arena, struct inheritance, 1);
    if (!inheritance)
        return FAIL_NO_MEMORY();
    TRY(session_begin_request(heir));
    bequest->references++;
    heir->is_heir = heir->is_entangled = heir->has_foreign_tensors = true;
    *inheritance =
        (struct inheritance){{.resume = go_on_inheriting}, heir, TAKE(*request), bequest, NULL};
    go_on_inheriting(&inheritance->task);
    return GPUC_OK;
}
