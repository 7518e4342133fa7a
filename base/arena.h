/* Memory that is handed out in pieces and freed all at once. */
#pragma once

#include <setjmp.h>
#include <stddef.h>

/* Zero is an empty arena with no limit. */
struct arena {
    struct arena_chunk *chunks;
    size_t size;  /* bytes taken from the system */
    size_t limit; /* on `size`; 0 for none */
    /* If set, running out of memory jumps here instead of returning NULL. For code whose only
     * resources are arenas, so that it needs no check at each allocation. */
    jmp_buf *on_failure;
};

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
void arena_done(struct arena *arena);

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* Returns `array`, or a larger copy of it, with room for an element after the first `count`. The
 * array must have been grown from NULL by this call alone, one element at a time. */
void *arena_grow(struct arena *arena, void *array, size_t count, size_t size);

/* Adds a zeroed element to such an array and yields its address. Needs `on_failure`. */
#define ARENA_APPEND(arena, array, count)                                                          \
    ((array) = arena_grow(arena, array, count, sizeof *(array)), &(array)[(count)++])
