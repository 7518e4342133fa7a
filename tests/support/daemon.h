/* Private daemons, each in a folder of its own. */
#pragma once

#include "tests/support/assert.h"

#include <sys/types.h>

#define PATH_SIZE 256
#define HOST_ONLY "[devices]\nbackends =\n"

struct daemon {
    char folder[PATH_SIZE / 2]; /* holds the socket, "gpucd.conf", "log" and, by default, "cache" */
    char endpoint[PATH_SIZE];   /* by which tests reach it: `local`, unless they run over tcp */
    char local[PATH_SIZE];
    int port; /* on the loopback; 0 unless they run over tcp */
    char cache[PATH_SIZE];
    const char *program; /* beside this one: "gpucd", or a build for tests */
    const char *wrapper; /* a command to run it under, or NULL */
    pid_t child;         /* the process that was started */
    pid_t pid;           /* the daemon itself, which a wrapper may have forked */
};

/* Makes the folder under which all others go, and keeps this process and its children away from the
 * user's own daemon, files and settings. */
void sandbox_enter(void);
void sandbox_remove(void);

/* Whether daemons are reached by tcp://, with the sandbox's keys. GPUC_TEST_TCP sets it at first.
 */
extern bool over_tcp;
extern char daemons_key[GPUC_KEY_TEXT_SIZE], clients_key[GPUC_KEY_TEXT_SIZE];

/* Makes the folder and the configuration file. */
void daemon_init(struct daemon *daemon, const char *config_format, ...) PRINTF_LIKE(2);
/* Replaces that file. Over tcp it also has the daemon's key, and lists the client's for this user.
 */
void daemon_configure(const struct daemon *daemon, const char *config);
/* Has it reached by ipc from now on. */
void daemon_forget_port(struct daemon *daemon);
/* A socket, to close, that has a free port of the loopback. A server can still listen there. */
int reserve_port(int *port);
/* Returns once it answers. It dies with the calling thread. */
void daemon_start(struct daemon *daemon);
/* Runs a daemon that is expected to stop by itself, and returns its exit status. */
int daemon_run(struct daemon *daemon, const char *option);
/* Sends SIGTERM. Unless it exits with 0 and a clean log, prints the log and returns false. */
bool daemon_stop(struct daemon *daemon);
void daemon_kill(struct daemon *daemon);
bool daemon_is_running(const struct daemon *daemon);

gpuc_client *daemon_connect(const struct daemon *daemon);
/* What it has written since it was last started, to free(). */
char *daemon_log(const struct daemon *daemon);

struct path {
    char text[PATH_SIZE];
};

struct path daemon_path(const struct daemon *daemon, const char *name);
/* The exit status of a child, or 128 plus the signal that killed it. */
int wait_for_exit(pid_t child);
