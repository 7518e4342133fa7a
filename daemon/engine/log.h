#pragma once

#include "base/util.h"

/* Writes one line to standard error. Any thread may call it. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
