/* store/disk/catalog.h - which partitions and tables a kdb+ root has, from its directories alone.
 */
#pragma once

#include "store/disk/change_alert.h"
#include "store/disk/hdb_tree.h"
#include "store/types.h"

/* Paths, each with the stamp that it had just before we looked at it. */
struct watch_list {
    GArray *entries;
    uint64_t trusted_epoch;
    bool is_unsettled; /* One changed so lately that another change might leave the same stamp. */
};
void watch_add(struct watch_list *list, const char *path);
bool watch_is_current(struct watch_list *list, struct change_alert *alert);
void watch_clear(struct watch_list *list);

/* One partition's directory in one segment. */
struct catalog_entry {
    int32_t value;
    uint32_t segment;
    char *name;
};

/* A date that tickd wrote, whose index remains but which no segment has. */
struct lost_date {
    int32_t date;
    char *why;
};

enum table_kind { TABLE_PARTITIONED = 1, TABLE_IN_ROOT };

struct catalog {
    char *root;
    uint64_t version;
    GPtrArray *segments;
    const char *partition_name; /* NULL if it has no partitions. */
    enum type partition_type;
    GArray *entries;        /* By value, then segment. */
    GArray *lost;           /* Of lost_date. */
    GHashTable *tables;     /* From name to table_kind. */
    char *away;             /* Why a segment could not be listed, or NULL. */
    bool is_split;          /* Some partition is in more than one segment. */
    bool keeps_dates_whole; /* Known of kdb+'s dates, although a segment may be away. */
};

/* A missing root is empty, unless `version` shows that it was written to. `watch` may be NULL. */
MUST_USE struct catalog *catalog_read(const char *root, uint64_t version, struct watch_list *watch,
                                      struct error *err);
/* For work on some dates, or on none with NULL_INT, which must not cost a look into every other. It
 * has the tables of those and the newest, and takes the other partitions by their names. */
MUST_USE struct catalog *catalog_read_around(const char *root, uint64_t version, int32_t first,
                                             int32_t last, struct error *err);
/* An adopted database, which counts as a segment that is away if its root is missing. */
MUST_USE struct catalog *catalog_read_adopted(const char *root, struct watch_list *watch,
                                              struct error *err);
/* Forgets the partitions outside a range of values. */
void catalog_narrow(struct catalog *catalog, int32_t first, int32_t last);
void catalog_free(struct catalog *catalog);
typedef struct catalog catalog_t; /* For g_autoptr(). */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(catalog_t, catalog_free)

static inline const struct catalog_entry *catalog_entry(const struct catalog *catalog, size_t index)
{
    return &g_array_index(catalog->entries, struct catalog_entry, index);
}

static inline const struct lost_date *catalog_lost(const struct catalog *catalog, size_t index)
{
    return &g_array_index(catalog->lost, struct lost_date, index);
}

/* 0 for no such table, or no catalog. */
static inline enum table_kind catalog_kind(const struct catalog *catalog, const char *name)
{
    return catalog ? GPOINTER_TO_INT(g_hash_table_lookup(catalog->tables, name)) : 0;
}

/* The entries of one partition, if any. Fails if it is lost, or if a segment that is away may have
 * some of it. */
MUST_USE bool catalog_find(const struct catalog *catalog, int32_t value, size_t *first,
                           size_t *count, struct error *err);
/* Appends the int32_t value of each partition, lost ones too, and of any that a segment that is
 * away could hold. */
void catalog_add_values(const struct catalog *catalog, GArray *values);
