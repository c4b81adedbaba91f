/* dataplane/options.h - what capture is told to do. Plain data, which the config fills in. */
#pragma once

#include "base/clock.h"
#include "base/poller.h"
#include "store/rdb/shard.h"
#include "tp/journal/ring.h"

#define PORTS_MAX 32
#define QUEUES_MAX 64    /* Of one port. */
#define RECEIVERS_MAX 32 /* RX cores. */
#define SENDERS_MAX 4    /* Of one line. */
#define POLLERS_MAX (RECEIVERS_MAX + RDB_SHARDS_MAX)

enum driver { DRIVER_AF_PACKET, DRIVER_AF_XDP, DRIVER_MEMIF, DRIVER_PCI, DRIVER_VDEV };
#define DRIVER_NAMES "af_packet", "af_xdp", "memif", "pci", "vdev"

/* With `auto` the kernel joins where it has the interface. A version has tickd do it everywhere. */
enum igmp_choice { IGMP_AUTO, IGMP_V2, IGMP_V3, IGMP_OFF };

struct port_options {
    const char *name;
    enum driver driver;
    const char *device;    /* An interface, a socket's path, a PCI address or a vdev's name. */
    const char *arguments; /* More for DPDK's driver, or NULL. */
    size_t queues;
    size_t mtu;       /* 0: the interface's own, or 1500. */
    uint32_t address; /* 0: the interface's own, or none. */
    enum igmp_choice igmp;
};

struct line_options {
    const char *port_name;
    size_t port;
    struct endpoint group; /* With port 0: every UDP packet that is no other line's. */
    size_t sender_count;   /* With none, the line takes any sender's packets. */
    uint32_t senders[SENDERS_MAX];
    int vlan; /* To join on, or 0. */
};

struct recovery_options {
    struct endpoint server; /* With port 0, nothing is requested. */
    size_t rate;            /* Requests a second. */
    size_t tries;
    size_t most;     /* A hole of more messages is not requested. */
    int64_t hold_ns; /* How much longer than for its lines a feed waits for the replies. */
};

#define FEED_DEFAULTS                                             \
    .hold_ns = 100 * NS_PER_MS, .silence_ns = 10 * NS_PER_SECOND, \
    .recovery = {.rate = 500, .tries = 6, .most = 1000000, .hold_ns = 400 * NS_PER_MS}

#define IGNORED_MAX 32

/* What is kept of a feed. Each may be NULL or empty. */
struct selection_options {
    const char *symbols, *map; /* Files. */
    size_t ignored_count;
    const char *ignored[IGNORED_MAX]; /* Tables and message types. */
    bool keeps_raw;
    const char *exchange; /* The letter for `ex`, where the messages do not say. */
};

static inline bool selection_is_given(const struct selection_options *options)
{
    return options->symbols || options->map || options->ignored_count || options->keeps_raw ||
           options->exchange;
}

struct feed_options {
    const char *name, *protocol;
    int core;
    size_t line_count; /* 0 once a reload has removed the feed. */
    struct line_options lines[LINES_MAX];
    int64_t hold_ns;    /* How long packets wait for a line to fill a hole before them. */
    int64_t silence_ns; /* After which a line or the feed counts as silent. 0: never. */
    struct recovery_options recovery;
    struct selection_options selection;
};

struct capture_options {
    size_t port_count, feed_count, shard_count;
    struct port_options ports[PORTS_MAX];
    struct feed_options feeds[FEEDS_MAX];
    int shard_cores[RDB_SHARDS_MAX];
    struct sharding sharding;
    struct ring_options ring; /* Its `prefault` holds for the RDB too. */
};

#define FOR_EACH_LINE(feed, line, options)                                                         \
    for (const struct feed_options *feed = (options)->feeds;                                       \
         feed < (options)->feeds + (options)->feed_count; feed++)                                  \
        for (const struct line_options *line = feed->lines; line < feed->lines + feed->line_count; \
             line++)

/* RX cores are numbered in the order of their first feeds. There is always one, which also takes
 * loads into feeds that are not in the options. Gives how many. */
size_t receiver_cores(const struct capture_options *options, int cores[RECEIVERS_MAX]);
size_t receiver_of_feed(const struct capture_options *options, const char *name);

/* The RX cores that own a feed on one port. Queue q is polled by the (q mod count)th. */
struct port_users {
    size_t count, receivers[RECEIVERS_MAX];
};
struct port_users port_users(const struct capture_options *options, size_t port);
/* Gives `count` for a core that is not among them. */
size_t place_among(const struct port_users *users, size_t receiver);

/* If so, all of DPDK's memory is on hugepages. */
bool has_pci_port(const struct capture_options *options);
