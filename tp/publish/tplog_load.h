/* tp/publish/tplog_load.h - a tickerplant's log into a running plant.
 *
 * Each table's rows in a log are a run of the ledger, known by its first message and marked with a
 * hash of all so far. So a log that has grown, or whose load broke off, adds only the rest. Any
 * other log of a date that has rows is compared with those. */
#pragma once

#include "store/overlap.h"
#include "tp/link.h"

struct tplog_options {
    int32_t date;      /* Of bare times. NULL_INT: the one in the file's name. */
    const char *table; /* NULL for all. */
    void (*progress)(double share);
    enum equal_rows equal_rows;
};

struct tplog_report {
    struct tally tally;
    struct error cut;     /* Where the file broke off, or "". */
    struct error refusal; /* The first batch that was rejected, or "". */
};

/* Reads the file more than once, and stores nothing unless it fits the schema. Returns when the
 * rows are durable. `link` is a load's. */
MUST_USE bool tplog_load(struct link *link, const char *path, const struct tplog_options *options,
                         struct tplog_report *report, struct error *err);
