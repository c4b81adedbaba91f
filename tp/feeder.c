#include "tp/feeder.h"

#include "base/clock.h"

static_assert(FRAME_UNIT == RDB_POSITION_UNIT, "chunks count positions in frame units");

void feeder_give(struct feeder *feeder, const struct frames *frames)
{
    feeder->frames = *frames;
    feeder->position = frames->from;
    feeder->record = NULL;
    feeder->busy = true;
}

/* The newest row's own time, if it is that of a live sender. A replay's says nothing of transit. */
static int64_t sent_at(const struct frame *frame)
{
    int64_t newest = NULL_LONG;
    FOR_EACH_RECORD (record, frame) {
        if (record->kind == RECORD_COUNTS)
            newest = MAX(newest, ((const struct counts_record *)record)->time_max);
    }
    bool is_live =
        newest != NULL_LONG && newest <= frame->time && newest + NS_PER_MINUTE > frame->time;
    return is_live ? newest : frame->time;
}

bool feeder_work(struct feeder *feeder)
{
    const struct schema *schema = *feeder->schema;
    while (feeder->position < feeder->frames.to) {
        const struct frame *frame = frames_at(&feeder->frames, feeder->position);
        const struct record *record = feeder->record ? feeder->record : frame_first_record(frame);
        int64_t sent = sent_at(frame);
        for (; record->kind != RECORD_END; record = record_next(record)) {
            if (record->kind != RECORD_ROWS)
                continue;
            struct row_block block = record_block(record);
            feeder->record = record;
            if (!shard_add(feeder->shard, schema, &block, feeder->position))
                return false;
            shard_meter(feeder->shard, &block, sent, frame->time);
        }
        feeder->record = NULL;
        feeder->position += frame->size;
    }
    feeder->busy = !shard_publish(feeder->shard, cursor_position(feeder->cursor));
    return !feeder->busy;
}
