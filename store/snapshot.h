/* store/snapshot.h - every stored table at one journal position, as a query sees it.
 *
 *     snapshot -> stored_table -> partition (a date) -> slice -> column
 *
 * A slice is what one tier keeps together: a chunk of the RDB, an intraday part, a partition of the
 * HDB. Nothing is opened until it is asked for, so a query pays only for what it reads.
 *
 * Order. Each row has a place, 0 to rows - 1, in its partition, and a table's order is by
 * partition, then place. Shards and parts sorted by symbol interleave; slice_ops.places undoes
 * that. Within one slice, the rows of one symbol always have rising places.
 *
 * Lifetime. All that is reached from a partition is borrowed until its release(), which comes
 * before the snapshot's. Threads: any number may read one snapshot at once. */
#pragma once

#include "base/error.h"
#include "store/calendar.h"
#include "store/schema.h"
#include "store/symbols.h"

/* One row of a list column. */
struct list_cell {
    uint64_t offset; /* In bytes from column.items. The items need not be aligned. */
    uint32_t count;
    int8_t type; /* Negative for an atom, which only a foreign database holds. */
};

enum column_form {
    FORM_ABSENT,  /* The slice is older than the column: all nulls, or empty lists. */
    FORM_PLAIN,   /* `data` has a value for each row. Never symbols. */
    FORM_CODES32, /* Symbols, as uint32_t codes of `domain`. */
    FORM_CODES64, /* Symbols, as int64_t codes. In both forms every code is below domain->count. */
    FORM_LISTS,   /* `data` has a list_cell for each row. Symbols in a list are uint32_t codes. */
};

struct column {
    enum column_form form;
    const void *data;
    const uint8_t *items;
    const struct domain *domain;
    bool is_mapped; /* `data` is a file's unchanged pages, so a long scan may MADV_DONTNEED them. */
    bool is_whole;  /* Every row is readable, whichever were asked for. False where unknown. */
};

/* The rows of one symbol in a parted slice. */
struct symbol_run {
    symbol_id symbol;
    uint32_t first, count;
};

struct slice;

struct slice_ops {
    /* `index` is the column's place in the table's definition. Cheap after the first call. */
    bool (*column)(struct slice *slice, size_t index, struct column *out, struct error *err);
    /* May be NULL. Like column(), but only rows `first` to `first + count - 1` become readable,
     * which spares checking every code and expanding every compressed block. */
    bool (*column_rows)(struct slice *slice, size_t index, uint32_t first, uint32_t count,
                        struct column *out, struct error *err);
    /* INDEX_PARTED: every run, in row order. */
    bool (*runs)(struct slice *slice, const struct symbol_run **runs, size_t *count,
                 struct error *err);
    /* INDEX_PARTED: the run of one symbol, whose count is 0 if it has none. */
    bool (*run)(struct slice *slice, symbol_id symbol, struct symbol_run *run, struct error *err);
    /* INDEX_LINKED: writes up to `limit` of a symbol's rows, the last first. Returns how many. */
    size_t (*rows_backwards)(struct slice *slice, symbol_id symbol, uint32_t *rows, size_t limit);
    /* The places of rows `first + rows[i]`, or of `first + i` when `rows` is NULL. */
    bool (*places)(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                   int64_t *places, struct error *err);
    /* May be NULL. Compares all of a column, or CHECK_PLACES, with its checksum. Cheap once that
     * has succeeded. */
    bool (*check)(struct slice *slice, size_t index, struct error *err);
};
#define CHECK_PLACES SIZE_MAX

enum slice_index { INDEX_NONE, INDEX_LINKED, INDEX_PARTED };
enum tier { TIER_RDB, TIER_PARTS, TIER_HDB };

struct slice {
    const struct slice_ops *ops;
    uint32_t rows;
    enum tier tier;
    enum slice_index index; /* On the column named `sym`. */
    int shard;              /* -1 when it is no one shard's. */
    /* No `time` lies outside these, in the column's own unit; a null counts as INT64_MIN.
     * They are INT64_MIN and INT64_MAX where nothing is known. */
    int64_t time_min, time_max;
    int64_t place_min, place_max; /* Likewise, for places. */
    bool places_rise;             /* With the row number, across symbols too. */
    bool times_rise_by_symbol;    /* False where unknown. */
};

struct partition {
    int64_t rows;
    size_t slice_count;
    struct slice **slices;
    bool in_order; /* The slices, end to end, are already in the table's order. */
    void (*release)(struct partition *partition);
};

struct stored_table {
    const struct table_def *def; /* Without the virtual column. */
    /* The virtual first column: "date", or a foreign database's "month", "year" or "int".
     * NULL for a flat or splayed table, which has one partition. */
    const char *partition_name;
    enum type partition_type;
    size_t partition_count;
    const int32_t *partition_values; /* Rising. */
    struct partition *(*open)(struct stored_table *table, size_t index, struct error *err);
    /* May be NULL. The same in order of arrival, with the rows that a key has replaced. */
    struct partition *(*open_versions)(struct stored_table *table, size_t index, struct error *err);
};

struct snapshot {
    uint64_t position;               /* 0 for a plain kdb+ database. */
    int32_t current_date;            /* NULL_INT for one. */
    const struct calendar *calendar; /* NULL for one. */
    size_t table_count;
    const char *const *table_names; /* Sorted. */
    /* Fails, naming the file, only for a table that cannot be read. */
    struct stored_table *(*table)(struct snapshot *snapshot, size_t index, struct error *err);
    void (*release)(struct snapshot *snapshot);
    /* NULL except for a plant. Gives a reference, as in store/gap_spans.h. */
    struct gap_spans *(*gap_spans)(struct snapshot *snapshot, struct error *err);
};

/* Where snapshots come from: a plant, running or not, or a plain kdb+ database. It keeps mappings
 * and domains from one snapshot to the next. Threads: any. Close it after its last snapshot. */
struct database {
    struct snapshot *(*snapshot)(struct database *database, struct error *err);
    void (*close)(struct database *database);
    /* May be NULL. The newest live row's instant if the plant follows that clock, else NULL_LONG.
     */
    int64_t (*feed_time)(struct database *database);
};
