#include "client/lib/once.h"

#include "client/lib/submit.h"
#include "client/lib/walk.h"

struct group {
    bool waiting; /* for the groups that it needs, which are above it on the stack */
    size_t count;
    gpuc_output outputs[];
};

/* The groups to send, top first. Not the call stack, since they may form a chain of any length. */
struct stack {
    struct arena arena;
    struct frame {
        struct frame *below;
        struct group *group;
    } * top;
};

/* NULL if out of memory. */
static struct group *group_new(gpuc_graph *g, size_t capacity) {
    return arena_alloc(&g->arena, 1, sizeof(struct group) + capacity * sizeof(gpuc_output));
}

static void join(gpuc_graph *g, struct group *group, gpuc_node x) {
    g->nodes[x.id].group = group;
    group->outputs[group->count++] = (gpuc_output){x, GPUC_REUSE};
}

gpuc_status gpuc_once(gpuc_graph *g, const gpuc_node *nodes, size_t count) {
    TRY(gpuc_graph_status(g));
    if (count > 0)
        REQUIRE(nodes);
    for (size_t i = 0; i < count; i++)
        TRY(graph_check(g, nodes[i]));
    struct group *group = group_new(g, count);
    if (!group)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        if (!g->nodes[nodes[i].id].group && !g->nodes[nodes[i].id].stand_in)
            join(g, group, nodes[i]);
    g->has_groups = true;
    return GPUC_OK;
}

/* Drops the nodes that have been sent, or have left for another group. */
static void prune(const gpuc_graph *g, struct group *group) {
    size_t kept = 0;
    for (size_t i = 0; i < group->count; i++)
        if (g->nodes[group->outputs[i].node.id].group == group)
            group->outputs[kept++] = group->outputs[i];
    group->count = kept;
}

static gpuc_status push_group_of(gpuc_graph *g, gpuc_node x, struct stack *stack) {
    struct group *group = g->nodes[x.id].group;
    /* Two groups can need each other, though nodes cannot. This node then goes first, alone. */
    if (group->waiting) {
        group = group_new(g, 1);
        if (!group)
            return FAIL_NO_MEMORY();
        join(g, group, x);
    }
    struct frame *frame = ARENA_NEW(&stack->arena, struct frame, 1);
    if (!frame)
        return FAIL_NO_MEMORY();
    *frame = (struct frame){stack->top, group};
    stack->top = frame;
    return GPUC_OK;
}

static gpuc_status push_needed(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                               const struct group *within, struct stack *stack) {
    struct walk walk = {.stops_at_groups = true, .within = within};
    walk_graph(g, outputs, count, &walk);
    for (uint32_t id = walk.first; id; id = g->nodes[id].link)
        if (walk_stops_at(&walk, &g->nodes[id]))
            TRY(push_group_of(g, (gpuc_node){id}, stack));
    return GPUC_OK;
}

/* A group comes to the top twice: to push what it needs, and then to be sent. */
static gpuc_status attend_to_top(gpuc_graph *g, struct stack *stack,
                                 const struct run_options *options) {
    struct group *group = stack->top->group;
    prune(g, group);
    group->waiting = !group->waiting;
    if (group->waiting)
        return push_needed(g, group->outputs, group->count, group, stack);
    stack->top = stack->top->below;
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    return group->count ? submit_one(g, group->outputs, group->count, options, &future) : GPUC_OK;
}

gpuc_status once_send_needed(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                             const struct run_options *options) {
    if (!g->has_groups)
        return GPUC_OK;
    gpuc_policy policy = *options->policy;
    policy.timeout_ns = 0; /* it is one user's, and would fail them all */
    struct run_options own = {.policy = &policy, .never_wait = options->never_wait};

    struct stack stack = {0};
    gpuc_status status = push_needed(g, outputs, count, NULL, &stack);
    while (status == GPUC_OK && stack.top)
        status = attend_to_top(g, &stack, &own);
    for (const struct frame *frame = stack.top; frame; frame = frame->below)
        frame->group->waiting = false;
    arena_done(&stack.arena);
    return status;
}
