/* gpuctl's expression language: a program is parsed, and built into a graph. Some are run. */
#include "client/gpuctl/memory.h"
#include "client/gpuctl/program.h"
#include "tests/fuzz/support/workspace.h"

#define MOST_SHOWN_BYTES (16 * KIB)
/* A job takes far longer than building it, and tells the fuzzer little. */
#define PROGRAMS_PER_JOB 8

/* tests/fuzz/seeds.py uses these names. */
static const char *const words[] = {"x=[[1.5, -2, 0], [4, 5, 6]]", "v=[2, 0, 1]",
                                    "m=[true, false, true]", "n=3"};

static struct bytes text;

/* The daemon must agree with the library about what is valid. */
static outcome run_and_show(const struct workspace *space, gpuc_node node) {
    gpuc_type type;
    size_t bytes;
    TRY(library(gpuc_node_type(space->graph, node, &type)));
    TRY(library(gpuc_type_bytes(&type, &bytes)));
    if (bytes > MOST_SHOWN_BYTES)
        return DONE;
    AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
    gpuc_status status = gpuc_read(space->graph, node, NULL, &result);
    ck_assert_msg(status != GPUC_INVALID && status != GPUC_BAD_TYPE, "%s", gpuc_error());
    TRY(library(status));
    AUTO(fclose) FILE *nowhere = fopen("/dev/null", "we");
    display_format.write(nowhere, result);
    return DONE;
}

static outcome evaluate(const struct workspace *space) {
    struct program program;
    TRY(program_parse((struct source){"program", copy_text((const char *)text.data, text.size)},
                      &program));
    struct named_value arguments[COUNT_OF(words)];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        struct input input;
        ck_assert(input_parse(words[i], &(struct options){0}, &input) == DONE &&
                  input_load(&input, space, &arguments[i].value) == DONE);
        arguments[i].name = input.name;
    }
    struct value last;
    TRY(program_evaluate(&program, space, arguments, COUNT_OF(arguments), &last));
    struct value results = value_as_tuple(&last);
    for (size_t i = 0; i < results.count; i++) {
        gpuc_node node;
        TRY(value_to_node(space, &results.items[i], &node));
        if (i == 0 && text.size % PROGRAMS_PER_JOB == 0)
            TRY(run_and_show(space, node));
    }
    return DONE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    text = (struct bytes){data, size};
    try_in_workspace(evaluate);
    return 0;
}
