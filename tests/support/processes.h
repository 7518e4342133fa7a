/* For tests of several processes. */
#pragma once

#include "tests/support/names.h"
#include "tests/support/raw.h"

#define AUTO_BUFFER AUTO(gpuc_buffer_free) gpuc_buffer *

/* int64 elements, too many to travel inline. */
#define LARGE 30000
/* A user and a group that are not expected to have names. */
#define STRANGER 61001

/* Runs `body` in a child process, with what that inherits. */
pid_t fork_into(void (*body)(void));
/* Waits for every descendant, orphans included, if adopt_orphans came before them. Each must have
 * exited with 0 or been killed by SIGKILL. */
void adopt_orphans(void);
void assert_descendants_succeed(void);

/* Lets one process wait for another. It must be made before they part. */
struct gate {
    int ends[2];
};

struct gate gate_new(void);
void gate_open(const struct gate *gate);
void gate_pass(const struct gate *gate);

/* These two need root. */
void admit_strangers(void);
void become_stranger(void);

/* A node of `g` whose job can be stopped at any moment, and would outlast any test, though its
 * sizes suggest less than the default `job_time`. */
gpuc_node hours_of_work(void);
long double tensor_total(gpuc_tensor *tensor);
int64_t buffer_total(const gpuc_buffer *buffer);
/* Updates an int64 tensor with gpuc_host_map. */
void negate_in_place(gpuc_tensor **tensor);
/* Has the daemon write over any free segment of the client's that could hold LARGE elements. */
void churn_segments(void);
/* How many segments this process has mapped as shared memory. */
int shared_mappings(void);

/* Sends a request of which only the body is set. Its reply must be an error that gives `cause`. */
void assert_refused(struct raw *raw, Gpuc__Request request, const char *cause);
