#include "tp/subscribe/batcher.h"

#include <glib.h>

#define BATCH_BYTES (256 * KIB)

struct gathering {
    struct wire_rows like;
    struct column_set columns;
    struct output bytes;
    size_t *offsets;
};

struct batcher {
    size_t rows_max;
    bool keeps_order;
    bool (*take)(void *context, const struct wire_rows *rows, struct error *err);
    void *context;
    const uint8_t **rows;
    size_t open;
    struct gathering tables[SCHEMA_TABLES_MAX];
};

struct batcher *batcher_new(size_t rows_max, bool keeps_order,
                            bool (*take)(void *context, const struct wire_rows *rows,
                                         struct error *err),
                            void *context)
{
    struct batcher *batcher = g_new0(struct batcher, 1);
    batcher->rows_max = rows_max;
    batcher->keeps_order = keeps_order;
    batcher->take = take;
    batcher->context = context;
    batcher->rows = g_new(const uint8_t *, rows_max);
    return batcher;
}

void batcher_free(struct batcher *batcher)
{
    if (!batcher)
        return;
    for (size_t t = 0; t < COUNT_OF(batcher->tables); t++) {
        output_free(&batcher->tables[t].bytes);
        g_free(batcher->tables[t].offsets);
    }
    g_free(batcher->rows);
    g_free(batcher);
}

bool batcher_flush(struct batcher *batcher, struct error *err)
{
    size_t open = batcher->open;
    batcher->open = 0;
    for (struct gathering *table = batcher->tables; table < batcher->tables + open; table++) {
        for (size_t i = 0; i < table->like.count; i++)
            batcher->rows[i] = (const uint8_t *)table->bytes.start + table->offsets[i];
        if (!batcher->take(batcher->context, &table->like, err))
            return false;
    }
    return true;
}

static struct gathering *begin(struct batcher *batcher, const struct wire_rows *like)
{
    struct gathering *table = &batcher->tables[batcher->open++];
    table->like = (struct wire_rows){like->def,  like->column_count, &table->columns,
                                     like->date, batcher->rows,      0};
    if (like->columns)
        table->columns = *like->columns;
    else
        memset(&table->columns, 0xff, sizeof table->columns);
    table->offsets = table->offsets ?: g_new(size_t, batcher->rows_max);
    output_clear(&table->bytes);
    return table;
}

bool batcher_add(struct batcher *batcher, const struct wire_rows *like, const uint8_t *row,
                 size_t size, struct error *err)
{
    struct gathering *table = batcher->tables, *end = table + batcher->open;
    while (table < end && table->like.def != like->def)
        table++;
    bool must_flush =
        table == end ? batcher->keeps_order || batcher->open == COUNT_OF(batcher->tables)
                     : table->like.date != like->date ||
                           (like->columns &&
                            memcmp(like->columns, &table->columns, sizeof table->columns) != 0);
    if (must_flush && !batcher_flush(batcher, err))
        return false;
    if (must_flush || table == end)
        table = begin(batcher, like);
    table->offsets[table->like.count++] = output_held(&table->bytes);
    output_write(&table->bytes, row, size);
    return (table->like.count < batcher->rows_max && output_held(&table->bytes) < BATCH_BYTES) ||
           batcher_flush(batcher, err);
}
