#include "client/gpuctl/published.h"

#include "client/gpuctl/memory.h"

#include <pwd.h>
#include <string.h>

/* ---- Spelling ---- */

struct name_parts name_split(const char *name) {
    const char *slash = strchr(name, '/');
    if (slash && is_published(name))
        slash = strchr(slash + 1, '/');
    if (!slash)
        return (struct name_parts){name, NULL};
    return (struct name_parts){copy_text(name, slash - name), slash + 1};
}

const char *name_of_operand(const char *word) {
    return word + (is_published(word) && !strchr(word, '/'));
}

static bool is_user(const char *text) {
    return getpwnam(text) || (*text && !text[strspn(text, "0123456789")]);
}

const char *name_of_value(gpuc_client *client, const char *word) {
    const char *own = word + 1;
    struct name_parts parts = name_split(own);
    if (is_published(own) || !parts.member || !is_user(parts.root))
        return own;
    AUTO(gpuc_group_free) gpuc_group *group = NULL;
    return gpuc_snapshot_group(client, own, &group) == GPUC_NOT_FOUND ? word : own;
}

const gpuc_listed_name *listing_find(const gpuc_listing *listing, const char *root) {
    for (size_t i = 0; i < listing->count; i++)
        if (strcmp(listing->names[i].name, root) == 0)
            return &listing->names[i];
    return NULL;
}

outcome about_name(gpuc_status status) {
    bool is_misuse = status == GPUC_NOT_FOUND || status == GPUC_INVALID;
    return is_misuse ? FAIL(MISUSED, "%s", gpuc_error()) : library(status);
}

/* ---- Publishing ---- */

outcome publishing_check(const struct options *options) {
    if (options->switches & OPTION_PERSIST && options->switches & OPTION_NO_PERSIST)
        return FAIL(MISUSED, "--persist and --no-persist contradict each other");
    if (options->share && options->switches & OPTION_NO_SHARE)
        return FAIL(MISUSED, "--share and --no-share contradict each other");
    return DONE;
}

outcome publications_add(struct publications *publications, const char *name, size_t result) {
    struct name_parts parts = name_split(name);
    if (!*parts.root || (parts.member && !*parts.member))
        return FAIL(MISUSED, "'%s' is not a name: a part of it is empty", name);
    size_t at = 0;
    while (at < publications->count && strcmp(publications->items[at].root, parts.root) != 0)
        at++;
    if (at == publications->count)
        APPEND(publications->items, publications->count, (struct publication){.root = parts.root});
    struct publication *publication = &publications->items[at];
    for (size_t i = 0; i < publication->count; i++) {
        const char *taken = publication->items[i].member;
        if (!taken || !parts.member || strcmp(taken, parts.member) == 0)
            return FAIL(MISUSED, "two results cannot both go to @%s", taken ? name : parts.root);
    }
    struct published_item item = {parts.member, result};
    APPEND(publication->items, publication->count, item);
    return DONE;
}

/* Gives NULL if no option has a say. A name that is only added to keeps what they do not mention.
 */
static outcome choose_terms(gpuc_client *client, const struct publication *publication,
                            const struct options *options, gpuc_publishing **out) {
    *out = NULL;
    if (!options->share && !(options->switches & PUBLISHING_OPTIONS & ~OPTION_APPEND))
        return DONE;
    gpuc_publishing *terms = *out = allocate(1, sizeof *terms);
    *terms = (gpuc_publishing){0};
    if (options->switches & OPTION_APPEND ||
        (publication->items->member && !publication->is_whole)) {
        AUTO(gpuc_listing_free) gpuc_listing *listing = NULL;
        TRY(library(gpuc_list_names(client, &listing)));
        const gpuc_listed_name *old = listing_find(listing, publication->root);
        terms->transient = old && old->options.transient;
        terms->group = old && old->options.group ? format_text("%s", old->options.group) : NULL;
    }
    if (options->switches & (OPTION_PERSIST | OPTION_NO_PERSIST))
        terms->transient = options->switches & OPTION_NO_PERSIST;
    if (options->share || options->switches & OPTION_NO_SHARE)
        terms->group = options->share;
    return DONE;
}

struct members {
    gpuc_member *items;
    size_t count;
};

static void members_done(struct members *members) {
    for (size_t i = 0; i < members->count; i++)
        gpuc_tensor_free(members->items[i].tensor);
}

static outcome commit(const struct publication *publication, gpuc_client *client, gpuc_future *job,
                      const struct options *options) {
    __attribute__((cleanup(members_done))) struct members members = {0};
    for (size_t i = 0; i < publication->count; i++) {
        gpuc_member member = {.name = publication->items[i].member};
        TRY(library(gpuc_future_tensor(job, publication->items[i].result, &member.tensor)));
        APPEND(members.items, members.count, member);
    }
    gpuc_publishing *terms;
    TRY(choose_terms(client, publication, options, &terms));

    bool appends = options->switches & OPTION_APPEND;
    const char *root = publication->root;
    if (members.count == 1 && !members.items->name)
        return library(
            (appends ? gpuc_append : gpuc_publish)(client, root, members.items->tensor, terms));
    return library((appends ? gpuc_append_group
                    : publication->is_whole
                        ? gpuc_publish_group
                        : gpuc_update_group)(client, root, members.items, members.count, terms));
}

outcome publications_commit(const struct publications *publications, gpuc_client *client,
                            gpuc_future *job, const struct options *options) {
    for (size_t i = 0; i < publications->count; i++) {
        const struct publication *publication = &publications->items[i];
        TRY(concerning(publication->root, commit(publication, client, job, options)));
    }
    return DONE;
}
