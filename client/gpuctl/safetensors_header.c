#include "client/gpuctl/safetensors_header.h"

#include "client/gpuctl/binary.h"
#include "client/gpuctl/element.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/report.h"
#include "client/gpuctl/source.h"

#include <endian.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>

#define METADATA "__metadata__"
#define GIT_LFS_POINTER "version "

enum {
    LONGEST_HEADER = 100 * 1000 * 1000, /* the format's own limit */
    DATA_ALIGNMENT = 8,
};

static const char *const dtype_codes[GPUC_DTYPE_COUNT] = {
    [GPUC_BOOL] = "BOOL",   [GPUC_INT8] = "I8",       [GPUC_UINT8] = "U8",
    [GPUC_INT16] = "I16",   [GPUC_UINT16] = "U16",    [GPUC_INT32] = "I32",
    [GPUC_UINT32] = "U32",  [GPUC_INT64] = "I64",     [GPUC_UINT64] = "U64",
    [GPUC_FLOAT16] = "F16", [GPUC_BFLOAT16] = "BF16", [GPUC_FLOAT32] = "F32",
    [GPUC_FLOAT64] = "F64", [GPUC_COMPLEX64] = "C64",
};

static const struct {
    const char *code;
    struct minifloat format;
} minifloats[] = {
    {"F4", {4, 1, 1, ALL_FINITE}},
    {"F6_E2M3", {6, 3, 1, ALL_FINITE}},
    {"F6_E3M2", {6, 2, 3, ALL_FINITE}},
    {"F8_E4M3", {8, 3, 7, ALL_ONES_IS_NAN}},
    {"F8_E4M3FNUZ", {8, 3, 8, NEGATIVE_ZERO_IS_NAN}},
    {"F8_E5M2", {8, 2, 15, IEEE_SPECIALS}},
    {"F8_E5M2FNUZ", {8, 2, 16, NEGATIVE_ZERO_IS_NAN}},
    {"F8_E8M0", {8, 0, 127, ONLY_EXPONENT}},
};

const char *tensor_title(const char *name) {
    return format_text("tensor '%s'", printable(name));
}

const struct stored_tensor *safetensors_find(const struct safetensors_header *header,
                                             const char *name) {
    for (size_t i = 0; i < header->count; i++)
        if (strcmp(header->tensors[i].name, name) == 0)
            return &header->tensors[i];
    return NULL;
}

/* ---- One tensor's entry ---- */

static outcome parse_dtype(const char *code, struct stored_tensor *tensor) {
    for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++) {
        if (dtype_codes[dtype] && strcmp(code, dtype_codes[dtype]) == 0) {
            tensor->type.dtype = dtype;
            return DONE;
        }
    }
    for (size_t i = 0; i < COUNT_OF(minifloats); i++) {
        if (strcmp(code, minifloats[i].code) == 0) {
            tensor->type.dtype = GPUC_BFLOAT16;
            tensor->minifloat = &minifloats[i].format;
            return DONE;
        }
    }
    return FAIL(MISUSED, "unknown dtype '%s'", printable(code));
}

static bool is_list_of_whole_numbers(const json_t *list) {
    size_t i;
    const json_t *item;
    json_array_foreach(list, i, item)
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return false;
    return json_is_array(list);
}

static outcome parse_shape(const json_t *lengths, gpuc_shape *shape) {
    if (!is_list_of_whole_numbers(lengths))
        return FAIL(MISUSED, "'shape' is not a list of whole numbers");
    if (json_array_size(lengths) > GPUC_MAX_RANK)
        return FAIL(MISUSED, "an array has at most %d axes", GPUC_MAX_RANK);
    shape->rank = (int)json_array_size(lengths);
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = json_integer_value(json_array_get(lengths, axis));
    return DONE;
}

static outcome parse_offsets(const json_t *offsets, struct stored_tensor *tensor) {
    if (!is_list_of_whole_numbers(offsets) || json_array_size(offsets) != 2)
        return FAIL(MISUSED, "'data_offsets' is not a pair of whole numbers");
    tensor->begin = json_integer_value(json_array_get(offsets, 0));
    tensor->end = json_integer_value(json_array_get(offsets, 1));
    return tensor->begin <= tensor->end ? DONE : FAIL(MISUSED, "its data ends before it begins");
}

static outcome check_extent(const struct stored_tensor *tensor, const char *code) {
    const gpuc_shape *shape = &tensor->type.shape;
    size_t needed;
    if (gpuc_type_bytes(&tensor->type, &needed) != GPUC_OK)
        return FAIL(MISUSED, "%s", gpuc_error());
    if (tensor->minifloat) {
        unsigned __int128 bits =
            (unsigned __int128)gpuc_shape_size(shape) * tensor->minifloat->bits;
        if (bits % CHAR_BIT != 0)
            return FAIL(MISUSED, "%s of shape %s does not fill whole bytes", code,
                        shape_text(shape));
        needed = bits / CHAR_BIT;
    }
    if (tensor->end - tensor->begin != needed)
        return FAIL(MISUSED, "%s of shape %s needs %zu bytes, but 'data_offsets' spans %" PRIu64,
                    code, shape_text(shape), needed, tensor->end - tensor->begin);
    return DONE;
}

static outcome parse_entry(const json_t *entry, struct stored_tensor *tensor) {
    const char *code = json_string_value(json_object_get(entry, "dtype"));
    if (!code)
        return FAIL(MISUSED, "'dtype' is missing, or is not a string");
    TRY(parse_dtype(code, tensor));
    TRY(parse_shape(json_object_get(entry, "shape"), &tensor->type.shape));
    TRY(parse_offsets(json_object_get(entry, "data_offsets"), tensor));
    return check_extent(tensor, code);
}

/* ---- Reading ---- */

/* An empty tensor comes before the one that begins at the same byte. */
static int compare_places(const void *first, const void *second) {
    const struct stored_tensor *a = first, *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return strcmp(a->name, b->name);
}

static outcome check_places(const struct safetensors_header *header) {
    uint64_t covered = 0;
    for (size_t i = 0; i < header->count; covered = header->tensors[i++].end) {
        const struct stored_tensor *tensor = &header->tensors[i];
        if (tensor->begin < covered)
            return FAIL(MISUSED, "%s overlaps %s", tensor_title(tensor->name),
                        tensor_title(tensor[-1].name));
        if (tensor->begin > covered)
            return FAIL(MISUSED, "there is a gap of %s before %s",
                        count_text(tensor->begin - covered, "byte"), tensor_title(tensor->name));
    }
    return DONE;
}

static outcome parse_header(const char *text, size_t length, struct safetensors_header *header) {
    json_error_t error;
    json_auto_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!json)
        return FAIL(MISUSED, "invalid JSON at byte %d of the header: %s", error.position,
                    printable(error.text));
    if (!json_is_object(json))
        return FAIL(MISUSED, "the header is not a JSON object");
    json_object_del(json, METADATA);

    *header = (struct safetensors_header){
        .tensors = allocate(json_object_size(json), sizeof *header->tensors)};
    const char *name;
    const json_t *entry;
    json_object_foreach(json, name, entry) {
        struct stored_tensor *tensor = &header->tensors[header->count++];
        *tensor = (struct stored_tensor){.name = format_text("%s", name)};
        TRY(concerning(tensor_title(name), parse_entry(entry, tensor)));
    }
    qsort(header->tensors, header->count, sizeof *header->tensors, compare_places);
    return check_places(header);
}

outcome safetensors_check_length(const struct safetensors_header *header, uint64_t present) {
    uint64_t needed = header->count ? header->tensors[header->count - 1].end : 0;
    if (present == needed)
        return DONE;
    return FAIL(MISUSED, "%s: its tensors need %" PRIu64 " bytes, but there are %s",
                present < needed ? "truncated" : "too long", needed,
                present < needed ? format_text("%" PRIu64, present) : "more");
}

outcome safetensors_read_header(FILE *file, struct safetensors_header *header) {
    static const char truncated[] = "truncated: the file ends in its header";
    uint64_t length, present;
    if (fread(&length, sizeof length, 1, file) != 1)
        return short_read(file, truncated);
    if (memcmp(&length, GIT_LFS_POINTER, sizeof length) == 0)
        return FAIL(MISUSED, "it is a Git LFS pointer; 'git lfs pull' fetches the tensors");
    length = le64toh(length);
    if (length > LONGEST_HEADER)
        return FAIL(MISUSED,
                    "not a .safetensors file: its header claims %" PRIu64
                    " bytes, and the limit is %d",
                    length, LONGEST_HEADER);
    char *text = allocate(length, 1);
    if (fread(text, 1, length, file) != length)
        return short_read(file, truncated);
    TRY(parse_header(text, length, header));
    return count_bytes_left(file, &present) ? safetensors_check_length(header, present) : DONE;
}

/* ---- Writing ---- */

outcome safetensors_check(const char *name, gpuc_dtype dtype) {
    json_auto_t *as_json = json_string(name);
    if (!as_json)
        return FAIL(MISUSED, "a tensor's name must be UTF-8");
    if (strcmp(name, METADATA) == 0)
        return FAIL(MISUSED, "the format reserves the name " METADATA);
    if (!dtype_codes[dtype])
        return FAIL(FAILED, "%s is %s, which the format lacks; cast it to complex64, or use .npy",
                    tensor_title(name), gpuc_dtype_name(dtype));
    return DONE;
}

/* NULL if memory runs out. */
static json_t *entry_of(const struct stored_tensor *tensor) {
    json_auto_t *lengths = json_array();
    for (int axis = 0; axis < tensor->type.shape.rank; axis++)
        if (json_array_append_new(lengths, json_integer(tensor->type.shape.dims[axis])) != 0)
            return NULL;
    return json_pack("{s:s, s:O, s:[I, I]}", "dtype", dtype_codes[tensor->type.dtype], "shape",
                     lengths, "data_offsets", (json_int_t)tensor->begin, (json_int_t)tensor->end);
}

outcome safetensors_write_header(FILE *file, const struct safetensors_header *header) {
    json_auto_t *json = json_object();
    for (size_t i = 0; i < header->count; i++)
        if (json_object_set_new(json, header->tensors[i].name, entry_of(&header->tensors[i])) != 0)
            return FAIL(FAILED, "out of memory");
    AUTO(free) char *text = json_dumps(json, JSON_COMPACT);
    if (!text)
        return FAIL(FAILED, "out of memory");
    size_t length = round_up(strlen(text), DATA_ALIGNMENT);
    if (length > LONGEST_HEADER)
        return FAIL(FAILED, "the header needs %zu bytes, and the limit is %d", length,
                    LONGEST_HEADER);
    fwrite(&(uint64_t){htole64(length)}, sizeof(uint64_t), 1, file);
    fprintf(file, "%-*s", (int)length, text);
    return DONE;
}
