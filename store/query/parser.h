/* store/query/parser.h - tokens into trees, a statement at a time. */
#pragma once

#include "store/query/lexer.h"
#include "store/query/tree.h"

/* Of brackets and operators within one expression. No tree is deeper. */
#define NESTING_MAX 500

/* The `data` of a VALUE_LAMBDA. Its parameters are its first locals. */
struct lambda {
    struct node *body;
    size_t rank;
    size_t rank_max; /* Above `rank` where y or z appears only in a select, as a column might. */
    size_t local_count;
    symbol_id *locals;
    uint64_t origin; /* Tells the text that its offsets count in. */
};

struct lambda_draft;

struct parser {
    const char *text;
    const struct token *token; /* The next. */
    symbol_id context;         /* The namespace in force. */
    uint64_t origin;
    struct lambda_draft *lambda;
    int depth, select_depth;
    unsigned stops;
};

struct parser parser_start(const char *text, size_t length, symbol_id context);
/* NULL after the last. Obeys \d itself, by changing `context`. */
struct node *parse_statement(struct parser *parser);
/* Whether a statement is system "d .name", which scripts write for \d. */
bool is_namespace_call(const struct token *token);
/* Whether the tokens are system "text", with a command that we have. */
bool is_known_system_call(const struct token *token);

/* Parses all of the text into one tree. */
struct node *parse_text(const char *text, size_t length, symbol_id context);
