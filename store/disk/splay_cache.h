/* store/disk/splay_cache.h - keeps tables' mappings from one snapshot to the next, within bounds,
 * and joins a date's segments into a partition. Threads: any. */
#pragma once

#include "store/disk/catalog.h"
#include "store/disk/splay.h"

struct splay_cache;

/* `scratch_directory` is as in struct splay_place. */
struct splay_cache *splay_cache_new(const char *scratch_directory);
void splay_cache_free(struct splay_cache *cache);
/* A table is compared with its files again when this one's epoch has moved on. */
struct change_alert *splay_cache_alert(struct splay_cache *cache);
/* Starts afresh if a domain file has changed. */
void splay_cache_check_domains(struct splay_cache *cache);

/* The epochs of change_alert.h in which files need no looking at. */
struct trust {
    _Atomic uint64_t epoch, slow_epoch;
};

/* A table of one date, with a slice for each segment that has rows of it. */
struct splay_partition {
    struct partition partition;
    struct splay_cache *cache;
    _Atomic uint32_t users; /* A shelf is one. */
    _Atomic bool yields_to_capture, is_recent;
    struct trust trust;
    size_t splay_count; /* Those with no rows too. */
    struct splay_slice *splays;
    struct cached_splay **held;
    struct splay_shelf *shelf; /* This and the next are the cache's, while it is on one. */
    GList shelved_link;
};

/* Keeps a partition from one query to the next. Zeroed, it is empty. */
struct splay_shelf {
    GMutex lock;
    struct splay_partition *partition;
};
/* Before its memory, or the `def` that it was filled with, goes. */
void splay_shelves_clear(struct splay_cache *cache, struct splay_shelf *shelves, size_t count);

/* The table `def->name`, in the partition `value` unless it is in the root. Borrows `def`. */
MUST_USE struct splay_partition *splay_partition_open(struct splay_cache *cache,
                                                      const struct catalog *catalog,
                                                      const struct table_def *def, int32_t value,
                                                      struct error *err);
/* The same, shared with all who name this shelf, which they do with the same arguments. */
MUST_USE struct splay_partition *splay_partition_share(struct splay_cache *cache,
                                                       struct splay_shelf *shelf,
                                                       const struct catalog *catalog,
                                                       const struct table_def *def, int32_t value,
                                                       struct error *err);
/* Accepts NULL. */
void splay_partition_close(struct splay_partition *partition);
/* Adds the stored columns that `def` lacks, resizing its array with GLib. Their names last for the
 * life of the process. One whose file cannot be read becomes a list of TYPE_ANY. */
void splay_partition_add_columns(struct splay_partition *partition, struct table_def *def);
