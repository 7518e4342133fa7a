/* Published names as arguments and results: NAME=@name and -o @name. */
#pragma once

#include "client/gpuctl/command.h"
#include "client/gpuctl/value.h"

#define PUBLISHING_OPTIONS                                                                         \
    (OPTION_APPEND | OPTION_PERSIST | OPTION_NO_PERSIST | OPTION_SHARE | OPTION_NO_SHARE)

DEFINE_AUTO(gpuc_tensor *, gpuc_tensor_free)
DEFINE_AUTO(gpuc_group *, gpuc_group_free)
DEFINE_AUTO(gpuc_listing *, gpuc_listing_free)

static inline bool is_published(const char *word) {
    return word[0] == '@';
}

/* A name as the library spells it, in two parts. */
struct name_parts {
    const char *root;
    const char *member; /* NULL if there is none */
};

struct name_parts name_split(const char *name);
/* The library's spelling of a command's NAME, for which "@weights" is as good as "weights". */
const char *name_of_operand(const char *word);
/* The same for a value "@...". "@alice/bert" is the caller's own "alice/bert" if there is one. */
const char *name_of_value(gpuc_client *client, const char *word);
/* NULL if it is not listed. */
const gpuc_listed_name *listing_find(const gpuc_listing *listing, const char *root);

/* The outcome of a call that is given a name. A bad or absent one is misuse, as a file is. */
outcome about_name(gpuc_status status);

/* What one command publishes. Those under one root become one version. */
struct publications {
    struct publication {
        const char *root;
        struct published_item {
            const char *member; /* NULL for a name that is not a group */
            size_t result;      /* its position among the job's */
        } * items;
        size_t count;
        bool is_whole; /* the items are all that a group is to have */
    } * items;
    size_t count;
};

outcome publishing_check(const struct options *options);
/* Has the job's result number `result` published under this name. Needs no daemon. */
outcome publications_add(struct publications *publications, const char *name, size_t result);
/* The job must keep those results. */
outcome publications_commit(const struct publications *publications, gpuc_client *client,
                            gpuc_future *job, const struct options *options);
