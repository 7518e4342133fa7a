#include "daemon/device/host/folds.h"

#include "daemon/device/host/scalars.h"
#include "daemon/device/host/simd.h"

/* A run is combined into this many totals side by side, and then those with each other. */
#define WIDTH ((int64_t)16)
/* So few bytes or shorts would not fill a vector, so most of a long run goes into this many. */
#define WIDE ((int64_t)64)
#define SUBTOTAL_SPAN 1024 /* terms */

static const b8 from_width_on[2 * WIDTH] = {[WIDTH... 2 * WIDTH - 1] = true};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

/* One operation a loop: a chain of comparisons would become branches, which do not vectorise. */
#define COMBINE_LANES(combine, to, a, b, count)                                                    \
    EACH_LANE(count)                                                                               \
    (to)[lane] = combine((a)[lane], (b)[lane])

#define DEFINE_PAIRS(T, combine)                                                                   \
    FOR_EACH_PROCESSOR static void combine##_pairs(void *results, const void *a, const void *b,    \
                                                   int64_t count) {                                \
        COMBINE_LANES(combine, (T *)results, (const T *)a, (const T *)b, count);                   \
    }

/* A run of elements or, if there are `factors`, of their products with those. */
#define TERM(T, i) (factors ? multiply_##T(run[i], factors[i]) : run[i])

/* Combines WIDTH terms or more into WIDTH results. Taking four vectors at a time, into subtotals,
 * shortens the chain of dependent operations, and with it the rounding error of a sum. The last
 * vector moves back to end with the run, and leaves out the terms that it meets again. */
#define DEFINE_NARROW(T, combine)                                                                  \
    INLINE void combine##_quad(T *results, const T *run, const T *factors, int64_t next) {         \
        T second[WIDTH];                                                                           \
        EACH_LANE(WIDTH)                                                                           \
            results[lane] = combine(TERM(T, next + lane), TERM(T, next + WIDTH + lane));           \
        EACH_LANE(WIDTH)                                                                           \
            second[lane] =                                                                         \
                combine(TERM(T, next + 2 * WIDTH + lane), TERM(T, next + 3 * WIDTH + lane));       \
        COMBINE_LANES(combine, results, results, second, WIDTH);                                   \
    }                                                                                              \
    INLINE void combine##_narrow(T *results, const T *run, const T *factors, int64_t length) {     \
        T totals[WIDTH], first[WIDTH];                                                             \
        EACH_LANE(WIDTH)                                                                           \
            totals[lane] = TERM(T, lane);                                                          \
        int64_t next = WIDTH;                                                                      \
        if (sizeof(T) < sizeof(f32) && length >= WIDTH + 2 * WIDE) {                               \
            T wide[WIDE];                                                                          \
            EACH_LANE(WIDE)                                                                        \
                wide[lane] = run[next + lane];                                                     \
            for (next += WIDE; length - next >= WIDE; next += WIDE)                                \
                COMBINE_LANES(combine, wide, wide, run + next, WIDE);                              \
            for (int64_t part = 0; part < WIDE; part += WIDTH)                                     \
                COMBINE_LANES(combine, totals, totals, wide + part, WIDTH);                        \
        }                                                                                          \
        while (length - next >= 4 * WIDTH) {                                                       \
            T subtotals[WIDTH];                                                                    \
            int64_t last = min64(next + SUBTOTAL_SPAN, length) - 4 * WIDTH;                        \
            combine##_quad(subtotals, run, factors, next);                                         \
            for (next += 4 * WIDTH; next <= last; next += 4 * WIDTH) {                             \
                combine##_quad(first, run, factors, next);                                         \
                COMBINE_LANES(combine, subtotals, subtotals, first, WIDTH);                        \
            }                                                                                      \
            COMBINE_LANES(combine, totals, totals, subtotals, WIDTH);                              \
        }                                                                                          \
        for (; length - next >= WIDTH; next += WIDTH)                                              \
            EACH_LANE(WIDTH)                                                                       \
                totals[lane] = combine(totals[lane], TERM(T, next + lane));                        \
        if (next < length) {                                                                       \
            EACH_LANE(WIDTH)                                                                       \
                first[lane] = combine(totals[lane], TERM(T, length - WIDTH + lane));               \
            EACH_LANE(WIDTH)                                                                       \
                totals[lane] =                                                                     \
                    where_##T(from_width_on[length - next + lane], first[lane], totals[lane]);     \
        }                                                                                          \
        EACH_LANE(WIDTH)                                                                           \
            results[lane] = totals[lane];                                                          \
    }

/* Combines each WIDTH elements into one, by neighbours. With many runs, all lanes stay in use. */
#define DEFINE_MERGE(T, combine)                                                                   \
    INLINE void combine##_merge(T *totals, int64_t count) {                                        \
        for (int64_t left = count * WIDTH / 2; left >= count; left /= 2)                           \
            for (int64_t next = 0; next < left; next += WIDTH) {                                   \
                T *to = totals + next, *from = to + next;                                          \
                EACH_LANE(WIDTH)                                                                   \
                    to[lane] = combine(from[2 * lane], from[2 * lane + 1]);                        \
            }                                                                                      \
    }

#define FOLD_RUNS(T, combine, run_at, factors_at)                                                  \
    for (int64_t r = 0; r < count; r++) {                                                          \
        const T *run = (run_at), *factors = (factors_at);                                          \
        if (length >= WIDTH) {                                                                     \
            combine##_narrow((T *)results + r * WIDTH, run, factors, length);                      \
            continue;                                                                              \
        }                                                                                          \
        T total = TERM(T, 0);                                                                      \
        for (int64_t i = 1; i < length; i++)                                                       \
            total = combine(total, TERM(T, i));                                                    \
        ((T *)results)[r] = total;                                                                 \
    }                                                                                              \
    if (length >= WIDTH)                                                                           \
    combine##_merge(results, count)

#define DEFINE_RUNS(T, combine)                                                                    \
    FOR_EACH_PROCESSOR static void combine##_runs(void *results, const void *elements,             \
                                                  int64_t count, int64_t length) {                 \
        FOLD_RUNS(T, combine, (const T *)elements + r * length, NULL);                             \
    }

#define DEFINE_DOTS(T, dtype, op)                                                                  \
    FOR_EACH_PROCESSOR __attribute__((nonnull)) static void dots_##T(                              \
        void *results, const void *a, const void *b, int64_t count, int64_t length) {              \
        FOLD_RUNS(T, add_##T, (const T *)a + r * length, (const T *)b + r * length);               \
    }

#define MULTIPLY_ADD(T, count)                                                                     \
    EACH_LANE(count)                                                                               \
    to[lane] = add_##T(multiply_##T(a[lane], b[lane]), c[lane])

#define DEFINE_MULTIPLY_ADD(T, dtype, op)                                                          \
    FOR_EACH_PROCESSOR static void multiply_add_##T(                                               \
        void *results, const struct loop_operand *const *operands, int64_t count) {                \
        T *to = results;                                                                           \
        const T *a = operands[0]->data, *b = operands[1]->data, *c = operands[2]->data;            \
        int64_t steps[3];                                                                          \
        for (int i = 0; i < 3; i++)                                                                \
            steps[i] = operands[i]->uniform ? 0 : LANES;                                           \
        for (; count >= LANES; count -= LANES, to += LANES) {                                      \
            MULTIPLY_ADD(T, LANES);                                                                \
            a += steps[0], b += steps[1], c += steps[2];                                           \
        }                                                                                          \
        MULTIPLY_ADD(T, count);                                                                    \
    }

#define DEFINE_FOLD(T, dtype, op)                                                                  \
    DEFINE_PAIRS(T, op##_##T)                                                                      \
    DEFINE_NARROW(T, op##_##T) DEFINE_MERGE(T, op##_##T) DEFINE_RUNS(T, op##_##T)
COMBINERS(DEFINE_FOLD)
TYPES_FLOATS(DEFINE_DOTS, add)
TYPES_FLOATS(DEFINE_MULTIPLY_ADD, add)

/* NOLINTEND(bugprone-macro-parentheses) */

const struct fold *fold_for_op(enum op op, gpuc_dtype dtype) {
    static const struct {
        enum op op;
        gpuc_dtype dtype;
        struct fold fold;
    } folds[] = {
#define FOLD_ENTRY(T, dtype, op) {OP_##op, dtype, {op##_##T##_pairs, op##_##T##_runs}},
        COMBINERS(FOLD_ENTRY)};

    for (size_t i = 0; i < COUNT_OF(folds); i++)
        if (folds[i].op == op && folds[i].dtype == dtype)
            return &folds[i].fold;
    return NULL;
}

const struct products *fold_for_products(gpuc_dtype dtype) {
    static const struct products singles = {dots_f32, multiply_add_f32},
                                 doubles = {dots_f64, multiply_add_f64};
    return dtype == GPUC_FLOAT32 ? &singles : dtype == GPUC_FLOAT64 ? &doubles : NULL;
}
