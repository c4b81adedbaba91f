/* store/query/lexer.h - q text into tokens. */
#pragma once

#include "store/value.h"

enum token_kind {
    TOKEN_END,   /* Of the text. */
    TOKEN_BREAK, /* Of a statement: a line that is not indented, outside any bracket. */
    TOKEN_LITERAL,
    TOKEN_NAME,
    TOKEN_OPERATOR, /* + <= : :: and 0: */
    TOKEN_ITERATOR, /* ' / \ ': /: \: */
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_SEMICOLON,
    TOKEN_COMMAND, /* A whole line, such as \d .stats or k)... */
    TOKEN_BAD,
};

struct token {
    enum token_kind kind;
    int32_t offset, length;
    bool follows_space;
    union {
        struct value *value; /* TOKEN_LITERAL */
        symbol_id name;      /* Names, operators and iterators. */
        const char *problem; /* TOKEN_BAD */
        bool is_unfinished;  /* TOKEN_END: it came inside a bracket or string. */
    };
};

/* The tokens are in the pool, and the last is TOKEN_END. Bad text gives tokens, not errors. */
struct token *lex(const char *text, size_t length);

/* Counts from 1. */
int line_at(const char *text, int32_t offset);
