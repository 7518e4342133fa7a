/* A builder that takes a list and its length refuses a list that is NULL. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define ASSERT_REFUSED(call, name)                                                                 \
    do {                                                                                           \
        new_graph();                                                                               \
        call;                                                                                      \
        ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, name, "NULL");                            \
    } while (0)

START_TEST(lists_to_read) {
    ASSERT_REFUSED(gpuc_concat(g, NULL, 2, 0), "concat");
    ASSERT_REFUSED(gpuc_concat(g, NULL, 2, GPUC_NONE), "concat");
    ASSERT_REFUSED(gpuc_stack(g, NULL, 2, 0), "stack");
    ASSERT_REFUSED(gpuc_meshgrid(g, NULL, 1, false, &(gpuc_node){0}), "meshgrid");
    ASSERT_REFUSED(gpuc_index(g, gpuc_iota(g, 2), NULL, 1), "index");
    ASSERT_REFUSED(gpuc_take_axes(g, gpuc_iota(g, 2), NULL, 1, GPUC_OR_FAIL), "take_axes");
    ASSERT_REFUSED(gpuc_dynamic_slice(g, gpuc_iota(g, 2), NULL, GPUC_SHAPE(1)), "dynamic_slice");
    ASSERT_REFUSED(gpuc_call(g, "exp", NULL, 1), "exp");
    ck_assert(!gpuc_in_bounds(&GPUC_SHAPE(2), NULL));
}

START_TEST(lists_to_fill) {
    ASSERT_REFUSED(gpuc_unstack(g, gpuc_iota(g, 2), 0, NULL, 2), "unstack");
    ASSERT_REFUSED(gpuc_meshgrid(g, (gpuc_node[]){gpuc_iota(g, 2)}, 1, false, NULL), "meshgrid");
    ASSERT_REFUSED(gpuc_broadcast_arrays(g, NULL, 2), "broadcast_arrays");
}

START_TEST(an_empty_list_may_be_null) {
    gpuc_node x = gpuc_take_axes(g, gpuc_index(g, gpuc_int(g, 1), NULL, 0), NULL, 0, GPUC_OR_FAIL);
    gpuc_dynamic_slice(g, x, NULL, GPUC_NO_AXES);
    gpuc_broadcast_arrays(g, NULL, 0);
    ASSERT_OK(gpuc_graph_status(g));
    ck_assert(gpuc_in_bounds(&GPUC_NO_AXES, NULL));
}

START_TEST(answers_need_a_place) {
    gpuc_node x = gpuc_iota(g, 2);
    ASSERT_FAILS(gpuc_node_type(g, x, NULL), GPUC_INVALID, "type is NULL");
    ASSERT_FAILS(gpuc_node_outline(g, x, NULL), GPUC_INVALID, "type is NULL");
    ASSERT_FAILS(gpuc_type_bytes(&(gpuc_type){0}, NULL), GPUC_INVALID, "bytes is NULL");
    ASSERT_FAILS(gpuc_type_bytes(NULL, &(size_t){0}), GPUC_INVALID, "type is NULL");
    ASSERT_REFUSED(gpuc_nonzero(g, gpuc_iota(g, 2), NULL), "nonzero");
}

void null_lists_tests(TCase *tests) {
    tcase_add_test(tests, answers_need_a_place);
    tcase_add_test(tests, lists_to_read);
    tcase_add_test(tests, lists_to_fill);
    tcase_add_test(tests, an_empty_list_may_be_null);
}
