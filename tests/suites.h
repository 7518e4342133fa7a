/* Every suite. `NAME_tests` adds a suite's tests to a Check case. */
#pragma once

#include "tests/support/fixture.h"

/* Run once for each device, in a case named after it. */
/* clang-format off */
#define DEVICE_SUITES(X)                                                                           \
    X(elementwise) X(types) X(views) X(reductions) X(matmul) X(pitfalls) X(determinism)            \
    X(random) X(random_graphs) X(fusion) X(caches) X(jobs) X(eviction) X(exhaustion)               \
    X(indexing) X(scans) X(sorting) X(top_k) X(scale) X(large_kernels)                            \
    X(composing) X(prepared) X(host_map) X(several_devices) X(batching) X(slices) X(following) \
    X(restart) X(markers) X(long_jobs) X(bands)
/* clang-format on */

/* Run once, in a case named "server", on the host. */
/* clang-format off */
#define SERVER_SUITES(X)                                                                           \
    X(builder) X(remote) X(monitor) X(null_lists) X(fork) X(tokens) X(sessions)                    \
    X(startup) X(protocol) X(policies) X(callbacks) X(names) X(ring) X(limits)
/* clang-format on */

#define DECLARE_SUITE(name) void name##_tests(TCase *tests);
DEVICE_SUITES(DECLARE_SUITE)
SERVER_SUITES(DECLARE_SUITE)
