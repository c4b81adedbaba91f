#include "tp/journal/builder.h"

void builder_reset(struct builder *builder)
{
    builder->frame = builder->bytes;
    builder->end = builder->bytes + sizeof(struct frame);
    builder->block = NULL;
    builder->shape = NULL;
    builder->rows = 0;
}

void builder_close_block(struct builder *builder)
{
    struct rows_record *block = builder->block;
    if (!block)
        return;
    store_u64(builder->end, 0);
    block->record.size = align_up(builder->end - (uint8_t *)block, 8);
    builder->end = (uint8_t *)block + (block->count ? block->record.size : 0);
    builder->block = NULL;
    builder->shape = NULL;
}

void *builder_record(struct builder *builder, enum record_kind kind, uint8_t detail,
                     uint16_t subject, size_t size)
{
    builder_close_block(builder);
    struct record *record = (struct record *)builder->end;
    size = align_up(size, 8);
    builder->end += size;
    assert(builder_size(builder) + 2 * FRAME_UNIT <= FRAME_MAX);
    store_u64(builder->end - 8, 0);
    *record = (struct record){kind, detail, subject, size};
    return record;
}

void builder_open_block(struct builder *builder, const struct row_shape *shape, int32_t date,
                        bool late)
{
    struct rows_record *block =
        builder_record(builder, RECORD_ROWS, shape->word_count | (late ? ROWS_LATE : 0),
                       shape->table, sizeof *block + shape->word_count * sizeof *block->columns);
    block->date = date;
    block->count = 0;
    block->stride = shape->stride;
    block->columns[0] = shape->columns.words[0];
    for (size_t w = 1; w < shape->word_count; w++)
        block->columns[w] = shape->columns.words[w];
    builder->block = block;
    builder->shape = shape;
}

void builder_finish(struct builder *builder, uint32_t schema_version, int64_t time)
{
    builder_close_block(builder);
    memset(builder->end, 0, FRAME_UNIT);
    struct frame *frame = (struct frame *)builder->frame;
    *frame = (struct frame){
        .size = align_up(builder->end - builder->frame + sizeof(struct record), FRAME_UNIT),
        .schema_version = schema_version,
        .kind = FRAME_DATA,
        .time = time,
    };
    frame->crc = frame_checksum(frame);
    builder->frame += frame->size;
    builder->end = builder->frame + sizeof *frame;
}
