#include "tp/repair.h"

#include "base/log.h"
#include "store/rdb/shard.h"
#include "store/rdb/view.h"
#include "tp/journal/cursor.h"

/* A private RDB that takes the rows of one part. */
struct replay {
    const struct plant *plant;
    const struct part_entry *entry;
    struct rdb rdb;
    struct shard *shard;
    uint64_t rows;
};

static bool take_frame(struct replay *replay, const struct frame *frame, uint64_t position)
{
    const struct part_entry *entry = replay->entry;
    FOR_EACH_RECORD (record, frame) {
        if (record->kind != RECORD_ROWS)
            continue;
        struct row_block block = record_block(record);
        if (block.table != entry->table || block.date != entry->date || block.late != entry->late)
            continue;
        replay->rows += block.count;
        if (!shard_add(replay->shard, replay->plant->schema, &block, position))
            return false;
    }
    return shard_publish(replay->shard, position + frame->size);
}

static bool replay_rows(struct replay *replay, struct error *err)
{
    struct cursor *cursor = cursor_new(replay->plant, NULL, true, replay->entry->from);
    bool ok = true;
    while (ok && replay->rows < replay->entry->rows) {
        struct frames frames;
        enum cursor_result result = cursor_read(cursor, &frames, err);
        if (result == CURSOR_END)
            break;
        /* What was lost before the part was written is not in it. Any other loss shows below. */
        ok = result != CURSOR_FAILED;
        if (result == CURSOR_FRAMES)
            FOR_EACH_FRAME (position, &frames)
                if (ok && position < replay->entry->to)
                    ok = take_frame(replay, frames_at(&frames, position), position) ||
                         error_set(err, "its rows do not fit in memory");
        if (cursor_position(cursor) >= replay->entry->to)
            break;
    }
    cursor_free(cursor);
    return ok && (replay->rows == replay->entry->rows ||
                  error_set(err, "the journal no longer has all of its rows"));
}

static bool rebuild(const struct plant *plant, struct storage *storage,
                    const struct part_entry *entry, struct error *err)
{
    if (entry->loaded)
        return error_set(err, "its rows came from a text file, and are not in the journal");
    struct replay replay = {plant, entry, .rows = 0};
    /* Only address space, so there is room to spare for half-empty chunks. */
    bool ok = region_create_private(&replay.rdb.pool, GIB + entry->bytes * 16, err) &&
              rdb_format(&replay.rdb, 1, err) &&
              (replay.shard = shard_new(&replay.rdb, 0, &(struct sharding){0}, NULL, err)) &&
              replay_rows(&replay, err);
    struct rdb_view *view = ok ? rdb_view_new(&replay.rdb) : NULL;
    struct rdb_rows *rows =
        ok ? rdb_view_rows(view, entry->table, &plant->schema->tables[entry->table], entry->from,
                           entry->to, err)
           : NULL;
    ok =
        rows && storage_replace_part(storage, plant->schema, entry, &rows->streams->partition, err);
    rdb_rows_free(rows);
    rdb_view_free(view);
    shard_free(replay.shard);
    rdb_close(&replay.rdb);
    return ok;
}

bool parts_repair(const struct plant *plant, struct storage *storage, int32_t date,
                  struct error *err)
{
    if (!storage_settle(storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    bool ok = true;
    for (size_t i = 0; i < manifest->parts->len; i++) {
        const struct part_entry *entry = manifest_part(manifest, i);
        if (date != NULL_INT && entry->date != date)
            continue;
        struct error damage, failure;
        struct part *part = part_entry_open(plant->directory, entry, plant->schema, &damage);
        bool is_sound = part && part_verify(part, &damage);
        part_close(part);
        if (is_sound || !part_is_lost(&damage))
            continue;
        g_autofree char *path = part_entry_path(plant->directory, entry);
        if (rebuild(plant, storage, entry, &failure))
            log_warning("%s was damaged or missing, and is rebuilt from the journal", path);
        else
            ok = error_set(
                err, "%s is damaged or missing and cannot be rebuilt: %s; restore it from a backup",
                path, failure.text);
    }
    return ok;
}
