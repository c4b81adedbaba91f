#include "tp/feeder.h"

static_assert(FRAME_UNIT == RDB_POSITION_UNIT, "chunks count positions in frame units");

void feeder_give(struct feeder *feeder, const struct frames *frames)
{
    feeder->frames = *frames;
    feeder->position = frames->from;
    feeder->record = NULL;
    feeder->busy = true;
}

bool feeder_work(struct feeder *feeder)
{
    const struct schema *schema = *feeder->schema;
    while (feeder->position < feeder->frames.to) {
        const struct frame *frame = frames_at(&feeder->frames, feeder->position);
        const struct record *record = feeder->record ? feeder->record : frame_first_record(frame);
        for (; record->kind != RECORD_END; record = record_next(record)) {
            if (record->kind != RECORD_ROWS)
                continue;
            struct row_block block = record_block(record);
            feeder->record = record;
            if (!shard_add(feeder->shard, schema, &block, feeder->position))
                return false;
        }
        feeder->record = NULL;
        feeder->position += frame->size;
    }
    feeder->busy = !shard_publish(feeder->shard, cursor_position(feeder->cursor));
    return !feeder->busy;
}
