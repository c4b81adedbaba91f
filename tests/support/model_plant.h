/* tests/support/model_plant.h - a whole plant in one thread, stepped by hand, beside a plain list
 * of the rows that it was given. The journal, shards, writer and tiers are the real ones. */
#pragma once

#include "store/disk/tiers.h"
#include "tp/feeder.h"
#include "tp/follower.h"
#include "tp/journal/journal.h"

#define MODEL_FIRST_DATE 9000
#define MODEL_SHARDS_MAX 3

enum { MODEL_TRADE, MODEL_BAR, MODEL_TABLES }; /* The second is keyed by sym and slot. */

struct model_row {
    int64_t id, time; /* The id rises with arrival. */
    uint64_t end;     /* Of its frame. */
    int32_t date, slot;
    uint8_t table, sym;
    bool late;
};

struct model_plant {
    const char *directory;
    GRand *random;
    GArray *rows;
    int64_t next_id, clock;
    uint64_t durable; /* The most that the journal has promised. */
    uint32_t shard_count;
    /* While it runs: */
    struct live live;
    struct journal *journal;
    const struct schema *_Atomic schema;
    struct feeder feeders[MODEL_SHARDS_MAX];
    _Atomic uint64_t release;
    struct storage *storage;
    struct follower follower;
    struct tiers *tiers;
};

void model_create(struct model_plant *plant, const char *directory, uint32_t seed);
void model_destroy(struct model_plant *plant);

/* Recovers, with any number of shards. Rows that were not durable may be gone afterwards. */
bool model_start(struct model_plant *plant, struct error *err);
/* As when every process is killed. */
void model_kill(struct model_plant *plant);

/* Journals a frame of rows on `dates` dates, `late_percent` of them late, and feeds the shards. */
void model_publish(struct model_plant *plant, size_t count, int dates, int late_percent);
bool model_flush(struct model_plant *plant, struct error *err);
bool model_write_down(struct model_plant *plant, struct error *err);
bool model_collect(struct model_plant *plant, struct error *err);

/* A pinned snapshot, and what it must hold. */
struct model_view {
    struct pin *pin;
    struct snapshot *snapshot;
    size_t row_count;
};
struct model_view model_look(struct model_plant *plant);
/* Compares every cell and the order with the list, and the slices with snapshot.h's promises. Then
 * ends the view. */
void model_check(struct model_plant *plant, struct model_view view);
