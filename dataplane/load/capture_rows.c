#include "dataplane/load/capture_rows.h"

#include <glib.h>

#include "dataplane/intake/intake.h"

struct capture_rows {
    const struct schema *_Atomic schema;
    bool (*take)(void *context, const struct wire_rows *like, const uint8_t *row, size_t size,
                 struct error *err);
    void *context;
    struct calendar *calendar;
    struct region ledger;
    struct ring ring;
    struct intake *intake;
    struct source *sources[PROTOCOL_COUNT];
    GHashTable *flows;    /* From a group and port to its source. */
    GHashTable *sessions; /* Those met of protocols that do not name their channels. */
    struct tally tally;
};

struct capture_rows *capture_rows_new(const struct schema *schema,
                                      bool (*take)(void *context, const struct wire_rows *like,
                                                   const uint8_t *row, size_t size,
                                                   struct error *err),
                                      void *context, struct error *err)
{
    struct capture_rows *decoding = g_new(struct capture_rows, 1);
    *decoding = (struct capture_rows){schema, take, context, .flows = g_hash_table_new(NULL, NULL)};
    decoding->sessions =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    if (!(decoding->calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, err)) ||
        !ledger_create(&decoding->ledger, err)) {
        capture_rows_free(decoding);
        return NULL;
    }
    decoding->ring = (struct ring){g_aligned_alloc0(1, sizeof(struct ring_header), CACHE_LINE),
                                   g_aligned_alloc(1, FRAME_MAX, CACHE_LINE), .size = FRAME_MAX};
    decoding->intake =
        intake_new(&decoding->schema, decoding->calendar, decoding->ledger.base, &decoding->ring);
    for (size_t p = 0; p < PROTOCOL_COUNT; p++)
        decoding->sources[p] = intake_source(decoding->intake, p, protocols[p], &decoding->tally);
    return decoding;
}

void capture_rows_free(struct capture_rows *decoding)
{
    if (!decoding)
        return;
    intake_free(decoding->intake);
    g_aligned_free(decoding->ring.header);
    g_aligned_free(decoding->ring.bytes);
    region_close(&decoding->ledger);
    calendar_free(decoding->calendar);
    g_hash_table_unref(decoding->flows);
    g_hash_table_unref(decoding->sessions);
    g_free(decoding);
}

uint64_t capture_rows_rejected(const struct capture_rows *decoding)
{
    return tally_of(&decoding->tally, FATE_REJECTED);
}

static bool hand_over(const struct capture_rows *decoding, const struct record *record,
                      struct error *err)
{
    struct row_block block = record_block(record);
    const struct table_def *def = &decoding->schema->tables[block.table];
    struct column_set columns = {0};
    memcpy(columns.words, block.columns, block.word_count * sizeof *columns.words);
    /* The plant that takes the rows stamps them itself. */
    bool is_stamped = strcmp(def->columns[def->column_count - 1].name, RECV_TIME_NAME) == 0;
    struct wire_rows like = {def, def->column_count - is_stamped, &columns, .date = block.date};
    const uint8_t *row = block.rows, *end = (const uint8_t *)record_next(record);
    for (size_t left = block.count; left; left--, row += block.stride)
        if (!decoding->take(decoding->context, &like, row, left > 1 ? block.stride : end - row,
                            err))
            return false;
    return true;
}

static void *flow_of(const struct datagram *datagram)
{
    return GSIZE_TO_POINTER((size_t)datagram->to.port << 32 | datagram->to.address);
}

static struct source *source_of(struct capture_rows *decoding, const struct datagram *datagram)
{
    void *flow = flow_of(datagram);
    struct source *source = g_hash_table_lookup(decoding->flows, flow);
    const struct protocol *protocol =
        source ? NULL : protocol_recognise(datagram->payload, datagram->size);
    for (size_t p = 0; protocol && p < PROTOCOL_COUNT; p++)
        if (protocols[p] == protocol)
            g_hash_table_insert(decoding->flows, flow, source = decoding->sources[p]);
    return source;
}

static bool hand_over_frames(struct capture_rows *decoding, struct error *err)
{
    struct ring *ring = &decoding->ring;
    ring->header->reserved = 0;
    bool ok = intake_commit(decoding->intake);
    assert(ok); /* The ring is as large as the builder. */
    for (uint64_t at = 0; at < ring->header->reserved; at += ring_frame(ring, at)->size)
        FOR_EACH_RECORD (record, ring_frame(ring, at))
            ok = ok && (record->kind != RECORD_ROWS || hand_over(decoding, record, err));
    return ok;
}

/* Telling a second channel from a second line takes a look ahead, which a paced sender lacks. */
static bool check_channel(struct capture_rows *decoding, const struct datagram *datagram,
                          struct error *err)
{
    struct envelope envelope;
    const struct protocol *protocol = g_hash_table_contains(decoding->flows, flow_of(datagram))
                                          ? NULL
                                          : protocol_recognise(datagram->payload, datagram->size);
    return !protocol || !protocol->hides_channel ||
           protocol->open(datagram->payload, datagram->size, &envelope) != COUNT_STORED ||
           g_hash_table_add(decoding->sessions, g_bytes_new(envelope.session, SESSION_SIZE)) ||
           error_set(err,
                     "%s is a further group of %s, and may be another channel or another line; "
                     "load the capture, and then replay with --db",
                     endpoint_format(datagram->to).text, protocol->name);
}

bool capture_rows_add(struct capture_rows *decoding, const struct packet *packet, struct error *err)
{
    struct datagram datagram;
    if (packet_parse(packet, &datagram) != NOT_FOREIGN)
        return true;
    if (!check_channel(decoding, &datagram, err))
        return false;
    struct source *source = source_of(decoding, &datagram);
    if (!source)
        return true;
    intake_add(decoding->intake, source, LINE_LOAD, packet, &datagram);
    return hand_over_frames(decoding, err);
}

bool capture_rows_end(struct capture_rows *decoding, struct error *err)
{
    while (intake_release(decoding->intake, 0, HOLDERS_ALL))
        if (!hand_over_frames(decoding, err))
            return false;
    return true;
}
