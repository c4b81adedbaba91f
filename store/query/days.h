/* store/query/days.h - how a condition on `date` reaches into a select's `from` on a port whose
 * view is the current day.
 *
 * Code that does not name `date` was written for an RDB: its joins go by time of day, and its
 * totals are one day's. So it is run for each date that the select can want, as if that were the
 * current day, and the results are put end to end. */
#pragma once

#include "store/query/evaluate.h"

/* The date that a stored table shows where `date` is not named. NULL_INT on a kdb+ database. */
int32_t current_day(void);

/* The scope for a select's `from`, which carries its conditions on `date` to evaluate_by_day(). */
struct scope *scope_of_dates(struct scope *scope, const struct select *select);
/* Evaluates it just once if there are none, or if it reads no stored table's current day, or gives
 * no `date` column. */
struct value *evaluate_by_day(struct scope *scope, const struct node *from);
/* Whether there are such conditions, and the table has no `date` for them. */
bool wants_dates_beyond(const struct scope *scope, struct value *table);

/* NULL if there are such conditions, and it reads a stored table's current day. */
struct value *evaluate_if_dateless(struct scope *scope, const struct node *node);

struct relation;
/* relation_where(). Beside a condition on `date`, a select within the clause sees each row's date
 * as the current day. `scope` is from scope_of_dates(). */
void where_by_day(struct relation *relation, const struct scope *scope, const struct select *select,
                  const struct node *clause);

/* In aj or wj on `names`, a left row with a date meets only that date of a bare stored table, since
 * times of day start again each day. Gives the left's distinct dates, or NULL for any other join.
 */
struct value *dates_to_join_on(struct value *left, const struct node *right,
                               const struct value *names);
