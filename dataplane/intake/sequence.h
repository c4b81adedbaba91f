/* dataplane/intake/sequence.h - which run a message belongs to, and whether it is already held.
 *
 * A session id is not enough, because senders restart their numbering under the same one. Times
 * settle it, by two rules that do not depend on the order in which messages come:
 *
 * - A message is a copy if a held range of its session, in any run, has its number and its time.
 * - Taken by time, a session's held ranges are one run for as long as their numbers rise. So a
 *   message joins the run beside it in time if its number fits there, parts a run that it lies
 *   within and does not fit, and otherwise begins one.
 *
 * A mistake in the second can overstate a gap, but neither loses nor doubles a row. Nothing here
 * changes the ledger. */
#pragma once

#include "tp/ledger/ledger.h"

/* As DISORDER_NS, where other evidence says that it is not a restart. */
#define GREAT_DISORDER_NS (10 * NS_PER_SECOND)

/* Where one source of a feed, its lines or a load, has got to. */
struct sequence {
    uint32_t run; /* 0 before the first packet. */
    uint8_t session[SESSION_SIZE];
    uint64_t next;
    /* A file's first message may have a stale time, so those that follow straight on speak for it:
     * the number after them, or 0, and the latest of their times. */
    uint64_t opening_end;
    int64_t first_time, opening_time;
};

/* For each of a load's packets as it arrives, until one has been judged. */
void sequence_look_ahead(struct sequence *sequence, uint64_t first, uint64_t end, int64_t time);

/* What holds for the numbers from the one asked about to `last`, at times within the bounds. */
struct verdict {
    uint32_t run;
    uint64_t last;
    int64_t time_min, time_max;
    bool duplicate;
    bool fills;   /* The run has higher numbers, and later times. */
    bool jumps;   /* Numbers before this one are missing, and the ledger does not know yet. */
    bool new_run; /* The ledger does not have it yet. */
    /* If not 0, the ledger has two runs as one, and the later goes on from this number. Part them
     * at `time_min`, and ask again. */
    uint64_t parts_at;
};

/* `time` may be null. */
struct verdict sequence_judge(const struct feed_ledger *feed, const struct sequence *sequence,
                              const uint8_t *session, uint64_t seq, int64_t time);

/* The verdict on a message that fits no run. */
struct verdict sequence_begin_run(const struct feed_ledger *feed, uint64_t seq);

/* For a live heartbeat, which says that numbers up to `highest`, not 0, exist. A duplicate tells
 * nothing new. */
struct verdict sequence_judge_heartbeat(const struct feed_ledger *feed,
                                        const struct sequence *sequence, const uint8_t *session,
                                        uint64_t highest);
