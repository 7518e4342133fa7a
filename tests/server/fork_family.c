#include "tests/server/fork.h"

struct things made;
struct gate gate, back;

void start_family(void) {
    /* Over tcp, only its lease ends the session of a parent whose child has its connection.
     * Some parents leave a job that would use all the time to drain. */
    use_own_daemon("[remote]\nlease = 3\n[daemon]\ndrain = 1\n");
    adopt_orphans();
    gate = gate_new();
    back = gate_new();
}

void make_things(void) {
    made.tensor = keep_node(g, gpuc_iota(g, LARGE));
    made.stream = new_stream();
    ASSERT_OK(gpuc_pool_new(client, MIB, &made.pool));
    AUTO_BUFFER values = read_node(g, gpuc_iota(g, LARGE));
    for (int i = 0; i < 2; i++) {
        gpuc_node constant = gpuc_array(g, GPUC_INT64, GPUC_SHAPE(LARGE), gpuc_buffer_data(values));
        made.node = total(g, gpuc_add(g, gpuc_from_tensor(g, made.tensor), constant));
        if (i == 0)
            made.program = prepare(made.node, NULL, 0);
    }
}

void use_things(void) {
    for (int i = 0; i < 10; i++) {
        REQUIRE(tensor_total(made.tensor) == triangle_value(LARGE), "the tensor is wrong");
        REQUIRE(run_number(made.program) == 2 * triangle_value(LARGE), "the program is wrong");
    }
    const gpuc_policy *policy = PINNED(.stream = made.stream, .pool = made.pool);
    AUTO_FUTURE future = submit_under(policy, made.node, GPUC_READ);
    ASSERT_OK(gpuc_stream_wait(made.stream));
    REQUIRE(future_number(future) == 2 * triangle_value(LARGE), "the graph is wrong");
    ASSERT_FAILS(gpuc_eval(g, gpuc_iota(g, MIB), policy, &(gpuc_tensor *){0}), GPUC_OUT_OF_MEMORY,
                 "pool is full");
}

void free_things(void) {
    gpuc_tensor_free(TAKE(made.tensor));
    gpuc_program_free(TAKE(made.program));
    gpuc_stream_free(TAKE(made.stream));
    gpuc_pool_free(TAKE(made.pool));
    gpuc_future_free(TAKE(made.future));
    new_graph();
}

void end_family(void) {
    assert_descendants_succeed();
    free_things();
    reconnect();
    assert_all_released();
}

void wait_at_gate(void) {
    gate_pass(&gate);
}
