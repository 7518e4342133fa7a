#include "tests/fuzz/support/input.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static struct bytes left;

void draw_from(const uint8_t *data, size_t size) {
    left = (struct bytes){data, size};
}

bool can_draw(void) {
    return left.size > 0;
}

int64_t draw(int64_t limit) {
    uint64_t number = 0;
    for (int64_t range = limit - 1; range > 0 && can_draw(); range >>= 8)
        number = number << 8 | *draw_bytes(1).data;
    return limit > 1 ? (int64_t)(number % (uint64_t)limit) : 0;
}

bool draw_rarely(int odds) {
    return draw(odds) == odds - 1;
}

struct bytes draw_bytes(size_t most) {
    struct bytes drawn = {left.data, most < left.size ? most : left.size};
    left = (struct bytes){left.data + drawn.size, left.size - drawn.size};
    return drawn;
}

size_t draw_damage(uint8_t *bytes, size_t size) {
    for (int64_t count = 1 + draw(4); count > 0 && size > 0; count--) {
        size_t at = (size_t)draw((int64_t)size);
        bytes[at] = (uint8_t)draw(256);
    }
    return draw_rarely(8) ? (size_t)draw((int64_t)size) : size;
}

const struct memory_file *file_of_parts(const struct bytes *parts, size_t count) {
    static struct memory_file file = {.fd = -1};
    close_at_scope_end(&file.fd);
    file.fd = memfd_create("input", MFD_CLOEXEC);
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(write(file.fd, parts[i].data, parts[i].size), parts[i].size);
    return &file;
}

struct bytes take_text(struct bytes *bytes) {
    struct bytes text = {bytes->data, strnlen((const char *)bytes->data, bytes->size)};
    size_t taken = text.size + (text.size < bytes->size);
    *bytes = (struct bytes){bytes->data + taken, bytes->size - taken};
    return text;
}
