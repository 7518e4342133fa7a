#include "daemon/server/recipe.h"

#include "daemon/compiler/specialise.h"
#include "daemon/scheduler/scheduler.h"

#include <inttypes.h>
#include <string.h>

struct recipe {
    int references;
    struct arena arena;
    Gpuc__Define message;
    struct digest digest;
    struct quota *payer;
};

/* A program being made on a worker. */
struct making {
    struct task task;
    struct recipe *recipe;   /* a reference */
    struct program *program; /* which its cache keeps until it is settled */
    size_t count;
    struct rows rows[];
};

gpuc_status recipe_new(const Gpuc__Define *message, const struct digest *digest,
                       struct arena *arena, struct quota *payer, struct recipe **out) {
    struct recipe *recipe = malloc(sizeof *recipe);
    if (!recipe)
        return FAIL_NO_MEMORY();
    *recipe = (struct recipe){1, *arena, *message, *digest, payer};
    payer->used += arena->size;
    *arena = (struct arena){0};
    *out = recipe;
    return GPUC_OK;
}

struct recipe *recipe_ref(struct recipe *recipe) {
    recipe->references++;
    return recipe;
}

void recipe_unref(struct recipe *recipe) {
    if (--recipe->references > 0)
        return;
    recipe->payer->used -= recipe->arena.size;
    arena_done(&recipe->arena);
    free(recipe);
}

/* ---- The program ---- */

static gpuc_status make(struct task *task) {
    struct making *making = CONTAINER_OF(task, struct making, task);
    gpuc_status status = specialise(making->recipe->message.graph, making->rows, making->count,
                                    &making->program->graph);
    if (status != GPUC_OK)
        return FAIL_WITHIN(status, "the program cannot follow its names to their present lengths");
    return GPUC_OK;
}

static void made(struct task *task) {
    struct making *making = CONTAINER_OF(task, struct making, task);
    program_settle(making->program, error_raise(&task->outcome));
    recipe_unref(making->recipe);
    free(making);
}

static gpuc_status get_program(struct recipe *recipe, struct scheduler *scheduler,
                               const struct rows *rows, size_t count, struct program **program) {
    struct digest digest = digest_of(rows, count * sizeof *rows, &recipe->digest);
    void *item;
    bool is_new;
    TRY(cache_get(&scheduler->programs, &digest, sizeof **program, &item, &is_new));
    *program = item;
    if (!is_new)
        return GPUC_OK;

    struct making *making = malloc(sizeof *making + count * sizeof *rows);
    if (!making) {
        cached_settle(item, FAIL_NO_MEMORY());
        return GPUC_OUT_OF_MEMORY;
    }
    *making = (struct making){.recipe = recipe_ref(recipe), .program = item, .count = count};
    memcpy(making->rows, rows, count * sizeof *rows);
    workers_submit(scheduler->chores, &making->task, make, made);
    return GPUC_OK;
}

/* ---- The names ---- */

static gpuc_status check_type(const Gpuc__NamedInput *input, const gpuc_type *present) {
    gpuc_type prepared;
    TRY(wire_read_type(input->type, &prepared));
    gpuc_shape followed = prepared.shape;
    followed.dims[0] = present->shape.dims[0];
    bool rows_at_most = prepared.dtype == present->dtype && shape_equal(&followed, &present->shape);
    if (rows_at_most && (input->any_rows || shape_equal(&prepared.shape, &present->shape)))
        return GPUC_OK;
    return FAIL(prepared.dtype == present->dtype ? GPUC_INVALID : GPUC_BAD_TYPE,
                "\"%s\" is now %s%s, but the program was prepared for %s%s and %s", input->name,
                dtypes[present->dtype].name, shape_text(&present->shape).text,
                dtypes[prepared.dtype].name, shape_text(&prepared.shape).text,
                rows_at_most ? "uses that number of rows as a constant"
                             : "can follow only the number of rows");
}

gpuc_status recipe_resolve(struct recipe *recipe, struct names *names, const struct peer *peer,
                           struct job *job) {
    struct rows *rows = ARENA_NEW(job->arena, struct rows, recipe->message.n_names);
    if (!rows)
        return FAIL_NO_MEMORY();
    size_t count = 0;
    for (size_t i = 0; i < recipe->message.n_names; i++) {
        const Gpuc__NamedInput *input = recipe->message.names[i];
        if (input->argument >= job->argument_count || job->arguments[input->argument].tensor)
            return FAIL(GPUC_INVALID, "argument %" PRIu32 " is missing, or has two names",
                        input->argument);
        struct edition *edition;
        struct member *member;
        TRY(names_resolve(names, peer, input->name, &edition, &member));
        if (!member)
            return FAIL(GPUC_INVALID, "\"%s\" is now a group, not one tensor", input->name);
        TRY(check_type(input, &member->type));
        job->arguments[input->argument].tensor = tensor_ref(member->tensor);
        if (input->any_rows && member->type.shape.rank > 0)
            rows[count++] = (struct rows){input->argument, member->type.shape.dims[0]};
    }
    return get_program(recipe, job->account->scheduler, rows, count, &job->program);
}
