/* perf/capture_rig.h - the real capture code in a benchmark's own process, and packets to feed it.
 */
#pragma once

#include <glib.h>

#include "dataplane/capture.h"
#include "dataplane/feeds/protocol.h"

/* Ends the process with the error. For calls that take a `struct error *`, named `err` here. */
#define must(call)                             \
    do {                                       \
        struct error err_ = {0}, *err = &err_; \
        if (!(call))                           \
            rig_fail(#call, err);              \
    } while (0)
_Noreturn void rig_fail(const char *what, const struct error *err);

/* A capture in memory, as Ethernet frames to 239.255.0.1:30001, which can be played without end. */
struct tape {
    const struct protocol *protocol;
    const uint8_t *bytes;
    GArray *items; /* Of struct tape_item. */
    uint64_t messages;
    size_t next;
    uint64_t lap;
};

struct tape_item {
    uint32_t offset, length;
    uint64_t first_seq;
};

struct tape tape_read(const char *path);
/* Copies the next frame, as a NIC would, numbered on from the last lap. Gives its length. */
size_t tape_play(struct tape *tape, uint8_t *frame);
/* Has a port of the null driver give the tape's packets, as many as it is then let. */
void tape_attach(struct tape *tape, uint16_t port);
void tape_let_play(uint64_t packets);

/* All of it is in shared memory, so a process forked from here can run capture or watch it. */
struct rig {
    char *directory;
    struct plant *plant;
    struct capture_options options;
    struct rdb rdb;
    struct region ledger, inlets, queues, board;
};

/* One feed on one port, with RX and one shard on `core`. */
struct rig *rig_new(const struct protocol *protocol, enum driver driver, const char *device,
                    int core, size_t ring_size, size_t rdb_size);
/* The same on a schema of the caller's, which it takes. */
struct rig *rig_new_for(struct schema *schema, const struct protocol *protocol, enum driver driver,
                        const char *device, int core, size_t ring_size, size_t rdb_size);
struct capture *rig_open(struct rig *rig);
/* Gives the seconds from the first packet until the last row can be queried, and frees the rig. */
double rig_play(struct rig *rig, struct tape *tape, uint64_t packets);
void rig_free(struct rig *rig);
uint64_t rig_count(const struct rig *rig, enum count count);
uint64_t rig_visible_rows(const struct rig *rig);

void pin_to_core(int core);
/* Runs it in a process of its own, as DPDK starts only once. Gives NAN if that fails. */
double in_child(double (*measure)(void));
double median(double *values, size_t count);
