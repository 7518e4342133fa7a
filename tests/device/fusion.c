/* What the compiler makes of a graph, as gpuc_explain tells it. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define LENGTH ((int64_t)1 << 24)

/* An input that is never touched, and so takes no real memory. */
static gpuc_node blank(gpuc_shape shape) {
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_FLOAT32, shape, &buffer));
    return gpuc_from_buffer(g, buffer);
}

/* The steps' kinds in order, such as "matmul row". */
static const char *kinds_of(json_t *plan) {
    const char *kinds = "";
    json_t *steps = report_at(plan, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        kinds =
            label_of("%s%s%s", kinds, i ? " " : "", report_text(json_array_get(steps, i), "kind"));
    return kinds;
}

static int uses_of(json_t *plan, const char *op) {
    int uses = 0;
    json_t *steps = report_at(plan, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *names = json_object_get(json_array_get(steps, i), "ops");
        for (size_t j = 0; j < json_array_size(names); j++)
            uses += strcmp(json_string_value(json_array_get(names, j)), op) == 0;
    }
    return uses;
}

static void assert_one_kernel(gpuc_node x, const char *kind) {
    AUTO(json_decref) json_t *plan = explain(x);
    ck_assert_str_eq(kinds_of(plan), kind);
    ck_assert_int_eq(report_number(plan, "scratch_bytes"), 0);
}

START_TEST(scaled_sum_is_one_kernel) {
    gpuc_node a = blank(GPUC_SHAPE(LENGTH)), b = blank(GPUC_SHAPE(LENGTH));
    assert_one_kernel(gpuc_add(g, gpuc_multiply(g, gpuc_float(g, 2.5), a), b), "map");
}

START_TEST(sum_of_squared_differences_is_one_pass_and_a_combining_step) {
    gpuc_node difference = gpuc_subtract(g, blank(GPUC_SHAPE(LENGTH)), blank(GPUC_SHAPE(LENGTH)));
    gpuc_node sum = total(g, gpuc_multiply(g, difference, difference));
    AUTO(json_decref) json_t *plan = explain(sum);
    ck_assert_uint_eq(json_array_size(report_at(plan, "steps")), 2);
    ck_assert_int_eq(report_number(plan, "steps.0.length"), LENGTH);
    ck_assert_uint_eq(json_array_size(report_at(plan, "steps.0.reads")), 2);
    ck_assert_int_eq(report_number(plan, "steps.1.length"), report_number(plan, "steps.0.splits"));
    ck_assert_int_lt(report_number(plan, "scratch_bytes"), LENGTH / 100);
}

START_TEST(softmax_is_one_kernel) {
    assert_one_kernel(gpuc_softmax(g, blank(GPUC_SHAPE(16384, 4096)), GPUC_AXES(-1)), "row");
}

START_TEST(layer_norm_is_one_kernel) {
    gpuc_node x = blank(GPUC_SHAPE(4096, 768));
    gpuc_node centred = gpuc_subtract(g, x, gpuc_mean(g, x, GPUC_AXES(-1), true));
    gpuc_node normal = gpuc_divide(g, centred, gpuc_std(g, x, GPUC_AXES(-1), 0, true));
    assert_one_kernel(gpuc_multiply(g, normal, blank(GPUC_SHAPE(768))), "row");
}

START_TEST(pairs_of_points_are_never_stored) {
    gpuc_node d = gpuc_subtract(g, blank(GPUC_SHAPE(1 << 20, 1, 16)), blank(GPUC_SHAPE(64, 16)));
    gpuc_node distances = gpuc_sum(g, gpuc_multiply(g, d, d), GPUC_AXES(-1), false);
    assert_one_kernel(gpuc_argmin(g, distances, GPUC_AXES(1), false), "column");
}

START_TEST(a_transpose_and_a_stencil_are_tiles) {
    gpuc_node x = blank(GPUC_SHAPE(2048, 2048));
    gpuc_node windows = gpuc_sliding_window_view(g, x, GPUC_SHAPE(3, 3), GPUC_AXES(0, 1));
    assert_one_kernel(gpuc_add(g, gpuc_matrix_transpose(g, x), x), on_host() ? "map" : "tile");
    assert_one_kernel(gpuc_sum(g, windows, GPUC_AXES(2, 3), false), on_host() ? "map" : "tile");
}

START_TEST(several_reductions_share_one_pass) {
    gpuc_node x = blank(GPUC_SHAPE(16384, 1024));
    gpuc_output outputs[] = {{gpuc_mean(g, x, GPUC_AXES(1), false), GPUC_KEEP},
                             {gpuc_max(g, x, GPUC_AXES(1), false), GPUC_KEEP}};
    AUTO(free) char *text = NULL;
    ASSERT_OK(gpuc_explain(g, outputs, COUNT_OF(outputs), &pinned, &text));
    AUTO(json_decref) json_t *plan = json_loads(text, 0, NULL);
    ck_assert_str_eq(kinds_of(plan), "row");
}

START_TEST(a_narrowed_join_is_written_once) {
    gpuc_node x = blank(GPUC_SHAPE(4096, 256));
    gpuc_node parts[] = {gpuc_abs(g, x), gpuc_negative(g, x)};
    assert_one_kernel(gpuc_astype(g, gpuc_concat(g, parts, 2, 1), GPUC_FLOAT16), "map");
}

START_TEST(so_is_one_that_more_work_follows) {
    gpuc_node x = blank(GPUC_SHAPE(4096, 256));
    gpuc_node parts[] = {gpuc_abs(g, x), gpuc_negative(g, x)};
    gpuc_node joined = gpuc_reshape(g, gpuc_concat(g, parts, 2, 1), GPUC_SHAPE(64, 64, 512));
    assert_one_kernel(gpuc_tanh(g, gpuc_add(g, joined, blank(GPUC_SHAPE(64, 1, 512)))), "map");
}

START_TEST(a_scan_is_one_kernel_with_the_work_after_it) {
    gpuc_node paths = gpuc_exp(g, gpuc_cumulative_sum(g, blank(GPUC_SHAPE(4096, 253)), 1, false));
    assert_one_kernel(paths, "row");
    if (!on_host())
        assert_one_kernel(gpuc_sum(g, paths, GPUC_AXES(1), false), "row");
}

START_TEST(a_slow_function_of_a_small_array_is_not_repeated) {
    gpuc_node y =
        gpuc_multiply(g, blank(GPUC_SHAPE(16384, 1024)), gpuc_cos(g, blank(GPUC_SHAPE(1024))));
    AUTO(json_decref) json_t *plan = explain(y);
    ck_assert_str_eq(kinds_of(plan), "map map");
    ck_assert_int_eq(report_number(plan, "steps.0.length"), 1024);
}

START_TEST(views_are_not_copied) {
    gpuc_node x = gpuc_reshape(g, blank(GPUC_SHAPE(512, 1024)), GPUC_SHAPE(512, 32, 32));
    gpuc_node turned = gpuc_flip(g, gpuc_permute_dims(g, x, GPUC_AXES(2, 0, 1)), GPUC_AXES(1));
    gpuc_node part = gpuc_index(
        g, turned, &(gpuc_subscript){GPUC_RANGE, .start = 1, .stop = GPUC_NONE, .step = 3}, 1);
    gpuc_node bias = gpuc_broadcast_to(g, blank(GPUC_SHAPE(32)), GPUC_SHAPE(512, 32));
    assert_one_kernel(gpuc_add(g, part, bias), "map");
}

START_TEST(a_library_reads_a_transpose_in_place) {
    gpuc_node x = blank(GPUC_SHAPE(512, 256));
    gpuc_node y = gpuc_softmax(g, gpuc_matmul(g, x, gpuc_matrix_transpose(g, x)), GPUC_AXES(-1));
    AUTO(json_decref) json_t *plan = explain(y);
    ck_assert_str_eq(kinds_of(plan), "matmul row");
    ck_assert_int_eq(report_number(plan, "steps.0.k"), 256);
}

START_TEST(each_layer_on_a_vector_is_one_kernel) {
    gpuc_node x = blank(GPUC_SHAPE(1, 512));
    for (int layer = 0; layer < 2; layer++) {
        x = gpuc_matmul(g, x, blank(GPUC_SHAPE(512, 512)));
        x = gpuc_relu(g, gpuc_add(g, x, blank(GPUC_SHAPE(512))));
    }
    x = gpuc_add(g, gpuc_matmul(g, x, blank(GPUC_SHAPE(512, 16))), blank(GPUC_SHAPE(16)));
    AUTO(json_decref) json_t *plan = explain(gpuc_softmax(g, x, GPUC_AXES(-1)));
    ck_assert_str_eq(kinds_of(plan), "skinny skinny skinny row");
}

static gpuc_node dense(gpuc_node x) {
    gpuc_node product = gpuc_matmul(g, x, gpuc_matrix_transpose(g, blank(GPUC_SHAPE(128, 128))));
    return gpuc_add(g, product, blank(GPUC_SHAPE(128)));
}

static gpuc_node heads_of(gpuc_node x) {
    return gpuc_permute_dims(g, gpuc_reshape(g, dense(x), GPUC_SHAPE(24, 4, 32)),
                             GPUC_AXES(1, 0, 2));
}

START_TEST(attention_is_one_kernel_between_its_layers) {
    gpuc_node x = blank(GPUC_SHAPE(24, 128)), queries = heads_of(x), keys = heads_of(x);
    gpuc_node scores = gpuc_matmul(g, queries, gpuc_matrix_transpose(g, keys));
    scores = gpuc_add(g, gpuc_multiply(g, scores, gpuc_float(g, 0.25)), blank(GPUC_SHAPE(24)));
    gpuc_node mixed = gpuc_matmul(g, gpuc_softmax(g, scores, GPUC_AXES(-1)), heads_of(x));
    mixed = gpuc_reshape(g, gpuc_permute_dims(g, mixed, GPUC_AXES(1, 0, 2)), GPUC_SHAPE(24, 128));
    AUTO(json_decref) json_t *plan = explain(dense(mixed));
    ck_assert_str_eq(kinds_of(plan), "skinny skinny skinny band skinny");
}

START_TEST(the_best_matches_are_found_without_a_sort) {
    gpuc_node scores = gpuc_matmul(g, blank(GPUC_SHAPE(100000, 64)), blank(GPUC_SHAPE(64)));
    AUTO(json_decref) json_t *plan = explain(gpuc_top_k(g, scores, 10, -1, true).indices);
    ck_assert_str_eq(kinds_of(plan), "skinny row select select");
}

START_TEST(common_subexpressions_are_computed_once) {
    gpuc_node x = blank(GPUC_SHAPE(300, 300));
    gpuc_node y = gpuc_add(g, gpuc_exp(g, gpuc_matmul(g, x, x)), gpuc_exp(g, gpuc_matmul(g, x, x)));
    AUTO(json_decref) json_t *plan = explain(y);
    ck_assert_str_eq(kinds_of(plan), "matmul map");
    ck_assert_int_eq(uses_of(plan, "exp"), 1);
}

START_TEST(dead_code_is_dropped) {
    gpuc_node x = blank(GPUC_SHAPE(300, 300));
    gpuc_sin(g, gpuc_matmul(g, x, blank(GPUC_SHAPE(300, 300))));
    gpuc_node y = gpuc_exp(g, x);
    AUTO(json_decref) json_t *plan = explain(y);
    ck_assert_str_eq(kinds_of(plan), "map");
    ck_assert_uint_eq(json_array_size(report_at(plan, "buffers")), 2);
}

static int64_t scratch_of_layers(int layers) {
    gpuc_node w = blank(GPUC_SHAPE(512, 512)), x = w;
    for (int i = 0; i < layers; i++)
        x = gpuc_tanh(g, gpuc_matmul(g, x, w));
    AUTO(json_decref) json_t *plan = explain(x);
    return report_number(plan, "scratch_bytes");
}

START_TEST(scratch_is_reused) {
    ck_assert_int_gt(scratch_of_layers(3), 0);
    ck_assert_int_eq(scratch_of_layers(20), scratch_of_layers(3));
}

START_TEST(explaining_runs_nothing) {
    gpuc_node y = gpuc_erf(g, blank(GPUC_SHAPE(77, 3)));
    int64_t launches = device_counter(client, pinned.device, "launches");
    AUTO(json_decref) json_t *plan = explain(y);
    ck_assert_int_eq(device_counter(client, pinned.device, "launches"), launches);
    ck_assert_str_eq(report_text(plan, "device"), pinned.device);
    ck_assert_str_eq(report_text(plan, "placement"), "requested");
    if (!on_host())
        ASSERT_MENTIONS(report_text(plan, "steps.0.source"), "erf");
}

/* More operations, and more inputs, than one kernel takes. */
START_TEST(long_chains_and_many_inputs_are_split) {
    array step = noise(GPUC_INT32, GPUC_SHAPE(5)), chain = step, sum = step;
    for (int i = 0; i < (is_thorough() ? 5000 : 600); i++)
        chain = apply(i % 2 ? OP_add : OP_bitwise_xor, chain, step);
    for (int i = 0; i < (is_thorough() ? 1000 : 100); i++)
        sum = apply(OP_add, sum, noise(GPUC_INT32, GPUC_SHAPE(5)));
    EXPECT(chain, sum);
}

/* Inlining each use would double the work at every level. */
START_TEST(a_ladder_of_shared_views_stays_small) {
    array x = noise(GPUC_INT64, GPUC_SHAPE(64));
    for (int level = 0; level < 40; level++)
        x = apply(OP_add, slice(x, 0, (struct range){1, GPUC_NONE, 1}),
                  flip(slice(x, 0, (struct range){0, -1, 1}), 0));
    AUTO(json_decref) json_t *plan = explain(x->node);
    ck_assert_int_lt(uses_of(plan, "add"), 4000);
    if (is_thorough())
        EXPECT(x);
}

void fusion_tests(TCase *tests) {
    bool compiles = !on_host();
    tcase_add_test(tests, scaled_sum_is_one_kernel);
    tcase_add_test(tests, sum_of_squared_differences_is_one_pass_and_a_combining_step);
    tcase_add_test(tests, softmax_is_one_kernel);
    tcase_add_test(tests, layer_norm_is_one_kernel);
    tcase_add_test(tests, pairs_of_points_are_never_stored);
    tcase_add_test(tests, a_transpose_and_a_stencil_are_tiles);
    tcase_add_test(tests, several_reductions_share_one_pass);
    tcase_add_test(tests, a_narrowed_join_is_written_once);
    tcase_add_test(tests, so_is_one_that_more_work_follows);
    tcase_add_test(tests, a_scan_is_one_kernel_with_the_work_after_it);
    tcase_add_test(tests, a_slow_function_of_a_small_array_is_not_repeated);
    tcase_add_test(tests, views_are_not_copied);
    tcase_add_test(tests, a_library_reads_a_transpose_in_place);
    tcase_add_loop_test(tests, each_layer_on_a_vector_is_one_kernel, 0, compiles);
    tcase_add_loop_test(tests, attention_is_one_kernel_between_its_layers, 0, compiles);
    tcase_add_loop_test(tests, the_best_matches_are_found_without_a_sort, 0, compiles);
    tcase_add_test(tests, common_subexpressions_are_computed_once);
    tcase_add_test(tests, dead_code_is_dropped);
    tcase_add_test(tests, scratch_is_reused);
    tcase_add_test(tests, explaining_runs_nothing);
    tcase_add_test(tests, long_chains_and_many_inputs_are_split);
    tcase_add_test(tests, a_ladder_of_shared_views_stays_small);
}
