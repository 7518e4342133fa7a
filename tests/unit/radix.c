/* The radix sort's kernels need a GPU. Its plans do not: here they are run by plain loops that do
 * what the head of kernels/sort/radix.cu says, in the memory and with the words that a GPU gets. */
#include "kernels/sort/words.h"
#include "tests/unit/audit.h"
#include "tests/unit/graphs.h"

#include <string.h>

enum { ROWS = 2, LENGTH = 80021, SIZE = ROWS * LENGTH, MOST_BUFFERS = 32, MOST_WORDS = 512 };

static const struct sample {
    gpuc_dtype dtype;
    uint64_t infinity;
    const char *pass;
} samples[] = {
    {GPUC_INT8, 0, "radix_pass_u8"},
    {GPUC_UINT16, 0, "radix_pass_u16"},
    {GPUC_INT32, 0, "radix_pass_u32"},
    {GPUC_FLOAT16, 0x7c00, "radix_pass_f16"},
    {GPUC_BFLOAT16, 0x7f80, "radix_pass_bf16"},
    {GPUC_FLOAT32, 0x7f800000, "radix_pass_f32"},
};

static uint64_t element_at(const void *elements, size_t bytes, int64_t place) {
    uint64_t element = 0;
    memcpy(&element, (const char *)elements + (size_t)place * bytes, bytes);
    return element;
}

static uint64_t key_of(const struct sample *sample, uint64_t bits) {
    uint64_t sign = 1ULL << (8 * dtypes[sample->dtype].size - 1), all = 2 * sign - 1;
    if (!sample->infinity)
        return bits;
    return (bits & ~sign) > sample->infinity ? all : bits > sign ? all ^ bits : bits | sign;
}

static int digit_of(const struct sample *sample, const uint64_t *words, uint64_t bits) {
    return (int)((key_of(sample, bits) ^ words[RADIX_WORD_FLIP]) >> 8 * words[RADIX_WORD_BYTE] &
                 (RADIX - 1));
}

static void pass_row(const struct sample *sample, const uint64_t *words, int64_t first,
                     bool has_positions) {
    size_t bytes = dtypes[sample->dtype].size;
    const void *from = (void *)words[RADIX_WORD_FROM];
    int64_t places[RADIX + 1] = {first};
    for (int64_t i = first; i < first + LENGTH; i++)
        places[digit_of(sample, words, element_at(from, bytes, i)) + 1]++;
    for (int digit = 0; digit < RADIX; digit++) {
        if (digit > digit_of(sample, words, words[RADIX_WORD_PADDING]))
            ck_assert_int_eq(places[digit + 1], 0);
        places[digit + 1] += places[digit];
    }
    for (int64_t i = first; i < first + LENGTH; i++) {
        uint64_t element = element_at(from, bytes, i);
        int64_t place = places[digit_of(sample, words, element)]++;
        memcpy((char *)words[RADIX_WORD_TO] + (size_t)place * bytes, &element, bytes);
        if (has_positions)
            ((uint32_t *)words[RADIX_WORD_POSITIONS_TO])[place] =
                ((uint32_t *)words[RADIX_WORD_POSITIONS_FROM])[i];
    }
}

/* Runs the prebuilt steps. The first of them reads `elements`. */
static void run(const struct plan *plan, const struct sample *sample, const void *elements,
                void *result) {
    AUTO(free) char *scratch = calloc(1, plan->scratch_bytes);
    uint64_t addresses[MOST_BUFFERS], row[MOST_WORDS];
    ck_assert(plan->buffer_count <= MOST_BUFFERS && plan->row_words <= MOST_WORDS);
    for (int i = 0; i < plan->buffer_count; i++) {
        const struct buffer *buffer = &plan->buffers[i];
        addresses[i] = (uint64_t)(is_guest(plan, buffer)           ? (char *)result + buffer->offset
                                  : buffer->role == BUFFER_SCRATCH ? scratch + buffer->offset
                                  : buffer->role == BUFFER_OUTPUT  ? result
                                                                   : elements);
    }
    plan_fill_row(plan, addresses, NULL, row);
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const uint64_t *words = row + step->first_word;
        const char *name = step->kernel.source;
        bool has_positions = strstr(sample->pass, "keys");
        if (strcmp(name, "radix_clear") == 0)
            memmove((void *)words[RADIX_WORD_FROM], elements, SIZE * dtypes[sample->dtype].size);
        for (int i = 0; i < SIZE && strcmp(name, "radix_count_keys32") == 0; i++)
            ((uint32_t *)words[RADIX_WORD_POSITIONS_TO])[i] = i % LENGTH;
        for (int first = 0; first < SIZE && strcmp(name, sample->pass) == 0; first += LENGTH)
            pass_row(sample, words, first, has_positions);
        for (int i = 0; i < SIZE && strcmp(name, "radix_widen") == 0; i++)
            ((int64_t *)words[RADIX_WORD_POSITIONS_TO])[i] =
                ((uint32_t *)words[RADIX_WORD_POSITIONS_FROM])[i];
    }
}

static struct plan *plan_sort(enum op op, gpuc_dtype dtype, int64_t rows, int64_t length,
                              bool descending) {
    struct target target = hopper;
    target.has_radix_sort = true;
    ADD(op, {MATRIX(dtype, rows, length)}, {2, {1, descending}});
    struct plan *plan = plan_last(&target);
    audit_plan(plan, &target);
    return plan;
}

static uint32_t *random_words(uint32_t mask) {
    uint32_t *words = malloc(SIZE * sizeof *words);
    for (int i = 0; i < SIZE; i++)
        words[i] = (uint32_t)mrand48() & mask;
    return words;
}

START_TEST(elements_end_in_order) {
    const struct sample *sample = &samples[_i / 2];
    const struct dtype_info *dtype = &dtypes[sample->dtype];
    bool descending = _i % 2;
    AUTO(plan_free) struct plan *plan = plan_sort(OP_sort, sample->dtype, ROWS, LENGTH, descending);
    AUTO(free) uint32_t *elements = random_words(UINT32_MAX);
    AUTO(free) uint32_t *sorted = random_words(UINT32_MAX);
    run(plan, sample, elements, sorted);

    uint64_t bias = dtype->kind == KIND_SIGNED ? 1ULL << dtype->digits : 0, balance = 0;
    int64_t misplaced = 0;
    for (int i = 0; i < SIZE; i++) {
        uint64_t own = element_at(sorted, dtype->size, i);
        uint64_t before = i % LENGTH ? element_at(sorted, dtype->size, i - 1) : own;
        int64_t rise = (int64_t)((key_of(sample, own) ^ bias) - (key_of(sample, before) ^ bias));
        misplaced += descending ? rise > 0 : rise < 0;
        balance += own - element_at(elements, dtype->size, i);
    }
    ck_assert_int_eq(misplaced, 0);
    ck_assert_uint_eq(balance, 0);
}

/* Each has another number of passes. Its keys differ only in these bits. */
START_TEST(positions_end_in_order) {
    const gpuc_dtype types[] = {GPUC_INT8, GPUC_BFLOAT16, GPUC_FLOAT16, GPUC_FLOAT32};
    const uint32_t masks[] = {0xff, 0xffff0000, 0xffffe000, UINT32_MAX};
    AUTO(plan_free) struct plan *plan = plan_sort(OP_argsort, types[_i], ROWS, LENGTH, false);
    AUTO(free) uint32_t *keys = random_words(masks[_i]);
    AUTO(free) int64_t *positions = calloc(SIZE, sizeof *positions);
    run(plan, &(struct sample){GPUC_UINT32, 0, "radix_pass_keys32"}, keys, positions);

    int64_t misplaced = 0;
    for (int i = 0; i < SIZE; i++) {
        const uint32_t *row = keys + i - i % LENGTH;
        int64_t own = positions[i], before = i % LENGTH ? positions[i - 1] : -1;
        misplaced +=
            before >= 0 && (row[before] == row[own] ? before >= own : row[before] > row[own]);
    }
    ck_assert_int_eq(misplaced, 0);
}

/* Beside the result, it needs little more than one copy of the elements, or three of the keys. */
START_TEST(scratch_is_small) {
    const int64_t length = 1 << 26;
    const size_t bytes = length * sizeof(float);
    AUTO(plan_free) struct plan *sort = plan_sort(OP_sort, GPUC_FLOAT32, 1, length, false);
    ck_assert_uint_lt(sort->scratch_bytes, bytes + bytes / 25);
    AUTO(plan_free) struct plan *argsort = plan_sort(OP_argsort, GPUC_FLOAT32, 1, length, false);
    ck_assert_uint_lt(argsort->scratch_bytes, 3 * bytes + bytes / 25);
}

TCase *radix_tests(void) {
    TCase *tests = tcase_create("radix");
    tcase_add_loop_test(tests, elements_end_in_order, 0, 2 * COUNT_OF(samples));
    tcase_add_loop_test(tests, positions_end_in_order, 0, 4);
    tcase_add_test(tests, scratch_is_small);
    return tests;
}
