/* Published names on disk: restarts, crashes, full disks and damaged files. */
#include "proto/shape.h"
#include "tests/server/names.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static struct path stored_path(const char *file) {
    char relative[PATH_SIZE / 2];
    snprintf(relative, sizeof relative, "names/%u/%s", geteuid(), file);
    return daemon_path(&own_daemon, relative);
}

static size_t stored_files(void) {
    glob_t found = {0};
    glob(stored_path("*").text, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static int64_t memory_used(void) {
    return device_counter(client, "host", "memory.used");
}

START_TEST(every_type_and_shape_comes_back) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(3, 5), GPUC_NO_AXES, GPUC_SHAPE(2, 0),
                                 GPUC_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3)};
    enum { COUNT = GPUC_DTYPE_COUNT * COUNT_OF(shapes) };
    uint8_t bytes[512];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * i + 1);
    gpuc_member members[COUNT];
    char names[COUNT][4];
    for (size_t i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "%02zu", i);
        members[i].name = names[i];
        ASSERT_OK(gpuc_upload(client, i % GPUC_DTYPE_COUNT, shapes[i / GPUC_DTYPE_COUNT], bytes + i,
                              &pinned, &members[i].tensor));
    }
    ASSERT_OK(gpuc_publish_group(client, "all", members, COUNT, NULL));
    restart_own_daemon();

    AUTO(gpuc_group_free) gpuc_group *group = NULL;
    ASSERT_OK(gpuc_snapshot_group(client, "all", &group));
    ck_assert_uint_eq(group->count, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
        ASSERT_OK(gpuc_download(group->members[i].tensor, &buffer));
        const gpuc_type *type = gpuc_buffer_type(buffer);
        ck_assert_int_eq(type->dtype, i % GPUC_DTYPE_COUNT);
        ck_assert(shape_equal(&type->shape, &shapes[i / GPUC_DTYPE_COUNT]));
        ck_assert(memcmp(gpuc_buffer_data(buffer), bytes + i, gpuc_buffer_bytes(buffer)) == 0);
        gpuc_tensor_free(members[i].tensor);
    }
}

START_TEST(a_restart_loads_only_what_is_asked_for) {
    publish_copies("wanted", 1, 1024, NULL);
    publish_copies("wanted", 2, 1024, NULL);
    ASSERT_OK(publish_pair("other", 3, 1 << 16, NULL));
    restart_own_daemon();
    ck_assert(listed("wanted")->version == 2 && listed("other")->count == 2);
    ck_assert_int_eq(memory_used(), 0);
    ck_assert_int_eq(sum_of("wanted"), 2048);
    ASSERT_EVENTUALLY(memory_used() == 1024 * sizeof(int64_t));

    AUTO_TENSOR rows = copies_of(1, 5);
    ASSERT_OK(gpuc_append(client, "other/a", rows, NULL));
    restart_own_daemon();
    ck_assert(sum_of("other/a") == (3 << 16) + 5 && sum_of("other/b") == 3 << 16);
}

START_TEST(what_is_transient_or_unpublished_does_not_come_back) {
    publish_copies("never", 1, 1, TRANSIENT);
    publish_copies("no longer", 1, 1, NULL);
    publish_copies("no longer", 2, 1, TRANSIENT);
    publish_copies("removed", 1, 1, NULL);
    ASSERT_OK(gpuc_unpublish(client, "removed"));
    ck_assert_uint_eq(stored_files(), 0);
    publish_copies("at last", 1, 1, TRANSIENT);
    AUTO_TENSOR rows = copies_of(1, 1);
    ASSERT_OK(gpuc_append(client, "at last", rows, &(gpuc_publishing){0}));
    restart_own_daemon();
    ck_assert(!listed("never") && !listed("no longer") && !listed("removed"));
    ck_assert_int_eq(sum_of("at last"), 2);
}

START_TEST(names_are_text_and_never_paths) {
    static const char *const names[] = {
        "../../up",
        ".",
        "%2E.",
        "-rf",
        "a b",
        "A b",
        "a.partial",
        "a.safetensors",
        "größe",
        "q\"uote\\/\"d\\",
        "????????????????????????????????????????????????????????????????????????????????"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        publish_copies(names[i], (int64_t)i, 1, NULL);
    ck_assert_uint_eq(stored_files(), COUNT_OF(names));
    restart_own_daemon();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ck_assert_int_eq(sum_of(names[i]), i);
}

START_TEST(a_failed_write_keeps_the_old_version) {
    publish_copies("w", 1, 10, NULL);
    struct rlimit small = {64 * KIB, 64 * KIB};
    ck_assert_int_eq(prlimit(own_daemon.pid, RLIMIT_FSIZE, &small, NULL), 0);
    AUTO_TENSOR large = copies_of(2, 8 * KIB);
    ASSERT_FAILS(gpuc_publish(client, "w", large, NULL), GPUC_STORAGE_FAILED, "cannot write",
                 "w.safetensors", "too large");
    ASSERT_FAILS(gpuc_append(client, "new", large, NULL), GPUC_STORAGE_FAILED, "too large");
    ck_assert(sum_of("w") == 10 && !listed("new") && stored_files() == 1);
    restart_own_daemon();
    ck_assert(sum_of("w") == 10 && listed("w")->version == 1);
}

/* In a namespace that only this test and its daemon see. Returns false without the privilege. */
static bool mount_small_disk(const char *folder) {
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return false;
    REQUIRE(mount("tmpfs", folder, "tmpfs", 0, "size=1M") == 0, "cannot mount %s: %m", folder);
    return true;
}

START_TEST(a_full_disk_refuses_a_change_until_there_is_room) {
    if (!mount_small_disk(daemon_path(&own_daemon, "names").text))
        return;
    restart_own_daemon();
    publish_copies("w", 1, 10, NULL);
    AUTO_TENSOR small = copies_of(2, 10);
    AUTO_TENSOR large = copies_of(3, MIB / sizeof(int64_t));
    ASSERT_FAILS(gpuc_publish(client, "w", large, NULL), GPUC_STORAGE_FAILED, "No space left");

    struct path filler = daemon_path(&own_daemon, "names/filler");
    int fd = open(filler.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    while (write(fd, (char[KIB]){0}, KIB) > 0)
        continue;
    close(fd);
    ASSERT_FAILS(gpuc_append(client, "w", small, NULL), GPUC_STORAGE_FAILED, "No space left");
    ASSERT_FAILS(gpuc_publish(client, "new", small, NULL), GPUC_STORAGE_FAILED, "No space left");
    ck_assert(sum_of("w") == 10 && !listed("new") && stored_files() == 1);
    restart_own_daemon();
    ck_assert(sum_of("w") == 10 && listed("w")->version == 1);

    ck_assert_int_eq(unlink(filler.text), 0);
    publish_copies("w", 2, 10, NULL);
    ck_assert_int_eq(sum_of("w"), 20);
}

/* ---- Damage ---- */

static void overwrite(int fd, off_t at, const char *text) {
    ck_assert_int_eq(pwrite(fd, text, strlen(text), at), strlen(text));
}

static void replace_text(int fd, const char *old, const char *new) {
    char header[512] = {0};
    ck_assert_int_gt(pread(fd, header, sizeof header, 0), 0);
    const char *found = memmem(header, sizeof header, old, strlen(old));
    ck_assert_ptr_nonnull(found);
    overwrite(fd, found - header, new);
}

static const struct {
    const char *old, *new; /* text of the header to replace; without `old`, text for the end */
    off_t resize;
    const char *reason;
} damages[] = {
    {.new = "\1", .reason = "checksum"},
    {"I64", "F64", .reason = "checksum"},
    {"version\":\"1", "version\":\"7", .reason = "checksum"},
    {"I64", "I65", .reason = "type"},
    {"[100]", "[900]", .reason = "needs 7200 bytes"},
    {"{\"dtype", "[\"dtype", .reason = "JSON"},
    {"gpuc.kind", "gpuc.king", .reason = "metadata"},
    {"format\":\"1", "format\":\"2", .reason = "has format 2"},
    {.resize = -1, .reason = "truncated"},
    {.resize = 8, .reason = "too long"},
    {.resize = -900, .reason = "header"},
};

START_TEST(a_damaged_file_is_reported_and_never_served) {
    publish_copies("w", 1, 100, NULL);
    publish_copies("sound", 1, 100, NULL);
    AUTO(close) int fd = open(stored_path("w.safetensors").text, O_RDWR | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    if (damages[_i].old)
        replace_text(fd, damages[_i].old, damages[_i].new);
    else if (damages[_i].new)
        overwrite(fd, size - 1, damages[_i].new);
    ck_assert_int_eq(ftruncate(fd, size + damages[_i].resize), 0);
    restart_own_daemon();

    const char *reason = damages[_i].reason;
    AUTO_TENSOR rows = copies_of(5, 1);
    ASSERT_FAILS(try_reading("w"), GPUC_STORAGE_FAILED, "w.safetensors", reason);
    ASSERT_FAILS(gpuc_append(client, "w", rows, NULL), GPUC_STORAGE_FAILED, reason);
    ASSERT_MENTIONS(listed("w")->damage, reason);
    ck_assert(!listed("sound")->damage && sum_of("sound") == 100);
    ASSERT_OK(gpuc_publish(client, "w", rows, NULL));
    ck_assert(!listed("w")->damage && sum_of("w") == 5);
}

START_TEST(a_file_that_could_not_be_read_is_tried_again) {
    publish_copies("w", 1, 100, NULL);
    restart_own_daemon();
    struct path home = stored_path("w.safetensors"), away = stored_path("away");
    ck_assert_int_eq(rename(home.text, away.text), 0);
    AUTO_PROGRAM program = prepare_one(total(g, gpuc_from_name(g, "w")), GPUC_READ);
    ASSERT_FAILS(run_status(program), GPUC_STORAGE_FAILED, "No such file");
    ck_assert_int_eq(rename(away.text, home.text), 0);
    ck_assert(run_number(program) == 100 && !listed("w")->damage);
}

START_TEST(a_repaired_file_is_not_served_under_its_damaged_header) {
    publish_copies("w", 1, 100, NULL);
    AUTO(close) int fd = open(stored_path("w.safetensors").text, O_RDWR | O_CLOEXEC);
    replace_text(fd, "I64", "F64");
    restart_own_daemon();
    replace_text(fd, "F64", "I64");
    ASSERT_FAILS(try_reading("w"), GPUC_STORAGE_FAILED, "header has changed");
    restart_own_daemon();
    ck_assert_int_eq(sum_of("w"), 100);
}

/* ---- Crashes and rivals ---- */

#define CRASH_ROWS (1 << 17)
#define CUTS_AT_A_TIME 20

/* How many changes of each name have been acknowledged. */
static struct { _Atomic int64_t pair, log; } * acknowledged;

static void publish_until_the_daemon_dies(void) {
    while (publish_pair("pair", acknowledged->pair + 1, CRASH_ROWS, NULL) == GPUC_OK)
        acknowledged->pair++;
}

static void append_until_the_daemon_dies(void) {
    AUTO_TENSOR row = NULL;
    if (gpuc_upload(client, GPUC_INT64, GPUC_SHAPE(1), &(int64_t){1}, NULL, &row) == GPUC_OK)
        while (gpuc_append(client, "log", row, NULL) == GPUC_OK)
            acknowledged->log++;
}

/* The change that was cut short may have been made, but not twice. */
static int64_t check_version(const char *name, _Atomic int64_t *known) {
    int64_t version = (int64_t)listed(name)->version;
    REQUIRE(version == *known || version == *known + 1, "%s has version %ld after %ld changes",
            name, version, *known);
    *known = version;
    return version;
}

static bool is_writing(void) {
    return access(stored_path("pair.partial").text, F_OK) == 0;
}

/* Every other kill comes as a file is being written; the rest come at any moment. */
START_TEST(a_killed_daemon_leaves_the_old_version_or_the_new) {
    acknowledged =
        mmap(NULL, sizeof *acknowledged, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(acknowledged, MAP_FAILED);
    for (int64_t round = 0; round < CUTS_AT_A_TIME; round++) {
        int64_t pairs = acknowledged->pair, rows = acknowledged->log;
        pid_t publisher = fork_client(publish_until_the_daemon_dies);
        pid_t appender = fork_client(append_until_the_daemon_dies);
        ASSERT_EVENTUALLY(acknowledged->pair > pairs && acknowledged->log > rows);
        usleep((useconds_t)(round * 700 + (int64_t)_i * 13));
        ASSERT_EVENTUALLY(round % 2 || is_writing());
        daemon_kill(&own_daemon);
        ck_assert(wait_for_exit(publisher) == 0 && wait_for_exit(appender) == 0);
        daemon_start(&own_daemon);

        int64_t version = check_version("pair", &acknowledged->pair);
        ck_assert_int_eq(sum_of("pair/a"), version * CRASH_ROWS);
        ck_assert_int_eq(sum_of("pair/b"), version * CRASH_ROWS);
        ck_assert_int_eq(sum_of("log"), check_version("log", &acknowledged->log));
        ck_assert_uint_eq(stored_files(), 2);
    }
}

static void replace_with_twos(void) {
    ASSERT_OK(publish_pair("pair", 2, CRASH_ROWS, NULL));
}

START_TEST(a_version_can_be_loaded_while_it_is_replaced) {
    for (int round = 0; round < 10; round++) {
        ASSERT_OK(publish_pair("pair", 1, CRASH_ROWS, NULL));
        restart_own_daemon();
        pid_t publisher = fork_client(replace_with_twos);
        while (!is_writing() && listed("pair")->version % 2)
            continue;
        int64_t sum = sum_of("pair/a");
        ck_assert(sum == CRASH_ROWS || sum == (int64_t)2 * CRASH_ROWS);
        ck_assert_int_eq(wait_for_exit(publisher), 0);
    }
}

START_TEST(one_daemon_at_a_time_has_the_files) {
    stay_local();
    publish_copies("w", 1, 3, NULL);
    struct daemon first = own_daemon;
    snprintf(own_daemon.local, sizeof own_daemon.local, "ipc://%s/second", first.folder);
    daemon_forget_port(&own_daemon);
    daemon_start(&own_daemon);
    reconnect();
    AUTO_TENSOR tensor = copies_of(2, 3);
    ASSERT_FAILS(gpuc_publish(client, "v", tensor, NULL), GPUC_STORAGE_FAILED, "another gpucd",
                 "--state-dir");
    ASSERT_OK(gpuc_publish(client, "v", tensor, TRANSIENT));
    ck_assert(daemon_stop(&first));
    ck_assert(sum_of("w") == 3 && sum_of("v") == 6);
}

/* Starts one that exits when it has been idle for a second, as a child of this process. */
static void start_on_demand(struct daemon *daemon) {
    daemon_init(daemon, HOST_ONLY "[daemon]\nidle_exit = 1\n");
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    ck_assert_int_eq(daemon_run(daemon, "--on-demand"), 0);
    gpuc_graph_free(TAKE(g));
    gpuc_client_free(client);
    client = daemon_connect(daemon);
    daemon->pid = (pid_t)counter(client, "pid");
}

/* Two other daemons, which exit in turn, show that the first has been idle for long enough. */
START_TEST(an_idle_daemon_stays_for_what_is_not_on_disk) {
    struct daemon keeper, other;
    start_on_demand(&keeper);
    publish_copies("w", 1, 3, TRANSIENT);
    for (int i = 0; i < 2; i++) {
        start_on_demand(&other);
        publish_copies("w", 1, 3, NULL);
        reconnect();
        ck_assert_int_eq(wait_for_exit(other.pid), 0);
    }
    gpuc_client_free(client);
    client = daemon_connect(&keeper);
    ASSERT_OK(gpuc_unpublish(client, "w"));
    reconnect();
    ck_assert_int_eq(wait_for_exit(keeper.pid), 0);
}

void names_disk_tests(TCase *tests) {
    tcase_add_test(tests, every_type_and_shape_comes_back);
    tcase_add_test(tests, a_restart_loads_only_what_is_asked_for);
    tcase_add_test(tests, what_is_transient_or_unpublished_does_not_come_back);
    tcase_add_test(tests, names_are_text_and_never_paths);
    tcase_add_test(tests, a_failed_write_keeps_the_old_version);
    tcase_add_test(tests, a_full_disk_refuses_a_change_until_there_is_room);
    tcase_add_loop_test(tests, a_damaged_file_is_reported_and_never_served, 0, COUNT_OF(damages));
    tcase_add_test(tests, a_file_that_could_not_be_read_is_tried_again);
    tcase_add_test(tests, a_repaired_file_is_not_served_under_its_damaged_header);
    tcase_add_loop_test(tests, a_killed_daemon_leaves_the_old_version_or_the_new, 0,
                        (int)ceil_div(setting("GPUC_TEST_CUTS", 1), CUTS_AT_A_TIME));
    tcase_add_test(tests, a_version_can_be_loaded_while_it_is_replaced);
    tcase_add_test(tests, an_idle_daemon_stays_for_what_is_not_on_disk);
    tcase_add_test(tests, one_daemon_at_a_time_has_the_files);
}
