/* Small macros and arithmetic that every part of the project uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define MUST_CHECK __attribute__((warn_unused_result))
#define UNUSED __attribute__((unused))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define MICROSECOND ((int64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* `AUTO(plan_free) struct plan *plan = NULL;` frees the plan when it goes out of scope, given one
 * `DEFINE_AUTO(struct plan *, plan_free)`. TAKE moves the pointer out of such a variable. */
#define AUTO(destructor) __attribute__((cleanup(destructor##_at_scope_end)))
#define DEFINE_AUTO(type, destructor)                                                              \
    static inline void destructor##_at_scope_end(__typeof__(type) *variable) {                     \
        if (*variable)                                                                             \
            destructor(*variable);                                                                 \
    }
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline void free_at_scope_end(void *variable) {
    free(*(void **)variable);
}

static inline void close_at_scope_end(const int *fd) {
    if (*fd >= 0)
        close(*fd);
}

static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

/* The least power of two that is at least `n`. */
static inline int64_t ceil_pow2(int64_t n) {
    return n <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)n - 1));
}

/* Monotonic time in nanoseconds. */
static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}
