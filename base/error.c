#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[ERROR_MESSAGE_SIZE];

/* Formats aside first, because the arguments may include the current message. */
static void set_message(const char *format, va_list arguments, const char *cause) {
    char text[ERROR_MESSAGE_SIZE];
    size_t length = (size_t)vsnprintf(text, sizeof text, format, arguments);
    if (cause && length < sizeof text)
        snprintf(text + length, sizeof text - length, ": %s", cause);
    memcpy(message, text, sizeof message);
}

void error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments, NULL);
    va_end(arguments);
}

void error_set_errno(const char *format, ...) {
    char scratch[128];
    const char *cause = strerror_r(errno, scratch, sizeof scratch);
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments, cause);
    va_end(arguments);
}

void error_prefix(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments, message);
    va_end(arguments);
}

const char *error_message(void) {
    return message;
}

void error_save(struct error *error, gpuc_status status) {
    error->status = status;
    error->message[0] = '\0';
    if (status != GPUC_OK)
        memcpy(error->message, message, sizeof message);
}

gpuc_status error_raise(const struct error *error) {
    if (error->status != GPUC_OK)
        memcpy(message, error->message, sizeof message);
    return error->status;
}
