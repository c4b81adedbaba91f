/* store/query/parsing.h - what the parser's own files share. */
#pragma once

#include "store/query/parser.h"

/* What ends a phrase of a select, outside any bracket. */
enum { STOP_COMMA = 1, STOP_FROM = 2, STOP_WHERE = 4 };

struct nodes {
    struct node **items;
    size_t count, capacity;
};

struct term {
    struct node *node;
    bool is_infix; /* An operator, an infix keyword or an iterated function, all unbracketed. */
    bool is_open;  /* It still lacks its right argument, so what is left of it composes. */
};

/* parser.c */

_Noreturn void raise_at(int32_t offset, const char *name, const char *format, ...) PRINTF(3, 4);
_Noreturn void raise_expected(const struct parser *parser, const char *wanted);
void nodes_push(struct nodes *nodes, struct node *node);
struct node *node_with(enum node_kind kind, int32_t offset, struct nodes arguments);
struct term parse_expression(struct parser *parser);
/* Reads a;b;c and the closing bracket. What is left out becomes `missing`. */
struct nodes parse_items(struct parser *parser, const char *close, struct value *missing);

/* parse_lambda.c */

struct node *parse_lambda(struct parser *parser, int32_t offset);
struct node *parse_name(struct parser *parser, const struct token *token);
/* Tells the lambda that is being read, if any, of a name or an assignment. */
void note_use(struct parser *parser, struct node *node);

/* parse_select.c */

struct node *parse_select(struct parser *parser, enum select_verb verb, int32_t offset);
struct node *parse_table(struct parser *parser, int32_t offset);

/* commands.c */

struct node *parse_command(struct parser *parser);

static inline bool spells(const struct parser *parser, const struct token *token, const char *text)
{
    return token->length && parser->text[token->offset] == text[0] &&
           (size_t)token->length == strlen(text) &&
           memcmp(parser->text + token->offset, text, token->length) == 0;
}

static inline bool sees(const struct parser *parser, const char *text)
{
    return spells(parser, parser->token, text);
}

static inline bool accept(struct parser *parser, const char *text)
{
    bool found = sees(parser, text);
    parser->token += found;
    return found;
}

static inline void expect(struct parser *parser, const char *text)
{
    if (!accept(parser, text))
        raise_expected(parser, text);
}

static inline bool sees_separator(const struct parser *parser)
{
    return sees(parser, ",") && parser->token[1].kind != TOKEN_ITERATOR;
}

/* Whether no expression can start here. */
static inline bool at_end(const struct parser *parser)
{
    switch (parser->token->kind) {
    case TOKEN_END:
    case TOKEN_BREAK:
    case TOKEN_CLOSE:
    case TOKEN_SEMICOLON:
        return true;
    default:
        return (parser->stops & STOP_COMMA && sees_separator(parser)) ||
               (parser->stops & STOP_FROM && (sees(parser, "from") || sees(parser, "by")));
    }
}

static inline struct node *located(struct node *node, int32_t offset)
{
    node->offset = offset;
    return node;
}

static inline struct node *applied(struct node *head, struct node *x, struct node *y)
{
    return node_apply(head, (struct node *[]){x, y}, y ? 2 : 1);
}
