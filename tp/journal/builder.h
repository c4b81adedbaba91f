/* tp/journal/builder.h - puts frames together in memory that stays in the cache, ready for one copy
 * into the ring. Threads: one. */
#pragma once

#include "tp/journal/frame.h"

/* Empty the builder once it holds this much. What is left of FRAME_MAX holds any one packet. */
#define BUILDER_FULL (24 * KIB)
/* A shard needs a chunk for each table and date in a frame, so a frame's dates are few. */
#define DATE_CHANGES_MAX 2

struct builder {
    uint8_t *frame, *end;      /* The frame being built, after any finished ones. */
    struct rows_record *block; /* The record that the next like row extends, if any. */
    const struct row_shape *shape;
    uint32_t rows; /* Kept since its user last zeroed this. */
    alignas(CACHE_LINE) uint8_t bytes[FRAME_MAX];
};

void builder_reset(struct builder *builder);

static inline size_t builder_size(const struct builder *builder)
{
    return builder->end - builder->bytes;
}

static inline bool builder_is_full(const struct builder *builder)
{
    return builder_size(builder) >= BUILDER_FULL;
}

void builder_open_block(struct builder *builder, const struct row_shape *shape, int32_t date,
                        bool late);
void builder_close_block(struct builder *builder);

/* Room for a row and its tail. It counts only once builder_keep_row() is called. */
ALWAYS_INLINE uint8_t *builder_row(struct builder *builder, const struct row_shape *shape,
                                   int32_t date, bool late)
{
    const struct rows_record *block = builder->block;
    if (UNLIKELY(builder->shape != shape || block->date != date ||
                 (bool)(block->record.detail & ROWS_LATE) != late))
        builder_open_block(builder, shape, date, late);
    return builder->end;
}

/* `size` is the shape's stride and the tail. */
ALWAYS_INLINE void builder_keep_row(struct builder *builder, size_t size)
{
    builder->end += size;
    builder->rows++;
    if (UNLIKELY(++builder->block->count == UINT16_MAX || size != builder->block->stride))
        builder_close_block(builder);
}

/* How many more rows with no tail could follow the last, at builder->end, and keeping them. */
static inline size_t builder_block_room(const struct builder *builder)
{
    return builder->block ? UINT16_MAX - 1 - builder->block->count : 0;
}

static inline void builder_keep_rows(struct builder *builder, size_t count)
{
    if (count) {
        builder->end += count * builder->block->stride;
        builder->block->count += count;
        builder->rows += count;
    }
}

/* Room for any other record, with its header filled in. */
void *builder_record(struct builder *builder, enum record_kind kind, uint8_t detail,
                     uint16_t subject, size_t size);

/* Finishes the frame, all but its stamp, and begins another after it. */
void builder_finish(struct builder *builder, uint32_t schema_version, int64_t time);
