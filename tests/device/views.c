/* Views alone, stacked, and around other operations. */
#include "tests/reference/array.h"
#include "tests/suites.h"

START_TEST(slices_clamp_as_in_python) {
    const int64_t bounds[] = {GPUC_NONE, -100, -7, -3, 0, 2, 6, 7, 100};
    const int64_t steps[] = {GPUC_NONE, 2, 100, -1, -3};
    for (size_t step = 0; step < COUNT_OF(steps); step++) {
        new_graph();
        array x = noise(GPUC_INT32, GPUC_SHAPE(7)), results[COUNT_OF(bounds) * COUNT_OF(bounds)];
        for (size_t i = 0; i < COUNT_OF(results); i++)
            results[i] = slice(
                x, 0,
                RANGE(bounds[i / COUNT_OF(bounds)], bounds[i % COUNT_OF(bounds)], steps[step]));
        expect_all(results, COUNT_OF(results));
    }
}

START_TEST(each_view_alone) {
    array x = noise(GPUC_FLOAT32, GPUC_SHAPE(3, 4, 5));
    EXPECT(x, reshape(x, GPUC_SHAPE(6, 10)), permute(x, GPUC_AXES(2, 0, 1)), flip(x, 1),
           pick(x, 1, -1), broadcast(x, GPUC_SHAPE(2, 3, 4, 5)));
}

START_TEST(views_stack) {
    array x = noise(GPUC_INT16, GPUC_SHAPE(6, 10, 4));
    array mixed = reshape(permute(x, GPUC_AXES(1, 2, 0)), GPUC_SHAPE(15, 16));
    array again = reshape(transpose(slice(mixed, 1, RANGE(13, 1, -2))), GPUC_SHAPE(9, 10));
    array repeated = reshape(broadcast(pick(x, 0, 2), GPUC_SHAPE(3, 10, 4)), GPUC_SHAPE(8, 15));
    EXPECT(flip(again, 0), slice(repeated, 1, RANGE(1, GPUC_NONE, 3)));
}

START_TEST(views_of_computed_values) {
    array a = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(12, 1));
    array b = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(12));
    array table = apply(OP_subtract, a, b), row_sums = reduce(OP_sum, table, GPUC_AXES(1), false);
    EXPECT(apply(OP_multiply, table, transpose(table)), flip(reshape(table, GPUC_SHAPE(9, 16)), 1),
           apply(OP_add, table, row_sums), transpose(reshape(iota(12), GPUC_SHAPE(3, 4))));
}

/* A kernel that was built for aligned vectors must not be used for the other offsets. */
START_TEST(slices_start_at_any_alignment) {
    const gpuc_dtype widths[] = {GPUC_UINT8, GPUC_FLOAT16, GPUC_FLOAT32};
    array x = whole_numbers(widths[_i], GPUC_SHAPE(4, 1041));
    for (int64_t start = 0; start <= 16; start += start < 4 ? 1 : start) {
        array part = slice(x, 1, RANGE(start, start + 1024, 1));
        EXPECT(apply(OP_square, pick(part, 0, 0), NULL), reduce(OP_sum, part, GPUC_AXES(1), false));
    }
}

START_TEST(large_transpose) {
    EXPECT(transpose(noise(GPUC_FLOAT32, GPUC_SHAPE(2, 131, 257))));
}

START_TEST(diagonals_at_any_offset) {
    array x = noise(GPUC_FLOAT32, GPUC_SHAPE(2, 4, 6));
    for (int64_t offset = -5; offset <= 7; offset++)
        EXPECT(diagonal(x, offset));
    EXPECT(diagonal(diagonal(apply(OP_negative, x, NULL), 1), -1));
}

START_TEST(windows_overlap) {
    array x = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(9, 12));
    array patches = windows(windows(x, 0, 3), 1, 4);
    EXPECT(patches, reduce(OP_sum, patches, GPUC_AXES(2, 3), false), windows(x, 1, 12),
           windows(x, 0, 0));
}

START_TEST(slices_start_at_run_time) {
    array x = noise(GPUC_INT16, GPUC_SHAPE(3, 10)), starts = special_values(GPUC_INT64);
    for (int64_t i = 0; i < starts->size; i++)
        EXPECT(slice_at(x, 1, input(GPUC_INT64, GPUC_NO_AXES, &starts->at[i].value), 4));
    EXPECT(slice_at(x, 1, input(GPUC_UINT64, GPUC_NO_AXES, (number[]){UINT64_MAX}), 4));
}

/* Some of the margins are several times the length of their axis. */
START_TEST(padding_in_this_mode) {
    for (int type = 0; type < (is_thorough() ? GPUC_DTYPE_COUNT : 1); type++) {
        array x = noise(telling_types[type], GPUC_SHAPE(3, 1, 4)), value = constant(x->dtype, 7);
        EXPECT(pad(x, (gpuc_padding){_i, .before = {8, 2, 0}, .after = {1, 1, 13}}, value));
    }
}

START_TEST(padding_nothing_or_by_nothing) {
    array empty = noise(GPUC_FLOAT32, GPUC_SHAPE(0, 2)), one = noise(GPUC_FLOAT32, GPUC_NO_AXES);
    EXPECT(pad(empty, (gpuc_padding){GPUC_PAD_CONSTANT, .after = {2, 1}}, one),
           pad(empty, (gpuc_padding){GPUC_PAD_REFLECT, .after = {0, 3}}, one),
           pad(one, (gpuc_padding){.mode = GPUC_PAD_EDGE}, one));
    gpuc_pad(g, empty->node, &(gpuc_padding){GPUC_PAD_WRAP, .before = {1}});
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "pad");
}

START_TEST(empty_and_zero_dimensional) {
    array empty = noise(GPUC_FLOAT64, GPUC_SHAPE(3, 0, 2)), one = noise(GPUC_FLOAT64, GPUC_NO_AXES);
    EXPECT(empty, reshape(empty, GPUC_SHAPE(0, 7)), transpose(empty), flip(empty, 1),
           pick(empty, 0, 1), iota(0), one, broadcast(one, GPUC_SHAPE(2, 0)),
           pick(reshape(one, GPUC_SHAPE(1)), 0, 0), broadcast(one, GPUC_SHAPE(3)));
}

START_TEST(subscripts_add_and_drop_axes) {
    gpuc_node x = gpuc_reshape(g, gpuc_iota(g, 24), GPUC_SHAPE(2, 3, 4));
    const gpuc_subscript items[] = {{GPUC_AT, .start = -1},
                                    {.kind = GPUC_NEW_AXIS},
                                    {.kind = GPUC_ELLIPSIS},
                                    {GPUC_AT, .start = 2}};
    gpuc_node y = gpuc_index(g, x, items, COUNT_OF(items));
    gpuc_node wider = gpuc_expand_dims(g, y, GPUC_AXES(0, -1));
    array_new("index", y, GPUC_INT64, GPUC_SHAPE(1, 3));
    array_new("expand_dims", wider, GPUC_INT64, GPUC_SHAPE(1, 1, 3, 1));
    array_new("squeeze", gpuc_squeeze(g, wider, GPUC_ALL_AXES), GPUC_INT64, GPUC_SHAPE(3));
    array_new("permute_dims", gpuc_permute_dims(g, x, GPUC_ALL_AXES), GPUC_INT64,
              GPUC_SHAPE(4, 3, 2));
    EXPECT_VALUES(wider, GPUC_INT64, 14, 18, 22);
}

void views_tests(TCase *tests) {
    tcase_add_test(tests, slices_clamp_as_in_python);
    tcase_add_test(tests, each_view_alone);
    tcase_add_test(tests, views_stack);
    tcase_add_test(tests, views_of_computed_values);
    tcase_add_loop_test(tests, slices_start_at_any_alignment, 0, 3);
    tcase_add_test(tests, large_transpose);
    tcase_add_test(tests, diagonals_at_any_offset);
    tcase_add_test(tests, windows_overlap);
    tcase_add_test(tests, slices_start_at_run_time);
    tcase_add_loop_test(tests, padding_in_this_mode, GPUC_PAD_CONSTANT, GPUC_PAD_WRAP + 1);
    tcase_add_test(tests, padding_nothing_or_by_nothing);
    tcase_add_test(tests, empty_and_zero_dimensional);
    tcase_add_test(tests, subscripts_add_and_drop_axes);
}
