/* Prints the tables of docs/operations.md. It lives with the reference because it takes each error
 * bound from the tolerance that the elementwise tests apply. */
#include "tests/reference/scalar.h"

#include <gpuc.h>
#include <stdio.h>
#include <string.h>

/* The table's elementwise op or reduction of that name, or NULL. */
static const struct op_info *op_named(const char *name) {
    for (const struct op_info *op = ops; op < ops + OP_LIMIT; op++)
        if (op->name && op->kind != OP_STRUCTURAL && strcmp(op->name, name) == 0)
            return op;
    return NULL;
}

/* A choice, a key and a bool are not rounded. */
static bool has_bound(enum op op, gpuc_dtype dtype) {
    if (ops[op].result == RESULT_CHOICE || ops[op].result == RESULT_KEY ||
        ops[op].result == RESULT_BOOL)
        return false;
    gpuc_dtype converted;
    return op_operand_dtype(op, dtype, &converted) == GPUC_OK && converted == dtype;
}

/* The bound in ulps of the result, or 0 if the result is exact. At some operands the reference
 * allows more than this, or nothing, so it is asked at several and the least allowance counts. */
static long error_bound(enum op op, gpuc_dtype dtype) {
    static const real operands[] = {0.5, 1, 0x1p11, 0x1p60};
    real least = INFINITY;
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        number a = number_convert(operands[i], GPUC_FLOAT64, dtype);
        struct element result = scalar_apply(op, dtype, a, 1);
        real magnitude = fmaxl(fabsl(creall(result.value)), fabsl(cimagl(result.value)));
        if (result.tolerance > 0 && is_finite(result.value))
            least = fminl(least, result.tolerance / ulp(dtype, magnitude));
    }
    return isinf(least) ? 0 : lroundl(least);
}

/* One cell for two types: a number, or both numbers if they differ. */
static void print_bound(enum op op, gpuc_dtype narrow, gpuc_dtype wider) {
    if (!has_bound(op, narrow)) {
        fputs(" |", stdout);
        return;
    }
    long first = error_bound(op, narrow), second = error_bound(op, wider);
    printf(" %ld", first);
    if (second != first)
        printf(", %ld", second);
    fputs(" |", stdout);
}

static void print_bounds(enum op op) {
    print_bound(op, GPUC_FLOAT16, GPUC_BFLOAT16);
    print_bound(op, GPUC_FLOAT32, GPUC_FLOAT64);
    print_bound(op, GPUC_COMPLEX64, GPUC_COMPLEX128);
}

static void print_types(enum op op) {
    static const struct {
        gpuc_dtype dtype;
        const char *kind;
    } kinds[] = {{GPUC_BOOL, "bool"},
                 {GPUC_INT64, "integer"},
                 {GPUC_FLOAT32, "float"},
                 {GPUC_COMPLEX64, "complex"}};
    const char *separator = " ";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (op_is_defined_for(op, kinds[i].dtype)) {
            printf("%s%s", separator, kinds[i].kind);
            separator = ", ";
        }
    }
    for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++)
        if (dtype != GPUC_BOOL && ops[op].defined_for == 1U << dtype)
            printf(" %s", dtypes[dtype].name);
    fputs(" |", stdout);
}

static void print_function(const gpuc_function *function) {
    printf("| `%s(%s)` | ", function->name, function->signature);
    for (const char *c = function->summary; *c; c++)
        printf(strchr("|<", *c) ? "\\%c" : "%c", *c);
    fputs(" |", stdout);
}

static void print_table(enum op_kind kind, const char *heading) {
    puts(heading);
    const gpuc_function *function;
    for (size_t i = 0; (function = gpuc_function_at(i)); i++) {
        const struct op_info *info = op_named(function->name);
        if ((info ? info->kind : OP_STRUCTURAL) != kind)
            continue;
        print_function(function);
        if (info)
            print_types((enum op)(info - ops));
        if (info && kind == OP_ELEMENTWISE)
            print_bounds((enum op)(info - ops));
        putchar('\n');
    }
}

int main(void) {
    print_table(OP_ELEMENTWISE, "\n## Elementwise functions\n\n"
                                "| Function | Meaning | Types | ULPs: half | float | complex |\n"
                                "|---|---|---|--:|--:|--:|");
    print_table(OP_REDUCTION, "\n## Reductions\n\n| Function | Meaning | Types |\n|---|---|---|");
    print_table(OP_STRUCTURAL, "\n## Other functions\n\n| Function | Meaning |\n|---|---|");
    return fflush(stdout) != 0 || ferror(stdout);
}
