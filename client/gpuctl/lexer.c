#include "client/gpuctl/lexer.h"

#include "client/gpuctl/memory.h"
#include "client/gpuctl/operators.h"

#include <ctype.h>
#include <string.h>

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_name_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

size_t name_length(const char *text) {
    size_t length = 0;
    while (!is_digit(*text) && is_name_character(text[length]))
        length++;
    return length;
}

static int base_of(const char *number) {
    int letter = number[0] == '0' ? tolower((unsigned char)number[1]) : 0;
    return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
}

/* Includes the letters that follow, so that "2x" is reported as one bad number. */
static size_t number_length(const char *text) {
    const char *c = text + 1;
    while (is_name_character(*c) || *c == '.' ||
           ((*c == '+' || *c == '-') && (c[-1] == 'e' || c[-1] == 'E') && base_of(text) == 10))
        c++;
    return c - text;
}

static size_t symbol_length(const char *text) {
    if (strncmp(text, "...", 3) == 0)
        return 3;
    for (size_t length = strnlen(text, 2); length > 0; length--) {
        const struct operation *binary = operator_find(text, length, 2);
        if (binary) /* with the '=' of an augmented assignment */
            return length + (text[length] == '=' && binary->precedence != PRECEDENCE_COMPARISON);
    }
    return strchr("()[],:.=~", *text) != NULL;
}

static bool is_digit_in(char c, int base) {
    return base == 16 ? isxdigit((unsigned char)c) : c >= '0' && c < '0' + base;
}

/* Drops the underscores that stand between digits. Any other stays, and spoils the number. */
static const char *without_underscores(const char *text, int base) {
    char *digits = copy_text(text, strlen(text)), *end = digits;
    for (const char *c = text; *c; c++)
        if (*c != '_' || c == text || !is_digit_in(c[-1], base) || !is_digit_in(c[1], base))
            *end++ = *c;
    *end = '\0';
    return digits;
}

static outcome read_number(const char *text, struct value *number) {
    int base = base_of(text);
    const char *digits = without_underscores(base == 10 ? text : text + 2, base), *end = digits;
    while (is_digit_in(*end, base))
        end++;
    if (end > digits && *end == '\0') {
        wide_int integer = 0;
        for (const char *c = digits; c < end; c++) {
            int digit = is_digit(*c) ? *c - '0' : tolower((unsigned char)*c) - 'a' + 10;
            if (__builtin_mul_overflow(integer, base, &integer) ||
                __builtin_add_overflow(integer, digit, &integer))
                return FAIL(MISUSED, "the integer is too large; write it as a float");
        }
        *number = INT_VALUE(integer);
        return DONE;
    }
    char *suffix;
    double real = strtod(digits, &suffix);
    if (base != 10 || (*suffix && strcasecmp(suffix, "j") != 0))
        return FAIL(MISUSED, "'%s' is not a number", text);
    *number = *suffix ? COMPLEX_VALUE(CMPLX(0, real)) : FLOAT_VALUE(real);
    return DONE;
}

static outcome reject_character(const char *at) {
    if (iscntrl((unsigned char)*at))
        return FAIL(MISUSED, "unexpected character 0x%02x", *at);
    return FAIL(MISUSED, "unexpected character '%.*s'%s", (int)(next_character(at) - at), at,
                isascii(*at) ? "" : "; outside comments, programs are ASCII");
}

/* Strings name modes and dtypes, so they need no escapes. */
static outcome read_string(const char *at, struct token *token) {
    size_t length = strcspn(at + 1, *at == '"' ? "\"\r\n" : "'\r\n");
    if (at[1 + length] != *at)
        return FAIL(MISUSED, "the string is never closed");
    *token = (struct token){.kind = TOKEN_LITERAL,
                            .at = at,
                            .text = copy_text(at, length + 2),
                            .literal = {VALUE_TEXT, .text = copy_text(at + 1, length)}};
    return DONE;
}

static outcome read_token(const char *at, struct token *token) {
    if (*at == '\'' || *at == '"')
        return read_string(at, token);
    size_t length = 1;
    enum token_kind kind;
    if (strchr(";\r\n", *at)) {
        kind = TOKEN_SEPARATOR;
    } else if (is_digit(at[0]) || (at[0] == '.' && is_digit(at[1]))) {
        kind = TOKEN_LITERAL;
        length = number_length(at);
    } else if (is_name_character(*at)) {
        kind = TOKEN_NAME;
        length = name_length(at);
    } else {
        kind = TOKEN_SYMBOL;
        length = symbol_length(at);
    }
    if (length == 0)
        return reject_character(at);
    *token = (struct token){.kind = kind, .at = at, .text = copy_text(at, length)};
    return kind == TOKEN_LITERAL ? read_number(token->text, &token->literal) : DONE;
}

/* Skips spaces, comments and line ends that do not end a statement. */
static const char *skip_blanks(const char *at, bool in_brackets) {
    for (;;) {
        at += strspn(at, in_brackets ? " \t\f\r\n" : " \t\f");
        if (at[0] == '#')
            at += strcspn(at, "\r\n");
        else if (at[0] == '\\' && (at[1] == '\r' || at[1] == '\n'))
            at += at[1] == '\r' && at[2] == '\n' ? 3 : 2;
        else
            return at;
    }
}

outcome tokenize(const struct source *source, const struct token **tokens) {
    struct token *list = NULL, token = {0};
    size_t count = 0;
    ptrdiff_t open_brackets = 0;
    const char *end = source->text; /* of the last token */
    for (const char *at; *(at = skip_blanks(end, open_brackets > 0));) {
        TRY(source_blame(source, at, read_token(at, &token)));
        APPEND(list, count, token);
        open_brackets += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        end = at + strlen(token.text);
    }
    APPEND(list, count, ((struct token){.kind = TOKEN_END, .at = end, .text = ""}));
    *tokens = list;
    return DONE;
}
