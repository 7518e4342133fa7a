#include "daemon/compiler/source.h"

#include <stdio.h>
#include <string.h>

#define INCLUDE "#include \""

/* Pairs of strings, a name and its text, ended by an empty name. The Makefile lists the names. */
extern const char kernel_files[];
__asm__(".pushsection .rodata\n"
        "kernel_files:\n"
        ".irp file, " KERNEL_FILES "\n"
        "    .asciz \"\\file\"\n"
        "    .incbin \"kernels/\\file\"\n"
        "    .byte 0\n"
        ".endr\n"
        ".byte 0\n"
        ".popsection");

static const char *after(const char *string) {
    return string + strlen(string) + 1;
}

static const char *find_file(const char *name, size_t length) {
    for (const char *file = kernel_files; *file; file = after(after(file)))
        if (strlen(file) == length && memcmp(file, name, length) == 0)
            return after(file);
    return NULL;
}

static void expand(const char *text, FILE *out) {
    while (*text) {
        size_t length = strcspn(text, "\n");
        const char *included = NULL;
        if (strncmp(text, INCLUDE, strlen(INCLUDE)) == 0)
            included = find_file(text + strlen(INCLUDE), strcspn(text + strlen(INCLUDE), "\""));
        if (included)
            expand(included, out);
        else
            fprintf(out, "%.*s\n", (int)length, text);
        text += length + (text[length] == '\n');
    }
}

gpuc_status source_expand(const char *text, char **whole) {
    AUTO(free) char *bytes = NULL;
    size_t size;
    FILE *out = open_memstream(&bytes, &size);
    if (!out)
        return FAIL_NO_MEMORY();
    expand(text, out);
    int failed = ferror(out);
    if (fclose(out) != 0 || failed)
        return FAIL_NO_MEMORY();
    *whole = TAKE(bytes);
    return GPUC_OK;
}
