#include "tests/fuzz/support/workspace.h"

#include "client/gpuctl/memory.h"
#include "tests/support/daemon.h"

#define SMALL_DAEMON HOST_ONLY "[memory]\ndevice_limit = 32M\nshared_limit = 32M\n"
#define JOB_TIME (20 * MILLISECOND)

static struct daemon child;
static gpuc_client *client;

static void stop(void) {
    gpuc_client_free(client);
    ck_assert(daemon_stop(&child));
    sandbox_remove();
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv) {
    sandbox_enter();
    daemon_init(&child, SMALL_DAEMON);
    daemon_start(&child);
    client = daemon_connect(&child);
    atexit(stop);
    return 0;
}

void try_in_workspace(outcome (*attempt)(const struct workspace *space)) {
    struct memory_mark mark = memory_mark();
    struct workspace space = {client, gpuc_graph_new(client), NULL};
    ASSERT_OK(gpuc_graph_set_policy(space.graph, &(gpuc_policy){.timeout_ns = JOB_TIME}));
    ASSERT_OK(gpuc_generator_new(0, &space.generator));
    failure_record("%s", "");
    outcome result = attempt(&space);
    REQUIRE(result != NO_DAEMON && daemon_is_running(&child), "%s\n%s", failure_message(),
            daemon_log(&child));
    REQUIRE(result == DONE || *failure_message(), "it failed without a message");
    gpuc_generator_free(space.generator);
    gpuc_graph_free(space.graph);
    memory_rewind(mark);
}
