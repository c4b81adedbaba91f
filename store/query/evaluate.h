/* store/query/evaluate.h - evaluation, and the table of builtins. For store/query/ only.
 *
 * All of it runs inside a statement: see store/statement.h for errors and ownership. */
#pragma once

#include "store/query/query.h"
#include "store/query/tree.h"

#define ARGUMENTS_MAX 8

struct frame;

/* Where names are looked up: the columns of each scope from the innermost out, then the lambda's
 * locals, then the session's variables, the library and the stored tables. To add columns, embed
 * one as {.frame = outer->frame, .outer = outer, .column = ..., .column_names = ...}. */
struct scope {
    struct frame *frame;
    struct scope *outer;
    /* NULL if there is no such column. The value must last until the pool is next drained. */
    struct value *(*column)(struct scope *scope, symbol_id name);
    struct value *column_names; /* Symbols, to suggest a near match from. May be NULL. */
};

enum builtin_flags {
    /* Each of these three is called only with simple atoms and vectors. The evaluator takes
     * general lists, dictionaries and tables apart for it, and checks that lengths agree. */
    ATOMIC = 1,    /* Item by item in every argument: + < neg xbar. */
    UNIFORM = 2,   /* A list in its last argument gives one as long: sums fills mavg. */
    AGGREGATE = 4, /* Lists give an atom: sum max wavg. */
    /* With UNIFORM or AGGREGATE: general lists are passed whole, as for prev and differ. */
    TAKES_LISTS = 8,
    TAKES_STORED = 16, /* Otherwise a VALUE_STORED argument is read into a table first. */
    PREFIX = 32,       /* A binary that is not written between its arguments. */
    SHADOWABLE = 64,   /* No keyword of q's, so a variable or column may have its name. */
    NILADIC = 128,     /* Reads as a variable, like .z.p. */
};

struct builtin {
    const char *name;
    /* One of these, or `unary` and `binary` both. Fewer arguments make a projection. */
    struct value *(*unary)(struct value *x);
    struct value *(*binary)(struct value *x, struct value *y);
    struct value *(*call)(const struct builtin *self, struct value **arguments, size_t count);
    uint8_t rank, rank_max; /* For `call`. A rank_max of 0 means `rank`. Rank 2 is infix. */
    unsigned flags;
    int code;           /* The owner's, for `call` and planners. */
    const char *source; /* Instead of C: a function in q, of `rank` arguments. */
    /* Optional: sees a direct call before its arguments are evaluated. NULL declines. */
    struct value *(*plan)(struct scope *scope, const struct node *call);
};

/* Each file of builtins has a table that ends with a NULL name, and a line in builtins.c. */
#define BUILTINS(table)                  \
    extern const struct builtin table[]; \
    const struct builtin table[]

/* NULL if there is none. */
struct value *builtin_named(const char *name);

/* May give a VALUE_STORED. */
struct value *evaluate(struct scope *scope, const struct node *node);
/* Calls a function, or indexes a list, dictionary or table. */
struct value *apply(struct value *function, struct value **arguments, size_t count);
struct value *apply1(struct value *function, struct value *x);
struct value *apply2(struct value *function, struct value *x, struct value *y);
/* By the builtin's name: call2("$", type, x). */
struct value *call1(const char *name, struct value *x);
struct value *call2(const char *name, struct value *x, struct value *y);

/* The scope of no lambda and no columns. evaluate() and apply() work only on the statement's own
 * thread, or in tasks run through this, in which assigning to a global is an error. */
struct scope *global_scope(void);
void evaluate_parallel(size_t count, void (*task)(void *context, size_t task, size_t lane),
                       void *context);

/* What a symbol atom names, as in `t; any other value is given back. May give a VALUE_STORED. */
struct value *resolve_table(struct value *table);
/* Raises the error for a column that is not among `names`, suggesting the nearest. */
_Noreturn void raise_unknown_column(symbol_id name, const struct value *names);

/* The statement's snapshot, or NULL without a database. A VALUE_STORED's `owner` holds it. */
struct snapshot *current_snapshot(void);
enum view current_view(void);
