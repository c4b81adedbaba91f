/* The file: "PAR1", the column chunks of each row group, the footer, its length, "PAR1".
 * Thrift field numbers are those of parquet.thrift. */
#include "store/formats/parquet.h"

#include <stdlib.h>

#include "base/threads.h"
#include "store/formats/parquet_chunk.h"
#include "store/formats/parquet_encoding.h"

#define MAGIC "PAR1"
#define GROUP_ROWS ((size_t)1 << 19)
#define GROUP_BYTES (128 * MIB)

enum { REQUIRED, OPTIONAL, REPEATED };
enum { CODEC_ZSTD = 6 };

/* The older of Parquet's two ways to name a logical type, which every reader knows. */
enum converted_type {
    CONVERTED_NONE = -1,
    CONVERTED_UTF8 = 0,
    CONVERTED_LIST = 3,
    CONVERTED_DATE = 6,
    CONVERTED_TIMESTAMP_MICROS = 10,
    CONVERTED_UINT_8 = 11,
    CONVERTED_INT_16 = 16,
};

struct parquet {
    const struct table_def *table;
    FILE *out;
    int64_t offset, rows;
    size_t group_count;
    GString *groups; /* The footer's list of row groups, so far. */
    struct parquet_chunk *chunks;
    size_t *order; /* Text first, then the widest, so that the threads end together. */
    struct lane {
        struct parquet_encoder *encoder;
        struct error err;
    } lanes[THREADS_MAX];
};

size_t parquet_group_rows(size_t row_bytes)
{
    return CLAMP(GROUP_BYTES / MAX(row_bytes, 1), 1, GROUP_ROWS);
}

size_t parquet_row_bytes(const struct column_def *def, const struct column *column, size_t rows)
{
    if (!def->is_list)
        return type_width(def->type);
    const struct list_cell *cells = column->data;
    size_t bytes = 0, sampled = 0;
    for (size_t row = 0; column->form == FORM_LISTS && row < rows;
         row += rows / 1024 + 1, sampled++)
        bytes += (size_t)cells[row].count * type_width(abs(cells[row].type));
    return sizeof *cells + bytes / MAX(sampled, 1);
}

static int turn_of(const struct column_def *def)
{
    return def->is_list || def->type == TYPE_SYMBOL ? 0 : type_width(def->type) >= 8 ? 1 : 2;
}

struct parquet *parquet_new(const struct table_def *table, FILE *out)
{
    struct parquet *p = g_new0(struct parquet, 1);
    p->table = table;
    p->out = out;
    p->groups = g_string_new(NULL);
    p->chunks = g_new(struct parquet_chunk, table->column_count);
    p->order = g_new(size_t, table->column_count);
    size_t placed = 0;
    for (int turn = 0; turn <= 2; turn++)
        for (size_t i = 0; i < table->column_count; i++)
            if (turn == turn_of(&table->columns[i]))
                p->order[placed++] = i;
    for (size_t i = 0; i < table->column_count; i++)
        p->chunks[i] = (struct parquet_chunk){
            .dictionary_page = g_string_new(NULL),
            .data_pages = g_string_new(NULL),
            .least = g_string_new(NULL),
            .most = g_string_new(NULL),
        };
    return p;
}

void parquet_free(struct parquet *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->table->column_count; i++) {
        g_string_free(p->chunks[i].dictionary_page, true);
        g_string_free(p->chunks[i].data_pages, true);
        g_string_free(p->chunks[i].least, true);
        g_string_free(p->chunks[i].most, true);
    }
    for (size_t i = 0; i < THREADS_MAX; i++)
        parquet_encoder_free(p->lanes[i].encoder);
    g_string_free(p->groups, true);
    g_free(p->chunks);
    g_free(p->order);
    g_free(p);
}

static bool put(struct parquet *p, const void *data, size_t size, struct error *err)
{
    p->offset += size;
    return fwrite(data, 1, size, p->out) == size || error_system(err, "cannot write Parquet");
}

static bool put_first_magic(struct parquet *p, struct error *err)
{
    return p->offset > 0 || put(p, MAGIC, 4, err);
}

static void describe_chunk(struct thrift *t, const struct column_def *def,
                           const struct parquet_chunk *chunk, int64_t offset)
{
    thrift_begin(t, 0); /* ColumnChunk */
    thrift_i64(t, 2, 0);
    thrift_begin(t, 3); /* ColumnMetaData */
    thrift_i32(t, 1, parquet_physical_type(def));
    thrift_list(t, 2, THRIFT_I32, __builtin_popcount(chunk->encodings));
    for (uint32_t left = chunk->encodings; left; left &= left - 1)
        thrift_i32(t, 0, __builtin_ctz(left));
    thrift_list(t, 3, THRIFT_BINARY, parquet_is_nested(def) ? 3 : 1);
    thrift_text(t, 0, def->name);
    if (parquet_is_nested(def)) {
        thrift_text(t, 0, "list");
        thrift_text(t, 0, "element");
    }
    thrift_i32(t, 4, CODEC_ZSTD);
    thrift_i64(t, 5, chunk->values);
    thrift_i64(t, 6, chunk->uncompressed_size);
    thrift_i64(t, 7, chunk->dictionary_page->len + chunk->data_pages->len);
    thrift_i64(t, 9, offset + chunk->dictionary_page->len);
    if (chunk->dictionary_page->len)
        thrift_i64(t, 11, offset);
    thrift_begin(t, 12); /* Statistics */
    thrift_i64(t, 3, chunk->nulls);
    if (chunk->most->len) {
        thrift_binary(t, 5, chunk->most->str, chunk->most->len);
        thrift_binary(t, 6, chunk->least->str, chunk->least->len);
    }
    /* Without a count of NaNs, which are our nulls, readers may not rely on a float's bounds. */
    if (parquet_physical_type(def) == PARQUET_FLOAT || parquet_physical_type(def) == PARQUET_DOUBLE)
        thrift_i64(t, 9, 0);
    thrift_end(t);
    thrift_end(t);
    thrift_end(t);
}

struct group {
    struct parquet *parquet;
    const struct column *columns;
    size_t first, rows;
};

static bool encode_column(void *context, size_t task, size_t lane_number)
{
    struct group *group = context;
    struct parquet *p = group->parquet;
    struct lane *lane = &p->lanes[lane_number];
    size_t i = p->order[task];
    if (!lane->encoder)
        lane->encoder = parquet_encoder_new();
    return parquet_encode(lane->encoder, &p->table->columns[i], &group->columns[i], group->first,
                          group->rows, &p->chunks[i], &lane->err);
}

bool parquet_write(struct parquet *p, const struct column *columns, size_t first, size_t rows,
                   struct error *err)
{
    if (rows == 0)
        return true;
    size_t count = p->table->column_count;
    if (!threads_run(count, encode_column, &(struct group){p, columns, first, rows})) {
        for (size_t i = 0; i < THREADS_MAX; i++)
            if (p->lanes[i].err.text[0])
                *err = p->lanes[i].err;
        return false;
    }
    if (!put_first_magic(p, err))
        return false;
    struct thrift t = {.out = p->groups};
    int64_t size = 0;
    thrift_list(&t, 1, THRIFT_STRUCT, count);
    for (size_t i = 0; i < count; i++) {
        const struct parquet_chunk *chunk = &p->chunks[i];
        describe_chunk(&t, &p->table->columns[i], chunk, p->offset);
        size += chunk->uncompressed_size;
        if (!put(p, chunk->dictionary_page->str, chunk->dictionary_page->len, err) ||
            !put(p, chunk->data_pages->str, chunk->data_pages->len, err))
            return false;
    }
    thrift_i64(&t, 2, size);
    thrift_i64(&t, 3, rows);
    thrift_end(&t);
    p->rows += rows;
    p->group_count++;
    return true;
}

static enum converted_type converted_type(const struct column_def *def)
{
    switch (def->type) {
    case TYPE_BYTE:
        return def->is_list ? CONVERTED_NONE : CONVERTED_UINT_8;
    case TYPE_SHORT:
        return CONVERTED_INT_16;
    case TYPE_DATE:
    case TYPE_MONTH:
        return CONVERTED_DATE;
    case TYPE_DATETIME:
        return CONVERTED_TIMESTAMP_MICROS;
    default:
        return parquet_physical_type(def) == PARQUET_BYTE_ARRAY ? CONVERTED_UTF8 : CONVERTED_NONE;
    }
}

/* Readers disagree on the time zone unless the newer LogicalType gives it. */
static void describe_utc_microseconds(struct thrift *t)
{
    thrift_begin(t, 10); /* LogicalType */
    thrift_begin(t, 8);  /* TimestampType */
    thrift_true(t, 1);   /* isAdjustedToUTC */
    thrift_begin(t, 2);  /* TimeUnit */
    thrift_begin(t, 2);  /* MicroSeconds */
    for (int i = 0; i < 4; i++)
        thrift_end(t);
}

/* A SchemaElement: a group of one child when `leaf` is NULL. */
static void describe_element(struct thrift *t, const char *name, int repetition,
                             const struct column_def *leaf, enum converted_type converted)
{
    thrift_begin(t, 0);
    if (leaf)
        thrift_i32(t, 1, parquet_physical_type(leaf));
    thrift_i32(t, 3, repetition);
    thrift_text(t, 4, name);
    if (!leaf)
        thrift_i32(t, 5, 1);
    if (converted != CONVERTED_NONE)
        thrift_i32(t, 6, converted);
    if (converted == CONVERTED_TIMESTAMP_MICROS)
        describe_utc_microseconds(t);
    thrift_end(t);
}

static void describe_schema(struct thrift *t, const struct table_def *table)
{
    size_t elements = 1;
    for (size_t i = 0; i < table->column_count; i++)
        elements += parquet_is_nested(&table->columns[i]) ? 3 : 1;
    thrift_list(t, 2, THRIFT_STRUCT, elements);
    thrift_begin(t, 0);
    thrift_text(t, 4, "schema");
    thrift_i32(t, 5, table->column_count);
    thrift_end(t);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column_def *def = &table->columns[i];
        bool nested = parquet_is_nested(def);
        if (nested) {
            describe_element(t, def->name, REQUIRED, NULL, CONVERTED_LIST);
            describe_element(t, "list", REPEATED, NULL, CONVERTED_NONE);
        }
        describe_element(t, nested ? "element" : def->name, OPTIONAL, def, converted_type(def));
    }
}

/* The columns' letters as q's `meta` shows them, which tell a timestamp from a long. */
static void describe_types(struct thrift *t, const struct table_def *table)
{
    char *letters = g_malloc0(table->column_count + 1);
    for (size_t i = 0; i < table->column_count; i++) {
        char letter = type_info[table->columns[i].type].letter;
        letters[i] = table->columns[i].is_list ? g_ascii_toupper(letter) : letter;
    }
    thrift_list(t, 5, THRIFT_STRUCT, 1);
    thrift_begin(t, 0);
    thrift_text(t, 1, "tickd.types");
    thrift_text(t, 2, letters);
    thrift_end(t);
    g_free(letters);
}

bool parquet_finish(struct parquet *p, struct error *err)
{
    g_autoptr(GString) footer = g_string_new(NULL);
    struct thrift t = {.out = footer};
    thrift_i32(&t, 1, 2); /* The format's version. */
    describe_schema(&t, p->table);
    thrift_i64(&t, 3, p->rows);
    thrift_list(&t, 4, THRIFT_STRUCT, p->group_count);
    g_string_append_len(footer, p->groups->str, p->groups->len);
    describe_types(&t, p->table);
    thrift_text(&t, 6, "tickd version " TICKD_VERSION " (build release)");
    /* Readers trust statistics only if each column says that its type defines their order. */
    thrift_list(&t, 7, THRIFT_STRUCT, p->table->column_count);
    for (size_t i = 0; i < p->table->column_count; i++) {
        thrift_begin(&t, 0);
        thrift_begin(&t, 1);
        thrift_end(&t);
        thrift_end(&t);
    }
    thrift_end(&t);
    uint32_t size = footer->len;
    return put_first_magic(p, err) && put(p, footer->str, size, err) && put(p, &size, 4, err) &&
           put(p, MAGIC, 4, err);
}
