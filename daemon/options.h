/* The command line, and the folders that it defaults to. */
#pragma once

#include "daemon/server/server.h"

/* The exit status for a mistake on the command line or in the settings. */
#define EXIT_USAGE 2

struct options {
    struct endpoint endpoints[SERVER_MAX_ENDPOINTS];
    size_t endpoint_count;
    char config_file[PATH_MAX];
    char cache_dir[PATH_MAX], state_dir[PATH_MAX];
    bool config_is_optional;
    bool check_config, on_demand, exits_when_idle;
    bool has_listen;
};

/* Exits on --help, --version or a mistake. */
void options_parse(int argc, char **argv, struct options *options);
MUST_CHECK gpuc_status options_read_config(const struct options *options, struct config *config);
/* Gives the endpoint of that name, which is added if it is new. */
MUST_CHECK gpuc_status options_add_endpoint(struct options *options, const char *name,
                                            struct endpoint **endpoint);
/* Adds the configured endpoints, unless the command line has some. */
MUST_CHECK gpuc_status options_add_configured(struct options *options, const struct config *config);
/* Reads the daemon's keys, if it has an endpoint that needs them. */
MUST_CHECK gpuc_status options_read_keys(const struct options *options, const struct config *config,
                                         struct key_pair *keys);
/* Makes the folders. Adds the configured endpoints, and the user's own if none is then local. */
MUST_CHECK gpuc_status options_prepare(struct options *options, const struct config *config);
