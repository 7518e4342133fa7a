/* A program that reads published names: one graph for every number of rows that they may have.
 *
 * Its graph leaves those numbers open, and the attributes that follow from them. Filling them in
 * gives an ordinary program, which every client shares whatever the rows were when it was made. */
#pragma once

#include "daemon/scheduler/job.h"
#include "daemon/server/names.h"

struct recipe;

/* Takes over `arena`, which holds what the message points to. `digest` is that of its graph. */
MUST_CHECK gpuc_status recipe_new(const Gpuc__Define *message, const struct digest *digest,
                                  struct arena *arena, struct quota *payer, struct recipe **recipe);
struct recipe *recipe_ref(struct recipe *recipe);
void recipe_unref(struct recipe *recipe);

/* Gives the job its program and the tensors of its named arguments, any of which may be pending.
 * It never waits, so the job sees one version of every name. */
MUST_CHECK gpuc_status recipe_resolve(struct recipe *recipe, struct names *names,
                                      const struct peer *peer, struct job *job);
