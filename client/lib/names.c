/* Published names: changing them, taking snapshots of them, and listing them. */
#include "client/lib/names.h"

#include "client/lib/callback.h"
#include "client/lib/submit.h"
#include "client/lib/tensor.h"
#include "client/lib/users.h"

#include <string.h>

/* A name as the daemon spells it, in two parts. */
struct parts {
    char *root;
    const char *member; /* NULL if there is none */
};

static gpuc_status split_name(const char *name, struct arena *arena, struct parts *parts) {
    TRY(name_for_daemon(name, arena, &parts->root));
    char *slash = strchr(parts->root, '/');
    if (slash && *name == '@')
        slash = strchr(slash + 1, '/');
    if (slash && !slash[1])
        return FAIL(GPUC_INVALID, "a name cannot end with a slash");
    parts->member = slash ? slash + 1 : NULL;
    if (slash)
        *slash = '\0';
    return GPUC_OK;
}

/* ---- Changing ---- */

static gpuc_status add_members(gpuc_client *client, const gpuc_member *members, size_t count,
                               struct arena *arena, Gpuc__Publish *message) {
    if (count > WIRE_MAX_MEMBERS)
        return FAIL(GPUC_OVER_LIMIT, "a group has at most %d members", WIRE_MAX_MEMBERS);
    Gpuc__Member *items = ARENA_NEW(arena, Gpuc__Member, count);
    message->members = ARENA_NEW(arena, Gpuc__Member *, count);
    if (!items || !message->members)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++) {
        Gpuc__Member *item = message->members[message->n_members++] = &items[i];
        gpuc__member__init(item);
        item->name = (char *)members[i].name;
        if (message->action == GPUC__PUBLISH__ACTION__REMOVE)
            continue;
        const gpuc_tensor *tensor = members[i].tensor;
        REQUIRE(tensor);
        if (tensor->client != client)
            return FAIL(GPUC_INVALID, "the tensor belongs to another client");
        item->tensor = tensor->handle;
    }
    return GPUC_OK;
}

static gpuc_status change(gpuc_client *client, Gpuc__Publish__Action action, char *root,
                          const gpuc_member *members, size_t count,
                          const gpuc_publishing *options) {
    REQUIRE(client);
    TRY(callback_forbid_waiting());
    Gpuc__Terms terms = GPUC__TERMS__INIT;
    Gpuc__Publish message = GPUC__PUBLISH__INIT;
    message.root = root;
    message.action = action;
    if (options) {
        message.terms = &terms;
        terms.transient = options->transient;
        terms.shared = options->group != NULL;
        if (terms.shared)
            TRY(group_number(options->group, &terms.group));
    }
    AUTO_ARENA arena = {0};
    TRY(add_members(client, members, count, &arena, &message));

    LOCK_SCOPE(client);
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(PUBLISH, .publish = &message)));
    TRY(request_allow_interrupt(&request, NO_DEADLINE));
    return request_wait(&request, GPUC__REPLY__BODY__NOT_SET, NO_DEADLINE);
}

static gpuc_status change_one(gpuc_client *client, Gpuc__Publish__Action action, const char *name,
                              gpuc_tensor *tensor, const gpuc_publishing *options) {
    AUTO_ARENA arena = {0};
    struct parts parts;
    TRY(split_name(name, &arena, &parts));
    if (parts.member && action == GPUC__PUBLISH__ACTION__REPLACE)
        action = GPUC__PUBLISH__ACTION__UPDATE;
    size_t count = parts.member || action != GPUC__PUBLISH__ACTION__REMOVE;
    return change(client, action, parts.root, &(gpuc_member){parts.member ?: "", tensor}, count,
                  options);
}

static gpuc_status change_group(gpuc_client *client, Gpuc__Publish__Action action, const char *name,
                                const gpuc_member *members, size_t count,
                                const gpuc_publishing *options) {
    for (size_t i = 0; i < count; i++)
        if (!members || !members[i].name || !*members[i].name)
            return FAIL(GPUC_INVALID, "member %zu has no name", i);
    AUTO_ARENA arena = {0};
    char *root;
    TRY(name_for_daemon(name, &arena, &root));
    return change(client, action, root, members, count, options);
}

gpuc_status gpuc_publish(gpuc_client *client, const char *name, gpuc_tensor *tensor,
                         const gpuc_publishing *options) {
    return change_one(client, GPUC__PUBLISH__ACTION__REPLACE, name, tensor, options);
}

gpuc_status gpuc_publish_group(gpuc_client *client, const char *name, const gpuc_member *members,
                               size_t count, const gpuc_publishing *options) {
    return change_group(client, GPUC__PUBLISH__ACTION__REPLACE, name, members, count, options);
}

gpuc_status gpuc_update_group(gpuc_client *client, const char *name, const gpuc_member *members,
                              size_t count, const gpuc_publishing *options) {
    return change_group(client, GPUC__PUBLISH__ACTION__UPDATE, name, members, count, options);
}

gpuc_status gpuc_append(gpuc_client *client, const char *name, gpuc_tensor *rows,
                        const gpuc_publishing *options) {
    return change_one(client, GPUC__PUBLISH__ACTION__APPEND, name, rows, options);
}

gpuc_status gpuc_append_group(gpuc_client *client, const char *name, const gpuc_member *members,
                              size_t count, const gpuc_publishing *options) {
    return change_group(client, GPUC__PUBLISH__ACTION__APPEND, name, members, count, options);
}

gpuc_status gpuc_unpublish(gpuc_client *client, const char *name) {
    return change_one(client, GPUC__PUBLISH__ACTION__REMOVE, name, NULL, NULL);
}

uint64_t gpuc_names_epoch(gpuc_client *client) {
    if (!client)
        return 0;
    LOCK_SCOPE(client);
    const struct rings *rings = client->connection.link.rings;
    enum { EPOCH_BITS = 44 }; /* Each daemon counts from the start. */
    return rings ? client->session->number << EPOCH_BITS ^ rings->names_epoch : 0;
}

/* ---- Snapshots ---- */

struct snapshot {
    gpuc_group group; /* first, since callers are given its address */
    const char *root; /* as the daemon spells it */
    struct arena arena;
    struct snapshot *older; /* of the same graph */
};

static void snapshot_free(struct snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->group.count; i++)
        gpuc_tensor_free(snapshot->group.members[i].tensor);
    arena_done(&snapshot->arena);
    free(snapshot);
}

DEFINE_AUTO(struct snapshot *, snapshot_free)

void gpuc_group_free(gpuc_group *group) {
    if (group)
        snapshot_free((struct snapshot *)group);
}

void snapshots_free(struct snapshot *newest) {
    for (struct snapshot *older; newest; newest = older) {
        older = newest->older;
        snapshot_free(newest);
    }
}

/* Call after exchange_wait_for_room. Takes over the memory that the Listing is in. */
static gpuc_status ask_for_listing(gpuc_client *client, Gpuc__Request *message, struct arena *arena,
                                   const Gpuc__Listing **listing) {
    AUTO_REQUEST request = {0};
    TRY(request_send_now(&request, client, message));
    TRY(request_wait(&request, GPUC__REPLY__BODY_LISTING, NO_DEADLINE));
    *listing = request.reply->listing;
    *arena = request.arena;
    arena->limit = 0;
    request.arena = (struct arena){0};
    return GPUC_OK;
}

/* Makes a tensor of the handle that the daemon has made, or frees that. */
static gpuc_status adopt_member(gpuc_client *client, const Gpuc__Member *message, uint64_t handle,
                                gpuc_member *member) {
    gpuc_type type;
    gpuc_status status = wire_read_type(message->type, &type);
    if (status == GPUC_OK && !(member && (member->tensor = tensor_new(client, &type))))
        status = FAIL_NO_MEMORY();
    if (status != GPUC_OK) {
        handle_free(client, handle);
        return status;
    }
    member->name = message->name;
    member->tensor->handle = handle;
    return GPUC_OK;
}

static gpuc_status fill_snapshot(gpuc_client *client, char *name, struct snapshot *snapshot) {
    LOCK_SCOPE(client);
    TRY(exchange_wait_for_room(client, NULL));
    Gpuc__Lookup lookup = GPUC__LOOKUP__INIT;
    lookup.name = name;
    lookup.first_handle = client->last_handle + 1;
    client->last_handle += WIRE_MAX_MEMBERS;
    const Gpuc__Listing *listing;
    TRY(ask_for_listing(client, &MESSAGE(LOOKUP, .lookup = &lookup), &snapshot->arena, &listing));
    if (listing->n_publications != 1 || listing->publications[0]->n_members == 0)
        return FAIL(GPUC_UNAVAILABLE, "the daemon's reply does not match the name");

    const Gpuc__Publication *found = listing->publications[0];
    gpuc_member *members = ARENA_NEW(&snapshot->arena, gpuc_member, found->n_members);
    snapshot->root = found->name;
    snapshot->group = (gpuc_group){NULL, found->version, members, members ? found->n_members : 0};
    client->handle_count += found->n_members;
    gpuc_status status = GPUC_OK;
    for (size_t i = 0; i < found->n_members; i++)
        status = adopt_member(client, found->members[i], lookup.first_handle + i,
                              members ? &members[i] : NULL)
                     ?: status;
    return status;
}

static gpuc_status take_snapshot(gpuc_client *client, const char *name, struct snapshot **out) {
    REQUIRE(client);
    AUTO_ARENA arena = {0};
    char *spelled;
    TRY(name_for_daemon(name, &arena, &spelled));
    AUTO(snapshot_free) struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return FAIL_NO_MEMORY();
    TRY(fill_snapshot(client, spelled, snapshot));
    *out = TAKE(snapshot);
    return GPUC_OK;
}

static int by_member_name(const void *name, const void *member) {
    return strcmp(name, ((const gpuc_member *)member)->name);
}

static gpuc_status find_member(const struct snapshot *snapshot, const struct parts *parts,
                               gpuc_tensor **tensor) {
    const gpuc_group *group = &snapshot->group;
    const gpuc_member *member =
        bsearch(parts->member ?: "", group->members, group->count, sizeof *member, by_member_name);
    if (!member && parts->member)
        return FAIL(GPUC_NOT_FOUND, "\"%s\" has no member \"%s\"", parts->root, parts->member);
    if (!member)
        return FAIL(GPUC_INVALID,
                    "\"%s\" is a group, so name one of its members, such as \"%s/%s\"", parts->root,
                    parts->root, group->members[0].name);
    *tensor = member->tensor;
    return GPUC_OK;
}

gpuc_status gpuc_snapshot(gpuc_client *client, const char *name, gpuc_tensor **tensor) {
    AUTO_ARENA arena = {0};
    struct parts parts;
    TRY(split_name(name, &arena, &parts));
    AUTO(snapshot_free) struct snapshot *snapshot = NULL;
    TRY(take_snapshot(client, name, &snapshot));
    TRY(find_member(snapshot, &parts, tensor));
    tensor_ref(*tensor);
    return GPUC_OK;
}

gpuc_status gpuc_snapshot_group(gpuc_client *client, const char *name, gpuc_group **group) {
    AUTO(snapshot_free) struct snapshot *snapshot = NULL;
    TRY(take_snapshot(client, name, &snapshot));
    if (!(snapshot->group.name = name_for_people(snapshot->root, &snapshot->arena)))
        return FAIL_NO_MEMORY();
    *group = &TAKE(snapshot)->group;
    return GPUC_OK;
}

/* ---- In graphs ---- */

static const struct snapshot *known_snapshot(const gpuc_graph *g, const char *root) {
    const struct snapshot *snapshot = g->snapshots;
    while (snapshot && strcmp(snapshot->root, root) != 0)
        snapshot = snapshot->older;
    return snapshot;
}

static gpuc_status graph_snapshot(gpuc_graph *g, const char *root, const struct snapshot **out) {
    if ((*out = known_snapshot(g, root)))
        return GPUC_OK;
    AUTO(snapshot_free) struct snapshot *fresh = NULL;
    TRY(take_snapshot(g->client, root, &fresh));
    /* The caller's own names have a second spelling, with the owner. */
    if ((*out = known_snapshot(g, fresh->root)))
        return GPUC_OK;
    fresh->older = g->snapshots;
    *out = g->snapshots = TAKE(fresh);
    return GPUC_OK;
}

gpuc_node gpuc_from_name(gpuc_graph *g, const char *name) {
    AUTO_ARENA arena = {0};
    struct parts parts;
    const struct snapshot *snapshot;
    gpuc_tensor *tensor;
    char *spelled;
    TRY_BUILD(g, NULL, gpuc_graph_status(g));
    TRY_BUILD(g, NULL, split_name(name, &arena, &parts));
    TRY_BUILD(g, NULL, graph_snapshot(g, parts.root, &snapshot));
    TRY_BUILD(g, NULL, find_member(snapshot, &parts, &tensor));
    TRY_BUILD(g, NULL, name_for_daemon(name, &g->arena, &spelled));
    gpuc_node x = gpuc_from_tensor(g, tensor);
    if (x.id) {
        struct node *node = &g->nodes[x.id];
        ((struct source *)node->source)->name = spelled;
        node->reads_names = true;
        node->varying = tensor->type.shape.rank > 0;
    }
    return x;
}

/* ---- Listing ---- */

struct listing {
    gpuc_listing listing; /* first, since callers are given its address */
    struct arena arena;
};

void gpuc_listing_free(gpuc_listing *listing) {
    if (listing)
        arena_done(&((struct listing *)listing)->arena);
    free(listing);
}

DEFINE_AUTO(gpuc_listing *, gpuc_listing_free)

static gpuc_status describe(const Gpuc__Publication *message, struct arena *arena,
                            gpuc_listed_name *listed) {
    gpuc_listed_member *members = ARENA_NEW(arena, gpuc_listed_member, message->n_members);
    const Gpuc__Terms *terms = message->terms ?: &(Gpuc__Terms)GPUC__TERMS__INIT;
    *listed = (gpuc_listed_name){
        .name = name_for_people(message->name, arena),
        .version = message->version,
        .options = {terms->transient, terms->shared ? group_name(terms->group, arena) : NULL},
        .damage = *message->damage ? message->damage : NULL,
        .members = members,
        .count = message->n_members,
    };
    if (!members || !listed->name || (terms->shared && !listed->options.group))
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < message->n_members; i++) {
        members[i].name = message->members[i]->name;
        TRY(wire_read_type(message->members[i]->type, &members[i].type));
    }
    return GPUC_OK;
}

static int own_first(const void *a, const void *b) {
    const char *left = ((const gpuc_listed_name *)a)->name;
    const char *right = ((const gpuc_listed_name *)b)->name;
    return (*left == '@') - (*right == '@') ?: strcmp(left, right);
}

static gpuc_status ask_for_all(gpuc_client *client, struct arena *arena,
                               const Gpuc__Listing **listing) {
    LOCK_SCOPE(client);
    TRY(exchange_wait_for_room(client, NULL));
    Gpuc__List list = GPUC__LIST__INIT;
    return ask_for_listing(client, &MESSAGE(LIST, .list = &list), arena, listing);
}

gpuc_status gpuc_list_names(gpuc_client *client, gpuc_listing **listing) {
    REQUIRE(client);
    struct listing *whole = calloc(1, sizeof *whole);
    if (!whole)
        return FAIL_NO_MEMORY();
    AUTO(gpuc_listing_free) gpuc_listing *made = &whole->listing;
    struct arena *arena = &whole->arena;
    const Gpuc__Listing *message;
    TRY(ask_for_all(client, arena, &message));
    gpuc_listed_name *names = ARENA_NEW(arena, gpuc_listed_name, message->n_publications);
    if (!names)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < message->n_publications; i++)
        TRY(describe(message->publications[i], arena, &names[i]));
    qsort(names, message->n_publications, sizeof *names, own_first);
    *made = (gpuc_listing){names, message->n_publications};
    *listing = TAKE(made);
    return GPUC_OK;
}
