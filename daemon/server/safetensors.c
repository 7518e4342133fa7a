#include "daemon/server/safetensors.h"

#include "proto/dtype.h"
#include "proto/shape.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

#define FORMAT "1"
#define DTYPE_KEY "gpuc.dtype." /* and the tensor's key */
#define MAX_HEADER 100000000    /* what other readers accept */
#define HEADER_ALIGNMENT 8
#define LARGEST_ELEMENT 16

/* The checksum has a fixed place, so that it can cover every byte after it. */
#define OPENING "{\"" METADATA_KEY "\":{\"gpuc.checksum\":\""
#define CHECKSUM_DIGITS 16
#define CHECKED_FROM (sizeof OPENING - 1 + CHECKSUM_DIGITS) /* in the header */

#define DAMAGED(...) (error_set(__VA_ARGS__), FAIL_WITHIN(GPUC_STORAGE_FAILED, "it is damaged"))

DEFINE_AUTO(json_t *, json_decref)
DEFINE_AUTO(XXH3_state_t *, XXH3_freeState)

/* A complex type is stored as its real type, with a last axis of two. */
static const char *const stored_names[GPUC_DTYPE_COUNT] = {
    [GPUC_BOOL] = "BOOL",     [GPUC_INT8] = "I8",     [GPUC_UINT8] = "U8",
    [GPUC_INT16] = "I16",     [GPUC_UINT16] = "U16",  [GPUC_INT32] = "I32",
    [GPUC_UINT32] = "U32",    [GPUC_INT64] = "I64",   [GPUC_UINT64] = "U64",
    [GPUC_FLOAT16] = "F16",   [GPUC_FLOAT32] = "F32", [GPUC_FLOAT64] = "F64",
    [GPUC_BFLOAT16] = "BF16",
};

static bool is_complex(gpuc_dtype dtype) {
    return dtypes[dtype].kind == KIND_COMPLEX;
}

struct dtype_key {
    char text[sizeof DTYPE_KEY + MAX_MEMBER];
};

static struct dtype_key dtype_key(const char *key) {
    struct dtype_key made;
    snprintf(made.text, sizeof made.text, DTYPE_KEY "%s", key);
    return made;
}

static size_t elements_size(const struct edition *edition) {
    size_t size = 0;
    for (size_t i = 0; i < edition->count; i++)
        size += type_bytes(&edition->members[i].type);
    return size;
}

/* ---- Writing ---- */

/* The widest elements first, so that all are aligned though the format allows no gaps. */
static void lay_out(struct edition *edition, const struct member **order) {
    size_t offset = 0;
    for (size_t width = LARGEST_ELEMENT; width > 0; width /= 2) {
        for (struct member *member = edition->members; member < edition->members + edition->count;
             member++) {
            if (dtypes[member->type.dtype].size != width)
                continue;
            member->offset = offset;
            offset += type_bytes(&member->type);
            *order++ = member;
        }
    }
}

/* Returns false if out of memory. */
static bool describe_member(const struct member *member, const char *key, json_t *header) {
    const gpuc_type *type = &member->type;
    json_t *shape = json_array();
    int failed = 0;
    for (int axis = 0; axis < type->shape.rank; axis++)
        failed |= json_array_append_new(shape, json_integer(type->shape.dims[axis]));
    if (is_complex(type->dtype)) {
        failed |= json_array_append_new(shape, json_integer(2));
        failed |= json_object_set_new(json_object_get(header, METADATA_KEY), dtype_key(key).text,
                                      json_string(dtypes[type->dtype].name));
    }
    json_int_t start = (json_int_t)member->offset, end = start + (json_int_t)type_bytes(type);
    json_t *entry = json_pack("{ss so s[II]}", "dtype", stored_names[dtypes[type->dtype].part],
                              "shape", shape, "data_offsets", start, end);
    return json_object_set_new(header, key, entry) == 0 && !failed;
}

/* To free(), with room for the checksum. NULL if out of memory. */
static char *header_text(const struct edition *edition) {
    char version[24], group[24];
    snprintf(version, sizeof version, "%" PRIu64, edition->version);
    snprintf(group, sizeof group, "%u", edition->group);
    AUTO(json_decref)
    json_t *header = json_pack("{s{ss ss ss ss ss*}}", METADATA_KEY, "gpuc.checksum",
                               "0000000000000000", "gpuc.format", FORMAT, "gpuc.kind",
                               edition_is_group(edition) ? "group" : "tensor", "gpuc.version",
                               version, "gpuc.readers", edition->group == NO_GROUP ? NULL : group);
    for (size_t i = 0; header && i < edition->count; i++) {
        const struct member *member = &edition->members[i];
        if (!describe_member(member, *member->name ? member->name : edition->title.root, header))
            return NULL;
    }
    AUTO(free) char *text = header ? json_dumps(header, JSON_COMPACT) : NULL;
    char *padded;
    if (!text || asprintf(&padded, "%-*s", (int)round_up(strlen(text), HEADER_ALIGNMENT), text) < 0)
        return NULL;
    return padded;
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
    AUTO(free) const struct member **order = calloc(edition->count, sizeof *order);
    if (!order)
        return FAIL_NO_MEMORY();
    lay_out(edition, order);
    AUTO(free) char *header = header_text(edition);
    AUTO(XXH3_freeState) XXH3_state_t *hash = XXH3_createState();
    if (!header || !hash)
        return FAIL_NO_MEMORY();
    uint64_t size = strlen(header);
    if (size > MAX_HEADER)
        return FAIL(GPUC_OVER_LIMIT, "the members' names are too long for one header");

    XXH3_64bits_reset(hash);
    XXH3_64bits_update(hash, header + CHECKED_FROM, size - CHECKED_FROM);
    for (size_t i = 0; i < edition->count; i++)
        XXH3_64bits_update(hash, tensor_on_host(order[i]->tensor), type_bytes(&order[i]->type));
    char digits[CHECKSUM_DIGITS + 1];
    snprintf(digits, sizeof digits, "%016" PRIx64, XXH3_64bits_digest(hash));
    memcpy(header + strlen(OPENING), digits, CHECKSUM_DIGITS);

    TRY(write_all(fd, &size, sizeof size));
    TRY(write_all(fd, header, size));
    for (size_t i = 0; i < edition->count; i++)
        TRY(write_all(fd, tensor_on_host(order[i]->tensor), type_bytes(&order[i]->type)));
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
    if (*header < CHECKED_FROM || *header > MAX_HEADER ||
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

/* `complex` is the name of the type if it is one, else NULL. */
static bool parse_type(const char *stored, const char *complex, json_t *shape, gpuc_type *type) {
    for (type->dtype = 0; type->dtype < GPUC_DTYPE_COUNT; type->dtype++)
        if (strcmp(stored_names[dtypes[type->dtype].part], stored) == 0 &&
            is_complex(type->dtype) == (complex != NULL))
            break;
    size_t rank = json_array_size(shape) - (complex != NULL);
    if (type->dtype == GPUC_DTYPE_COUNT || !json_is_array(shape) || rank > GPUC_MAX_RANK)
        return false;
    type->shape.rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++)
        type->shape.dims[axis] = json_integer_value(json_array_get(shape, axis));
    return shape_check(&type->shape) == GPUC_OK;
}

static gpuc_status parse_member(json_t *metadata, const char *key, json_t *entry, size_t size,
                                struct member *member) {
    const char *stored;
    const char *complex = json_string_value(json_object_get(metadata, dtype_key(key).text));
    json_t *shape;
    json_int_t start, end;
    if (json_unpack(entry, "{ss so s[II!]}", "dtype", &stored, "shape", &shape, "data_offsets",
                    &start, &end) != 0 ||
        !parse_type(stored, complex, shape, &member->type))
        return DAMAGED("the type of \"%s\" makes no sense", key);
    if (start < 0 || end < start || (size_t)end > size ||
        (size_t)(end - start) != type_bytes(&member->type))
        return DAMAGED("the elements of \"%s\" are not all there", key);
    member->offset = (size_t)start;
    return GPUC_OK;
}

static gpuc_status parse_header(json_t *header, size_t size, struct edition *edition) {
    json_t *metadata = json_object_get(header, METADATA_KEY), *entry;
    const char *key;
    bool is_group = false;
    TRY(parse_metadata(metadata, edition, &is_group));
    TRY(edition_reserve(edition, json_object_size(header)));
    json_object_foreach(header, key, entry) {
        if (entry == metadata)
            continue;
        struct member member = {0};
        TRY(parse_member(metadata, key, entry, size, &member));
        TRY(edition_add(edition, is_group ? key : "", &member.type, NULL));
        edition->members[edition->count - 1].offset = member.offset;
    }
    if (edition->count == 0 || edition_settle(edition) != GPUC_OK || elements_size(edition) != size)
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
    AUTO(json_decref) json_t *header = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(header))
        return DAMAGED("its header is not a JSON object");
    return parse_header(header, elements, edition);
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
