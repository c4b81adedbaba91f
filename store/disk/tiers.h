/* store/disk/tiers.h - one snapshot over a plant's history, parts and RDB.
 *
 * Pin first, and only then choose the RDB's position and the schema: they must be no older than
 * the manifest. Mappings are kept from one snapshot to the next. Threads: any. */
#pragma once

#include "store/disk/manifest.h"
#include "store/rdb/view.h"

struct tiers;

MUST_USE struct tiers *tiers_open(const char *directory, struct error *err);
void tiers_close(struct tiers *tiers);

/* Keeps the current manifest's files, and the RDB's rows from its position on. */
struct pin;

MUST_USE struct pin *tiers_pin(struct tiers *tiers, struct error *err);
const struct manifest *pin_manifest(const struct pin *pin);
void pin_release(struct pin *pin);

/* All are borrowed until the snapshot's release(). */
struct snapshot_sources {
    const struct pin *pin;
    const struct schema *schema;
    struct rdb_view *rdb; /* Has the rows from the manifest's position to `position`. */
    uint64_t position;
    bool is_derived[SCHEMA_TABLES_MAX]; /* So that the engine has numbered its versions. */
    int32_t today;                      /* By the wall clock, in the plant's zone. */
};

/* Its current date and calendar are left for the caller to set. */
MUST_USE struct snapshot *tiers_snapshot(struct snapshot_sources sources, struct error *err);
