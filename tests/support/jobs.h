/* For tests of the order of jobs and of what they copy. */
#pragma once

#include "tests/support/fixture.h"

DEFINE_AUTO(gpuc_stream *, gpuc_stream_free)
DEFINE_AUTO(gpuc_pool *, gpuc_pool_free)
DEFINE_AUTO(gpuc_program *, gpuc_program_free)

#define AUTO_FUTURE AUTO(gpuc_future_free) gpuc_future *
/* A policy for the device under test: `PINNED(.stream = stream)`. */
#define PINNED(...) (&(gpuc_policy){.device = pinned.device, __VA_ARGS__})
#define AFTER(future) .after = (gpuc_future *[]){future}, .after_count = 1

#define INPUTS(...) (gpuc_input[]){__VA_ARGS__}, COUNT_OF(((gpuc_input[]){__VA_ARGS__}))
#define PARAMETERS(...) (gpuc_node[]){__VA_ARGS__}, COUNT_OF(((gpuc_node[]){__VA_ARGS__}))

/* These fail the test if the call fails. */
/* For the device under test. Replaces `g`, since a program does not need its graph. */
gpuc_program *prepare(gpuc_node y, const gpuc_node *parameters, size_t count);
gpuc_stream *new_stream(void);
gpuc_future *submit_under(const gpuc_policy *policy, gpuc_node x, unsigned flags);
/* The first output, which may still be pending, as an input of `g`. */
gpuc_node pending_node(gpuc_future *future);

/* A node whose job runs out of memory, with FAILING_TEXT in its message. */
gpuc_node failing_node(void);
#define FAILING_TEXT "35184372088832 bytes"

/* Calls `attempt` while a long job runs on the device under test, under `policy`. An attempt that
 * finds the job over too soon returns false, and is repeated beside a longer one. */
void attempt_while_blocked(const gpuc_policy *policy, bool (*attempt)(gpuc_future *blocker));
/* Whether the blocker outlasted the daemon's handling of every request so far. */
bool still_blocks(gpuc_future *blocker);

int64_t jobs_started(void);
/* The bytes that the device has uploaded and downloaded. */
int64_t bytes_copied(const char *device);
bool on_cpu(void);
/* Whether the memory of the device under test is the host's. */
bool is_unified(gpuc_client *session);
