/* The kinds of file that hold an array. A new one needs a definition and a row in format.c. */
#pragma once

#include "client/gpuctl/value.h"

#include <stdio.h>

DEFINE_AUTO(FILE *, fclose)

enum { SIGNATURE_BYTES = 9 };

struct format {
    const char *extension;
    /* Tells the format where there is no extension. NULL if nothing does. */
    bool (*has_signature)(const char start[SIGNATURE_BYTES]);
    bool is_binary;
    outcome (*read)(FILE *file, const struct workspace *space, struct value *value);
    /* Errors stay in the stream, and end the writing early. NULL for .safetensors, whose arrays
     * need names. */
    void (*write)(FILE *file, const gpuc_buffer *array);
};

extern const struct format npy_format, safetensors_format, json_format;
/* For people to read, as NumPy prints. No file is read in it. */
extern const struct format display_format;

/* Takes the name off "model.safetensors:name" or "-:name", and returns it. NULL for other paths. */
const char *split_tensor_name(const char **path);
/* By extension, in any letter case; NULL if the path has none that is known. */
const struct format *format_of_path(const char *path);
/* Likewise, but an unknown extension is an error, so NULL means that there is none. */
outcome format_for_path(const char *path, const struct format **format);
/* By its first bytes, which are left unread; JSON if no other format claims it. */
const struct format *format_of_content(FILE *file);

/* Parses text that is already in memory. */
outcome json_parse_value(const char *text, struct value *value);

/* The contents of a file of several arrays. Owns the buffers. */
struct named_arrays {
    struct named_array {
        const char *name;
        gpuc_buffer *buffer;
    } * items;
    size_t count;
};

void named_arrays_done(struct named_arrays *arrays);
