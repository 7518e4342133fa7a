/* Published names, for a client without libgpuc that may get them wrong. */
#include "proto/ops.h"
#include "tests/server/names.h"
#include "tests/support/raw.h"

#define REQUEST(kind, ...)                                                                         \
    (&(Gpuc__Request){PROTOBUF_C_MESSAGE_INIT(&gpuc__request__descriptor),                         \
                      .body_case = GPUC__REQUEST__BODY_##kind, __VA_ARGS__})

static void post(struct raw *raw, Gpuc__Request *request) {
    request->id = ++raw->last_id;
    raw_send_frame(raw, raw_pack(request), false);
}

static void assert_refused(const Gpuc__Reply *reply, const char *reason) {
    ck_assert_int_ne(reply->status, GPUC_OK);
    ASSERT_MENTIONS(reply->error, reason);
}

/* iota(len(w)), for a `w` of int64. */
struct recipe {
    Gpuc__NamedInput name;
    Gpuc__Length length;
    uint32_t output;
};

static struct recipe sound_recipe(void) {
    static gpuc_type vector = {GPUC_INT64, {1, {1}}};
    static Gpuc__Type type;
    type = wire_type(&vector);
    struct recipe recipe = {GPUC__NAMED_INPUT__INIT, GPUC__LENGTH__INIT, 1};
    recipe.name.name = "w";
    recipe.name.type = &type;
    recipe.name.any_rows = true;
    return recipe;
}

static Gpuc__Reply *run_recipe(struct raw *raw, struct recipe recipe) {
    Gpuc__Node input = GPUC__NODE__INIT, iota = GPUC__NODE__INIT;
    input.op = OP_input;
    input.dtype = GPUC_INT64;
    iota.op = OP_iota;
    input.attributes = iota.attributes = &(int64_t){0};
    iota.lengths = (Gpuc__Length *[]){&recipe.length};
    input.n_attributes = iota.n_attributes = iota.n_lengths = 1;
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    graph.nodes = (Gpuc__Node *[]){&input, &iota};
    graph.n_nodes = 2;
    graph.outputs = &recipe.output;
    graph.n_outputs = 1;

    Gpuc__Define define = GPUC__DEFINE__INIT;
    define.program = raw->last_id;
    define.graph = raw_pack(&graph);
    define.names = (Gpuc__NamedInput *[]){&recipe.name};
    define.n_names = 1;
    post(raw, REQUEST(DEFINE, .define = &define));

    Gpuc__Output output = GPUC__OUTPUT__INIT;
    output.read = output.describe = true;
    Gpuc__Run run = GPUC__RUN__INIT;
    run.program = define.program;
    run.arguments = (Gpuc__Argument *[]){&(Gpuc__Argument)GPUC__ARGUMENT__INIT};
    run.outputs = (Gpuc__Output *[]){&output};
    run.n_arguments = run.n_outputs = 1;
    return raw_run(raw, &run);
}

#define ASSERT_REFUSES_RECIPE(raw, mistake, reason)                                                \
    do {                                                                                           \
        struct recipe recipe = sound_recipe();                                                     \
        recipe.mistake;                                                                            \
        assert_refused(run_recipe(raw, recipe), reason);                                           \
    } while (0)

START_TEST(a_wrong_recipe_fails_its_runs) {
    publish_copies("w", 1, 3, TRANSIENT);
    AUTO(raw_close) struct raw *raw = raw_session();
    ASSERT_REFUSES_RECIPE(raw, name.argument = 1, "argument 1");
    ASSERT_REFUSES_RECIPE(raw, name.type = NULL, "type is missing");
    ASSERT_REFUSES_RECIPE(raw, length.attribute = 1, "not an axis");
    ASSERT_REFUSES_RECIPE(raw, length.node = 1, "not an axis");
    ASSERT_REFUSES_RECIPE(raw, length.axis = 1, "not an axis");
    ASSERT_REFUSES_RECIPE(raw, output = 2, "does not exist");

    const Gpuc__Reply *reply = run_recipe(raw, sound_recipe());
    ck_assert_int_eq(reply->status, GPUC_OK);
    const Gpuc__Value *value = reply->done->values[0];
    ck_assert(value->n_shape == 1 && value->shape[0] == 3 && value->data.len == 24);
    ck_assert(memcmp(value->data.data, (int64_t[]){0, 1, 2}, 24) == 0);
}

START_TEST(a_wrong_publish_or_lookup_changes_nothing) {
    ASSERT_OK(publish_pair("pair", 1, 3, TRANSIENT));
    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Lookup lookup = GPUC__LOOKUP__INIT;
    lookup.name = "pair";
    lookup.first_handle = 2;
    post(raw, REQUEST(LOOKUP, .lookup = &lookup));
    ck_assert_uint_eq(raw_receive(raw)->listing->publications[0]->n_members, 2);
    int64_t handles = counter(client, "handles");
    lookup.first_handle = 1;
    post(raw, REQUEST(LOOKUP, .lookup = &lookup));
    assert_refused(raw_receive(raw), "handle 2 is already in use");
    ck_assert_int_eq(counter(client, "handles"), handles);

    Gpuc__Member member = GPUC__MEMBER__INIT;
    Gpuc__Publish publish = GPUC__PUBLISH__INIT;
    publish.root = "pair";
    publish.members = (Gpuc__Member *[]){&member, &member};
    publish.n_members = 2;
    member.tensor = 1;
    post(raw, REQUEST(PUBLISH, .publish = &publish));
    assert_refused(raw_receive(raw), "unknown tensor handle 1");
    member.tensor = 2;
    post(raw, REQUEST(PUBLISH, .publish = &publish));
    assert_refused(raw_receive(raw), "empty");
    publish.action = 9;
    post(raw, REQUEST(PUBLISH, .publish = &publish));
    assert_refused(raw_receive(raw), "unknown action 9");
    ck_assert_uint_eq(listed("pair")->version, 1);
}

void names_protocol_tests(TCase *tests) {
    tcase_add_test(tests, a_wrong_recipe_fails_its_runs);
    tcase_add_test(tests, a_wrong_publish_or_lookup_changes_nothing);
}
