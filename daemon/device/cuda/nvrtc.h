/* Compiling kernel text to machine code. It needs neither a driver nor a GPU. */
#pragma once

#include "daemon/device/device.h"

/* Call it once, before the others. Fails with GPUC_UNAVAILABLE if NVRTC is not installed. */
MUST_CHECK gpuc_status nvrtc_load(void);
/* Names the compiler and its options. `architecture` is a compute capability, such as 90. */
void nvrtc_describe(int architecture, char *text, size_t size);
MUST_CHECK gpuc_status nvrtc_compile(int architecture, const char *source, struct binary *binary);
