/* dataplane/intake/sequence.h - which run a message belongs to, and whether it is already held.
 *
 * A session id is not enough, because senders restart their numbering under the same one. A true
 * copy has a time within that of the range that holds its number; a restarted run's message does
 * not. Nothing here changes the ledger. */
#pragma once

#include "tp/ledger/ledger.h"

/* As DISORDER_NS, where other evidence says that it is not a restart. */
#define GREAT_DISORDER_NS (10 * NS_PER_SECOND)

/* Where one source of a feed, its lines or a load, has got to. */
struct sequence {
    uint32_t run; /* 0 before the first packet. */
    uint8_t session[SESSION_SIZE];
    uint64_t next;
    bool is_load; /* It may bring again what any run holds. */
};

/* What holds for the numbers from the one asked about to `last`, at times within the bounds. */
struct verdict {
    uint32_t run;
    uint64_t last;
    int64_t time_min, time_max;
    bool duplicate;
    bool fills;   /* The run has higher numbers, and later times. */
    bool jumps;   /* Numbers before this one are missing, and the ledger does not know yet. */
    bool new_run; /* The ledger does not have it yet. */
};

/* `time` may be null. */
struct verdict sequence_judge(const struct feed_ledger *feed, const struct sequence *sequence,
                              const uint8_t *session, uint64_t seq, int64_t time);

/* For a heartbeat, which says that numbers up to `highest` exist. A duplicate tells nothing new. */
struct verdict sequence_judge_heartbeat(const struct feed_ledger *feed,
                                        const struct sequence *sequence, const uint8_t *session,
                                        uint64_t highest);
