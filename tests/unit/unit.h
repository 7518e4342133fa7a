/* Tests of the daemon's parts that need no device and no client. */
#pragma once

#include "base/error.h"

#include <check.h>

#define ASSERT_OK(call) ck_assert_msg((call) == GPUC_OK, "%s: %s", #call, error_message())

TCase *admission_tests(void);
TCase *allocator_tests(void);
TCase *domain_tests(void);
TCase *express_tests(void);
TCase *host_tests(void);
TCase *loop_tests(void);
TCase *part_tests(void);
TCase *placement_tests(void);
TCase *plan_tests(void);
TCase *product_tests(void);
TCase *random_plan_tests(void);
TCase *queue_tests(void);
TCase *radix_tests(void);
TCase *strand_tests(void);
/* Has no tests unless NVRTC is installed. */
TCase *cuda_text_tests(void);
