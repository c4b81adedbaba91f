#include "store/disk/row_keys.h"

#define XXH_INLINE_ALL
#include <glib.h>
#include <xxhash.h>

#include "store/walk.h"

struct keyed_slice {
    struct arrival arrival;
    struct column *keys;
    uint8_t *replaced;
};

struct slot {
    uint32_t hash, slice, row; /* `slice` counts from 1. */
};

struct latest {
    bool has_suspects; /* Only they are compared. */
    const struct column_def **keys;
    size_t key_count;
    struct keyed_slice *slices;
    size_t slice_count;
    struct spill slots;
    size_t mask;
    GByteArray *key, *other_key;
};

bool arrived_before(struct arrival a, struct arrival b, bool *failed, struct error *err)
{
    if (a.partition != b.partition)
        return a.partition < b.partition;
    if (a.slice->place_max < b.slice->place_min || b.slice->place_max < a.slice->place_min)
        return a.slice->place_min < b.slice->place_min;
    int64_t first = 0, second = 0;
    *failed = *failed || !a.slice->ops->places(a.slice, a.row, NULL, 1, &first, err) ||
              !b.slice->ops->places(b.slice, b.row, NULL, 1, &second, err);
    return first < second;
}

static void append_list(GByteArray *key, const struct column *column, uint32_t row)
{
    struct list_cell cell = {0};
    if (column->form == FORM_LISTS)
        cell = ((const struct list_cell *)column->data)[row];
    size_t size = cell.count * type_width(abs(cell.type));
    g_byte_array_append(key, (uint8_t *)&size, sizeof size);
    if (size && abs(cell.type) != TYPE_SYMBOL)
        g_byte_array_append(key, column->items + cell.offset, size);
    for (size_t at = 0; abs(cell.type) == TYPE_SYMBOL && at < size; at += sizeof(uint32_t)) {
        symbol_id symbol = column_symbol(column, load_u32(column->items + cell.offset + at));
        g_byte_array_append(key, (uint8_t *)&symbol, sizeof symbol);
    }
}

/* The row's key as bytes that are the same in any tier. */
static void spell_key(const struct latest *latest, const struct keyed_slice *slice, uint32_t row,
                      GByteArray *key)
{
    g_byte_array_set_size(key, 0);
    for (size_t i = 0; i < latest->key_count; i++) {
        const struct column *column = &slice->keys[i];
        enum type type = latest->keys[i]->type;
        size_t width = type_width(type);
        const uint8_t *value = type_info[type].null;
        symbol_id symbol;
        if (latest->keys[i]->is_list) {
            append_list(key, column, row);
            continue;
        }
        if (column->form == FORM_PLAIN) {
            value = (const uint8_t *)column->data + row * width;
        } else if (column->form != FORM_ABSENT) {
            symbol = column_symbol_at(column, row);
            value = (uint8_t *)&symbol;
        }
        if ((type == TYPE_REAL && __builtin_isnan(load_f32(value))) ||
            (type_info[type].storage == TYPE_FLOAT && __builtin_isnan(load_f64(value))))
            value = type_info[type].null;
        g_byte_array_append(key, value, width);
    }
}

static struct slot *find_slot(struct latest *latest, const struct keyed_slice *slice, uint32_t row)
{
    GByteArray *key = latest->key, *other = latest->other_key;
    spell_key(latest, slice, row, key);
    uint64_t hash = XXH3_64bits(key->data, key->len);
    for (size_t at = hash;; at++) {
        struct slot *slot = (struct slot *)latest->slots.data + (at & latest->mask);
        if (!slot->slice) {
            slot->hash = hash >> 32;
            return slot;
        }
        if (slot->hash != hash >> 32)
            continue;
        spell_key(latest, &latest->slices[slot->slice - 1], slot->row, other);
        if (key->len == other->len && memcmp(key->data, other->data, key->len) == 0)
            return slot;
    }
}

/* The first from `row` on that is to be compared, or the slice's count. */
static uint32_t next_row(const struct latest *latest, const struct keyed_slice *slice, uint32_t row)
{
    uint32_t rows = slice->arrival.slice->rows;
    if (!latest->has_suspects)
        return row;
    const uint8_t *found = memchr(slice->replaced + row, ROW_SUSPECT, rows - row);
    return found ? found - slice->replaced : rows;
}

/* A withdrawal has replaced its key's earlier rows, and is no row itself. */
static bool is_withdrawal(const struct column *revs, uint32_t row)
{
    int64_t rev = revs->form == FORM_PLAIN ? ((const int64_t *)revs->data)[row] : 0;
    return rev < 0 && rev != NULL_LONG;
}

static bool mark_slice(struct latest *latest, struct keyed_slice *slice, const struct column *revs,
                       struct error *err)
{
    bool failed = false;
    struct arrival now = slice->arrival;
    for (now.row = next_row(latest, slice, 0); now.row < now.slice->rows && !failed;
         now.row = next_row(latest, slice, now.row + 1)) {
        if (is_withdrawal(revs, now.row))
            slice->replaced[now.row] = ROW_REPLACED;
        struct slot *slot = find_slot(latest, slice, now.row);
        if (slot->slice) {
            struct keyed_slice *holder = &latest->slices[slot->slice - 1];
            holder->arrival.row = slot->row;
            if (arrived_before(now, holder->arrival, &failed, err)) {
                slice->replaced[now.row] = ROW_REPLACED;
                continue;
            }
            holder->replaced[slot->row] = ROW_REPLACED;
        }
        slot->slice = slice - latest->slices + 1;
        slot->row = now.row;
    }
    return !failed;
}

static bool add_slice(struct latest *latest, const struct table_def *table, struct arrival arrival,
                      uint8_t *replaced, struct error *err)
{
    struct keyed_slice *slice = &latest->slices[latest->slice_count++];
    *slice = (struct keyed_slice){arrival, NULL, replaced};
    if (next_row(latest, slice, 0) == arrival.slice->rows)
        return true;
    slice->keys = g_new(struct column, latest->key_count);
    for (size_t i = 0; i < latest->key_count; i++)
        if (!arrival.slice->ops->column(arrival.slice, latest->keys[i] - table->columns,
                                        &slice->keys[i], err))
            return false;
    struct column revs = {0};
    size_t rev = table_rev_column(table);
    return (!rev || arrival.slice->ops->column(arrival.slice, rev, &revs, err)) &&
           mark_slice(latest, slice, &revs, err);
}

static bool mark_replaced(const struct table_def *table, struct partition *const *partitions,
                          size_t partition_count, const size_t *suspect_count,
                          struct spill *replaced, struct error *err)
{
    size_t rows = 0, slice_count = 0, done = 0;
    for (size_t p = 0; p < partition_count; p++)
        for (size_t i = 0; i < partitions[p]->slice_count; i++, slice_count++)
            rows += partitions[p]->slices[i]->rows;
    size_t compared = suspect_count ? *suspect_count : rows;
    struct latest latest = {.has_suspects = suspect_count,
                            .keys = g_new(const struct column_def *, table->column_count),
                            .slices = g_new0(struct keyed_slice, slice_count + 1),
                            .slots.directory = replaced->directory,
                            .mask = ((size_t)1 << g_bit_storage(compared + compared / 4)) - 1,
                            .key = g_byte_array_new(),
                            .other_key = g_byte_array_new()};
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_key)
            latest.keys[latest.key_count++] = &table->columns[i];
    bool ok = spill_reserve(replaced, rows, err) &&
              spill_reserve(&latest.slots, (latest.mask + 1) * sizeof(struct slot), err);
    for (size_t p = 0; ok && p < partition_count; p++) {
        for (size_t i = 0; ok && i < partitions[p]->slice_count; i++) {
            struct slice *slice = partitions[p]->slices[i];
            ok = add_slice(&latest, table, (struct arrival){p, slice, 0},
                           (uint8_t *)replaced->data + done, err);
            done += slice->rows;
        }
    }
    for (size_t i = 0; i < latest.slice_count; i++)
        g_free(latest.slices[i].keys);
    g_free(latest.slices);
    g_free(latest.keys);
    spill_free(&latest.slots);
    g_byte_array_unref(latest.key);
    g_byte_array_unref(latest.other_key);
    return ok;
}

bool rows_mark_replaced(const struct table_def *table, struct partition *const *partitions,
                        size_t partition_count, struct spill *replaced, struct error *err)
{
    return mark_replaced(table, partitions, partition_count, NULL, replaced, err);
}

bool rows_mark_suspects(const struct table_def *table, struct partition *partition,
                        struct spill *replaced, size_t suspect_count, struct error *err)
{
    return mark_replaced(table, &partition, 1, &suspect_count, replaced, err);
}
