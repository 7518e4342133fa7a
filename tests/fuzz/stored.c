/* The files that gpucd reads: those of published names, and its settings. */
#include "daemon/config.h"
#include "daemon/server/safetensors.h"
#include "proto/dtype.h"
#include "proto/shape.h"
#include "tests/fuzz/support/input.h"
#include "tests/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define CHECKSUM_AT (sizeof "{\"__metadata__\":{\"gpuc.checksum\":\"" - 1)
#define CHECKSUM_DIGITS 16

enum kind { SETTINGS, NAME_AS_IT_IS, NAME_WITH_LENGTH, NAME_WITH_CHECKSUM, KINDS };

static void read_settings(struct bytes text) {
    struct config config;
    if (config_read(file_of_parts(&text, 1)->path, &config) != GPUC_OK)
        return;
    struct limits limits = config_limits(&config, 0);
    ck_assert_int_ge(amount_of_ram(limits.shared_memory), 0);
    ck_assert_int_gt(limits.weight, 0);
    config_done(&config);
}

/* Mutations would seldom get these right. The header ends at the first zero byte. */
static int frame(struct bytes rest, bool has_checksum) {
    struct bytes header = take_text(&rest);
    uint64_t length = header.size;
    size_t size = header.size + rest.size, checked_from = CHECKSUM_AT + CHECKSUM_DIGITS;
    AUTO(free) uint8_t *bytes = malloc(size + 1);
    memcpy(mempcpy(bytes, header.data, header.size), rest.data, rest.size);
    if (has_checksum && header.size >= checked_from) {
        char digits[CHECKSUM_DIGITS + 1];
        snprintf(digits, sizeof digits, "%016" PRIx64,
                 XXH3_64bits(bytes + checked_from, size - checked_from));
        memcpy(bytes + CHECKSUM_AT, digits, CHECKSUM_DIGITS);
    }
    struct bytes parts[] = {{(uint8_t *)&length, sizeof length}, {bytes, size}};
    return file_of_parts(parts, COUNT_OF(parts))->fd;
}

static void read_name(int fd) {
    AUTO(edition_unref) struct edition *edition = NULL;
    ASSERT_OK(edition_new(&(struct title){.root = "name"}, &edition));
    AUTO(free) char *file = NULL;
    const char *elements;
    if (safetensors_read_header(fd, edition) != GPUC_OK ||
        safetensors_read(fd, edition, &file, &elements) != GPUC_OK)
        return;
    for (size_t i = 0; i < edition->count; i++) {
        const struct member *member = &edition->members[i];
        ASSERT_OK(shape_check(&member->type.shape));
        ck_assert_ptr_eq(edition_find(edition, member->name), member);
        ck_assert_uint_le((size_t)(elements - file) + member->offset + type_bytes(&member->type),
                          (size_t)lseek(fd, 0, SEEK_END) - sizeof(uint64_t));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    draw_from(data, size);
    enum kind kind = draw(KINDS);
    struct bytes rest = draw_bytes(size);
    if (kind == SETTINGS)
        read_settings(rest);
    else if (kind == NAME_AS_IT_IS)
        read_name(file_of_parts(&rest, 1)->fd);
    else
        read_name(frame(rest, kind == NAME_WITH_CHECKSUM));
    return 0;
}
