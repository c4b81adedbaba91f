#include "dataplane/load/preview.h"

#include "base/clock.h"
#include "dataplane/intake/intake.h"
#include "tp/ledger/gaps.h"

#define COPY_TRIES 2000

static bool copy_feed(struct feed_ledger *to, const struct feed_ledger *from)
{
    for (int attempt = 0; attempt < COPY_TRIES; attempt++) {
        uint32_t version = from->version;
        memcpy(to, from, offsetof(struct feed_ledger, runs));
        memcpy(to->runs, from->runs, MIN(to->run_count, LEDGER_RUNS_MAX) * sizeof *to->runs);
        to->back_count = 0;
        for (size_t r = 0; r < MIN(to->range_count, LEDGER_RANGES_MAX); r++)
            to->ranges[r] = *ledger_range_at(from, r);
        memcpy(to->days, from->days, MIN(to->day_count, LEDGER_DAYS_MAX) * sizeof *to->days);
        memcpy(to->claims, from->claims,
               MIN(to->claim_count, LEDGER_CLAIMS_MAX) * sizeof *to->claims);
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && from->version == version) {
            /* Both grow with no change of version, and were read at different moments. */
            for (size_t r = 0, run = 0; r < to->range_count && to->run_count; r++) {
                while (run + 1 < to->run_count && to->runs[run].number < to->ranges[r].run)
                    run++;
                to->runs[run].highest = to->ranges[r].to;
            }
            return true;
        }
        clock_sleep_ns(100 * NS_PER_US);
    }
    return false;
}

bool ledger_copy(struct live_source *source, struct region *copy, struct error *err)
{
    region_close(copy);
    struct live *live = ledger_create(copy, err) ? live_acquire(source, err) : NULL;
    if (!live)
        return false;
    struct ledger *ledger = copy->base;
    bool ok = true;
    ledger->feed_count = live->ledger->feed_count;
    for (size_t f = 0; ok && f < ledger->feed_count; f++)
        ok = copy_feed(&ledger->feeds[f], &live->ledger->feeds[f]);
    live_release(source, live);
    return ok || error_set(err, "the plant's gaps are changing too fast to read; try again");
}

static int by_place(const void *left, const void *right)
{
    const struct gap *a = left, *b = right;
    return a->feed != b->feed ? (int)a->feed - (int)b->feed
           : a->run != b->run ? (a->run > b->run) - (a->run < b->run)
                              : (a->from > b->from) - (a->from < b->from);
}

bool gaps_by_number(const struct plant *plant, const struct ledger *ledger, GArray **gaps,
                    struct error *err)
{
    size_t count;
    g_autofree struct gap *list = gaps_list(plant, ledger, &count, err);
    if (!list)
        return false;
    *gaps = g_array_append_vals(g_array_new(false, false, sizeof *list), list, count);
    g_array_sort(*gaps, by_place);
    return true;
}

GArray *gaps_filled(const GArray *before, const GArray *after)
{
    GArray *filled = g_array_new(false, false, sizeof(struct gap));
    size_t next = 0;
    for (size_t b = 0; b < before->len; b++) {
        struct gap rest = g_array_index(before, struct gap, b);
        for (; next < after->len && rest.from <= rest.to; next++) {
            const struct gap *open = &g_array_index(after, struct gap, next);
            bool same_run = open->feed == rest.feed && open->run == rest.run;
            if (same_run ? open->from > rest.to : by_place(open, &rest) > 0)
                break;
            if (!same_run || open->to < rest.from)
                continue;
            struct gap part = rest;
            part.to = open->from - 1;
            if (open->from > rest.from)
                g_array_append_val(filled, part);
            rest.from = open->to + 1;
            if (open->to > rest.to)
                break; /* It may reach into the next one too. */
        }
        if (rest.from <= rest.to)
            g_array_append_val(filled, rest);
    }
    return filled;
}

struct preview {
    const struct plant *plant;
    const struct schema *_Atomic schema;
    struct selections selections;
    struct ring ring;
    struct intake *intake;
    struct source *sources[FEEDS_MAX];
    int32_t date;
    struct tally tally;
    uint16_t feed; /* Of the last packet. */
    frame_reader *read;
    void *context;
};

struct preview *preview_new(const struct plant *plant, struct ledger *ledger, json_t *load,
                            struct error *err)
{
    struct preview *preview = g_new0(struct preview, 1);
    preview->plant = plant;
    preview->schema = plant->schema;
    preview->ring = (struct ring){g_aligned_alloc0(1, sizeof(struct ring_header), CACHE_LINE),
                                  g_aligned_alloc(1, FRAME_MAX, CACHE_LINE), .size = FRAME_MAX};
    preview->intake = intake_new(&preview->schema, plant->calendar, ledger, &preview->ring);
    if (!selections_read(&preview->selections, plant, err)) {
        preview_free(preview);
        return NULL;
    }
    json_object_clear(preview->selections.load);
    json_object_update(preview->selections.load, load);
    return preview;
}

void preview_free(struct preview *preview)
{
    if (!preview)
        return;
    intake_free(preview->intake);
    selections_clear(&preview->selections);
    g_aligned_free(preview->ring.header);
    g_aligned_free(preview->ring.bytes);
    g_free(preview);
}

void preview_show_frames(struct preview *preview, frame_reader *read, void *context)
{
    preview->read = read;
    preview->context = context;
}

void preview_flush(struct preview *preview)
{
    preview->ring.header->reserved = 0;
    bool ok = intake_commit(preview->intake);
    assert(ok); /* The ring is as large as the builder. */
    const struct ring *ring = &preview->ring;
    for (uint64_t at = 0; preview->read && at < ring->header->reserved;
         at += ring_frame(ring, at)->size)
        preview->read(preview->context, ring_frame(ring, at));
}

void preview_begin_file(struct preview *preview, int32_t date)
{
    preview->date = date;
    for (size_t f = 0; f < FEEDS_MAX; f++)
        if (preview->sources[f])
            source_restart(preview->sources[f]);
}

static struct source *source_of(struct preview *preview, uint16_t feed)
{
    struct source **source = &preview->sources[feed];
    if (!*source) {
        const struct protocol *protocol = protocol_named(preview->plant->feeds[feed].protocol);
        *source = intake_source(preview->intake, feed, protocol, &preview->tally);
        source_select(*source,
                      selections_choose(&preview->selections, preview->plant, feed, true).selection,
                      false);
        source_set_plant(*source, preview->plant);
    }
    source_set_date(*source, preview->date);
    return *source;
}

void preview_forget_date(struct preview *preview, uint16_t feed, int64_t instant)
{
    source_forget_date(source_of(preview, feed), instant);
    preview_flush(preview);
}

void preview_add(struct preview *preview, uint16_t feed, const struct packet *packet)
{
    if (preview->read && feed != preview->feed)
        preview_flush(preview); /* Rows do not say whose they are. */
    preview->feed = feed;
    struct source *source = source_of(preview, feed);
    struct datagram datagram;
    if (packet_parse(packet, &datagram) == NOT_FOREIGN &&
        !intake_add(preview->intake, source, LINE_LOAD, packet, &datagram))
        preview_flush(preview);
    while (intake_holders(preview->intake) && intake_release(preview->intake, 0, 0))
        preview_flush(preview);
}

void preview_end_file(struct preview *preview)
{
    do
        preview_flush(preview);
    while (intake_release(preview->intake, 0, HOLDERS_LOADS));
}

const struct tally *preview_tally(const struct preview *preview)
{
    return &preview->tally;
}
