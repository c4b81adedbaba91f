/* store/query/lists.h - making, joining and cutting lists, tables and dictionaries. */
#pragma once

#include "store/query/kernels.h"

static inline bool has_items(const struct value *v)
{
    return is_list(v) || v->type == VALUE_TABLE;
}

/* An atom or vector that can count or index: boolean, byte, short, int or long. */
static inline bool is_whole(const struct value *v)
{
    return v->type && item_type(v) <= TYPE_LONG && item_type(v) != TYPE_GUID;
}

/* These raise 'type, saying `what` it was for. A count is a whole atom that is not null. */
int64_t as_count(const struct value *v, const char *what);
struct value *as_longs(struct value *v, const char *what);
struct value *as_symbols(struct value *v, const char *what);

/* The length that the lists among these share, or -1 if all are atoms. Raises 'length. */
int64_t common_length(struct value *const *values, size_t count);

/* Gathers results into the list that q would make of them. collect() drains the pool of all that
 * was made since collector_start(). */
struct collector {
    struct value *holder;
    int64_t count, capacity;
    size_t mark;
};
struct collector collector_start(int64_t count);
void collect(struct collector *collector, struct value *item);
struct value *collector_finish(struct collector *collector);

/* A general list of `count` columns, made on several threads if they have many rows. The maker
 * may not evaluate or apply. */
typedef struct value *column_maker(void *context, int64_t column);
struct value *columns_made_by(int64_t count, int64_t rows, column_maker *make, void *context);

struct value *enlist(struct value *x);
struct value *as_list(struct value *x);         /* Enlists what has no items. */
struct value *as_general_list(struct value *x); /* Of a list or table. */
struct value *range(int64_t first, int64_t count);
/* What indexing past the end of a list or table gives. */
struct value *null_item(struct value *list);
/* Where each item of `items`, a list or table, first is in `list`; its count if nowhere. */
struct value *find_items(struct value *list, struct value *items);
/* list?x, which decides whether x is one item or many. */
struct value *find_any(struct value *list, struct value *x);
/* Applies `search`, ? or bin, to a table and one row or many, in any form that a key can take. */
struct value *search_rows(struct value *table, struct value *x, const char *search);

struct value *join(struct value *x, struct value *y);
struct value *join_all(struct value *const *parts, int64_t count);
struct value *raze(struct value *x);
/* x,:y for a variable's value, which grows in place when the variable alone holds it. */
struct value *append_to_variable(struct value *x, struct value *y);
/* The same items in a list that can be changed, and has room for `more`; and how to use that room.
 */
struct value *with_room(struct value *list, int64_t more);
void push_items(struct value *list, const struct value *more);
/* Whether `x` has one holder, and data of its own. */
bool is_private(const struct value *x);

struct value *take(int64_t n, struct value *x);
struct value *take_operator(struct value *x, struct value *y); /* # */
struct value *drop_operator(struct value *x, struct value *y); /* _ */
