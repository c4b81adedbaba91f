/* ctl/tickd/site.h - what the supervisor holds on behalf of the plant's processes, which inherit
 * it: the directory's lock, the listening sockets and the shared memory. */
#pragma once

#include "ctl/status.h"
#include "ctl/tickd/config.h"

struct held_reply {
    int client;
    json_t *reply;
};

struct site {
    const struct config *config;
    struct plant *plant;
    GPtrArray *configs, *plants; /* Those of reloads. A poll step may still be using an old one. */
    int lock;
    size_t role; /* In a process of the plant: its place in `roles`. */
    size_t listener_count;
    struct gateway_listener listeners[4 * LISTENERS_MAX]; /* IPv4, IPv6 and two Unix sockets. */
    int ports[LISTENERS_MAX];
    struct region board, inlets, queues;
    struct trends *trends;
    bool is_engine_outdated; /* A reload has changed the derived tables. */
    GArray *held_replies;    /* To reloads, until the engine has what they brought. */

    /* Made anew for each start of capture. */
    struct rdb rdb;
    struct region ledger;
    bool pool_is_huge;
};

/* After a failure, too, end it with site_close(). */
MUST_USE bool site_open(struct site *site, const struct config *config, struct error *err);
void site_close(struct site *site);

/* A step of site_open(). */
MUST_USE bool site_open_listeners(struct site *site, struct error *err);

MUST_USE bool site_renew_memory(struct site *site, struct error *err);

/* The plant's memory as a reader sees it. End it by closing its ring. */
struct live site_live(const struct site *site);
/* Takes a reading for the trends if one is due, and gives when the next is. */
int64_t site_read_trends(struct site *site, bool is_capture_ready);

/* These three change the plant in memory, and the caller saves it once all is accepted. */
MUST_USE bool site_register_feeds(struct plant *plant, const struct config *config,
                                  struct error *err);
/* Adds the tables and columns that are new. Takes `wanted`. */
MUST_USE bool site_extend_schema(struct site *site, struct schema *wanted, struct error *err);
/* Likewise for those of a set of built-in tables whose names the schema lacks. */
MUST_USE bool site_add_tables(struct site *site, unsigned set, struct error *err);
/* The set that a config names, or that its feeds need. */
unsigned site_tables_wanted(const struct site *site, const struct config *config);
