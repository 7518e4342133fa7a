/* For tests of published names. These fail the test if a call fails. */
#pragma once

#include "tests/support/jobs.h"

DEFINE_AUTO(gpuc_group *, gpuc_group_free)
DEFINE_AUTO(gpuc_listing *, gpuc_listing_free)

#define AUTO_TENSOR AUTO(gpuc_tensor_free) gpuc_tensor *
#define AUTO_PROGRAM AUTO(gpuc_program_free) gpuc_program *
#define TRANSIENT (&(gpuc_publishing){.transient = true})

/* `length` copies of an int64. */
gpuc_tensor *copies_of(int64_t value, int64_t length);
void publish_copies(const char *name, int64_t value, int64_t length,
                    const gpuc_publishing *options);
/* The group of "a" and "b", each with such copies. */
gpuc_status publish_pair(const char *name, int64_t value, int64_t length,
                         const gpuc_publishing *options);

/* The sum of the present version. */
int64_t sum_of(const char *name);
/* The status of taking a snapshot and reading it. */
gpuc_status try_reading(const char *name);
/* What is listed of a name, or NULL. It is valid until the next call. */
const gpuc_listed_name *listed(const char *name);

/* A program of `g` with no parameters and one output. */
gpuc_program *prepare_one(gpuc_node x, unsigned flags);
gpuc_future *run_once(gpuc_program *program);
gpuc_status run_status(gpuc_program *program);
long double run_number(gpuc_program *program);
