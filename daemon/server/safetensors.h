/* An edition as a safetensors file; docs/names.md has the format. These block on the disk. */
#pragma once

#include "daemon/server/edition.h"

/* Writes an edition whose tensors are ready, and sets its offsets. */
MUST_CHECK gpuc_status safetensors_write(int fd, struct edition *edition);
/* Fills an edition that has only its title. */
MUST_CHECK gpuc_status safetensors_read_header(int fd, struct edition *edition);
/* Reads the whole file, to free(), and fails unless it is the one that the edition describes.
 * `elements` is where the members' offsets count from. */
MUST_CHECK gpuc_status safetensors_read(int fd, const struct edition *edition, char **file,
                                        const char **elements);
