#include "client/gpuctl/output.h"

#include "client/gpuctl/input.h"
#include "client/gpuctl/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

static struct output *volatile newest_draft;

static void remove_drafts(void) {
    for (const struct output *output = newest_draft; output; output = output->previous_draft)
        if (output->draft)
            unlink(output->draft);
}

static void remove_drafts_and_die(int signal_number) {
    remove_drafts();
    raise(signal_number);
}

static void remove_drafts_at_end(void) {
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
    struct sigaction action = {.sa_handler = remove_drafts_and_die, .sa_flags = SA_RESETHAND}, old;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) /* as by nohup */
            sigaction(signals[i], &action, NULL);
    atexit(remove_drafts);
}

static outcome cannot_write(const char *path) {
    return FAIL(FAILED, "cannot write %s: %s", is_standard_stream(path) ? "standard output" : path,
                strerror(errno));
}

outcome output_init(struct output *output, const char *path, const struct format *fallback) {
    *output = (struct output){.path = path};
    if (*path == '\0')
        return FAIL(MISUSED, "the name after -o is empty");
    TRY(concerning(path, format_for_path(path, &output->format)));
    if (!output->format)
        output->format = fallback;
    if (is_standard_stream(path) && output->format->is_binary && isatty(STDOUT_FILENO))
        return FAIL(MISUSED, "standard output is a terminal; redirect it, or add --json");
    return DONE;
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

/* Beside the target, because a rename cannot leave its file system. */
static outcome open_draft(struct output *output, const char *target, mode_t mode) {
    output->target = format_text("%s", target);
    char *draft = format_text("%s/.gpuctl-XXXXXX", dirname(format_text("%s", target)));
    if (!newest_draft)
        remove_drafts_at_end();
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return cannot_write(output->path);
    output->draft = draft;
    output->previous_draft = newest_draft;
    newest_draft = output;
    fchmod(fd, mode); /* some file systems have no modes */
    output->file = fdopen(fd, "w");
    return output->file ? DONE : cannot_write(output->path);
}

/* As /dev/stdout is. Replacing that file would undo the shell's `>>`. */
static bool is_standard_output(const struct stat *file) {
    struct stat out;
    return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
           out.st_ino == file->st_ino;
}

static outcome open_existing(struct output *output, const struct stat *status) {
    AUTO(free) char *resolved = realpath(output->path, NULL); /* a symbolic link stays one */
    if (is_standard_output(status))
        output->file = stdout;
    else if (!S_ISREG(status->st_mode) || !resolved)
        output->file = fopen(output->path, "we");
    else if (access(resolved, W_OK) == 0)
        return open_draft(output, resolved, status->st_mode & ACCESSPERMS);
    return output->file ? DONE : cannot_write(output->path);
}

outcome output_open(struct output *output) {
    struct stat status;
    if (is_standard_stream(output->path)) {
        output->file = stdout;
        return DONE;
    }
    if (stat(output->path, &status) == 0)
        return open_existing(output, &status);
    if (errno != ENOENT)
        return cannot_write(output->path);
    return open_draft(output, output->path, new_file_mode());
}

outcome flush_standard_output(void) {
    return fflush(stdout) == 0 && !ferror(stdout) ? DONE : cannot_write("-");
}

outcome output_write(struct output *output, const gpuc_buffer *array) {
    FILE *file = TAKE(output->file);
    output->format->write(file, array);
    if (!output->format->is_binary)
        fputc('\n', file);
    if (file == stdout)
        return flush_standard_output();
    bool failed = ferror(file);
    return fclose(file) == 0 && !failed ? DONE : cannot_write(output->path);
}

outcome output_commit(struct output *output) {
    if (output->draft && rename(output->draft, output->target) != 0)
        return cannot_write(output->path);
    output->draft = NULL;
    return DONE;
}
