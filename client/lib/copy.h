#pragma once

#include <stddef.h>

/* memcpy, on several threads if there is much: one reaches a fifth of the speed of a GPU's bus. The
 * threads have ended when it returns. */
void copy_bytes(void *to, const void *from, size_t size);
