/* store/disk/hdb_change.h - changing a date of a plant's history while others read it.
 *
 * The history has a version, which the manifest stores: 0 at first, and one more for each change.
 * A change builds the new date in ROOT.tickd/new, keeps hard links to the old one's files in
 * ROOT.tickd/old/DATE.VERSION, and swaps the date's directory in one rename. A reader of an earlier
 * version finds each file under `old`, so the change takes effect only when the manifest names it:
 *
 *     hdb_merge(version + 1)  ->  manifest: version + 1, parts dropped  ->  hdb_collect()
 *
 * After a crash, or any failure before the manifest is durable, hdb_recover() undoes the change.
 * The parts are still in the manifest, and the merge is simply run again.
 * One process at a time may call these: the writer. */
#pragma once

#include <jansson.h>

#include "store/snapshot.h"

struct hdb_settings {
    const char *root; /* DIR/hdb */
    /* Directories for par.txt, each with our files beside it in SEGMENT.tickd. Dates go to each in
     * turn, as .Q.par expects; or every date is split among them by its symbols' first letters. */
    const char *const *segments;
    size_t segment_count;
    bool split_by_symbol;
    int gzip_level; /* 0 for none. */
    int threads;    /* Below 2, all is done on the caller's, in a fixed order. */
};

/* Rows for one table. Those of an earlier partition arrived earlier. */
struct merge_input {
    struct partition *const *partitions; /* With columns as in the schema. */
    size_t partition_count;
    bool only_late; /* They add to an adopted database's rows of the date, not replace them. */
    /* Without partitions, either of these rewrites the table, if there is cause: */
    bool keeps_adopted;      /* An adopted database's rows of the date become the history's own. */
    struct slice *withdrawn; /* A row equal to this slice's only one is left out. */
};

struct merge_request {
    int32_t date;
    uint64_t version; /* The manifest's, plus one. */
    const struct schema *schema;
    const struct merge_input *inputs; /* One for each table of the schema. */
    bool follows_another;             /* Which has just put every table into every date. */
};

struct merge_report {
    uint64_t rows, bytes; /* Of the tables that were written. */
    size_t tables_without_parted;
};

/* Merges the rows with those that the date has, by symbol text, then time, then arrival. Keyed
 * tables keep the latest row of each key. All is durable on return. Several requests are one
 * change: their dates rise, and the first gives the version, the schema and `follows_another`. */
MUST_USE bool hdb_merge(const struct hdb_settings *settings, const struct merge_request *requests,
                        size_t count, struct merge_report *reports, struct error *err);

/* Undoes every change after `version` and removes scratch files. Call it at each start. */
MUST_USE bool hdb_recover(const char *root, uint64_t version, struct error *err);
/* Removes the files that only readers of versions before `oldest_pinned` could need. */
MUST_USE bool hdb_collect(const char *root, uint64_t oldest_pinned, struct error *err);

/* For the first manifest of a history that was moved here: the last version whose swap was
 * finished. */
MUST_USE bool hdb_last_version(const char *root, uint64_t *version, struct error *err);

/* For the status: an array of "YYYY.MM.DD/TABLE", those that were written without `p#`. */
json_t *hdb_without_parted(const char *root);

/* Checks every checksum of a date, or of all with NULL_INT, and its symbols against `sym`. Appends
 * a sentence to the array `problems` for each fault, and gives the number of files checked. */
size_t hdb_verify(const char *root, uint64_t version, int32_t date, json_t *problems);

/* Does what `tickctl hdb` asks of the writer: a change to one date, under the same protocol as a
 * merge, with `version` the manifest's plus one. */
MUST_USE bool hdb_maintain(const struct hdb_settings *settings, const json_t *request,
                           uint64_t version, struct error *err);
