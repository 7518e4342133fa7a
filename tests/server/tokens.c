/* Handing a tensor or a buffer to another process. Each test has a daemon of its own. */
#include "tests/suites.h"
#include "tests/support/processes.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#define LARGE_BYTES (LARGE * (int64_t)sizeof(int64_t))

static const gpuc_sharing with_anyone = {.any_user = true};

static struct gate gate, mail;

static void start(const char *config) {
    use_own_daemon(config);
    gate = gate_new();
    mail = gate_new();
}

static void finish(void) {
    assert_descendants_succeed();
    reconnect();
    assert_all_released();
}

static void post(gpuc_token token) {
    REQUIRE(write(mail.ends[1], &token, sizeof token) == sizeof token, "cannot send a token");
}

static gpuc_token collect(void) {
    gpuc_token token;
    REQUIRE(read(mail.ends[0], &token, sizeof token) == sizeof token, "cannot receive a token");
    return token;
}

/* These two free what they share. */

static gpuc_token tensor_token(gpuc_tensor *tensor, const gpuc_sharing *options) {
    gpuc_token token;
    ASSERT_OK(gpuc_share_tensor(tensor, options, &token));
    gpuc_tensor_free(tensor);
    return token;
}

static gpuc_token buffer_token(gpuc_buffer *buffer, const gpuc_sharing *options) {
    gpuc_token token;
    ASSERT_OK(gpuc_share_buffer(buffer, options, &token));
    gpuc_buffer_free(buffer);
    return token;
}

static gpuc_tensor *claim_tensor(gpuc_token token) {
    gpuc_tensor *tensor;
    ASSERT_OK(gpuc_claim_tensor(client, token.text, &tensor));
    return tensor;
}

static gpuc_buffer *claim_buffer(gpuc_token token) {
    gpuc_buffer *buffer;
    ASSERT_OK(gpuc_claim_buffer(client, token.text, &buffer));
    return buffer;
}

static gpuc_status try_tensor(const char *token) {
    AUTO_TENSOR tensor = NULL;
    return gpuc_claim_tensor(client, token, &tensor);
}

static gpuc_status try_buffer(const char *token) {
    AUTO_BUFFER buffer = NULL;
    return gpuc_claim_buffer(client, token, &buffer);
}

/* Waits until the daemon has seen it go. */
static void run_sender(void (*body)(void)) {
    fork_client(body);
    assert_descendants_succeed();
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
}

/* ---- No copy ---- */

static void send_tensor_and_die(void) {
    gpuc_node square = gpuc_reshape(g, gpuc_iota(g, LARGE), GPUC_SHAPE(100, LARGE / 100));
    post(tensor_token(keep_node(g, square), NULL));
    raise(SIGKILL);
}

START_TEST(a_tensor_outlives_its_sender_and_is_not_copied) {
    start("");
    run_sender(send_tensor_and_die);
    gpuc_tensor *tensor = claim_tensor(collect());
    const gpuc_type *type = gpuc_tensor_type(tensor);
    ck_assert(type->dtype == GPUC_INT64 && type->shape.rank == 2 && type->shape.dims[0] == 100);
    ck_assert_int_eq(jobs_started(), 1);
    ck_assert_int_eq(device_counter(client, "host", "memory.used"), LARGE_BYTES);
    ck_assert(tensor_total(tensor) == triangle_value(LARGE));
    ck_assert_int_eq(bytes_copied("host"), sizeof(int64_t)); /* the total */
    ck_assert_int_eq(counter(client, "segments.created"), 1);
    gpuc_tensor_free(tensor);
    finish();
}

static void send_buffer_and_die(void) {
    post(buffer_token(read_node(g, gpuc_iota(g, LARGE)), NULL));
    raise(SIGKILL);
}

START_TEST(a_buffer_outlives_its_sender_and_is_not_copied) {
    stay_local();
    start("");
    run_sender(send_buffer_and_die);
    gpuc_buffer *buffer = claim_buffer(collect());
    ck_assert_int_eq(buffer_total(buffer), triangle_value(LARGE));
    ck_assert(read_number(g, total(g, gpuc_from_buffer(g, buffer))) == triangle_value(LARGE));
    ck_assert_int_eq(bytes_copied("host"), sizeof(int64_t)); /* the total */
    ck_assert_int_eq(counter(client, "segments.created"), 1);
    gpuc_buffer_free(buffer);
    finish();
}

static int64_t *first_element(const gpuc_buffer *buffer) {
    return gpuc_buffer_data(buffer);
}

static void claim_and_write(void) {
    AUTO_BUFFER buffer = claim_buffer(collect());
    REQUIRE(buffer_total(buffer) == triangle_value(LARGE), "the buffer is wrong");
    *first_element(buffer) = 42;
}

static void assert_claimer_writes(const gpuc_sharing *options, void (*claimer)(void),
                                  bool is_seen) {
    AUTO_BUFFER buffer = read_node(g, gpuc_iota(g, LARGE));
    gpuc_token token;
    ASSERT_OK(gpuc_share_buffer(buffer, options, &token));
    post(token);
    ck_assert_int_eq(wait_for_exit(fork_into(claimer)), 0);
    ck_assert_int_eq(*first_element(buffer), is_seen ? 42 : 0);
}

START_TEST(both_processes_have_the_same_memory) {
    stay_local();
    start("");
    assert_claimer_writes(NULL, claim_and_write, true);
    finish();
}

START_TEST(a_daemon_that_is_short_of_descriptors_copies) {
    start("");
    ck_assert_int_eq(prlimit(own_daemon.pid, RLIMIT_NOFILE, &(struct rlimit){100, 100}, NULL), 0);
    gpuc_buffer *others[30];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = read_node(g, gpuc_iota(g, LARGE));
    assert_claimer_writes(NULL, claim_and_write, false);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        gpuc_buffer_free(others[i]);
    finish();
}

static gpuc_buffer *inherited;

static void send_inherited_buffer(void) {
    post(buffer_token(inherited, NULL));
}

START_TEST(small_and_inherited_buffers_are_shared_too) {
    const int64_t lengths[] = {0, 10, LARGE};
    start("");
    inherited = read_node(g, gpuc_iota(g, lengths[_i]));
    ck_assert_int_eq(wait_for_exit(fork_into(send_inherited_buffer)), 0);
    gpuc_buffer_free(inherited);
    gpuc_buffer *buffer = claim_buffer(collect());
    ck_assert_int_eq(gpuc_buffer_type(buffer)->shape.dims[0], lengths[_i]);
    ck_assert_int_eq(buffer_total(buffer), triangle_value(lengths[_i]));
    gpuc_buffer_free(buffer);
    finish();
}

/* ---- Nothing changes under the other process ---- */

static void claim_buffer_and_check_later(void) {
    AUTO_BUFFER buffer = claim_buffer(collect());
    gate_open(&gate);
    collect();
    REQUIRE(buffer_total(buffer) == triangle_value(LARGE), "the buffer has changed");
}

static void wait_until_idle_segments_are_gone(int64_t in_use) {
    ASSERT_EVENTUALLY(counter(client, "segments.live") <= in_use + 1); /* and the rings */
}

START_TEST(the_sender_does_not_reuse_or_empty_the_memory) {
    start("[memory]\nidle_release = 0\n");
    fork_client(claim_buffer_and_check_later);
    post(buffer_token(read_node(g, gpuc_iota(g, LARGE)), NULL));
    gate_pass(&gate);
    churn_segments();
    wait_until_idle_segments_are_gone(1);
    post((gpuc_token){0});
    finish();
}

static void claim_buffer_and_churn(void) {
    gpuc_buffer_free(claim_buffer(collect()));
    churn_segments();
    wait_until_idle_segments_are_gone(1);
}

START_TEST(the_claimer_does_not_reuse_or_empty_the_memory) {
    start("[memory]\nidle_release = 0\n");
    pid_t claimer = fork_client(claim_buffer_and_churn);
    gpuc_buffer *buffer = read_node(g, gpuc_iota(g, LARGE));
    gpuc_token token;
    ASSERT_OK(gpuc_share_buffer(buffer, NULL, &token));
    post(token);
    ck_assert_int_eq(wait_for_exit(claimer), 0);
    ck_assert_int_eq(buffer_total(buffer), triangle_value(LARGE));
    gpuc_buffer_free(buffer);
    finish();
}

static void claim_tensor_and_update(void) {
    AUTO_TENSOR tensor = claim_tensor(collect());
    REQUIRE(tensor_total(tensor) == triangle_value(LARGE), "the tensor has changed");
    negate_in_place(&tensor);
    REQUIRE(tensor_total(tensor) == -triangle_value(LARGE), "the update was lost");
}

START_TEST(an_update_in_place_does_not_change_a_shared_tensor) {
    start("");
    gpuc_tensor *tensor = keep_node(g, gpuc_iota(g, LARGE));
    gpuc_token before, after;
    ASSERT_OK(gpuc_share_tensor(tensor, NULL, &before));
    ASSERT_OK(gpuc_share_tensor(tensor, NULL, &after));
    post(before);
    run_sender(claim_tensor_and_update);
    ck_assert(tensor_total(tensor) == triangle_value(LARGE));
    negate_in_place(&tensor);
    post(after); /* Its claimer will be the tensor's only user, but not its segment's. */
    run_sender(claim_tensor_and_update);
    ck_assert(tensor_total(tensor) == -triangle_value(LARGE));
    gpuc_tensor_free(tensor);
    finish();
}

START_TEST(an_update_in_place_does_not_change_a_shared_view_of_the_tensor) {
    start("");
    fork_client(claim_buffer_and_check_later);
    gpuc_future *both = submit(g, gpuc_iota(g, LARGE), GPUC_PEEK | GPUC_KEEP);
    gpuc_tensor *tensor = future_tensor(both);
    gpuc_buffer *view;
    ASSERT_OK(gpuc_future_buffer(both, 0, &view));
    gpuc_future_free(both);
    post(buffer_token(view, NULL));
    gate_pass(&gate);
    negate_in_place(&tensor);
    post((gpuc_token){0});
    gpuc_tensor_free(tensor);
    finish();
}

/* ---- Jobs that are pending or have failed ---- */

/* The tensor's job cannot start until the sender's death has stopped the one before it. */
static void send_pending_tensor(void) {
    const gpuc_policy *policy = PINNED(.stream = new_stream());
    submit_under(policy, hours_of_work(), GPUC_KEEP);
    post(tensor_token(future_tensor(submit_under(policy, gpuc_iota(g, LARGE), GPUC_KEEP)), NULL));
    gate_pass(&gate);
}

START_TEST(a_pending_tensor_is_computed_though_its_sender_exits) {
    start("");
    fork_client(send_pending_tensor);
    gpuc_tensor *tensor = claim_tensor(collect());
    gpuc_future *peek = submit(g, gpuc_from_tensor(g, tensor), GPUC_PEEK);
    ck_assert(still_blocks(peek));
    gate_open(&gate);
    gpuc_buffer *values;
    ASSERT_OK(gpuc_future_buffer(peek, 0, &values));
    ck_assert_int_eq(buffer_total(values), triangle_value(LARGE));
    gpuc_buffer_free(values);
    gpuc_future_free(peek);
    gpuc_tensor_free(tensor);
    finish();
}

static void send_failing_tensor(void) {
    post(tensor_token(future_tensor(submit(g, failing_node(), GPUC_KEEP)), NULL));
}

START_TEST(a_failed_tensor_gives_its_error_to_the_claimer) {
    start("");
    run_sender(send_failing_tensor);
    AUTO_TENSOR tensor = claim_tensor(collect());
    ASSERT_FAILS(gpuc_download(tensor, &(gpuc_buffer *){0}), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
}

/* ---- Lifetime ---- */

static const gpuc_sharing *terms;

static void send_one_of_each(void) {
    post(buffer_token(read_node(g, gpuc_iota(g, LARGE)), terms));
    post(tensor_token(future_tensor(submit(g, hours_of_work(), GPUC_KEEP)), terms));
}

START_TEST(an_unclaimed_token_expires_and_its_job_is_stopped) {
    start("");
    terms = &(gpuc_sharing){.lifetime_ns = 100 * MILLISECOND};
    run_sender(send_one_of_each);
    finish();
    ASSERT_FAILS(try_buffer(collect().text), GPUC_NOT_FOUND, "expired");
    ASSERT_FAILS(try_tensor(collect().text), GPUC_NOT_FOUND, "expired");
}

START_TEST(tokens_end_with_the_daemon) {
    start("[daemon]\ndrain = 1\n"); /* One of the tokens has a job that would use it all. */
    run_sender(send_one_of_each);
    restart_own_daemon();
    ASSERT_FAILS(try_buffer(collect().text), GPUC_NOT_FOUND, "not this daemon's");
}

START_TEST(a_token_is_claimed_once_and_a_failed_claim_does_not_count) {
    stay_local();
    start("[memory]\nshared_limit = 1M\n");
    gpuc_token tensor = tensor_token(copies_of(1, 4), NULL);
    gpuc_token buffer = buffer_token(read_node(g, gpuc_iota(g, LARGE)), NULL);
    reconnect();
    ASSERT_FAILS(try_buffer(tensor.text), GPUC_INVALID, "is for a tensor");
    ASSERT_FAILS(try_tensor(buffer.text), GPUC_INVALID, "is for a buffer");
    gpuc_buffer *ballast;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_UINT8, GPUC_SHAPE(MIB), &ballast));
    ASSERT_FAILS(try_buffer(buffer.text), GPUC_OVER_LIMIT, "shared memory");
    gpuc_buffer_free(ballast);

    ASSERT_OK(try_tensor(tensor.text));
    ASSERT_OK(try_buffer(buffer.text));
    ASSERT_FAILS(try_tensor(tensor.text), GPUC_NOT_FOUND, "has been claimed");
    ASSERT_FAILS(try_buffer(buffer.text), GPUC_NOT_FOUND, "has been claimed");
    finish();
}

START_TEST(a_user_has_a_limited_number_of_tokens) {
    start("");
    AUTO_TENSOR tensor = copies_of(1, 4);
    gpuc_token token;
    for (int i = 0; i < WIRE_MAX_TOKENS; i++)
        ASSERT_OK(gpuc_share_tensor(tensor, NULL, &token));
    reconnect();
    AUTO_TENSOR another = copies_of(1, 4);
    ASSERT_FAILS(gpuc_share_tensor(another, NULL, &token), GPUC_OVER_LIMIT, "4096 tokens");
    ASSERT_OK(try_tensor(token.text));
    ASSERT_OK(gpuc_share_tensor(another, NULL, &token));
}

START_TEST(bad_input_is_refused) {
    start("");
    AUTO_TENSOR tensor = copies_of(1, 4);
    gpuc_token token;
    ASSERT_FAILS(gpuc_share_tensor(tensor, &(gpuc_sharing){.lifetime_ns = UINT64_MAX}, &token),
                 GPUC_INVALID, "at most a day");
    ASSERT_FAILS(gpuc_share_tensor(NULL, NULL, &token), GPUC_INVALID, "NULL");
    ASSERT_FAILS(gpuc_share_buffer(NULL, NULL, &token), GPUC_INVALID, "NULL");
    ASSERT_FAILS(try_tensor(NULL), GPUC_INVALID, "NULL");
    ASSERT_FAILS(try_tensor(""), GPUC_INVALID, "not a token");
    ASSERT_OK(gpuc_share_tensor(tensor, NULL, &token));
    size_t length = strlen(token.text);
    token.text[length - 1] = 'x';
    ASSERT_FAILS(try_tensor(token.text), GPUC_NOT_FOUND, "token");
    token.text[length - 1] = '\0';
    ASSERT_FAILS(try_tensor(token.text), GPUC_INVALID, "not a token");
}

START_TEST(wrong_messages_are_refused) {
    start("");
    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Share share = GPUC__SHARE__INIT;
    Gpuc__Request sharing = {.body_case = GPUC__REQUEST__BODY_SHARE, .share = &share};
    assert_refused(raw, sharing, "a type is missing");
    const gpuc_type pair = {GPUC_INT64, GPUC_SHAPE(2)};
    Gpuc__Type type = wire_type(&pair);
    share.type = &type;
    assert_refused(raw, sharing, "a tensor, data or a segment");
    Gpuc__Argument value = GPUC__ARGUMENT__INIT;
    share.value = &value;
    value.source_case = GPUC__ARGUMENT__SOURCE_DATA;
    assert_refused(raw, sharing, "16 bytes, not 0");
    value.source_case = GPUC__ARGUMENT__SOURCE_SEGMENT;
    assert_refused(raw, sharing, "unknown segment");
    value.source_case = GPUC__ARGUMENT__SOURCE_TENSOR;
    assert_refused(raw, sharing, "unknown tensor");

    gpuc_token token = buffer_token(read_node(g, gpuc_iota(g, LARGE)), NULL);
    Gpuc__Claim claim = GPUC__CLAIM__INIT;
    claim.token = token.text;
    assert_refused(raw, (Gpuc__Request){.body_case = GPUC__REQUEST__BODY_CLAIM, .claim = &claim},
                   "side socket");
    ASSERT_OK(try_buffer(token.text));
}

/* ---- Other users ---- */

static void claim_as_stranger(void) {
    become_stranger();
    ASSERT_FAILS(try_tensor(collect().text), GPUC_DENIED, "another user's");
    ASSERT_FAILS(try_buffer(collect().text), GPUC_DENIED, "another user's");
    claim_tensor_and_update();
}

START_TEST(another_user_needs_the_senders_leave) {
    stay_local();
    start("");
    admit_strangers();
    gpuc_token tensor = tensor_token(copies_of(1, 4), NULL);
    gpuc_token buffer = buffer_token(read_node(g, gpuc_iota(g, LARGE)), NULL);
    post(tensor);
    post(buffer);
    post(tensor_token(keep_node(g, gpuc_iota(g, LARGE)), &with_anyone));
    ck_assert_int_eq(wait_for_exit(fork_into(claim_as_stranger)), 0);
    ASSERT_OK(try_tensor(tensor.text));
    ASSERT_OK(try_buffer(buffer.text));
    finish();
}

static void claim_and_write_as_stranger(void) {
    become_stranger();
    claim_and_write();
}

START_TEST(another_user_gets_a_copy_of_a_buffer) {
    start("");
    admit_strangers();
    assert_claimer_writes(&with_anyone, claim_and_write_as_stranger, false);
    finish();
}

void tokens_tests(TCase *tests) {
    tcase_add_test(tests, a_tensor_outlives_its_sender_and_is_not_copied);
    tcase_add_test(tests, a_buffer_outlives_its_sender_and_is_not_copied);
    tcase_add_test(tests, both_processes_have_the_same_memory);
    tcase_add_test(tests, a_daemon_that_is_short_of_descriptors_copies);
    tcase_add_loop_test(tests, small_and_inherited_buffers_are_shared_too, 0, 3);
    tcase_add_test(tests, the_sender_does_not_reuse_or_empty_the_memory);
    tcase_add_test(tests, the_claimer_does_not_reuse_or_empty_the_memory);
    tcase_add_test(tests, an_update_in_place_does_not_change_a_shared_tensor);
    tcase_add_test(tests, an_update_in_place_does_not_change_a_shared_view_of_the_tensor);
    tcase_add_test(tests, a_pending_tensor_is_computed_though_its_sender_exits);
    tcase_add_test(tests, a_failed_tensor_gives_its_error_to_the_claimer);
    tcase_add_test(tests, an_unclaimed_token_expires_and_its_job_is_stopped);
    tcase_add_test(tests, tokens_end_with_the_daemon);
    tcase_add_test(tests, a_token_is_claimed_once_and_a_failed_claim_does_not_count);
    tcase_add_test(tests, a_user_has_a_limited_number_of_tokens);
    tcase_add_test(tests, bad_input_is_refused);
    tcase_add_test(tests, wrong_messages_are_refused);
    if (geteuid() != 0) {
        puts("Skipping the tests of other users' tokens: they need root.");
        return;
    }
    tcase_add_test(tests, another_user_needs_the_senders_leave);
    tcase_add_test(tests, another_user_gets_a_copy_of_a_buffer);
}
