/* store/disk/storage.h - every change to a plant's parts, manifest and history.
 *
 * Each change writes and syncs its files, and then takes effect by replacing the manifest. After a
 * failure or a crash it has either happened whole or not at all, and may be asked for again.
 * Threads: one for storage_write_down() and storage_adopt(), and one for storage_collect() and the
 * calls after storage_adopt(), so that a merge never holds up a writedown. Any may make the other
 * calls. */
#pragma once

#include "store/disk/hdb_change.h"
#include "store/disk/manifest.h"

struct storage;

/* Finishes or undoes what a crash interrupted. One process at a time. All of `history` is borrowed
 * but its root, which is DIR/hdb. */
MUST_USE struct storage *storage_open(const char *directory, struct hdb_settings history,
                                      struct error *err);
void storage_close(struct storage *storage);

/* The current one. End it with manifest_release(). */
struct manifest *storage_manifest(struct storage *storage);

/* Commits a change that needs no file of its own. */
typedef void manifest_edit(struct manifest *next, void *context);
MUST_USE bool storage_edit(struct storage *storage, manifest_edit *edit, void *context,
                           struct error *err);

/* Completes a manifest whose write failed. Until that succeeds, nothing else can change. */
MUST_USE bool storage_settle(struct storage *storage, struct error *err);

/* No reader needs the RDB's rows, or the journal, before this position. 0 if that is unknown. */
uint64_t storage_oldest_position(struct storage *storage);
/* Settles, and removes the files that no reader pins any more. */
MUST_USE bool storage_collect(struct storage *storage, struct error *err);

struct fresh_rows {
    uint32_t table;
    int32_t date;
    bool late;
    struct partition *rows;
};

struct writedown {
    uint64_t from, to;  /* The manifest's position, and a durable one. */
    const char *ledger; /* At `to`, as one line of JSON. */
    const struct fresh_rows *streams;
    size_t stream_count;
    GBytes *kept; /* The books and directories at `to`; NULL if they are as they were. */
};

MUST_USE bool storage_write_down(struct storage *storage, const struct schema *schema,
                                 const struct writedown *writedown, struct error *err);

/* Takes in the parts of a bulk load, as an array of {"hash", "name", "parts": [{"file", "table"}]}
 * with files in `folder`. Content whose hash is known is left out. */
MUST_USE bool storage_adopt(struct storage *storage, const struct schema *schema,
                            const char *folder, const json_t *contents, struct error *err);

/* Joins some neighbouring small parts into one of `rows_max` rows at most, if any are worth it. */
MUST_USE bool storage_compact(struct storage *storage, const struct schema *schema,
                              uint32_t rows_max, bool *joined, struct error *err);

/* Writes the same rows again in place of a part of the current manifest. */
MUST_USE bool storage_replace_part(struct storage *storage, const struct schema *schema,
                                   const struct part_entry *entry, struct partition *rows,
                                   struct error *err);

/* Until a change is whole, a reader lists its dates at each file that it opens. */
#define DATES_AT_ONCE 128

struct closed_dates {
    const int32_t *dates; /* Rising. */
    size_t count;
    struct merge_report *reports; /* One for each. */
    bool follow_another;          /* As in merge_request. */
};

/* Merges the dates' parts into the history, as one change. */
MUST_USE bool storage_close_dates(struct storage *storage, const struct schema *schema,
                                  struct closed_dates dates, struct error *err);

/* Copies a table's rows of these rising dates from the adopted database, where they come from it.
 */
MUST_USE bool storage_keep_adopted(struct storage *storage, const struct schema *schema,
                                   size_t table, const int32_t *dates, size_t count,
                                   struct error *err);

/* Takes out one loaded row that equals the only one of `row`, from a part or the history, and adds
 * `load_key` to the manifest's loads. Does nothing if that is there. */
MUST_USE bool storage_withdraw(struct storage *storage, const struct schema *schema, size_t table,
                               struct part *row, const char *load_key, struct error *err);

/* Runs hdb_maintain(). */
MUST_USE bool storage_maintain(struct storage *storage, const json_t *request, struct error *err);

/* While a backup holds this shared, the history stands still and no journal expires. Gives a
 * descriptor to close, or -1. `how` is as for flock(2). */
int storage_lock_history(const char *directory, int how, struct error *err);

struct disk_space {
    uint64_t free, total;
};
struct disk_space storage_space(const char *path);
