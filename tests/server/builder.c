/* Types and errors that the library works out as a graph is built. The reference evaluator takes
 * its types from the same rules, so here they are written out. */
#include "tests/reference/array.h"
#include "tests/suites.h"

/* One letter for each type, in the order of gpuc_dtype: NumPy's, and E for bfloat16. */
static const char letters[] = "?bBhHiIlLeEfdFD";

static gpuc_node of_type(gpuc_dtype dtype) {
    return gpuc_array(g, dtype, GPUC_SHAPE(1), (uint64_t[2]){0});
}

/* For each type of operand, the letter of the result's type, or '-' if the op refuses it. */
static const char *result_types(gpuc_node (*build)(gpuc_node x, const void *context),
                                const void *context) {
    char *row = TEST_NEW(char, sizeof letters);
    for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++) {
        new_graph();
        gpuc_type type;
        gpuc_node y = build(of_type(dtype), context);
        gpuc_status status = gpuc_graph_status(g);
        if (status == GPUC_BAD_TYPE) {
            row[dtype] = '-';
            continue;
        }
        ASSERT_OK(gpuc_node_type(g, y, &type));
        row[dtype] = letters[type.dtype];
    }
    return row;
}

static gpuc_node plus_array(gpuc_node x, const void *dtype) {
    return gpuc_add(g, x, of_type(*(const gpuc_dtype *)dtype));
}

START_TEST(arrays_promote_as_in_numpy) {
    static const char *const table[GPUC_DTYPE_COUNT] = {
        "?bBhHiIlLeEfdFD", /* bool */
        "bbhhiilldeEfdFD", /* int8 */
        "BhBhHiIlLeEfdFD", /* uint8 */
        "hhhhiilldfffdFD", /* int16 */
        "HiHiHiIlLfffdFD", /* uint16 */
        "iiiiiilldddddDD", /* int32 */
        "IlIlIlIlLddddDD", /* uint32 */
        "lllllllldddddDD", /* int64 */
        "LdLdLdLdLddddDD", /* uint64 */
        "eeeffddddeffdFD", /* float16 */
        "EEEffddddfEfdFD", /* bfloat16 */
        "fffffddddfffdFD", /* float32 */
        "dddddddddddddDD", /* float64 */
        "FFFFFDDDDFFFDFD", /* complex64 */
        "DDDDDDDDDDDDDDD", /* complex128 */
    };
    for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++)
        ck_assert_str_eq(result_types(plus_array, &dtype), table[dtype]);
}

static gpuc_node plus_number(gpuc_node x, const void *kind) {
    gpuc_node numbers[] = {gpuc_bool(g, true), gpuc_int(g, 1), gpuc_float(g, 1),
                           gpuc_complex(g, 1, 1)};
    return gpuc_add(g, numbers[*(const int *)kind], x);
}

START_TEST(numbers_are_weak) {
    const char *const table[] = {"?bBhHiIlLeEfdFD", "lbBhHiIlLeEfdFD", "dddddddddeEfdFD",
                                 "DDDDDDDDDFFFDFD"};
    for (int kind = 0; kind < (int)COUNT_OF(table); kind++)
        ck_assert_str_eq(result_types(plus_number, &kind), table[kind]);
}

static gpuc_node called(gpuc_node x, const void *name) {
    return gpuc_call(g, name, &(gpuc_argument){.value = {GPUC_VALUE_NODE, .node = x}}, 1);
}

START_TEST(functions_have_the_result_types_of_numpy) {
    const char *const table[][2] = {
        {"sum", "llLlLlLlLeEfdFD"},        {"max", "?bBhHiIlLeEfd--"},
        {"argmax", "lllllllllllll--"},     {"any", "???????????????"},
        {"mean", "dddddddddeEfdFD"},       {"var", "dddddddddeEfdfd"},
        {"sqrt", "eeeffddddeEfdFD"},       {"abs", "?bBhHiIlLeEfdfd"},
        {"reciprocal", "dddddddddeEfdFD"}, {"isnan", "???????????????"},
        {"floor", "?bBhHiIlLeEfd--"},      {"bitwise_invert", "?bBhHiIlL------"},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const char *actual = result_types(called, table[i][0]);
        REQUIRE(strcmp(actual, table[i][1]) == 0, "%s gives %s, not %s", table[i][0], actual,
                table[i][1]);
    }
}

static gpuc_node ones(gpuc_shape shape) {
    return filled(g, GPUC_FLOAT32, shape, 1);
}

/* Builds one wrong node in a new graph. */
#define ASSERT_REFUSED(node, status, ...)                                                          \
    do {                                                                                           \
        new_graph();                                                                               \
        ck_assert_uint_eq((node).id, 0);                                                           \
        ASSERT_FAILS(gpuc_graph_status(g), status, __VA_ARGS__);                                   \
    } while (0)

START_TEST(errors_name_the_operation_and_the_shapes) {
    gpuc_shape matrix = GPUC_SHAPE(3, 4);
    ASSERT_REFUSED(gpuc_add(g, ones(matrix), ones(GPUC_SHAPE(5))), GPUC_INVALID, "add", "[3,4]",
                   "[5]");
    ASSERT_REFUSED(gpuc_matmul(g, ones(matrix), ones(matrix)), GPUC_INVALID, "matmul", "[3,4]");
    ASSERT_REFUSED(gpuc_reshape(g, ones(matrix), GPUC_SHAPE(5, -1)), GPUC_INVALID, "reshape",
                   "[3,4]");
    ASSERT_REFUSED(gpuc_sum(g, ones(matrix), GPUC_AXES(2), false), GPUC_BAD_INDEX, "sum", "axis 2");
    ASSERT_REFUSED(gpuc_sum(g, ones(matrix), GPUC_AXES(1, -1), false), GPUC_INVALID, "twice");
    ASSERT_REFUSED(gpuc_index(g, ones(matrix), &(gpuc_subscript){GPUC_AT, .start = 3}, 1),
                   GPUC_BAD_INDEX, "3");
    ASSERT_REFUSED(gpuc_bitwise_invert(g, ones(matrix)), GPUC_BAD_TYPE, "bitwise_invert",
                   "float32");
    ASSERT_REFUSED(ones(GPUC_SHAPE(INT64_MAX, 4)), GPUC_INVALID, "overflows");
    ASSERT_REFUSED(gpuc_add(g, of_type(GPUC_UINT8), gpuc_int(g, 256)), GPUC_INVALID, "256",
                   "uint8");
    ASSERT_REFUSED(gpuc_call(g, "frobnicate", NULL, 0), GPUC_INVALID, "frobnicate");
    ASSERT_REFUSED(gpuc_exp(g, (gpuc_node){12345}), GPUC_INVALID, "node");
}

START_TEST(a_graph_remembers_its_first_error) {
    gpuc_node wrong = gpuc_add(g, ones(GPUC_SHAPE(2)), ones(GPUC_SHAPE(3)));
    gpuc_node later = gpuc_reshape(g, gpuc_exp(g, wrong), GPUC_SHAPE(-1, -1));
    gpuc_buffer *result = NULL;
    ASSERT_FAILS(gpuc_read(g, later, NULL, &result), GPUC_INVALID, "add", "[2]", "[3]");
    ck_assert_ptr_null(result);
}

START_TEST(a_null_graph_is_reported) {
    gpuc_buffer *result;
    ASSERT_FAILS(gpuc_read(NULL, gpuc_exp(NULL, gpuc_iota(NULL, 3)), NULL, &result),
                 GPUC_OUT_OF_MEMORY, "memory");
}

START_TEST(a_tensor_belongs_to_its_client) {
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = keep_node(g, gpuc_iota(g, 3));
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&shared_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    gpuc_from_tensor(graph, tensor);
    ASSERT_FAILS(gpuc_graph_status(graph), GPUC_INVALID, "client");
}

START_TEST(a_size_cannot_depend_on_a_parameter) {
    gpuc_node x = gpuc_parameter(g, GPUC_BOOL, GPUC_SHAPE(3));
    gpuc_flatnonzero(g, gpuc_iota(g, 3));
    ck_assert(!gpuc_graph_lacked_data(g));
    gpuc_flatnonzero(g, x);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "depends on a parameter");
    ck_assert(gpuc_graph_lacked_data(g));
}

void builder_tests(TCase *tests) {
    tcase_add_test(tests, arrays_promote_as_in_numpy);
    tcase_add_test(tests, numbers_are_weak);
    tcase_add_test(tests, functions_have_the_result_types_of_numpy);
    tcase_add_test(tests, errors_name_the_operation_and_the_shapes);
    tcase_add_test(tests, a_graph_remembers_its_first_error);
    tcase_add_test(tests, a_size_cannot_depend_on_a_parameter);
    tcase_add_test(tests, a_null_graph_is_reported);
    tcase_add_test(tests, a_tensor_belongs_to_its_client);
}
