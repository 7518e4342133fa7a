#include "bench/stored.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

DEFINE_AUTO(FILE *, fclose)

outcome stored_type(json_t *stored, gpuc_type *type) {
    const char *dtype_name;
    json_t *dims;
    UNPACK(stored, "{s:s, s:o}", "dtype", &dtype_name, "shape", &dims);
    *type = (gpuc_type){.shape.rank = (int)json_array_size(dims)};
    while (type->dtype < GPUC_DTYPE_COUNT && strcmp(gpuc_dtype_name(type->dtype), dtype_name) != 0)
        type->dtype++;
    for (int axis = 0; axis < type->shape.rank && axis < GPUC_MAX_RANK; axis++)
        type->shape.dims[axis] = json_integer_value(json_array_get(dims, axis));
    return DONE;
}

outcome stored_read_into(json_t *stored, void *data, size_t bytes) {
    const char *path;
    UNPACK(stored, "{s:s}", "path", &path);
    AUTO(fclose) FILE *file = fopen(path, "rb");
    if (!file)
        return FAIL(FAILED, "%s: %s", path, strerror(errno));
    if (fread(data, bytes, 1, file) != 1)
        return FAIL(FAILED, "%s is too short", path);
    return DONE;
}

outcome stored_read(gpuc_client *client, json_t *stored, gpuc_buffer **buffer) {
    gpuc_type type;
    TRY(stored_type(stored, &type));
    TRY(library(gpuc_buffer_new(client, type.dtype, type.shape, buffer)));
    return stored_read_into(stored, gpuc_buffer_data(*buffer), gpuc_buffer_bytes(*buffer));
}

outcome stored_write(const gpuc_type *type, const void *data, const char *path, json_t *reply,
                     const char *key) {
    size_t bytes;
    TRY(library(gpuc_type_bytes(type, &bytes)));
    AUTO(fclose) FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, bytes, 1, file) != 1 || fflush(file) != 0)
        return FAIL(FAILED, "%s: %s", path, strerror(errno));

    json_t *dims = json_array();
    for (int axis = 0; axis < type->shape.rank; axis++)
        json_array_append_new(dims, json_integer(type->shape.dims[axis]));
    json_object_set_new(reply, key,
                        json_pack("{s:s, s:s, s:o}", "path", path, "dtype",
                                  gpuc_dtype_name(type->dtype), "shape", dims));
    return DONE;
}
