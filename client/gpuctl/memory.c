#include "client/gpuctl/memory.h"

#include "client/gpuctl/failure.h"

#include <stdio.h>
#include <string.h>

/* For the fuzzers each piece is an allocation of its own, whose ends the sanitizer watches. */
#ifdef FUZZING
enum { CHUNK_BYTES = 0, GRAIN = 1 };
#else
enum { CHUNK_BYTES = 64 * KIB, GRAIN = _Alignof(max_align_t) };
#endif

struct chunk {
    struct chunk *previous; /* keeps every chunk reachable, for leak checkers */
    size_t used, capacity;
    _Alignas(max_align_t) char bytes[];
};

static _Thread_local struct chunk *newest;

static _Noreturn void out_of_memory(void) {
    fputs("gpuctl: out of memory\n", stderr);
    exit(FAILED);
}

void *allocate(size_t count, size_t size) {
    ptrdiff_t wanted;
    if (__builtin_mul_overflow(count, size, &wanted))
        out_of_memory();
    size_t bytes = round_up(wanted, GRAIN);
    if (!newest || bytes > newest->capacity - newest->used) {
        size_t capacity = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        struct chunk *chunk = malloc(sizeof *chunk + capacity);
        if (!chunk)
            out_of_memory();
        *chunk = (struct chunk){.previous = newest, .capacity = capacity};
        newest = chunk;
    }
    newest->used += bytes;
    return newest->bytes + newest->used - bytes;
}

struct memory_mark memory_mark(void) {
    return (struct memory_mark){newest, newest ? newest->used : 0};
}

void memory_rewind(struct memory_mark mark) {
    while (newest != mark.chunk) {
        struct chunk *previous = newest->previous;
        free(newest);
        newest = previous;
    }
    if (newest)
        newest->used = mark.used;
}

void *extend(void *items, size_t count, size_t size) {
    if (!items)
        return allocate(1, size);
    bool is_full = (count & (count - 1)) == 0; /* capacities are powers of two */
    return is_full ? memcpy(allocate(2 * count, size), items, count * size) : items;
}

char *copy_text(const char *text, size_t length) {
    char *copy = allocate(length + 1, 1);
    *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

char *vformat_text(const char *format, va_list arguments) {
    AUTO(free) char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    if (length < 0)
        out_of_memory();
    return copy_text(text, length);
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = vformat_text(format, arguments);
    va_end(arguments);
    return text;
}
