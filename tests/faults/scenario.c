#include "tests/faults/scenario.h"

#include "base/error.h"
#include "tests/support/processes.h"

#define AUTO_GRAPH AUTO(gpuc_graph_free) gpuc_graph *
#define SIDE 128
#define RUNS 6

static int64_t counting[LARGE];

static gpuc_status check_number(gpuc_future *future, int64_t expected) {
    AUTO_BUFFER buffer = NULL;
    TRY(gpuc_future_buffer(future, 0, &buffer));
    int64_t number = *(const int64_t *)gpuc_buffer_data(buffer);
    REQUIRE(number == expected, "a job gave %ld, not %ld", number, expected);
    return GPUC_OK;
}

static gpuc_status check_node(const struct stage *stage, gpuc_graph *graph, gpuc_node x,
                              int64_t expected) {
    AUTO_FUTURE future = NULL;
    gpuc_output output = {gpuc_astype(graph, x, GPUC_INT64), GPUC_READ};
    TRY(gpuc_submit(graph, &output, 1, &stage->policy, &future));
    return check_number(future, expected);
}

static gpuc_status upload(const struct stage *stage, gpuc_tensor **tensor) {
    return gpuc_upload(stage->client, GPUC_INT64, GPUC_SHAPE(LARGE), counting, &stage->policy,
                       tensor);
}

/* ---- The acts ---- */

static gpuc_status visit(const struct stage *stage) {
    AUTO(gpuc_client_free) gpuc_client *visitor = NULL;
    AUTO(free) char *report = NULL;
    TRY(gpuc_connect(stage->endpoint, &visitor));
    TRY(gpuc_daemon_status(visitor, &report));
    ASSERT_MENTIONS(report, "\"devices\"");
    return GPUC_OK;
}

static gpuc_status upload_and_download(const struct stage *stage) {
    AUTO_TENSOR tensor = NULL;
    AUTO_BUFFER buffer = NULL;
    TRY(upload(stage, &tensor));
    TRY(gpuc_download(tensor, &buffer));
    REQUIRE(memcmp(gpuc_buffer_data(buffer), counting, sizeof counting) == 0, "a wrong download");
    return GPUC_OK;
}

/* The second job reads a result that is still pending, and both have a stream and a pool. */
static gpuc_status chain_kernels(const struct stage *given) {
    struct stage stage = *given;
    AUTO(gpuc_stream_free) gpuc_stream *stream = NULL;
    AUTO(gpuc_pool_free) gpuc_pool *pool = NULL;
    TRY(gpuc_stream_new(stage.client, &stream));
    TRY(gpuc_pool_new(stage.client, GIB, &pool));
    stage.policy.stream = stream;
    stage.policy.pool = pool;

    AUTO_GRAPH graph = gpuc_graph_new(stage.client);
    gpuc_node x = gpuc_array(graph, GPUC_INT64, GPUC_SHAPE(LARGE), counting);
    gpuc_node below = gpuc_subtract(graph, gpuc_max(graph, x, GPUC_ALL_AXES, false), x);
    AUTO_FUTURE first = NULL;
    AUTO_TENSOR pending = NULL;
    TRY(gpuc_submit(graph, &(gpuc_output){below, GPUC_KEEP}, 1, &stage.policy, &first));
    TRY(gpuc_future_tensor(first, 0, &pending));
    return check_node(&stage, graph, total(graph, gpuc_from_tensor(graph, pending)),
                      triangle_value(LARGE));
}

/* CLBlast takes many seconds to compile, so OpenCL gets a product for a skinny kernel. */
static gpuc_status multiply(const struct stage *stage) {
    static float ones[SIDE * SIDE];
    for (size_t i = 0; i < COUNT_OF(ones); i++)
        ones[i] = 1;
    int64_t rows = strstr(stage->policy.device, "opencl") ? 1 : 16;
    AUTO_GRAPH graph = gpuc_graph_new(stage->client);
    gpuc_node product =
        gpuc_matmul(graph, gpuc_array(graph, GPUC_FLOAT32, GPUC_SHAPE(rows, SIDE), ones),
                    gpuc_array(graph, GPUC_FLOAT32, GPUC_SHAPE(SIDE, SIDE), ones));
    return check_node(stage, graph, total(graph, product), rows * SIDE * SIDE);
}

static gpuc_status run_together(const struct stage *stage, gpuc_program *program) {
    gpuc_future *futures[RUNS] = {0};
    gpuc_status status = GPUC_OK;
    for (int i = 0; i < RUNS && status == GPUC_OK; i++)
        status = gpuc_run(program, INPUTS({.data = &counting[i]}), &stage->policy, &futures[i]);
    for (int i = 0; i < RUNS; i++) {
        status = status ?: check_number(futures[i], 2 * i + 1);
        gpuc_future_free(futures[i]);
    }
    return status;
}

/* First a batch, of jobs that wait for one plan; then jobs that are remembered and replayed. */
static gpuc_status run_prepared(const struct stage *stage) {
    AUTO_GRAPH graph = gpuc_graph_new(stage->client);
    AUTO_PROGRAM program = NULL;
    gpuc_node pair = gpuc_parameter(graph, GPUC_INT64, GPUC_SHAPE(2));
    TRY(gpuc_prepare(graph, &pair, 1, &(gpuc_output){total(graph, pair), GPUC_READ}, 1, &program));
    TRY(run_together(stage, program));
    for (int i = 0; i < RUNS; i++) {
        AUTO_FUTURE future = NULL;
        TRY(gpuc_run(program, INPUTS({.data = &counting[i]}), &stage->policy, &future));
        TRY(check_number(future, 2 * i + 1));
    }
    return GPUC_OK;
}

static gpuc_status follow_name(const struct stage *stage, gpuc_tensor *rows) {
    AUTO_GRAPH graph = gpuc_graph_new(stage->client);
    AUTO_PROGRAM program = NULL;
    AUTO_FUTURE future = NULL;
    gpuc_output sum = {total(graph, gpuc_from_name(graph, "grown")), GPUC_READ};
    TRY(gpuc_prepare(graph, NULL, 0, &sum, 1, &program));
    gpuc_graph_free(TAKE(graph));
    TRY(gpuc_append(stage->client, "grown", rows, NULL));
    TRY(gpuc_run(program, NULL, 0, &stage->policy, &future));
    return check_number(future, 2 * triangle_value(LARGE));
}

static gpuc_status crowd_out_names(const struct stage *stage) {
    AUTO_GRAPH graph = gpuc_graph_new(stage->client);
    AUTO_TENSOR ballast = NULL;
    gpuc_shape shape = GPUC_SHAPE(SCENARIO_HOST_LIMIT - sizeof counting);
    return gpuc_eval(graph, filled(graph, GPUC_INT8, shape, 0), &(gpuc_policy){.device = "host"},
                     &ballast);
}

static gpuc_status publish(const struct stage *stage) {
    AUTO_TENSOR tensor = NULL;
    TRY(upload(stage, &tensor));
    TRY(gpuc_publish_group(stage->client, "kept", &(gpuc_member){"a", tensor}, 1, NULL));
    TRY(gpuc_publish(stage->client, "grown", tensor, NULL));
    TRY(follow_name(stage, tensor));
    gpuc_tensor_free(TAKE(tensor));
    TRY(crowd_out_names(stage));

    AUTO(gpuc_listing_free) gpuc_listing *listing = NULL;
    TRY(gpuc_list_names(stage->client, &listing));
    REQUIRE(listing->count == 2, "%zu names are listed", listing->count);
    AUTO_GRAPH graph = gpuc_graph_new(stage->client);
    TRY(check_node(stage, graph, total(graph, gpuc_from_name(graph, "kept/a")),
                   triangle_value(LARGE)));
    return gpuc_unpublish(stage->client, "grown");
}

const struct act acts[ACT_COUNT] = {
    {"a session", visit},    {"transfers", upload_and_download},   {"kernels", chain_kernels},
    {"a product", multiply}, {"a prepared program", run_prepared}, {"names", publish},
};

void scenario_init(void) {
    for (int i = 0; i < LARGE; i++)
        counting[i] = i;
}

void scenario_clear(gpuc_client *session) {
    const char *names[] = {"kept", "grown"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        gpuc_status status = gpuc_unpublish(session, names[i]);
        REQUIRE(status == GPUC_OK || status == GPUC_NOT_FOUND, "%s", gpuc_error());
    }
}
