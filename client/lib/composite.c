/* Functions over axes that are written in terms of the table's ops. The daemon fuses the pieces. */
#include "client/lib/elementwise.h"
#include "client/lib/reduce.h"

#include <math.h>

/* The groups of an array's elements that differ only along some axes. */
struct lanes {
    gpuc_graph *g;
    gpuc_node x; /* in the type to compute in: float64 for integers, float32 for the half types */
    gpuc_shape outline;
    axis_set axes;
    int64_t length;   /* elements in each lane */
    gpuc_dtype dtype; /* of the result, which is rounded once */
};

static gpuc_status lanes_init(struct lanes *lanes, gpuc_graph *g, gpuc_node x,
                              const gpuc_axes *axes) {
    const gpuc_type *type;
    TRY(graph_peek(g, x, &type));
    *lanes = (struct lanes){.g = g, .outline = outline_of(g, x), .length = 1};
    TRY(axes_resolve(&type->shape, axes, &lanes->axes));
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (axis_is_in(lanes->axes, axis))
            lanes->length = length_product(g, lanes->length, lanes->outline.dims[axis]);
    lanes->dtype = inexact_dtype(type->dtype);
    lanes->x = gpuc_astype(g, x, working_dtype(lanes->dtype));
    return GPUC_OK;
}

static gpuc_status real_lanes_init(struct lanes *lanes, gpuc_graph *g, gpuc_node x,
                                   const gpuc_axes *axes) {
    TRY(lanes_init(lanes, g, x, axes));
    if (dtypes[lanes->dtype].kind == KIND_COMPLEX)
        return FAIL(GPUC_BAD_TYPE, "not defined for %s", dtypes[lanes->dtype].name);
    return GPUC_OK;
}

static gpuc_node lane_sum(const struct lanes *lanes, gpuc_node x) {
    return reduce_set(lanes->g, OP_sum, x, lanes->axes);
}

/* Lets one value for each lane broadcast along its lane. */
static gpuc_node spread(const struct lanes *lanes, gpuc_node per_lane) {
    return restore_axes(lanes->g, per_lane, &lanes->outline, lanes->axes);
}

static gpuc_node finish(const struct lanes *lanes, gpuc_node per_lane, bool keepdims) {
    gpuc_node rounded = gpuc_astype(lanes->g, per_lane, lanes->dtype);
    return keepdims ? spread(lanes, rounded) : rounded;
}

/* ---- Moments ---- */

static gpuc_node lane_mean(const struct lanes *lanes) {
    gpuc_graph *g = lanes->g;
    gpuc_node sum = lane_sum(lanes, lanes->x), length = gpuc_length(g, lanes->length);
    if (dtypes[lanes->dtype].kind != KIND_COMPLEX)
        return gpuc_divide(g, sum, length);
    /* Complex division would spread a NaN or an infinity in one part to the other. */
    gpuc_node real = gpuc_divide(g, gpuc_real(g, sum), length);
    return gpuc_make_complex(g, real, gpuc_divide(g, gpuc_imag(g, sum), length));
}

static gpuc_node deviations(const struct lanes *lanes) {
    return gpuc_subtract(lanes->g, lanes->x, spread(lanes, lane_mean(lanes)));
}

/* The length less the correction, or NaN unless that is positive. */
static gpuc_node degrees_of_freedom(const struct lanes *lanes, double correction) {
    gpuc_graph *g = lanes->g;
    if (!is_placeholder(lanes->length)) {
        double freedom = (double)lanes->length - correction;
        return gpuc_float(g, freedom > 0 ? freedom : NAN);
    }
    gpuc_node length = gpuc_astype(g, gpuc_length(g, lanes->length), working_dtype(lanes->dtype));
    gpuc_node freedom = gpuc_subtract(g, length, gpuc_float(g, correction));
    return gpuc_where(g, gpuc_greater(g, freedom, gpuc_int(g, 0)), freedom, gpuc_float(g, NAN));
}

/* Two passes, because the mean of squares less the square of the mean cancels badly. */
static gpuc_node lane_variance(struct lanes *lanes, gpuc_node deviation, double correction) {
    gpuc_graph *g = lanes->g;
    gpuc_node square;
    if (dtypes[lanes->dtype].kind == KIND_COMPLEX) {
        square = gpuc_square(g, gpuc_real(g, deviation));
        square = gpuc_add(g, square, gpuc_square(g, gpuc_imag(g, deviation)));
        lanes->dtype = dtypes[lanes->dtype].part;
    } else {
        square = gpuc_square(g, deviation);
    }
    gpuc_node sum = lane_sum(lanes, square);
    return gpuc_divide(g, sum, degrees_of_freedom(lanes, correction));
}

gpuc_node gpuc_mean(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims) {
    struct lanes lanes;
    TRY_BUILD(g, "mean", lanes_init(&lanes, g, x, &axes));
    return finish(&lanes, lane_mean(&lanes), keepdims);
}

gpuc_node gpuc_var(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims) {
    struct lanes lanes;
    TRY_BUILD(g, "var", lanes_init(&lanes, g, x, &axes));
    return finish(&lanes, lane_variance(&lanes, deviations(&lanes), correction), keepdims);
}

gpuc_node gpuc_std(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims) {
    struct lanes lanes;
    TRY_BUILD(g, "std", lanes_init(&lanes, g, x, &axes));
    return finish(&lanes, gpuc_sqrt(g, lane_variance(&lanes, deviations(&lanes), correction)),
                  keepdims);
}

gpuc_node gpuc_layer_norm(gpuc_graph *g, gpuc_node x, gpuc_node weight, gpuc_node bias,
                          gpuc_axes axes, double epsilon) {
    struct lanes lanes;
    TRY_BUILD(g, "layer_norm", real_lanes_init(&lanes, g, x, &axes));
    gpuc_node deviation = deviations(&lanes);
    gpuc_node variance = lane_variance(&lanes, deviation, 0);
    gpuc_node scale = gpuc_sqrt(g, gpuc_add(g, variance, gpuc_float(g, epsilon)));
    gpuc_node y = gpuc_divide(g, deviation, spread(&lanes, scale));
    if (is_given(weight))
        y = gpuc_multiply(g, y, weight);
    if (is_given(bias))
        y = gpuc_add(g, y, bias);
    gpuc_dtype dtype = common_dtype(g, (gpuc_node[]){x, weight, bias}, 3);
    return gpuc_astype(g, y, dtype_promote(lanes.dtype, dtype));
}

/* ---- Exponentials, shifted by the largest element so that they cannot overflow ---- */

/* An empty lane has no largest element, and any shift will do: its sum is 0. */
static gpuc_node lane_peak(const struct lanes *lanes) {
    return reduce_set(lanes->g, length_is_zero(lanes->g, lanes->length) ? OP_sum : OP_max, lanes->x,
                      lanes->axes);
}

/* Shifting by an infinity would turn the infinite results into NaN. */
static gpuc_node finite_lane_peak(const struct lanes *lanes) {
    gpuc_node peak = lane_peak(lanes);
    gpuc_node finite = gpuc_isfinite(lanes->g, peak);
    return gpuc_where(lanes->g, finite, peak, gpuc_int(lanes->g, 0));
}

static gpuc_node shifted_by(const struct lanes *lanes, gpuc_node peak) {
    return gpuc_subtract(lanes->g, lanes->x, spread(lanes, peak));
}

static gpuc_node lane_log_sum_exp(const struct lanes *lanes, gpuc_node shifted) {
    return gpuc_log(lanes->g, lane_sum(lanes, gpuc_exp(lanes->g, shifted)));
}

gpuc_node gpuc_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes) {
    struct lanes lanes;
    TRY_BUILD(g, "softmax", real_lanes_init(&lanes, g, x, &axes));
    gpuc_node weight = gpuc_exp(g, shifted_by(&lanes, lane_peak(&lanes)));
    gpuc_node total = spread(&lanes, lane_sum(&lanes, weight));
    return gpuc_astype(g, gpuc_divide(g, weight, total), lanes.dtype);
}

gpuc_node gpuc_log_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes) {
    struct lanes lanes;
    TRY_BUILD(g, "log_softmax", real_lanes_init(&lanes, g, x, &axes));
    gpuc_node shifted = shifted_by(&lanes, finite_lane_peak(&lanes));
    gpuc_node log_total = spread(&lanes, lane_log_sum_exp(&lanes, shifted));
    return gpuc_astype(g, gpuc_subtract(g, shifted, log_total), lanes.dtype);
}

gpuc_node gpuc_logsumexp(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims) {
    struct lanes lanes;
    TRY_BUILD(g, "logsumexp", real_lanes_init(&lanes, g, x, &axes));
    gpuc_node peak = finite_lane_peak(&lanes);
    gpuc_node log_total = lane_log_sum_exp(&lanes, shifted_by(&lanes, peak));
    return finish(&lanes, gpuc_add(g, log_total, peak), keepdims);
}
