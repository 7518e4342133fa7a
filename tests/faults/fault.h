/* Makes a chosen call fail, in programs that are linked for it: see mk/faults.mk. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Names the file that holds a daemon's trigger. */
#define FAULT_FILE_VARIABLE "GPUC_FAULT_FILE"

enum fault_kind {
    FAULT_NONE,
    FAULT_ALLOCATION, /* of memory of any kind, of a segment's descriptor, or of a thread */
    FAULT_COMPILE, /* compiling, loading or recording, and what the compiler's threads allocate */
    FAULT_LAUNCH,  /* or a replay, or a copy */
};

/* Any thread, and another process, may share one. */
struct trigger {
    _Atomic enum fault_kind kind; /* of the calls that are counted; set it last */
    _Atomic int64_t first, last;  /* those that fail, counting from 1 */
    _Atomic int64_t calls;
    uintptr_t trace[8]; /* of the first failure, as offsets in its program for addr2line */
};

/* This process's. */
extern struct trigger *trigger;

/* Counts a call, and says whether it is to fail. */
bool fault_strikes(enum fault_kind kind);

/* Begins the definition that the linker puts in the place of `function`, which is real_function. */
#define WRAP(type, function, ...)                                                                  \
    type real_##function(__VA_ARGS__) __asm__("__real_" #function);                                \
    type wrapped_##function(__VA_ARGS__) __asm__("__wrap_" #function);                             \
    type wrapped_##function(__VA_ARGS__)
