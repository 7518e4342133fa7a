/* gpucd itself, on threads of this process, where the fuzzer sees what it does. */
#pragma once

const char *embedded_endpoint(void);
/* Waits until the daemon holds nothing for any session, and removes the usual names. */
void embedded_settle(void);
