/* tests/fuzz/stored.c - what is read back from disk: kdb+ columns, parts and the journal. */
#include "store/disk/column_file.h"
#include "store/disk/hdb.h"
#include "store/disk/part.h"
#include "store/disk/part_format.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/sliced_table.h"
#include "tp/journal/cursor.h"
#include "tp/journal/segment.h"
#include "tp/ledger/kept.h"

/* Columns. The pieces are these files, and the first is also read as a flat table. */

static const char *const column_files[] = {"hdb/t/sym", "hdb/sym", "hdb/t/sym#", "hdb/t/sym##"};

static void run_column(const uint8_t *data, size_t size)
{
    static const char names[] = "\xff\x01\x0b\0\1\0\0\0sym";
    static const char *const queries[] = {"select from t",
                                          "select from t where sym=first sym",
                                          "select count i by sym from t",
                                          "meta t",
                                          "select from u",
                                          "select distinct sym from t",
                                          "`sym xasc t",
                                          "select max sym,last sym by i mod 2 from t",
                                          "select from t where i=(first;i)fby sym",
                                          "aj[`sym;t;t]",
                                          "t lj select count i by sym from t"};
    struct pieces pieces = {data, data + size};
    for (size_t f = 0; f < COUNT_OF(column_files); f++) {
        g_autoptr(GBytes) piece = pieces_next(&pieces);
        const void *bytes = piece ? g_bytes_get_data(piece, &size) : NULL;
        fuzz_file(column_files[f], bytes, size);
        if (!f)
            fuzz_file("hdb/u", bytes, size);
    }
    fuzz_file("hdb/t/.d", names, sizeof names);
    struct error err;
    g_autofree char *root = plant_path(fuzz_plant, "hdb");
    struct database *database = hdb_open(root, &err);
    if (!database)
        return;
    struct session *session = fuzz_session(database);
    struct query_error error;
    for (size_t q = crc32c(0, data, pieces.end - data) % 4; q < COUNT_OF(queries); q += 4)
        read_value(session_evaluate(session, queries[q], strlen(queries[q]), &error));
    session_free(session);
    database->close(database);
}

static void add_file(GByteArray *input, const char *path)
{
    g_autofree char *bytes = NULL;
    size_t size = 0;
    g_file_get_contents(path, &bytes, &size, NULL);
    piece_add(input, bytes, size);
}

/* One of each kind of header is enough. */
static void sow_column_file(const char *path)
{
    static bool seen[1 << 16];
    g_autoptr(GByteArray) input = g_byte_array_new();
    add_file(input, path);
    bool *is_seen = &seen[(uint16_t)crc32c(0, input->data, 4)];
    bool is_compressed = *input->data == 'k';
    if (g_str_has_suffix(path, "#") || input->len > SEED_MAX - KIB ||
        (*is_seen && (!is_compressed || input->len % 8)))
        return;
    *is_seen = true;
    static const char symbols[] = "\xff\x01\x0b\0\0\0\0\0a\0b\0c\0d\0e\0f\0g\0h\0i\0j\0k\0l\0m\0n";
    piece_add(input, symbols, sizeof symbols);
    add_file(input, text_of("%s#", path));
    add_file(input, text_of("%s##", path));
    seed_add(input->data, input->len);
}

static void sow_written(struct column_format format)
{
    static const int64_t values[] = {1, 1, 0};
    static const struct list_cell cells[] = {
        {0, 2, TYPE_LONG}, {0, 0, TYPE_LONG}, {8, 1, TYPE_LONG}};
    static const char symbols[] = "\xff\x01\x0b\0\0\0\0\0a\0b";
    struct error err;
    struct column_digest digest;
    const char *path = fuzz_file("written", NULL, 0), *items = fuzz_file("written#", NULL, 0);
    format.rows = COUNT_OF(values);
    struct column_writer *writer = column_writer_open(path, format, &err);
    require(writer);
    struct column lists = {FORM_LISTS, cells, .items = (const uint8_t *)values};
    if (format.is_list)
        column_writer_append_lists(writer, &lists, 0, format.rows);
    else
        column_writer_append(writer, values, format.rows);
    require(column_writer_finish(writer, &digest, &err));
    g_autoptr(GByteArray) input = g_byte_array_new();
    add_file(input, path);
    piece_add(input, symbols, sizeof symbols);
    add_file(input, items);
    seed_add(input->data, input->len);
}

static void sow_column(void)
{
    for (int level = 0; level < 2; level++) {
        sow_written((struct column_format){TYPE_FLOAT, .gzip_level = level});
        sow_written((struct column_format){TYPE_SYMBOL, .parted = true, .gzip_level = level});
        sow_written((struct column_format){TYPE_LONG, .is_list = true, .gzip_level = level});
    }
    g_autoptr(GByteArray) flat =
        g_bytes_unref_to_array(object_of("([sym:`a`b]n:1 2;note:(\"x\";1 2);s:(`a`b;`c))"));
    g_byte_array_prepend(flat, (const uint8_t *)"\xff\x01", 2);
    seed_add(flat->data, flat->len);
    for_each_file(REFERENCE "kdb/hdb/*/{*,*/*,*/*/*}", sow_column_file);
}

const struct fuzz_target fuzz_column = {"column", run_column, sow_column};

/* Parts */

static void mend_section(struct part_section *section, const uint8_t *bytes, size_t size)
{
    if (section->offset <= size && section->size <= size - section->offset)
        section->crc = crc32c(0, bytes + section->offset, section->size);
}

static void mend_part(uint8_t *bytes, size_t size)
{
    struct part_header *header = (struct part_header *)bytes;
    if (size < sizeof *header || part_head_size(header->column_count) > size)
        return;
    mend_section(&header->places, bytes, size);
    mend_section(&header->run_ends, bytes, size);
    for (size_t c = 0; c < header->column_count; c++) {
        struct part_column *column = (struct part_column *)(header + 1) + c;
        mend_section(&column->values, bytes, size);
        mend_section(&column->items, bytes, size);
        mend_section(&column->names, bytes, size);
    }
    header->crc = crc32c(0, bytes + PART_CHECKED_FROM,
                         part_head_size(header->column_count) - PART_CHECKED_FROM);
}

/* The table of the seed, which lasts. */
static struct stored_table *sample_table(void)
{
    static struct plain_row *rows;
    static struct database *database;
    static struct snapshot *snapshot;
    struct error err;
    if (!snapshot) {
        database = sliced_database(rows = plain_rows_new(24, 1), 24, LAYOUT_ONE_SHARD);
        snapshot = database->snapshot(database, &err);
    }
    return snapshot->table(snapshot, 0, &err);
}

static void run_part(const uint8_t *data, size_t size)
{
    g_autofree uint8_t *bytes = g_memdup2(data, size);
    mend_part(bytes, size);
    struct error err;
    struct part *part = part_open(fuzz_file("part", bytes, size), &err);
    if (!part)
        return;
    const struct table_def *def = sample_table()->def;
    if (part_matches(part, def, &err))
        read_partition(def, part_rows(part));
    require(part_verify(part, &err) || *err.text);
    part_close(part);
}

static void sow_part(void)
{
    struct error err;
    struct stored_table *table = sample_table();
    struct partition *rows = table->open(table, 0, &err);
    const char *path = fuzz_file("part", NULL, 0);
    require(part_write(path, table->def, rows, (struct part_label){SLICED_FIRST_DATE, 1, 2}, &err));
    rows->release(rows);
    seed_file(path);
}

const struct fuzz_target fuzz_part = {"part", run_part, sow_part};

/* The journal. Each piece is the records of a frame. One whose size is odd gets no checksum. */

static void write_segment(const uint8_t *data, size_t size)
{
    struct segment_header header = {SEGMENT_MAGIC, 0, JOURNAL_FORMAT, fuzz_plant->id,
                                    .start = JOURNAL_START};
    header.crc = segment_header_checksum(&header);
    g_autoptr(GArray) file = g_array_new(false, true, 1);
    g_array_set_size(g_array_append_vals(file, &header, sizeof header), DISK_BLOCK);
    struct pieces pieces = {data, data + size};
    for (GBytes *piece; (piece = pieces_next(&pieces)); g_bytes_unref(piece)) {
        const void *records = g_bytes_get_data(piece, &size);
        size_t at = file->len;
        g_array_append_vals(g_array_set_size(file, at + sizeof(struct frame)), records, size);
        g_array_set_size(file, align_up(file->len, FRAME_UNIT));
        struct frame *frame = (struct frame *)(file->data + at);
        *frame = (struct frame){(JOURNAL_START + at - DISK_BLOCK) ^ fuzz_plant->id,
                                0,
                                file->len - at,
                                fuzz_plant->schema->version,
                                FRAME_DATA,
                                0};
        frame->crc = size % 2 ? 0 : frame_checksum(frame);
    }
    g_autofree char *path = segment_path(fuzz_plant, JOURNAL_START);
    fuzz_file(path + strlen(fuzz_plant->directory) + 1, file->data, file->len);
}

static void run_journal(const uint8_t *data, size_t size)
{
    write_segment(data, size);
    struct error err;
    struct region ledger;
    require(ledger_create(&ledger, &err));
    struct kept *kept = kept_read(fuzz_plant->directory, &(struct manifest){0}, &err);
    struct cursor *cursor = cursor_new(fuzz_plant, NULL, true, JOURNAL_START);
    struct frames frames;
    for (enum cursor_result result; (result = cursor_read(cursor, &frames, &err)) != CURSOR_END;) {
        require(result != CURSOR_FAILED);
        if (result != CURSOR_FRAMES)
            continue;
        FOR_EACH_FRAME (position, &frames) {
            const struct frame *inside = frames_at(&frames, position);
            g_autofree struct frame *frame = g_memdup2(inside, inside->size);
            ledger_apply_frame(ledger.base, frame);
            FOR_EACH_RECORD (record, frame)
                kept_apply(kept, record);
            read_frame(frame);
        }
    }
    json_decref(ledger_save(ledger.base));
    g_bytes_unref(kept_save_changed(kept));
    cursor_free(cursor);
    kept_free(kept);
    region_close(&ledger);
}

/* What other targets journal for their first seeds. */
static void sow_journal(void)
{
    static const struct fuzz_target *const writers[] = {&fuzz_itch, &fuzz_native, &fuzz_update};
    for (size_t w = 0; w < COUNT_OF(writers); w++) {
        g_autoptr(GPtrArray) seeds = seeds_of(writers[w]);
        for (size_t s = 0; s < MIN(seeds->len, 6); s++) {
            frames_read = g_byte_array_new();
            writers[w]->run(g_bytes_get_data(seeds->pdata[s], NULL),
                            g_bytes_get_size(seeds->pdata[s]));
            seed_add(frames_read->data, frames_read->len);
            g_clear_pointer(&frames_read, g_byte_array_unref);
        }
    }
}

const struct fuzz_target fuzz_journal = {"journal", run_journal, sow_journal};
