#include "daemon/server/listing.h"

#include <stdio.h>

/* A Publication, and what it points to. */
struct description {
    Gpuc__Publication message;
    Gpuc__Terms terms;
    char name[sizeof "@4294967295/" + MAX_ROOT];
};

static Gpuc__Member *describe_member(struct arena *arena, const struct member *member) {
    Gpuc__Member *message = ARENA_NEW(arena, Gpuc__Member, 1);
    Gpuc__Type *type = ARENA_NEW(arena, Gpuc__Type, 1);
    if (!message || !type)
        return NULL;
    *type = wire_type(&member->type);
    gpuc__member__init(message);
    message->name = (char *)member->name;
    message->type = type;
    return message;
}

/* Describes the `count` members from `first`. The message borrows from the edition. */
static gpuc_status describe(struct arena *arena, const struct peer *peer,
                            const struct edition *edition, const struct member *first, size_t count,
                            Gpuc__Publication **out) {
    struct description *made = ARENA_NEW(arena, struct description, 1);
    Gpuc__Member **members = ARENA_NEW(arena, Gpuc__Member *, count);
    if (!made || !members)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        if (!(members[i] = describe_member(arena, &first[i])))
            return FAIL_NO_MEMORY();

    const struct title *title = &edition->title;
    int prefix = title->owner == peer->uid ? 0 : sprintf(made->name, "@%u/", title->owner);
    sprintf(made->name + prefix, "%s", title->root);
    gpuc__terms__init(&made->terms);
    made->terms.transient = edition->transient;
    made->terms.shared = edition->group != NO_GROUP;
    made->terms.group = made->terms.shared ? edition->group : 0;

    Gpuc__Publication *message = *out = &made->message;
    gpuc__publication__init(message);
    message->name = made->name;
    message->version = edition->version;
    message->terms = &made->terms;
    message->members = members;
    message->n_members = count;
    message->damage = edition->damage ?: message->damage;
    return GPUC_OK;
}

static void answer(const struct session *session, const struct request *request,
                   Gpuc__Publication **publications, size_t count) {
    Gpuc__Listing listing = GPUC__LISTING__INIT;
    listing.publications = publications;
    listing.n_publications = count;
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_LISTING;
    reply.listing = &listing;
    server_answer(session->server, request, GPUC_OK, &reply);
}

/* Adds all the handles or none. */
static gpuc_status add_handles(struct session *session, uint64_t first_handle,
                               const struct member *members, size_t count) {
    for (size_t i = 0; i < count; i++) {
        gpuc_status status = session_add_handle(session, first_handle + i, HANDLE_TENSOR,
                                                tensor_ref(members[i].tensor));
        if (status == GPUC_OK)
            continue;
        while (i-- > 0)
            TRY(session_remove_handle(session, first_handle + i));
        return status;
    }
    return GPUC_OK;
}

gpuc_status listing_look_up(struct session *session, struct request *request) {
    const Gpuc__Lookup *message = request->message->lookup;
    struct edition *edition;
    struct member *member;
    TRY(names_resolve(&session->server->names, &session->peer, message->name, &edition, &member));
    const struct member *first = member ?: edition->members;
    size_t count = member ? 1 : edition->count;
    Gpuc__Publication *publication;
    TRY(describe(&request->arena, &session->peer, edition, first, count, &publication));
    TRY(add_handles(session, message->first_handle, first, count));
    answer(session, request, &publication, 1);
    return GPUC_OK;
}

gpuc_status listing_send_all(struct session *session, struct request *request) {
    struct names *names = &session->server->names;
    struct arena *arena = &request->arena;
    Gpuc__Publication **publications = NULL;
    size_t count = 0;
    names_open_store(names); /* Without it, there are still the transient names. */
    for (struct table_entry *shelf = names->shelves.first; shelf; shelf = table_next(shelf)) {
        const struct table *table = &CONTAINER_OF(shelf, struct shelf, entry)->names;
        for (struct table_entry *name = table->first; name; name = table_next(name)) {
            const struct edition *edition = CONTAINER_OF(name, struct name, entry)->current;
            if (!edition || !edition_is_readable(edition, &session->peer))
                continue;
            if (!(publications = arena_grow(arena, publications, count, sizeof *publications)))
                return FAIL_NO_MEMORY();
            TRY(describe(arena, &session->peer, edition, edition->members, edition->count,
                         &publications[count++]));
        }
    }
    answer(session, request, publications, count);
    return GPUC_OK;
}
