/* Upserts into a keyed table that nothing but its variable refers to. */
#include "store/query/kernels/keys.h"
#include "store/query/lists.h"
#include "store/query/run.h"
#include "store/query/tables.h"

/* A smaller table is soon copied, and more rows pay for the copy of a larger one. */
#define TABLE_MIN 64
#define ROWS_MAX 64
/* An index costs about as much as this many copies. */
#define UPSERTS_BEFORE_INDEX 4

static struct key_index *known_index(struct lookups *lookups, const struct value *keys)
{
    for (size_t i = 0; i < COUNT_OF(lookups->keyed); i++)
        if (lookups->keyed[i].keys == keys)
            return &lookups->keyed[i];
    return NULL;
}

/* Of up to BLOCK rows of a table of keys. */
static const int64_t *const *words_of(const struct value *keys, size_t first, size_t count)
{
    const int64_t **words = scratch_new(keys->columns->count, sizeof *words);
    for (int64_t k = 0; k < keys->columns->count; k++) {
        const struct value *column = keys->columns->items[k];
        words[k] = items_to_words(scratch_new(count, sizeof(int64_t)), column->type,
                                  column->bytes + first * type_width(column->type), count);
    }
    return words;
}

static struct key_index *new_index(struct lookups *lookups, struct value *keys)
{
    size_t mark = pool_mark();
    struct grouper *rows = scratch_new(1, sizeof *rows);
    *rows = grouper_new(keys->columns->count);
    struct value *memory = pool_collect(mark);
    for (size_t at = 0, count = checked_rows(keys->count); at < count; at += BLOCK) {
        size_t block_mark = pool_mark(), size = MIN(BLOCK, count - at);
        uint32_t places[BLOCK];
        grouper_add(rows, words_of(keys, at, size), size, places);
        pool_drain(block_mark);
    }
    struct key_index *index = &lookups->keyed[lookups->next_keyed++ % COUNT_OF(lookups->keyed)];
    value_release(index->keys);
    value_release(index->memory);
    *index = (struct key_index){value_retain(keys), value_retain(memory), rows};
    pool_drain(mark);
    return index;
}

/* Whether the items can go into the columns as they are, leaving lists that q would make. */
static bool columns_fit(const struct value *table, const struct value *rows, bool are_keys)
{
    for (int64_t c = 0; c < table->columns->count; c++) {
        const struct value *column = table->columns->items[c], *given = rows->columns->items[c];
        if (column->type != given->type || !is_list(column) || given->depth > column->depth ||
            (are_keys && !has_words(column->type)))
            return false;
        for (int64_t i = 0; column->type == TYPE_ANY && i < given->count; i++)
            if (!is_list(given->items[i]))
                return false;
    }
    return true;
}

static void make_room(struct value *table, int64_t more)
{
    for (int64_t c = 0; c < table->columns->count; c++)
        list_set(table->columns, c, with_room(table->columns->items[c], more));
}

/* `place` may be the table's count. */
static void put_row(struct value *table, int64_t place, const struct value *rows, int64_t row)
{
    for (int64_t c = 0; c < table->columns->count; c++) {
        struct value *column = table->columns->items[c], *given = rows->columns->items[c];
        size_t width = type_width(column->type);
        if (column->type == TYPE_ANY && place == column->count)
            column->items[place] = &generic_null;
        if (column->type == TYPE_ANY)
            list_set(column, place, given->items[row]);
        else
            memcpy(column->bytes + place * width, given->bytes + row * width, width);
        column->count += place == column->count;
        column->attribute = 0;
    }
    table->count += place == table->count;
}

static bool are_new(const struct key_index *index, struct value *keys)
{
    uint32_t places[ROWS_MAX];
    grouper_find(index->rows, words_of(keys, 0, keys->count), keys->count, places);
    for (int64_t i = 0; i < keys->count; i++)
        if (places[i] != NO_GROUP)
            return false;
    return groups_of(keys).count == keys->count;
}

bool upsert_in_place(struct value *table, struct value *rows, bool may_replace)
{
    if (table->count < TABLE_MIN || !evaluation.run || evaluation.task ||
        ++evaluation.run->lookups.upserts < UPSERTS_BEFORE_INDEX)
        return false;
    size_t mark = pool_mark();
    rows = pool_keep(mark, keyed_rows_for(table, rows));
    struct value *keys = table->keys, *values = table->values;
    struct key_index *index = known_index(&evaluation.run->lookups, keys);
    if (!rows->count || rows->count > ROWS_MAX || table->attribute || keys->attribute ||
        !is_private(table) || keys->references != 1U + (index != NULL) ||
        !is_private(keys->columns) || !is_private(values) || !is_private(values->columns) ||
        !columns_fit(keys, rows->keys, true) || !columns_fit(values, rows->values, false))
        return false;
    index = index ?: new_index(&evaluation.run->lookups, keys);
    /* They differ if a key is there twice, or memory ran out while one was added. */
    if (index->rows->count != table->count || (!may_replace && !are_new(index, rows->keys)))
        return false;
    uint32_t places[ROWS_MAX];
    grouper_add(index->rows, words_of(rows->keys, 0, rows->count), rows->count, places);
    int64_t added = index->rows->count - table->count;
    if (added)
        make_room(keys, added);
    make_room(values, added);
    for (int64_t i = 0; i < rows->count; i++) {
        if (places[i] == keys->count)
            put_row(keys, places[i], rows->keys, i);
        put_row(values, places[i], rows->values, i);
    }
    table->count = keys->count;
    pool_drain(mark);
    return true;
}
