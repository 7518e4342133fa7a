/* The kinds of file that hold an array. A new one needs a definition and a row in format.c. */
#pragma once

#include "client/gpuctl/value.h"

#include <stdio.h>

struct format {
    const char *extension;
    int first_byte; /* tells the format where there is no extension; 0 if nothing does */
    bool is_binary;
    outcome (*read)(FILE *file, const struct workspace *space, struct value *value);
    /* Errors stay in the stream, and end the writing early. */
    void (*write)(FILE *file, const gpuc_buffer *array);
};

extern const struct format npy_format, json_format;
/* For people to read, as NumPy prints. No file is read in it. */
extern const struct format display_format;

/* By extension, in any letter case; NULL if the path has none that is known. */
const struct format *format_of_path(const char *path);
/* Likewise, but an unknown extension is an error, so NULL means that there is none. */
outcome format_for_path(const char *path, const struct format **format);
/* By a first byte that is left unread; JSON if no other format claims it. */
const struct format *format_of_content(FILE *file);

/* Parses text that is already in memory. */
outcome json_parse_value(const char *text, struct value *value);
