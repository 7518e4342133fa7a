#include "client/gpuctl/binary.h"

#include <sys/stat.h>

bool count_bytes_left(FILE *file, uint64_t *bytes) {
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    *bytes = max64(status.st_size - ftello(file), 0);
    return true;
}

void normalise_bools(gpuc_buffer *array) {
    if (gpuc_buffer_type(array)->dtype != GPUC_BOOL)
        return;
    uint8_t *data = gpuc_buffer_data(array);
    for (size_t i = 0, bytes = gpuc_buffer_bytes(array); i < bytes; i++)
        data[i] = data[i] != 0;
}

void write_elements(FILE *file, const gpuc_buffer *array) {
    if (gpuc_buffer_bytes(array) > 0)
        fwrite(gpuc_buffer_data(array), 1, gpuc_buffer_bytes(array), file);
}
