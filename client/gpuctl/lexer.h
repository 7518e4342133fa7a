/* Splits a program into tokens. */
#pragma once

#include "client/gpuctl/source.h"
#include "client/gpuctl/value.h"

enum token_kind {
    TOKEN_NAME,
    TOKEN_LITERAL, /* a number or a string */
    TOKEN_SYMBOL,
    TOKEN_SEPARATOR, /* a semicolon, or a line end outside brackets */
    TOKEN_END,
};

struct token {
    enum token_kind kind;
    const char *at; /* in the source */
    const char *text;
    struct value literal;
};

/* The last token is a TOKEN_END. */
outcome tokenize(const struct source *source, const struct token **tokens);

/* The length of the name that `text` begins with, or 0. */
size_t name_length(const char *text);
