#include "tests/fuzz/support/embedded.h"

#include "tests/fuzz/support/input.h"
#include "tests/fuzz/support/message.h"
#include "tests/support/daemon.h"
#include "tests/support/report.h"

#include <pthread.h>
#include <signal.h>

#define SMALL_DAEMON                                                                               \
    HOST_ONLY "[memory]\nslab = 0\ndevice_limit = 16M\nshared_limit = 16M\n"                       \
              "[cache]\nprograms = 16\n[daemon]\ndrain = 0\n"

/* daemon/main.c's, which mk/fuzz.mk renames. */
int gpucd_main(int argc, char **argv);

static struct daemon embedded;
static pthread_t engine;
static gpuc_client *watcher;

static void *serve(UNUSED void *nothing) {
    struct path config = daemon_path(&embedded, "gpucd.conf");
    char *words[] = {"gpucd",       "--config",     config.text,   "--listen",      embedded.local,
                     "--cache-dir", embedded.cache, "--state-dir", embedded.folder, NULL};
    ck_assert_int_eq(gpucd_main(COUNT_OF(words) - 1, words), EXIT_SUCCESS);
    return NULL;
}

/* Before the leak checker looks. */
static void stop(void) {
    gpuc_client_free(watcher);
    pthread_kill(engine, SIGINT);
    pthread_join(engine, NULL);
    sandbox_remove();
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv) {
    sandbox_enter();
    daemon_init(&embedded, SMALL_DAEMON);
    ck_assert_int_eq(pthread_create(&engine, NULL, serve, NULL), 0);
    ASSERT_EVENTUALLY(gpuc_connect(embedded.local, &watcher) == GPUC_OK);
    /* libFuzzer takes only the signals that have no handler. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    atexit(stop);
    return 0;
}

const char *embedded_endpoint(void) {
    return embedded.local;
}

/* An input may have killed the watcher's session, which then starts another. */
static bool is_vacant(void) {
    char *text;
    if (gpuc_daemon_status(watcher, &text) != GPUC_OK)
        return false;
    AUTO(json_decref) json_t *report = report_parse(text);
    return report_number(report, "sessions") == 1 && report_number(report, "handles") == 0 &&
           report_number(report, "jobs.pending") == 0;
}

void embedded_settle(void) {
    ASSERT_EVENTUALLY(is_vacant());
    for (size_t i = 0; i < COUNT_OF(usual_roots); i++)
        gpuc_unpublish(watcher, usual_roots[i]);
}
