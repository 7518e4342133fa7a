#include "daemon/server/names.h"

#include "daemon/engine/log.h"
#include "daemon/server/residence.h"
#include "daemon/server/server.h"

#include <string.h>

#define MAX_NAMES 65536 /* of one user */

/* ---- The table ---- */

struct shelf *names_shelf(const struct names *names, uid_t owner) {
    return TABLE_OWNER(table_find(&names->shelves, &owner, sizeof owner), struct shelf);
}

static struct name *find_name(const struct names *names, const struct title *title) {
    const struct shelf *shelf = names_shelf(names, title->owner);
    if (!shelf)
        return NULL;
    return TABLE_OWNER(table_find(&shelf->names, title->root, strlen(title->root)), struct name);
}

static gpuc_status get_shelf(struct names *names, uid_t owner, struct shelf **out) {
    if ((*out = names_shelf(names, owner)))
        return GPUC_OK;
    struct user *user;
    TRY(user_get(names->scheduler, owner, &user));
    AUTO(free) struct shelf *shelf = malloc(sizeof *shelf);
    if (!shelf)
        return FAIL_NO_MEMORY();
    *shelf = (struct shelf){.owner = owner};
    TAILQ_INIT(&shelf->loads);
    account_init(&shelf->account, names->scheduler, user);
    TRY(table_add(&names->shelves, &shelf->entry, &shelf->owner, sizeof shelf->owner));
    *out = TAKE(shelf);
    return GPUC_OK;
}

static gpuc_status add_name(struct names *names, const struct title *title, struct name **out) {
    struct shelf *shelf;
    TRY(get_shelf(names, title->owner, &shelf));
    if (table_count(&shelf->names) == MAX_NAMES)
        return FAIL(GPUC_OVER_LIMIT, "a user has at most %d names", MAX_NAMES);
    AUTO(free) struct name *name = malloc(sizeof *name);
    if (!name)
        return FAIL_NO_MEMORY();
    *name = (struct name){.shelf = shelf, .title = *title};
    TRY(table_add(&shelf->names, &name->entry, name->title.root, strlen(title->root)));
    *out = TAKE(name);
    return GPUC_OK;
}

static void remove_name(struct name *name) {
    table_remove(&name->shelf->names, &name->entry);
    residence_replace(name->current, NULL);
    edition_unref(name->current);
    free(name);
}

gpuc_status names_claim(struct names *names, const struct title *title, struct name **out) {
    struct name *name = find_name(names, title);
    if (!name)
        TRY(add_name(names, title, &name));
    name->claims++;
    *out = name;
    return GPUC_OK;
}

void names_release(struct name *name) {
    if (--name->claims == 0 && !name->current)
        remove_name(name);
}

void names_bind(struct names *names, struct name *name, struct edition *edition) {
    names->transient += edition && edition->transient;
    names->transient -= name->current && name->current->transient;
    name->shelf->stored += edition_disk_bytes(edition) - edition_disk_bytes(name->current);
    residence_replace(name->current, edition);
    edition_unref(name->current);
    name->current = edition;
    names->epoch++;
}

/* ---- Resolving ---- */

/* A name that is not shared must look like one that does not exist. */
static gpuc_status no_such_name(const struct title *title, const struct peer *peer) {
    TRY(check_spelling(title->root, MAX_ROOT));
    if (title->owner == peer->uid)
        return FAIL(GPUC_NOT_FOUND, "nothing is published as \"%s\"", title->root);
    return FAIL(GPUC_NOT_FOUND, "user %u shares nothing with you as \"%s\"", title->owner,
                title->root);
}

gpuc_status names_resolve(struct names *names, const struct peer *peer, const char *text,
                          struct edition **edition, struct member **member) {
    struct title title;
    const char *member_name;
    TRY(title_parse(text, peer->uid, &title, &member_name));
    const struct name *name = find_name(names, &title);
    if (!name && names->store.lock < 0 && names_open_store(names) == GPUC_OK)
        name = find_name(names, &title);
    if (!name || !name->current || !edition_is_readable(name->current, peer))
        return no_such_name(&title, peer);

    *edition = name->current;
    *member = edition_find(*edition, member_name);
    if (*member_name && !*member && (*edition)->count > 0) {
        TRY(check_spelling(member_name, MAX_MEMBER));
        return FAIL(GPUC_NOT_FOUND, "\"%s\" has no member \"%s\"", title.root, member_name);
    }
    return residence_load(names, *edition);
}

/* ---- Lifetime ---- */

/* A file with a damaged header still makes a name, so that its owner hears of it. */
static gpuc_status add_stored(const struct title *title, void *context) {
    struct names *names = context;
    if (find_name(names, title))
        return GPUC_OK;
    AUTO(edition_unref) struct edition *edition = NULL;
    TRY(edition_new(title, &edition));
    gpuc_status status = store_read_header(&names->store, edition);
    if (status == GPUC_OUT_OF_MEMORY)
        return status;
    edition_note_damage(edition, status);
    if (status != GPUC_OK) {
        edition->count = 0;
        edition->group = NO_GROUP;
    }
    struct name *name;
    TRY(add_name(names, title, &name));
    names_bind(names, name, TAKE(edition));
    return GPUC_OK;
}

gpuc_status names_open_store(struct names *names) {
    if (names->store.lock >= 0)
        return GPUC_OK;
    TRY(store_open(&names->store));
    gpuc_status status = store_scan(&names->store, add_stored, names);
    if (status != GPUC_OK)
        store_done(&names->store);
    return status;
}

struct workers *names_disk(const struct names *names, const struct title *title) {
    uint64_t hash = XXH3_64bits_withSeed(title->root, strlen(title->root), title->owner);
    return names->disks[hash % DISK_THREADS];
}

static void forget_runs(void *server) {
    server_forget_runs(server);
}

gpuc_status names_init(struct names *names, struct scheduler *scheduler, const char *state_dir) {
    *names = (struct names){.scheduler = scheduler};
    spares_set_release(forget_runs, CONTAINER_OF(names, struct server, names));
    store_init(&names->store, state_dir);
    for (int i = 0; i < DISK_THREADS; i++)
        TRY(workers_new("disk", 1, &names->disks[i]));
    if (names_open_store(names) != GPUC_OK)
        log_warning("names cannot be stored: %s", error_message());
    return GPUC_OK;
}

void names_done(struct names *names) {
    if (!names->scheduler)
        return;
    while (names->shelves.first) {
        struct shelf *shelf = TABLE_OWNER(names->shelves.first, struct shelf);
        while (shelf->names.first)
            remove_name(TABLE_OWNER(shelf->names.first, struct name));
        table_remove(&names->shelves, &shelf->entry);
        free(shelf);
    }
    for (int i = 0; i < DISK_THREADS; i++)
        workers_free(names->disks[i]);
    store_done(&names->store);
    spares_set_release(NULL, NULL);
}
