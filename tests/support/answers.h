/* tests/support/answers.h - queries to a session, and the files of them in tests/language/. */
#pragma once

#include "store/query/query.h"
#include "tests/support/support.h"

extern struct query_error last_error;

/* With 64 MB of memory unless the options say otherwise. */
struct session *session_with(struct session_options options);
/* As session_evaluate(), with the error in `last_error`. */
struct value *result_of(struct session *session, const char *text);
/* Releases a result and gives it as q text, or for NULL a quote and the last error. */
char *describe(struct value *result);
char *ask(struct session *session, const char *text);

char **lines_of(const char *name); /* End with g_strfreev(). */
/* Runs a file, in which a line is a statement or QUERY ==> ANSWER, and frees the session. An answer
 * that starts with a quote is an error: its name, then perhaps a part of its text. */
void check_answers(const char *name, struct session *session);
