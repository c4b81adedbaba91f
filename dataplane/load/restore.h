/* dataplane/load/restore.h - decodes a load's captures again, as if into an empty plant, to find
 * and add the rows that were left out (left_out.h). */
#pragma once

#include "dataplane/load/flows.h"

struct loaded_capture {
    const GArray *files; /* Of struct file_start. */
    uint64_t packets;    /* A file that is still being written may have more by now. */
};

struct reread {
    const GArray *captures;
    const struct loader_options *options;
    struct flow_sink sink; /* The load's, so that packets go to the same feeds. No take(). */
    const struct dates *dates;
    int forced_feed;
    json_t *selection;
};

/* With no `link` it only counts them. */
MUST_USE bool restore_rows(const struct reread *reread, struct link *link,
                           struct left_out_counts *counts, struct error *err);
