/* dataplane/intake/intake.h - one core's way from a feed's datagrams to the journal: follows
 * sequence numbers, decodes, counts every message, and commits all three in the same frame. Packets
 * pass through an arbiter first, so some are taken later than they are added. Threads: one. After
 * intake_new() and intake_source() nothing allocates or makes a system call. */
#pragma once

#include "dataplane/feeds/protocol.h"
#include "dataplane/intake/recovery.h"
#include "dataplane/net/packet.h"
#include "tp/journal/ring.h"
#include "tp/ledger/ledger.h"

struct feed_revisions;
struct intake;

/* A feed's lines, or a load into it. Each has its own sequence state. */
struct source;

/* All are borrowed. This intake must be the only one with sources for its feeds. */
struct intake *intake_new(const struct schema *_Atomic const *schema,
                          const struct calendar *calendar, struct ledger *ledger,
                          struct ring *ring);
void intake_free(struct intake *intake);
/* Borrows it. Without it, keyed rows get no `rev`. */
void intake_set_revisions(struct intake *intake, struct feed_revisions *revisions);

/* With `report` the source is a load, and its counts are added there too. */
struct source *intake_source(struct intake *intake, uint16_t feed, const struct protocol *protocol,
                             struct tally *report);
/* Before a live source's first packet. All is borrowed, and `recovery` may be NULL. */
void source_set_lines(struct source *source, const struct feed_options *options,
                      struct feed_figures *figures, struct recovery_channel *recovery);
/* At a reload, while the core polls. Any mix of the old values and the new only affects how long
 * one hole is waited for. */
void source_change_lines(struct source *source, const struct feed_options *options);
/* Forgets where a load had got to. Only when it holds nothing, and all is committed. */
void source_restart(struct source *source);
/* The date of a load's bare times of day. With a null, they lie nearest to their packets' times. */
void source_set_date(struct source *source, int32_t date);
/* For a load: the feed's messages of that instant's date have expired, and may be stored again. */
void source_forget_date(struct source *source, int64_t instant);
/* Notes which tables are derived, so that no sender writes to them. From any thread. */
void source_set_plant(struct source *source, const struct plant *plant);
const struct decoder *source_decoder(const struct source *source);
/* `selection` is borrowed, and may be NULL. From any thread. */
void source_select(struct source *source, const struct selection *selection, bool keeps_raw);
/* Gives each source its books and directories back, before the first packet. */
void intake_restore(struct intake *intake, const struct kept *kept);

/* Only while there is room. Gives whether there is for another. `line` may be LINE_RECOVERY. */
bool intake_add(struct intake *intake, struct source *source, uint8_t line,
                const struct packet *packet, const struct datagram *datagram);

struct arrival {
    struct packet packet;
    struct datagram datagram;
    struct source *source;
    uint8_t line;
};

/* The same for several, which is quicker. Gives how many there was room for. */
size_t intake_add_all(struct intake *intake, const struct arrival *arrivals, size_t count);
/* Committing makes room. */
bool intake_has_room(const struct intake *intake);

enum holders { HOLDERS_LOADS = 1, HOLDERS_FEEDS = 2, HOLDERS_RECOVERING = 4, HOLDERS_ALL = 7 };

/* The kinds of source that are holding packets back. */
enum holders intake_holders(const struct intake *intake);
/* Lets time pass for the live feeds, and takes the packets whose wait is over, while there is room.
 * For sources of the kinds in `ending` every wait is over. Gives how many it took. */
size_t intake_release(struct intake *intake, int64_t elapsed_ns, enum holders ending);

/* Journals what was added. Gives false while the ring has no room; add nothing until it succeeds.
 */
MUST_USE bool intake_commit(struct intake *intake);
/* The position after the last frame committed. */
uint64_t intake_position(const struct intake *intake);
