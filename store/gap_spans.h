/* store/gap_spans.h - when, and from which tables, a plant's open gaps may have taken rows.
 * Made by tp/ledger/completeness.c, and never changed after. Threads: any. */
#pragma once

#include <glib.h>

#include "store/schema.h"
#include "store/symbols.h"

struct gap_span {
    int64_t from, to; /* Instants, inclusive. */
    int32_t first_date, last_date;
    uint64_t from_seq, to_seq;
    uint32_t run;
    symbol_id feed, reason;
    uint64_t tables[SCHEMA_TABLES_MAX / 64]; /* A bit for each of `table_names`. */
};

/* Counted by g_atomic_rc_box_acquire() and g_atomic_rc_box_release(). */
struct gap_spans {
    size_t count, table_count;
    symbol_id table_names[SCHEMA_TABLES_MAX];
    bool is_derived[SCHEMA_TABLES_MAX]; /* Its rows may depend on any time of their date. */
    struct gap_span spans[];            /* By last date. */
};
