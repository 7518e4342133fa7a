/* The trigger, and the allocations that the daemon and the library have in common. */
#include "tests/faults/fault.h"

#include "base/arena.h"
#include "base/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <zmq.h>

struct trigger *trigger = &(struct trigger){0};

static void note_trace(void) {
    void *frames[COUNT_OF(trigger->trace)] = {0};
    Dl_info program;
    dladdr(&trigger, &program);
    backtrace(frames, COUNT_OF(frames));
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        trigger->trace[i] = (uintptr_t)frames[i] - 1 - (uintptr_t)program.dli_fbase;
}

bool fault_strikes(enum fault_kind kind) {
    if (kind != trigger->kind)
        return false;
    int64_t call = ++trigger->calls;
    if (call == trigger->first)
        note_trace();
    return call >= trigger->first && call <= trigger->last;
}

static bool allocation_fails(void) {
    char thread[16] = "";
    if (trigger->kind != FAULT_NONE)
        prctl(PR_GET_NAME, thread);
    if (!fault_strikes(strcmp(thread, "compiler") == 0 ? FAULT_COMPILE : FAULT_ALLOCATION))
        return false;
    errno = ENOMEM;
    return true;
}

WRAP(void *, malloc, size_t size) {
    return allocation_fails() ? NULL : real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return allocation_fails() ? NULL : real_calloc(count, size);
}

WRAP(void *, realloc, void *old, size_t size) {
    return allocation_fails() ? NULL : real_realloc(old, size);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size) {
    return allocation_fails() ? NULL : real_reallocarray(old, count, size);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
    return allocation_fails() ? NULL : real_aligned_alloc(alignment, size);
}

WRAP(char *, strdup, const char *text) {
    return allocation_fails() ? NULL : real_strdup(text);
}

WRAP(PRINTF_LIKE(2) int, asprintf, char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = allocation_fails() ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

WRAP(FILE *, open_memstream, char **text, size_t *size) {
    return allocation_fails() ? NULL : real_open_memstream(text, size);
}

WRAP(void *, XXH3_createState, void) {
    return allocation_fails() ? NULL : real_XXH3_createState();
}

/* Most pieces come from a chunk that is there already, but any could be the one that does not. An
 * arena that jumps has one way out for all of them, which its chunks take. */
static bool piece_fails(const struct arena *arena) {
    return !arena->on_failure && allocation_fails();
}

WRAP(void *, arena_alloc, struct arena *arena, size_t count, size_t size) {
    return piece_fails(arena) ? NULL : real_arena_alloc(arena, count, size);
}

WRAP(void *, arena_copy, struct arena *arena, const void *bytes, size_t size) {
    return piece_fails(arena) ? NULL : real_arena_copy(arena, bytes, size);
}

WRAP(void *, mmap, void *place, size_t size, int protection, int flags, int fd, off_t offset) {
    return allocation_fails() ? MAP_FAILED : real_mmap(place, size, protection, flags, fd, offset);
}

WRAP(int, memfd_create, const char *name, unsigned flags) {
    return allocation_fails() ? -1 : real_memfd_create(name, flags);
}

WRAP(int, fallocate, int fd, int mode, off_t offset, off_t size) {
    return allocation_fails() ? -1 : real_fallocate(fd, mode, offset, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*body)(void *), void *argument) {
    return allocation_fails() ? EAGAIN : real_pthread_create(thread, attributes, body, argument);
}

/* The one allocation for a message that libzmq reports instead of aborting. */
WRAP(int, zmq_msg_init_data, zmq_msg_t *message, void *bytes, size_t size, zmq_free_fn *release,
     void *owner) {
    return allocation_fails() ? -1 : real_zmq_msg_init_data(message, bytes, size, release, owner);
}
