/* Philox and generators. tests/gpuctl/test_math_random.py has the statistics of the distributions.
 */
#include "tests/reference/array.h"
#include "tests/suites.h"

#include <pthread.h>

DEFINE_AUTO(gpuc_generator *, gpuc_generator_free)

#define SEED 0x0123456789abcdef

static gpuc_generator *seeded(uint64_t seed) {
    gpuc_generator *generator;
    ASSERT_OK(gpuc_generator_new(seed, &generator));
    return generator;
}

static gpuc_node word(uint64_t value) {
    return gpuc_astype(g, gpuc_int(g, (int64_t)value), GPUC_UINT64);
}

static uint64_t pair(const uint32_t words[2]) {
    return (uint64_t)words[1] << 32 | words[0];
}

/* The "philox4x32 10" rows of Random123's kat_vectors. */
START_TEST(philox_gives_its_published_answers) {
    static const struct {
        uint32_t counter[4], key[2], block[4];
    } answers[] = {
        {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff},
         {0xffffffff, 0xffffffff},
         {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         {0xa4093822, 0x299f31d0},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        uint64_t a = pair(answers[i].counter), b = pair(answers[i].counter + 2);
        uint64_t key = pair(answers[i].key);
        uint64_t low = pair(answers[i].block), high = pair(answers[i].block + 2);
        ck_assert_uint_eq(scalar_philox(OP_philox_low, a, b, key), low);
        ck_assert_uint_eq(scalar_philox(OP_philox_high, a, b, key), high);
        EXPECT_VALUES(gpuc_philox_low(g, word(a), word(b), word(key)), GPUC_UINT64, low);
        EXPECT_VALUES(gpuc_philox_high(g, word(a), word(b), word(key)), GPUC_UINT64, high);
    }
}

/* Against the same reference on each device, so the devices agree with each other. */
START_TEST(fractions_are_the_leading_bits_of_each_block) {
    enum { ROWS = 7, COLUMNS = 11, SIZE = ROWS * COLUMNS };
    AUTO(gpuc_generator_free) gpuc_generator *generator = seeded(SEED);
    int digits = dtypes[_i].digits;
    for (uint64_t draw = 0; draw < 3; draw++) {
        number expected[SIZE];
        for (uint64_t i = 0; i < SIZE; i++)
            expected[i] =
                ldexpl(scalar_philox(OP_philox_low, i, draw, SEED) >> (64 - digits), -digits);
        expect_values(gpuc_random(g, generator, GPUC_SHAPE(ROWS, COLUMNS), _i), _i, expected, SIZE);
    }
}

static uint64_t scaled_block(uint64_t element, uint64_t draw, unsigned __int128 count) {
    unsigned __int128 low = scalar_philox(OP_philox_low, element, draw, SEED) * count;
    return (scalar_philox(OP_philox_high, element, draw, SEED) * count + (low >> 64)) >> 64;
}

START_TEST(integers_scale_all_128_bits_to_their_range) {
    enum { SIZE = 200 };
    static const uint64_t highest[] = {0,         5, UINT32_MAX, 0xaaaaaaaaaaaaaaaa, UINT64_MAX - 1,
                                       UINT64_MAX};
    AUTO(gpuc_generator_free) gpuc_generator *generator = seeded(SEED);
    for (uint64_t draw = 0; draw < COUNT_OF(highest); draw++) {
        number expected[SIZE];
        for (uint64_t i = 0; i < SIZE; i++)
            expected[i] = scaled_block(i, draw, (unsigned __int128)highest[draw] + 1);
        gpuc_node drawn = gpuc_random_integers(g, generator, word(0), word(highest[draw]), true,
                                               GPUC_SHAPE(SIZE), GPUC_UINT64);
        expect_values(drawn, GPUC_UINT64, expected, SIZE);
    }
}

START_TEST(a_prepared_program_takes_new_bounds_and_a_new_draw_at_each_run) {
    AUTO(gpuc_generator_free) gpuc_generator *generator = seeded(SEED);
    gpuc_node low = gpuc_number_parameter(g, GPUC_INT64);
    gpuc_node x =
        gpuc_random_integers(g, generator, low, gpuc_int(g, 0), false, GPUC_NO_AXES, GPUC_INT32);
    gpuc_program *program;
    ASSERT_OK(gpuc_prepare(g, &low, 1, &(gpuc_output){x, GPUC_READ}, 1, &program));
    for (int64_t draw = 0, bound = -1000; draw < 3; draw++, bound *= 100) {
        AUTO(gpuc_future_free) gpuc_future *future = NULL;
        ASSERT_OK(gpuc_run(program, &(gpuc_input){.data = &bound}, 1, &pinned, &future));
        ck_assert(future_number(future) == bound + (int64_t)scaled_block(0, draw, -bound));
    }
    gpuc_program_free(program);
}

/* The range holds just two values, so any rounding up would show. */
START_TEST(uniform_stays_below_its_upper_bound) {
    enum { SIZE = 2000 };
    AUTO(gpuc_generator_free) gpuc_generator *generator = seeded(SEED);
    double step = (double)ulp(_i, 1);
    gpuc_node drawn = gpuc_random_uniform(g, generator, gpuc_int(g, 1), gpuc_float(g, 1 + 2 * step),
                                          GPUC_SHAPE(SIZE), _i);
    AUTO(gpuc_buffer_free) gpuc_buffer *samples = read_node(g, drawn);
    int lower = 0;
    for (int i = 0; i < SIZE; i++) {
        real x = creall(number_load(_i, gpuc_buffer_data(samples), i));
        REQUIRE(x == 1 || x == 1 + step, "drew %La", x);
        lower += x == 1;
    }
    ck_assert(lower > 0 && lower < SIZE);
    if (dtype_is_half(_i))
        ck_assert_int_lt(abs(lower - SIZE / 2), SIZE / 20);
}

static gpuc_node fraction_from(gpuc_graph *graph, gpuc_generator *generator) {
    return gpuc_random(graph, generator, GPUC_NO_AXES, GPUC_FLOAT64);
}

static double next_of(gpuc_generator *generator) {
    return (double)read_number(g, fraction_from(g, generator));
}

static double draw_of(uint64_t seed, uint64_t draw) {
    return ldexp((double)(scalar_philox(OP_philox_low, 0, draw, seed) >> (64 - DBL_MANT_DIG)),
                 -DBL_MANT_DIG);
}

START_TEST(a_node_keeps_its_value_and_outlives_its_generator) {
    gpuc_generator *generator = seeded(SEED);
    gpuc_node x = fraction_from(g, generator);
    gpuc_generator_free(generator);
    for (int reading = 0; reading < 2; reading++)
        ck_assert(read_number(g, x) == draw_of(SEED, 0));
}

START_TEST(children_depend_only_on_the_seed_and_their_number) {
    AUTO(gpuc_generator_free) gpuc_generator *used = seeded(SEED);
    AUTO(gpuc_generator_free) gpuc_generator *fresh = seeded(SEED);
    double seen[4] = {next_of(used)};
    for (size_t i = 1; i < COUNT_OF(seen); i++) {
        AUTO(gpuc_generator_free) gpuc_generator *child = NULL;
        AUTO(gpuc_generator_free) gpuc_generator *twin = NULL;
        ASSERT_OK(gpuc_generator_spawn(used, &child));
        ASSERT_OK(gpuc_generator_spawn(fresh, &twin));
        seen[i] = next_of(child);
        ck_assert(seen[i] == next_of(twin));
        for (size_t earlier = 0; earlier < i; earlier++)
            ck_assert(seen[i] != seen[earlier]);
    }
    ck_assert(next_of(fresh) == seen[0]);
}

START_TEST(a_restored_generator_goes_on_as_the_saved_one) {
    AUTO(gpuc_generator_free) gpuc_generator *saved = seeded(SEED), *restored = NULL;
    AUTO(gpuc_generator_free) gpuc_generator *child = NULL;
    gpuc_generator_state state;
    next_of(saved);
    ASSERT_OK(gpuc_generator_spawn(saved, &child));
    ASSERT_OK(gpuc_generator_save(saved, &state));
    ASSERT_OK(gpuc_generator_restore(&state, &restored));
    ASSERT_OK(gpuc_generator_save(restored, &state));
    ck_assert_uint_eq(state.children, 1);
    ck_assert(next_of(restored) == draw_of(SEED, 1));
    ck_assert(next_of(saved) == draw_of(SEED, 1));
}

START_TEST(entropy_gives_each_generator_its_own_seed) {
    AUTO(gpuc_generator_free) gpuc_generator *a = NULL;
    AUTO(gpuc_generator_free) gpuc_generator *b = NULL;
    ASSERT_OK(gpuc_generator_from_entropy(&a));
    ASSERT_OK(gpuc_generator_from_entropy(&b));
    ck_assert(next_of(a) != next_of(b));
}

enum { THREADS = 4, DRAWS_EACH = 2000 };

static void *draw_many(void *generator) {
    AUTO(gpuc_graph_free) gpuc_graph *own = gpuc_graph_new(client);
    for (int i = 0; i < DRAWS_EACH; i++)
        fraction_from(own, generator);
    return NULL;
}

START_TEST(threads_share_a_generator_without_repeating_a_draw) {
    AUTO(gpuc_generator_free) gpuc_generator *generator = seeded(SEED);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, draw_many, generator), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert(next_of(generator) == draw_of(SEED, (uint64_t)THREADS * DRAWS_EACH));
}

START_TEST(a_refused_call_draws_nothing) {
    AUTO(gpuc_generator_free) gpuc_generator *generator = seeded(SEED);
    ASSERT_FAILS(gpuc_generator_new(1, NULL), GPUC_INVALID, "NULL");
    ASSERT_FAILS(gpuc_generator_spawn(generator, NULL), GPUC_INVALID, "NULL");
    fraction_from(g, NULL);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "generator is NULL");
    fraction_from(g, generator);
    new_graph();
    gpuc_random(g, generator, GPUC_SHAPE(-1), GPUC_FLOAT32);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "negative length");
    new_graph();
    gpuc_random_normal(g, generator, GPUC_SHAPE(2), GPUC_DTYPE_COUNT);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_BAD_TYPE, "unknown element type");
    new_graph();
    ck_assert(next_of(generator) == draw_of(SEED, 0));
}

void random_tests(TCase *tests) {
    tcase_add_test(tests, philox_gives_its_published_answers);
    tcase_add_loop_test(tests, fractions_are_the_leading_bits_of_each_block, GPUC_FLOAT16,
                        GPUC_COMPLEX64);
    tcase_add_test(tests, integers_scale_all_128_bits_to_their_range);
    tcase_add_test(tests, a_prepared_program_takes_new_bounds_and_a_new_draw_at_each_run);
    tcase_add_loop_test(tests, uniform_stays_below_its_upper_bound, GPUC_FLOAT16, GPUC_COMPLEX64);
    tcase_add_test(tests, a_node_keeps_its_value_and_outlives_its_generator);
    tcase_add_test(tests, a_restored_generator_goes_on_as_the_saved_one);
    tcase_add_test(tests, children_depend_only_on_the_seed_and_their_number);
    tcase_add_test(tests, entropy_gives_each_generator_its_own_seed);
    tcase_add_test(tests, threads_share_a_generator_without_repeating_a_draw);
    tcase_add_test(tests, a_refused_call_draws_nothing);
}
