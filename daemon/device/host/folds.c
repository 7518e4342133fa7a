#include "daemon/device/host/folds.h"

#include "daemon/device/host/scalars.h"
#include "daemon/device/host/simd.h"

/* A run is combined into this many totals side by side, and then those with each other. */
#define WIDTH ((int64_t)16)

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

/* Of `length` terms, a multiple of WIDTH. Taking four vectors at a time shortens the chain of
 * dependent operations, and with it the rounding error of a sum. */
#define DEFINE_WIDE_RUN(T, combine)                                                                \
    INLINE T combine##_wide_run(const T *run, const T *factors, int64_t length) {                  \
        T totals[WIDTH], first[WIDTH], second[WIDTH], eight[8], four[4], two[2];                   \
        EACH_LANE(WIDTH)                                                                           \
            totals[lane] = TERM(T, lane);                                                          \
        int64_t next = WIDTH;                                                                      \
        for (; length - next >= 4 * WIDTH; next += 4 * WIDTH) {                                    \
            EACH_LANE(WIDTH)                                                                       \
                first[lane] = combine(TERM(T, next + lane), TERM(T, next + WIDTH + lane));         \
            EACH_LANE(WIDTH)                                                                       \
                second[lane] =                                                                     \
                    combine(TERM(T, next + 2 * WIDTH + lane), TERM(T, next + 3 * WIDTH + lane));   \
            COMBINE_LANES(combine, first, first, second, WIDTH);                                   \
            COMBINE_LANES(combine, totals, totals, first, WIDTH);                                  \
        }                                                                                          \
        for (; next < length; next += WIDTH)                                                       \
            EACH_LANE(WIDTH)                                                                       \
                totals[lane] = combine(totals[lane], TERM(T, next + lane));                        \
        COMBINE_LANES(combine, eight, totals, totals + 8, 8);                                      \
        COMBINE_LANES(combine, four, eight, eight + 4, 4);                                         \
        COMBINE_LANES(combine, two, four, four + 2, 2);                                            \
        return combine(two[0], two[1]);                                                            \
    }

#define DEFINE_RUNS(T, combine)                                                                    \
    INLINE T combine##_run(const T *run, const T *factors, int64_t length) {                       \
        int64_t wide = length - length % WIDTH;                                                    \
        T total = wide ? combine##_wide_run(run, factors, wide) : TERM(T, 0);                      \
        for (int64_t i = wide ? wide : 1; i < length; i++)                                         \
            total = combine(total, TERM(T, i));                                                    \
        return total;                                                                              \
    }                                                                                              \
    FOR_EACH_PROCESSOR static void combine##_runs(void *results, const void *elements,             \
                                                  int64_t count, int64_t length) {                 \
        for (int64_t r = 0; r < count; r++)                                                        \
            ((T *)results)[r] = combine##_run((const T *)elements + r * length, NULL, length);     \
    }

#define DEFINE_DOTS(T, dtype, op)                                                                  \
    FOR_EACH_PROCESSOR __attribute__((nonnull)) static void dots_##T(                              \
        void *results, const void *a, const void *b, int64_t count, int64_t length) {              \
        for (int64_t r = 0; r < count; r++)                                                        \
            ((T *)results)[r] =                                                                    \
                add_##T##_run((const T *)a + r * length, (const T *)b + r * length, length);       \
    }

#define DEFINE_FOLD(T, dtype, op)                                                                  \
    DEFINE_PAIRS(T, op##_##T) DEFINE_WIDE_RUN(T, op##_##T) DEFINE_RUNS(T, op##_##T)
COMBINERS(DEFINE_FOLD)
TYPES_FLOATS(DEFINE_DOTS, add)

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

dot_loop *fold_for_dots(gpuc_dtype dtype) {
    return dtype == GPUC_FLOAT32 ? dots_f32 : dtype == GPUC_FLOAT64 ? dots_f64 : NULL;
}
