/* store/statement.h - what the code of a running query stands on: errors, limits and the pool.
 *
 * Errors. raise_error() does not return: it unwinds to the innermost protect() of this thread. So
 * a function that makes a value never gives NULL, and its callers check nothing. Hold no lock,
 * malloc'd block or open partition across a call that can raise; give it to the pool instead.
 *
 * The pool. Each thread has a stack of references, and every new value starts there. Whoever set a
 * mark drops all above it, as protect() does on an error and the evaluator does after each call.
 * Functions borrow their arguments and leave their results in the pool. A loop whose turns make
 * values drains to a mark each turn; what it has put in a list meanwhile lives on in that list. */
#pragma once

#include "base/error.h"

#define NO_OFFSET (-1)

struct value;

struct query_error {
    char name[256];  /* What q would signal, and what a trap sees: "type", or an unknown name. */
    char text[1024]; /* The name, then ": " and the cause. */
    int32_t offset;  /* Of the byte to put a caret under, or NO_OFFSET. */
    bool is_final;   /* Out of time, or cancelled: no trap may catch it. */
};

/* The limits of one statement, shared by the threads that work on it. Zero means no limit. */
struct statement {
    int64_t time_limit_ns;
    size_t memory_limit;
    const _Atomic bool *cancelled; /* May be NULL. */
    _Atomic int64_t memory_used;   /* Starts at what the session already holds. */
    _Atomic size_t symbol_bytes;
    int64_t deadline; /* This and the next are set by statement_run(). */
    uint32_t serial;
};

_Noreturn void raise_error(const char *name, const char *format, ...) PRINTF(2, 3);
_Noreturn void raise_again(const struct query_error *error);
/* For the layers that fill a struct error. */
_Noreturn void raise_failure(const char *name, const struct error *err);

/* False if `body` raised. Otherwise what it made stays in the pool. Outside any protect() there
 * are no limits, and an error, such as running out of memory, ends the process. */
MUST_USE bool protect(void (*body)(void *context), void *context, struct query_error *error);
/* The same, under the statement's limits. */
MUST_USE bool statement_run(struct statement *statement, void (*body)(void *context), void *context,
                            struct query_error *error);

/* Raises when time is up, the statement is cancelled or the stack is nearly full. It takes a few
 * nanoseconds: call it for each block of a long loop and each level of a recursion. */
void statement_check(void);

/* Only the last of those, for a recursion whose work checks the rest. */
void statement_check_stack(void);

/* threads_run() for tasks that make values or raise. They run under the caller's limits, the pool
 * is drained after each, and the error of the first task to fail is raised again here. */
void statement_parallel(size_t count, void (*task)(void *context, size_t task, size_t lane),
                        void *context);

size_t pool_mark(void);
void pool_drain(size_t mark);
/* Drains, but leaves `value` (which may be NULL) in the pool, and gives it. */
struct value *pool_keep(size_t mark, struct value *value);
/* Hands one reference of the caller's to the pool. */
struct value *pool_adopt(struct value *value);
/* Moves all above the mark into one value, which keeps them alive and is itself in the pool. */
struct value *pool_collect(size_t mark);

/* For value.c. Counts `bytes`, raising 'wsfull past the limit. The ticket is for the refund. */
uint32_t statement_charge(size_t bytes);
void statement_refund(uint32_t ticket, size_t bytes);
/* Symbols are never freed, so queries may make only so many, which leaves room for stored ones. */
void statement_charge_symbol(size_t length);
