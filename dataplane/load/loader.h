/* dataplane/load/loader.h - hands a capture file's packets to a running plant's RX cores, or to a
 * preview. dataplane/load/flows.h says which feed each is for. */
#pragma once

#include <glib.h>

#include "base/input.h"
#include "dataplane/feeds/protocol.h"
#include "dataplane/load/left_out.h"
#include "dataplane/net/packet.h"
#include "dataplane/options.h"
#include "tp/ledger/ledger.h"

#define PROGRESS_PACKETS 16384

typedef struct load_report {
    uint64_t packets, foreign[FOREIGN_COUNT];
    struct tally tally;
    GPtrArray *cuts;           /* Of texts: where each file that did so broke off. */
    const struct plant *plant; /* For the feeds' names. Valid until the next load. */
    GArray *filled;            /* Of struct gap: what was missing and is no longer. */
    size_t gaps_left;
} load_report_t;

void load_report_clear(struct load_report *report);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(load_report_t, load_report_clear)

struct loader_options {
    const struct protocol *protocol;    /* NULL: any that is recognised. */
    const char *feed;                   /* NULL: the one that the packets are addressed to. */
    const int32_t *date;                /* Of bare times of day; may be NULL, or point at a null. */
    struct selection_options selection; /* Overrides the feeds' own. */
    bool adds_to_adopted;               /* Even to dates that the adopted database has. */
    bool is_preview;                    /* Nothing is changed, and no plant need be running. */
    const struct schema *more_schema;   /* What a preview supposes added. May be NULL. */
    void (*progress)(const struct input *input, uint64_t packets);
};

struct loader;

/* Waits for any other load into the directory to end. */
MUST_USE struct loader *loader_open(const char *directory, const struct loader_options *options,
                                    struct error *err);
void loader_close(struct loader *loader);

/* `files` are as merge_plan() gives them, and are borrowed until the close. `input` is the first.
 * Returns when their rows are journalled. Having nothing to decode is an error. Clear `report`
 * either way. */
MUST_USE bool loader_load(struct loader *loader, struct input *input, const GArray *files,
                          struct load_report *report, struct error *err);
/* Returns when all that was loaded is durable. */
MUST_USE bool loader_finish(struct loader *loader, struct error *err);

/* Whether messages that were duplicates may lack rows, as dataplane/load/left_out.h explains. */
bool loader_may_lack_rows(const struct loader *loader);
/* Once all that was loaded can be queried: reads the files again and adds those rows. With no
 * `link` it only counts them. Fails with ENOTSUP where it cannot tell which they are. */
MUST_USE bool loader_restore(struct loader *loader, struct link *link,
                             struct left_out_counts *counts, struct error *err);
