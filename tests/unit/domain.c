#include "proto/domain.h"
#include "tests/unit/unit.h"

static int64_t source_position(const struct layout *layout, int64_t position) {
    int64_t source = layout->offset;
    for (int axis = layout->shape.rank; axis-- > 0; position /= layout->shape.dims[axis])
        source += position % layout->shape.dims[axis] * layout->strides[axis];
    return source;
}

/* Any view that stays within `size` elements: overlapping, reversed or repeating. */
static struct layout random_layout(unsigned *seed, int64_t size) {
    for (;;) {
        struct layout layout = {.shape.rank = rand_r(seed) % 4};
        int64_t reach = 0;
        for (int axis = 0; axis < layout.shape.rank; axis++) {
            layout.shape.dims[axis] = 1 + rand_r(seed) % 6;
            layout.strides[axis] = rand_r(seed) % 13 - 4;
            int64_t travel = layout.strides[axis] * (layout.shape.dims[axis] - 1);
            layout.offset -= min64(travel, 0);
            reach += llabs(travel);
        }
        if (reach < size) {
            layout.offset += rand_r(seed) % (size - reach);
            return layout_simplify(&layout);
        }
    }
}

START_TEST(a_composed_view_reads_what_the_two_did) {
    unsigned seed = 1;
    int composed = 0, wrong = 0;
    for (int round = 0; round < 200000; round++) {
        struct layout inner = random_layout(&seed, 1000), both;
        struct layout outer = random_layout(&seed, shape_size(&inner.shape));
        if (!layout_compose(&outer, &inner, &both))
            continue;
        composed++;
        wrong += shape_size(&both.shape) != shape_size(&outer.shape);
        for (int64_t i = 0; i < shape_size(&outer.shape); i++)
            wrong +=
                source_position(&both, i) != source_position(&inner, source_position(&outer, i));
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_gt(composed, 100000);
}

START_TEST(a_flat_loop_splits_at_the_axes_of_a_transpose) {
    struct layout every_other = {{1, {6}}, {2}, 0}, transposed = {{2, {3, 4}}, {1, 3}, 0}, both;
    ck_assert(layout_compose(&every_other, &transposed, &both));
    ck_assert(shape_equal(&both.shape, &(gpuc_shape){2, {3, 2}}));
    ck_assert(both.strides[0] == 1 && both.strides[1] == 6);

    struct layout first_five = {{1, {5}}, {1}, 0};
    ck_assert(!layout_compose(&first_five, &transposed, &both));
}

TCase *domain_tests(void) {
    TCase *tests = tcase_create("domain");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, a_composed_view_reads_what_the_two_did);
    tcase_add_test(tests, a_flat_loop_splits_at_the_axes_of_a_transpose);
    return tests;
}
