/* store/query/comparisons.h - comparisons that could never hold. They are errors, since an empty
 * answer would look like a true one. */
#pragma once

#include "store/query/tree.h"

struct relation;

/* For an operator's two simple arguments. */
void refuse_symbols_with_text(const struct value *x, const struct value *y);

/* Before x is searched for y, where one is simple and the other a general list. A y of numbers of
 * several types becomes a vector; in x they stay distinct. Strings are an error unless the simple
 * one is text too. */
void prepare_search(struct value **x, struct value **y);

/* Of a where clause that tests a column against a constant or a variable. */
void check_clause(struct relation *relation, const struct node *clause);
