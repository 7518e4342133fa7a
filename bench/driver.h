/* gpuc as a worker of the benchmark harness. worker.py and member.py have the protocol. */
#pragma once

#include "client/gpuctl/memory.h"
#include "client/gpuctl/program.h"

#include <jansson.h>

DEFINE_AUTO(gpuc_tensor *, gpuc_tensor_free)
DEFINE_AUTO(json_t *, json_decref)

struct driver {
    gpuc_client *client; /* NULL until the first request that needs it */
    gpuc_policy policy;

    /* rounds.c */
    struct program program;
    gpuc_generator *generator;
    bool resident; /* inputs and results stay on the device */
    bool afresh;   /* each job builds its graph again */
    struct input_set *sets;
    size_t set_count;
    size_t turn; /* the set of the next job */

    /* loop.c */
    struct workload *workloads;
    size_t workload_count;
};

#define UNPACK(object, ...)                                                                        \
    do {                                                                                           \
        json_error_t error_;                                                                       \
        if (json_unpack_ex(object, &error_, 0, __VA_ARGS__) != 0)                                  \
            return FAIL(MISUSED, "bad request: %s", error_.text);                                  \
    } while (0)

/* Obeys one kind of request, and adds what it has to say to `reply`. */
typedef outcome handler(struct driver *driver, json_t *request, json_t *reply);

handler do_load, do_time, do_result, do_weigh, do_unload; /* rounds.c */
handler do_publish, do_prepare, do_loop;                  /* loop.c */
handler do_move;                                          /* move.c */
handler do_round_trips, do_transfers;                     /* remote.c */
