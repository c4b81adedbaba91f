#include "tp/follower.h"

#include <errno.h>

#include "base/log.h"
#include "tp/cursor.h"

bool follower_open(struct follower *follower, const struct manifest *manifest, struct error *err)
{
    uint64_t position = MAX(manifest->position, JOURNAL_START);
    *follower = (struct follower){.stored = position, .position = position};
    return ledger_create(&follower->ledger, err) &&
           ledger_load_text(follower->ledger.base, manifest->ledger, err);
}

void follower_close(struct follower *follower)
{
    region_close(&follower->ledger);
    *follower = (struct follower){0};
}

static void take_frame(struct follower *follower, const struct frame *frame)
{
    FOR_EACH_RECORD (record, frame)
        if (record->kind == RECORD_ROWS)
            follower->rows += ((const struct rows_record *)record)->count;
    ledger_apply_frame(follower->ledger.base, frame);
    follower->position += frame->size;
}

bool follower_advance(struct follower *follower, const struct live *live, uint64_t rows_max,
                      struct error *err)
{
    uint64_t durable = live->ring.header->durable, applied = rdb_position(&live->rdb);
    uint64_t limit = MIN(durable, applied);
    if (follower->position >= limit || follower->rows >= rows_max)
        return true;
    struct cursor *cursor = cursor_new(live->plant, &live->ring, false, follower->position);
    enum cursor_result result = CURSOR_FRAMES;
    while (result != CURSOR_END && follower->position < limit && follower->rows < rows_max) {
        struct frames frames;
        if ((result = cursor_read(cursor, &frames, err)) == CURSOR_FAILED)
            break;
        if (result == CURSOR_LOST)
            log_warning("%s", err->text);
        /* Positions between two starts of capture may be unused. */
        follower->position =
            MIN(result == CURSOR_FRAMES ? frames.from : cursor_position(cursor), limit);
        while (result == CURSOR_FRAMES && follower->position < MIN(frames.to, limit) &&
               follower->rows < rows_max)
            take_frame(follower, frames_at(&frames, follower->position));
    }
    cursor_free(cursor);
    return result != CURSOR_FAILED;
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
    struct writedown writedown = {follower->stored, follower->position, ledger,
                                  (struct fresh_rows *)streams->data, streams->len};
    if (!storage_write_down(storage, live->plant->schema, &writedown, err))
        return false;
    follower->stored = follower->position;
    follower->rows = 0;
    return true;
}
