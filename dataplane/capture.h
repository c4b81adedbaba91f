/* dataplane/capture.h - the capture process: the only writer of the journal, ledger and RDB.
 *
 * Its threads are the pollers (RX cores and shards), one that copies the ring to disk, one that
 * reads the files for shards that are behind, and the caller's, which tends the ports. */
#pragma once

#include "dataplane/inlet.h"
#include "dataplane/intake/line_figures.h"
#include "dataplane/net/port.h"
#include "tp/journal/queues.h"

/* A sentence for the status, or "". One writer; a reader may see it half changed. */
struct notice {
    char text[sizeof(struct error)];
};

/* In shared memory that outlives capture. */
struct capture_board {
    struct notice journal_failure, replay_failure;
    _Atomic uint32_t lost_ranges; /* Of the journal, as found at the last start. */
    struct notice last_loss;
    struct histogram sync_times; /* Of the journal's flushes that had something to write. */
    struct port_counters ports[PORTS_MAX];
    struct poller_usage usage[POLLERS_MAX];
    int poller_cores[POLLERS_MAX];
    _Atomic size_t poller_count;
    struct feed_figures feeds[FEEDS_MAX]; /* By the plant's numbers. */
};

/* All is borrowed. The RDB and the ledger are new, and the plant has every feed of the options. */
struct capture_context {
    const struct capture_options *options;
    const struct plant *plant;
    struct rdb *rdb;
    struct ledger *ledger;
    struct inlet *inlets; /* One for each RX core. */
    struct capture_board *board;
    const _Atomic uint64_t *release; /* Chunks wholly before it may be reused. May be NULL. */
    struct queues *queues;
    bool feed_clock;
};

struct capture;

/* Recovers and opens the ports. No packet is read before capture_start(). */
MUST_USE struct capture *capture_open(const struct capture_context *context, struct error *err);
MUST_USE bool capture_start(struct capture *capture, struct error *err);
/* Call it every few ms. */
void capture_tend(struct capture *capture);
/* Switches to a later schema, which plant.json has already. It is borrowed for good. */
void capture_set_schema(struct capture *capture, const struct schema *schema);
/* Switches to options that differ only in their feeds' live settings and in further feeds, on RX
 * cores that there are. Both are borrowed for good. After a failure the old ones hold. */
MUST_USE bool capture_set_feeds(struct capture *capture, const struct capture_options *options,
                                const struct plant *plant, struct error *err);
/* Takes loads for the plant's new feeds, and reads what each feed keeps again. */
MUST_USE bool capture_set_plant(struct capture *capture, const struct plant *plant,
                                struct error *err);
/* Makes everything durable and frees the capture. False if the ring had to be left behind. */
MUST_USE bool capture_close(struct capture *capture, struct error *err);
