/* Without a GPU, kernels can still be compiled for one: every type's scalar definitions, and every
 * schedule. */
#include "daemon/compiler/source.h"
#include "daemon/device/cuda/nvrtc.h"
#include "tests/unit/graphs.h"

#include <stdio.h>

#define HOPPER 90
#define TURING 75

/* Compiles the kernels that compute the last node, and returns a bit for each schedule in them. */
static unsigned compile_last(int architecture) {
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    unsigned schedules = 0;
    for (int i = 0; i < plan->step_count; i++) {
        AUTO(free) char *source = NULL;
        struct binary cubin;
        ASSERT_OK(source_expand(plan->steps[i].kernel.source, &source));
        ASSERT_OK(nvrtc_compile(architecture, source, &cubin));
        ck_assert_mem_eq(cubin.bytes, "\177ELF", 4);
        free(cubin.bytes);
        schedules |= 1U << plan->steps[i].kernel.schedule;
    }
    return schedules;
}

START_TEST(every_type_compiles_in_every_schedule) {
    uint32_t x = ADD(OP_input, .attributes = {2, {4096, 2048}}, .dtype = _i);
    uint32_t columns = ADD(OP_sum, {x}, {1, {0}});
    uint32_t centred = ADD(OP_add, {x, columns});
    uint32_t rows = ADD(OP_reshape, {ADD(OP_prod, {centred}, {1, {1}})}, {2, {4096, 1}});
    uint32_t scaled = ADD(OP_astype, {ADD(OP_multiply, {centred, rows})}, .dtype = _i);
    uint32_t reversed = ADD(OP_slice, {ADD(OP_reshape, {scaled}, {1, {-1}})}, {3, {-2, 0, -1}});
    ADD(OP_where, {ADD(OP_iota, .attributes = {1, {4096 * 2048 - 2}}), reversed, reversed});
    ck_assert_uint_eq(compile_last(_i % 2 ? HOPPER : TURING),
                      1U << SCHEDULE_MAP | 1U << SCHEDULE_ROW | 1U << SCHEDULE_COLUMN |
                          1U << SCHEDULE_TILE);
}

START_TEST(wide_indices_compile) {
    uint32_t x = ADD(OP_input, .attributes = {1, {(int64_t)1 << 33}}, .dtype = GPUC_FLOAT16);
    ADD(OP_argmax, {x}, {1, {0}});
    ck_assert_uint_eq(compile_last(HOPPER), 1U << SCHEDULE_ROW);
}

static const gpuc_dtype floats[] = {GPUC_FLOAT16, GPUC_BFLOAT16, GPUC_FLOAT32, GPUC_FLOAT64};

START_TEST(skinny_layers_compile) {
    gpuc_dtype dtype = floats[_i];
    uint32_t x = ADD(OP_input, .attributes = {2, {1, 256}}, .dtype = dtype);
    x = add_layer(add_layer(x, dtype, 256, 1024), dtype, 1024, 1024);
    x = add_layer(add_layer(x, dtype, 1024, 16), dtype, 16, 3001);
    add_layer(x, dtype, 3001, 4096);
    ck_assert_uint_eq(compile_last(_i == 1 ? TURING : HOPPER), 1U << SCHEDULE_SKINNY);
}

START_TEST(tall_matrices_times_a_vector_compile) {
    uint32_t w = ADD(OP_input, .attributes = {2, {1 << 20, 384}}, .dtype = floats[_i]);
    ADD(OP_matmul, {w, ADD(OP_input, .attributes = {2, {384, 1}}, .dtype = floats[_i])});
    ck_assert_uint_eq(compile_last(HOPPER), 1U << SCHEDULE_SKINNY);
}

START_TEST(an_encoder_layer_compiles) {
    gpuc_dtype dtype = floats[_i];
    int64_t tokens = _i == 1 ? 100 : 32;
    uint32_t x = ADD(OP_reshape, {add_layer(MATRIX(dtype, tokens, 384), dtype, 384, 384)},
                     {3, {tokens, 12, 32}});
    uint32_t values = ADD(OP_permute_dims, {x}, {3, {1, 0, 2}});
    uint32_t scores = ADD(OP_matmul, {values, ADD(OP_permute_dims, {x}, {3, {1, 2, 0}})});
    uint32_t peaks = ADD(OP_reshape, {ADD(OP_max, {scores}, {1, {2}})}, {3, {12, tokens, 1}});
    ADD(OP_matmul, {ADD(OP_exp, {ADD(OP_subtract, {scores, peaks})}), values});
    ck_assert_uint_eq(compile_last(_i == 1 ? TURING : HOPPER),
                      1U << SCHEDULE_SKINNY | 1U << SCHEDULE_BAND);
}

START_TEST(selections_compile) {
    const gpuc_dtype types[] = {GPUC_FLOAT16, GPUC_FLOAT64, GPUC_INT8, GPUC_UINT64};
    add_top(MATRIX(types[_i], 1, 1 << 20), 1, 10);
    ck_assert_uint_eq(compile_last(HOPPER), 1U << SCHEDULE_ROW | 1U << SCHEDULE_SELECT);
    add_top(MATRIX(types[_i], 5000, 64), 5000, 2);
    ck_assert_uint_eq(compile_last(TURING), 1U << SCHEDULE_SELECT);
}

START_TEST(merge_sorts_compile) {
    const gpuc_dtype types[] = {GPUC_FLOAT32, GPUC_FLOAT16, GPUC_BFLOAT16, GPUC_FLOAT64, GPUC_INT8};
    ADD(OP_sort, {MATRIX(types[_i], 3, _i ? 100 : 5000)}, {2, {1, _i % 2}});
    ck_assert_uint_eq(compile_last(HOPPER), 1U << SCHEDULE_SORT);
}

TCase *cuda_text_tests(void) {
    TCase *tests = tcase_create("cuda_text");
    if (nvrtc_load() != GPUC_OK) {
        puts("NVRTC is not installed, so the CUDA text is not compiled.");
        return tests;
    }
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, every_type_compiles_in_every_schedule, 0, GPUC_DTYPE_COUNT);
    tcase_add_test(tests, wide_indices_compile);
    tcase_add_loop_test(tests, skinny_layers_compile, 0, COUNT_OF(floats));
    tcase_add_loop_test(tests, tall_matrices_times_a_vector_compile, 0, COUNT_OF(floats));
    tcase_add_loop_test(tests, an_encoder_layer_compiles, 0, 3);
    tcase_add_loop_test(tests, selections_compile, 0, 4);
    tcase_add_loop_test(tests, merge_sorts_compile, 0, 5);
    return tests;
}
