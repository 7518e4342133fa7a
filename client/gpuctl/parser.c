/* Recursive descent over a subset of Python's grammar:
 *
 *     statement  = [target {"," target} "=" | target augmented] tuple
 *     target     = name | primary "[" subscripts "]"
 *     tuple      = expression {"," expression} [","]
 *     expression = factor {binary factor}
 *     factor     = unary factor | primary ["**" factor]
 *     primary    = atom {"." name [call] | "[" subscripts "]"}
 *     atom       = literal | "..." | name [call] | "(" [tuple] ")" | "[" [tuple] "]"
 */
#include "client/gpuctl/lexer.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/program.h"

#include <string.h>

/* Bounds the recursion, every cycle of which passes through parse_factor. */
enum { DEEPEST_NESTING = 200 };

struct parser {
    struct program *program;
    const struct token *next;
    int depth;
};

typedef outcome rule(struct parser *p);
static rule parse_expression, parse_factor;

#define REJECT(p, token, ...)                                                                      \
    source_blame(&(p)->program->source, (token)->at, FAIL(MISUSED, __VA_ARGS__))
#define EMIT(p, code, token, ...)                                                                  \
    emit(p, (struct instruction){.opcode = (code), .at = (token)->at, __VA_ARGS__})

static void emit(struct parser *p, struct instruction instruction) {
    APPEND(p->program->code, p->program->length, instruction);
}

static bool is(const struct token *token, const char *text) {
    return strcmp(token->text, text) == 0;
}

static bool accept(struct parser *p, const char *text) {
    bool found = is(p->next, text);
    p->next += found;
    return found;
}

static bool ends_statement(const struct token *token) {
    return token->kind == TOKEN_SEPARATOR || token->kind == TOKEN_END;
}

static bool ends_items(const struct token *token) {
    return ends_statement(token) || is(token, ")") || is(token, "]");
}

static const struct operation *as_operator(const struct token *token, int arity) {
    return operator_find(token->text, strlen(token->text), arity);
}

/* The operator of "+=" and its like. */
static const struct operation *as_augmented(const struct token *token) {
    size_t length = strlen(token->text);
    if (length < 2 || token->text[length - 1] != '=' || as_operator(token, 2))
        return NULL;
    return operator_find(token->text, length - 1, 2);
}

/* What to write instead of one of Python's keywords; NULL for any other token. */
static const char *replacement_for(const struct token *token) {
    static const struct {
        const char *keyword, *replacement;
    } rows[] = {{"and", "&"}, {"or", "|"}, {"not", "~"}, {"if", "where(condition, a, b)"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (is(token, rows[i].keyword))
            return rows[i].replacement;
    return NULL;
}

static outcome expected(struct parser *p, const char *wanted) {
    const struct token *found = p->next;
    if (replacement_for(found))
        return REJECT(p, found, "'%s' does not work on arrays; use %s", found->text,
                      replacement_for(found));
    if (ends_statement(found) && !is(found, ";"))
        return REJECT(p, found, "expected %s before the end of the line", wanted);
    return REJECT(p, found, "expected %s, not '%s'", wanted, found->text);
}

static outcome close_bracket(struct parser *p, const struct token *opening) {
    bool is_round = is(opening, "(");
    if (accept(p, is_round ? ")" : "]"))
        return DONE;
    if (ends_statement(p->next))
        return REJECT(p, opening, "'%s' is never closed", opening->text);
    return expected(p, is_round ? "',' or ')'" : "',' or ']'");
}

/* Any number of items, with commas between them and perhaps after the last. */
static outcome parse_items(struct parser *p, rule *parse_item, size_t *count) {
    for (*count = 0; !ends_items(p->next);) {
        TRY(parse_item(p));
        ++*count;
        if (!accept(p, ","))
            break;
    }
    return DONE;
}

/* One item or more, which are a tuple if there is a comma. */
static outcome parse_tuple(struct parser *p, rule *parse_item) {
    const struct token *first = p->next;
    TRY(parse_item(p));
    if (accept(p, ",")) {
        size_t others;
        TRY(parse_items(p, parse_item, &others));
        EMIT(p, DO_TUPLE, first, .count = 1 + others);
    }
    return DONE;
}

static outcome parse_argument(struct parser *p) {
    const struct token *first = p->next;
    bool has_keyword = first->kind == TOKEN_NAME && is(first + 1, "=");
    if (has_keyword)
        p->next += 2;
    TRY(parse_expression(p));
    if (has_keyword) {
        EMIT(p, DO_KEYWORD, first, .name = first->text);
        const struct token *after = p->next + is(p->next, ",");
        if (after > p->next && !ends_items(after) && !is(after + 1, "="))
            return REJECT(p, after, "a positional argument follows a keyword argument");
    }
    return DONE;
}

static outcome parse_call(struct parser *p, enum opcode opcode, const struct token *name) {
    const struct token *opening = p->next++;
    size_t count;
    TRY(parse_items(p, parse_argument, &count));
    EMIT(p, opcode, name, .name = name->text, .count = count + (opcode == DO_METHOD));
    return close_bracket(p, opening);
}

static outcome parse_slice_bound(struct parser *p) {
    static const struct value none = {.kind = VALUE_NONE};
    if (!ends_items(p->next) && !is(p->next, ":") && !is(p->next, ","))
        return parse_expression(p);
    EMIT(p, DO_CONSTANT, p->next, .constant = &none);
    return DONE;
}

static outcome parse_subscript(struct parser *p) {
    const struct token *first = p->next;
    TRY(is(first, ":") ? parse_slice_bound(p) : parse_expression(p));
    if (accept(p, ":")) {
        TRY(parse_slice_bound(p));
        if (!accept(p, ":") && !ends_items(p->next) && !is(p->next, ","))
            return expected(p, "':', ',' or ']'");
        TRY(parse_slice_bound(p));
        EMIT(p, DO_SLICE, first, .count = 3);
    }
    return DONE;
}

static outcome parse_atom(struct parser *p) {
    static const struct value ellipsis = {.kind = VALUE_ELLIPSIS};
    const struct token *first = p->next;
    if (accept(p, "(")) {
        if (ends_items(p->next))
            EMIT(p, DO_TUPLE, first, .count = 0);
        else
            TRY(parse_tuple(p, parse_expression));
        return close_bracket(p, first);
    }
    if (accept(p, "[")) {
        size_t count;
        TRY(parse_items(p, parse_expression, &count));
        EMIT(p, DO_LIST, first, .count = count);
        return close_bracket(p, first);
    }
    if (first->kind == TOKEN_LITERAL || is(first, "...")) {
        p->next++;
        EMIT(p, DO_CONSTANT, first, .constant = is(first, "...") ? &ellipsis : &first->literal);
        return DONE;
    }
    if (first->kind != TOKEN_NAME || replacement_for(first))
        return expected(p, "a value");
    if (is(++p->next, "("))
        return parse_call(p, DO_CALL, first);
    EMIT(p, DO_LOAD, first, .name = first->text);
    return DONE;
}

static outcome parse_member(struct parser *p) {
    const struct token *name = p->next;
    if (name->kind != TOKEN_NAME)
        return expected(p, "a name");
    if (is(++p->next, "("))
        return parse_call(p, DO_METHOD, name);
    EMIT(p, DO_ATTRIBUTE, name, .name = name->text, .count = 1);
    return DONE;
}

static outcome parse_primary(struct parser *p) {
    TRY(parse_atom(p));
    for (;;) {
        const struct token *first = p->next;
        if (accept(p, ".")) {
            TRY(parse_member(p));
        } else if (accept(p, "[")) {
            TRY(parse_tuple(p, parse_subscript));
            TRY(close_bracket(p, first));
            EMIT(p, DO_SUBSCRIPT, first, .count = 2);
        } else {
            return DONE;
        }
    }
}

static outcome parse_factor(struct parser *p) {
    if (++p->depth > DEEPEST_NESTING)
        return REJECT(p, p->next, "nested more than %d deep; assign parts to names",
                      DEEPEST_NESTING);
    const struct operation *operation = as_operator(p->next, 1);
    if (!operation) {
        TRY(parse_primary(p));
        operation = is(p->next, "**") ? as_operator(p->next, 2) : NULL;
    }
    if (operation) {
        const struct token *symbol = p->next++;
        TRY(parse_factor(p));
        EMIT(p, DO_OPERATOR, symbol, .operation = operation, .count = operator_arity(operation));
    }
    p->depth--;
    return DONE;
}

/* Factors joined by operators that bind at least as tightly as `loosest`. */
static outcome parse_binary(struct parser *p, enum precedence loosest) {
    TRY(parse_factor(p));
    for (bool compared = false;;) {
        const struct token *symbol = p->next;
        const struct operation *operation = as_operator(symbol, 2);
        if (!operation || operation->precedence < loosest)
            return DONE;
        if (compared)
            return REJECT(p, symbol, "comparisons cannot be chained; write (a < b) & (b < c)");
        compared = operation->precedence == PRECEDENCE_COMPARISON;
        p->next++;
        TRY(parse_binary(p, operation->precedence + 1));
        EMIT(p, DO_OPERATOR, symbol, .operation = operation, .count = 2);
    }
}

static outcome parse_expression(struct parser *p) {
    return parse_binary(p, PRECEDENCE_COMPARISON);
}

/* The first sign of assignment outside brackets; NULL if the statement has none. */
static const struct token *assignment_sign(const struct token *token) {
    for (ptrdiff_t depth = 0; !ends_statement(token); token++) {
        if (depth == 0 && (is(token, "=") || as_augmented(token)))
            return token;
        depth += (is(token, "(") || is(token, "[")) - (is(token, ")") || is(token, "]"));
    }
    return NULL;
}

static struct instruction *last_instruction(struct parser *p) {
    return &p->program->code[p->program->length - 1];
}

/* Emits the code that reads the target. */
static outcome parse_target(struct parser *p) {
    const struct token *first = p->next;
    TRY(parse_expression(p));
    enum opcode last = last_instruction(p)->opcode;
    if (last != DO_LOAD && last != DO_SUBSCRIPT)
        return REJECT(p, first, "only a name or a subscript can be assigned to");
    return DONE;
}

static outcome parse_stored_target(struct parser *p) {
    TRY(parse_target(p));
    struct instruction *last = last_instruction(p);
    last->opcode = last->opcode == DO_LOAD ? DO_STORE : DO_STORE_ITEM;
    return DONE;
}

static outcome parse_update(struct parser *p, const struct token *sign) {
    TRY(parse_target(p));
    if (p->next != sign)
        return expected(p, format_text("'%s'", sign->text));
    struct instruction read = *last_instruction(p);
    p->next++;
    TRY(parse_tuple(p, parse_expression));
    EMIT(p, read.opcode == DO_LOAD ? DO_UPDATE : DO_UPDATE_ITEM, sign,
         .operation = as_augmented(sign), .count = 2);
    if (read.opcode == DO_LOAD)
        emit(p, (struct instruction){.opcode = DO_STORE, .at = read.at, .name = read.name});
    return DONE;
}

/* As in Python, the values are computed before any target is. */
static outcome parse_assignment(struct parser *p, const struct token *sign) {
    const struct token *first = p->next;
    p->next = sign + 1;
    TRY(parse_tuple(p, parse_expression));
    const struct token *end = p->next;

    size_t unpacking = p->program->length, count = 0;
    bool has_comma = false;
    EMIT(p, DO_UNPACK, sign, .count = 0);
    p->next = first;
    do {
        TRY(parse_stored_target(p));
        count++;
        has_comma |= is(p->next, ",");
    } while (accept(p, ",") && p->next != sign);
    if (p->next != sign)
        return expected(p, "',' or '='");
    p->program->code[unpacking].count = has_comma ? count : 0;
    p->next = end;
    return DONE;
}

static outcome parse_statement(struct parser *p, const struct token *sign) {
    if (!sign)
        return parse_tuple(p, parse_expression);
    return as_augmented(sign) ? parse_update(p, sign) : parse_assignment(p, sign);
}

static outcome end_statement(struct parser *p) {
    if (is(p->next, "=") || as_augmented(p->next))
        return REJECT(p, p->next, "a statement has only one assignment");
    if (!ends_statement(p->next))
        return expected(p, "an operator or the end of the statement");
    while (p->next->kind == TOKEN_SEPARATOR)
        p->next++;
    return DONE;
}

outcome program_parse(struct source source, struct program *program) {
    *program = (struct program){.source = source};
    struct parser parser = {.program = program}, *p = &parser;
    TRY(tokenize(&source, &p->next));
    while (p->next->kind == TOKEN_SEPARATOR)
        p->next++;
    if (p->next->kind == TOKEN_END)
        return FAIL(MISUSED, "%s: there is no expression", source.name);

    for (;;) {
        const struct token *first = p->next, *sign = assignment_sign(first);
        TRY(parse_statement(p, sign));
        TRY(end_statement(p));
        if (p->next->kind == TOKEN_END) {
            program->result_at = first->at;
            return sign ? REJECT(p, sign, "the program ends with an assignment; add its result")
                        : DONE;
        }
        if (!sign)
            EMIT(p, DO_DISCARD, first, .count = 1);
    }
}
