#include "client/lib/generator.h"

#include "client/lib/client.h"

#include <errno.h>
#include <sys/random.h>
#include <unistd.h>
#include <xxhash.h>

gpuc_status gpuc_generator_new(uint64_t seed, gpuc_generator **generator) {
    REQUIRE(generator);
    AUTO(free) gpuc_generator *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (gpuc_generator){.seed = seed, .draws = counter_new(0)};
    if (!made->draws)
        return FAIL_NO_MEMORY();
    *generator = TAKE(made);
    return GPUC_OK;
}

gpuc_status gpuc_generator_from_entropy(gpuc_generator **generator) {
    uint64_t seed;
    if (TEMP_FAILURE_RETRY(getrandom(&seed, sizeof seed, 0)) != sizeof seed)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot get a random seed");
    if (!counter_watch_forks())
        return FAIL_NO_MEMORY();
    TRY(gpuc_generator_new(seed, generator));
    (*generator)->draws->parts_at_fork = true;
    return GPUC_OK;
}

/* Hashed, so that the children of seeds 1, 2, ... are not each other or those seeds. */
gpuc_status gpuc_generator_spawn(gpuc_generator *parent, gpuc_generator **child) {
    REQUIRE(parent);
    REQUIRE(child);
    uint64_t number = parent->children++;
    TRY(gpuc_generator_new(XXH64(&number, sizeof number, parent->seed), child));
    (*child)->draws->parts_at_fork = parent->draws->parts_at_fork;
    return GPUC_OK;
}

gpuc_status gpuc_generator_save(const gpuc_generator *generator, gpuc_generator_state *state) {
    REQUIRE(generator);
    REQUIRE(state);
    uint64_t next_draw = generator->draws->next + counter_offset(generator->draws);
    *state = (gpuc_generator_state){generator->seed, next_draw, generator->children};
    return GPUC_OK;
}

gpuc_status gpuc_generator_restore(const gpuc_generator_state *state, gpuc_generator **generator) {
    REQUIRE(state);
    TRY(gpuc_generator_new(state->seed, generator));
    (*generator)->draws->next = state->next_draw;
    (*generator)->children = state->children;
    return GPUC_OK;
}

void gpuc_generator_free(gpuc_generator *generator) {
    if (!generator)
        return;
    counter_unref(generator->draws);
    free(generator);
}
