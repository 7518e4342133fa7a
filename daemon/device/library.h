/* Libraries that are loaded at run time, so that one build serves machines with and without. */
#pragma once

#include "base/error.h"

struct symbol {
    const char *name;
    void *slot; /* the address of a function pointer */
};

/* With `#define FUNCTIONS(X) X(cuInit) ...`, `struct { FUNCTIONS(LIBRARY_POINTER) } api` has a
 * typed pointer for each, and `{FUNCTIONS(LIBRARY_SYMBOL)}` lists the symbols that fill `api`.
 * Vendors rename functions with macros, which SYMBOL_NAME follows. */
#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_SYMBOL(function) {SYMBOL_NAME(function), &api.function},
#define SYMBOL_NAME(function) SYMBOL_TEXT(function)
#define SYMBOL_TEXT(text) #text

/* Opens the first of `files` (NULL ends the list) that loads, for good, and fills every slot. Fails
 * with GPUC_UNAVAILABLE if none loads. */
MUST_CHECK gpuc_status library_load(const char *const *files, const struct symbol *symbols,
                                    size_t count);
