/* Device memory that this process maps for another library, and the jobs that copy through it. */
#include "client/lib/exchange.h"
#include "client/lib/submit.h"
#include "client/lib/tensor.h"

#include <string.h>

struct gpuc_portal {
    gpuc_client *client; /* a reference */
    uint64_t handle;     /* 0 until the daemon has it */
    uint32_t generation; /* the client's, when it was made */
    size_t bytes;
    char device[];
};

DEFINE_AUTO(gpuc_portal *, gpuc_portal_free)

static gpuc_status open_portal(gpuc_portal *portal, size_t bytes, int *fd) {
    gpuc_client *client = portal->client;
    LOCK_SCOPE(client);
    Gpuc__NewPortal message = GPUC__NEW_PORTAL__INIT;
    message.device = portal->device;
    message.size = bytes;
    TRY(exchange_wait_for_room(client, NULL));
    TRY(handle_new(client, &message.portal));
    AUTO_REQUEST request = {0};
    gpuc_status status =
        request_send_now(&request, client, &MESSAGE(NEW_PORTAL, .new_portal = &message));
    if (status == GPUC_OK)
        status = request_wait(&request, GPUC__REPLY__BODY_PORTAL, NO_DEADLINE);
    if (status != GPUC_OK) {
        handle_drop(client);
        return status;
    }
    portal->handle = message.portal;
    portal->generation = client->generation;
    TRY(exchange_wait_for_segment(client, request.reply->portal));
    return segments_take_portal(&client->session->segments, request.reply->portal, &portal->bytes,
                                fd);
}

gpuc_status gpuc_portal_new(gpuc_client *client, const char *device, size_t bytes,
                            gpuc_portal **portal, int *fd) {
    REQUIRE(client);
    REQUIRE(device);
    REQUIRE(portal);
    REQUIRE(fd);
    size_t name_size = strlen(device) + 1;
    AUTO(gpuc_portal_free) gpuc_portal *made = malloc(sizeof *made + name_size);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (gpuc_portal){.client = client_ref(client)};
    memcpy(made->device, device, name_size);
    TRY(open_portal(made, bytes, fd));
    *portal = TAKE(made);
    return GPUC_OK;
}

size_t gpuc_portal_bytes(const gpuc_portal *portal) {
    return portal->bytes;
}

static bool is_inherited(const gpuc_portal *portal) {
    return portal->generation != portal->client->generation;
}

void gpuc_portal_free(gpuc_portal *portal) {
    if (!portal)
        return;
    if (portal->handle) {
        LOCK_SCOPE(portal->client);
        if (is_inherited(portal))
            handle_drop(portal->client);
        else
            handle_free(portal->client, portal->handle);
    }
    gpuc_client_free(portal->client);
    free(portal);
}

/* ---- Copying ---- */

static gpuc_status check_own(const gpuc_portal *portal) {
    REQUIRE(portal);
    if (is_inherited(portal))
        return FAIL(GPUC_INVALID, "the portal was made before a fork, and stays with the parent");
    return GPUC_OK;
}

/* A job whose one output is its one input: a tensor for the portal, or else the portal. */
static gpuc_status submit_copy(const gpuc_portal *portal, gpuc_graph *g, gpuc_node input,
                               const gpuc_policy *policy, gpuc_future **future) {
    REQUIRE(future);
    TRY(gpuc_graph_status(g));
    gpuc_policy on_its_device = policy ? *policy : (gpuc_policy){0};
    on_its_device.device = portal->device;
    struct run_options options = {.policy = &on_its_device};
    TRY(run_check(portal->client, &options));

    AUTO_ARENA arena = {0};
    struct encoded_graph encoded;
    TRY(graph_encode(g, &(gpuc_output){input, GPUC_KEEP}, 1, false, &arena, &encoded));
    if (encoded.arguments[0].input.tensor) {
        encoded.results[0].keep = false;
        encoded.results[0].portal = portal->handle;
    } else {
        encoded.arguments[0].portal = portal->handle;
        encoded.parameter_count = 0;
    }
    return run_send(portal->client, &encoded, &options, future);
}

gpuc_status gpuc_export(gpuc_tensor *tensor, gpuc_portal *portal, const gpuc_policy *policy,
                        gpuc_future **future) {
    TRY(check_own(portal));
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(portal->client);
    return submit_copy(portal, g, gpuc_from_tensor(g, tensor), policy, future);
}

gpuc_status gpuc_import(gpuc_portal *portal, gpuc_dtype dtype, gpuc_shape shape,
                        const gpuc_policy *policy, gpuc_future **future) {
    TRY(check_own(portal));
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(portal->client);
    return submit_copy(portal, g, gpuc_parameter(g, dtype, shape), policy, future);
}
