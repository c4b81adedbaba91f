#include "tp/follower.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "tp/journal/cursor.h"

#define AHEAD_MAX (32 * MIB)
#define READ_AT_ONCE (64 * MIB)
#define SCOUT_PAUSE_NS (2 * NS_PER_MS)

/* A frame less its rows, or a range of positions that has no frame. */
struct outline {
    uint64_t end;
    uint32_t rows, size; /* The second is of the records that follow. */
};

bool follower_open(struct follower *follower, const char *directory,
                   const struct manifest *manifest, struct error *err)
{
    uint64_t position = MAX(manifest->position, JOURNAL_START);
    *follower = (struct follower){
        .stored = position, .position = position, .ahead = g_byte_array_new(), .read_to = position};
    struct error fault;
    follower->kept = kept_read(directory, manifest, &fault);
    if (*fault.text)
        log_warning("%s; books will not survive a restart until their feed's next run", fault.text);
    return ledger_create(&follower->ledger, err) &&
           ledger_load_text(follower->ledger.base, manifest->ledger, err);
}

void follower_close(struct follower *follower)
{
    region_close(&follower->ledger);
    kept_free(follower->kept);
    if (follower->ahead)
        g_byte_array_unref(follower->ahead);
    *follower = (struct follower){0};
}

static void outline_frame(struct follower *follower, const struct frame *frame, uint64_t end)
{
    struct outline outline = {.end = follower->read_to = end};
    size_t start = follower->ahead->len;
    g_byte_array_set_size(follower->ahead, start + sizeof outline);
    FOR_EACH_RECORD (record, frame) {
        if (record->kind == RECORD_ROWS)
            outline.rows += ((const struct rows_record *)record)->count;
        else if (record->kind != RECORD_RAW && record->kind != RECORD_PACKET)
            g_byte_array_append(follower->ahead, (const uint8_t *)record, record->size);
    }
    ledger_note_tables(follower->ledger.base, frame);
    outline.size = follower->ahead->len - start - sizeof outline;
    memcpy(follower->ahead->data + start, &outline, sizeof outline);
}

static bool read_ahead(struct follower *follower, const struct live *live, struct error *err)
{
    if (follower->read_to >= live->ring.header->reserved)
        return true;
    if (follower->taken && follower->taken >= follower->ahead->len / 2) {
        g_byte_array_remove_range(follower->ahead, 0, follower->taken);
        follower->taken = 0;
    }
    struct cursor *cursor = cursor_new(live->plant, &live->ring, false, follower->read_to);
    enum cursor_result result = CURSOR_FRAMES;
    for (uint64_t end = follower->read_to + READ_AT_ONCE;
         result != CURSOR_END && follower->read_to < end && follower->ahead->len < AHEAD_MAX;) {
        struct frames frames;
        if ((result = cursor_read(cursor, &frames, err)) == CURSOR_FAILED)
            break;
        if (result == CURSOR_LOST)
            log_warning("%s", err->text);
        if (result != CURSOR_FRAMES)
            frames = (struct frames){cursor_position(cursor), cursor_position(cursor), NULL};
        if (frames.from > follower->read_to) /* Lost, or unused between two starts of capture. */
            outline_frame(follower, &(struct frame){.kind = FRAME_PAD}, frames.from);
        FOR_EACH_FRAME (position, &frames)
            outline_frame(follower, frames_at(&frames, position),
                          position + frames_at(&frames, position)->size);
    }
    cursor_free(cursor);
    return result != CURSOR_FAILED;
}

static void take_outline(struct follower *follower, uint64_t limit)
{
    const struct outline *outline = (const void *)(follower->ahead->data + follower->taken);
    follower->position = MIN(outline->end, limit); /* Only a range with no frame can pass it. */
    if (outline->end > limit)
        return;
    const uint8_t *records = (const uint8_t *)(outline + 1);
    for (const struct record *record = (const void *)records;
         (const uint8_t *)record < records + outline->size; record = record_next(record)) {
        ledger_apply(follower->ledger.base, record);
        kept_apply(follower->kept, record);
    }
    follower->rows += outline->rows;
    follower->taken += sizeof *outline + outline->size;
}

bool follower_advance(struct follower *follower, const struct live *live, uint64_t rows_max,
                      struct error *err)
{
    uint64_t durable = live->ring.header->durable, applied = rdb_position(&live->rdb);
    uint64_t limit = MIN(durable, applied);
    do {
        if (!read_ahead(follower, live, err))
            return false;
        if (follower->position == follower->read_to)
            break;
        while (follower->position < MIN(limit, follower->read_to) && follower->rows < rows_max)
            take_outline(follower, limit);
    } while (follower->position < limit && follower->rows < rows_max);
    return true;
}

static bool list_streams(const struct follower *follower, const struct live *live, GPtrArray *held,
                         GArray *streams, struct error *err)
{
    const struct schema *schema = live->plant->schema;
    for (size_t table = 0; table < schema->table_count; table++) {
        struct rdb_rows *rows = rdb_view_rows(live->view, table, &schema->tables[table],
                                              follower->stored, follower->position, err);
        if (!rows)
            return false;
        g_ptr_array_add(held, rows);
        for (struct rdb_stream *s = rows->streams; s && s < rows->streams + rows->stream_count; s++)
            g_array_append_vals(streams,
                                &(struct fresh_rows){table, s->date, s->late, &s->partition}, 1);
    }
    return true;
}

struct scout {
    struct follower *follower;
    const struct live *live;
    _Atomic bool must_stop;
};

/* If it fails, follower_advance() meets the same failure and reports it. */
static void *run_scout(void *context)
{
    struct scout *scout = context;
    struct error err;
    while (!scout->must_stop && read_ahead(scout->follower, scout->live, &err))
        clock_sleep_ns(SCOUT_PAUSE_NS);
    return NULL;
}

bool follower_write_down(struct follower *follower, const struct live *live,
                         struct storage *storage, struct error *err)
{
    if (follower->position == follower->stored)
        return true;
    const struct rdb_header *rdb = rdb_header(&live->rdb);
    if (rdb->schema_version > live->plant->schema->version || rdb->start > follower->stored ||
        rdb_position(&live->rdb) < follower->position)
        return error_format(err, ESTALE, "capture has changed under the writer"), false;

    g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)rdb_rows_free);
    g_autoptr(GArray) streams = g_array_new(false, false, sizeof(struct fresh_rows));
    if (!list_streams(follower, live, held, streams, err))
        return false;
    json_auto_t *saved = ledger_save(follower->ledger.base);
    g_autofree char *ledger = json_dumps(saved, JSON_COMPACT);
    g_autoptr(GBytes) kept = kept_save_changed(follower->kept);
    struct writedown writedown = {follower->stored, follower->position,
                                  ledger,           (struct fresh_rows *)streams->data,
                                  streams->len,     kept};
    struct scout scout = {follower, live, false};
    GThread *thread = g_thread_new("scout", run_scout, &scout);
    bool ok = storage_write_down(storage, live->plant->schema, &writedown, err);
    scout.must_stop = true;
    g_thread_join(thread);
    if (!ok)
        return false;
    follower->stored = follower->position;
    follower->rows = 0;
    return true;
}
