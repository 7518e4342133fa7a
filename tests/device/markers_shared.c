/* What one user has freed never reaches another through memory that clients map. */
#include "tests/support/marker.h"

#include <stdio.h>
#include <sys/mman.h>

/* ---- Segments ---- */

static struct gate marked, finished;
static gpuc_token *tokens; /* in memory that the two processes share */

/* This also shows that segments are reused, and that the search would find what is in them. */
static void mark_own_segments(void) {
    for (int i = 0; i < 8; i++)
        gpuc_buffer_free(
            read_node(g, gpuc_positive(g, marker_array(i % 2 ? MARKED_ELEMENTS : 999))));
    new_graph();
    AUTO_BUFFER reused = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_INT16, GPUC_SHAPE(MARKED_ELEMENTS), &reused));
    ck_assert(has_marker(gpuc_buffer_data(reused), gpuc_buffer_bytes(reused)));
    ck_assert(mappings_have_marker());
}

static void mark_and_stay(void) {
    mark_own_segments();
    gate_open(&marked);
    gate_pass(&finished);
}

static gpuc_status look(gpuc_buffer *const *arrays, size_t count, UNUSED void *context) {
    for (size_t i = 0; i < count; i++)
        ck_assert(!has_marker(gpuc_buffer_data(arrays[i]), gpuc_buffer_bytes(arrays[i])));
    ck_assert(!mappings_have_marker());
    return GPUC_OK;
}

static void look_through_host_map(gpuc_tensor **tensor) {
    gpuc_mapping mappings[] = {
        {GPUC_MAP_READ, .tensor = *tensor},
        {GPUC_MAP_CREATE, .type = {GPUC_INT16, GPUC_SHAPE(MARKED_ELEMENTS)}},
        {GPUC_MAP_UPDATE, .tensor = *tensor},
    };
    ASSERT_OK(gpuc_host_map(client, mappings, 2, look, NULL, &pinned));
    ASSERT_OK(gpuc_host_map(client, &mappings[2], 1, look, NULL, &pinned));
    gpuc_tensor_free(mappings[1].tensor);
    *tensor = mappings[2].tensor;
}

static pid_t start_owner(void (*body)(void)) {
    start_seeking();
    marked = gate_new();
    finished = gate_new();
    pid_t owner = fork_owner(body);
    close(marked.ends[1]); /* so that the owner's failure ends the wait */
    gate_pass(&marked);
    return owner;
}

static void stop_owner(pid_t owner) {
    gate_open(&finished);
    ck_assert_int_eq(wait_for_exit(owner), 0);
}

/* The owner's session still has its segments, or has just ended. */
START_TEST(no_segment_shows_the_marker) {
    pid_t owner = start_owner(mark_and_stay);
    if (_i)
        stop_owner(owner);
    gpuc_buffer *buffers[6];
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        gpuc_node ones = gpuc_ones(g, GPUC_SHAPE(MARKED_ELEMENTS - 1000), GPUC_INT16);
        if (i % 3)
            buffers[i] = read_node(g, ones);
        else
            ASSERT_OK(
                gpuc_buffer_new(client, GPUC_INT16, GPUC_SHAPE(MARKED_ELEMENTS), &buffers[i]));
        AUTO_TENSOR tensor = keep_node(g, ones);
        look_through_host_map(&tensor);
    }
    ck_assert_int_gt(shared_mappings(), COUNT_OF(buffers));
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        gpuc_buffer_free(buffers[i]);
    if (!_i)
        stop_owner(owner);
}

/* What it shares is shorter than what its segments held before. */
static void share_from_marked_segments(void) {
    gpuc_shape shape = GPUC_SHAPE(MARKED_ELEMENTS - 1000);
    const gpuc_sharing anyone = {.any_user = true};
    char group[16];
    snprintf(group, sizeof group, "%u", getuid() == 0 ? STRANGER : getegid());
    mark_own_segments();
    AUTO_TENSOR tensor = keep_node(g, gpuc_ones(g, shape, GPUC_INT16));
    ASSERT_OK(gpuc_share_tensor(tensor, &anyone, &tokens[0]));
    ASSERT_OK(gpuc_publish(client, "w", tensor, &(gpuc_publishing){true, group}));
    mark_own_segments();
    AUTO_BUFFER buffer = read_node(g, gpuc_ones(g, shape, GPUC_INT16));
    ck_assert(has_marker((int16_t *)gpuc_buffer_data(buffer) + shape.dims[0] + 1, 1000));
    ASSERT_OK(gpuc_share_buffer(buffer, &anyone, &tokens[1]));
    gate_open(&marked);
    gate_pass(&finished);
}

static void look_at_shared(gpuc_tensor *tensor) {
    AUTO_FUTURE peek = submit(g, gpuc_from_tensor(g, tensor), GPUC_PEEK);
    ck_assert(future_number(peek) == 1);
    ck_assert(!mappings_have_marker());
    look_through_host_map(&tensor);
    gpuc_tensor_free(tensor);
}

START_TEST(what_follows_a_shared_array_stays_private) {
    tokens =
        mmap(NULL, 2 * sizeof *tokens, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t owner = start_owner(share_from_marked_segments);
    char name[32];
    snprintf(name, sizeof name, "@%u/w", geteuid() == 0 ? OWNER : geteuid());
    gpuc_tensor *tensor;
    ASSERT_OK(gpuc_snapshot(client, name, &tensor));
    look_at_shared(tensor);
    ASSERT_OK(gpuc_claim_tensor(client, tokens[0].text, &tensor));
    look_at_shared(tensor);
    /* The owner's own user would get the very segment. */
    AUTO_BUFFER buffer = NULL;
    if (geteuid() == 0)
        ASSERT_OK(gpuc_claim_buffer(client, tokens[1].text, &buffer));
    ck_assert(!mappings_have_marker());
    stop_owner(owner);
}

/* ---- Exported memory ---- */

enum { PORTALS = 4 };

DEFINE_AUTO(gpuc_portal *, gpuc_portal_free)

static gpuc_portal *new_portal(void) {
    gpuc_portal *portal;
    AUTO(close) int fd = -1;
    ASSERT_OK(gpuc_portal_new(client, pinned.device, 1, &portal, &fd));
    return portal;
}

static void export_to(gpuc_portal *portal, gpuc_node x) {
    AUTO_TENSOR tensor = keep_node(g, x);
    AUTO_FUTURE future = NULL;
    ASSERT_OK(gpuc_export(tensor, portal, NULL, &future));
    ASSERT_OK(gpuc_wait(future));
}

/* Of all its bytes, which are what a mapping of it would show. */
static int64_t sum_of_portal(gpuc_portal *portal) {
    AUTO_FUTURE future = NULL;
    ASSERT_OK(gpuc_import(portal, GPUC_UINT8, GPUC_SHAPE((int64_t)gpuc_portal_bytes(portal)), NULL,
                          &future));
    AUTO_TENSOR tensor = future_tensor(future);
    AUTO_BUFFER bytes = NULL;
    ASSERT_OK(gpuc_download(tensor, &bytes));
    int64_t sum = 0;
    for (size_t i = 0; i < gpuc_buffer_bytes(bytes); i++)
        sum += ((const uint8_t *)gpuc_buffer_data(bytes))[i];
    return sum;
}

static void mark_portals(void) {
    gpuc_portal *portals[PORTALS];
    for (int i = 0; i < PORTALS; i++) {
        portals[i] = new_portal();
        int64_t elements = (int64_t)gpuc_portal_bytes(portals[i]) / 2;
        export_to(portals[i], marker_array(elements));
        ck_assert_int_eq(sum_of_portal(portals[i]), elements * (MARKER / 256 + MARKER % 256));
    }
    for (int i = 0; i < PORTALS; i++)
        gpuc_portal_free(portals[i]);
}

/* Whether a portal's own memory is recycled is the driver's choice. That of the tensor is. */
START_TEST(no_portal_shows_the_marker) {
    start_seeking();
    leave_marker(mark_portals);
    gpuc_portal *portals[PORTALS];
    for (int i = 0; i < PORTALS; i++) {
        int64_t length = 1 + 1000 * i;
        portals[i] = new_portal();
        export_to(portals[i], gpuc_ones(g, GPUC_SHAPE(length), GPUC_UINT8));
    }
    for (int i = 0; i < PORTALS; i++) {
        AUTO(gpuc_portal_free) gpuc_portal *unused = new_portal();
        ck_assert_int_eq(sum_of_portal(portals[i]), 1 + 1000 * i);
        ck_assert_int_eq(sum_of_portal(unused), 0);
    }
    for (int i = 0; i < PORTALS; i++)
        gpuc_portal_free(portals[i]);
    assert_memory_was_recycled();
}

void markers_in_shared_memory_tests(TCase *tests) {
    tcase_add_loop_test(tests, no_segment_shows_the_marker, 0, 2);
    tcase_add_test(tests, what_follows_a_shared_array_stays_private);
    if (on_cuda())
        tcase_add_test(tests, no_portal_shows_the_marker);
}
