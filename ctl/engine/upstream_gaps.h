/* ctl/engine/upstream_gaps.h - a tickd upstream's own gaps, copied into its feed here: what it
 * never got, its replica lacks too. Each of its runs that has had a gap is a run here, with its
 * numbers. */
#pragma once

#include "ctl/engine/upstream.h"

struct upstream_gaps {
    struct upstream *upstream;
    struct kdb_client *client; /* The first connection is busy with the journal. */
    GPtrArray *numberings;
    uint64_t copied,
        settled; /* Hashes of the last list that was added, and that was all there is. */
    int64_t due_ns;
    bool is_caught_up; /* Until then no gap ends, since its rows may be on their way. */
    bool has_failed;
};

/* It lasts as long as the connection's statement. */
struct upstream_gaps *upstream_gaps_begin(struct upstream *upstream);
/* Asks again, if it is time. The caller commits. */
void upstream_gaps_tend(struct upstream_gaps *gaps);
