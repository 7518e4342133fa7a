#include "daemon/server/edition.h"

#include "base/formats/safetensors.h"
#include "daemon/engine/log.h"
#include "proto/shape.h"
#include "proto/wire.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <string.h>

/* ---- Spelling ---- */

/* jansson checks the text before it allocates. */
static bool is_utf8(const char *text) {
    errno = 0;
    json_t *string = json_string(text);
    json_decref(string);
    return string != NULL || errno == ENOMEM;
}

gpuc_status check_spelling(const char *text, size_t most) {
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == '\x7f')
            return FAIL(GPUC_INVALID, "a name cannot have control characters");
    if (!is_utf8(text))
        return FAIL(GPUC_INVALID, "a name must be UTF-8");
    if (length > most)
        return FAIL(GPUC_INVALID, "that part of a name has at most %zu bytes, not %zu", most,
                    length);
    if (length == 0 || text[0] == '/' || text[length - 1] == '/' || strstr(text, "//"))
        return FAIL(GPUC_INVALID, "a name cannot be empty, or have an empty part");
    if (strcmp(text, SAFETENSORS_METADATA) == 0)
        return FAIL(GPUC_INVALID, "the name " SAFETENSORS_METADATA " is reserved by safetensors");
    return GPUC_OK;
}

gpuc_status title_parse(const char *name, uid_t user, struct title *title, const char **member) {
    title->owner = user;
    if (*name == '@') {
        char *end = (char *)name;
        unsigned long owner = isdigit((unsigned char)name[1]) ? strtoul(name + 1, &end, 10) : 0;
        if (*end != '/' || owner >= NO_USER)
            return FAIL(GPUC_INVALID, "a name that starts with @ is written @USER/NAME");
        title->owner = (uid_t)owner;
        name = end + 1;
    }
    size_t length = strcspn(name, "/");
    if (length > MAX_ROOT)
        return FAIL(GPUC_INVALID, "a name has at most %d bytes before any slash, not %zu", MAX_ROOT,
                    length);
    if (*name == '@' || (name[length] && !name[length + 1]))
        return FAIL(GPUC_INVALID, "a name cannot start with @ or end with a slash");
    *(char *)mempcpy(title->root, name, length) = '\0';
    *member = name[length] ? name + length + 1 : "";
    return GPUC_OK;
}

/* ---- Editions ---- */

gpuc_status edition_new(const struct title *title, struct edition **out) {
    struct edition *edition = malloc(sizeof *edition);
    if (!edition)
        return FAIL_NO_MEMORY();
    *edition = (struct edition){.references = 1, .title = *title, .group = NO_GROUP, .file = -1};
    *out = edition;
    return GPUC_OK;
}

void edition_unref(struct edition *edition) {
    if (!edition || --edition->references > 0)
        return;
    for (size_t i = 0; i < edition->count; i++)
        tensor_unref(edition->members[i].tensor);
    arena_done(&edition->arena);
    free(edition->damage);
    free(edition);
}

gpuc_status edition_reserve(struct edition *edition, size_t count) {
    edition->members = ARENA_NEW(&edition->arena, struct member, count);
    return edition->members ? GPUC_OK : FAIL_NO_MEMORY();
}

gpuc_status edition_add(struct edition *edition, const char *name, const gpuc_type *type,
                        struct tensor *tensor) {
    if (edition->count == WIRE_MAX_MEMBERS)
        return FAIL(GPUC_OVER_LIMIT, "a group has at most %d members", WIRE_MAX_MEMBERS);
    const char *copy = arena_copy(&edition->arena, name, strlen(name) + 1);
    if (!copy)
        return FAIL_NO_MEMORY();
    edition->members[edition->count++] =
        (struct member){.name = copy, .type = *type, .tensor = tensor ? tensor_ref(tensor) : NULL};
    return GPUC_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct member *)a)->name, ((const struct member *)b)->name);
}

gpuc_status edition_settle(struct edition *edition) {
    struct member *members = edition->members;
    qsort(members, edition->count, sizeof *members, by_name);
    for (size_t i = 0; i < edition->count; i++) {
        if (*members[i].name || edition->count > 1)
            TRY(check_spelling(members[i].name, MAX_MEMBER));
        if (i > 0 && by_name(&members[i - 1], &members[i]) == 0)
            return FAIL(GPUC_INVALID, "the member \"%s\" is given twice", members[i].name);
    }
    return GPUC_OK;
}

struct member *edition_find(const struct edition *edition, const char *member) {
    struct member key;
    key.name = member;
    return edition->count ? bsearch(&key, edition->members, edition->count, sizeof key, by_name)
                          : NULL;
}

bool edition_is_readable(const struct edition *edition, const struct peer *peer) {
    return edition->title.owner == peer->uid || peer_is_in_group(peer, edition->group);
}

void edition_note_damage(struct edition *edition, gpuc_status status) {
    free(TAKE(edition->damage));
    if (status == GPUC_OK || status == GPUC_OUT_OF_MEMORY)
        return;
    log_event(LOG_ERR, "damaged", "%s", error_message());
    edition->damage = strdup(error_message());
}

int64_t edition_disk_bytes(const struct edition *edition) {
    enum { DISK_BLOCK = 4096, HEADER_PER_MEMBER = 128 };
    if (!edition || edition->transient)
        return 0;
    size_t bytes = 0;
    for (size_t i = 0; i < edition->count; i++) {
        const struct member *member = &edition->members[i];
        bytes += HEADER_PER_MEMBER + strlen(member->name) + type_bytes(&member->type);
    }
    return (int64_t)round_up(bytes, DISK_BLOCK);
}
