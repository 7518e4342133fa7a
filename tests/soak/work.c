/* What well-behaved clients do. All of it is exact in any order, so results are compared as they
 * are.
 */
#include "tests/soak/soak.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define AUTO_TENSOR AUTO(gpuc_tensor_free) gpuc_tensor *
#define AUTO_BUFFER AUTO(gpuc_buffer_free) gpuc_buffer *
#define AUTO_FUTURE AUTO(gpuc_future_free) gpuc_future *

/* The published matrix is large enough for a batch to read it once. */
#define ROWS 256
#define COLUMNS 512
#define IN_FLIGHT 8
#define SHORT 64

const char *const work_names[] = {
    [PLAIN] = "plain",         [PREPARED] = "prepared", [BATCHED] = "batched", [NAMES] = "names",
    [TRANSFERS] = "transfers", [FORKS] = "forks",       [TOKENS] = "tokens",   [CHAINS] = "chains"};

gpuc_client *client;
gpuc_graph *g;
gpuc_policy pinned;

/* Each is prepared when it is first needed. */
static struct { gpuc_program *scale, *product, *lookup, *pair; } programs;

static enum work doing;
static int post[2]; /* a pipe of letters */

/* ---- Ramps: int64 arrays that are known by three numbers ---- */

struct ramp {
    int64_t first, step, length;
};

/* As likely to travel in a message as in a segment. */
static struct ramp any_ramp(int length_bits) {
    int64_t least = (int64_t)1 << (length_bits - 1 - draw(min64(length_bits, 10)));
    return (struct ramp){draw(1 << 30), draw(1000) + 1, least + draw(least)};
}

static struct ramp scaled(struct ramp ramp, int64_t factor) {
    return (struct ramp){ramp.first * factor, ramp.step * factor, ramp.length};
}

static struct ramp total_of(struct ramp ramp) {
    return (struct ramp){ramp.first * ramp.length + ramp.step * ramp.length * (ramp.length - 1) / 2,
                         0, 1};
}

static gpuc_buffer *ramp_buffer(struct ramp ramp) {
    gpuc_buffer *buffer;
    TRUST(gpuc_buffer_new(client, GPUC_INT64, GPUC_SHAPE(ramp.length), &buffer));
    int64_t *values = gpuc_buffer_data(buffer);
    for (int64_t i = 0; i < ramp.length; i++)
        values[i] = ramp.first + i * ramp.step;
    return buffer;
}

static gpuc_tensor *ramp_tensor(struct ramp ramp) {
    AUTO_BUFFER buffer = ramp_buffer(ramp);
    gpuc_tensor *tensor;
    TRUST(gpuc_upload(client, GPUC_INT64, GPUC_SHAPE(ramp.length), gpuc_buffer_data(buffer),
                      &pinned, &tensor));
    return tensor;
}

static void check_value(int64_t found, int64_t wanted, int64_t position) {
    EXPECT(found == wanted, "%s: element %" PRId64 " is %" PRId64 ", not %" PRId64,
           work_names[doing], position, found, wanted);
}

static void check_buffer(const gpuc_buffer *buffer, struct ramp ramp) {
    const int64_t *values = gpuc_buffer_data(buffer);
    EXPECT(gpuc_buffer_bytes(buffer) == ramp.length * sizeof *values, "%s: a result has %zu bytes",
           work_names[doing], gpuc_buffer_bytes(buffer));
    for (int64_t i = 0; i < ramp.length; i++)
        check_value(values[i], ramp.first + i * ramp.step, i);
    tally->checked[doing]++;
}

static void check_tensor(gpuc_tensor *tensor, struct ramp ramp) {
    AUTO_BUFFER buffer = NULL;
    TRUST(gpuc_download(tensor, &buffer));
    check_buffer(buffer, ramp);
}

static gpuc_buffer *result_of(gpuc_future *future, size_t output) {
    gpuc_buffer *buffer;
    TRUST(gpuc_future_buffer(future, output, &buffer));
    return buffer;
}

static void check_future(gpuc_future *future, size_t output, struct ramp ramp) {
    AUTO_BUFFER buffer = result_of(future, output);
    check_buffer(buffer, ramp);
}

static gpuc_future *start(gpuc_node x, unsigned flags, const gpuc_policy *policy) {
    gpuc_future *future;
    TRUST(gpuc_submit(g, &(gpuc_output){x, flags}, 1, policy, &future));
    return future;
}

static gpuc_future *run(gpuc_program *program, const gpuc_input *inputs, size_t count) {
    gpuc_future *future;
    TRUST(gpuc_run(program, inputs, count, &pinned, &future));
    return future;
}

static gpuc_program *prepare(const gpuc_node *parameters, size_t count, gpuc_node y) {
    gpuc_program *program;
    TRUST(gpuc_prepare(g, parameters, count, &(gpuc_output){y, GPUC_READ}, 1, &program));
    return program;
}

static gpuc_node sum(gpuc_node x) {
    return gpuc_sum(g, x, GPUC_ALL_AXES, false);
}

/* ---- The kinds ---- */

/* A new length is a new program, which the daemon checks and plans, and sometimes places. */
static void do_plain(void) {
    struct ramp ramp = any_ramp(15);
    int64_t factor = draw(100) - 50;
    AUTO_BUFFER input = ramp_buffer(ramp);
    gpuc_node y = gpuc_multiply(g, gpuc_from_buffer(g, input), gpuc_int(g, factor));
    AUTO_FUTURE future = NULL;
    TRUST(gpuc_submit(g, (gpuc_output[]){{y, GPUC_READ}, {sum(y), GPUC_READ}}, 2,
                      draw(4) ? &pinned : NULL, &future));
    check_future(future, 0, scaled(ramp, factor));
    check_future(future, 1, total_of(scaled(ramp, factor)));
}

static void do_prepared(void) {
    if (!programs.scale) {
        gpuc_node inputs[] = {gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(SHORT)),
                              gpuc_number_parameter(g, GPUC_INT64)};
        programs.scale = prepare(inputs, 2, gpuc_multiply(g, inputs[0], inputs[1]));
    }
    for (int i = 0; i < IN_FLIGHT; i++) {
        struct ramp ramp = {draw(1 << 30), draw(1000), SHORT};
        int64_t factor = draw(1000);
        AUTO_BUFFER input = ramp_buffer(ramp);
        AUTO_FUTURE future =
            run(programs.scale, (gpuc_input[]){{.buffer = input}, {.data = &factor}}, 2);
        check_future(future, 0, scaled(ramp, factor));
    }
}

static int64_t weight_at(int64_t row, int64_t column) {
    return (row * 31 + column * 17) % 101;
}

/* By a vector that is `factor` in that column, and 1 in the last. */
static gpuc_future *start_product(int64_t column, int64_t factor) {
    if (!programs.product) {
        gpuc_node x = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(COLUMNS));
        programs.product = prepare(&x, 1, gpuc_matmul(g, gpuc_from_name(g, "weights"), x));
    }
    float vector[COLUMNS] = {[COLUMNS - 1] = 1};
    vector[column] += (float)factor;
    return run(programs.product, &(gpuc_input){.data = vector}, 1);
}

gpuc_future *work_start_product(void) {
    return start_product(draw(COLUMNS), 1);
}

gpuc_program *work_lookup_program(void) {
    if (!programs.lookup) {
        gpuc_node places = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(LOOKUPS));
        programs.lookup = prepare(
            &places, 1, gpuc_take(g, gpuc_from_name(g, "triples"), places, 0, GPUC_OR_FAIL));
    }
    return programs.lookup;
}

static void do_batched(void) {
    struct {
        int64_t column, factor;
        gpuc_future *product, *lookup;
    } jobs[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++) {
        jobs[i].column = draw(COLUMNS);
        jobs[i].factor = draw(1000);
        jobs[i].product = start_product(jobs[i].column, jobs[i].factor);
        AUTO_BUFFER places = ramp_buffer((struct ramp){jobs[i].factor, 2, LOOKUPS});
        jobs[i].lookup = run(work_lookup_program(), &(gpuc_input){.buffer = places}, 1);
    }
    for (int i = 0; i < IN_FLIGHT; i++) {
        AUTO_BUFFER result = result_of(jobs[i].product, 0);
        for (int64_t row = 0; row < ROWS; row++)
            check_value(
                (int64_t)((float *)gpuc_buffer_data(result))[row],
                weight_at(row, jobs[i].column) * jobs[i].factor + weight_at(row, COLUMNS - 1), row);
        tally->checked[doing]++;
        check_future(jobs[i].lookup, 0, scaled((struct ramp){jobs[i].factor, 2, LOOKUPS}, 3));
        gpuc_future_free(jobs[i].product);
        gpuc_future_free(jobs[i].lookup);
    }
}

/* A version of the group "pair" is known by its first element, which also gives its length. */
static struct ramp pair_ramp(int64_t first) {
    return (struct ramp){first, 1, 1000 + first % 8};
}

static void publish_pair(void) {
    struct ramp ramp = pair_ramp(draw(1 << 30));
    AUTO_TENSOR a = ramp_tensor(ramp);
    AUTO_TENSOR b = ramp_tensor(scaled(ramp, 4));
    TRUST(gpuc_publish_group(client, "pair", (gpuc_member[]){{"a", a}, {"b", b}}, 2,
                             &(gpuc_publishing){.transient = draw(4) > 0}));
}

static void do_names(void) {
    if (!programs.pair)
        programs.pair =
            prepare(NULL, 0, gpuc_add(g, gpuc_from_name(g, "pair/a"), gpuc_from_name(g, "pair/b")));
    publish_pair();
    for (int i = 0; i < 4; i++) {
        AUTO_FUTURE future = run(programs.pair, NULL, 0);
        AUTO_BUFFER both = result_of(future, 0);
        check_buffer(both, scaled(pair_ramp(*(int64_t *)gpuc_buffer_data(both) / 5), 5));
    }
}

static gpuc_status negate(gpuc_buffer *const *arrays, UNUSED size_t count, UNUSED void *context) {
    int64_t *values = gpuc_buffer_data(arrays[0]);
    for (size_t i = 0; i < gpuc_buffer_bytes(arrays[0]) / sizeof *values; i++)
        values[i] = -values[i];
    return GPUC_OK;
}

static void do_transfers(void) {
    struct ramp ramp = any_ramp(20);
    gpuc_mapping mapping = {GPUC_MAP_UPDATE, .tensor = ramp_tensor(ramp)};
    bool is_negated = draw(2);
    if (is_negated)
        TRUST(gpuc_host_map(client, &mapping, 1, negate, NULL, NULL));
    check_tensor(mapping.tensor, scaled(ramp, is_negated ? -1 : 1));
    gpuc_tensor_free(mapping.tensor);
}

/* Not `spawn`, since the child must outlive a parent that is killed. */
static void do_forks(void) {
    struct ramp ramp = any_ramp(15);
    AUTO_BUFFER buffer = ramp_buffer(ramp);
    gpuc_tensor *tensor = ramp_tensor(ramp);
    do_prepared();
    pid_t child = fork();
    EXPECT(child >= 0, "cannot fork: %m");
    if (child == 0) {
        check_tensor(tensor, ramp);
        check_buffer(buffer, ramp);
        do_prepared();
        _exit(EXIT_SUCCESS);
    }
    gpuc_tensor_free(tensor);
    await_success(child);
}

struct letter {
    gpuc_token token;
    struct ramp ramp;
    bool is_tensor;
};

/* Returns false if there is none. */
static bool claim_letter(void) {
    struct letter letter;
    if (read(post[0], &letter, sizeof letter) != sizeof letter)
        return false;
    AUTO_TENSOR tensor = NULL;
    AUTO_BUFFER buffer = NULL;
    TRUST(letter.is_tensor ? gpuc_claim_tensor(client, letter.token.text, &tensor)
                           : gpuc_claim_buffer(client, letter.token.text, &buffer));
    if (tensor)
        check_tensor(tensor, letter.ramp);
    else
        check_buffer(buffer, letter.ramp);
    return true;
}

/* Claiming first leaves the new letter to whoever comes next. */
static void do_tokens(void) {
    claim_letter();
    struct letter letter;
    memset(&letter, 0, sizeof letter);
    letter.ramp = any_ramp(16);
    letter.is_tensor = draw(2);
    AUTO_TENSOR tensor = letter.is_tensor ? ramp_tensor(letter.ramp) : NULL;
    AUTO_BUFFER buffer = letter.is_tensor ? NULL : ramp_buffer(letter.ramp);
    TRUST(tensor ? gpuc_share_tensor(tensor, NULL, &letter.token)
                 : gpuc_share_buffer(buffer, NULL, &letter.token));
    EXPECT(write(post[1], &letter, sizeof letter) == sizeof letter, "cannot post a token: %m");
}

/* Jobs on a stream, each of which uses the pending result of the last, beside one that is
 * cancelled.
 */
static void do_chains(void) {
    AUTO(gpuc_stream_free) gpuc_stream *stream = NULL;
    TRUST(gpuc_stream_new(client, &stream));
    gpuc_policy policy = {.device = pinned.device, .stream = stream};
    struct ramp ramp = {draw(1 << 30), draw(1000) + 1, draw(2) ? 1000 : 10000};
    AUTO_BUFFER input = ramp_buffer(ramp);
    gpuc_node x = gpuc_from_buffer(g, input);
    for (int i = 0; i < 3; i++) {
        AUTO_FUTURE link = start(gpuc_multiply(g, x, gpuc_int(g, -2)), GPUC_KEEP, &policy);
        AUTO_TENSOR pending = NULL;
        TRUST(gpuc_future_tensor(link, 0, &pending));
        x = gpuc_from_tensor(g, pending);
    }
    AUTO_FUTURE unwanted = start(sum(x), GPUC_READ, &policy);
    gpuc_cancel(unwanted);
    AUTO_FUTURE sorted = start(gpuc_sort(g, x, 0, false), GPUC_READ, &policy);
    ramp = scaled(ramp, -8);
    int64_t last = ramp.first + (ramp.length - 1) * ramp.step;
    check_future(sorted, 0, (struct ramp){last, -ramp.step, ramp.length});
    if (gpuc_wait(unwanted) != GPUC_CANCELLED)
        check_future(unwanted, 0, total_of(ramp));
}

void work_do(enum work kind) {
    static void (*const functions[])(void) = {
        [PLAIN] = do_plain,   [PREPARED] = do_prepared,   [BATCHED] = do_batched,
        [NAMES] = do_names,   [TRANSFERS] = do_transfers, [FORKS] = do_forks,
        [TOKENS] = do_tokens, [CHAINS] = do_chains};
    doing = kind;
    functions[kind]();
    EXPECT(gpuc_session_number(client) == 0, "%s: the session has ended", work_names[kind]);
    gpuc_graph_free(g);
    g = gpuc_graph_new(client);
}

/* ---- Sessions and rounds ---- */

void work_init(void) {
    EXPECT(pipe2(post, O_NONBLOCK | O_CLOEXEC) == 0, "cannot make a pipe: %m");
}

void work_connect(const char *endpoint, bool has_rings) {
    setenv("GPUC_RING", has_rings ? "1" : "0", true);
    TRUST(gpuc_connect(endpoint, &client));
    g = gpuc_graph_new(client);
}

void work_disconnect(void) {
    gpuc_program_free(TAKE(programs.scale));
    gpuc_program_free(TAKE(programs.product));
    gpuc_program_free(TAKE(programs.lookup));
    gpuc_program_free(TAKE(programs.pair));
    gpuc_graph_free(TAKE(g));
    gpuc_client_free(TAKE(client));
}

void work_set_up(void) {
    static float values[ROWS][COLUMNS];
    for (int64_t row = 0; row < ROWS; row++)
        for (int64_t column = 0; column < COLUMNS; column++)
            values[row][column] = (float)weight_at(row, column);
    AUTO_TENSOR weights = NULL;
    AUTO_TENSOR triples = ramp_tensor((struct ramp){0, 3, 2000});
    TRUST(gpuc_upload(client, GPUC_FLOAT32, GPUC_SHAPE(ROWS, COLUMNS), values, &pinned, &weights));
    TRUST(gpuc_publish(client, "weights", weights, NULL));
    TRUST(gpuc_publish(client, "triples", triples, NULL));
    publish_pair();
}

void work_clear_up(void) {
    for (doing = TOKENS; claim_letter();)
        continue;
    AUTO(gpuc_listing_free) gpuc_listing *listing = NULL;
    TRUST(gpuc_list_names(client, &listing));
    for (size_t i = 0; i < listing->count; i++)
        TRUST(gpuc_unpublish(client, listing->names[i].name));
}
