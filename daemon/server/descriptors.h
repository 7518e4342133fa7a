/* Keeps connections from taking the descriptors that open sessions need for their segments and
 * files. Any thread may call these. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

bool descriptors_allow_session(void);
/* Fails with GPUC_OVER_LIMIT unless they do. */
MUST_CHECK gpuc_status descriptors_check_session(void);
