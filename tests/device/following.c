/* Prepared programs that follow the rows of a name. Each is compared with the same formula, built
 * afresh on a plain tensor. */
#include "proto/shape.h"
#include "tests/suites.h"
#include "tests/support/names.h"

#define COLUMNS 3
#define ROWS GPUC_AXES(0)
#define INT(value) gpuc_int(g, value)
#define INDICES(...)                                                                               \
    gpuc_array(g, GPUC_INT64, GPUC_SHAPE(GPUC_COUNT_(__VA_ARGS__)), (int64_t[]){__VA_ARGS__})
#define INDEX(x, ...)                                                                              \
    gpuc_index(g, x, (gpuc_subscript[]){__VA_ARGS__},                                              \
               sizeof((gpuc_subscript[]){__VA_ARGS__}) / sizeof(gpuc_subscript))
#define AT(position) ((gpuc_subscript){GPUC_AT, .start = (position)})
#define RANGE(from, to, by)                                                                        \
    ((gpuc_subscript){GPUC_RANGE, .start = (from), .stop = (to), .step = (by)})
#define WHOLE RANGE(GPUC_NONE, GPUC_NONE, GPUC_NONE)
#define LIST(...) ((gpuc_subscript){GPUC_ARRAY, .array = INDICES(__VA_ARGS__)})

static gpuc_node query(void) {
    return gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(COLUMNS), (float[]){1, -2, 3});
}

static gpuc_node column(gpuc_node x) {
    return INDEX(x, WHOLE, AT(0));
}

static gpuc_node padded(gpuc_node x, int mode) {
    return gpuc_pad(g, x, &(gpuc_padding){.mode = mode, .before = {9, 1}, .after = {2, 0}});
}

static gpuc_node broadcast_with(gpuc_node x, gpuc_node other) {
    gpuc_node both[] = {other, x};
    gpuc_broadcast_arrays(g, both, COUNT_OF(both));
    return both[0];
}

static gpuc_node by_name(const char *function, gpuc_node x) {
    return gpuc_call(g, function, &(gpuc_argument){.value = {GPUC_VALUE_NODE, .node = x}}, 1);
}

static gpuc_node sampled(gpuc_node x) {
    gpuc_generator *generator;
    ASSERT_OK(gpuc_generator_new(7, &generator));
    /* So steep that every draw picks the same. */
    gpuc_node logits = gpuc_multiply(g, gpuc_add(g, x, gpuc_divide(g, query(), INT(8))), INT(9999));
    gpuc_node choice = gpuc_random_categorical(g, generator, logits, 1);
    gpuc_generator_free(generator);
    return choice;
}

static gpuc_node by_own_outline(gpuc_node x) {
    gpuc_type type;
    ASSERT_OK(gpuc_node_outline(g, x, &type));
    int64_t rows = type.shape.dims[0];
    gpuc_node places = gpuc_add(g, gpuc_iota(g, rows), gpuc_length(g, rows));
    return gpuc_add(g, gpuc_reshape(g, x, GPUC_SHAPE(COLUMNS, rows)), places);
}

/* Each with the fewest rows that it is defined for. The first few need no kernels of note. */
#define FORMULAS(X)                                                                                \
    X(0, x)                                                                                        \
    X(0, gpuc_matmul(g, x, query()))                                                               \
    X(0, gpuc_mean(g, x, ROWS, true))                                                              \
    X(3, gpuc_top_k(g, gpuc_matmul(g, x, query()), 3, 0, true).indices)                            \
    X(3, gpuc_top_k(g, x, 3, 0, false).values)                                                     \
    X(0, gpuc_mean(g, x, GPUC_ALL_AXES, false))                                                    \
    X(0, gpuc_mean(g, gpuc_make_complex(g, x, x), ROWS, false))                                    \
    X(0, gpuc_var(g, x, ROWS, 1, false))                                                           \
    X(0, gpuc_std(g, gpuc_astype(g, x, GPUC_FLOAT16), GPUC_ALL_AXES, 0.5, true))                   \
    X(1, gpuc_softmax(g, x, ROWS))                                                                 \
    X(0, gpuc_logsumexp(g, x, GPUC_AXES(1), true))                                                 \
    X(0, gpuc_layer_norm(g, x, query(), query(), GPUC_AXES(1), 1e-5))                              \
    X(0, gpuc_matmul(g, gpuc_matrix_transpose(g, x), x))                                           \
    X(0, gpuc_matmul(g, column(x), x))                                                             \
    X(0, gpuc_tensordot(g, x, x, GPUC_AXES(1), GPUC_AXES(1)))                                      \
    X(0, gpuc_tensordot(g, x, x, GPUC_ALL_AXES, GPUC_ALL_AXES))                                    \
    X(0, gpuc_vecdot(g, x, x, 0))                                                                  \
    X(1, gpuc_argmax(g, x, GPUC_ALL_AXES, true))                                                   \
    X(0, gpuc_sort(g, x, 0, true))                                                                 \
    X(0, gpuc_searchsorted(g, gpuc_sort(g, column(x), 0, false), x, GPUC_RIGHT, GPUC_OMITTED))     \
    X(0, gpuc_isin(g, x, query()))                                                                 \
    X(0, gpuc_isin(g, query(), x))                                                                 \
    X(0, gpuc_cumulative_sum(g, x, 1, true))                                                       \
    X(0, gpuc_diff(g, x, 0, 2, INT(1), GPUC_OMITTED))                                              \
    X(0, gpuc_reshape(g, x, GPUC_SHAPE(COLUMNS, -1)))                                              \
    X(0, gpuc_squeeze(g, gpuc_expand_dims(g, x, GPUC_AXES(0, 2)), GPUC_AXES(2)))                   \
    X(0, gpuc_flip(g, gpuc_moveaxis(g, x, ROWS, GPUC_AXES(1)), GPUC_ALL_AXES))                     \
    X(0, gpuc_diagonal(g, x, -1, 0, 1))                                                            \
    X(2, gpuc_sliding_window_view(g, x, GPUC_SHAPE(2), ROWS))                                      \
    X(0, broadcast_with(x, query()))                                                               \
    X(1, INDEX(x, AT(-1)))                                                                         \
    X(3, INDEX(x, AT(-3), AT(1)))                                                                  \
    X(0, gpuc_mean(g, INDEX(x, RANGE(1, -1, 2)), ROWS, false))                                     \
    X(2, INDEX(x, LIST(-1, 1)))                                                                    \
    X(2, INDEX(gpuc_matrix_transpose(g, x), LIST(2, 0), LIST(-1, 1)))                              \
    X(0, INDEX(x, WHOLE, LIST(2, 0)))                                                              \
    X(1, gpuc_take(g, x, INDICES(-1, 20), GPUC_NONE, GPUC_OR_FILL(INT(7))))                        \
    X(0, gpuc_take(g, query(), gpuc_astype(g, x, GPUC_INT64), 0, GPUC_OR_FILL(INT(7))))            \
    X(1, gpuc_put(g, x, INDICES(-1, 6), INT(9), 0, GPUC_OR_DROP))                                  \
    X(1, gpuc_add_along_axis(g, x, INDICES(-1), INT(9), GPUC_NONE, GPUC_OR_FAIL))                  \
    X(2, gpuc_dynamic_slice(g, x, (gpuc_node[]){INT(6), INT(0)}, GPUC_SHAPE(2, COLUMNS)))          \
    X(1, padded(x, GPUC_PAD_CONSTANT))                                                             \
    X(1, padded(x, GPUC_PAD_EDGE))                                                                 \
    X(1, padded(x, GPUC_PAD_REFLECT))                                                              \
    X(1, padded(x, GPUC_PAD_WRAP))                                                                 \
    X(0, gpuc_roll(g, x, GPUC_SHAPE(7, 1, -2), GPUC_AXES(0, 1, 0)))                                \
    X(0, gpuc_roll(g, x, GPUC_SHAPE(-20), GPUC_ALL_AXES))                                          \
    X(0, gpuc_mean(g, gpuc_concat(g, (gpuc_node[]){x, query(), x}, 3, GPUC_NONE), ROWS, false))    \
    X(0, gpuc_stack(g, (gpuc_node[]){x, x}, 2, 1))                                                 \
    X(0, gpuc_repeat(g, x, INT(2), 0))                                                             \
    X(0, gpuc_tile(g, x, GPUC_SHAPE(2, 3, 2)))                                                     \
    X(0, gpuc_tril(g, x, -1))                                                                      \
    X(0, gpuc_full_like(g, gpuc_exp(g, x), INT(4)))                                                \
    X(0, by_name("ones_like", x))                                                                  \
    X(0, by_name("cumulative_sum", column(x)))                                                     \
    X(1, gpuc_assign(g, x, INDEX(x, AT(-1)), query()))                                             \
    X(0, gpuc_assign(g, x, column(x), column(gpuc_flip(g, x, ROWS))))                              \
    X(2, gpuc_assign(g, x, INDEX(x, LIST(-1, 0), RANGE(1, 3, 1)), INT(40)))                        \
    X(1, gpuc_assign(g, x, INDEX(padded(x, GPUC_PAD_CONSTANT), RANGE(8, 11, 1)), INT(40)))         \
    X(0, gpuc_rebase(g, x, column(x), gpuc_square(g, x)))                                          \
    X(0, sampled(x))                                                                               \
    X(0, by_own_outline(x))

#define FEWEST(rows, formula) rows,
static const int fewest_rows[] = {FORMULAS(FEWEST)};
#define QUICK_FORMULAS 4

static gpuc_node formula(int number, gpuc_node x) {
#define CHOOSE(rows, formula)                                                                      \
    if (number-- == 0)                                                                             \
        return formula;
    FORMULAS(CHOOSE)
    return GPUC_OMITTED;
}

/* Small whole numbers in no order. */
static gpuc_tensor *publish_rows(int64_t rows) {
    float *values = TEST_NEW(float, rows *COLUMNS);
    for (int64_t i = 0; i < rows * COLUMNS; i++)
        values[i] = (float)((i * i * 7 + i + rows) % 23 - 11);
    gpuc_tensor *tensor;
    ASSERT_OK(
        gpuc_upload(client, GPUC_FLOAT32, GPUC_SHAPE(rows, COLUMNS), values, &pinned, &tensor));
    ASSERT_OK(gpuc_publish(client, "x", tensor, TRANSIENT));
    return tensor;
}

static void resize(int64_t rows) {
    gpuc_tensor_free(publish_rows(rows));
}

static gpuc_node named_rows(int64_t rows) {
    resize(rows);
    new_graph();
    return gpuc_from_name(g, "x");
}

/* The sign of a NaN is not defined. */
static void assert_same(gpuc_buffer *got, gpuc_buffer *wanted, int64_t rows) {
    const gpuc_type *type = gpuc_buffer_type(got), *wanted_type = gpuc_buffer_type(wanted);
    REQUIRE(type->dtype == wanted_type->dtype && shape_equal(&type->shape, &wanted_type->shape),
            "%d rows: the shape is %s, not %s", (int)rows, shape_text(&type->shape).text,
            shape_text(&wanted_type->shape).text);
    gpuc_node a = gpuc_from_buffer(g, got), b = gpuc_from_buffer(g, wanted);
    gpuc_node same = gpuc_logical_or(g, gpuc_equal(g, a, b),
                                     gpuc_logical_and(g, gpuc_isnan(g, a), gpuc_isnan(g, b)));
    AUTO(gpuc_buffer_free) gpuc_buffer *verdict = NULL;
    ASSERT_OK(gpuc_read(g, gpuc_all(g, same, GPUC_ALL_AXES, false),
                        &(gpuc_policy){.device = "host"}, &verdict));
    REQUIRE(*(bool *)gpuc_buffer_data(verdict), "%d rows: the values differ", (int)rows);
}

START_TEST(a_program_gives_what_a_new_graph_would) {
    static const int64_t all_rows[] = {5, 70, 0, 1, 2, COLUMNS, 8};
    for (size_t first = 0; first < (on_host() ? COUNT_OF(all_rows) : 1); first++) {
        if (all_rows[first] < fewest_rows[_i])
            continue;
        AUTO_PROGRAM program = prepare_one(formula(_i, named_rows(all_rows[first])), GPUC_READ);
        for (size_t i = 0; i < (on_host() ? COUNT_OF(all_rows) : 2); i++) {
            if (all_rows[i] < fewest_rows[_i])
                continue;
            AUTO_TENSOR plain = publish_rows(all_rows[i]);
            AUTO_FUTURE future = run_once(program);
            AUTO(gpuc_buffer_free) gpuc_buffer *got = NULL;
            ASSERT_OK(gpuc_future_buffer(future, 0, &got));
            AUTO(gpuc_buffer_free)
            gpuc_buffer *wanted = read_node(g, formula(_i, gpuc_from_tensor(g, plain)));
            assert_same(got, wanted, all_rows[i]);
        }
    }
}

START_TEST(a_kept_result_has_the_shape_of_its_run) {
    gpuc_node rows = named_rows(2);
    AUTO_PROGRAM program = prepare_one(gpuc_matmul(g, rows, query()), GPUC_KEEP);
    resize(30000);
    AUTO_FUTURE future = run_once(program);
    AUTO_TENSOR scores = future_tensor(future);
    ck_assert_int_eq(gpuc_tensor_type(scores)->shape.dims[0], 30000);
    gpuc_node x = gpuc_from_tensor(g, scores);
    ck_assert(read_number(g, total(g, gpuc_equal(g, x, x))) == 30000);
}

START_TEST(names_follow_apart_and_with_parameters) {
    publish_copies("few", 2, 3, TRANSIENT);
    publish_copies("many", 5, 4, TRANSIENT);
    gpuc_node scale = gpuc_number_parameter(g, GPUC_INT64);
    gpuc_node shift = gpuc_parameter(g, GPUC_INT64, GPUC_NO_AXES);
    gpuc_node few = gpuc_expand_dims(g, gpuc_from_name(g, "few"), GPUC_AXES(1));
    gpuc_node table = gpuc_multiply(g, gpuc_add(g, few, shift), gpuc_from_name(g, "many"));
    gpuc_output output = {gpuc_multiply(g, total(g, table), scale), GPUC_READ};
    AUTO_PROGRAM program = NULL;
    ASSERT_OK(gpuc_prepare(g, (gpuc_node[]){scale, shift}, 2, &output, 1, &program));

    publish_copies("few", 3, 7, TRANSIENT);
    publish_copies("many", 1, 11, TRANSIENT);
    gpuc_input inputs[] = {{.data = &(int64_t){10}}, {.data = &(int64_t){1}}};
    AUTO_FUTURE future = NULL;
    ASSERT_OK(gpuc_run(program, inputs, 2, &pinned, &future));
    ck_assert(future_number(future) == 7 * 11 * (3 + 1) * 10);
}

START_TEST(programs_prepared_at_any_rows_are_one) {
    use_own_daemon("");
    gpuc_node x = named_rows(4);
    AUTO_PROGRAM early = prepare_one(gpuc_mean(g, x, GPUC_ALL_AXES, false), GPUC_READ);
    x = named_rows(9);
    AUTO_PROGRAM late = prepare_one(gpuc_mean(g, x, GPUC_ALL_AXES, false), GPUC_READ);
    long double mean = run_number(early);
    int64_t plans = device_counter(client, pinned.device, "plans");
    ck_assert(run_number(late) == mean);
    ck_assert_int_eq(device_counter(client, pinned.device, "plans"), plans);
}

static void assert_refuses(gpuc_node x, int64_t rows, const char *reason) {
    AUTO_PROGRAM program = prepare_one(x, GPUC_READ);
    ASSERT_OK(run_status(program));
    resize(rows);
    ASSERT_FAILS(run_status(program), GPUC_INVALID, reason);
    resize(4);
    ASSERT_OK(run_status(program));
}

START_TEST(a_program_that_cannot_follow_says_why) {
    gpuc_node x = named_rows(4);
    assert_refuses(gpuc_reshape(g, x, GPUC_SHAPE(6, 2)), 5, "[5,3] cannot become [6,2]");
    assert_refuses(gpuc_add(g, column(x), gpuc_iota(g, 4)), 5, "[5] and [4]");
    assert_refuses(gpuc_top_k(g, column(x), 4, 0, true).indices, 3, "[3] cannot become [4]");
    assert_refuses(INDEX(x, AT(-4)), 3, "cannot follow its names");
    assert_refuses(gpuc_vecdot(g, column(x), gpuc_iota(g, 4), 0), 1, "cannot follow its names");
}

START_TEST(a_shape_that_was_built_on_is_fixed) {
    static const char reason[] =
        "\"x\" is now float32[5,3], but the program was prepared for float32[4,3] and uses";
    gpuc_node x = named_rows(4);
    gpuc_type type;
    ASSERT_OK(gpuc_node_type(g, gpuc_exp(g, column(x)), &type));
    assert_refuses(gpuc_divide(g, total(g, x), INT(type.shape.dims[0])), 5, reason);

    gpuc_node rows[4];
    x = named_rows(4);
    gpuc_unstack(g, x, 0, rows, COUNT_OF(rows));
    assert_refuses(rows[3], 5, reason);

    x = named_rows(4);
    gpuc_node windows = gpuc_sliding_window_view(g, x, GPUC_SHAPE(4), ROWS);
    assert_refuses(gpuc_assign(g, x, windows, INT(0)), 5, reason);
}

START_TEST(only_the_rows_may_change) {
    gpuc_node x = named_rows(4);
    AUTO_PROGRAM program = prepare_one(total(g, x), GPUC_READ);
    AUTO_TENSOR wider = keep_node(g, gpuc_ones(g, GPUC_SHAPE(4, 5), GPUC_FLOAT32));
    ASSERT_OK(gpuc_publish(client, "x", wider, TRANSIENT));
    ASSERT_FAILS(run_status(program), GPUC_INVALID, "float32[4,5]", "only the number of rows");
    publish_copies("x", 1, 4, TRANSIENT);
    ASSERT_FAILS(run_status(program), GPUC_BAD_TYPE, "int64[4]", "float32[4,3]");
    ASSERT_OK(publish_pair("x", 1, 4, TRANSIENT));
    ASSERT_FAILS(run_status(program), GPUC_INVALID, "\"x\" is now a group");
    ASSERT_OK(gpuc_unpublish(client, "x"));
    ASSERT_FAILS(run_status(program), GPUC_NOT_FOUND, "\"x\"");
}

START_TEST(what_an_earlier_job_made_of_a_name_cannot_be_prepared) {
    gpuc_node x = named_rows(4), doubled = gpuc_add(g, x, x);
    ASSERT_OK(gpuc_graph_set_policy(g, &pinned));
    ASSERT_OK(gpuc_once(g, &doubled, 1));
    gpuc_node stale[] = {gpuc_flatnonzero(g, x), total(g, doubled)};
    for (size_t i = 0; i < COUNT_OF(stale); i++) {
        gpuc_program *program;
        ASSERT_FAILS(gpuc_prepare(g, NULL, 0, &(gpuc_output){stale[i], GPUC_READ}, 1, &program),
                     GPUC_INVALID, "cannot follow", "snapshot");
    }
}

START_TEST(one_copy_on_the_device_serves_every_client) {
    use_own_daemon("");
    const int64_t length = 1 << 17, bytes = length * (int64_t)sizeof(int64_t);
    publish_copies("table", 1, length, NULL);
    restart_own_daemon();
    ck_assert_int_eq(sum_of("table"), length);
    int64_t copied = bytes_copied(pinned.device);
    for (int i = 0; i < 3; i++) {
        reconnect();
        ck_assert_int_eq(sum_of("table"), length);
    }
    ck_assert_int_lt(bytes_copied(pinned.device) - copied, bytes);
    ASSERT_EVENTUALLY(device_counter(client, pinned.device, "memory.used") == bytes);
}

void following_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_program_gives_what_a_new_graph_would, 0,
                        is_thorough() ? (int)COUNT_OF(fewest_rows) : QUICK_FORMULAS);
    tcase_add_test(tests, a_kept_result_has_the_shape_of_its_run);
    tcase_add_test(tests, names_follow_apart_and_with_parameters);
    tcase_add_test(tests, programs_prepared_at_any_rows_are_one);
    tcase_add_test(tests, a_program_that_cannot_follow_says_why);
    tcase_add_test(tests, a_shape_that_was_built_on_is_fixed);
    tcase_add_test(tests, only_the_rows_may_change);
    tcase_add_test(tests, what_an_earlier_job_made_of_a_name_cannot_be_prepared);
    tcase_add_test(tests, one_copy_on_the_device_serves_every_client);
}
