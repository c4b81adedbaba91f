/* store/disk/date_swap.h - the steps that every change to a date shares; see hdb_change.h. */
#pragma once

#include "store/calendar.h"
#include "store/disk/catalog.h"
#include "store/disk/hdb_change.h"

/* One segment's share of a date: what it has now, and where its replacement is built. A replacement
 * that is never made removes the date from the segment. */
struct date_place {
    const struct segment *segment;
    char *data, *index;
    char *scratch, *new_data, *new_index;
};

struct date_swap {
    struct catalog *catalog;
    int32_t date;
    struct date_text name;
    uint64_t version;
    char *side, *scratch; /* The root's. */
    GArray *places;       /* At first, those that have the date. */
};

/* Brings par.txt up to date with the settings and `new_segment`, which may be NULL. Call
 * date_swap_end() whatever the outcome. The version may go on to change dates up to `last`. */
MUST_USE bool date_swap_begin(struct date_swap *swap, const struct hdb_settings *settings,
                              const char *new_segment, int32_t date, int32_t last, uint64_t version,
                              struct error *err);
/* Moves on to a later date. The catalog stays as it was read. */
MUST_USE bool date_swap_next(struct date_swap *swap, int32_t date, struct error *err);
/* Adds a segment of the catalog to the places, unless it is there. Gives its index. */
size_t date_swap_place(struct date_swap *swap, const char *segment_path);
MUST_USE bool date_swap_commit(struct date_swap *swap, struct error *err);
void date_swap_end(struct date_swap *swap);

static inline struct date_place *date_place_at(const struct date_swap *swap, size_t index)
{
    return &g_array_index(swap->places, struct date_place, index);
}

struct date_place date_place_new(const struct segment *segment, const char *name);
void date_place_clear(void *place);
/* Makes `new_data` and `new_index`, empty. */
MUST_USE bool date_place_prepare(const struct date_place *place, struct error *err);

typedef bool file_copier(const char *from, const char *to, void *context, struct error *err);
/* Gives `to` each file under `from` that it lacks, through `copier` or else as a hard link, and
 * syncs its directories. Does nothing if `from` is missing. */
MUST_USE bool tree_copy(const char *from, const char *to, file_copier *copier, void *context,
                        struct error *err);
MUST_USE bool file_link(const char *from, const char *to, struct error *err);
bool path_exists(const char *path);
