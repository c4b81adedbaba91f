#include "tests/support/sliced_table.h"

#include <math.h>

#include "tests/support/support.h"

#define CHUNK_ROWS 1500
enum { ID = 2, SLOT, VENUE, NOTE, EXTRA, PRICE, EX, COLUMNS };

static struct column_def column_defs[COLUMNS] = {
    {.name = "time", .type = TYPE_TIMESPAN}, {.name = "sym", .type = TYPE_SYMBOL},
    {.name = "id", .type = TYPE_LONG},       {.name = "slot", .type = TYPE_INT},
    {.name = "venue", .type = TYPE_SYMBOL},  {.name = "note", .type = TYPE_CHAR, .is_list = true},
    {.name = "extra", .type = TYPE_SHORT},   {.name = "price", .type = TYPE_FLOAT},
    {.name = "ex", .type = TYPE_CHAR},
};
static const struct table_def table_def = {"trade", COLUMNS, column_defs};

static symbol_id symbol_number(int n)
{
    char text[32];
    g_snprintf(text, sizeof text, n % 7 == 6 ? "LONG_PREFIX_%d" : "S%d", n);
    return n == 5 ? SYMBOL_NULL : symbol_of(text);
}

struct plain_row *plain_rows_new(size_t count, uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct plain_row *rows = g_new0(struct plain_row, count);
    for (size_t i = 0; i < count; i++) {
        struct plain_row *row = &rows[i];
        int n = (int)(pow(g_rand_double(random), 4) * SLICED_SYMBOLS);
        row->date = SLICED_FIRST_DATE + (i >= count / 8) + (i >= count / 4);
        row->place = i && row[-1].date == row->date ? row[-1].place + 1 : 0;
        row->id = i;
        row->time = row->place / 2 - n % 3 * 4;
        if (n == 9 && row->place < 300)
            row->time = g_rand_int_range(random, 0, 200);
        row->sym = symbol_number(n);
        row->venue = symbol_number(g_rand_int_range(random, 3, 8));
        row->slot = g_rand_int_range(random, 0, 30) ? g_rand_int_range(random, -3, 9) : NULL_INT;
        row->price =
            g_rand_int_range(random, 0, 30) ? g_rand_int_range(random, -8, 400) / 4.0 : NAN;
        row->ex = "NQ Z"[i % 4096 < 1024 ? i / 64 % 4 : (size_t)g_rand_int_range(random, 0, 4)];
    }
    return rows;
}

struct test_slice {
    struct slice slice;
    GPtrArray *rows;
    GArray *runs;
    struct column columns[COLUMNS];
};

struct test_database {
    struct database database;
    struct snapshot snapshot;
    struct stored_table table;
    int32_t dates[SLICED_DATES];
    struct partition partitions[SLICED_DATES];
    struct domain *domain;
    GPtrArray *slices;
};
#define DATABASE_OF(pointer, member) \
    ((struct test_database *)((char *)(pointer)-offsetof(struct test_database, member)))

static const struct plain_row *row_in(struct slice *slice, size_t i)
{
    assert_true(i < slice->rows);
    return ((struct test_slice *)slice)->rows->pdata[i];
}

static bool read_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    *out = ((struct test_slice *)slice)->columns[index];
    return true;
}

static bool read_runs(struct slice *slice, const struct symbol_run **runs, size_t *count,
                      struct error *err)
{
    *runs = (void *)((struct test_slice *)slice)->runs->data;
    *count = ((struct test_slice *)slice)->runs->len;
    return slice->index == INDEX_PARTED;
}

static bool read_run(struct slice *slice, symbol_id symbol, struct symbol_run *run,
                     struct error *err)
{
    const GArray *runs = ((struct test_slice *)slice)->runs;
    *run = (struct symbol_run){0};
    for (size_t r = 0; r < runs->len; r++)
        if (g_array_index(runs, struct symbol_run, r).symbol == symbol)
            *run = g_array_index(runs, struct symbol_run, r);
    return slice->index == INDEX_PARTED;
}

static size_t rows_backwards(struct slice *slice, symbol_id symbol, uint32_t *rows, size_t limit)
{
    size_t count = 0;
    struct plain_row **all = (void *)((struct test_slice *)slice)->rows->pdata;
    for (size_t i = slice->rows; i-- > 0 && count < limit;)
        if (all[i]->sym == symbol)
            rows[count++] = i;
    return count;
}

static bool read_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                        int64_t *places, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        places[i] = row_in(slice, first + (rows ? rows[i] : i))->place;
    return true;
}

static const struct slice_ops ops = {.column = read_column,
                                     .runs = read_runs,
                                     .run = read_run,
                                     .rows_backwards = rows_backwards,
                                     .places = read_places};

static void fill_columns(struct test_slice *own, const struct domain *domain)
{
    static const size_t offsets[COLUMNS] = {
        offsetof(struct plain_row, time),  offsetof(struct plain_row, sym),
        offsetof(struct plain_row, id),    offsetof(struct plain_row, slot),
        offsetof(struct plain_row, venue), [PRICE] = offsetof(struct plain_row, price),
        offsetof(struct plain_row, ex)};
    for (size_t c = 0; c < COLUMNS; c++) {
        bool is_symbol = column_defs[c].type == TYPE_SYMBOL, is_wide = own->slice.tier == TIER_HDB;
        size_t width = c == NOTE              ? sizeof(struct list_cell)
                       : is_symbol && is_wide ? 8
                                              : type_width(column_defs[c].type);
        char *data = g_malloc(own->slice.rows * width);
        for (size_t i = 0; i < own->slice.rows; i++) {
            const struct plain_row *row = row_in(&own->slice, i);
            const void *cell = (const char *)row + offsets[c];
            int64_t code = is_symbol ? domain_code(domain, load_u32(cell)) : 0;
            struct list_cell note = {row->id % 3, row->id % 4, TYPE_CHAR};
            memcpy(data + i * width, c == NOTE ? &note : is_symbol ? &code : cell, width);
        }
        own->columns[c] = (struct column){.form = c == NOTE    ? FORM_LISTS
                                                  : c == EXTRA ? FORM_ABSENT
                                                  : !is_symbol ? FORM_PLAIN
                                                  : is_wide    ? FORM_CODES64
                                                               : FORM_CODES32,
                                          .data = data,
                                          .items = (const uint8_t *)"abcdef",
                                          .domain = domain};
    }
}

static int by_symbol(const void *left, const void *right)
{
    return strcmp(symbol_text((*(struct plain_row *const *)left)->sym),
                  symbol_text((*(struct plain_row *const *)right)->sym));
}

static void describe(struct test_slice *own, const struct domain *domain)
{
    struct slice *slice = &own->slice;
    if (slice->index == INDEX_PARTED)
        g_ptr_array_sort(own->rows, by_symbol);
    slice->rows = own->rows->len;
    slice->time_min = slice->place_min = INT64_MAX;
    slice->time_max = slice->place_max = INT64_MIN;
    slice->places_rise = slice->index != INDEX_PARTED;
    slice->times_rise_by_symbol = true;
    const struct plain_row *last[SLICED_SYMBOLS] = {0};
    for (size_t i = 0; i < slice->rows; i++) {
        const struct plain_row *row = row_in(slice, i),
                               **before = &last[domain_code(domain, row->sym)];
        slice->time_min = MIN(slice->time_min, row->time);
        slice->time_max = MAX(slice->time_max, row->time);
        slice->place_min = MIN(slice->place_min, row->place);
        slice->place_max = MAX(slice->place_max, row->place);
        slice->times_rise_by_symbol &= !*before || (*before)->time <= row->time;
        if (!*before)
            g_array_append_vals(own->runs, &(struct symbol_run){row->sym, i, 0}, 1);
        g_array_index(own->runs, struct symbol_run, own->runs->len - 1).count++;
        *before = row;
    }
    fill_columns(own, domain);
}

/* Which slice of its partition a row goes to: rows with equal keys share one. */
static struct slice slice_for(const struct plain_row *row, enum layout layout, int64_t *key)
{
    bool is_late = layout == LAYOUT_MIXED && row->date % 2 == 0 && row->id % 11 == 0;
    if (layout == LAYOUT_MIXED)
        layout = is_late || row->place < 6000 ? LAYOUT_PARTS : LAYOUT_FIVE_SHARDS;
    if (layout == LAYOUT_UNINDEXED || layout == LAYOUT_PARTS) {
        *key = is_late ? 1 : 2 + (row->place >= 300) + row->place / 9000;
        return (struct slice){&ops, .tier = layout == LAYOUT_PARTS ? TIER_PARTS : TIER_HDB,
                              .index = layout == LAYOUT_PARTS ? INDEX_PARTED : INDEX_NONE,
                              .shard = -1};
    }
    int shard = layout == LAYOUT_FIVE_SHARDS ? row->sym % 5 : 0;
    *key = 1000 + (row->place + shard * 211) / CHUNK_ROWS * 5 + shard;
    return (struct slice){&ops, .tier = TIER_RDB, .index = INDEX_LINKED, .shard = shard};
}

static void leave_partition(struct partition *partition)
{
}

static void leave_snapshot(struct snapshot *snapshot)
{
}

static struct partition *open_partition(struct stored_table *table, size_t index, struct error *err)
{
    return &DATABASE_OF(table, table)->partitions[index];
}

static struct stored_table *open_table(struct snapshot *snapshot, size_t index, struct error *err)
{
    return &DATABASE_OF(snapshot, snapshot)->table;
}

static struct snapshot *take_snapshot(struct database *database, struct error *err)
{
    return &DATABASE_OF(database, database)->snapshot;
}

static void free_slice(void *object)
{
    struct test_slice *own = object;
    for (size_t c = 0; c < COLUMNS; c++)
        g_free((void *)own->columns[c].data);
    g_ptr_array_unref(own->rows);
    g_array_unref(own->runs);
    g_free(own);
}

static void close_database(struct database *database)
{
    struct test_database *own = DATABASE_OF(database, database);
    g_ptr_array_unref(own->slices);
    domain_free(own->domain);
    g_free(own);
}

struct database *sliced_database(const struct plain_row *rows, size_t count, enum layout layout)
{
    static const char *const names[] = {"trade"};
    struct test_database *own = g_new0(struct test_database, 1);
    own->database = (struct database){.snapshot = take_snapshot, .close = close_database};
    own->snapshot = (struct snapshot){.current_date = SLICED_FIRST_DATE + SLICED_DATES - 1,
                                      .table_count = 1,
                                      .table_names = names,
                                      .table = open_table,
                                      .release = leave_snapshot};
    own->table = (struct stored_table){.def = &table_def,
                                       .partition_name = "date",
                                       .partition_type = TYPE_DATE,
                                       .partition_count = SLICED_DATES,
                                       .partition_values = own->dates,
                                       .open = open_partition};
    own->slices = g_ptr_array_new_with_free_func(free_slice);
    own->domain = domain_new(SLICED_SYMBOLS);
    assert_non_null(own->domain);
    for (int n = SLICED_SYMBOLS; n-- > 0;)
        domain_append(own->domain, symbol_number(n));
    g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        int64_t key;
        struct slice blank = slice_for(&rows[i], layout, &key);
        struct partition *partition = &own->partitions[rows[i].date - SLICED_FIRST_DATE];
        key += (int64_t)rows[i].date << 32;
        struct test_slice *slice = g_hash_table_lookup(by_key, GSIZE_TO_POINTER(key));
        if (!slice) {
            slice = g_new0(struct test_slice, 1);
            slice->slice = blank;
            slice->rows = g_ptr_array_new();
            slice->runs = g_array_new(false, false, sizeof(struct symbol_run));
            g_hash_table_insert(by_key, GSIZE_TO_POINTER(key), slice);
            g_ptr_array_add(own->slices, slice);
            partition->slice_count++;
        }
        g_ptr_array_add(slice->rows, (void *)&rows[i]);
        partition->rows++;
    }
    for (size_t s = 0; s < own->slices->len; s++)
        describe(own->slices->pdata[s], own->domain);
    for (size_t d = 0, first = 0; d < SLICED_DATES; first += own->partitions[d++].slice_count) {
        own->dates[d] = SLICED_FIRST_DATE + d;
        own->partitions[d].slices = (struct slice **)own->slices->pdata + first;
        own->partitions[d].in_order = layout == LAYOUT_ONE_SHARD || layout == LAYOUT_UNINDEXED;
        own->partitions[d].release = leave_partition;
    }
    return &own->database;
}
