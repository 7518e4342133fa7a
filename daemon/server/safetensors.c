#include "daemon/server/safetensors.h"

#include "base/formats/safetensors.h"
#include "proto/dtype.h"
#include "proto/shape.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define FORMAT "1"

/* The checksum has a fixed place, so that it can cover every byte after it. */
#define OPENING "{\"" SAFETENSORS_METADATA "\":{\"gpuc.checksum\":\""
#define CHECKSUM_DIGITS 16
#define CHECKED_FROM (sizeof OPENING - 1 + CHECKSUM_DIGITS) /* in the header */

#define DAMAGED(...) (error_set(__VA_ARGS__), FAIL_WITHIN(GPUC_STORAGE_FAILED, "it is damaged"))

DEFINE_AUTO(XXH3_state_t *, XXH3_freeState)

static size_t elements_size(const struct edition *edition) {
    size_t size = 0;
    for (size_t i = 0; i < edition->count; i++)
        size += type_bytes(&edition->members[i].type);
    return size;
}

/* ---- Writing ---- */

/* With room for the checksum. NULL if out of memory. */
static json_t *metadata_of(const struct edition *edition) {
    char version[24], group[24];
    snprintf(version, sizeof version, "%" PRIu64, edition->version);
    snprintf(group, sizeof group, "%u", edition->group);
    return json_pack("{ss ss ss ss ss*}", "gpuc.checksum", "0000000000000000", "gpuc.format",
                     FORMAT, "gpuc.kind", edition_is_group(edition) ? "group" : "tensor",
                     "gpuc.version", version, "gpuc.readers",
                     edition->group == NO_GROUP ? NULL : group);
}

static gpuc_status compose(struct edition *edition, struct safetensors_header *header,
                           char **text) {
    header->metadata = metadata_of(edition);
    header->tensors = calloc(edition->count, sizeof *header->tensors);
    if (!header->metadata || !header->tensors)
        return FAIL_NO_MEMORY();
    bool is_group = edition_is_group(edition);
    for (; header->count < edition->count; header->count++) {
        const struct member *member = &edition->members[header->count];
        header->tensors[header->count] = (struct stored_tensor){
            .name = is_group ? member->name : edition->title.root,
            .type = member->type,
            .in_pairs = dtypes[member->type.dtype].kind == KIND_COMPLEX,
            .data = tensor_on_host(member->tensor),
        };
    }
    gpuc_status status = safetensors_compose(header, text);
    if (status != GPUC_OK)
        return FAIL(status, "%s", header->problem);
    for (size_t i = 0; i < header->count; i++)
        edition_find(edition, is_group ? header->tensors[i].name : "")->offset =
            header->tensors[i].begin;
    return GPUC_OK;
}

static gpuc_status write_all(int fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0)
            return FAIL(GPUC_STORAGE_FAILED, "%m");
        done += (size_t)written;
    }
    return GPUC_OK;
}

gpuc_status safetensors_write(int fd, struct edition *edition) {
    AUTO_SAFETENSORS header = {0};
    AUTO(free) char *text = NULL;
    TRY(compose(edition, &header, &text));
    AUTO(XXH3_freeState) XXH3_state_t *hash = XXH3_createState();
    if (!hash)
        return FAIL_NO_MEMORY();
    uint64_t size = strlen(text);
    const struct stored_tensor *end = header.tensors + header.count;

    XXH3_64bits_reset(hash);
    XXH3_64bits_update(hash, text + CHECKED_FROM, size - CHECKED_FROM);
    for (const struct stored_tensor *tensor = header.tensors; tensor < end; tensor++)
        XXH3_64bits_update(hash, tensor->data, tensor->end - tensor->begin);
    char digits[CHECKSUM_DIGITS + 1];
    edition->checksum = XXH3_64bits_digest(hash);
    snprintf(digits, sizeof digits, "%016" PRIx64, edition->checksum);
    memcpy(text + strlen(OPENING), digits, CHECKSUM_DIGITS);
    edition->header_hash = XXH3_64bits(text, size);

    TRY(write_all(fd, &size, sizeof size));
    TRY(write_all(fd, text, size));
    for (const struct stored_tensor *tensor = header.tensors; tensor < end; tensor++)
        TRY(write_all(fd, tensor->data, tensor->end - tensor->begin));
    return GPUC_OK;
}

/* ---- Reading ---- */

static gpuc_status read_all(int fd, void *bytes, size_t size, size_t start) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(start + done));
        if (got <= 0)
            return got < 0 ? FAIL(GPUC_STORAGE_FAILED, "%m") : DAMAGED("it ends too soon");
        done += (size_t)got;
    }
    return GPUC_OK;
}

static gpuc_status read_sizes(int fd, uint64_t *header, size_t *elements) {
    struct stat file;
    if (fstat(fd, &file) != 0)
        return FAIL(GPUC_STORAGE_FAILED, "%m");
    TRY(read_all(fd, header, sizeof *header, 0));
    if (*header < CHECKED_FROM || *header > SAFETENSORS_LONGEST_HEADER ||
        *header + sizeof *header > (uint64_t)file.st_size)
        return DAMAGED("its header cannot have %" PRIu64 " bytes", *header);
    *elements = (size_t)file.st_size - sizeof *header - *header;
    return GPUC_OK;
}

static bool parse_number(const char *text, int base, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return *text && !*end && errno == 0;
}

static gpuc_status parse_metadata(json_t *metadata, struct edition *edition, bool *is_group) {
    const char *format = json_string_value(json_object_get(metadata, "gpuc.format"));
    if (format && strcmp(format, FORMAT) != 0)
        return FAIL(GPUC_STORAGE_FAILED, "it has format %.16s, and this gpucd reads " FORMAT,
                    format);
    const char *checksum, *kind, *version, *readers = NULL;
    uint64_t group = NO_GROUP;
    if (!format ||
        json_unpack(metadata, "{ss ss ss s?s}", "gpuc.checksum", &checksum, "gpuc.kind", &kind,
                    "gpuc.version", &version, "gpuc.readers", &readers) != 0 ||
        !parse_number(checksum, 16, &edition->checksum) ||
        !parse_number(version, 10, &edition->version) ||
        (readers && !parse_number(readers, 10, &group)))
        return DAMAGED("its metadata is not what gpucd writes");
    edition->group = (gid_t)group;
    *is_group = strcmp(kind, "group") == 0;
    return GPUC_OK;
}

static gpuc_status fill_edition(const struct safetensors_header *header, struct edition *edition) {
    bool is_group = false;
    TRY(parse_metadata(header->metadata, edition, &is_group));
    TRY(edition_reserve(edition, header->count));
    for (size_t i = 0; i < header->count; i++) {
        const struct stored_tensor *tensor = &header->tensors[i];
        if (tensor->minifloat || shape_check(&tensor->type.shape) != GPUC_OK)
            return DAMAGED("the type of \"%s\" is not one that gpucd writes", tensor->name);
        TRY(edition_add(edition, is_group ? tensor->name : "", &tensor->type, NULL));
        edition->members[i].offset = tensor->begin;
    }
    if (edition->count == 0 || edition_settle(edition) != GPUC_OK)
        return DAMAGED("its header does not describe its contents");
    return GPUC_OK;
}

gpuc_status safetensors_read_header(int fd, struct edition *edition) {
    uint64_t size;
    size_t elements;
    TRY(read_sizes(fd, &size, &elements));
    AUTO(free) char *text = malloc(size);
    if (!text)
        return FAIL_NO_MEMORY();
    TRY(read_all(fd, text, size, sizeof size));
    edition->header_hash = XXH3_64bits(text, size);
    AUTO_SAFETENSORS header = {0};
    gpuc_status status = safetensors_parse(&header, text, size);
    if (status == GPUC_OUT_OF_MEMORY)
        return FAIL_NO_MEMORY();
    if (status != GPUC_OK || safetensors_check_length(&header, elements) != GPUC_OK)
        return DAMAGED("%s", header.problem);
    return fill_edition(&header, edition);
}

gpuc_status safetensors_read(int fd, const struct edition *edition, char **out,
                             const char **elements) {
    uint64_t header;
    size_t size;
    TRY(read_sizes(fd, &header, &size));
    if (size != elements_size(edition))
        return DAMAGED("it has %zu bytes of elements, not %zu", size, elements_size(edition));
    AUTO(free) char *file = malloc(header + size);
    if (!file)
        return FAIL_NO_MEMORY();
    TRY(read_all(fd, file, header + size, sizeof header));
    if (XXH3_64bits(file, header) != edition->header_hash)
        return FAIL(GPUC_STORAGE_FAILED, "its header has changed since gpucd started");
    if (XXH3_64bits(file + CHECKED_FROM, header + size - CHECKED_FROM) != edition->checksum)
        return DAMAGED("its checksum does not match");
    *elements = file + header;
    *out = TAKE(file);
    return GPUC_OK;
}
