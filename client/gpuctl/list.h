/* Describing published names. */
#pragma once

#include "client/gpuctl/failure.h"

/* Prints these names, with their members; or if there are none, all that the caller may read. */
outcome list_names(gpuc_client *client, const char *const *names, size_t count, bool as_json);
