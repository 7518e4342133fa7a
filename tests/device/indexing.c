/* Reading and writing at positions that are data, writing through views, and joining arrays. */
#include "tests/reference/array.h"
#include "tests/suites.h"

static const gpuc_dtype index_types[] = {GPUC_INT64,  GPUC_UINT64, GPUC_INT8,  GPUC_UINT8,
                                         GPUC_UINT32, GPUC_INT32,  GPUC_INT16, GPUC_UINT16};

/* Every special value twice, in two columns. */
static array special_table(gpuc_dtype dtype) {
    array special = special_values(dtype);
    number *values = TEST_NEW(number, 2 * special->size);
    for (int64_t i = 0; i < 2 * special->size; i++)
        values[i] = special->at[i % special->size].value;
    return input(dtype, GPUC_SHAPE(special->size, 2), values);
}

START_TEST(values_of_this_type_are_moved_unchanged) {
    array x = special_table(telling_types[_i]), fill = constant(x->dtype, 1);
    int64_t length = x->shape.dims[0];
    array inside = random_indices(GPUC_INT32, x->shape, length, 0);
    array anywhere = random_indices(GPUC_INT32, x->shape, length, 9);
    expect_packed((array[]){take_along(x, inside, 0, NULL), take_along(x, anywhere, 0, fill)}, 2);
    EXPECT(scatter(PUT_ALONG, noise(x->dtype, x->shape), anywhere, x, 0, GPUC_OR_DROP));
    EXPECT(CONCAT(1, x, noise(x->dtype, GPUC_SHAPE(length, 3))));
}

/* ---- Taking ---- */

START_TEST(indices_of_any_shape_replace_an_axis) {
    array x = noise(GPUC_FLOAT32, GPUC_SHAPE(4, 5, 6));
    const gpuc_shape shapes[] = {GPUC_SHAPE(2, 9), GPUC_NO_AXES, GPUC_SHAPE(0), GPUC_SHAPE(300)};
    for (int axis = 0; axis < 3; axis++)
        EXPECT(take(x, random_indices(GPUC_INT64, shapes[_i], x->shape.dims[axis], 0), axis, NULL));
}

START_TEST(positions_and_the_array_broadcast) {
    array x = noise(GPUC_INT16, GPUC_SHAPE(3, 7, 1));
    array fill = noise(GPUC_INT16, GPUC_NO_AXES);
    EXPECT(take_along(x, random_indices(GPUC_INT64, GPUC_SHAPE(1, 9, 4), 7, 0), 1, NULL),
           take_along(x, random_indices(GPUC_INT64, GPUC_SHAPE(3, 1, 4), 7, 5), 1, fill));
}

START_TEST(each_axis_takes_a_list) {
    gpuc_node x = gpuc_reshape(g, gpuc_iota(g, 24), GPUC_SHAPE(2, 3, 4));
    gpuc_node lists[] = {VECTOR(GPUC_INT8, -1)->node, GPUC_OMITTED, VECTOR(GPUC_INT64, 3, 4)->node};
    EXPECT_VALUES(gpuc_take_axes(g, x, lists, COUNT_OF(lists), GPUC_OR_FILL(gpuc_int(g, -9))),
                  GPUC_INT64, 15, -9, 19, -9, 23, -9);
}

/* ---- Bounds ---- */

/* For an axis of length 5. Some would be in range if they were narrowed, or their sign misread. */
static array stray_positions(gpuc_dtype dtype) {
    real top = highest(dtype), bottom = lowest(dtype), middle = (top + 1) / 2;
    if (bottom < 0)
        return VECTOR(dtype, 5, -6, top, bottom, bottom + 1, bottom + 5, middle + 1, -middle);
    return VECTOR(dtype, 5, 6, top, top - 4, middle, middle + 1, middle / 2 + 1, middle - 1);
}

START_TEST(stray_positions_are_filled_or_dropped) {
    gpuc_dtype dtype = index_types[_i];
    array x = noise(GPUC_INT32, GPUC_SHAPE(5));
    array at =
        in_memory(CONCAT(0, random_indices(dtype, GPUC_SHAPE(8), 5, 0), stray_positions(dtype)));
    array values = noise(GPUC_INT32, at->shape);
    EXPECT(take(x, at, 0, constant(GPUC_INT32, -1)), scatter(PUT, x, at, values, 0, GPUC_OR_DROP),
           scatter(ADD, x, at, values, 0, GPUC_OR_DROP));
}

enum access { TAKE_FROM, PUT_INTO, ADD_INTO, ACCESS_COUNT };
static const enum op access_ops[] = {OP_take_along_axis, OP_put_along_axis, OP_add_along_axis};

/* Fails its job if a position is out of range. */
static gpuc_node checked(enum access access, gpuc_node x, gpuc_node at) {
    gpuc_node one = gpuc_int(g, 1);
    return access == TAKE_FROM  ? gpuc_take_along_axis(g, x, at, 0, GPUC_OR_FAIL)
           : access == PUT_INTO ? gpuc_put_along_axis(g, x, at, one, 0, GPUC_OR_FAIL)
                                : gpuc_add_along_axis(g, x, at, one, 0, GPUC_OR_FAIL);
}

static void assert_bad_index(gpuc_node x, enum access access) {
    AUTO(gpuc_future_free) gpuc_future *future = submit(g, x, GPUC_READ);
    ASSERT_FAILS(gpuc_wait(future), GPUC_BAD_INDEX, "node", ops[access_ops[access]].name);
}

/* The host moves the first line's places for the next. A sanitizer sees it if that overflows. */
START_TEST(lines_of_positions_may_lie_very_far_apart) {
    gpuc_node starts =
        gpuc_reshape(g, VECTOR(GPUC_INT64, 0x1p61, 1000, 990)->node, GPUC_SHAPE(3, 1));
    gpuc_node taken = gpuc_take(g, gpuc_iota(g, 1000), gpuc_add(g, starts, gpuc_iota(g, 5000)), 0,
                                GPUC_OR_FILL(gpuc_int(g, 1)));
    EXPECT_VALUES(gpuc_sum(g, taken, GPUC_AXES(1), false), GPUC_INT64, 5000, 5000, 9945 + 4990);
}

START_TEST(one_stray_position_fails_the_job) {
    enum { LENGTH = 1000 };
    array x = noise(GPUC_INT32, GPUC_SHAPE(5)), strays = stray_positions(index_types[_i]);
    for (int64_t i = 0; i < strays->size; i++) {
        number *at = TEST_NEW(number, LENGTH);
        at[i * (LENGTH - 1) / (strays->size - 1)] = strays->at[i].value;
        gpuc_node one_stray = input(strays->dtype, GPUC_SHAPE(LENGTH), at)->node;
        for (enum access access = 0; access < ACCESS_COUNT; access++)
            assert_bad_index(checked(access, x->node, one_stray), access);
    }
}

/* The daemon can work these out in advance, and must not then skip the check. */
START_TEST(a_range_that_runs_off_the_axis_fails_the_job) {
    gpuc_node x = noise(GPUC_INT32, GPUC_SHAPE(5))->node;
    assert_bad_index(checked(_i, x, flip(iota(6), 0)->node), _i);
}

START_TEST(a_bad_index_fails_only_its_job_and_dependants) {
    array x = noise(GPUC_INT32, GPUC_SHAPE(5));
    gpuc_future *jobs[12];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] =
            submit(g, checked(_i, x->node, VECTOR(GPUC_INT64, 0, i % 3 ? 4 : 5)->node), GPUC_KEEP);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        AUTO(gpuc_tensor_free) gpuc_tensor *result = future_tensor(jobs[i]);
        gpuc_node dependant = total(g, gpuc_from_tensor(g, result));
        if (i % 3)
            gpuc_buffer_free(read_node(g, dependant));
        else
            assert_bad_index(dependant, _i);
        ck_assert_int_eq(gpuc_wait(jobs[i]), i % 3 ? GPUC_OK : GPUC_BAD_INDEX);
        gpuc_future_free(jobs[i]);
    }
}

START_TEST(the_message_tells_which_node_had_the_bad_index) {
    gpuc_node x = noise(GPUC_INT64, GPUC_SHAPE(5))->node;
    const char *messages[2];
    for (int guilty = 0; guilty < 2; guilty++) {
        gpuc_node first = checked(TAKE_FROM, x, VECTOR(GPUC_INT64, guilty == 0 ? 9 : 0)->node);
        gpuc_node second = checked(TAKE_FROM, x, VECTOR(GPUC_INT64, guilty == 1 ? 9 : 0)->node);
        assert_bad_index(gpuc_add(g, first, second), TAKE_FROM);
        messages[guilty] = label_of("%s", gpuc_error());
    }
    ck_assert_str_ne(messages[0], messages[1]);
}

START_TEST(an_empty_axis_has_no_positions) {
    poison_memory();
    array empty = noise(GPUC_FLOAT32, GPUC_SHAPE(0)), x = noise(GPUC_FLOAT32, GPUC_SHAPE(3));
    array none = random_indices(GPUC_INT64, GPUC_SHAPE(0), 1, 0),
          some = VECTOR(GPUC_INT64, 0, -1, 1);
    EXPECT(take(empty, none, 0, NULL), take(empty, some, 0, constant(GPUC_FLOAT32, 7)),
           scatter(PUT, empty, some, x, 0, GPUC_OR_DROP),
           scatter(ADD, empty, some, x, 0, GPUC_OR_DROP),
           scatter(PUT, x, none, empty, 0, GPUC_OR_FAIL),
           scatter(ADD, x, none, empty, 0, GPUC_OR_FAIL));
}

/* The call that builds the node may already say so. */
START_TEST(every_index_of_an_empty_axis_is_bad) {
    gpuc_node x = checked(_i, gpuc_iota(g, 0), VECTOR(GPUC_INT64, 0)->node);
    gpuc_buffer *result;
    ASSERT_FAILS(gpuc_read(g, x, &pinned, &result), GPUC_BAD_INDEX, ops[access_ops[_i]].name);
}

/* ---- Putting and adding ---- */

START_TEST(the_last_put_wins) {
    int64_t count = is_wrapped() ? 3000 : 100000;
    array at = random_indices(GPUC_INT32, GPUC_SHAPE(count), 37, 0);
    EXPECT(scatter(PUT, noise(GPUC_INT64, GPUC_SHAPE(37)), at, iota(count), 0, GPUC_OR_FAIL));
}

START_TEST(writes_go_along_any_axis_and_broadcast) {
    array x = whole_numbers(GPUC_INT32, GPUC_SHAPE(4, 5, 6));
    gpuc_shape shape = x->shape;
    shape.dims[_i] = 11;
    shape.dims[(_i + 1) % 3] = 1;
    array at = random_indices(GPUC_INT64, shape, x->shape.dims[_i], 0);
    array values = whole_numbers(GPUC_INT8, GPUC_SHAPE(shape.dims[2]));
    EXPECT(scatter(PUT_ALONG, x, at, values, _i, GPUC_OR_FAIL),
           scatter(ADD_ALONG, x, at, values, _i, GPUC_OR_FAIL), x);
}

START_TEST(values_of_this_type_are_added) {
    gpuc_dtype dtype = telling_types[_i];
    array at = random_indices(GPUC_INT32, GPUC_SHAPE(3000), 50, 0);
    gpuc_shape bins = GPUC_SHAPE(50);
    EXPECT(scatter(ADD, noise(dtype, bins), at, noise(dtype, at->shape), 0, GPUC_OR_FAIL));
    EXPECT(scatter(ADD, whole_numbers(dtype, bins), at, whole_numbers(dtype, at->shape), 0,
                   GPUC_OR_FAIL));
}

static const gpuc_dtype inexact_types[] = {GPUC_FLOAT32,  GPUC_COMPLEX64, GPUC_FLOAT64,
                                           GPUC_BFLOAT16, GPUC_FLOAT16,   GPUC_COMPLEX128};

/* From subnormal bins to nearly overflowing ones: each is as accurate as if it were alone. */
START_TEST(bins_differ_hugely_in_magnitude) {
    enum { BINS = 50, COUNT = 3000, HEADROOM = 10 };
    gpuc_dtype dtype = inexact_types[_i];
    int least = ilogbl(ulp(dtype, 0)), greatest = ilogbl(highest(dtype)) - HEADROOM;
    array digits = noise(dtype, GPUC_SHAPE(COUNT));
    number *at = TEST_NEW(number, COUNT), *values = TEST_NEW(number, COUNT);
    for (int i = 0; i < COUNT; i++) {
        at[i] = i % BINS;
        values[i] = digits->at[i].value * ldexpl(1, least + (greatest - least) * (i % BINS) / BINS);
    }
    EXPECT(scatter(ADD, input(dtype, GPUC_SHAPE(BINS), TEST_NEW(number, BINS)),
                   input(GPUC_INT32, digits->shape, at), input(dtype, digits->shape, values), 0,
                   GPUC_OR_FAIL));
}

START_TEST(special_values_stay_in_their_bins) {
    gpuc_dtype dtype = inexact_types[_i];
    real tiny = ulp(dtype, 0), top = highest(dtype);
    /* What a bin holds at first, and two values that are added to it. */
    const number bins[][3] = {
        {1, 2, 3},       {1, INFINITY, 2},          {1, -INFINITY, -INFINITY},
        {1, NAN, 2},     {1, INFINITY, -INFINITY},  {INFINITY, 1, 2},
        {NAN, 1, 2},     {-INFINITY, INFINITY, 1},  {tiny, tiny, 3 * tiny},
        {0, top, top},   {0, top / 2, top / 4},     {0, 0, 0},
        {0, -top, -top}, {1, number_of(2, NAN), 3}, {1, number_of(INFINITY, 2), 3 * I},
    };
    enum { BINS = COUNT_OF(bins) };
    number first[BINS], at[2 * BINS], added[2 * BINS];
    for (int i = 0; i < 2 * BINS; i++) {
        first[i % BINS] = bins[i % BINS][0];
        at[i] = i % BINS;
        added[i] = bins[i % BINS][1 + i / BINS];
    }
    gpuc_shape shape = GPUC_SHAPE(COUNT_OF(at));
    EXPECT(scatter(ADD, input(dtype, GPUC_SHAPE(BINS), first), input(GPUC_INT32, shape, at),
                   input(dtype, shape, added), 0, GPUC_OR_FAIL));
}

START_TEST(bins_that_nothing_is_added_to_are_unchanged) {
    array x = special_values(inexact_types[_i]);
    EXPECT(scatter(ADD, x, VECTOR(GPUC_INT32, 2, 2), VECTOR(x->dtype, 3, 4), 0, GPUC_OR_FAIL));
}

/* Many values contend for each bin. */
START_TEST(adding_gives_the_same_bits_every_time) {
    array at = random_indices(GPUC_INT32, GPUC_SHAPE(is_wrapped() ? 3000 : 200000), 3, 0);
    array sums = scatter(ADD, noise(inexact_types[_i], GPUC_SHAPE(3)), at,
                         noise(inexact_types[_i], at->shape), 0, GPUC_OR_FAIL);
    EXPECT(sums);
    expect_repeatable(sums->node, is_wrapped() ? 1 : 8);
}

/* ---- Writing through views ---- */

static array overwritten(array x, array view) {
    return assign(x, view, noise(x->dtype, view->shape));
}

START_TEST(writes_go_through_each_view) {
    array x = noise(GPUC_FLOAT32, GPUC_SHAPE(4, 5, 6));
    EXPECT(overwritten(x, slice(x, 2, RANGE(-2, 0, -2))), overwritten(x, pick(x, 1, -1)),
           overwritten(x, transpose(x)), overwritten(x, diagonal(x, 2)),
           overwritten(x, slice(x, 0, RANGE(2, 2, 1))), overwritten(x, x), x);
}

START_TEST(writes_go_through_stacked_views) {
    array x = noise(telling_types[_i], GPUC_SHAPE(6, 10, 4));
    array mixed = reshape(permute(x, GPUC_AXES(1, 2, 0)), GPUC_SHAPE(15, 16));
    array deep = diagonal(flip(slice(mixed, 1, RANGE(13, 1, -2)), 0), -3);
    array once = overwritten(x, deep);
    array element = pick(pick(pick(once, 0, 5), 0, 0), 0, 3);
    EXPECT(assign(once, element, constant(x->dtype, 1)));
}

START_TEST(writes_go_through_gathers) {
    array x = noise(GPUC_INT32, GPUC_SHAPE(6, 10));
    array rows = take(flip(x, 1), VECTOR(GPUC_INT64, 4, -1, 4), 0, NULL);
    EXPECT(overwritten(x, transpose(rows)),
           overwritten(x, slice_at(x, 1, constant(GPUC_INT64, 8), 3)));
}

START_TEST(a_write_through_a_bad_gather_fails_the_job) {
    gpuc_node x = noise(GPUC_INT32, GPUC_SHAPE(6, 10))->node;
    gpuc_node strays[] = {VECTOR(GPUC_INT64, 0, 10)->node, VECTOR(GPUC_INT64, -11, 0)->node};
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        /* Counted on into the next row, or back into the last, they would be within the base. */
        gpuc_node row = gpuc_index(g, x, &(gpuc_subscript){GPUC_AT, .start = 2}, 1);
        gpuc_node view = gpuc_take(g, row, strays[i], 0, GPUC_OR_FAIL);
        assert_bad_index(gpuc_assign(g, x, view, gpuc_int(g, 1)), PUT_INTO);
    }
}

START_TEST(views_that_repeat_an_element_cannot_be_written) {
    array x = noise(GPUC_INT32, GPUC_SHAPE(4));
    array view = _i == 0   ? broadcast(x, GPUC_SHAPE(2, 4))
                 : _i == 1 ? windows(x, 0, 2)
                           : pad(x, (gpuc_padding){GPUC_PAD_WRAP, .after = {1}}, pick(x, 0, 0));
    gpuc_assign(g, x->node, view->node, gpuc_int(g, 1));
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "assign");
}

START_TEST(a_write_reads_the_old_values) {
    array x = noise(GPUC_INT32, GPUC_SHAPE(3000));
    EXPECT(assign(x, slice(x, 0, RANGE(1, GPUC_NONE, 1)), slice(x, 0, RANGE(0, -1, 1))));
}

/* ---- Joining ---- */

START_TEST(parts_join_on_any_axis) {
    array parts[4];
    for (int i = 0; i < 4; i++) {
        gpuc_shape shape = GPUC_SHAPE(3, 4, 5);
        shape.dims[_i] = (int64_t[]){2, 0, 33, 1}[i];
        parts[i] = whole_numbers(GPUC_FLOAT32, shape);
    }
    array joined = CONCAT(_i, parts[0], parts[1], apply(OP_square, parts[2], NULL),
                          flip(parts[3], 2), parts[0]);
    EXPECT(joined, reduce(OP_sum, joined, GPUC_AXES(1), false), CONCAT(_i, parts[1], parts[1]));
}

START_TEST(parts_are_promoted_to_one_type) {
    array mixes[] = {
        CONCAT(0, special_values(GPUC_BOOL), special_values(GPUC_UINT8), special_values(GPUC_INT8)),
        CONCAT(0, noise(GPUC_FLOAT16, GPUC_SHAPE(3)), noise(GPUC_COMPLEX64, GPUC_SHAPE(0))),
        CONCAT(0, special_values(GPUC_INT64), special_values(GPUC_BFLOAT16)),
    };
    expect_all(mixes, COUNT_OF(mixes));
}

START_TEST(a_thousand_parts_keep_their_order) {
    array parts[1000];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = noise(GPUC_INT16, GPUC_SHAPE(2, is_thorough() ? random_below(5) : 3));
    EXPECT(concat(parts, is_wrapped() ? 100 : COUNT_OF(parts), 1));
}

void indexing_tests(TCase *tests) {
    int indices = is_thorough() ? COUNT_OF(index_types) : 2, axes = is_thorough() ? 3 : 1;
    int inexact = is_thorough() ? COUNT_OF(inexact_types) : 1;
    tcase_add_loop_test(tests, values_of_this_type_are_moved_unchanged, 0, telling_type_count());
    tcase_add_loop_test(tests, indices_of_any_shape_replace_an_axis, 0, is_thorough() ? 4 : 1);
    tcase_add_test(tests, positions_and_the_array_broadcast);
    tcase_add_test(tests, each_axis_takes_a_list);
    tcase_add_loop_test(tests, stray_positions_are_filled_or_dropped, 0, indices);
    tcase_add_test(tests, lines_of_positions_may_lie_very_far_apart);
    tcase_add_loop_test(tests, one_stray_position_fails_the_job, 0, indices);
    tcase_add_loop_test(tests, a_range_that_runs_off_the_axis_fails_the_job, 0, ACCESS_COUNT);
    tcase_add_loop_test(tests, a_bad_index_fails_only_its_job_and_dependants, 0, ACCESS_COUNT);
    tcase_add_test(tests, the_message_tells_which_node_had_the_bad_index);
    tcase_add_test(tests, an_empty_axis_has_no_positions);
    tcase_add_loop_test(tests, every_index_of_an_empty_axis_is_bad, 0, ACCESS_COUNT);
    tcase_add_test(tests, the_last_put_wins);
    tcase_add_loop_test(tests, writes_go_along_any_axis_and_broadcast, 0, axes);
    tcase_add_loop_test(tests, values_of_this_type_are_added, 0, telling_type_count());
    tcase_add_loop_test(tests, bins_differ_hugely_in_magnitude, 0, inexact);
    tcase_add_loop_test(tests, special_values_stay_in_their_bins, 0, inexact);
    tcase_add_loop_test(tests, bins_that_nothing_is_added_to_are_unchanged, 0, inexact);
    tcase_add_loop_test(tests, adding_gives_the_same_bits_every_time, 0, inexact);
    tcase_add_test(tests, writes_go_through_each_view);
    tcase_add_loop_test(tests, writes_go_through_stacked_views, 0,
                        is_thorough() ? GPUC_DTYPE_COUNT : 1);
    tcase_add_test(tests, writes_go_through_gathers);
    tcase_add_test(tests, a_write_through_a_bad_gather_fails_the_job);
    tcase_add_loop_test(tests, views_that_repeat_an_element_cannot_be_written, 0, 3);
    tcase_add_test(tests, a_write_reads_the_old_values);
    tcase_add_loop_test(tests, parts_join_on_any_axis, 0, axes);
    tcase_add_test(tests, parts_are_promoted_to_one_type);
    tcase_add_test(tests, a_thousand_parts_keep_their_order);
}
