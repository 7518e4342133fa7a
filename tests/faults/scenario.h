/* A little of everything that a client does, in acts that each stand alone. */
#pragma once

#include <gpuc.h>

/* Bytes. One of its jobs takes nearly all, so that names are evicted and loaded again. */
#define SCENARIO_HOST_LIMIT 4000000

struct stage {
    const char *endpoint;
    gpuc_policy policy;
    gpuc_client *client;
};

struct act {
    const char *name;
    /* A wrong result fails the test. */
    gpuc_status (*perform)(const struct stage *stage);
};

#define ACT_COUNT 6
extern const struct act acts[ACT_COUNT];

void scenario_init(void);
/* Removes the names that the acts may have left. */
void scenario_clear(gpuc_client *session);
