/* dataplane/wiring.h - opens the ports and joins each queue and feed to its RX core.
 * For the control thread. */
#pragma once

#include "dataplane/capture.h"
#include "dataplane/intake/selections.h"
#include "dataplane/net/joining.h"
#include "dataplane/receiver.h"

struct wiring {
    const struct capture_context *context;
    const struct capture_options *options; /* Those in force; NULL until there are any. */
    struct feed_revisions *revisions;      /* Borrowed. The owner sets it before wiring_open(). */
    struct routes routes;
    struct port ports[PORTS_MAX];
    struct port_users users[PORTS_MAX];
    struct joining *joinings[PORTS_MAX];
    size_t receiver_count;
    struct receiver *receivers[RECEIVERS_MAX];
    int cores[RECEIVERS_MAX];
    size_t load_count; /* Of the plant's feeds, those that a core takes loads for. */
    struct source *sources[FEEDS_MAX]; /* By the feeds' places in the options. */
    struct source *loads[FEEDS_MAX];   /* By their places in the plant. */
    struct selections selections;
    struct warming {
        uint8_t *tables;
        size_t done;
    } warming[FEEDS_MAX]; /* As `sources`. */
};

/* Borrows `context`. After a failure, too, end it with wiring_close(). */
MUST_USE bool wiring_open(struct wiring *wiring, const struct capture_context *context,
                          const struct schema *_Atomic const *schema, struct ring *ring,
                          struct error *err);
void wiring_close(struct wiring *wiring);

/* See capture_set_feeds(). */
MUST_USE bool wiring_set_feeds(struct wiring *wiring, const struct capture_options *options,
                               const struct plant *plant, struct error *err);
/* See capture_set_plant(). */
MUST_USE bool wiring_set_plant(struct wiring *wiring, const struct plant *plant, struct error *err);
/* Gives false once a port has to be opened again, which takes a new process. */
MUST_USE bool wiring_tend(struct wiring *wiring, struct error *err);
