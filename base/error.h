/* A function that fails returns a status and leaves a message in its thread, as with errno. */
#pragma once

#include "base/util.h"
#include "proto/gpuc_types.h"

#define ERROR_MESSAGE_SIZE 1024

/* A failure kept for later or for another thread. */
struct error {
    gpuc_status status;
    char message[ERROR_MESSAGE_SIZE];
};

#define TRY(call)                                                                                  \
    do {                                                                                           \
        gpuc_status tried_ = (call);                                                               \
        if (tried_ != GPUC_OK)                                                                     \
            return tried_;                                                                         \
    } while (0)

/* Each sets this thread's message and yields `status`: `return FAIL(GPUC_INVALID, "...")`.
 * FAIL_ERRNO appends ": <errno's text>"; FAIL_WITHIN puts "<context>: " before the message. */
#define FAIL(status, ...) (error_set(__VA_ARGS__), (status))
#define FAIL_ERRNO(status, ...) (error_set_errno(__VA_ARGS__), (status))
#define FAIL_WITHIN(status, ...) (error_prefix(__VA_ARGS__), (status))
#define FAIL_NO_MEMORY() FAIL(GPUC_OUT_OF_MEMORY, "out of host memory")

void error_set(const char *format, ...) PRINTF_LIKE(1);
void error_set_errno(const char *format, ...) PRINTF_LIKE(1);
void error_prefix(const char *format, ...) PRINTF_LIKE(1);
const char *error_message(void);

/* Records `status`, with this thread's message if it is a failure. */
void error_save(struct error *error, gpuc_status status);
/* Makes a saved failure this thread's again, and returns its status. */
gpuc_status error_raise(const struct error *error);
