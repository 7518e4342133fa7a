/* Part of gpuc.h, which is the file to include: arithmetic, statistics, sorting and random numbers.
 */

/* One function for each elementwise row of gpuc_ops.def:
 *     gpuc_exp(g, a)    gpuc_add(g, a, b)    gpuc_where(g, a, b, c)
 * and for each reduction:
 *     gpuc_sum(g, x, GPUC_AXES(0, -1), keepdims) */
#define GPUC_OPERANDS_1 gpuc_node a
#define GPUC_OPERANDS_2 gpuc_node a, gpuc_node b
#define GPUC_OPERANDS_3 gpuc_node a, gpuc_node b, gpuc_node c
#define GPUC_ELEMENTWISE(number, name, arity, ...)                                                 \
    gpuc_node gpuc_##name(gpuc_graph *g, GPUC_OPERANDS_##arity);
#define GPUC_REDUCTION(number, name, ...)                                                          \
    gpuc_node gpuc_##name(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
#include "gpuc_ops.def"

/* In place of an operand that is optional. */
#define GPUC_OMITTED ((gpuc_node){0})

/* Floats become integers by truncation, saturating, with NaN as 0. Integers wrap. */
gpuc_node gpuc_astype(gpuc_graph *g, gpuc_node x, gpuc_dtype dtype);
/* Either bound is optional. */
gpuc_node gpuc_clip(gpuc_graph *g, gpuc_node x, gpuc_node low, gpuc_node high);
/* The logarithm to any base, which may be an array. */
gpuc_node gpuc_log_base(gpuc_graph *g, gpuc_node x, gpuc_node base);

/* ---- Products ---- */

gpuc_node gpuc_matmul(gpuc_graph *g, gpuc_node a, gpuc_node b);
/* Sums products over pairs of axes. The result has the other axes of `a`, then those of `b`. */
gpuc_node gpuc_tensordot(gpuc_graph *g, gpuc_node a, gpuc_node b, gpuc_axes of_a, gpuc_axes of_b);
/* The sum of conj(a) * b along an axis of each. The other axes broadcast. */
gpuc_node gpuc_vecdot(gpuc_graph *g, gpuc_node a, gpuc_node b, int64_t axis);

/* ---- Totals ---- */

/* As gpuc_sum and gpuc_prod, but the elements are converted to `dtype`, and the result has it. */
gpuc_node gpuc_sum_as(gpuc_graph *g, gpuc_node x, gpuc_axes axes, gpuc_dtype dtype, bool keepdims);
gpuc_node gpuc_prod_as(gpuc_graph *g, gpuc_node x, gpuc_axes axes, gpuc_dtype dtype, bool keepdims);
gpuc_node gpuc_count_nonzero(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);

/* Running totals, for which integers widen to 64 bits. `include_initial` puts 0, or 1, first. */
gpuc_node gpuc_cumulative_sum(gpuc_graph *g, gpuc_node x, int64_t axis, bool include_initial);
gpuc_node gpuc_cumulative_prod(gpuc_graph *g, gpuc_node x, int64_t axis, bool include_initial);
/* The same in a stated type, like gpuc_sum_as. */
gpuc_node gpuc_cumulative_sum_as(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_dtype dtype,
                                 bool include_initial);
gpuc_node gpuc_cumulative_prod_as(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_dtype dtype,
                                  bool include_initial);
/* Differences of neighbours, taken `order` times, after joining the optional ends to `x`. */
gpuc_node gpuc_diff(gpuc_graph *g, gpuc_node x, int64_t axis, int64_t order, gpuc_node prepend,
                    gpuc_node append);

/* ---- Statistics ---- */

gpuc_node gpuc_mean(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
/* Divides by the count less `correction`. */
gpuc_node gpuc_var(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims);
gpuc_node gpuc_std(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims);
gpuc_node gpuc_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_log_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_logsumexp(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
/* (x - mean) / sqrt(var + epsilon) * weight + bias, of which the last two are optional. */
gpuc_node gpuc_layer_norm(gpuc_graph *g, gpuc_node x, gpuc_node weight, gpuc_node bias,
                          gpuc_axes axes, double epsilon);

/* ---- Order ----
 *
 * Sorts are stable in both directions. The two zeros are equal, and NaN is the largest value.
 * Complex numbers are ordered by their real parts, then their imaginary ones. */

gpuc_node gpuc_argsort(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending);
gpuc_node gpuc_sort(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending);

typedef struct gpuc_top {
    gpuc_node values, indices;
} gpuc_top;

/* The `k` largest, or smallest, elements along an axis, best first. Ties go to the lower index. */
gpuc_top gpuc_top_k(gpuc_graph *g, gpuc_node x, int64_t k, int64_t axis, bool largest);

typedef enum gpuc_side { GPUC_LEFT, GPUC_RIGHT } gpuc_side;

/* Where each of `values` belongs in the ascending vector `sorted`, on one side of its equals. The
 * optional `sorter` holds the positions that put an unsorted vector in order. */
gpuc_node gpuc_searchsorted(gpuc_graph *g, gpuc_node sorted, gpuc_node values, gpuc_side side,
                            gpuc_node sorter);
/* Whether each element of `x` equals one of `members`. */
gpuc_node gpuc_isin(gpuc_graph *g, gpuc_node x, gpuc_node members);

/* ---- Results whose size depends on the data ----
 *
 * Each of these runs a job under the graph's policy and waits for the size. What that job computed
 * stays on the device, and its failure becomes the graph's error. A prepared program cannot
 * repeat the job: the operand must not depend on a parameter, and its random draws are fixed. */

/* The positions of the nonzero elements in row-major order, as one vector. */
gpuc_node gpuc_flatnonzero(gpuc_graph *g, gpuc_node x);
/* The same as a vector for each axis. Returns how many: the rank of `x`, or 0 on failure. */
int gpuc_nonzero(gpuc_graph *g, gpuc_node x, gpuc_node indices[GPUC_MAX_RANK]);

/* Only the members that a job uses are computed. */
typedef struct gpuc_unique {
    gpuc_node values;          /* ascending; every NaN is distinct */
    gpuc_node indices;         /* where each first occurs, in row-major order */
    gpuc_node inverse_indices; /* for each element, its position in `values` */
    gpuc_node counts;
} gpuc_unique;

gpuc_unique gpuc_unique_all(gpuc_graph *g, gpuc_node x);
/* Only `values` and `counts`, which is faster. */
gpuc_unique gpuc_unique_counts(gpuc_graph *g, gpuc_node x);
/* How often each of 0, 1, ... max(x) occurs in a vector, or the sum of its optional weights in
 * float64 or complex128. */
gpuc_node gpuc_bincount(gpuc_graph *g, gpuc_node x, gpuc_node weights, int64_t minlength);

/* ---- Random numbers ----
 *
 * A generator is a seed and a count of its draws. It belongs to no client, and any number of
 * threads may use it at once. A prepared program draws anew at each run. */

typedef struct gpuc_generator gpuc_generator;

gpuc_status gpuc_generator_new(uint64_t seed, gpuc_generator **generator);
/* Seeded by the operating system. */
gpuc_status gpuc_generator_from_entropy(gpuc_generator **generator);
/* An independent generator, whose seed depends on the parent's and on how many it has spawned. */
gpuc_status gpuc_generator_spawn(gpuc_generator *parent, gpuc_generator **child);
void gpuc_generator_free(gpuc_generator *generator);

typedef struct gpuc_generator_state {
    uint64_t seed, next_draw, children;
} gpuc_generator_state;

gpuc_status gpuc_generator_save(const gpuc_generator *generator, gpuc_generator_state *state);
/* A new generator that goes on as the saved one would have. It counts as seeded. */
gpuc_status gpuc_generator_restore(const gpuc_generator_state *state, gpuc_generator **generator);

/* Floats from 0 up to but not including 1. */
gpuc_node gpuc_random(gpuc_graph *g, gpuc_generator *generator, gpuc_shape shape, gpuc_dtype dtype);
/* Floats from `low` up to but not including `high`, which broadcast to the shape. A range that is
 * backwards is an error if its bounds are numbers; in arrays it gives `low`. */
gpuc_node gpuc_random_uniform(gpuc_graph *g, gpuc_generator *generator, gpuc_node low,
                              gpuc_node high, gpuc_shape shape, gpuc_dtype dtype);
/* Likewise for integers and bools. With `endpoint`, `high` is included. */
gpuc_node gpuc_random_integers(gpuc_graph *g, gpuc_generator *generator, gpuc_node low,
                               gpuc_node high, bool endpoint, gpuc_shape shape, gpuc_dtype dtype);
/* Mean 0 and variance 1, in a float or complex type. */
gpuc_node gpuc_random_normal(gpuc_graph *g, gpuc_generator *generator, gpuc_shape shape,
                             gpuc_dtype dtype);
/* Positions along an axis, with the probabilities softmax(logits). The result lacks that axis. */
gpuc_node gpuc_random_categorical(gpuc_graph *g, gpuc_generator *generator, gpuc_node logits,
                                  int64_t axis);
/* 0, 1, ... length - 1 in a random order, as int64. */
gpuc_node gpuc_random_permutation(gpuc_graph *g, gpuc_generator *generator, int64_t length);
