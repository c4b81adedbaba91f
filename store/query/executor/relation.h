/* store/query/executor/relation.h - a table that has not been read yet: a source, the filters that
 * its rows must pass, and named columns that are steps over the source's own.
 *
 * A plain select of a relation is another relation, which is how filters reach the indexes through
 * nested selects and into joins. What cannot be fused is left to the evaluator.
 *
 * Reading one goes: `date` chooses partitions, and `sym` and `time` narrow each slice (index.c);
 * the other filters run fused, a block at a time (program.h); the rows stay references, and are put
 * in order only if the answer depends on it (rows.h); and last the result's columns are read, or
 * folded (summary.h). Long work is cut into tasks, before each of which it can be cancelled. */
#pragma once

#include "store/query/evaluate.h"
#include "store/query/executor/scan.h"

/* The steps by which `corrected` puts rows in order. `date` may be NULL. */
struct time_order {
    const struct step *date, *symbol, *time;
    bool is_applied;
};

struct relation {
    struct scope scope; /* That of the query, and names to suggest; it has no columns. */
    struct source *source;
    struct program program;
    struct value *names;
    const struct step **steps; /* For each name. NULL for a source's column not yet asked for. */
    int64_t key_count;
    struct filter filter;
    struct rows *rows; /* NULL until the filter has been applied. */
    struct remembered *constants;
    struct clause *date_tests; /* For gap_watch.h, as the next is. */
    bool sees_all_dates, has_begun;
    bool wants_flags;          /* What is being compiled must give one boolean for each row. */
    struct time_order by_time; /* Zeroed for the table's own order. */
};

/* relation.c */

/* Of a table, keyed or stored, or its name. With `all_dates` false, a port's view applies. */
struct relation *relation_of_value(struct scope *scope, struct value *table, bool all_dates);
/* Of any expression that gives one. */
struct relation *relation_of(struct scope *scope, const struct node *node, bool all_dates);
/* The select's table, with its where clauses applied. */
struct relation *relation_of_select(struct scope *scope, const struct select *select,
                                    bool all_dates);
bool select_names_date(const struct select *select);

/* NULL if there is no such column. */
const struct step *relation_column(struct relation *relation, symbol_id name);
const struct step *const *relation_columns(struct relation *relation);
/* Replaces the columns, if all of these can be fused. */
bool relation_rename(struct relation *relation, const struct named_nodes *columns);

void relation_where(struct relation *relation, const struct node *clause);
/* The same for a step of booleans. */
void relation_require(struct relation *relation, const struct step *test);
/* A where clause's value as `count` booleans. Raises if it is anything else. */
struct value *as_flags(struct value *flags, int64_t count);
/* Given that value for the rows as they now stand. */
void relation_keep_flagged(struct relation *relation, struct value *flags);
/* Whether the only column that the node mentions is the partitions' own. */
bool is_of_partitions(struct relation *relation, const struct node *node);
/* A hint that rows in which the step is not among `values` are of no use. */
void relation_prefer(struct relation *relation, const struct step *step, struct value *values);
/* top.c: drops rows that cannot be among the `count` with the least keys, or the greatest. */
void relation_keep_extremes(struct relation *relation, const struct step *key, size_t count,
                            bool greatest);
/* Keeps `count` rows from `first`, or the last -count. */
void relation_limit(struct relation *relation, int64_t first, int64_t count);

/* Before its source is read: applies the session's view of symbols, and looks for gaps. */
void relation_begin(struct relation *relation);
/* Applies the filter. Positions stay the same until a stricter order is asked for. */
struct rows *relation_rows(struct relation *relation, enum order order);
struct value *relation_read(struct relation *relation, const struct step *step);
struct value *relation_table(struct relation *relation);

/* compile.c */

bool mentions_column(const struct relation *relation, const struct node *node);
bool has_assignment(const struct node *node);
/* Evaluates, once, a node that mentions no column. */
struct value *constant_of(struct relation *relation, const struct node *node);
/* NULL if the node cannot be fused. */
const struct step *compile(struct relation *relation, const struct node *node);
const struct step *step_among(struct program *program, const struct step *x, struct value *list);

/* columns.c */

/* What the rows must keep for the node to give the right value for each, or, if `aggregated`, the
 * right value for all of them together. */
enum order order_needed(struct relation *relation, const struct node *node, bool aggregated);
/* The node's value over the relation's rows, which the caller has put in that order. */
struct value *evaluate_over(struct relation *relation, const struct node *node);
/* A general list of its value for each group. */
struct value *evaluate_by(struct relation *relation, const struct node *node,
                          const struct members *members, size_t group_count);
/* The same where each group is some whole spans of the relation's rows: `members` lists spans. */
struct value *evaluate_by_spans(struct relation *relation, const struct node *node,
                                const struct members *members, size_t group_count);
/* A list with an item for each of `count` rows: an atom is repeated. */
struct value *as_column(struct value *value, int64_t count, symbol_id name);
/* The columns that the rows are grouped by, as a table. */
struct value *evaluate_keys(struct relation *relation, const struct named_nodes *by);

/* select.c and update.c */

struct value *select_from(struct relation *relation, const struct select *select);
struct value *update_run(struct scope *scope, const struct select *select);
/* The table with this column replaced, or else added. */
struct value *with_column(struct value *table, symbol_id name, struct value *column);
