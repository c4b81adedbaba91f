/* store/query/builtins.h - the index of builtins, and the names of what q has and we do not. */
#pragma once

#include "store/query/evaluate.h"

/* Both give NULL for other names. A keyword is an operator or a reserved word. */
struct value *keyword_named(symbol_id name);
struct value *shadowable_named(symbol_id name);

bool builtin_is_infix(const struct builtin *builtin);
size_t builtin_rank(const struct builtin *builtin);
/* The function that a builtin's `source` defines. */
struct value *builtin_definition(const struct builtin *builtin);
struct value *builtin_names(void); /* Symbols, of the words alone. */

/* Whether we have -n! */
bool is_internal_function(int64_t code);
/* Why q's word of this name is left out, or NULL if it is not such a word. */
const char *unsupported_reason(const char *name);
