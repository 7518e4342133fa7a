/* The parts of the `fork` suite. Each test has a daemon of its own. */
#pragma once

#include "tests/suites.h"
#include "tests/support/processes.h"

/* What a parent makes for its children. */
extern struct things {
    gpuc_tensor *tensor;
    gpuc_program *program;
    gpuc_node node; /* of `g` */
    gpuc_stream *stream;
    gpuc_pool *pool;
    gpuc_future *future;
} made;

extern struct gate gate, back; /* for a child to wait for its parent, and the reverse */

void start_family(void);
/* Waits for every descendant, frees the things, and checks that the daemon keeps nothing. */
void end_family(void);
void wait_at_gate(void);

/* The program's and the node's values are twice the tensor's total. */
void make_things(void);
/* Runs enough jobs for rings, and for the daemon to remember one. */
void use_things(void);
void free_things(void);

void fork_job_tests(TCase *tests);
void fork_memory_tests(TCase *tests);
