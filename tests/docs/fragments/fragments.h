/* Each test includes a fragment of C from the docs, between what its page assumes and checks of
 * what it did. tests/docs/code_blocks.py extracts them. The variables that a fragment sets start as
 * NULL, so a call of its own that fails makes the checks fail. */
#pragma once

#include "tests/reference/array.h"
#include "tests/support/processes.h"

#include <stdio.h>

void library_tests(TCase *tests);
void portal_tests(TCase *tests);
void topic_tests(TCase *tests);

#define FLOATS(...)                                                                                \
    gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(COUNT_OF(((float[]){__VA_ARGS__}))),                    \
               (float[]){__VA_ARGS__})

static inline const float *floats_in(const gpuc_buffer *buffer) {
    REQUIRE(buffer, "there is no result: %s", gpuc_error());
    ck_assert_int_eq(gpuc_buffer_type(buffer)->dtype, GPUC_FLOAT32);
    return gpuc_buffer_data(buffer);
}
