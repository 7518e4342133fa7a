/* Shapes, and the strided layouts through which views read their source. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* No array, stored or not, has more elements. It leaves room to multiply by an element size. */
#define SHAPE_MAX_ELEMENTS ((int64_t)1 << 56)

/* Element (i0, i1, ...) is the source's element number offset + i0 * strides[0] + ..., counted in
 * row-major order. */
struct layout {
    gpuc_shape shape;
    int64_t strides[GPUC_MAX_RANK];
    int64_t offset;
};

/* Returned by value, for use as a printf argument: `shape_text(&shape).text` is "[3,4]". */
struct shape_text {
    char text[GPUC_MAX_RANK * 21 + 3];
};

struct shape_text shape_text(const gpuc_shape *shape);

/* Checks the rank, the signs and the size. The functions below take only shapes that passed. */
MUST_CHECK gpuc_status shape_check(const gpuc_shape *shape);
int64_t shape_size(const gpuc_shape *shape);
bool shape_equal(const gpuc_shape *a, const gpuc_shape *b);
/* `both` may be one of the operands. */
MUST_CHECK gpuc_status shape_broadcast(const gpuc_shape *a, const gpuc_shape *b, gpuc_shape *both);
/* Turns an axis that may count from the end into one that does not. */
MUST_CHECK gpuc_status shape_axis(const gpuc_shape *shape, int64_t axis, int *resolved);

size_t type_bytes(const gpuc_type *type);

struct layout layout_contiguous(const gpuc_shape *shape);
/* `from` must broadcast to `to`. */
struct layout layout_broadcast(const gpuc_shape *from, const gpuc_shape *to);
