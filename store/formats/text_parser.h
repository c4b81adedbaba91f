/* store/formats/text_parser.h - what text_block.c, text_columns.c and text_times.c share.
 *
 * A few hundred lines are split, and then each column is parsed by a loop of its own while those
 * lines are still in the cache. A bad field only marks its row; rows are dropped afterwards. */
#pragma once

#include "store/formats/text_block.h"
#include "store/snapshot.h"

/* Up to 8 bytes are their own key, with their length. Longer text has 95 bits of a hash. */
struct symbol_key {
    uint64_t low;
    uint32_t high; /* 0 for none. */
};

struct cached_symbol {
    uint64_t low;
    uint32_t high;
    symbol_id id;
};

struct row_fault {
    const char *cause; /* NULL for a good row. */
    size_t field;
};

struct text_parser {
    const struct text_layout *layout;
    struct split split;
    struct text_block *block;
    int32_t *dates; /* Of the rows being parsed. */
    bool any_fault;
    struct row_fault faults[SPLIT_ROWS];
    struct trading_day day;   /* The last one looked up. */
    bool times_are_local;     /* Bare times are times of day on the plant's own calendar. */
    struct trading_day *days; /* By date. Made only for a file that has many. */
    size_t day_changes;
    struct cached_symbol *symbols; /* An open hash table, which grows. */
    unsigned symbol_bits;
    size_t symbol_count;
};

/* A row keeps the fault that is furthest left. */
static inline void fault(struct text_parser *p, size_t row, size_t field, const char *cause)
{
    if (LIKELY(!cause))
        return;
    if (!p->faults[row].cause || (*p->faults[row].cause && field < p->faults[row].field))
        p->faults[row] = (struct row_fault){cause, field};
    p->any_fault = true;
}

/* The compiler cannot know that storing a value leaves the split alone, so this copies from it. */
#define FOR_EACH_FIELD(p, field, row, text)                                              \
    const int32_t *mark = (p)->split.marks + (field);                                    \
    const char *base = (p)->split.text;                                                  \
    struct text text;                                                                    \
    for (size_t row = 0, rows = (p)->split.rows, stride = (p)->split.stride;             \
         row < rows && (text = (struct text){base + mark[0] + 1, base + mark[1]}, true); \
         row++, mark += stride)

static inline size_t text_column_width(const struct column_def *def)
{
    return def->is_list ? sizeof(struct list_cell) : type_width(def->type);
}

/* Each of these parses the rows of the current split. The dates come first, then `time`. */
void parse_row_dates(struct text_parser *p);
void parse_column(struct text_parser *p, size_t index);
/* A timestamp or timespan. */
void parse_time_column(struct text_parser *p, size_t index, int64_t *values);
/* One of a list. Gives the cause of a failure. */
const char *parse_time_item(struct text_parser *p, struct text text, enum type type, size_t row,
                            void *value);

void parser_begin_symbols(struct text_parser *p);
void parser_begin_times(struct text_parser *p);
