/* Who is admitted, and as whom. */
#include "tests/remote/remote.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zmq.h>

#define CONFIG_SIZE 512

static char second_key[GPUC_KEY_TEXT_SIZE];

static struct path second_key_file(void) {
    static struct path path;
    if (!*path.text) {
        struct daemon place;
        daemon_init(&place, "%s", "");
        path = daemon_path(&place, "second.key");
        ASSERT_OK(gpuc_keygen(path.text, second_key));
    }
    return path;
}

static gpuc_status connect_with(const char *key_file, gpuc_client **connected) {
    AUTO(free) char *usual = strdup(getenv("GPUC_KEY_FILE") ?: "");
    setenv("GPUC_KEY_FILE", key_file, true);
    gpuc_status status = gpuc_connect(own_daemon.endpoint, connected);
    setenv("GPUC_KEY_FILE", usual, true);
    return status;
}

/* Lists the second key for this user. */
static const char *listing(int user, const char *limits) {
    static char config[CONFIG_SIZE];
    second_key_file();
    snprintf(config, sizeof config, HOST_ONLY "[user %d]\nkey = %s\n%s", user, second_key, limits);
    return config;
}

static int times_logged(const char *text) {
    AUTO(free) char *log = daemon_log(&own_daemon);
    int times = 0;
    for (const char *rest = log; (rest = strstr(rest, text)); rest++)
        times++;
    return times;
}

static void reload(const char *config) {
    int before = times_logged("reloaded");
    daemon_configure(&own_daemon, config);
    kill(own_daemon.pid, SIGHUP);
    ASSERT_EVENTUALLY(times_logged("reloaded") > before);
}

START_TEST(an_unlisted_key_is_refused_and_logged) {
    use_remote_daemon("");
    ASSERT_FAILS(connect_with(second_key_file().text, &(gpuc_client *){0}), GPUC_UNAVAILABLE,
                 "refuses the key", second_key);
    ck_assert_int_eq(times_logged(second_key), 1);
    ck_assert_int_eq(counter(client, "sessions"), 2);
}

START_TEST(a_peer_without_a_key_is_cut_off) {
    use_remote_daemon("");
    AUTO_RAW raw = raw_new();
    if (_i)
        zmq_setsockopt(raw->socket, ZMQ_PLAIN_USERNAME, "root", strlen("root"));
    zmq_socket_monitor(raw->socket, "inproc://events", ZMQ_EVENT_DISCONNECTED);
    void *events = zmq_socket(raw->context, ZMQ_PAIR);
    zmq_connect(events, "inproc://events");
    Gpuc__Request request = GPUC__REQUEST__INIT;
    request.body_case = GPUC__REQUEST__BODY_HELLO;
    request.hello =
        &(Gpuc__Hello){PROTOBUF_C_MESSAGE_INIT(&gpuc__hello__descriptor), .version = WIRE_VERSION};
    raw_dial(raw);
    ProtobufCBinaryData hello = raw_pack(&request);
    zmq_send(raw->socket, hello.data, hello.len, ZMQ_DONTWAIT); /* It may be cut off already. */

    ck_assert_int_ge(zmq_recv(events, NULL, 0, 0), 0);
    ck_assert_int_lt(zmq_recv(raw->socket, NULL, 0, ZMQ_DONTWAIT), 0);
    ck_assert_int_eq(counter(client, "sessions"), 2);
    zmq_socket_monitor(raw->socket, NULL, 0);
    zmq_close(events);
}

START_TEST(each_mistake_in_connecting_is_named) {
    use_remote_daemon("");
    gpuc_client *none;
    char endpoint[PATH_SIZE];
    snprintf(endpoint, sizeof endpoint, "tcp://%s@127.0.0.1:%d", clients_key, own_daemon.port);
    ASSERT_FAILS(gpuc_connect(endpoint, &none), GPUC_UNAVAILABLE, "handshake", clients_key);
    snprintf(endpoint, sizeof endpoint, "tcp://127.0.0.1:%d", own_daemon.port);
    ASSERT_FAILS(gpuc_connect(endpoint, &none), GPUC_INVALID, "tcp://KEY@HOST:PORT");
    snprintf(endpoint, sizeof endpoint, "tcp://%s@127.0.0.1", daemons_key);
    ASSERT_FAILS(gpuc_connect(endpoint, &none), GPUC_INVALID, "tcp://KEY@HOST:PORT");
    int port;
    AUTO(close) UNUSED int unserved = reserve_port(&port);
    snprintf(endpoint, sizeof endpoint, "tcp://%s@127.0.0.1:%d", daemons_key, port);
    ASSERT_FAILS(gpuc_connect(endpoint, &none), GPUC_UNAVAILABLE, "no daemon answers");

    ASSERT_FAILS(connect_with(daemon_path(&own_daemon, "absent").text, &none), GPUC_UNAVAILABLE,
                 "no key file", "keygen");
    ASSERT_FAILS(connect_with(daemon_path(&own_daemon, "log").text, &none), GPUC_UNAVAILABLE,
                 "not a key file");
    chmod(second_key_file().text, 0644);
    ASSERT_FAILS(connect_with(second_key_file().text, &none), GPUC_UNAVAILABLE, "open to every");
}

START_TEST(a_key_acts_as_its_user_and_has_their_limits) {
    use_remote_daemon(listing(STRANGER, "shared_memory = 1M\nsessions = 1\n"));
    publish_copies("secret", 1, 4, TRANSIENT);
    AUTO_CLIENT owner = TAKE(client);
    ASSERT_OK(connect_with(second_key_file().text, &client));
    new_graph();
    char theirs[32];
    snprintf(theirs, sizeof theirs, "@%u/secret", geteuid());
    ASSERT_FAILS(try_reading("secret"), GPUC_NOT_FOUND, "secret");
    ASSERT_FAILS(try_reading(theirs), GPUC_NOT_FOUND, "shares nothing");
    ASSERT_FAILS(gpuc_kill_session(client, 2), GPUC_NOT_FOUND, "you have no session");

    char *text;
    ASSERT_OK(gpuc_daemon_sessions(client, &text));
    AUTO(json_decref) json_t *report = report_parse(text);
    ck_assert_int_eq(json_array_size(report_at(report, "sessions")), 1);
    ck_assert_int_eq(report_number(report, "sessions.0.uid"), STRANGER);
    ck_assert_str_eq(report_text(report, "sessions.0.address"), "127.0.0.1");

    ASSERT_FAILS(gpuc_upload(client, GPUC_UINT8, GPUC_SHAPE(2 * MIB), test_alloc(2 * MIB, 1),
                             &pinned, &(gpuc_tensor *){0}),
                 GPUC_OVER_LIMIT, "shared_memory");
    ASSERT_FAILS(connect_with(second_key_file().text, &(gpuc_client *){0}), GPUC_OVER_LIMIT,
                 "sessions");
}

START_TEST(a_reload_admits_a_new_key_and_ends_the_sessions_of_a_changed_one) {
    use_remote_daemon("");
    reload(listing(STRANGER, ""));
    AUTO_CLIENT other = NULL;
    ASSERT_OK(connect_with(second_key_file().text, &other));
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    AUTO_TENSOR tensor = keep_node(graph, gpuc_iota(graph, LARGE));
    AUTO_RAW early = raw_new(); /* It has been admitted, and has no session yet. */
    raw_secure(early, second_key_file().text);
    raw_dial(early);
    ck_assert_int_eq(raw_status(early)->status, GPUC_UNAVAILABLE);

    reload(_i ? listing(STRANGER + 1, "") : HOST_ONLY);
    ASSERT_EVENTUALLY(memory_used() == 0);
    ASSERT_EVENTUALLY(gpuc_session_number(other) == 1);
    ASSERT_FAILS(gpuc_download(tensor, &(gpuc_buffer *){0}), GPUC_LOST, "no longer listed");
    ck_assert_int_eq(raw_hello(early, WIRE_VERSION)->status, _i ? GPUC_OK : GPUC_UNAVAILABLE);
    ck_assert(read_number(g, triangle(g, 10)) == 45);
}

START_TEST(a_routing_id_is_not_a_credential) {
    use_remote_daemon("");
    AUTO_RAW local = raw_session();
    AUTO_RAW remote = raw_new();
    uint8_t id[WIRE_KEY_SIZE];
    zmq_getsockopt(local->socket, ZMQ_ROUTING_ID, id, &(size_t){sizeof id});
    zmq_setsockopt(remote->socket, ZMQ_ROUTING_ID, id, sizeof id);
    raw_secure(remote, getenv("GPUC_KEY_FILE"));
    raw_dial(remote);
    ASSERT_MENTIONS(raw_status(remote)->error, "no such session");
    ck_assert_int_eq(raw_status(local)->status, GPUC_OK);
}

START_TEST(only_the_same_user_inherits) {
    use_remote_daemon(listing(STRANGER, ""));
    AUTO_RAW parent = raw_remote();
    Gpuc__Inherit message = GPUC__INHERIT__INIT;
    message.connection = raw_hello(parent, WIRE_VERSION)->welcome->connection;
    message.fork = 1;
    message.parent.data = test_alloc(WIRE_KEY_SIZE, 1);
    message.parent.len = WIRE_KEY_SIZE;
    zmq_getsockopt(parent->socket, ZMQ_ROUTING_ID, message.parent.data, &message.parent.len);
    raw_tell(parent, GPUC__REQUEST__BODY_FORK,
             &(Gpuc__Fork){PROTOBUF_C_MESSAGE_INIT(&gpuc__fork__descriptor), .number = 1});
    raw_status(parent);

    AUTO_RAW heir = raw_new();
    raw_secure(heir, _i ? second_key_file().text : getenv("GPUC_KEY_FILE"));
    raw_dial(heir);
    raw_hello(heir, WIRE_VERSION);
    ck_assert_int_eq(raw_ask(heir, GPUC__REQUEST__BODY_INHERIT, &message)->status,
                     _i ? GPUC_UNAVAILABLE : GPUC_OK);
}

void remote_key_tests(TCase *tests) {
    tcase_add_test(tests, an_unlisted_key_is_refused_and_logged);
    tcase_add_loop_test(tests, a_peer_without_a_key_is_cut_off, 0, 2);
    tcase_add_test(tests, each_mistake_in_connecting_is_named);
    tcase_add_test(tests, a_key_acts_as_its_user_and_has_their_limits);
    tcase_add_loop_test(tests, a_reload_admits_a_new_key_and_ends_the_sessions_of_a_changed_one, 0,
                        2);
    tcase_add_test(tests, a_routing_id_is_not_a_credential);
    tcase_add_loop_test(tests, only_the_same_user_inherits, 0, 2);
}
