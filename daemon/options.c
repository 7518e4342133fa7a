#include "daemon/options.h"

#include "daemon/setting.h"

#include <argp.h>
#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

enum {
    CONFIG = 256,
    LISTEN,
    STATE_DIR,
    CACHE_DIR,
    CHECK_CONFIG,
    DEFAULTS,
    ON_DEMAND,
    EXIT_WHEN_IDLE,
    VERSION
};

static const struct argp_option flags[] = {
    {"config", CONFIG, "FILE", 0, "Read the settings from FILE", 0},
    {"listen", LISTEN, "ENDPOINT", 0, "Listen on ipc://PATH or tcp://ADDRESS:PORT; may be repeated",
     0},
    {"state-dir", STATE_DIR, "DIR", 0, "Keep published names in DIR", 0},
    {"cache-dir", CACHE_DIR, "DIR", 0, "Keep compiled kernels in DIR", 0},
    {"check-config", CHECK_CONFIG, NULL, 0, "Only check the settings", 0},
    {"defaults", DEFAULTS, NULL, 0, "Print the default settings", 0},
    {"exit-when-idle", EXIT_WHEN_IDLE, NULL, 0, "Exit when no client has come for a while", 0},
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
        if (options_add_endpoint(options, text, &(struct endpoint *){NULL}) != GPUC_OK)
            argp_error(state, "%s", error_message());
        options->has_listen = true;
        return 0;
    case CONFIG:
        set_path(options->config_file, text, state);
        options->config_is_optional = false;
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
    case DEFAULTS:
        config_print_defaults(stdout);
        exit(0);
    case EXIT_WHEN_IDLE:
        options->exits_when_idle = true;
        return 0;
    case ON_DEMAND:
        options->on_demand = options->exits_when_idle = true;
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
    *options = (struct options){.config_is_optional = true};
    xdg_path(options->cache_dir, "XDG_CACHE_HOME", ".cache", "gpuc");
    xdg_path(options->state_dir, "XDG_STATE_HOME", ".local/state", "gpuc");
    xdg_path(options->config_file, "XDG_CONFIG_HOME", ".config", "gpuc/gpucd.conf");
    argp_err_exit_status = EXIT_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, options);
}

gpuc_status options_read_config(const struct options *options, struct config *config) {
    bool is_absent = options->config_is_optional && access(options->config_file, F_OK) != 0;
    return config_read(is_absent ? "" : options->config_file, config);
}

gpuc_status options_add_endpoint(struct options *options, const char *name, struct endpoint **out) {
    struct endpoint *endpoint = options->endpoints, *end = endpoint + options->endpoint_count;
    while (endpoint < end && strcmp(endpoint->name, name) != 0)
        endpoint++;
    *out = endpoint;
    if (endpoint < end)
        return GPUC_OK;
    if (options->endpoint_count == SERVER_MAX_ENDPOINTS)
        return FAIL(GPUC_INVALID, "at most %d endpoints", SERVER_MAX_ENDPOINTS);
    *endpoint = (struct endpoint){.sockets = {-1, -1}};
    snprintf(endpoint->name, sizeof endpoint->name, "%s", name); /* A long one fails later. */
    options->endpoint_count++;
    return GPUC_OK;
}

gpuc_status options_add_configured(struct options *options, const struct config *config) {
    struct endpoint *added;
    char names[sizeof config->listen], *rest = memcpy(names, config->listen, sizeof names);
    for (const char *name; !options->has_listen && (name = strtok_r(rest, " \t", &rest));)
        TRY(options_add_endpoint(options, name, &added));
    return GPUC_OK;
}

/* Without one, the daemon's own user could reach it only with a key. */
static gpuc_status ensure_local_endpoint(struct options *options) {
    for (size_t i = 0; i < options->endpoint_count; i++)
        if (options->has_listen || !endpoint_is_remote(options->endpoints[i].name))
            return GPUC_OK;
    char own[ENDPOINT_SIZE];
    TRY(endpoint_of_user(own));
    return options_add_endpoint(options, own, &(struct endpoint *){NULL});
}

gpuc_status options_read_keys(const struct options *options, const struct config *config,
                              struct key_pair *keys) {
    for (size_t i = 0; i < options->endpoint_count; i++) {
        const char *name = options->endpoints[i].name;
        if (!endpoint_is_remote(name))
            continue;
        TRY(check_endpoint(name));
        if (!*config->key_file)
            return FAIL(GPUC_INVALID,
                        "cannot listen on %s without a key: make one with 'gpuctl keygen FILE', "
                        "and set key_file under [remote]",
                        name);
        TRY(key_pair_read(config->key_file, keys));
    }
    return GPUC_OK;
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

gpuc_status options_prepare(struct options *options, const struct config *config) {
    TRY(options_add_configured(options, config));
    TRY(ensure_local_endpoint(options));
    /* A daemon that detaches leaves its folder, and may yet reload. */
    char absolute[PATH_MAX];
    if (options->on_demand && *options->config_file != '/' &&
        realpath(options->config_file, absolute))
        memcpy(options->config_file, absolute, sizeof absolute);
    /* A daemon in the foreground needs it only to store names, and says so if it cannot. */
    gpuc_status status = make_folder(options->state_dir, "--state-dir or XDG_STATE_HOME");
    if (options->on_demand)
        TRY(status);
    return make_folder(options->cache_dir, "--cache-dir or XDG_CACHE_HOME");
}
