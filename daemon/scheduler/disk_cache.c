/* A file is the binary, then a digest of the binary and its key. */
#include "daemon/scheduler/disk_cache.h"

#include "daemon/engine/log.h"

#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

struct path {
    char text[PATH_MAX];
};

struct file {
    struct dirent *entry;
    struct stat status;
};

static struct path path_of(const struct disk_cache *cache, const struct digest *key,
                           const char *suffix) {
    char name[2 * sizeof key->bytes + 1];
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", cache->folder,
             sodium_bin2hex(name, sizeof name, key->bytes, sizeof key->bytes), suffix);
    return path;
}

void disk_cache_init(struct disk_cache *cache, const char *cache_dir, int64_t limit) {
    snprintf(cache->folder, sizeof cache->folder, "%s/kernels", cache_dir);
    cache->limit = limit;
    atomic_init(&cache->headroom, 0);
    driver_cache_open(&cache->drivers, cache_dir);
}

void disk_cache_done(struct disk_cache *cache) {
    driver_cache_close(&cache->drivers, cache->limit);
}

bool disk_cache_read(const struct disk_cache *cache, const struct digest *key,
                     struct binary *binary) {
    AUTO(close) int fd = open(path_of(cache, key, "").text, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size <= (off_t)sizeof(struct digest))
        return false;
    AUTO(free) char *bytes = malloc((size_t)status.st_size);
    if (!bytes || read(fd, bytes, (size_t)status.st_size) != status.st_size)
        return false;

    size_t size = (size_t)status.st_size - sizeof(struct digest);
    struct digest expected = digest_of(bytes, size, key);
    if (memcmp(bytes + size, &expected, sizeof expected) != 0)
        return false;
    futimens(fd, NULL); /* The least recently used go first. */
    *binary = (struct binary){TAKE(bytes), size};
    return true;
}

static int newest_first(const void *a, const void *b) {
    time_t first = ((const struct file *)a)->status.st_mtime;
    time_t second = ((const struct file *)b)->status.st_mtime;
    return (first < second) - (first > second);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* Keeps the newest files that fit in `bytes`. */
static void prune(const struct disk_cache *cache, int64_t bytes) {
    AUTO(close) int folder = open(cache->folder, O_DIRECTORY | O_CLOEXEC);
    AUTO(free) struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_visible, NULL);
    AUTO(free) struct file *files = count > 0 ? calloc((size_t)count, sizeof *files) : NULL;
    for (int i = 0; files && i < count; i++) {
        files[i].entry = entries[i];
        fstatat(folder, entries[i]->d_name, &files[i].status, 0);
    }
    if (files)
        qsort(files, (size_t)count, sizeof *files, newest_first);
    for (int i = 0; files && i < count; i++)
        if ((bytes -= files[i].status.st_size) < 0)
            unlinkat(folder, files[i].entry->d_name, 0);
    for (int i = 0; i < count; i++)
        free(entries[i]);
}

void disk_cache_write(struct disk_cache *cache, const struct digest *key,
                      const struct binary *binary) {
    struct digest check = digest_of(binary->bytes, binary->size, key);
    struct iovec parts[] = {{binary->bytes, binary->size}, {&check, sizeof check}};
    ssize_t size = (ssize_t)(binary->size + sizeof check);

    mkdir(cache->folder, 0700);
    struct path draft = path_of(cache, key, ".XXXXXX");
    AUTO(close) int fd = mkostemp(draft.text, O_CLOEXEC);
    if (fd < 0 || writev(fd, parts, COUNT_OF(parts)) != size ||
        rename(draft.text, path_of(cache, key, "").text) != 0) {
        error_set_errno("cannot save a kernel in %s", cache->folder);
        log_warning("%s", error_message());
        unlink(draft.text);
    }
    if (atomic_fetch_sub(&cache->headroom, size) < size) {
        atomic_store(&cache->headroom, cache->limit / 8);
        prune(cache, cache->limit - cache->limit / 8);
    }
}
