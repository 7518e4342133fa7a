#include "proto/endpoint.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

bool endpoint_is_address(const char *text) {
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || strpbrk(text, "@/; ") ||
        (*text == '[' ? colon[-1] != ']' : strchr(text, ':') != colon))
        return false;
    const char *port = colon + 1;
    return *port && !port[strspn(port, "0123456789")] && strtoul(port, NULL, 10) <= UINT16_MAX;
}

static bool is_own_folder(const char *path) {
    struct stat status;
    return path && path[0] == '/' && stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid();
}

gpuc_status endpoint_of_user(char endpoint[ENDPOINT_SIZE]) {
    /* Under cron the variable is unset, and after su it may name another user's folder. */
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    char usual[32], folder[ENDPOINT_SIZE - sizeof "ipc:///gpuc"];
    snprintf(usual, sizeof usual, "/run/user/%u", geteuid());
    if (is_own_folder(runtime))
        snprintf(folder, sizeof folder, "%s/gpuc", runtime);
    else if (is_own_folder(usual))
        snprintf(folder, sizeof folder, "%s/gpuc", usual);
    else
        snprintf(folder, sizeof folder, "/tmp/gpuc-%u", geteuid());

    struct stat status;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &status) != 0)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot make %s", folder);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return FAIL(GPUC_UNAVAILABLE, "%s is not a folder that only this user can enter", folder);
    snprintf(endpoint, ENDPOINT_SIZE, IPC_SCHEME "%s/gpuc", folder);
    return GPUC_OK;
}
