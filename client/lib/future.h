/* A job that has been sent, and its results. */
#pragma once

#include "client/lib/exchange.h"
#include "client/lib/graph.h"

struct future_output {
    gpuc_type type;
    bool read;
    gpuc_tensor *tensor; /* a reference, if the output is kept */
    gpuc_buffer *buffer; /* a reference, once somebody has asked for it */
};

struct gpuc_future {
    gpuc_client *client; /* a reference */
    struct request request;
    size_t count;
    struct future_output outputs[];
};

DEFINE_AUTO(gpuc_future *, gpuc_future_free)

/* Checks the outputs, and makes a future whose request is still to be sent. */
MUST_CHECK gpuc_status future_new(const gpuc_graph *g, const gpuc_output *outputs, size_t count,
                                  gpuc_future **future);
