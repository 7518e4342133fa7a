#include "daemon/memory/spare.h"

static struct {
    TAILQ_HEAD(, spare) by_use; /* the oldest first */
    void (*release)(void *context);
    void *context;
} spares = {.by_use = TAILQ_HEAD_INITIALIZER(spares.by_use)};

void spare_note_use(struct spare *spare) {
    spare_withdraw(spare);
    TAILQ_INSERT_TAIL(&spares.by_use, spare, link);
    spare->is_listed = true;
}

void spare_withdraw(struct spare *spare) {
    if (spare->is_listed)
        TAILQ_REMOVE(&spares.by_use, spare, link);
    spare->is_listed = false;
}

static bool have_enough(const struct shortage *shortage, size_t needed) {
    size_t found = 0;
    for (struct spare *spare = TAILQ_FIRST(&spares.by_use); spare && found < needed;
         spare = TAILQ_NEXT(spare, link))
        found += spare->measure(spare, shortage);
    return found >= needed;
}

bool spares_evict(const struct shortage *shortage, size_t needed, size_t wanted) {
    spares_release_remembered();
    if (!have_enough(shortage, needed))
        return false;
    size_t freed = 0;
    struct spare bookmark; /* since the next spare may go with this one */
    for (struct spare *spare = TAILQ_FIRST(&spares.by_use); spare && freed < wanted;) {
        TAILQ_INSERT_AFTER(&spares.by_use, spare, &bookmark, link);
        size_t bytes = spare->measure(spare, shortage);
        if (bytes > 0)
            spare->evict(spare, shortage);
        freed += bytes;
        spare = TAILQ_NEXT(&bookmark, link);
        TAILQ_REMOVE(&spares.by_use, &bookmark, link);
    }
    return freed > 0;
}

void spares_set_release(void (*release)(void *context), void *context) {
    spares.release = release;
    spares.context = context;
}

void spares_release_remembered(void) {
    if (spares.release)
        spares.release(spares.context);
}
