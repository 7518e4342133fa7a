/* The parts of the `fork` suite. Each test has a daemon of its own. */
#pragma once

#include "tests/suites.h"
#include "tests/support/processes.h"

void fork_memory_tests(TCase *tests);
