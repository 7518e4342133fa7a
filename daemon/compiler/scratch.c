/* Scratch buffers share slots: one takes a slot when it is written, and gives it back after its
 * last reader. The slots are then laid end to end. Sharing a slot makes one step wait for another,
 * so each strand has small slots of its own. A large output has room for some as its guests. */
#include "daemon/compiler/strands.h"

#define SIZE_CLASSES 64
#define LARGEST_OF_A_STRAND MIB
#define SMALLEST_HOST MIB

/* The steps that touch a buffer. */
struct life {
    int first, end;
};

struct slot {
    size_t bytes, offset;
    struct slots *owner;
    struct slot *next_free;
    bool is_free, is_placed;
    int first_buffer; /* once it is placed */
};

struct slots {
    struct slot *free[SIZE_CLASSES];
};

static int size_class(size_t bytes) {
    return __builtin_ctzll((uint64_t)ceil_pow2((int64_t)bytes));
}

/* The closest free slot that is large enough, else the largest, which grows. */
static struct slot *take_slot(struct arena *arena, struct slots *slots, size_t bytes) {
    int wanted = size_class(bytes), found = -1;
    for (int candidate = 0; candidate < SIZE_CLASSES && found < wanted; candidate++)
        if (slots->free[candidate])
            found = candidate;

    struct slot *slot = found < 0 ? ARENA_NEW(arena, struct slot, 1) : slots->free[found];
    if (found >= 0)
        slots->free[found] = slot->next_free;
    slot->owner = slots;
    slot->is_free = false;
    slot->bytes = bytes > slot->bytes ? bytes : slot->bytes;
    return slot;
}

static void give_back(struct slot *slot) {
    struct slots *slots = slot->owner;
    if (slot->is_free)
        return;
    slot->is_free = true;
    slot->next_free = slots->free[size_class(slot->bytes)];
    slots->free[size_class(slot->bytes)] = slot;
}

static struct life *find_lives(struct compiler *c) {
    const struct plan *plan = c->plan;
    struct life *lives = ARENA_NEW(&c->scratch, struct life, plan->buffer_count);
    for (int s = 0; s < plan->step_count; s++) {
        for (int i = 0; i < plan->steps[s].buffer_count; i++) {
            struct life *life = &lives[plan->steps[s].buffers[i]];
            *life = (struct life){life->end ? life->first : s, s + 1};
        }
    }
    return lives;
}

/* Goes backwards from the output's first step, and so has a chain of stored values alternate
 * between the output and one slot. */
static void lodge_guests(struct plan *plan, const struct life *lives, int host) {
    size_t used = 0;
    int vacant_before = lives[host].first;
    for (int s = lives[host].first; s-- > 0;) {
        used = s < vacant_before ? 0 : used;
        for (int i = 0; i < plan->steps[s].buffer_count; i++) {
            struct buffer *buffer = &plan->buffers[plan->steps[s].buffers[i]];
            const struct life *life = &lives[plan->steps[s].buffers[i]];
            if (buffer->role != BUFFER_SCRATCH || is_guest(plan, buffer) || buffer->bytes == 0 ||
                life->end != s + 1 || used + buffer->bytes > plan->buffers[host].bytes)
                continue;
            buffer->home = host;
            buffer->offset = used;
            used += round_up(buffer->bytes, PLAN_ALIGNMENT);
            vacant_before = (int)min64(vacant_before, life->first);
        }
    }
}

static int largest_output(const struct plan *plan) {
    int largest = -1;
    size_t most = SMALLEST_HOST;
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].role == BUFFER_OUTPUT && plan->buffers[i].bytes >= most)
            most = plan->buffers[largest = i].bytes;
    return largest;
}

void place_scratch(struct compiler *c) {
    struct plan *plan = c->plan;
    const struct life *lives = find_lives(c);
    int host = largest_output(plan);
    if (host >= 0 && c->target->has_private_memory && !has_strands(plan))
        lodge_guests(plan, lives, host);

    struct slots strands[MOST_STRANDS] = {0};
    struct slot **slot_of = ARENA_NEW(&c->scratch, struct slot *, plan->buffer_count);
    for (int s = 0; s < plan->step_count; s++) {
        const struct step *step = &plan->steps[s];
        for (int i = 0; i < step->buffer_count; i++) {
            const struct buffer *buffer = &plan->buffers[step->buffers[i]];
            struct slots *slots = &strands[buffer->bytes <= LARGEST_OF_A_STRAND ? step->strand : 0];
            if (buffer->role == BUFFER_SCRATCH && buffer->bytes && !is_guest(plan, buffer) &&
                !slot_of[step->buffers[i]])
                slot_of[step->buffers[i]] =
                    take_slot(&c->scratch, slots, round_up(buffer->bytes, PLAN_ALIGNMENT));
        }
        for (int i = 0; i < step->buffer_count; i++)
            if (slot_of[step->buffers[i]] && lives[step->buffers[i]].end == s + 1)
                give_back(slot_of[step->buffers[i]]);
    }

    for (int i = 0; i < plan->buffer_count; i++) {
        struct slot *slot = slot_of[i];
        if (!slot)
            continue;
        if (!slot->is_placed) {
            slot->is_placed = true;
            slot->first_buffer = i;
            slot->offset = plan->scratch_bytes;
            plan->scratch_bytes += slot->bytes;
        }
        plan->buffers[i].offset = slot->offset;
        plan->buffers[i].home = slot->first_buffer;
    }
}
