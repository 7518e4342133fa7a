#include "daemon/server/definition.h"

#include "daemon/server/recipe.h"

static gpuc_status make_recipe(struct quota *quota, struct request *request,
                               const Gpuc__Define *message, struct recipe **recipe) {
    TRY(program_check_room(quota, request->arena.size));
    return recipe_new(message, &request->digest, &request->arena, quota, recipe);
}

static gpuc_status make_program(struct scheduler *scheduler, struct quota *quota,
                                struct request *request, const Gpuc__Define *message,
                                struct program **out) {
    const struct cached *known = cache_find(&scheduler->programs, &request->digest);
    if (!known || !known->payer)
        TRY(program_check_room(quota, known ? known->bytes : request->arena.size));
    TRY(program_get(&scheduler->programs, scheduler->chores, &request->digest, message->graph,
                    &request->arena, out));
    cached_charge(&(*out)->cached, quota);
    return GPUC_OK;
}

/* Clients keep the graphs that they have sent, which must not come to fill the quota. */
static void warn_of_scarcity(struct session *session, const struct quota *quota) {
    Gpuc__Reply hint = GPUC__REPLY__INIT;
    hint.programs_are_scarce = true;
    if (quota->used > quota->limit / 2)
        server_send(session->server, &session->key, &hint);
}

gpuc_status definition_take(struct session *session, struct request *request) {
    struct scheduler *scheduler = session->server->scheduler;
    struct quota *quota = &session->account.user->program_memory;
    warn_of_scarcity(session, quota);
    Gpuc__Define message = *request->message->define;
    request->message = NULL; /* The program may take the arena that it is in. */
    struct recipe *recipe = NULL;
    struct program *program = NULL;
    gpuc_status status = message.n_names > 0
                             ? make_recipe(quota, request, &message, &recipe)
                             : make_program(scheduler, quota, request, &message, &program);
    if (recipe)
        return session_add_handle(session, message.program, HANDLE_RECIPE, recipe);
    if (status != GPUC_OK)
        TRY(program_new_failure(&scheduler->programs, status, &program));
    return session_add_handle(session, message.program, HANDLE_PROGRAM, program);
}
