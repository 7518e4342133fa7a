/* The options that say how a program's jobs run, and how its random numbers are seeded. */
#pragma once

#include "client/gpuctl/command.h"
#include "client/gpuctl/value.h"

#define SETTINGS_OPTIONS                                                                           \
    (OPTION_DEVICE | OPTION_PRIORITY | OPTION_TIMEOUT | OPTION_POOL | OPTION_STREAM |              \
     OPTION_NO_FALLBACK | OPTION_SEED)

struct settings {
    gpuc_policy policy;     /* owns its stream and pool */
    uint64_t pool_capacity; /* bytes; 0 for no pool */
    bool has_stream, is_seeded;
    uint64_t seed;
};

/* Needs no daemon. */
outcome settings_parse(struct settings *settings, const struct options *options);
/* Gives the workspace's graph its policy, and the workspace its generator. */
outcome settings_apply(struct settings *settings, struct workspace *space);
void settings_done(struct settings *settings);
