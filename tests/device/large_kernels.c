/* What only kernels that fill a device are given: shifted vectors, tiles, axes and reductions that
 * are written out, and rows that several groups share. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define FROM(start) RANGE(start, GPUC_NONE, 1)

/* A length at which the other axes make a kernel large for a GPU. A simulator has one unit, and the
 * host few. */
static int64_t large(int64_t length) {
    return is_wrapped() && !on_cuda() ? length / 64 | 1 : on_host() ? length / 8 | 1 : length;
}

static array add(array a, array b) {
    return apply(OP_add, a, b);
}

static array sum_along(array x, int axis, bool keepdims) {
    return reduce(OP_sum, x, GPUC_AXES(axis), keepdims);
}

static const gpuc_dtype sizes[] = {GPUC_UINT8, GPUC_FLOAT32,   GPUC_FLOAT16,
                                   GPUC_INT64, GPUC_COMPLEX64, GPUC_COMPLEX128};

static int size_count(void) {
    return is_thorough() || on_cuda() ? COUNT_OF(sizes) : 2;
}

START_TEST(offsets_flips_and_steps_of_any_length) {
    poison_memory();
    for (int64_t length = large(40001); length <= large(40001) + 17; length += 6) {
        array x = whole_numbers(sizes[_i], GPUC_SHAPE(2 * length + 3));
        array shifted =
            add(slice(x, 0, RANGE(1, length + 1, 1)), slice(x, 0, RANGE(2, length + 2, 1)));
        array last = slice(x, 0, FROM(length + 3));
        EXPECT(add(add(shifted, last), add(flip(slice(x, 0, RANGE(0, length, 1)), 0),
                                           slice(x, 0, RANGE(3, GPUC_NONE, 2)))));
    }
}

START_TEST(transposes) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(1, large(1028), 140), GPUC_SHAPE(3, large(751), 67),
                                 GPUC_SHAPE(2, large(12001), 6)};
    for (size_t i = 0; i < (is_thorough() || on_cuda() ? COUNT_OF(shapes) : 2); i++) {
        array a = whole_numbers(sizes[_i], shapes[i]), b = whole_numbers(sizes[_i], shapes[i]);
        array turned = transpose(a);
        EXPECT(add(add(turned, flip(transpose(b), 1)), whole_numbers(sizes[_i], turned->shape)));
    }
}

static array inside(array x, int down, int right) {
    const int64_t *last = &x->shape.dims[x->shape.rank - 1];
    return slice(slice(x, x->shape.rank - 2, RANGE(1 + down, last[-1] - 1 + down, 1)),
                 x->shape.rank - 1, RANGE(1 + right, *last - 1 + right, 1));
}

START_TEST(stencils) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(large(601), 272), GPUC_SHAPE(3, large(701), 77)};
    poison_memory();
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        array x = whole_numbers(sizes[_i], shapes[i]);
        EXPECT(add(add(add(inside(x, -1, 0), inside(x, 1, 0)), inside(x, 0, 0)),
                   add(inside(x, 0, -1), inside(x, 0, 1))));
    }
}

START_TEST(channels) {
    gpuc_dtype dtype = sizes[_i];
    array image = whole_numbers(dtype, GPUC_SHAPE(large(48003), 3));
    array shifted = add(image, whole_numbers(dtype, GPUC_SHAPE(3)));
    array exact = cast(image, dtypes[dtype].kind == KIND_COMPLEX ? dtype : GPUC_FLOAT32);
    EXPECT(shifted);
    EXPECT(transpose(shifted));
    EXPECT(add(exact, sum_along(exact, 1, true)));
    EXPECT(sum_along(exact, 0, false));
}

START_TEST(broadcasts_over_odd_axes) {
    gpuc_dtype dtype = sizes[_i];
    array x = whole_numbers(dtype, GPUC_SHAPE(large(131), 9, 37));
    poison_memory();
    EXPECT(add(add(x, whole_numbers(dtype, GPUC_SHAPE(9, 1))),
               flip(whole_numbers(dtype, GPUC_SHAPE(37)), 0)));
}

START_TEST(lookups_beside_a_ragged_end) {
    array table = noise(GPUC_FLOAT32, GPUC_SHAPE(1000));
    array indices = random_indices(GPUC_INT16, GPUC_SHAPE(large(40003)), 1000, 0);
    number *values = TEST_NEW(number, indices->size + 1);
    for (int64_t i = 0; i < indices->size; i++)
        values[i] = indices->at[i].value;
    values[indices->size] = 30000; /* is read with the last lanes, and must not be looked up */
    array padded = input(GPUC_INT16, GPUC_SHAPE(indices->size + 1), values);
    array used = slice(padded, 0, RANGE(0, -1, 1));
    EXPECT(take(table, used, 0, NULL));
    EXPECT(reduce(OP_max, used, GPUC_AXES(0), false));
}

/* Of every size that a float32 can have, with the special values first. */
static array any_floats(gpuc_shape shape) {
    array digits = noise(GPUC_FLOAT32, shape), special = special_values(GPUC_FLOAT32);
    number *values = TEST_NEW(number, digits->size);
    int64_t length = shape.dims[1] > 1 ? shape.dims[1] : digits->size;
    for (int64_t i = 0; i < digits->size; i++)
        values[i] = i % length < special->size
                        ? special->at[i % length].value
                        : ldexpl(creall(digits->at[i].value), (int)random_below(280) - 152);
    return input(GPUC_FLOAT32, shape, values);
}

/* The maximum gives the kernel rows, each of which has one divisor. */
START_TEST(quotients_by_a_shared_divisor_are_exact) {
    gpuc_shape shape = GPUC_SHAPE(large(2201), 256), column = GPUC_SHAPE(shape.dims[0], 1);
    array divisors = reduce(OP_max, broadcast(any_floats(column), shape), GPUC_AXES(1), true);
    EXPECT(apply(OP_divide, any_floats(shape), divisors));
}

/* Of every size, with the special values first. */
static array any_integers(gpuc_dtype dtype, gpuc_shape shape) {
    array digits = noise(dtype, shape), special = special_values(dtype);
    number *values = TEST_NEW(number, digits->size);
    int64_t length = shape.dims[1] > 1 ? shape.dims[1] : digits->size;
    int bits = 8 * (int)dtypes[dtype].size;
    for (int64_t i = 0; i < digits->size; i++)
        values[i] = i % length < special->size
                        ? special->at[i % length].value
                        : truncl(ldexpl(creall(digits->at[i].value), -(int)random_below(bits)));
    return input(dtype, shape, values);
}

START_TEST(so_are_those_of_integers) {
    const gpuc_dtype types[] = {GPUC_INT64, GPUC_UINT64, GPUC_INT32, GPUC_UINT32,
                                GPUC_INT16, GPUC_UINT16, GPUC_INT8,  GPUC_UINT8};
    gpuc_shape shape = GPUC_SHAPE(large(2201), 256), column = GPUC_SHAPE(shape.dims[0], 1);
    array x = any_integers(types[_i], shape);
    array divisors =
        reduce(OP_max, broadcast(any_integers(types[_i], column), shape), GPUC_AXES(1), true);
    EXPECT(apply(OP_floor_divide, x, divisors));
    EXPECT(apply(OP_remainder, x, divisors));
}

START_TEST(cropped_bytes) {
    array x = noise(GPUC_UINT8, GPUC_SHAPE(large(4001), 141));
    poison_memory();
    EXPECT(cast(slice(x, 1, RANGE(9, -5, 1)), GPUC_FLOAT16));
    EXPECT(add(flip(slice(x, 1, FROM(2)), 1), slice(x, 1, RANGE(0, -2, 1))));
}

START_TEST(gathers_of_rows_and_of_few_elements) {
    array table = whole_numbers(GPUC_FLOAT16, GPUC_SHAPE(500, 72));
    array bags =
        take(table, random_indices(GPUC_INT32, GPUC_SHAPE(large(601), 5), 500, 0), 0, NULL);
    EXPECT(sum_along(bags, 1, false));

    array x = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(33, 100));
    array below = apply(OP_subtract, x, reduce(OP_max, x, GPUC_AXES(1), true));
    array labels = random_indices(GPUC_INT64, GPUC_SHAPE(33, 1), 100, 0);
    EXPECT(add(sum_along(below, 1, true), take_along(below, labels, 1, NULL)));
}

/* Though what it gathers from is never made, or is the same all along the axis. */
START_TEST(a_gather_of_few_elements_checks_them) {
    array x = broadcast(noise(GPUC_FLOAT32, GPUC_SHAPE(2, _i ? 1 : 100)), GPUC_SHAPE(2, 100));
    gpuc_node labels = reshape(VECTOR(GPUC_INT64, 3, 100), GPUC_SHAPE(2, 1))->node;
    gpuc_node taken =
        gpuc_take_along_axis(g, gpuc_negative(g, x->node), labels, 1, (gpuc_bounds){0});
    gpuc_buffer *result = NULL;
    ASSERT_FAILS(gpuc_read(g, taken, &pinned, &result), GPUC_BAD_INDEX, "out of range");
}

/* The last group has threads beyond the last row, whose reductions give no position at all. */
START_TEST(lookups_at_a_reduced_position) {
    array table = noise(GPUC_FLOAT32, GPUC_SHAPE(50));
    array indices = random_indices(GPUC_INT64, GPUC_SHAPE(37, 41), 50, 0);
    EXPECT(take(table, reduce(OP_max, indices, GPUC_AXES(_i), false), 0, NULL));
    EXPECT(take(table, reduce(OP_argmin, indices, GPUC_AXES(_i), false), 0, NULL));
}

START_TEST(transposes_to_a_narrow_type) {
    gpuc_shape shape = GPUC_SHAPE(large(1040) / 16 * 16 + 16, 141);
    array a = noise(GPUC_FLOAT64, shape), b = noise(GPUC_FLOAT64, shape);
    EXPECT(apply(OP_less, transpose(a), transpose(b)));
}

/* Each row is shorter than a vector, whose last lanes would come before the array. */
START_TEST(short_flipped_rows) {
    array x = noise(GPUC_UINT8, GPUC_SHAPE(large(48003), 16));
    EXPECT(reduce(OP_max, flip(slice(x, 1, RANGE(0, 13, 1)), 1), GPUC_AXES(0), false));
}

START_TEST(pooling) {
    array x = noise(GPUC_FLOAT32, GPUC_SHAPE(large(601), 2, 60, 2));
    EXPECT(reduce(OP_max, x, GPUC_AXES(1, 3), false));
    EXPECT(reduce(OP_max, noise(GPUC_UINT8, GPUC_SHAPE(large(601), 3, 61, 4)), GPUC_AXES(1, 3),
                  false));
    array image = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(large(603), 250));
    EXPECT(reduce(OP_sum, windows(windows(image, 0, 3), 1, 3), GPUC_AXES(2, 3), false));
}

static array differences(int64_t rows, int64_t columns, int64_t length) {
    return apply(OP_subtract, whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(rows, 1, length)),
                 whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(1, columns, length)));
}

START_TEST(distances_between_pairs) {
    const int64_t lengths[] = {7, 16, 33};
    array d = differences(large(2100) / 4 * 4, 66, lengths[_i]);
    array distances = sum_along(apply(OP_multiply, d, d), 2, false);
    EXPECT(distances);
    EXPECT(reduce(OP_argmin, distances, GPUC_AXES(1), false));
}

START_TEST(forces_between_pairs) {
    array d = differences(large(1031), 45, 3);
    array strength = apply(OP_abs, sum_along(apply(OP_multiply, d, d), 2, true), NULL);
    EXPECT(sum_along(apply(OP_multiply, d, apply(OP_sign, strength, NULL)), 1, false));
}

START_TEST(several_results_of_one_pass) {
    array x = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(large(2101), 66));
    array squares = apply(OP_square, x, NULL);
    EXPECT(sum_along(x, _i, false), sum_along(squares, _i, false),
           reduce(OP_argmax, x, GPUC_AXES(_i), false), apply(OP_abs, x, NULL),
           apply(OP_negative, x, NULL));
}

START_TEST(parts_of_a_join_in_one_kernel) {
    array x = whole_numbers(sizes[_i], GPUC_SHAPE(large(40003), 3));
    array first = slice(x, 1, RANGE(0, 1, 1)), last = slice(x, 1, FROM(2)), both = add(first, last);
    poison_memory();
    EXPECT(CONCAT(1, both, last, first));
    EXPECT(cast(CONCAT(1, both, x), GPUC_BOOL));
    EXPECT(apply(OP_multiply, slice(x, 0, RANGE(0, 1, 1)), add(CONCAT(1, both, last, first), x)));
    EXPECT(CONCAT(1, x, both, first, last, both, both));
}

START_TEST(work_around_a_scan) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(large(5003), 253), GPUC_SHAPE(large(1031), 1024),
                                 GPUC_SHAPE(3, 1000), GPUC_SHAPE(large(40003), 37)};
    array x = whole_numbers(_i % 2 ? GPUC_INT64 : GPUC_FLOAT32, shapes[_i]);
    array below = apply(OP_subtract, x, reduce(OP_max, x, GPUC_AXES(1), true));
    array before = apply(OP_subtract, scan(OP_add, x, 1), x);
    EXPECT(before);
    EXPECT(reduce(OP_min, before, GPUC_AXES(1), false));
    array running = scan(OP_add, below, 1);
    EXPECT(add(running, sum_along(running, 1, true)));
}

START_TEST(long_rows_gone_over_twice) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(3, 9000), GPUC_SHAPE(2, 50257), GPUC_SHAPE(17, 131072),
                                 GPUC_SHAPE(17, 70001)};
    array x = whole_numbers(_i % 2 ? GPUC_FLOAT64 : GPUC_FLOAT32, shapes[_i]);
    array below = apply(OP_subtract, x, reduce(OP_max, x, GPUC_AXES(1), true));
    EXPECT(add(below, sum_along(below, 1, true)));
}

/* Enough parts for a second level of their totals. */
START_TEST(long_scans) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(3, 20011), GPUC_SHAPE(1, 1200001)};
    array x = whole_numbers(_i ? GPUC_INT64 : GPUC_COMPLEX128, shapes[_i]);
    poison_memory();
    EXPECT(scan(OP_add, x, 1));
    EXPECT(scan(OP_add, flip(x, 1), 1));
}

void large_kernels_tests(TCase *tests) {
    bool is_slow = is_wrapped() && !on_cuda();
    tcase_add_loop_test(tests, offsets_flips_and_steps_of_any_length, 0, size_count());
    tcase_add_loop_test(tests, transposes, 0, size_count());
    tcase_add_loop_test(tests, stencils, 0, size_count());
    tcase_add_loop_test(tests, channels, 0, size_count());
    tcase_add_loop_test(tests, broadcasts_over_odd_axes, 0, size_count());
    tcase_add_test(tests, lookups_beside_a_ragged_end);
    tcase_add_test(tests, quotients_by_a_shared_divisor_are_exact);
    tcase_add_loop_test(tests, so_are_those_of_integers, 0, on_cuda() ? 8 : 0);
    tcase_add_test(tests, cropped_bytes);
    tcase_add_test(tests, gathers_of_rows_and_of_few_elements);
    tcase_add_loop_test(tests, a_gather_of_few_elements_checks_them, 0, 2);
    tcase_add_loop_test(tests, lookups_at_a_reduced_position, 0, 2);
    tcase_add_test(tests, transposes_to_a_narrow_type);
    tcase_add_test(tests, short_flipped_rows);
    tcase_add_test(tests, pooling);
    tcase_add_loop_test(tests, distances_between_pairs, 0, 3);
    tcase_add_test(tests, forces_between_pairs);
    tcase_add_loop_test(tests, several_results_of_one_pass, 0, 2);
    tcase_add_loop_test(tests, parts_of_a_join_in_one_kernel, 0, size_count());
    tcase_add_loop_test(tests, work_around_a_scan, 0, is_thorough() || on_cuda() ? 4 : 1);
    tcase_add_loop_test(tests, long_rows_gone_over_twice, 0, on_cuda() ? 4 : is_slow ? 0 : 1);
    tcase_add_loop_test(tests, long_scans, 0, on_cuda() ? 2 : 0);
}
