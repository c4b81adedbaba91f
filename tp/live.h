/* tp/live.h - the part of a plant that is in memory, for a process that only reads it.
 *
 * With a plant running this maps its RDB, ledger and ring, and follows capture's restarts. With
 * none it replays the journal into private ones. Threads: any. */
#pragma once

#include "store/rdb/view.h"
#include "tp/journal/ring.h"
#include "tp/ledger/kept.h"
#include "tp/ledger/ledger.h"

struct live {
    struct plant *plant;
    struct rdb rdb; /* Its rows begin at rdb_header()->start. */
    struct rdb_view *view;
    struct ring ring; /* Zeroed if there is none. */
    const struct ledger *ledger;
    bool running, feed_clock;
};

struct live_source;

/* Those of one directory are the same one, which lasts until each has been freed. */
struct live_source *live_source_new(const char *directory);
void live_source_free(struct live_source *source);

/* While it is held, a restart of capture leaves its memory alone. Waits out a start-up. */
MUST_USE struct live *live_acquire(struct live_source *source, struct error *err);
void live_release(struct live_source *source, struct live *live);

/* Waits until the shards have all that is journalled now, and gives the position that they have
 * reached. Gives 0 if they cannot; err->system_code is then ESTALE if capture has died, and it is
 * worth acquiring again. */
uint64_t live_catch_up(const struct live *live, struct error *err);

int32_t live_current_date(const struct live *live);

/* Where a replay of the journal begins. Fills the new ledger with what came before. Unless it is
 * NULL, `*kept` gets the books from then, to be freed whatever the result. */
MUST_USE bool live_checkpoint(const struct plant *plant, struct ledger *ledger, struct kept **kept,
                              uint64_t *position, struct error *err);
