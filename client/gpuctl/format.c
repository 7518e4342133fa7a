#include "client/gpuctl/format.h"

#include "client/gpuctl/memory.h"

#include <string.h>

static const struct format *const formats[] = {&npy_format, &json_format};

/* With its dot; empty if there is none. */
static const char *extension_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : "";
}

const struct format *format_of_path(const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(extension_of(path), formats[i]->extension) == 0)
            return formats[i];
    return NULL;
}

outcome format_for_path(const char *path, const struct format **format) {
    *format = format_of_path(path);
    if (*format)
        return DONE;
    if (path[0] == '@')
        return FAIL(MISUSED, "published names are not supported");
    if (*extension_of(path) == '\0')
        return DONE;
    const char *known = formats[0]->extension;
    for (size_t i = 1; i < COUNT_OF(formats); i++)
        known = format_text("%s or %s", known, formats[i]->extension);
    return FAIL(MISUSED, "%s files are not supported; use %s", extension_of(path), known);
}

const struct format *format_of_content(FILE *file) {
    int first = ungetc(getc(file), file);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->first_byte && formats[i]->first_byte == first)
            return formats[i];
    return &json_format;
}
