/* tp/subscribe/day_log.h - the current date as a tickerplant log, made from the journal for whoever
 * asks.
 *
 * It is DIR/tplog/symYYYY.MM.DD, and each call adds what is new. r.q saves its days in the log's
 * path less the date, so the directory DIR/tplog/sym is made too, and is never touched again.
 * One shard's log is likewise in DIR/tplog/shardN.
 * Threads and processes: any. */
#pragma once

#include "store/rdb/shard.h"
#include "tp/link.h"

struct day_log {
    int32_t date;
    uint64_t messages;
    uint64_t position; /* The log has the date's rows before this, and no others. */
};

/* End it with g_free(). */
char *day_log_path(const struct plant *plant, struct shard_choice shard, int32_t date);

MUST_USE bool day_log_extend(struct link *link, struct shard_choice shard, struct day_log *log,
                             struct error *err);
