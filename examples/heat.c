/* gpuc-heat [STEPS]
 *
 * Heat spreads over a torus, driven by an event loop that never waits for a job. It prints the
 * warmest temperature at the end. */
#include <gpuc.h>

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* Steps this small would otherwise take less time than the jobs that carry them. */
enum { SIDE = 256, STEPS_PER_JOB = 50 };
#define RATE 0.01

struct simulation {
    gpuc_program *advance;
    long jobs_left;
};

static gpuc_node step(gpuc_graph *g, gpuc_node u) {
    gpuc_node flow = gpuc_multiply(g, gpuc_float(g, -4), u);
    for (int axis = 0; axis < 2; axis++)
        for (int shift = -1; shift <= 1; shift += 2)
            flow = gpuc_add(g, flow, gpuc_roll(g, u, GPUC_SHAPE(shift), GPUC_AXES(axis)));
    return gpuc_add(g, u, gpuc_multiply(g, gpuc_float(g, RATE), flow));
}

/* The program's results are the next state, which stays on the device, and its maximum. */
static gpuc_status prepare(gpuc_client *client, gpuc_program **advance) {
    gpuc_graph *g = gpuc_graph_new(client);
    gpuc_node first = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(SIDE, SIDE)), u = first;
    for (int i = 0; i < STEPS_PER_JOB; i++)
        u = step(g, u);
    gpuc_output outputs[] = {{u, GPUC_KEEP}, {gpuc_max(g, u, GPUC_ALL_AXES, false), GPUC_READ}};
    gpuc_status status = gpuc_prepare(g, &first, 1, outputs, 2, advance);
    gpuc_graph_free(g);
    return status;
}

static gpuc_status go_on(gpuc_future *done, const gpuc_policy *same, void *context,
                         gpuc_future **next) {
    struct simulation *simulation = context;
    if (--simulation->jobs_left <= 0)
        return GPUC_OK;
    gpuc_tensor *state;
    gpuc_status status = gpuc_future_tensor(done, 0, &state);
    if (status != GPUC_OK)
        return status;
    status = gpuc_try_run(simulation->advance, &(gpuc_input){.tensor = state}, 1, same, next);
    gpuc_tensor_free(state);
    return status == GPUC_OK ? gpuc_then(*next, go_on, simulation) : status;
}

static gpuc_status start(struct simulation *simulation, gpuc_future **chain) {
    static float waves[SIDE][SIDE];
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            waves[row][column] =
                (float)(cos(2 * M_PI * row / SIDE) * cos(2 * M_PI * column / SIDE));
    gpuc_status status =
        gpuc_run(simulation->advance, &(gpuc_input){.data = waves}, 1, NULL, chain);
    return status == GPUC_OK ? gpuc_then(*chain, go_on, simulation) : status;
}

/* A real program would watch its other descriptors here too. */
static gpuc_status serve_until(gpuc_client *client, gpuc_future *chain) {
    struct pollfd event = {.events = POLLIN};
    gpuc_status status = gpuc_descriptor(client, &event.fd);
    while (status == GPUC_OK && !gpuc_ready(chain))
        if (poll(&event, 1, -1) > 0)
            status = gpuc_dispatch(client);
    return status;
}

int main(int argc, char **argv) {
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 100000;
    struct simulation simulation = {.jobs_left = steps / STEPS_PER_JOB};
    gpuc_client *client = NULL;
    gpuc_future *chain = NULL;
    gpuc_buffer *warmest = NULL;
    bool worked = gpuc_connect(NULL, &client) == GPUC_OK &&
                  prepare(client, &simulation.advance) == GPUC_OK &&
                  start(&simulation, &chain) == GPUC_OK && serve_until(client, chain) == GPUC_OK &&
                  gpuc_future_buffer(chain, 1, &warmest) == GPUC_OK;
    if (worked)
        printf("%.4f\n", *(const float *)gpuc_buffer_data(warmest));
    else
        fprintf(stderr, "%s\n", gpuc_error());

    gpuc_buffer_free(warmest);
    gpuc_future_free(chain);
    gpuc_program_free(simulation.advance);
    gpuc_client_free(client);
    return !worked;
}
