#include "daemon/device/driver_cache.h"

#include "base/util.h"

#include <fcntl.h>
#include <fts.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

DEFINE_AUTO(FTS *, fts_close)

static FTS *walk_from(const char *path) {
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
}

static void remove_tree(const char *path) {
    AUTO(fts_close) FTS *walk = walk_from(path);
    for (const FTSENT *file; walk && (file = fts_read(walk));)
        if (file->fts_info != FTS_D)
            remove(file->fts_path);
}

/* What is worth keeping is CLBlast's. A program of ours, whose kernel is "run", is unpacked again
 * from the daemon's own cache. */
static void remove_needless(const char *path) {
    enum { TEMPORARY_LEVEL = 1, PROGRAM_LEVEL = 2 };
    AUTO(fts_close) FTS *walk = walk_from(path);
    for (FTSENT *file; walk && (file = fts_read(walk));) {
        if (file->fts_info == FTS_F && file->fts_level == TEMPORARY_LEVEL)
            unlink(file->fts_path);
        if (file->fts_info != FTS_D || file->fts_level != PROGRAM_LEVEL)
            continue;
        AUTO(close) int program = open(file->fts_path, O_DIRECTORY | O_CLOEXEC);
        fts_set(walk, file, FTS_SKIP);
        if (faccessat(program, "run", F_OK, 0) == 0)
            remove_tree(file->fts_path);
    }
}

struct survey {
    int64_t bytes;
    uint64_t checksum; /* of the files' names and contents, in any order */
};

static uint64_t hash_file(const char *path, uint64_t hash) {
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char piece[64 * KIB];
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0;)
        hash = XXH3_64bits_withSeed(piece, (size_t)size, hash);
    return hash;
}

static struct survey survey_tree(const char *path) {
    struct survey survey = {0};
    AUTO(fts_close) FTS *walk = walk_from(path);
    for (const FTSENT *file; walk && (file = fts_read(walk));) {
        /* Even an empty file takes something of a disk. */
        if (file->fts_info == FTS_F || file->fts_info == FTS_D)
            survey.bytes += max64(file->fts_statp->st_blocks, 1) * S_BLKSIZE;
        const char *name = file->fts_path + strlen(path);
        if (file->fts_info == FTS_F)
            survey.checksum += hash_file(file->fts_path, XXH3_64bits(name, strlen(name)));
    }
    return survey;
}

/* Removes the seal, so that there is none after a crash. */
static bool break_seal(const struct driver_cache *cache) {
    AUTO(close) int fd = open(cache->seal, O_RDONLY | O_CLOEXEC);
    unlink(cache->seal);
    uint64_t checksum;
    return read(fd, &checksum, sizeof checksum) == sizeof checksum &&
           checksum == survey_tree(cache->folder).checksum;
}

static bool write_seal(const struct driver_cache *cache, uint64_t checksum) {
    AUTO(close) int fd = open(cache->seal, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return write(fd, &checksum, sizeof checksum) == sizeof checksum;
}

static bool is_sole_user(const struct driver_cache *cache) {
    return flock(cache->parent, LOCK_EX | LOCK_NB) == 0 && access(cache->folder, F_OK) == 0;
}

void driver_cache_open(struct driver_cache *cache, const char *cache_dir) {
    snprintf(cache->folder, sizeof cache->folder, "%s/" DRIVER_CACHE_FOLDER, cache_dir);
    snprintf(cache->seal, sizeof cache->seal, "%s/" DRIVER_CACHE_FOLDER ".checksum", cache_dir);
    cache->parent = open(cache_dir, O_DIRECTORY | O_CLOEXEC);
    if (is_sole_user(cache) && !break_seal(cache))
        remove_tree(cache->folder);
    flock(cache->parent, LOCK_SH);
}

void driver_cache_close(struct driver_cache *cache, int64_t most_bytes) {
    if (is_sole_user(cache)) {
        remove_needless(cache->folder);
        struct survey survey = survey_tree(cache->folder);
        if (survey.bytes > most_bytes || !write_seal(cache, survey.checksum))
            remove_tree(cache->folder);
    }
    close_at_scope_end(&cache->parent);
}
