/* gpuc-demo [DEVICE]
 *
 * Submits several jobs without waiting, then checks each answer against plain C and prints where
 * the job ran. Without a device, the daemon places them. */
#include <gpuc.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 512, COLUMNS = 512 };

static float a[ROWS][COLUMNS], b[ROWS][COLUMNS];

static gpuc_node build_blend(gpuc_graph *g, gpuc_node x, gpuc_node y) {
    return gpuc_tanh(g, gpuc_add(g, gpuc_multiply(g, gpuc_float(g, 2.5), x), y));
}

static double expect_blend(int row, int column) {
    return tanh(2.5 * a[row][column] + b[row][column]);
}

static gpuc_node build_distance(gpuc_graph *g, gpuc_node x, gpuc_node y) {
    return gpuc_sum(g, gpuc_square(g, gpuc_subtract(g, x, y)), GPUC_ALL_AXES, false);
}

static double expect_distance(int row, int column) {
    double sum = 0;
    for (row = 0; row < ROWS; row++)
        for (column = 0; column < COLUMNS; column++)
            sum += pow(a[row][column] - b[row][column], 2);
    return sum;
}

static gpuc_node build_softmax(gpuc_graph *g, gpuc_node x, gpuc_node y) {
    return gpuc_softmax(g, gpuc_add(g, x, y), GPUC_AXES(-1));
}

static double expect_softmax(int row, int column) {
    double sum = 0;
    for (int i = 0; i < COLUMNS; i++)
        sum += exp((double)a[row][i] + b[row][i]);
    return exp((double)a[row][column] + b[row][column]) / sum;
}

static gpuc_node build_product(gpuc_graph *g, gpuc_node x, gpuc_node y) {
    return gpuc_matmul(g, x, gpuc_matrix_transpose(g, y));
}

static double expect_product(int row, int column) {
    double sum = 0;
    for (int i = 0; i < COLUMNS; i++)
        sum += (double)a[row][i] * b[column][i];
    return sum;
}

static const struct job {
    const char *formula;
    gpuc_node (*build)(gpuc_graph *g, gpuc_node x, gpuc_node y);
    double (*expect)(int row, int column); /* one element of the result */
} jobs[] = {
    {"tanh(2.5 * a + b)", build_blend, expect_blend},
    {"sum(square(a - b))", build_distance, expect_distance},
    {"softmax(a + b, axis=-1)", build_softmax, expect_softmax},
    {"a @ b.T", build_product, expect_product},
};

enum { JOB_COUNT = sizeof jobs / sizeof *jobs };

static void must(gpuc_status status) {
    if (status != GPUC_OK) {
        fprintf(stderr, "gpuc-demo: %s\n", gpuc_error());
        exit(EXIT_FAILURE);
    }
}

/* Values in (0, 1] that differ from one process to the next. */
static gpuc_node random_matrix(gpuc_graph *g, float matrix[ROWS][COLUMNS]) {
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            matrix[row][column] = (float)(1 - drand48());
    return gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(ROWS, COLUMNS), matrix);
}

static bool is_right(const struct job *job, const gpuc_buffer *result) {
    const float *got = gpuc_buffer_data(result);
    /* Every 13th element reaches all rows and columns, and keeps plain C quick. */
    for (int i = 0; i < gpuc_shape_size(&gpuc_buffer_type(result)->shape); i += 13) {
        double expected = job->expect(i / COLUMNS, i % COLUMNS);
        if (!(fabs(got[i] - expected) <= 1e-5 * expected))
            return false;
    }
    return true;
}

/* Waits for the job, and returns whether its answer is right. */
static bool report(const struct job *job, gpuc_future *future, const char *asked) {
    gpuc_buffer *result;
    gpuc_job_info info;
    must(gpuc_future_buffer(future, 0, &result));
    must(gpuc_future_info(future, &info));
    bool right = is_right(job, result);
    printf("%-8d %-24s %-9s %-9s %-7d %-10s %s\n", getpid(), job->formula, asked ? asked : "-",
           info.device, info.stream, gpuc_buffer_is_shared(result) ? "shared" : "inline",
           right ? "right" : "WRONG");
    gpuc_buffer_free(result);
    return right;
}

int main(int argc, char **argv) {
    gpuc_policy policy = {.device = argc > 1 ? argv[1] : NULL};
    gpuc_client *client;
    must(gpuc_connect(NULL, &client));

    srand48(getpid());
    gpuc_graph *g = gpuc_graph_new(client);
    gpuc_node x = random_matrix(g, a);
    gpuc_node y = random_matrix(g, b);

    /* OpenCL's first matrix product compiles for up to 15 s, so there the last job is left out. */
    bool opencl = policy.device && strstr(policy.device, "opencl");
    int count = opencl ? JOB_COUNT - 1 : JOB_COUNT;
    gpuc_future *futures[JOB_COUNT];
    for (int i = 0; i < count; i++) {
        gpuc_output output = {jobs[i].build(g, x, y), GPUC_READ};
        must(gpuc_submit(g, &output, 1, &policy, &futures[i]));
    }
    gpuc_graph_free(g);

    bool all_right = true;
    for (int i = 0; i < count; i++) {
        all_right &= report(&jobs[i], futures[i], policy.device);
        gpuc_future_free(futures[i]);
    }
    gpuc_client_free(client);
    return all_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
