#include "client/gpuctl/safetensors.h"

#include "client/gpuctl/binary.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/source.h"
#include "client/gpuctl/spelling.h"

#include <assert.h>
#include <endian.h>

_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "elements are copied to and from files as they are");

enum { NAMES_SHOWN = 5 };

/* ---- Reading ---- */

/* Returns how many of the bytes were there. Only a file whose size was checked is not read. */
static uint64_t skip(FILE *file, uint64_t bytes) {
    uint64_t left, done = 0;
    if (count_bytes_left(file, &left) && fseeko(file, (off_t)bytes, SEEK_CUR) == 0)
        return bytes;
    char block[64 * KIB];
    while (done < bytes && !feof(file) && !ferror(file))
        done += fread(block, 1, min64((int64_t)(bytes - done), sizeof block), file);
    return done;
}

/* Returns how many of the tensor's bytes were there. */
static uint64_t fill(FILE *file, const struct stored_tensor *tensor, gpuc_buffer *buffer) {
    size_t bytes = tensor->end - tensor->begin;
    size_t present = bytes ? fread(gpuc_buffer_data(buffer), 1, bytes, file) : 0;
    if (present < bytes)
        return present;
    if (tensor->minifloat)
        minifloat_widen(tensor->minifloat, gpuc_buffer_data(buffer),
                        gpuc_shape_size(&tensor->type.shape));
    normalise_bools(buffer);
    return present;
}

outcome safetensors_read_data(FILE *file, const struct safetensors_header *header,
                              const struct stored_tensor *only, gpuc_client *client,
                              struct named_arrays *arrays) {
    uint64_t present = 0;
    for (size_t i = 0; i < header->count && present == header->tensors[i].begin; i++) {
        const struct stored_tensor *tensor = &header->tensors[i];
        if (only && tensor != only) {
            present += skip(file, tensor->end - tensor->begin);
            continue;
        }
        struct named_array array = {.name = tensor->name};
        TRY(concerning(tensor_title(tensor->name),
                       library(gpuc_buffer_new(client, tensor->type.dtype, tensor->type.shape,
                                               &array.buffer))));
        APPEND(arrays->items, arrays->count, array);
        present += fill(file, tensor, array.buffer);
    }
    present += getc(file) != EOF;
    if (ferror(file))
        return FAIL(MISUSED, "%s", strerror(errno));
    return safetensors_check_length(header, present);
}

static const char *names_text(const struct safetensors_header *header) {
    const char *names = "";
    for (size_t i = 0; i < header->count && i < NAMES_SHOWN; i++)
        names = format_text("%s%s'%s'", names, i ? ", " : "", header->tensors[i].name);
    if (header->count > NAMES_SHOWN)
        names = format_text("%s and %zu more", names, header->count - NAMES_SHOWN);
    return printable(names);
}

static outcome pick(const struct safetensors_header *header, const char *name,
                    const struct stored_tensor **tensor) {
    if (header->count == 0)
        return FAIL(MISUSED, "it has no tensors");
    if (!name && header->count > 1)
        return FAIL(MISUSED, "it has several tensors, so add :NAME to pick one of %s",
                    names_text(header));
    *tensor = name ? safetensors_find(header, name) : header->tensors;
    if (!name || *tensor)
        return DONE;
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < header->count; i++)
        spelling_consider(&spelling, header->tensors[i].name);
    const char *advice = spelling_advice(&spelling, format_text("; it has %s", names_text(header)));
    return FAIL(MISUSED, "there is no %s%s", tensor_title(name), printable(advice));
}

outcome safetensors_read_tensor(FILE *file, const char *name, const struct workspace *space,
                                struct value *value) {
    __attribute__((cleanup(named_arrays_done))) struct named_arrays arrays = {0};
    struct safetensors_header header;
    const struct stored_tensor *tensor;
    TRY(safetensors_read_header(file, &header));
    TRY(pick(&header, name, &tensor));
    TRY(safetensors_read_data(file, &header, tensor, space->client, &arrays));
    assert(arrays.count == 1);
    return value_from_node(space, gpuc_from_buffer(space->graph, arrays.items->buffer), value);
}

static outcome read_sole_tensor(FILE *file, const struct workspace *space, struct value *value) {
    return safetensors_read_tensor(file, NULL, space, value);
}

/* No header is long enough to need the upper half of its length, and no text has zero bytes. */
static bool has_signature(const char start[SIGNATURE_BYTES]) {
    return memcmp(start + 4, "\0\0\0\0{", 5) == 0;
}

const struct format safetensors_format = {
    .extension = ".safetensors",
    .has_signature = has_signature,
    .is_binary = true,
    .read = read_sole_tensor,
};

/* ---- Writing ---- */

static size_t element_size(const struct named_array *array) {
    return gpuc_dtype_size(gpuc_buffer_type(array->buffer)->dtype);
}

/* The format allows no padding, so only this order aligns every tensor for those who map it. */
static int compare_widest_first(const void *first, const void *second) {
    const struct named_array *a = first, *b = second;
    int narrower_by = (int)element_size(b) - (int)element_size(a);
    return narrower_by ? narrower_by : strcmp(a->name, b->name);
}

outcome safetensors_write(FILE *file, const struct named_arrays *arrays) {
    size_t count = arrays->count;
    struct named_array *sorted = allocate(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = arrays->items[i];
    qsort(sorted, count, sizeof *sorted, compare_widest_first);

    struct safetensors_header header = {allocate(count, sizeof *header.tensors), count};
    for (size_t i = 0; i < count; i++) {
        struct stored_tensor *tensor = &header.tensors[i];
        *tensor = (struct stored_tensor){sorted[i].name, *gpuc_buffer_type(sorted[i].buffer),
                                         .begin = i ? tensor[-1].end : 0};
        tensor->end = tensor->begin + gpuc_buffer_bytes(sorted[i].buffer);
        TRY(safetensors_check(tensor->name, tensor->type.dtype));
    }
    TRY(safetensors_write_header(file, &header));
    for (size_t i = 0; i < count && !ferror(file); i++)
        write_elements(file, sorted[i].buffer);
    return DONE;
}
