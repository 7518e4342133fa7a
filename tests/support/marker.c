#include "tests/support/marker.h"

#include "proto/ring.h"

#include <grp.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define SLAB (16 * MIB)
/* The largest tensor that every device keeps in a slab, and not in a segment. */
#define PIECE WIRE_INLINE_BYTES
/* The last is left for the jobs that fill the others. Blocks are cut from the start of a slab. */
#define PIECES (SLAB / PIECE - 1)

static void (*owners_body)(void);
static const struct rings *rings; /* the seeker's */
static int64_t allocations_when_marked;

void write_marker(void *memory, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)memory)[i] = (uint8_t)(MARKER >> i % 2 * 8);
}

gpuc_node marker_array(int64_t elements) {
    AUTO_BUFFER buffer = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_INT16, GPUC_SHAPE(elements), &buffer));
    write_marker(gpuc_buffer_data(buffer), gpuc_buffer_bytes(buffer));
    return gpuc_from_buffer(g, buffer);
}

static bool has_exact_marker(const void *memory, size_t bytes) {
    const uint16_t marker[] = {MARKER, MARKER};
    return memmem(memory, bytes, marker, sizeof marker) != NULL;
}

bool has_marker(const void *memory, size_t bytes) {
    const float *numbers = memory;
    for (size_t i = 0; i < bytes / sizeof *numbers; i++)
        if (isnan(numbers[i]) && !signbit(numbers[i])) /* A negative integer would have the sign. */
            return true;
    return has_exact_marker(memory, bytes);
}

/* ---- Shared memory ---- */

/* Stops at the first that `visit` returns true for. */
static bool any_mapping(bool (*visit)(const void *start, size_t bytes)) {
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps, "cannot read this process's mappings");
    bool found = false;
    for (char line[2 * PATH_SIZE], *rest; !found && fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoumax(line, &rest, 16), end = strtoumax(rest + 1, NULL, 16);
        found = strstr(line, "memfd:gpuc") && visit((const void *)start, end - start);
    }
    fclose(maps);
    return found;
}

static bool take_as_rings(const void *start, UNUSED size_t bytes) {
    rings = start;
    return true;
}

/* Any bits at all can be in the records of a ring, such as those of a time. */
static bool mapping_has_marker(const void *start, size_t bytes) {
    if (start != rings)
        return has_marker(start, bytes);
    return has_exact_marker(start, bytes) || has_marker(rings->places, sizeof rings->places);
}

bool mappings_have_marker(void) {
    return any_mapping(mapping_has_marker);
}

/* ---- The two users ---- */

static int64_t memory_counter(const char *name) {
    AUTO(json_decref) json_t *report = device_report(client, pinned.device);
    return report_number(report_at(report, "memory"), name);
}

/* The daemon knows a session by who connected it. Both users have the same group. */
static void connect_as(uid_t user) {
    bool is_root = geteuid() == 0;
    REQUIRE(!is_root || (setgroups(0, NULL) == 0 && setegid(STRANGER) == 0 && seteuid(user) == 0),
            "cannot change user");
    reconnect();
    REQUIRE(!is_root || (seteuid(0) == 0 && setegid(0) == 0), "cannot change back");
}

void start_seeking(void) {
    stay_local();
    unsetenv("GPUC_RING");
    use_own_daemon("[memory]\nslab = 16M\nidle_release = 3600\n");
    if (geteuid() == 0)
        admit_strangers();
    connect_as(STRANGER);
    ASSERT_EVENTUALLY(read_number(g, triangle(g, 3)) == 3 && any_mapping(take_as_rings));
}

pid_t fork_owner(void (*body)(void)) {
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child > 0)
        return child;
    connect_as(OWNER);
    body();
    _exit(EXIT_SUCCESS);
}

static void run_and_fill_slab(void) {
    if (owners_body)
        owners_body();
    connect_as(OWNER);
    ASSERT_EVENTUALLY(memory_counter("used") == 0);
    static uint8_t bytes[PIECE];
    write_marker(bytes, sizeof bytes);
    gpuc_tensor *pieces[PIECES];
    for (size_t i = 0; i < PIECES; i++)
        ASSERT_OK(gpuc_upload(client, GPUC_UINT8, GPUC_SHAPE(PIECE), bytes, &pinned, &pieces[i]));
    ck_assert_int_eq(memory_counter("used"), PIECES * PIECE);
    ck_assert_int_eq(memory_counter("reserved"), SLAB);
}

void leave_marker(void (*body)(void)) {
    new_graph();
    owners_body = body;
    ck_assert_int_eq(wait_for_exit(fork_owner(run_and_fill_slab)), 0);
    ASSERT_EVENTUALLY(memory_counter("used") == 0);
    allocations_when_marked = memory_counter("allocations");
}

void assert_memory_was_recycled(void) {
    ck_assert_int_gt(memory_counter("allocations"), allocations_when_marked);
    ck_assert_int_eq(memory_counter("driver_allocations"), 1);
    ck_assert_int_eq(memory_counter("driver_releases"), 0);
}
