/* The log: the journal if standard error leads there, and otherwise standard error. Each entry is
 * one line, with its control characters escaped. Any thread may write one. */
#pragma once

#include "base/util.h"

#include <sys/types.h>
#include <syslog.h>

/* An entry's fields in the journal. Those that are NULL are left out. */
struct log_tags {
    int priority;       /* LOG_ERR, LOG_WARNING or LOG_INFO */
    const char *event;  /* GPUC_EVENT; docs/service.md lists them */
    const char *device; /* GPUC_DEVICE */
    const uid_t *user;  /* GPUC_UID */
};

void log_tagged(struct log_tags tags, const char *format, ...) PRINTF_LIKE(2);

#define log_event(level, name, ...)                                                                \
    log_tagged((struct log_tags){.priority = (level), .event = (name)}, __VA_ARGS__)
#define log_warning(...) log_event(LOG_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_event(LOG_ERR, NULL, __VA_ARGS__)
