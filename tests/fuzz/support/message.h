/* Requests drawn from a fuzzer's input. Their handles, names and types come from a few of each, so
 * that most of them find what earlier ones have made. */
#pragma once

#include "proto/wire.h"

#define MOST_PROGRAMS 8
#define FIRST_REQUEST_ID ((uint64_t)1 << 40)

/* What a client knows. Zero is one that has sent nothing. */
struct knowledge {
    struct arena arena; /* of the requests */
    struct graph *programs[MOST_PROGRAMS];
    uint64_t requests;    /* how many have had an id */
    uint64_t segments[4]; /* the latest */
    uint64_t tensor;      /* the latest */
    const char *token;
    bool has_rings;
};

void knowledge_learn(struct knowledge *known, const Gpuc__Reply *reply);
void knowledge_done(struct knowledge *known);

/* Its id is 0. With `is_for_ring`, it is mostly of a kind that the ring carries. */
Gpuc__Request *draw_request(struct knowledge *known, bool is_for_ring);

/* The names that most requests use. */
extern const char *const usual_roots[2];
