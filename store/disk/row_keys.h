/* store/disk/row_keys.h - which of two rows came first, and which rows a later one has replaced. */
#pragma once

#include "store/disk/spill.h"
#include "store/snapshot.h"

struct arrival {
    size_t partition;
    struct slice *slice;
    uint32_t row;
};

/* Sets `failed` if a row's place cannot be read. */
bool arrived_before(struct arrival a, struct arrival b, bool *failed, struct error *err);

/* Gives `replaced` a byte for each row of the partitions' slices, end to end: 1 if a row that
 * arrived later has the same key, or if its `rev` is negative, which withdraws the key. */
MUST_USE bool rows_mark_replaced(const struct table_def *table, struct partition *const *partitions,
                                 size_t partition_count, struct spill *replaced, struct error *err);

enum { ROW_REPLACED = 1, ROW_SUSPECT };
/* The same where `replaced` has its bytes already, and only the `suspect_count` rows that are
 * ROW_SUSPECT can share a key or be withdrawn. Those of them that stay are left so. */
MUST_USE bool rows_mark_suspects(const struct table_def *table, struct partition *partition,
                                 struct spill *replaced, size_t suspect_count, struct error *err);
