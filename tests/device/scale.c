/* Graphs with very many nodes or inputs: right results, at a cost that grows no faster than they
 * do. The reference would keep every node's value, so these tests work out only the last. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define LENGTH 64 /* of every vector */
#define GROWTH 10

/* Adds a graph of about `size` nodes, or inputs, to `g`, and says what its result must be. */
typedef gpuc_node builder(int size, uint32_t result[LENGTH]);

static gpuc_node vector_input(uint32_t values[LENGTH]) {
    for (int i = 0; i < LENGTH; i++)
        values[i] = (uint32_t)random_below(UINT32_MAX) | 1; /* so that products lose nothing */
    return gpuc_array(g, GPUC_UINT32, GPUC_SHAPE(LENGTH), values);
}

static gpuc_node chain_of_arithmetic(int size, uint32_t result[LENGTH]) {
    uint32_t factors[LENGTH];
    gpuc_node x = vector_input(result), factor = vector_input(factors);
    for (int step = 0; step < size / 3; step++) {
        x = gpuc_add(g, gpuc_multiply(g, x, factor), gpuc_int(g, step));
        for (int i = 0; i < LENGTH; i++)
            result[i] = result[i] * factors[i] + (uint32_t)step;
    }
    return x;
}

static gpuc_node chain_of_views(int size, uint32_t result[LENGTH]) {
    uint32_t factors[LENGTH], before[LENGTH];
    gpuc_node x = vector_input(result), factor = vector_input(factors);
    for (int step = 0; step < size / 3; step++) {
        x = gpuc_add(g, gpuc_multiply(g, gpuc_flip(g, x, GPUC_AXES(0)), factor), factor);
        memcpy(before, result, sizeof before);
        for (int i = 0; i < LENGTH; i++)
            result[i] = before[LENGTH - 1 - i] * factors[i] + factors[i];
    }
    return x;
}

static gpuc_node chain_of_reductions(int size, uint32_t result[LENGTH]) {
    gpuc_node x = vector_input(result);
    for (int step = 0; step < size / 2; step++) {
        x = gpuc_add(g, x, gpuc_max(g, x, GPUC_AXES(0), true));
        uint32_t largest = 0;
        for (int i = 0; i < LENGTH; i++)
            largest = (uint32_t)max64(largest, result[i]);
        for (int i = 0; i < LENGTH; i++)
            result[i] += largest;
    }
    return x;
}

/* Inputs, and the sum of their values. */
static gpuc_node *terms_of(int size, uint32_t sum[LENGTH]) {
    gpuc_node *terms = TEST_NEW(gpuc_node, size);
    memset(sum, 0, LENGTH * sizeof *sum);
    for (int term = 0; term < size; term++) {
        uint32_t values[LENGTH];
        terms[term] = vector_input(values);
        for (int i = 0; i < LENGTH; i++)
            sum[i] += values[i];
    }
    return terms;
}

static gpuc_node inputs_added_in_turn(int size, uint32_t result[LENGTH]) {
    gpuc_node *terms = terms_of(size, result), sum = terms[0];
    for (int term = 1; term < size; term++)
        sum = gpuc_add(g, sum, terms[term]);
    return sum;
}

static gpuc_node inputs_of_one_node(int size, uint32_t result[LENGTH]) {
    gpuc_node joined = gpuc_concat(g, terms_of(size, result), (size_t)size, 0);
    gpuc_node rows = gpuc_reshape(g, joined, GPUC_SHAPE(size, LENGTH));
    return gpuc_sum_as(g, rows, GPUC_AXES(0), GPUC_UINT32, false);
}

/* A tenth of each is already large enough to be planned like the whole. */
static const struct {
    builder *build;
    int size;
} graphs[] = {
    {chain_of_arithmetic, 100000}, {inputs_of_one_node, 2000},    {inputs_added_in_turn, 1000},
    {chain_of_views, 100000},      {chain_of_reductions, 100000},
};

struct cost {
    int64_t steps, buffers, scratch_bytes, launches, new_kernels;
};

static struct cost checked_run(builder *build, int size) {
    new_graph();
    uint32_t expected[LENGTH];
    gpuc_node x = build(size, expected);
    int64_t launches = device_counter(client, pinned.device, "launches");
    int64_t kernels = device_counter(client, pinned.device, "kernels.loaded");
    AUTO(gpuc_buffer_free) gpuc_buffer *result = read_node(g, x);
    ck_assert_uint_eq(gpuc_buffer_bytes(result), sizeof expected);
    ck_assert_mem_eq(gpuc_buffer_data(result), expected, sizeof expected);

    AUTO(json_decref) json_t *plan = explain(x);
    return (struct cost){
        .steps = (int64_t)json_array_size(report_at(plan, "steps")),
        .buffers = (int64_t)json_array_size(report_at(plan, "buffers")),
        .scratch_bytes = report_number(plan, "scratch_bytes"),
        .launches = device_counter(client, pinned.device, "launches") - launches,
        .new_kernels = device_counter(client, pinned.device, "kernels.loaded") - kernels,
    };
}

START_TEST(cost_grows_linearly) {
    int size = graphs[_i].size / (is_wrapped() ? GROWTH : 1);
    struct cost small = checked_run(graphs[_i].build, size / GROWTH);
    struct cost large = checked_run(graphs[_i].build, size);
    /* The small graph may end just short of needing one more of something. */
    ck_assert_int_le(large.steps, GROWTH * (small.steps + 1));
    ck_assert_int_le(large.launches, GROWTH * (small.launches + 1));
    ck_assert_int_le(large.buffers, GROWTH * (small.buffers + 1));
    ck_assert_int_le(large.scratch_bytes,
                     GROWTH * (small.scratch_bytes + LENGTH * (int64_t)sizeof(uint32_t)));
    /* The same work, repeated, is done by the same few kernels. */
    ck_assert_int_le(small.new_kernels + large.new_kernels, 12);
}

void scale_tests(TCase *tests) {
    tcase_add_loop_test(tests, cost_grows_linearly, 0, is_thorough() ? COUNT_OF(graphs) : 2);
}
