/* store/rdb/rdb.h - the real-time database: shards of columnar chunks in a fixed pool.
 *
 * It is two regions. The pool is the chunks, split evenly between the shards. The index is this
 * header, a directory entry for each chunk and a symbol dictionary for each shard. Each shard has
 * one writer (rdb/shard.h) and any number of readers (rdb/view.h), which take no lock: a row never
 * changes once it is counted. The RDB is never stored; each start rebuilds it from the journal. */
#pragma once

#include <stdatomic.h>

#include "base/region.h"
#include "store/rdb/meter.h"
#include "store/rows.h"

#define RDB_SHARDS_MAX 64
#define RDB_CHUNK_SIZE HUGEPAGE_SIZE
#define RDB_SYMBOLS_MAX (UINT32_C(1) << 22) /* In one shard. */
#define RDB_SYMBOL_TEXT_MAX (128 * MIB)
#define RDB_POSITION_UNIT 64 /* Every frame's position is a multiple. */

enum rdb_stall { STALL_NONE, STALL_POOL, STALL_SYMBOLS };

struct rdb_shard_state {
    /* Every row of every frame before this is in the chunks. Edge APPLIED. */
    alignas(CACHE_LINE) _Atomic uint64_t position;
    _Atomic uint64_t rows; /* Ever added. */
    alignas(CACHE_LINE) _Atomic uint32_t stall;
    _Atomic uint32_t chunks_used;
    _Atomic uint32_t chunks_touched; /* None at or past this was ever used. */
    _Atomic int64_t
        delay_ns; /* From the arrival of the last rows metered until they were visible. */
    struct meter meters[SCHEMA_TABLES_MAX];
};

struct rdb_header {
    uint32_t layout; /* Changes with any structure here; a reader of another build is refused. */
    uint32_t shard_count, chunks_per_shard;
    _Atomic uint64_t start;          /* The position that the shards began at; 0 until they have. */
    _Atomic uint32_t schema_version; /* No row is of a later one. */
    int64_t metered_since; /* Rows that arrived before this, as loaded ones did, are not. */
    struct rdb_shard_state shards[RDB_SHARDS_MAX];
};

/* A stream is the rows of one table, date and lateness. A chunk holds one shard's share of a
 * stretch of one stream. A row's ordinal counts the stream's rows before it in all shards. */
struct rdb_chunk {
    /* Of the first row's frame; 0 while free. Stored last, and never the same twice. Edge OPENED.
     */
    alignas(CACHE_LINE) _Atomic uint64_t first_position;
    _Atomic uint64_t last_position;
    _Atomic int64_t time_min, time_max;
    uint64_t first_ordinal;
    _Atomic uint32_t rows; /* Edge ROWS. */
    int32_t date;
    uint16_t table, column_count;
    bool late;
    _Atomic bool times_fall; /* Somewhere, within one symbol. */
};

/* Code 0 is the empty symbol. */
struct rdb_dictionary {
    _Atomic uint32_t count; /* Edge SYMBOLS. */
    uint32_t ends[RDB_SYMBOLS_MAX];
    char text[RDB_SYMBOL_TEXT_MAX];
};

struct rdb {
    struct region index, pool;
};

/* Makes the index for `rdb->pool`, which the caller made. */
MUST_USE bool rdb_format(struct rdb *rdb, uint32_t shard_count, struct error *err);
/* Maps another process's RDB read-only. Takes both descriptors. */
MUST_USE bool rdb_attach(struct rdb *rdb, int index_fd, int pool_fd, struct error *err);
void rdb_close(struct rdb *rdb);

/* The position that every shard has reached. */
uint64_t rdb_position(const struct rdb *rdb);
/* The first reason why a shard cannot go on, if any. */
enum rdb_stall rdb_stalled(const struct rdb *rdb);
/* The fullest shard's share of its chunks, from 0 to 1. */
double rdb_pressure(const struct rdb *rdb);

static inline struct rdb_header *rdb_header(const struct rdb *rdb)
{
    return rdb->index.base;
}

static inline struct rdb_dictionary *rdb_dictionary(const struct rdb *rdb, size_t shard)
{
    return (struct rdb_dictionary *)(rdb_header(rdb) + 1) + shard;
}

struct rdb_chunk *rdb_chunks(const struct rdb *rdb, size_t shard);

static inline uint8_t *rdb_chunk_memory(const struct rdb *rdb, size_t shard, size_t chunk)
{
    return (uint8_t *)rdb->pool.base +
           (shard * rdb_header(rdb)->chunks_per_shard + chunk) * RDB_CHUNK_SIZE;
}
