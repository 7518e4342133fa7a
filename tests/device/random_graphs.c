/* Random graphs against the reference, and against themselves when nothing can fuse. The loop's
 * index, which Check prints with a failure, is the seed. */
#include "tests/reference/moves.h"
#include "tests/suites.h"

START_TEST(agrees_with_the_reference) {
    struct outputs outputs = random_graph(_i, true);
    expect_all(outputs.arrays, outputs.count);
}

/* The reference gives this formula some room, but fusing it must not change a bit. */
static gpuc_buffer *read_bent(array x) {
    gpuc_node scaled = gpuc_multiply(g, gpuc_real(g, x->node), gpuc_float(g, 0.37));
    return read_node(g, gpuc_sin(g, gpuc_add(g, scaled, gpuc_float(g, 1.5))));
}

START_TEST(fused_equals_unfused) {
    struct outputs fused = random_graph(_i, true), unfused = random_graph(_i, false);
    expect_all(unfused.arrays, unfused.count);
    for (int i = 0; i < fused.count; i++) {
        if (!is_exact(fused.arrays[i])) /* the order of a sum may differ */
            continue;
        AUTO(gpuc_buffer_free) gpuc_buffer *together = read_bent(fused.arrays[i]);
        AUTO(gpuc_buffer_free) gpuc_buffer *apart = read_bent(unfused.arrays[i]);
        expect_same_bits(together, apart);
    }
}

void random_graphs_tests(TCase *tests) {
    int first = (int)setting("GPUC_TEST_SEED", 0);
    int count = (int)setting("GPUC_TEST_GRAPHS", is_thorough() ? 500 : 12);
    tcase_add_loop_test(tests, agrees_with_the_reference, first, first + count);
    /* Unfused, a graph needs many more kernels. */
    tcase_add_loop_test(tests, fused_equals_unfused, first,
                        first + (int)ceil_div(count, on_host() ? 1 : 12));
}
