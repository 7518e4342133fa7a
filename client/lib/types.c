/* The public face of element types, shapes and error messages. */
#include "client/lib/client.h"
#include "proto/dtype.h"
#include "proto/shape.h"

const char *gpuc_error(void) {
    return error_message();
}

const char *gpuc_dtype_name(gpuc_dtype dtype) {
    return (unsigned)dtype < GPUC_DTYPE_COUNT ? dtypes[dtype].name : NULL;
}

size_t gpuc_dtype_size(gpuc_dtype dtype) {
    return gpuc_dtype_name(dtype) ? dtypes[dtype].size : 0;
}

int64_t gpuc_shape_size(const gpuc_shape *shape) {
    return shape_check(shape) == GPUC_OK ? shape_size(shape) : -1;
}

gpuc_status gpuc_type_bytes(const gpuc_type *type, size_t *bytes) {
    REQUIRE(type);
    REQUIRE(bytes);
    if (!gpuc_dtype_name(type->dtype))
        return FAIL(GPUC_BAD_TYPE, "unknown element type %d", (int)type->dtype);
    TRY(shape_check(&type->shape));
    *bytes = type_bytes(type);
    return GPUC_OK;
}
