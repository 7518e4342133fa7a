#include "client/gpuctl/operators.h"

#include "client/gpuctl/memory.h"

#include <math.h>
#include <string.h>

/* Joining is for shapes. The limit stops a short program from doubling a tuple without end. */
enum { LONGEST_JOINED_TUPLE = 256 };

enum operator_id {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    FLOOR_DIVIDE,
    REMAINDER,
    MATMUL,
    POWER,
    AND,
    OR,
    XOR,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    NEGATE,
    PLUS,
    INVERT,
    EQUAL,
    NOT_EQUAL,
    LESS,
    LESS_EQUAL,
    GREATER,
    GREATER_EQUAL,
};

static const struct operation operators[] = {
    [ADD] = {"+", "add", PRECEDENCE_SUM},
    [SUBTRACT] = {"-", "subtract", PRECEDENCE_SUM},
    [MULTIPLY] = {"*", "multiply", PRECEDENCE_PRODUCT},
    [DIVIDE] = {"/", "divide", PRECEDENCE_PRODUCT},
    [FLOOR_DIVIDE] = {"//", "floor_divide", PRECEDENCE_PRODUCT},
    [REMAINDER] = {"%", "remainder", PRECEDENCE_PRODUCT},
    [MATMUL] = {"@", "matmul", PRECEDENCE_PRODUCT},
    [POWER] = {"**", "pow", PRECEDENCE_POWER},
    [AND] = {"&", "bitwise_and", PRECEDENCE_AND},
    [OR] = {"|", "bitwise_or", PRECEDENCE_OR},
    [XOR] = {"^", "bitwise_xor", PRECEDENCE_XOR},
    [SHIFT_LEFT] = {"<<", "bitwise_left_shift", PRECEDENCE_SHIFT},
    [SHIFT_RIGHT] = {">>", "bitwise_right_shift", PRECEDENCE_SHIFT},
    [NEGATE] = {"-", "negative", PRECEDENCE_UNARY},
    [PLUS] = {"+", "positive", PRECEDENCE_UNARY},
    [INVERT] = {"~", "bitwise_invert", PRECEDENCE_UNARY},
    [EQUAL] = {"==", "equal", PRECEDENCE_COMPARISON},
    [NOT_EQUAL] = {"!=", "not_equal", PRECEDENCE_COMPARISON},
    [LESS] = {"<", "less", PRECEDENCE_COMPARISON},
    [LESS_EQUAL] = {"<=", "less_equal", PRECEDENCE_COMPARISON},
    [GREATER] = {">", "greater", PRECEDENCE_COMPARISON},
    [GREATER_EQUAL] = {">=", "greater_equal", PRECEDENCE_COMPARISON},
};

const struct operation *operator_find(const char *symbol, size_t length, int arity) {
    for (const struct operation *row = operators; row < operators + COUNT_OF(operators); row++)
        if (operator_arity(row) == arity && strncmp(row->symbol, symbol, length) == 0 &&
            row->symbol[length] == '\0')
            return row;
    return NULL;
}

/* What came of trying an operator on plain numbers. The library deals with those DECLINED. */
enum folding { FOLDED, DECLINED, OVERFLOWED };

static enum folding unless_overflowed(bool overflowed) {
    return overflowed ? OVERFLOWED : FOLDED;
}

static enum folding integer_power(wide_int base, wide_int exponent, wide_int *power) {
    for (*power = 1; exponent > 0; exponent >>= 1) {
        if (exponent & 1 && __builtin_mul_overflow(*power, base, power))
            return OVERFLOWED;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return OVERFLOWED;
    }
    return FOLDED;
}

/* Rounds down. As for arrays, a zero divisor gives zeros. */
static enum folding integer_divide(wide_int a, wide_int b, wide_int *quotient, wide_int *rest) {
    *rest = 0;
    if (b == 0 || b == -1) /* the two divisors that can trap */
        return unless_overflowed(__builtin_mul_overflow(a, b, quotient));
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *quotient = a / b - rounded_up;
    *rest = a % b + (rounded_up ? b : 0);
    return FOLDED;
}

static enum folding fold_integers(enum operator_id id, wide_int a, wide_int b, wide_int *result) {
    wide_int other;
    switch (id) {
    case ADD:
        return unless_overflowed(__builtin_add_overflow(a, b, result));
    case SUBTRACT:
        return unless_overflowed(__builtin_sub_overflow(a, b, result));
    case MULTIPLY:
        return unless_overflowed(__builtin_mul_overflow(a, b, result));
    case NEGATE:
        return unless_overflowed(__builtin_mul_overflow(a, -1, result));
    case FLOOR_DIVIDE:
        return integer_divide(a, b, result, &other);
    case REMAINDER:
        return integer_divide(a, b, &other, result);
    case POWER:
        return integer_power(a, b, result);
    case SHIFT_LEFT:
        if (b < 0)
            return DECLINED;
        return unless_overflowed(integer_power(2, b, &other) != FOLDED ||
                                 __builtin_mul_overflow(a, other, result));
    case SHIFT_RIGHT:
        *result = a >> (b >= 0 && b < 127 ? b : 127);
        return FOLDED;
    case AND:
        *result = a & b;
        return FOLDED;
    case OR:
        *result = a | b;
        return FOLDED;
    case XOR:
        *result = a ^ b;
        return FOLDED;
    case INVERT:
        *result = ~a;
        return FOLDED;
    default:
        return DECLINED;
    }
}

static double floored_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Agrees with the remainder, as floor(a / b) does not: 1 // 0.1 is 9. */
static double floored_quotient(double a, double b) {
    if (b == 0 || isinf(a) || isinf(b)) /* as the Array API has it, and Python does not */
        return a / b;
    double rest = fmod(a, b);
    double quotient = round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return copysign(quotient, a / b);
}

static enum folding fold_floats(enum operator_id id, double a, double b, double *result) {
    switch (id) {
    case ADD:
        *result = a + b;
        return FOLDED;
    case SUBTRACT:
        *result = a - b;
        return FOLDED;
    case MULTIPLY:
        *result = a * b;
        return FOLDED;
    case DIVIDE:
        *result = a / b;
        return FOLDED;
    case FLOOR_DIVIDE:
        *result = floored_quotient(a, b);
        return FOLDED;
    case REMAINDER:
        *result = floored_remainder(a, b);
        return FOLDED;
    case POWER:
        *result = pow(a, b);
        return FOLDED;
    case NEGATE:
        *result = -a;
        return FOLDED;
    default:
        return DECLINED;
    }
}

static enum folding fold_complex(enum operator_id id, double complex a, double complex b,
                                 double complex *result) {
    switch (id) {
    case ADD:
        *result = a + b;
        return FOLDED;
    case SUBTRACT:
        *result = a - b;
        return FOLDED;
    case MULTIPLY:
        *result = a * b;
        return FOLDED;
    case DIVIDE:
        *result = a / b;
        return FOLDED;
    case NEGATE:
        *result = -a;
        return FOLDED;
    default:
        return DECLINED;
    }
}

static enum folding fold(enum operator_id id, const struct value *a, const struct value *b,
                         struct value *result) {
    if (id == PLUS) {
        *result = *a;
        return FOLDED;
    }
    enum value_kind kind = a->kind > b->kind ? a->kind : b->kind;
    if (kind == VALUE_COMPLEX) {
        *result = COMPLEX_VALUE(0);
        return fold_complex(id, value_complex(a), value_complex(b), &result->number);
    }
    if (kind == VALUE_FLOAT || id == DIVIDE || (id == POWER && b->integer < 0)) {
        *result = FLOAT_VALUE(0);
        return fold_floats(id, value_real(a), value_real(b), &result->real);
    }
    if (kind == VALUE_BOOL && (id == AND || id == OR || id == XOR || id == INVERT))
        return DECLINED; /* the result is a bool too, and ~True is False */
    *result = INT_VALUE(0);
    return fold_integers(id, a->integer, b->integer, &result->integer);
}

static outcome join_tuples(const struct value *a, const struct value *b, struct value *result) {
    size_t count = a->count + b->count;
    if (count > LONGEST_JOINED_TUPLE)
        return FAIL(MISUSED, "joined tuples have at most %d items", LONGEST_JOINED_TUPLE);
    struct value *items = allocate(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    *result = TUPLE_VALUE(items, count);
    return DONE;
}

static bool is_array_or_list(const struct value *value) {
    return value->kind == VALUE_ARRAY || value->kind == VALUE_LIST || value->kind == VALUE_SEQUENCE;
}

outcome operator_apply(const struct workspace *space, const struct operation *operation,
                       const struct value *operands, struct value *result) {
    enum operator_id id = operation - operators;
    int arity = operator_arity(operation);
    const struct value *a = &operands[0], *b = &operands[arity - 1];

    if (value_is_number(a) && value_is_number(b)) {
        enum folding folding = fold(id, a, b, result);
        if (folding == OVERFLOWED)
            return FAIL(MISUSED, "the integer is too large; write an operand as a float");
        if (folding == FOLDED)
            return DONE;
    }
    if ((id == EQUAL || id == NOT_EQUAL) && a->kind == VALUE_DTYPE && b->kind == VALUE_DTYPE) {
        *result = BOOL_VALUE((a->dtype == b->dtype) == (id == EQUAL));
        return DONE;
    }
    if (id == ADD && a->kind == VALUE_TUPLE && b->kind == VALUE_TUPLE)
        return join_tuples(a, b, result);
    /* Python would repeat or compare the tuple as a whole, so an array would be a surprise. */
    if ((a->kind == VALUE_TUPLE || b->kind == VALUE_TUPLE) && !is_array_or_list(a) &&
        !is_array_or_list(b))
        return FAIL(MISUSED, "'%s' does not apply to a tuple; write [...] for an array",
                    operation->symbol);

    gpuc_argument arguments[2];
    for (int i = 0; i < arity; i++) {
        arguments[i] = (gpuc_argument){.value.kind = GPUC_VALUE_NODE};
        struct value operand = operands[i];
        TRY(value_meet(space, &operand, &operands[arity - 1 - i]));
        TRY(value_to_node(space, &operand, &arguments[i].value.node));
    }
    return value_from_node(space, gpuc_call(space->graph, operation->function, arguments, arity),
                           result);
}
