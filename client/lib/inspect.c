/* Questions about element types and shapes, which build nothing. */
#include "client/lib/client.h"
#include "client/lib/elementwise.h"
#include "client/lib/number.h"

#include <limits.h>
#include <math.h>

_Static_assert(GPUC_KIND_BOOL == 1 << KIND_BOOL && GPUC_KIND_UNSIGNED == 1 << KIND_UNSIGNED &&
                   GPUC_KIND_SIGNED == 1 << KIND_SIGNED && GPUC_KIND_FLOAT == 1 << KIND_FLOAT &&
                   GPUC_KIND_COMPLEX == 1 << KIND_COMPLEX,
               "a kind's bit is its number");

bool gpuc_isdtype(gpuc_dtype dtype, unsigned kinds) {
    return gpuc_dtype_name(dtype) && kinds >> dtypes[dtype].kind & 1;
}

bool gpuc_can_cast(gpuc_dtype from, gpuc_dtype to) {
    return gpuc_dtype_name(from) && gpuc_dtype_name(to) && dtype_holds(to, from);
}

static gpuc_status expect_kind(gpuc_dtype dtype, unsigned kinds, const char *description) {
    if (!gpuc_isdtype(dtype, kinds))
        return FAIL(GPUC_BAD_TYPE, "%s is not %s type",
                    gpuc_dtype_name(dtype) ? gpuc_dtype_name(dtype) : "an unknown type",
                    description);
    return GPUC_OK;
}

gpuc_status gpuc_finfo(gpuc_dtype dtype, gpuc_float_info *info) {
    REQUIRE(info);
    TRY(expect_kind(dtype, GPUC_KIND_FLOAT | GPUC_KIND_COMPLEX, "a floating-point"));
    const struct dtype_info *part = &dtypes[dtypes[dtype].part];
    int bits = (int)part->size * CHAR_BIT;
    /* The sign takes the place of the leading digit, which is not stored. */
    int largest_exponent = (1 << (bits - part->digits - 1)) - 1;
    double eps = ldexp(1, 1 - part->digits), max = ldexp(2 - eps, largest_exponent);
    *info = (gpuc_float_info){.dtype = dtypes[dtype].part,
                              .bits = bits,
                              .eps = eps,
                              .min = -max,
                              .max = max,
                              .smallest_normal = ldexp(1, 1 - largest_exponent)};
    return GPUC_OK;
}

gpuc_status gpuc_iinfo(gpuc_dtype dtype, gpuc_integer_info *info) {
    REQUIRE(info);
    TRY(expect_kind(dtype, GPUC_KIND_INTEGRAL, "an integer"));
    uint64_t max = UINT64_MAX >> (64 - dtypes[dtype].digits);
    *info = (gpuc_integer_info){.bits = (int)dtypes[dtype].size * CHAR_BIT,
                                .min = dtypes[dtype].kind == KIND_SIGNED ? ~(int64_t)max : 0,
                                .max = max};
    return GPUC_OK;
}

gpuc_status gpuc_result_type(const gpuc_graph *g, const gpuc_node *operands, size_t count,
                             gpuc_dtype *dtype) {
    if (count == 0)
        return FAIL(GPUC_INVALID, "needs at least one operand");
    REQUIRE(operands);
    REQUIRE(dtype);
    for (size_t i = 0; i < count; i++)
        TRY(graph_check(g, operands[i]));
    *dtype = common_dtype(g, operands, count);
    return GPUC_OK;
}

gpuc_status gpuc_broadcast_shapes(const gpuc_shape *shapes, size_t count, gpuc_shape *shape) {
    REQUIRE(shape);
    gpuc_shape common = {0};
    for (size_t i = 0; i < count; i++) {
        REQUIRE(shapes);
        TRY(shape_check(&shapes[i]));
        TRY(shape_broadcast(&common, &shapes[i], &common));
    }
    *shape = common;
    return GPUC_OK;
}

bool gpuc_in_bounds(const gpuc_shape *shape, const int64_t *position) {
    if (!shape || shape_check(shape) != GPUC_OK || (!position && shape->rank > 0))
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (position[axis] < -shape->dims[axis] || position[axis] >= shape->dims[axis])
            return false;
    return true;
}
