/* The smallest client: tanh(2.5 * x), on whichever device the daemon chooses. */
#include <gpuc.h>

#include <stdio.h>

int main(void) {
    gpuc_client *client;
    if (gpuc_connect(NULL, &client) != GPUC_OK) {
        fprintf(stderr, "%s\n", gpuc_error());
        return 1;
    }

    /* Builders need no checks: the graph remembers its first error, and gpuc_read reports it. */
    const float values[] = {-1, 0, 0.5f, 1};
    gpuc_graph *g = gpuc_graph_new(client);
    gpuc_node x = gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(4), values);
    gpuc_node y = gpuc_tanh(g, gpuc_multiply(g, gpuc_float(g, 2.5), x));

    gpuc_buffer *result = NULL;
    gpuc_status status = gpuc_read(g, y, NULL, &result);
    if (status == GPUC_OK) {
        const float *got = gpuc_buffer_data(result);
        printf("%.3f %.3f %.3f %.3f\n", got[0], got[1], got[2], got[3]);
    } else {
        fprintf(stderr, "%s\n", gpuc_error());
    }

    gpuc_buffer_free(result);
    gpuc_graph_free(g);
    gpuc_client_free(client);
    return status != GPUC_OK;
}
