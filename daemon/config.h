/* The daemon's settings. etc/gpucd.conf describes each. */
#pragma once

#include "proto/key.h"

#include <stdio.h>
#include <sys/types.h>

#define MAX_BATCH 64
#define CONFIG_TEXT_SIZE 1024

/* An *amount* is a number of bytes or, if it is negative, so many hundredths of some whole. */
#define UNLIMITED INT64_MAX

static inline int64_t amount_of(int64_t amount, int64_t whole) {
    return amount < 0 ? whole / 100 * -amount + whole % 100 * -amount / 100 : amount;
}

static inline int64_t amount_of_ram(int64_t amount) {
    return amount_of(amount, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

enum { BACKEND_CUDA = 1, BACKEND_OPENCL = 2 };

/* What one user may have. */
struct limits {
    int64_t device_memory, shared_memory, message_memory, program_memory, disk; /* amounts */
    int64_t jobs, sessions;
    int64_t job_time; /* seconds */
    int64_t weight;
    int64_t priority; /* -1, 0 or 1 */
};

/* A key on the allow-list, and the user that its holder acts as. */
struct grant {
    struct curve_key key;
    uid_t user;
    gid_t *groups;
    size_t group_count;
};

struct config {
    char listen[CONFIG_TEXT_SIZE]; /* endpoints, with spaces between them */
    int64_t group, admin_group;    /* -1 for none */
    int64_t idle_exit, drain;      /* seconds */
    int64_t backends;              /* BACKEND_ bits */
    int64_t streams, batch;
    int64_t slices, opencl_float64, place_on_host; /* 0 or 1 */
    int64_t device_limit;                          /* an amount; 0 for each device's own default */
    int64_t host_limit;                            /* an amount; 0 to go by that */
    int64_t shared_limit;                          /* an amount */
    int64_t slab;                                  /* bytes */
    int64_t idle_release;                          /* seconds */
    int64_t gpu_threshold, accelerator_threshold;
    int64_t cached_programs, cached_kernels;
    int64_t cache_memory, disk_cache; /* bytes */
    char key_file[CONFIG_TEXT_SIZE];
    int64_t lease; /* seconds */
    struct grant *grants;
    size_t grant_count;

    /* For config_limits. */
    struct limits default_limits;
    struct rule *rules;
    size_t rule_count;
};

/* The defaults, changed by the file unless `path` is empty. An error gives the file, line and key.
 * One thread at a time may call it. */
MUST_CHECK gpuc_status config_read(const char *path, struct config *config);
void config_done(struct config *config);
/* Takes over `fresh`, except for the settings that need a restart. Logs those that differ. */
void config_replace(struct config *config, struct config *fresh);
void config_print_defaults(FILE *file);

struct limits config_limits(const struct config *config, uid_t user);
/* NULL if the key is not listed. */
const struct grant *config_find_grant(const struct config *config, const struct curve_key *key);
