/* Published names, and what each stands for now. For the engine thread only.
 *
 * The headers of the stored ones are read at the start, so resolving a name never waits: if its
 * elements are still on disk, it gives tensors that are pending. */
#pragma once

#include "daemon/scheduler/account.h"
#include "daemon/server/store.h"

#define DISK_THREADS 4

struct name {
    struct table_entry entry;
    struct shelf *shelf;
    struct title title;
    struct edition *current; /* a reference, or NULL */
    int claims;              /* changes that are under way or waiting; they keep it in the table */
    bool is_changing;
    struct promise changed; /* renewed for each change */
};

/* One user's names. */
struct shelf {
    struct table_entry entry;
    uid_t owner;
    struct table names;     /* by root */
    struct account account; /* for the jobs that copy values into the host's memory */
    int64_t stored, booked; /* bytes on disk; what changes under way will add to them */
    TAILQ_HEAD(, load) loads;
};

struct names {
    uint64_t epoch;       /* changes whenever what any name resolves to, or for whom, does */
    struct table shelves; /* by owner */
    struct scheduler *scheduler;
    struct store store;
    struct workers *disks[DISK_THREADS];
    size_t loading, transient; /* how many names are */
};

MUST_CHECK gpuc_status names_init(struct names *names, struct scheduler *scheduler,
                                  const char *state_dir);
/* Nothing may be loading or changing. Accepts a zeroed one. */
void names_done(struct names *names);
/* Does nothing if it has succeeded before. Another daemon may have had the store until now. */
gpuc_status names_open_store(struct names *names);
/* The one thread that touches this name's file, so that it sees reads and writes in order. */
struct workers *names_disk(const struct names *names, const struct title *title);

/* NULL if the user has had no names. */
struct shelf *names_shelf(const struct names *names, uid_t owner);

/* Borrows the current edition of a name that the peer may read, and the member that it names, which
 * is NULL for a whole group. Starts to load it if need be. */
MUST_CHECK gpuc_status names_resolve(struct names *names, const struct peer *peer, const char *name,
                                     struct edition **edition, struct member **member);

/* Finds or makes the entry, and keeps it until it is released. */
MUST_CHECK gpuc_status names_claim(struct names *names, const struct title *title,
                                   struct name **name);
void names_release(struct name *name);
/* Takes over the reference to the edition, which may be NULL. The name must be claimed. */
void names_bind(struct names *names, struct name *name, struct edition *edition);
