/* store/query/tree.h - parsed q. Text and q's own parse trees both become these nodes.
 *
 * Nodes are scratch memory of the pool (store/statement.h), and are shared between threads: a
 * planner that rewrites a tree makes new nodes rather than changing these. */
#pragma once

#include "store/value.h"

enum node_kind {
    NODE_CONSTANT, /* `value`. Literals, lambdas and the builtins, named or not. */
    NODE_NAME,     /* `name`: a column, a variable or a stored table. */
    NODE_APPLY,    /* `head` of `arguments`: f x, x+y and f[x;y] alike. */
    NODE_LIST,     /* (a;b;c), as `arguments`. */
    NODE_TABLE,    /* ([k:..]a:..), as the `by` and `columns` of `select`. */
    NODE_SELECT,   /* `select`. */
    /* The rest concern only the evaluator. */
    NODE_ASSIGN,    /* `name`[`arguments`] `head`: `source`. The head is NULL for a plain one. */
    NODE_SEQUENCE,  /* These five have `arguments`. */
    NODE_CONDITION, /* $[;;] */
    NODE_IF,
    NODE_DO,
    NODE_WHILE,
    NODE_RETURN, /* These two have `source`. */
    NODE_SIGNAL,
};

#define NO_SLOT (-1)

struct node {
    enum node_kind kind;
    int32_t offset; /* In the statement's text, or NO_OFFSET. */
    struct value *value;
    symbol_id name;
    symbol_id context; /* The namespace in force where `name` was written, or SYMBOL_NULL. */
    int32_t slot;      /* Of a lambda's local, or NO_SLOT. */
    bool is_global;    /* Assigned with `::`. */
    /* `time.minute` is `minute$time, with "minute" as `name` and this set. */
    bool is_field;
    struct node *head, *source;
    size_t count;
    struct node **arguments;
    struct select *select;
};

/* Every name is filled in, and those of one list differ. */
struct named_nodes {
    size_t count;
    symbol_id *names;
    struct node **nodes;
};

enum select_verb { VERB_SELECT, VERB_EXEC, VERB_UPDATE, VERB_DELETE };

struct select {
    enum select_verb verb;
    /* Gives a table, a keyed table, a stored table or a dictionary. The evaluator deals with a
     * table's name (from `t) before select_run() sees it, when it is written as a constant. */
    struct node *from;
    size_t where_count;
    struct node **where;
    struct named_nodes by;
    struct named_nodes columns; /* None means all. For delete, the names to drop. */
    /* Only for exec: one unnamed expression, which gives a list and not a dictionary or table. */
    bool by_is_bare, column_is_bare;
    bool is_distinct;
    struct node *limit; /* select[n] or select[m n], or NULL. */
    struct node *order; /* select[<c] or select[n;>c]: `c`, or NULL. */
    bool is_descending;
};

struct node *node_new(enum node_kind kind, int32_t offset);
struct node *node_constant(struct value *value);
/* Splits a field such as time.minute. */
struct node *node_name(symbol_id name, int32_t offset);
struct node *node_apply(struct node *head, struct node *const *arguments, size_t count);

/* The builtin that a NODE_APPLY calls directly with no argument left out, or else NULL. */
const struct builtin *node_builtin(const struct node *node);
/* Whether that is the builtin of this name, with `count` arguments. */
bool node_calls(const struct node *node, const char *name, size_t count);
/* Visits the node and all below it, nested selects too but not lambdas, until `visit` gives true.
 */
bool node_any(const struct node *node, bool (*visit)(const struct node *node, void *context),
              void *context);
bool node_mentions(const struct node *node, symbol_id name);
/* The name that q gives a column computed by this expression. */
symbol_id node_column_name(const struct node *node);
/* Names the unnamed (SYMBOL_NULL), and numbers those that repeat. */
void name_columns(struct named_nodes *columns);
