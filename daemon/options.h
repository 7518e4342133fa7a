/* The command line, and the folders that it defaults to. */
#pragma once

#include "daemon/server/server.h"
#include "proto/endpoint.h"

struct options {
    const char *endpoints[SERVER_MAX_ENDPOINTS];
    size_t endpoint_count;
    char config_file[PATH_MAX]; /* empty for none */
    char cache_dir[PATH_MAX], state_dir[PATH_MAX];
    bool check_config, on_demand;
    char own_endpoint[ENDPOINT_SIZE];
};

/* Exits on --help, --version or a mistake. */
void options_parse(int argc, char **argv, struct options *options);
/* Makes the folders, and chooses the user's own endpoint if none was given. */
MUST_CHECK gpuc_status options_prepare(struct options *options);
