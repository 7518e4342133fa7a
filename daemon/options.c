#include "daemon/options.h"

#include <argp.h>
#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

enum { CONFIG = 256, LISTEN, STATE_DIR, CACHE_DIR, CHECK_CONFIG, ON_DEMAND, VERSION };

static const struct argp_option flags[] = {
    {"config", CONFIG, "FILE", 0, "Read the settings from FILE", 0},
    {"listen", LISTEN, "ENDPOINT", 0, "Listen on ipc://PATH; may be repeated", 0},
    {"state-dir", STATE_DIR, "DIR", 0, "Keep published names in DIR", 0},
    {"cache-dir", CACHE_DIR, "DIR", 0, "Keep compiled kernels in DIR", 0},
    {"check-config", CHECK_CONFIG, NULL, 0, "Only check the settings", 0},
    {"on-demand", ON_DEMAND, NULL, 0, "Detach once listening, and exit when idle", 0},
    {"version", VERSION, NULL, 0, "Print the version", -1},
    {0},
};

static void set_path(char path[PATH_MAX], const char *text, const struct argp_state *state) {
    if (!*text || snprintf(path, PATH_MAX, "%s", text) >= PATH_MAX / 2)
        argp_error(state, "a path is empty or too long");
}

static error_t take_flag(int flag, char *text, struct argp_state *state) {
    struct options *options = state->input;
    switch (flag) {
    case LISTEN:
        if (options->endpoint_count == SERVER_MAX_ENDPOINTS)
            argp_error(state, "at most %d endpoints", SERVER_MAX_ENDPOINTS);
        options->endpoints[options->endpoint_count++] = text;
        return 0;
    case CONFIG:
        set_path(options->config_file, text, state);
        return 0;
    case STATE_DIR:
        set_path(options->state_dir, text, state);
        return 0;
    case CACHE_DIR:
        set_path(options->cache_dir, text, state);
        return 0;
    case CHECK_CONFIG:
        options->check_config = true;
        return 0;
    case ON_DEMAND:
        options->on_demand = true;
        return 0;
    case VERSION:
        puts("gpucd " GPUC_VERSION);
        exit(0);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Where the XDG rules put `name`: under $variable, else under `in_home` in the user's home. */
static void xdg_path(char path[PATH_MAX], const char *variable, const char *in_home,
                     const char *name) {
    const char *base = getenv(variable), *home = getenv("HOME");
    const struct passwd *user = home && *home == '/' ? NULL : getpwuid(geteuid());
    if (base && *base == '/')
        snprintf(path, PATH_MAX, "%s/%s", base, name);
    else
        snprintf(path, PATH_MAX, "%s/%s/%s", user ? user->pw_dir : home ? home : "", in_home, name);
}

void options_parse(int argc, char **argv, struct options *options) {
    static const struct argp parser = {
        flags, take_flag,
        .doc = "Runs array graphs from many processes on this machine's devices."};
    *options = (struct options){0};
    xdg_path(options->cache_dir, "XDG_CACHE_HOME", ".cache", "gpuc");
    xdg_path(options->state_dir, "XDG_STATE_HOME", ".local/state", "gpuc");
    xdg_path(options->config_file, "XDG_CONFIG_HOME", ".config", "gpuc/gpucd.conf");
    if (access(options->config_file, F_OK) != 0)
        options->config_file[0] = '\0';
    argp_err_exit_status = 2;
    argp_parse(&parser, argc, argv, 0, NULL, options);
}

/* Makes the folder and its parents, and makes `path` absolute. */
static gpuc_status make_folder(char path[PATH_MAX], const char *flag) {
    char partial[PATH_MAX];
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        snprintf(partial, sizeof partial, "%.*s", (int)length, path);
        if (mkdir(partial, 0700) != 0 && errno != EEXIST)
            return FAIL_ERRNO(GPUC_INVALID, "cannot make %s (choose another with %s)", path, flag);
    }
    return realpath(partial, path) ? GPUC_OK : FAIL_ERRNO(GPUC_INVALID, "%s", partial);
}

gpuc_status options_prepare(struct options *options) {
    if (options->endpoint_count == 0) {
        TRY(endpoint_of_user(options->own_endpoint));
        options->endpoints[options->endpoint_count++] = options->own_endpoint;
    }
    /* A daemon in the foreground needs it only to store names, and says so if it cannot. */
    gpuc_status status = make_folder(options->state_dir, "--state-dir or XDG_STATE_HOME");
    if (options->on_demand)
        TRY(status);
    return make_folder(options->cache_dir, "--cache-dir or XDG_CACHE_HOME");
}
