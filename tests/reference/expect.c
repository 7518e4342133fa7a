/* Runs arrays on the device under test, and compares the results with the reference. */
#include "tests/reference/array.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_REPORTED 3    /* wrong elements of one array */
#define MAX_DESCRIBED 200 /* nodes */
#define MAX_REPORT_SIZE 12000

/* Gathers every mismatch of a job, so that one wrong op does not hide the next. */
struct verdict {
    FILE *stream;
    char *text;
    size_t size;
    array described[MAX_DESCRIBED];
    int described_count;
};

static void verdict_begin(struct verdict *verdict) {
    *verdict = (struct verdict){0};
    verdict->stream = open_memstream(&verdict->text, &verdict->size);
    REQUIRE(verdict->stream, "out of memory");
}

static void verdict_end(struct verdict *verdict) {
    fclose(verdict->stream);
    REQUIRE(verdict->size == 0, "wrong results\n%.*s", MAX_REPORT_SIZE, verdict->text);
    free(verdict->text);
}

/* Lists the nodes that `x` depends on, each once. */
static void describe(struct verdict *verdict, array x) {
    for (int i = 0; i < verdict->described_count; i++)
        if (verdict->described[i] == x)
            return;
    if (verdict->described_count == MAX_DESCRIBED)
        return;
    verdict->described[verdict->described_count++] = x;
    for (int i = 0; i < OP_MAX_ARITY && x->operands[i]; i++)
        describe(verdict, x->operands[i]);
    fprintf(verdict->stream, "  #%u: %s%s = %s", x->node.id, dtypes[x->dtype].name,
            shape_text(&x->shape).text, x->label);
    for (int i = 0; i < OP_MAX_ARITY && x->operands[i]; i++)
        fprintf(verdict->stream, " #%u", x->operands[i]->node.id);
    fputc('\n', verdict->stream);
}

static void print_number(FILE *stream, const char *before, gpuc_dtype dtype, number x) {
    int digits = dtypes[dtype].digits * 3 / 10 + 2;
    fprintf(stream, "%s%.*Lg", before, digits, creall(x));
    if (is_complex(dtype))
        fprintf(stream, "%+.*Lgi", digits, cimagl(x));
}

static void report(struct verdict *verdict, array x, int64_t position, number actual) {
    describe(verdict, x);
    fprintf(verdict->stream, "    #%u[%" PRId64 "]", x->node.id, position);
    print_number(verdict->stream, " is ", x->dtype, actual);
    print_number(verdict->stream, ", not ", x->dtype, x->at[position].value);
    fprintf(verdict->stream, " within %.2Lg", x->at[position].tolerance);
    for (int i = 0; i < OP_MAX_ARITY && x->operands[i] && x->is_elementwise; i++)
        print_number(verdict->stream, i ? ", " : ", for ", x->operands[i]->dtype,
                     broadcast_element(x->operands[i], &x->shape, position).value);
    fputc('\n', verdict->stream);
}

static bool part_agrees(real actual, real expected, const struct element *element) {
    if (isnan(expected) || isnan(actual))
        return isnan(expected) && isnan(actual);
    if (actual == expected)
        return !signbit(actual) == !signbit(expected) || element->unsigned_zero;
    return fabsl(actual - expected) <= element->tolerance;
}

static bool agrees(number actual, struct element expected, gpuc_dtype dtype) {
    if (isinf(expected.tolerance))
        return true;
    if (is_complex(dtype) && expected.tolerance > 0) {
        /* C and the Array API standard leave most of these signs open. */
        expected.unsigned_zero = true;
        if (is_nan(expected.value)) {
            actual = number_of(fabsl(creall(actual)), fabsl(cimagl(actual)));
            expected.value =
                number_of(fabsl(creall(expected.value)), fabsl(cimagl(expected.value)));
        }
    }
    return part_agrees(creall(actual), creall(expected.value), &expected) &&
           (!is_complex(dtype) || part_agrees(cimagl(actual), cimagl(expected.value), &expected));
}

static void compare(struct verdict *verdict, array x, const gpuc_buffer *result) {
    const gpuc_type *type = gpuc_buffer_type(result);
    ck_assert(shape_equal(&type->shape, &x->shape));
    int wrong = 0;
    for (int64_t i = 0; i < x->size && wrong < MAX_REPORTED; i++) {
        number actual = number_load(type->dtype, gpuc_buffer_data(result), i);
        if (x->dtype == GPUC_UINT64) /* it may have travelled as int64 */
            actual = number_convert(actual, type->dtype, x->dtype);
        if (!agrees(actual, x->at[i], x->dtype)) {
            report(verdict, x, i, actual);
            wrong++;
        }
    }
}

void expect_all(const array *arrays, int count) {
    gpuc_output *outputs = TEST_NEW(gpuc_output, count);
    for (int i = 0; i < count; i++)
        outputs[i] = (gpuc_output){arrays[i]->node, GPUC_READ};
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    ASSERT_OK(gpuc_submit(g, outputs, (size_t)count, &pinned, &future));
    ck_assert_str_eq(future_info(future).device, pinned.device);

    struct verdict verdict;
    verdict_begin(&verdict);
    for (int i = 0; i < count; i++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *result = NULL;
        ASSERT_OK(gpuc_future_buffer(future, (size_t)i, &result));
        ck_assert_int_eq(gpuc_buffer_type(result)->dtype, arrays[i]->dtype);
        compare(&verdict, arrays[i], result);
    }
    verdict_end(&verdict);
}

/* Arrays of one kind travel together, in its widest type. */
static gpuc_dtype carrier_of(gpuc_dtype dtype) {
    return is_complex(dtype) ? GPUC_COMPLEX128 : is_inexact(dtype) ? GPUC_FLOAT64 : GPUC_INT64;
}

/* Whichever array is chosen, the graph is the same but for the values of its scalars. */
static gpuc_node selection(const array *arrays, int count, int chosen) {
    gpuc_dtype carrier = carrier_of(arrays[chosen]->dtype);
    gpuc_node selected = gpuc_int(g, 0);
    for (int i = 0; i < count; i++)
        if (carrier_of(arrays[i]->dtype) == carrier)
            selected = gpuc_where(g, gpuc_bool(g, i == chosen),
                                  gpuc_astype(g, arrays[i]->node, carrier), selected);
    return selected;
}

void expect_packed(const array *arrays, int count) {
    struct verdict verdict;
    verdict_begin(&verdict);
    for (int i = 0; i < count; i++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *result = read_node(g, selection(arrays, count, i));
        compare(&verdict, arrays[i], result);
    }
    verdict_end(&verdict);
}

void expect_values(gpuc_node node, gpuc_dtype dtype, const number *values, int64_t count) {
    struct array *x =
        array_new("result", gpuc_reshape(g, node, GPUC_SHAPE(-1)), dtype, GPUC_SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        x->at[i].value = values[i];
    EXPECT(x);
}

void expect_same_bits(const gpuc_buffer *a, const gpuc_buffer *b) {
    ck_assert_uint_eq(gpuc_buffer_bytes(a), gpuc_buffer_bytes(b));
    ck_assert(memcmp(gpuc_buffer_data(a), gpuc_buffer_data(b), gpuc_buffer_bytes(a)) == 0);
}

void expect_repeatable(gpuc_node node, int repeats) {
    AUTO(gpuc_buffer_free) gpuc_buffer *alone = read_node(g, node);
    gpuc_future **crowd = TEST_NEW(gpuc_future *, repeats);
    for (int i = 0; i < repeats; i++)
        crowd[i] = submit(g, node, GPUC_READ);
    for (int i = 0; i < repeats; i++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *again = NULL;
        ASSERT_OK(gpuc_future_buffer(crowd[i], 0, &again));
        expect_same_bits(alone, again);
        gpuc_future_free(crowd[i]);
    }
}
