/* The parts of the `names` suite. Each test has a daemon of its own. */
#pragma once

#include "tests/suites.h"
#include "tests/support/names.h"

void names_disk_tests(TCase *tests);
void names_user_tests(TCase *tests);
void names_protocol_tests(TCase *tests);
