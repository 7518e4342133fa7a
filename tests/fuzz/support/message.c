#include "tests/fuzz/support/message.h"

#include "proto/ring.h"
#include "tests/fuzz/support/input.h"
#include "tests/unit/random_graph.h"

#include <string.h>

#define MOST_HANDLES (2 * MOST_PROGRAMS)
#define JOB_TIME (100 * MILLISECOND)

const char *const usual_roots[] = {"a", "b"};

/* The last is too large to travel with a message. */
static const gpuc_type usual_types[] = {{GPUC_FLOAT32, {1, {4}}},
                                        {GPUC_FLOAT32, {1, {8}}},
                                        {GPUC_INT64, {2, {0, 3}}},
                                        {GPUC_COMPLEX64, {0}},
                                        {GPUC_FLOAT64, {1, {9000}}}};

void knowledge_learn(struct knowledge *known, const Gpuc__Reply *reply) {
    uint64_t segment = reply->body_case == GPUC__REPLY__BODY_SEGMENT ? reply->segment : 0;
    if (reply->body_case == GPUC__REPLY__BODY_DONE && reply->done->n_values > 0)
        segment = reply->done->values[0]->segment;
    if (segment) {
        memmove(known->segments + 1, known->segments, sizeof known->segments - sizeof segment);
        known->segments[0] = segment;
    }
    if (reply->body_case == GPUC__REPLY__BODY_TOKEN)
        known->token = arena_copy(&known->arena, reply->token, strlen(reply->token) + 1);
}

void knowledge_done(struct knowledge *known) {
    for (size_t i = 0; i < COUNT_OF(known->programs); i++)
        graph_free(known->programs[i]);
    arena_done(&known->arena);
}

/* ---- Any message, by its descriptor ---- */

static bool is_about(const ProtobufCFieldDescriptor *field, const char *word) {
    return strstr(field->name, word);
}

static uint64_t draw_number(const struct knowledge *known, const ProtobufCFieldDescriptor *field) {
    if (draw_rarely(8))
        return (uint64_t)CHOICE_OF(draw, -1, 256, 4096, 72000, RING_PLACES_BYTES, MIB, INT32_MAX,
                                   UINT32_MAX, INT64_MAX, INT64_MIN, -256, -4096) -
               (uint64_t)draw(2);
    if (is_about(field, "segment"))
        return DRAW_ITEM(known->segments);
    if (is_about(field, "tensor") && !draw_rarely(4))
        return known->tensor;
    if (is_about(field, "request") || is_about(field, "after"))
        return FIRST_REQUEST_ID + known->requests - (uint64_t)draw(4);
    if (is_about(field, "offset") || is_about(field, "first_byte"))
        return RING_PLACE_ALIGNMENT * (uint64_t)draw(4);
    if (is_about(field, "size") || is_about(field, "capacity") || is_about(field, "byte_count"))
        return type_bytes(&DRAW_ITEM(usual_types));
    return (uint64_t)draw(field->type == PROTOBUF_C_TYPE_UINT64 ? MOST_HANDLES : 4);
}

static const char *draw_text(struct knowledge *known, const ProtobufCFieldDescriptor *field) {
    static const char *const names[] = {"a", "b", "a", "", "a/a", "b/b", "@0/a", "@1/b/a", "@/"};
    static const char *const devices[] = {"", "host", "cpu", "cuda:0"};
    if (draw_rarely(16)) {
        struct bytes drawn = draw_bytes((size_t)draw(16));
        return memcpy(arena_alloc(&known->arena, drawn.size + 1, 1), drawn.data, drawn.size);
    }
    if (is_about(field, "token"))
        return known->token ?: "";
    return is_about(field, "device") ? DRAW_ITEM(devices) : DRAW_ITEM(names);
}

static ProtobufCBinaryData draw_data(struct knowledge *known, size_t size) {
    uint8_t *data = arena_alloc(&known->arena, size, 1);
    return (ProtobufCBinaryData){size, memset(data, (int)draw(256), size)};
}

static void *draw_message(struct knowledge *known, const ProtobufCMessageDescriptor *descriptor);

/* Stores the value at `place`, and returns the place after it. */
static void *draw_value(struct knowledge *known, const ProtobufCFieldDescriptor *field,
                        void *place) {
#define STORE(type, value) mempcpy(place, (__typeof__(type)[]){value}, sizeof(type))
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return STORE(void *, draw_message(known, field->descriptor));
    case PROTOBUF_C_TYPE_STRING:
        return STORE(const char *, draw_text(known, field));
    case PROTOBUF_C_TYPE_BYTES:
        return STORE(ProtobufCBinaryData, draw_data(known, type_bytes(&DRAW_ITEM(usual_types))));
    case PROTOBUF_C_TYPE_BOOL:
        return STORE(protobuf_c_boolean, true);
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_SINT64:
        return STORE(uint64_t, draw_number(known, field));
    default:
        return STORE(uint32_t, (uint32_t)draw_number(known, field));
    }
#undef STORE
}

static void draw_field(struct knowledge *known, char *message,
                       const ProtobufCFieldDescriptor *field) {
    void *place = message + field->offset, *quantifier = message + field->quantifier_offset;
    size_t count = 1;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        *(uint32_t *)quantifier = field->id;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        count = *(size_t *)quantifier = (size_t)CHOICE_OF(draw, 1, 1, 2, 3);
        place = *(void **)place = ARENA_NEW(&known->arena, ProtobufCBinaryData, count);
    }
    while (count-- > 0)
        place = draw_value(known, field, place);
}

static void *new_message(struct knowledge *known, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(&known->arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

/* Most of these are options, without which a request is likelier to succeed. */
static bool is_seldom_set(const ProtobufCMessageDescriptor *descriptor,
                          const ProtobufCFieldDescriptor *field) {
    if (descriptor == &gpuc__output__descriptor)
        return !is_about(field, "read");
    if (descriptor == &gpuc__member__descriptor)
        return !is_about(field, "tensor");
    return descriptor == &gpuc__run__descriptor || field->type == PROTOBUF_C_TYPE_BOOL ||
           field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

static void *draw_message(struct knowledge *known, const ProtobufCMessageDescriptor *descriptor) {
    void *message = new_message(known, descriptor);
    if (descriptor == &gpuc__type__descriptor && !draw_rarely(8)) {
        *(Gpuc__Type *)message = wire_type(&DRAW_ITEM(usual_types));
        return message;
    }
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        bool is_first_choice = i == 0 && field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
        if (is_seldom_set(descriptor, field) && !is_first_choice ? draw_rarely(12)
                                                                 : !draw_rarely(6))
            draw_field(known, message, field);
    }
    return message;
}

/* ---- Programs and jobs that fit together ---- */

static struct graph *usual_graph(const gpuc_type *type) {
    uint32_t x = ADD(OP_input, .attributes = type->shape, .dtype = type->dtype);
    uint32_t y = ADD(OP_add, {x, ADD(OP_scalar, .dtype = type->dtype)});
    uint32_t nodes[] = {y, x, ADD(OP_reshape, {y}, type->shape)};
    uint32_t outputs[] = {DRAW_ITEM(nodes), DRAW_ITEM(nodes)};
    return finish_graph(outputs, 1 + (size_t)draw(2));
}

static struct graph *any_small_graph(void) {
    random_graph_begin(draw, GRAPH_SMALL);
    for (int64_t steps = draw(4); steps > 0; steps--)
        random_graph_grow();
    return random_graph_finish();
}

/* The first input follows a name, and some node takes an attribute from an axis. */
static void add_name(struct knowledge *known, Gpuc__Define *define, const struct graph *graph) {
    Gpuc__NamedInput *input = new_message(known, &gpuc__named_input__descriptor);
    input->name = (char *)DRAW_ITEM(usual_roots);
    input->type = new_message(known, &gpuc__type__descriptor);
    *input->type = wire_type(graph_input_type(graph, 0));
    input->any_rows = !draw_rarely(4);
    define->names = arena_copy(&known->arena, &input, sizeof input);
    define->n_names = 1;
    Gpuc__Node *node = graph->wire->nodes[draw((int64_t)graph->wire->n_nodes)];
    if (draw_rarely(2))
        draw_field(
            known, (char *)node,
            protobuf_c_message_descriptor_get_field_by_name(node->base.descriptor, "lengths"));
}

static Gpuc__Define *draw_define(struct knowledge *known) {
    Gpuc__Define *define = new_message(known, &gpuc__define__descriptor);
    define->program = 1 + (uint64_t)draw(MOST_PROGRAMS - 1);
    struct graph *graph = draw_rarely(4) ? any_small_graph() : usual_graph(&DRAW_ITEM(usual_types));
    graph_free(known->programs[define->program]);
    known->programs[define->program] = graph;
    if (draw_rarely(3))
        add_name(known, define, graph);
    define->graph.data = arena_alloc(&known->arena, gpuc__graph__get_packed_size(graph->wire), 1);
    define->graph.len = gpuc__graph__pack(graph->wire, define->graph.data);
    return define;
}

static Gpuc__Argument *draw_argument(struct knowledge *known, size_t bytes) {
    if (draw_rarely(3))
        return draw_message(known, &gpuc__argument__descriptor);
    Gpuc__Argument *argument = new_message(known, &gpuc__argument__descriptor);
    if (known->has_rings && draw_rarely(2)) {
        argument->source_case = GPUC__ARGUMENT__SOURCE_PLACE;
        argument->place = new_message(known, &gpuc__place__descriptor);
        argument->place->size = (uint32_t)bytes;
    } else if (bytes <= 2 * WIRE_INLINE_BYTES) {
        argument->source_case = GPUC__ARGUMENT__SOURCE_DATA;
        argument->data = draw_data(known, bytes);
    }
    return argument;
}

/* NULL if no program has been defined. */
static Gpuc__Run *draw_run(struct knowledge *known) {
    uint64_t program = (uint64_t)draw(MOST_PROGRAMS);
    for (int i = 0; i < MOST_PROGRAMS && !known->programs[program]; i++)
        program = (program + 1) % MOST_PROGRAMS;
    const struct graph *graph = known->programs[program];
    if (!graph)
        return NULL;
    Gpuc__Run *run = draw_message(known, &gpuc__run__descriptor);
    run->program = program;
    run->timeout_ns = run->timeout_ns % JOB_TIME ?: JOB_TIME;
    run->scalars = draw_data(known, graph->scalar_count * WIRE_SCALAR_SIZE);
    run->arguments = ARENA_NEW(&known->arena, Gpuc__Argument *, graph->input_count);
    run->n_arguments = graph->input_count;
    for (size_t i = 0; i < run->n_arguments; i++)
        run->arguments[i] = draw_argument(known, type_bytes(graph_input_type(graph, i)));
    run->outputs = ARENA_NEW(&known->arena, Gpuc__Output *, graph->wire->n_outputs);
    run->n_outputs = graph->wire->n_outputs;
    for (size_t i = 0; i < run->n_outputs; i++) {
        Gpuc__Output *output = run->outputs[i] = draw_message(known, &gpuc__output__descriptor);
        if (!draw_rarely(3))
            known->tensor = output->tensor = MOST_PROGRAMS + (uint64_t)draw(MOST_PROGRAMS);
        if (output->place && !draw_rarely(4))
            output->place->size = (uint32_t)type_bytes(graph_output_type(graph, i));
    }
    return run;
}

static Gpuc__Publish *draw_publish(struct knowledge *known) {
    Gpuc__Publish *publish = draw_message(known, &gpuc__publish__descriptor);
    publish->root = (char *)DRAW_ITEM(usual_roots);
    if (!draw_rarely(3)) {
        publish->action = draw(2) ? GPUC__PUBLISH__ACTION__APPEND : GPUC__PUBLISH__ACTION__REPLACE;
        publish->n_members = publish->n_members > 0;
    }
    return publish;
}

Gpuc__Request *draw_request(struct knowledge *known, bool is_for_ring) {
    const ProtobufCMessageDescriptor *descriptor = &gpuc__request__descriptor;
    Gpuc__Request *request = new_message(known, descriptor);
    int64_t choice = draw(8);
    if (choice < 3 && (request->run = draw_run(known))) {
        request->body_case = GPUC__REQUEST__BODY_RUN;
    } else if (choice < 4 && !is_for_ring) {
        request->body_case = GPUC__REQUEST__BODY_DEFINE;
        request->define = draw_define(known);
    } else if (choice < 5 && !is_for_ring) {
        request->body_case = GPUC__REQUEST__BODY_PUBLISH;
        request->publish = draw_publish(known);
    } else if (choice < 7 && is_for_ring) {
        int64_t kind = CHOICE_OF(draw, GPUC__REQUEST__BODY_FREE, GPUC__REQUEST__BODY_CANCEL,
                                 GPUC__REQUEST__BODY_FORK, GPUC__REQUEST__BODY_RUN);
        draw_field(known, (char *)request,
                   protobuf_c_message_descriptor_get_field(descriptor, (unsigned)kind));
    } else {
        draw_field(known, (char *)request, &descriptor->fields[1 + draw(descriptor->n_fields - 1)]);
    }
    return request;
}
