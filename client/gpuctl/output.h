/* Where results go. A regular file is written under another name and renamed into place, so that
 * no reader sees half of it and a failed run changes nothing. */
#pragma once

#include "client/gpuctl/format.h"

struct output {
    const char *path; /* as given; "-" for standard output */
    const struct format *format;
    FILE *file;
    const char *target; /* the file to replace; NULL for a stream, which is written directly */
    char *draft;        /* its replacement, once that exists */
    struct output *previous_draft;
};

/* Chooses the format: by extension, else `fallback`. Touches no file. */
outcome output_init(struct output *output, const char *path, const struct format *fallback);
/* Call it before the job runs, to fail early. `output` must last until the process ends, when its
 * draft is removed if it was never committed. */
outcome output_open(struct output *output);
outcome output_write(struct output *output, const gpuc_buffer *array);
outcome output_commit(struct output *output);

/* Reports any error that writing to standard output has met. */
outcome flush_standard_output(void);
