#include "base/arena.h"

#include "base/util.h"

#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

/* Most arenas need no more than the first chunk, which malloc has at hand if it is below 1 KiB. */
#define FIRST_CHUNK 960
#define LATER_CHUNK (4 * KIB)
#define SMALLEST_ARRAY 8

struct arena_chunk {
    struct arena_chunk *next;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
};

/* For the fuzzers each piece is an allocation of its own, whose ends the sanitizer watches. */
#ifdef FUZZING
#define SHARES_CHUNKS false
#else
#define SHARES_CHUNKS true
#endif

static bool add_chunk(struct arena *arena, size_t needed) {
    size_t usual = arena->chunks ? LATER_CHUNK + arena->size / 4 : FIRST_CHUNK;
    size_t capacity = needed < usual && SHARES_CHUNKS ? usual : needed;
    if (arena->limit && capacity > arena->limit - arena->size)
        return false;
    struct arena_chunk *chunk = malloc(sizeof *chunk + capacity);
    if (!chunk)
        return false;
    *chunk = (struct arena_chunk){.next = arena->chunks, .capacity = capacity};
    arena->chunks = chunk;
    arena->size += capacity;
    return true;
}

static void *exhausted(const struct arena *arena) {
    if (arena->on_failure)
        longjmp(*arena->on_failure, 1);
    return NULL;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return exhausted(arena);
    bytes = round_up(bytes, SHARES_CHUNKS ? alignof(max_align_t) : 1);
    bool fits = arena->chunks && bytes <= arena->chunks->capacity - arena->chunks->used;
    if (!fits && !add_chunk(arena, bytes))
        return exhausted(arena);
    char *piece = arena->chunks->bytes + arena->chunks->used;
    arena->chunks->used += bytes;
    return memset(piece, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size) {
    void *copy = arena_alloc(arena, size, 1);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

void *arena_grow(struct arena *arena, void *array, size_t count, size_t size) {
    if (count == 0)
        return arena_alloc(arena, SMALLEST_ARRAY, size);
    bool full = count >= SMALLEST_ARRAY && (count & (count - 1)) == 0;
    if (!full)
        return array;
    void *larger = arena_alloc(arena, 2 * count, size);
    return larger ? memcpy(larger, array, count * size) : NULL;
}

void arena_done(struct arena *arena) {
    while (arena->chunks) {
        struct arena_chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    arena->size = 0;
}
