#include "tp/journal/piece.h"

#include <glib.h>
#include <lz4.h>

#include "tp/journal/lane.h"

#define SHAPES_MAX 16 /* The rows of any more are left to LZ4. */
#define STRIDE_MIN 16 /* Time and symbol. */
#define RUNS_MAX (PIECE_SIZE / STRIDE_MIN)

struct piece_head {
    uint32_t block_size, run_count;
    uint16_t strides[SHAPES_MAX];
};

struct run {
    uint16_t gap; /* Bytes since the run before. */
    uint16_t count, shape;
};
static_assert(sizeof(struct piece_head) == 40 && sizeof(struct run) == 6, "these are stored");

/* What LZ4 gets. */
struct outline {
    struct piece_head head;
    union {
        struct run runs[RUNS_MAX];
        char bytes[RUNS_MAX * sizeof(struct run) + PIECE_SIZE];
    };
};

struct survey {
    struct outline outline;
    struct row_block shapes[SHAPES_MAX];
    size_t shape_count, runs_end;
};

/* Gives SHAPES_MAX if there is no room for another. */
static size_t find_shape(struct survey *survey, const struct row_block *block)
{
    size_t s = 0;
    while (s < survey->shape_count &&
           (survey->shapes[s].table != block->table || survey->shapes[s].stride != block->stride))
        s++;
    if (s == survey->shape_count && s < SHAPES_MAX) {
        survey->shapes[survey->shape_count++] = *block;
        survey->outline.head.strides[s] = block->stride;
    }
    return s;
}

/* `start` is where the record lies, counting from the piece. */
static void add_run(struct survey *survey, const struct record *record, int64_t start)
{
    struct row_block block = record_block(record);
    int64_t stride = block.stride, head = block.rows - (const uint8_t *)record;
    int64_t first = start + head, end = first + block.count * stride;
    if (stride < STRIDE_MIN || end > start + record->size)
        return;
    if (first < 0)
        first += (stride - 1 - first) / stride * stride;
    int64_t count = (MIN(end, (int64_t)PIECE_SIZE) - first) / stride;
    size_t shape = count > 0 ? find_shape(survey, &block) : SHAPES_MAX;
    if (shape == SHAPES_MAX)
        return;
    survey->outline.runs[survey->outline.head.run_count++] =
        (struct run){first - survey->runs_end, count, shape};
    survey->runs_end = first + count * stride;
}

/* A frame that outlived a crash is taken on trust no further than its size. */
static void survey_frame(struct survey *survey, const struct frame *frame, int64_t start)
{
    for (size_t at = sizeof *frame;
         frame->kind == FRAME_DATA && at + sizeof(struct rows_record) <= frame->size;) {
        const struct record *record = (const void *)((const uint8_t *)frame + at);
        if (!record->size || record->size % 8 || record->size > frame->size - at)
            return;
        if (record->kind == RECORD_ROWS || record->kind == RECORD_RELAYED)
            add_run(survey, record, start + (int64_t)at);
        at += record->size;
    }
}

/* A wide cell has lanes of its own, and narrow neighbours share one. */
static size_t plan_lanes(const struct row_block *shape, const struct schema *schema,
                         struct lane *lanes)
{
    const struct table_def *table =
        shape->table < schema->table_count ? &schema->tables[shape->table] : NULL;
    size_t count = 0, left = shape->stride;
    for (size_t c = 0; table && c < MIN(table->column_count, shape->word_count * 64); c++) {
        const struct column_def *column = &table->columns[c];
        size_t width = cell_width(column);
        if (!(shape->columns[c / 64] >> c % 64 & 1) || width > left)
            continue;
        left -= width;
        if (count && lanes[count - 1].width + width <= 8)
            lanes[count - 1].width += width;
        else
            for (size_t done = 0; done < width; done += 8)
                lanes[count++] =
                    (struct lane){MIN(width, 8), column->type == TYPE_FLOAT && !column->is_list};
    }
    for (; left; left -= lanes[count++].width)
        lanes[count] = (struct lane){MIN(left, 8), false};
    return count;
}

/* Where in the piece each row of a shape is. The runs lie within the piece. */
static size_t list_rows(const struct outline *outline, size_t shape, uint32_t *offsets)
{
    size_t count = 0, at = 0;
    for (const struct run *run = outline->runs; run < outline->runs + outline->head.run_count;
         run++) {
        size_t stride = outline->head.strides[run->shape];
        at += run->gap;
        for (size_t i = 0; run->shape == shape && i < run->count; i++)
            offsets[count++] = at + i * stride;
        at += run->count * stride;
    }
    return count;
}

static uint8_t *pack_shape(const struct survey *survey, size_t shape, const struct schema *schema,
                           const uint8_t *piece, uint8_t *to, const uint8_t *end)
{
    struct lane lanes[SCHEMA_COLUMNS_MAX + UINT16_MAX / 8 + 1];
    uint32_t offsets[RUNS_MAX];
    size_t lane_count = plan_lanes(&survey->shapes[shape], schema, lanes);
    size_t rows = list_rows(&survey->outline, shape, offsets);
    for (size_t first = 0; first < rows; first += LANE_ROWS_MAX)
        for (size_t l = 0, at = 0; l < lane_count; at += lanes[l++].width) {
            if (end - to < LANE_ROOM)
                return NULL;
            to = lane_pack(to, lanes[l], piece + at, offsets + first,
                           MIN(rows - first, LANE_ROWS_MAX));
        }
    return to;
}

/* Gives the outline's size. */
static size_t copy_gaps(struct outline *outline, const uint8_t *piece)
{
    const struct run *runs_end = outline->runs + outline->head.run_count;
    char *to = outline->bytes + outline->head.run_count * sizeof(struct run);
    size_t at = 0;
    for (const struct run *run = outline->runs; run < runs_end; run++) {
        to = mempcpy(to, piece + at, run->gap);
        at += run->gap + (size_t)run->count * outline->head.strides[run->shape];
    }
    return (char *)mempcpy(to, piece + at, PIECE_SIZE - at) - outline->bytes;
}

size_t piece_pack(const struct ring *ring, const struct schema *schema, uint64_t position,
                  uint64_t *frame, uint8_t *to, size_t room)
{
    if (room <= sizeof(struct piece_head))
        return 0;
    g_autofree struct survey *survey = g_new(struct survey, 1);
    struct outline *outline = &survey->outline;
    outline->head = (struct piece_head){0};
    survey->shape_count = survey->runs_end = 0;
    while (*frame + ring_frame(ring, *frame)->size <= position)
        *frame += ring_frame(ring, *frame)->size;
    for (uint64_t at = *frame; at < position + PIECE_SIZE; at += ring_frame(ring, at)->size)
        survey_frame(survey, ring_frame(ring, at), (int64_t)(at - position));

    const uint8_t *piece = (const uint8_t *)ring_frame(ring, position);
    outline->head.block_size =
        LZ4_compress_default(outline->bytes, (char *)to + sizeof outline->head,
                             copy_gaps(outline, piece), room - sizeof outline->head);
    uint8_t *next =
        (uint8_t *)mempcpy(to, &outline->head, sizeof outline->head) + outline->head.block_size;
    for (size_t s = 0; next && s < survey->shape_count; s++)
        next = pack_shape(survey, s, schema, piece, next, to + room);
    return next && outline->head.block_size ? next - to : 0;
}

/* Puts back the bytes that are in no run, and checks the runs. */
static bool fill_gaps(const struct outline *outline, size_t size, uint8_t *piece)
{
    size_t used = outline->head.run_count * sizeof(struct run), at = 0;
    if (outline->head.run_count > RUNS_MAX || used > size)
        return false;
    for (const struct run *run = outline->runs; run < outline->runs + outline->head.run_count;
         run++) {
        size_t stride = run->shape < SHAPES_MAX ? outline->head.strides[run->shape] : 0;
        if (stride < STRIDE_MIN || used + run->gap > size ||
            at + run->gap + run->count * stride > PIECE_SIZE)
            return false;
        memcpy(piece + at, outline->bytes + used, run->gap);
        used += run->gap;
        at += run->gap + run->count * stride;
    }
    if (size - used != PIECE_SIZE - at)
        return false;
    memcpy(piece + at, outline->bytes + used, size - used);
    return true;
}

static bool unpack_shape(const struct outline *outline, size_t shape, const uint8_t **from,
                         const uint8_t *end, uint8_t *piece)
{
    uint32_t offsets[RUNS_MAX];
    size_t rows = list_rows(outline, shape, offsets), stride = outline->head.strides[shape];
    for (size_t first = 0; first < rows; first += LANE_ROWS_MAX)
        for (size_t at = 0, width; at < stride; at += width) {
            width = lane_unpack(from, end, piece + at, offsets + first,
                                MIN(rows - first, LANE_ROWS_MAX));
            if (!width || at + width > stride)
                return false;
        }
    return true;
}

bool piece_unpack(const uint8_t *from, size_t size, uint8_t *piece)
{
    g_autofree struct outline *outline = g_new(struct outline, 1);
    const uint8_t *end = from + size;
    if (size < sizeof outline->head)
        return false;
    memcpy(&outline->head, from, sizeof outline->head);
    from += sizeof outline->head;
    if (outline->head.block_size > (size_t)(end - from))
        return false;
    int expanded = LZ4_decompress_safe((const char *)from, outline->bytes, outline->head.block_size,
                                       sizeof outline->bytes);
    bool ok = expanded >= 0 && fill_gaps(outline, expanded, piece);
    from += outline->head.block_size;
    for (size_t s = 0; ok && s < SHAPES_MAX && outline->head.strides[s]; s++)
        ok = unpack_shape(outline, s, &from, end, piece);
    return ok;
}
