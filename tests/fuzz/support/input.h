/* What every fuzz target has: its entry points, and its input as a series of choices. */
#pragma once

#include "base/util.h"

#include <check.h>
#include <stdbool.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct bytes {
    const uint8_t *data;
    size_t size;
};

void draw_from(const uint8_t *data, size_t size);
bool can_draw(void);
/* From 0 to `limit` - 1. Once the input is used up, always 0. */
int64_t draw(int64_t limit);
/* True for one input byte in `odds`, and never once the input is used up. */
bool draw_rarely(int odds);
/* That many, or all that are left. */
struct bytes draw_bytes(size_t most);
/* Overwrites a few of the bytes, and returns their number, which it may have lowered. */
size_t draw_damage(uint8_t *bytes, size_t size);

#define DRAW_ITEM(array) ((array)[draw(COUNT_OF(array))])

/* A file in memory that holds the parts, one after another. It is valid until the next call. */
struct memory_file {
    int fd;
    char path[sizeof "/proc/self/fd/-2147483648"];
};

const struct memory_file *file_of_parts(const struct bytes *parts, size_t count);
/* Cuts off what comes before the first zero byte, and that byte. */
struct bytes take_text(struct bytes *bytes);
