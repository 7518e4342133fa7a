/* A function that fails records why and returns the exit status. Its callers add what they know,
 * and main prints the message once. */
#pragma once

#include "base/util.h"
#include "gpuc.h"

typedef enum outcome { DONE = 0, FAILED = 1, MISUSED = 2, NO_DAEMON = 3 } outcome;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        outcome tried_ = (call);                                                                   \
        if (tried_ != DONE)                                                                        \
            return tried_;                                                                         \
    } while (0)

/* A macro, so that compilers see which outcome it gives. */
#define FAIL(result, ...) (failure_record(__VA_ARGS__), (result))

/* The arguments may include failure_message(). */
void failure_record(const char *format, ...) PRINTF_LIKE(1);
const char *failure_message(void);

/* Passes an outcome on, with `subject: ` before the message if it is a failure. */
static inline outcome concerning(const char *subject, outcome result) {
    return result == DONE ? DONE : FAIL(result, "%s: %s", subject, failure_message());
}

/* The outcome of a call into libgpuc. */
static inline outcome library(gpuc_status status) {
    if (status == GPUC_OK)
        return DONE;
    return FAIL(status == GPUC_UNAVAILABLE ? NO_DAEMON : FAILED, "%s", gpuc_error());
}

DEFINE_AUTO(gpuc_client *, gpuc_client_free)
DEFINE_AUTO(gpuc_graph *, gpuc_graph_free)
DEFINE_AUTO(gpuc_buffer *, gpuc_buffer_free)
DEFINE_AUTO(gpuc_future *, gpuc_future_free)
