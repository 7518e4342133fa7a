#include "tests/support/daemon.h"

#include "tests/support/report.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <netinet/in.h>
#include <regex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* This code also runs outside any test, where Check's assertions cannot be used. */
#define NEED(condition)                                                                            \
    do {                                                                                           \
        if (!(condition))                                                                          \
            err(EXIT_FAILURE, "%s:%d: %s", __FILE__, __LINE__, #condition);                        \
    } while (0)

/* Drivers that keep memory until the process ends. */
#define FOREIGN_LEAKS                                                                              \
    "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\nleak:libclblast\nleak:libhwloc\n"              \
    "leak:libcuda\nleak:libnvrtc\nleak:libcublas\nleak:libnvidia\n"

/* Oclgrind exits with 0 whatever it finds, and compute-sanitizer does by default. */
#define CHECKER_FINDINGS                                                                           \
    "Invalid (read|write)|data race|divergence detected|Uninitialized|Unaligned address|"          \
    "OCLGRIND FATAL|OpenCL runtime error|(ERROR|RACECHECK) SUMMARY: [1-9]"

/* Not under $TMPDIR, which may be too long for a socket's path. */
static char sandbox[] = "/tmp/gpuc-test-XXXXXX";
static char programs[PATH_MAX]; /* their folder */

static char daemons_key_file[PATH_SIZE];

bool over_tcp;
char daemons_key[GPUC_KEY_TEXT_SIZE], clients_key[GPUC_KEY_TEXT_SIZE];

static void prepend_options(const char *variable, const char *options) {
    const char *present = getenv(variable);
    AUTO(free) char *both = NULL;
    NEED(asprintf(&both, "%s:%s", options, present ? present : "") > 0);
    setenv(variable, both, true);
}

void sandbox_enter(void) {
    char self[PATH_MAX], text[PATH_SIZE];
    NEED(realpath("/proc/self/exe", self));
    snprintf(programs, sizeof programs, "%s", dirname(self));
    NEED(mkdtemp(sandbox));

    const char *homes[] = {"XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME",
                           "XDG_STATE_HOME"};
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        setenv(homes[i], sandbox, true);
    snprintf(text, sizeof text, "ipc://%s/nobody", sandbox);
    setenv("GPUC_ENDPOINT", text, true);
    unsetenv("GPUC_DEVICE");
    unsetenv("GPUC_AUTOSTART");

    over_tcp = strcmp(getenv("GPUC_TEST_TCP") ?: "", "1") == 0;
    snprintf(daemons_key_file, sizeof daemons_key_file, "%s/daemon.key", sandbox);
    snprintf(text, sizeof text, "%s/client.key", sandbox);
    setenv("GPUC_KEY_FILE", text, true);
    NEED(gpuc_keygen(daemons_key_file, daemons_key) == GPUC_OK);
    NEED(gpuc_keygen(NULL, clients_key) == GPUC_OK);

    snprintf(text, sizeof text, "suppressions=%s/leaks", sandbox);
    FILE *leaks = fopen(strchr(text, '=') + 1, "we");
    NEED(leaks && fputs(FOREIGN_LEAKS, leaks) >= 0 && fclose(leaks) == 0);
    prepend_options("LSAN_OPTIONS", text);
    prepend_options("ASAN_OPTIONS", "protect_shadow_gap=0"); /* CUDA maps memory there */
    prepend_options("UBSAN_OPTIONS", "print_stacktrace=1");
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                        UNUSED struct FTW *walk) {
    return remove(path);
}

void sandbox_remove(void) {
    if (nftw(sandbox, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0)
        warn("cannot remove %s", sandbox);
}

struct path daemon_path(const struct daemon *daemon, const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", daemon->folder, name);
    return path;
}

int reserve_port(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    NEED(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    NEED(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    NEED(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

void daemon_forget_port(struct daemon *daemon) {
    daemon->port = 0;
    memcpy(daemon->endpoint, daemon->local, sizeof daemon->endpoint);
}

void daemon_configure(const struct daemon *daemon, const char *config) {
    FILE *file = fopen(daemon_path(daemon, "gpucd.conf").text, "we");
    NEED(file && fputs(config, file) >= 0);
    if (daemon->port)
        fprintf(file, "\n[remote]\nkey_file = %s\n[user %u]\nkey = %s\n", daemons_key_file,
                geteuid(), clients_key);
    NEED(fclose(file) == 0);
}

void daemon_init(struct daemon *daemon, const char *config_format, ...) {
    *daemon = (struct daemon){.program = "gpucd"};
    char folder[sizeof daemon->folder];
    snprintf(folder, sizeof folder, "%s/XXXXXX", sandbox);
    NEED(mkdtemp(folder));
    memcpy(daemon->folder, folder, sizeof folder);
    snprintf(daemon->local, sizeof daemon->local, "ipc://%s/gpuc", folder);
    memcpy(daemon->endpoint, daemon->local, sizeof daemon->endpoint);
    if (over_tcp) {
        reserve_port(&daemon->port); /* for as long as this process lasts, through any restarts */
        snprintf(daemon->endpoint, sizeof daemon->endpoint, "tcp://%s@127.0.0.1:%d", daemons_key,
                 daemon->port);
    }
    snprintf(daemon->cache, sizeof daemon->cache, "%s/cache", folder);

    AUTO(free) char *config = NULL;
    va_list arguments;
    va_start(arguments, config_format);
    NEED(vasprintf(&config, config_format, arguments) >= 0);
    va_end(arguments);
    daemon_configure(daemon, config);
}

static void spawn(struct daemon *daemon, const char *option) {
    struct path config = daemon_path(daemon, "gpucd.conf");
    AUTO(close)
    int log = open(daemon_path(daemon, "log").text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    AUTO(free) char *command = NULL;
    AUTO(free) char *program = NULL;
    NEED(asprintf(&program, "%s/%s", programs, daemon->program) > 0);
    char remote[sizeof "--listen tcp://127.0.0.1:" + sizeof "-2147483648"] = "";
    if (daemon->port)
        snprintf(remote, sizeof remote, "--listen tcp://127.0.0.1:%d", daemon->port);
    NEED(log >= 0 && asprintf(&command, "exec %s \"$@\" %s", daemon->wrapper ?: "", remote) > 0);

    daemon->child = fork();
    NEED(daemon->child >= 0);
    if (daemon->child > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", command, "sh", program, "--config", config.text, "--listen",
          daemon->local, "--cache-dir", daemon->cache, "--state-dir", daemon->folder, option, NULL);
    _exit(127);
}

bool daemon_is_running(const struct daemon *daemon) {
    siginfo_t ended = {0};
    NEED(waitid(P_PID, (id_t)daemon->child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0);
    return ended.si_pid == 0;
}

void daemon_start(struct daemon *daemon) {
    spawn(daemon, NULL);
    gpuc_client *probe;
    while (gpuc_connect(daemon->local, &probe) != GPUC_OK) {
        if (!daemon_is_running(daemon))
            errx(EXIT_FAILURE, "%s did not start:\n%s", daemon->program, daemon_log(daemon));
        usleep(5000);
    }
    daemon->pid = (pid_t)counter(probe, "pid");
    gpuc_client_free(probe);
}

int wait_for_exit(pid_t child) {
    int status;
    NEED(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int daemon_run(struct daemon *daemon, const char *option) {
    spawn(daemon, option);
    return wait_for_exit(daemon->child);
}

char *daemon_log(const struct daemon *daemon) {
    FILE *file = fopen(daemon_path(daemon, "log").text, "re");
    NEED(file);
    char *text = NULL;
    size_t size = 0;
    bool empty = getdelim(&text, &size, '\0', file) < 0;
    fclose(file);
    NEED(text);
    if (empty)
        *text = '\0';
    return text;
}

static bool has_findings(const char *log) {
    regex_t findings;
    NEED(regcomp(&findings, CHECKER_FINDINGS, REG_EXTENDED | REG_NOSUB) == 0);
    bool found = regexec(&findings, log, 0, NULL, 0) == 0;
    regfree(&findings);
    return found;
}

bool daemon_stop(struct daemon *daemon) {
    kill(daemon->pid, SIGTERM);
    int status = wait_for_exit(daemon->child);
    daemon->child = 0;
    AUTO(free) char *log = daemon_log(daemon);
    bool clean = status == 0 && !has_findings(log);
    if (!clean)
        fprintf(stderr, "gpucd exited with status %d and this log:\n%s", status, log);
    return clean;
}

void daemon_kill(struct daemon *daemon) {
    kill(daemon->pid, SIGKILL);
    ck_assert_int_eq(wait_for_exit(daemon->child), 128 + SIGKILL);
    daemon->child = 0;
}

gpuc_client *daemon_connect(const struct daemon *daemon) {
    gpuc_client *connected;
    ASSERT_OK(gpuc_connect(daemon->endpoint, &connected));
    return connected;
}
