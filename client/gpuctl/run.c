/* gpuctl run */
#include "client/gpuctl/job.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/output.h"
#include "client/gpuctl/report.h"

#include <string.h>

static outcome open_outputs(struct output *outputs, size_t count, const struct job *job) {
    if (count > 0 && count != job->result_count)
        return FAIL(MISUSED, "the program has %s but %s; give -o once for each result",
                    count_text(job->result_count, "result"), count_text(count, "output"));
    for (size_t i = 0; i < count; i++) {
        TRY(output_open(&outputs[i]));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (outputs[i].target && strcmp(outputs[i].path, outputs[earlier].path) == 0)
                return FAIL(MISUSED, "two results cannot both go to %s", outputs[i].path);
    }
    return DONE;
}

/* No file is replaced until all have been written. */
static outcome write_results(gpuc_future *future, struct output *outputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
        TRY(library(gpuc_future_buffer(future, i, &result)));
        TRY(output_write(&outputs[i], result));
    }
    for (size_t i = 0; i < count; i++)
        TRY(output_commit(&outputs[i]));
    return DONE;
}

/* In JSON a tuple is one list, so that the output is always one document. */
static outcome print_results(gpuc_future *future, const struct job *job, bool as_json) {
    bool as_list = as_json && job->is_tuple;
    fputs(as_list ? "[" : "", stdout);
    for (size_t i = 0; i < job->result_count; i++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
        TRY(library(gpuc_future_buffer(future, i, &result)));
        if (i > 0)
            fputs(as_list ? ", " : "\n", stdout);
        (as_json ? &json_format : &display_format)->write(stdout, result);
    }
    puts(as_list ? "]" : "");
    return flush_standard_output();
}

static outcome run(const struct options *options) {
    __attribute__((cleanup(job_done))) struct job job = {0};
    struct output *outputs = allocate(options->output_count, sizeof *outputs);
    TRY(job_parse(&job, options));
    for (size_t i = 0; i < options->output_count; i++)
        TRY(output_init(&outputs[i], options->outputs[i],
                        options->json ? &json_format : &npy_format));
    TRY(job_build(&job));
    TRY(open_outputs(outputs, options->output_count, &job));

    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(library(gpuc_submit(job.space.graph, job.results, job.result_count, NULL, &future)));
    TRY(library(gpuc_wait(future)));
    if (options->output_count > 0)
        return write_results(future, outputs, options->output_count);
    return print_results(future, &job, options->json);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a program and print or save its results",
    .operands = JOB_OPERANDS,
    .options = OPTION_FILE | OPTION_OUTPUT | SETTINGS_OPTIONS | OPTION_JSON,
    .details = "A PROGRAM is NumPy-style statements, split by ';' or newlines. Its last\n"
               "expression is the result; a tuple is several, and takes one -o for each.\n"
               "A VALUE is a .npy or .json file, - for standard input, or a JSON literal.\n"
               "'gpuctl functions' lists the functions.\n"
               "\n"
               "Examples:\n"
               "  gpuctl run 'softmax(x @ w, axis=-1)' x=batch.npy w=w.npy -o scores.npy\n"
               "  gpuctl run 'd = x - mean(x); sqrt(mean(d * d))' x='[1, 2, 3, 4]' --json\n"
               "  gpuctl run 'x.min(axis=0), x.max(axis=0)' x=x.npy -o low.npy -o high.json\n"
               "  gpuctl run 'x[x < 0] = 0; x[:, ::2] += 1; x' x=x.npy --priority low\n"
               "  gpuctl run -f program.gpuc x=- --device cuda:0 -o - < batch.npy > result.npy\n",
    .run = run,
};
