/* store/rdb/view.h - the RDB's rows between two journal positions, as partitions.
 * Threads: any number may share a view. */
#pragma once

#include "store/rdb/rdb.h"
#include "store/snapshot.h"

/* One process's knowledge of an RDB: its shards' symbols. Borrows the RDB. */
struct rdb_view;

struct rdb_view *rdb_view_new(const struct rdb *rdb);
void rdb_view_free(struct rdb_view *view);

/* A table's rows of one date and lateness: INDEX_LINKED slices, placed from 0 in journal order.
 * Never empty. Its release() does nothing; the whole of `rdb_rows` ends at once. */
struct rdb_stream {
    int32_t date;
    bool late;
    struct partition partition;
};

struct rdb_rows {
    size_t stream_count;
    struct rdb_stream *streams; /* By date, with the late ones second. */
};

/* The rows of the frames at positions from <= p < to. `to` is at most rdb_position(), and the
 * caller sees to it that the shards' `release` stays at or below `from` until rdb_rows_free().
 * `def` is table number `table` of a schema at least as new as those rows, and is borrowed. */
MUST_USE struct rdb_rows *rdb_view_rows(struct rdb_view *view, size_t table,
                                        const struct table_def *def, uint64_t from, uint64_t to,
                                        struct error *err);
void rdb_rows_free(struct rdb_rows *rows);
