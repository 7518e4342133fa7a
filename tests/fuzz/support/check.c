/* In place of Check's library, whose assertions work only inside its runner. A failure aborts, so
 * that libFuzzer keeps the input. */
#include "base/util.h"

#include <check.h>
#include <stdarg.h>
#include <stdio.h>

void _mark_point(UNUSED const char *file, UNUSED int line) {
}

void _ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...) {
    fprintf(stderr, "%s:%d: %s: ", file, line, expr);
    va_list arguments;
    va_start(arguments, msg);
    if (msg)
        vfprintf(stderr, msg, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}
