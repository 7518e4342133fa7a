/* Stands in for cuda_text.c in a build without the CUDA back end. */
#include "tests/unit/unit.h"

#include <stdio.h>

TCase *cuda_text_tests(void) {
    puts("This build has no CUDA back end, so the CUDA text is not compiled.");
    return tcase_create("cuda_text");
}
