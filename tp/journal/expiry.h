/* tp/journal/expiry.h - removes the journal's oldest files, once every date that has rows in them
 * is in the history and its checksums have been read back. */
#pragma once

#include "store/disk/storage.h"
#include "tp/plant.h"

/* A file goes when it passes either. 0 is no limit. */
struct journal_limits {
    int64_t age_ns;
    uint64_t bytes; /* Of the whole journal. */
};

/* Fails, keeping the files, if a date does not verify. */
MUST_USE bool journal_expire(const struct plant *plant, struct storage *storage,
                             struct journal_limits limits, struct error *err);
