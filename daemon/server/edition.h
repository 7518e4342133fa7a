/* One version of a published name: a tensor, or a group of them. */
#pragma once

#include "base/arena.h"
#include "daemon/memory/tensor.h"
#include "daemon/server/peer.h"

/* In bytes. A root must still be a file's name when every byte of it has been escaped. */
#define MAX_ROOT 80
#define MAX_MEMBER 512

/* A name without its member. */
struct title {
    uid_t owner;
    char root[MAX_ROOT + 1];
};

struct member {
    const char *name; /* empty for the one tensor of a name that is not a group */
    gpuc_type type;
    size_t offset;         /* of its elements among those in the file */
    struct tensor *tensor; /* a reference; its home is the host. NULL unless it is loaded. */
};

/* Only the engine changes one, except as noted. */
struct edition {
    int references;
    struct title title;
    uint64_t version;
    bool transient;
    gid_t group;            /* whose members may read it, or NO_GROUP */
    struct member *members; /* in the order of their names; none if the file's header is damaged */
    size_t count;
    char *damage; /* why the file could not be read when that was last tried, or NULL */
    struct arena arena;

    /* For residence.c. */
    bool is_current;
    struct spare spare; /* listed while it is current, on disk and loaded */
    struct load *load;  /* that is waiting or under way, or NULL */

    /* For the name's disk thread. */
    uint64_t checksum, header_hash; /* of the file that the members were read from */
    int file;                       /* held open while another version replaces it, else -1 */
};

MUST_CHECK gpuc_status edition_new(const struct title *title, struct edition **edition);

static inline struct edition *edition_ref(struct edition *edition) {
    edition->references++;
    return edition;
}

void edition_unref(struct edition *edition);
DEFINE_AUTO(struct edition *, edition_unref)

/* Makes room for members, of which there must be none yet. */
MUST_CHECK gpuc_status edition_reserve(struct edition *edition, size_t count);
/* Copies the name, and takes a new reference to the tensor if there is one. */
MUST_CHECK gpuc_status edition_add(struct edition *edition, const char *name, const gpuc_type *type,
                                   struct tensor *tensor);
/* Puts the members in order, and checks their names. */
MUST_CHECK gpuc_status edition_settle(struct edition *edition);
/* NULL if there is none. */
struct member *edition_find(const struct edition *edition, const char *member);

bool edition_is_readable(const struct edition *edition, const struct peer *peer);
/* Takes the outcome of reading its file, with this thread's message. */
void edition_note_damage(struct edition *edition, gpuc_status status);

/* About what its file takes; 0 if it is NULL or transient. It must be settled. */
int64_t edition_disk_bytes(const struct edition *edition);

static inline bool edition_is_group(const struct edition *edition) {
    return edition->count == 0 || *edition->members[0].name;
}

/* Parses ROOT or ROOT/MEMBER, after "@UID/" if the owner is not `user`. `member` points into
 * `name`, and is empty if there is none. */
MUST_CHECK gpuc_status title_parse(const char *name, uid_t user, struct title *title,
                                   const char **member);
/* Whether a root or a member's name, of at most `most` bytes, may be published. */
MUST_CHECK gpuc_status check_spelling(const char *text, size_t most);
