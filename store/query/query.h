/* store/query/query.h - q, as the programs use it: a session evaluates statements on a database.
 *
 * Each statement takes one snapshot, and only if it names a stored table. Threads: a session
 * belongs to one thread at a time, not always the same one, with a stack of 8 MB; only
 * session_cancel() may come from elsewhere. A library may serve any number of sessions at once. */
#pragma once

#include "store/snapshot.h"
#include "store/value.h"

#define QUERY_TEXT_MAX (16 * MIB)

/* What a select sees when it does not name `date`. */
enum view { VIEW_HISTORY, VIEW_CURRENT_DAY };

/* Users' own functions, and the constants beside them. */
struct library;
struct session;

/* A function of the program's own that queries can call, such as .u.sub. It runs inside the
 * statement, so it may raise and its values are in the pool. A call with `[]` passes `::`. */
struct host_function {
    const char *name;
    size_t rank;
    struct value *(*call)(void *host, struct value **arguments);
};
#define HOST_VARIABLE SIZE_MAX /* As a rank: naming it calls it. */

/* All that it points to outlives the session. */
struct session_options {
    struct database *database; /* NULL for none. */
    enum view view;
    int64_t time_limit_ns;   /* Of one statement; 0 for none. */
    size_t memory_limit;     /* Of one statement plus the session's variables; 0 for half of RAM. */
    struct library *library; /* May be NULL. */
    const char *user;        /* For .z.u; may be NULL. */
    const struct host_function *functions;
    size_t function_count;
    /* NULL allows every stored table. One that is not allowed is not listed either. */
    bool (*may_read)(void *host, const char *table);
    /* NULL for all. Stored tables show only the rows of these. Any thread may call it. */
    bool (*sees_symbol)(void *host, const char *symbol);
    /* NULL for none. What `handle message` does, as in neg[.z.w] x. It may raise. */
    void (*write_to_handle)(void *host, int64_t handle, struct value *message);
    void *host;
};

struct session *session_new(const struct session_options *options);
void session_free(struct session *session);

/* The next two give a reference to end with value_release(), or NULL and an error. The result may
 * borrow from the snapshot and pin it: encode or print it, then release it at once. An assignment,
 * or text that ends in `;`, gives &generic_null. `text` may be a script of many lines. */
MUST_USE struct value *session_evaluate(struct session *session, const char *text, size_t length,
                                        struct query_error *error);
/* What a kdb+ client sends: a string, a name, or a list of a function (its text, its name or
 * itself) and its arguments. */
MUST_USE struct value *session_call(struct session *session, struct value *message,
                                    struct query_error *error);

/* The open gaps that the last statement's reading can touch, as a table in the pool. */
struct value *session_gaps(const struct session *session);
/* What a client sends to ask for that. */
#define GAPS_INQUIRY ".gw.gaps[]"
/* A sentence on such a table, to end with g_free(). NULL if it is empty or is anything else. */
char *gaps_warning(const struct value *gaps);

/* Runs C as a statement of the session's, so that it may evaluate and take the snapshot. */
MUST_USE bool session_run(struct session *session, void (*body)(void *context), void *context,
                          struct query_error *error);

/* For a host function: evaluates text within the running statement. The result is in the pool. */
struct value *query_value(const char *text);
/* Likewise: the stored table of that name, or NULL. */
struct value *query_stored(const char *name);

/* Sets a variable, retaining `value`, which borrows from no snapshot. */
void session_set(struct session *session, const char *name, struct value *value);

/* Stops the running statement; the next one starts afresh. Safe in a signal handler. */
void session_cancel(struct session *session);

/* Builtins, variables, tables and their columns, sorted, for completion. End with g_strfreev(). */
char **session_names(struct session *session);

/* Whether the text stops inside a bracket or a string, so that a prompt should read on. */
bool query_is_unfinished(const char *text, size_t length);

struct library *library_new(void);
void library_free(struct library *library); /* After its sessions. */
/* Runs the files, with no database, and replaces all that the library held with what they define.
 * Running statements finish with the old. On an error, which names file and line, nothing changes.
 */
MUST_USE bool library_load(struct library *library, const char *const *paths, size_t count,
                           struct error *err);

/* Reports each thing in a script that would not run here, without running it, and counts them. */
size_t query_check(const char *text, size_t length,
                   void (*report)(void *context, int line, const char *message), void *context);
