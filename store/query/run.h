/* store/query/run.h - the state of a session and of its running statement. For the evaluator and
 * the few builtins that deal in names. */
#pragma once

#include <glib.h>
#include <pthread.h>

#include "store/query/evaluate.h"
#include "store/query/lookups.h"

#define CALL_DEPTH_MAX 2000
#define VARIABLES_MAX 100000

struct variable {
    struct value *value;
    size_t size;     /* As of the end of the last statement. */
    bool is_changed; /* Since then. */
};

struct session {
    struct session_options options;
    GHashTable *variables; /* From symbol_id to struct variable. */
    size_t variables_size;
    bool any_changed;
    symbol_id context;     /* Set by \d. */
    _Atomic uint64_t seed; /* Of the random numbers. */
    _Atomic bool cancelled;
    struct gap_watch *gaps_now, *gaps_before; /* Of this statement and the last. May be NULL. */
    bool has_asked_gaps;
};

struct frame {
    struct value *function; /* NULL outside any lambda. */
    struct value *locals;   /* A list, in which `elided` means unset. */
    const void *task;       /* The only one that may assign to them. */
    struct value *returned;
    bool shows_offsets; /* Its nodes' offsets count in the statement's own text. */
};

struct run {
    struct session *session;
    GHashTable *library;  /* From symbol_id to struct variable. May be NULL. */
    uint64_t origin;      /* Of the statement's text. */
    pthread_mutex_t lock; /* Over the next two. */
    struct snapshot *snapshot;
    struct value *snapshot_hold;
    struct frame frame; /* For text that is not the statement's own. */
    struct scope scope;
    struct lookups lookups;
};

/* This thread's part in the statement. A trap puts it back as it was. */
extern _Thread_local struct evaluation {
    struct run *run;
    const void *task; /* Tells one parallel task from another. NULL outside any. */
    int depth;        /* Of lambdas. */
    int32_t offset;   /* Of the last call or name in the statement's own text. */
    struct day *day;  /* Stands in for the current day: see days.h. May be NULL. */
} evaluation;

GHashTable *variables_new(void);
/* The library's variables, to end with g_hash_table_unref(). */
GHashTable *library_variables(struct library *library);

/* A variable of the session or the library, a stored table, a namespace or a builtin. Looks in
 * `context` first. NULL if there is none. */
struct value *global_find(symbol_id name, symbol_id context);
struct value *global_get(symbol_id name); /* Raises if there is none. */
/* The name in full, were it assigned to in `context`. */
symbol_id qualified_name(symbol_id name, symbol_id context);
void global_set(symbol_id name, struct value *value);
/* The value of a variable that is about to change, or NULL. Refuses a stored table. */
struct value *global_to_change(symbol_id name);
/* delete a,b from `. */
void globals_delete(symbol_id space, const struct value *names);
/* Raises 'noupdate in a parallel task. */
void need_own_thread(const char *what);
/* Symbols: all that global_find() can find. */
struct value *global_names(void);
_Noreturn void raise_unknown_name(const struct scope *scope, symbol_id name);

/* Symbols: the stored tables that the session may read. */
struct value *stored_names(void);
/* A dictionary of them, detached. */
struct value *stored_by_name(void);
/* Every partition of the tables that are partitioned by `column`, or by anything if it is NULL.
 * NULL if there is no such table. */
struct value *stored_partitions(const char *column);
/* A stored table lasts only for its statement. Detached, it is a name that can be kept. Both
 * give any other value back. */
struct value *stored_detach(struct value *value);
struct value *stored_attach(struct value *value);
/* Reads a stored table into memory. Gives any other value back. */
struct value *loaded(struct value *value);

struct value *call_lambda(struct value *function, struct value **arguments, size_t count);
/* select_run(), with the name that `from` may give looked up, and changed by update or delete. */
struct value *run_select(struct scope *scope, const struct select *select);
/* A function that came over IPC is only text or a name. Gives any other value back. */
struct value *function_bind(struct value *function);
/* The fewest arguments that it can be called with. 1 for data. */
size_t function_rank(struct value *function);
struct value *projection_new(struct value *function, struct value **arguments, size_t count);
struct value *apply_iterated(struct value *function, struct value **arguments, size_t count);
/* f . arguments, or else the handler of the error's name. */
struct value *apply_trapped(struct value *function, struct value **arguments, size_t count,
                            struct value *handler);
/* ?[t;c;b;a] and ![t;c;b;a] */
struct value *functional_select(struct value **arguments, size_t count);
struct value *functional_update(struct value **arguments);
