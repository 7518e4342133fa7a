/* Built in place of this folder's other files on a machine without the CUDA toolkit's headers. */
#include "daemon/device/device.h"
#include "daemon/device/library.h"

gpuc_status cuda_discover(UNUSED const char *cache_dir, UNUSED struct device_list *list) {
    if (library_load((const char *[]){"libcuda.so.1", NULL}, NULL, 0) != GPUC_OK)
        return GPUC_OK;
    return FAIL(GPUC_DEVICE_FAILED, "there is a driver, but gpucd was built without the toolkit");
}
