/* store/query/executor/corrected.h - `corrected trade`: the prints, with Daily TAQ's `corr` codes
 * and the table `correction` applied, and each symbol's rows in order of time.
 *
 * Corrections are few. They are resolved to the places of the rows that they name, and then become
 * one more filter and a look-up for each column that they change, so the indexes still serve. */
#pragma once

#include "store/query/executor/relation.h"

#define CORRECTED_TABLE "trade"
#define CORRECTION_TABLE "correction"
/* A correction counts if it is dated no more than this after its trade. */
#define CORRECTION_DAYS_MAX 31

/* Whether the first has the columns by which to correct the second, which may be NULL. */
bool can_correct(const struct table_def *corrections, const struct table_def *trades);
/* The where clause that leaves out what `corr` marks, for a table in which it is a number. */
struct node *corr_clause(void);

/* Whether the node calls `corrected`, which is no keyword, so a variable may have its name. */
bool is_corrected(struct scope *scope, const struct node *node);
/* Of the call's argument. It applies such leading clauses of `select`, which may be NULL, as spare
 * reading corrections, and counts them in `applied`. */
struct relation *relation_corrected(struct scope *scope, const struct node *call, bool all_dates,
                                    const struct select *select, size_t *applied);

/* Moves each symbol's rows, among their own positions, into order of time. */
struct rows *rows_by_time(struct relation *relation, struct rows *rows);

/* These symbols' stored trades that a correction of `since` or later has named, with at least their
 * `time` and `sym`. NULL for none. */
struct value *corrected_trades(struct value *trades, struct value *symbols, int64_t since);
