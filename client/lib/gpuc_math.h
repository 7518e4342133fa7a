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

/* Floats become integers by truncation, saturating, with NaN as 0. Integers wrap. */
gpuc_node gpuc_astype(gpuc_graph *g, gpuc_node x, gpuc_dtype dtype);
gpuc_node gpuc_clip(gpuc_graph *g, gpuc_node x, gpuc_node low, gpuc_node high);
gpuc_node gpuc_matmul(gpuc_graph *g, gpuc_node a, gpuc_node b);

gpuc_node gpuc_mean(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
/* Divides by the count less `correction`. */
gpuc_node gpuc_var(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims);
gpuc_node gpuc_std(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims);
gpuc_node gpuc_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_log_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_logsumexp(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
