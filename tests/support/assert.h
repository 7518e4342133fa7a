/* Assertions about statuses and messages, on top of Check's. */
#pragma once

#include "base/util.h"

#include <check.h>
#include <gpuc.h>
#include <string.h>

/* Like ck_assert_msg, but costs nothing when it holds, which Check's own records in a file. */
#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            ck_abort_msg(__VA_ARGS__);                                                             \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define ASSERT_OK(call)                                                                            \
    do {                                                                                           \
        gpuc_status status_ = (call);                                                              \
        REQUIRE(status_ == GPUC_OK, "%s: status %d: %s", #call, status_, gpuc_error());            \
    } while (0)

/* The rest are pieces of text that must all appear. */
#define ASSERT_MENTIONS(text, ...)                                                                 \
    do {                                                                                           \
        const char *text_ = (text), *pieces_[] = {__VA_ARGS__};                                    \
        for (size_t i_ = 0; i_ < COUNT_OF(pieces_); i_++)                                          \
            REQUIRE(strstr(text_, pieces_[i_]), "\"%s\" lacks \"%s\"", text_, pieces_[i_]);        \
    } while (0)

#define ASSERT_FAILS(call, expected, ...)                                                          \
    do {                                                                                           \
        gpuc_status status_ = (call);                                                              \
        REQUIRE(status_ == (expected), "%s: status %d, not %d (%s)", #call, status_, expected,     \
                status_ ? gpuc_error() : "");                                                      \
        ASSERT_MENTIONS(gpuc_error(), __VA_ARGS__);                                                \
    } while (0)

/* For what another process does in its own time. The deadline only turns a hang into a message. */
#define ASSERT_EVENTUALLY(condition)                                                               \
    for (int64_t deadline_ = now_ns() + 40 * SECOND; !(condition); usleep(2000))                   \
    REQUIRE(now_ns() < deadline_, "never came true: %s", #condition)
