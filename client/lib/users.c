#include "client/lib/users.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define FIRST_ROOM (4 * KIB)
#define MOST_ROOM (64 * MIB)

enum database { USERS, GROUPS };

struct record {
    const char *name;
    uint32_t number;
};

/* Finds the record of that name or, if it has none, of that number, and completes it. */
static bool find_record(enum database database, struct record *record, struct arena *arena) {
    int error = ERANGE;
    for (size_t size = FIRST_ROOM; error == ERANGE && size <= MOST_ROOM; size *= 4) {
        AUTO(free) char *room = malloc(size);
        struct passwd user, *has_user = NULL;
        struct group group, *has_group = NULL;
        if (!room)
            return false;
        if (database == USERS)
            error = record->name ? getpwnam_r(record->name, &user, room, size, &has_user)
                                 : getpwuid_r(record->number, &user, room, size, &has_user);
        else
            error = record->name ? getgrnam_r(record->name, &group, room, size, &has_group)
                                 : getgrgid_r(record->number, &group, room, size, &has_group);
        if (has_user || has_group) {
            const char *name = has_user ? user.pw_name : group.gr_name;
            record->name = record->name ?: arena_copy(arena, name, strlen(name) + 1);
            record->number = has_user ? user.pw_uid : group.gr_gid;
            return record->name != NULL;
        }
    }
    return false;
}

static gpuc_status number_of(enum database database, const char *name, uint32_t *number) {
    struct record record = {.name = name};
    if (!find_record(database, &record, NULL)) {
        unsigned long long digits = strtoull(name, NULL, 10);
        if (!*name || name[strspn(name, "0123456789")] || digits >= UINT32_MAX)
            return FAIL(database == USERS ? GPUC_NOT_FOUND : GPUC_INVALID, "there is no %s \"%s\"",
                        database == USERS ? "user" : "Unix group", name);
        record.number = (uint32_t)digits;
    }
    *number = record.number;
    return GPUC_OK;
}

static char *digits_of(uint32_t number, struct arena *arena) {
    char digits[sizeof "4294967295"];
    return arena_copy(arena, digits, (size_t)sprintf(digits, "%u", number) + 1);
}

static const char *name_of(enum database database, uint32_t number, struct arena *arena) {
    struct record record = {.number = number};
    return find_record(database, &record, arena) ? record.name : digits_of(number, arena);
}

/* `rest` starts with a slash. Accepts a NULL owner, for out of memory. */
static char *with_owner(const char *owner, const char *rest, struct arena *arena) {
    char *name = owner ? arena_alloc(arena, strlen(owner) + strlen(rest) + sizeof "@", 1) : NULL;
    if (name)
        sprintf(name, "@%s%s", owner, rest);
    return name;
}

gpuc_status name_for_daemon(const char *name, struct arena *arena, char **spelled) {
    if (!name)
        return FAIL(GPUC_INVALID, "name is NULL");
    char *copy = arena_copy(arena, name, strlen(name) + 1);
    const char *rest = *name == '@' ? strchr(name, '/') : NULL;
    if (copy && rest) {
        uint32_t user;
        copy[rest - name] = '\0';
        TRY(number_of(USERS, copy + 1, &user));
        copy = with_owner(digits_of(user, arena), rest, arena);
    }
    *spelled = copy;
    return copy ? GPUC_OK : FAIL_NO_MEMORY();
}

const char *name_for_people(const char *name, struct arena *arena) {
    if (*name != '@')
        return name;
    char *rest;
    uint32_t user = (uint32_t)strtoul(name + 1, &rest, 10);
    return with_owner(name_of(USERS, user, arena), rest, arena);
}

gpuc_status group_number(const char *group, uint32_t *number) {
    return number_of(GROUPS, group, number);
}

const char *group_name(uint32_t number, struct arena *arena) {
    return name_of(GROUPS, number, arena);
}
