/* store/disk/part_write.c - writes a part, one column at a time through one buffer. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/fs.h"
#include "store/disk/arrangement.h"
#include "store/disk/part.h"
#include "store/disk/part_format.h"

/* The disk starts on each piece while we sort the next column. */
#define PIECE_SIZE (4 * MIB)

struct part_writer {
    struct file file;
    struct part_header *header;
    struct arrangement arrangement;
    uint32_t *targets;
    void *buffer;
    uint64_t handed_to_disk;
};

static bool write_section(struct part_writer *writer, const void *data, size_t size,
                          struct part_section *section, struct error *err)
{
    if (size == 0)
        return true;
    *section = (struct part_section){align_up(writer->header->file_size, CACHE_LINE), size, 0, 0};
    writer->header->file_size = section->offset + size;
    for (size_t done = 0, count; done < size; done += count) {
        uint64_t offset = section->offset + done;
        count = MIN(size - done, PIECE_SIZE - offset % PIECE_SIZE);
        section->crc = crc32c(section->crc, (const uint8_t *)data + done, count);
        if (!file_write(&writer->file, (const uint8_t *)data + done, count, offset, err))
            return false;
        if ((offset + count) % PIECE_SIZE == 0) {
            sync_file_range(writer->file.fd, writer->handed_to_disk,
                            offset + count - writer->handed_to_disk, SYNC_FILE_RANGE_WRITE);
            writer->handed_to_disk = offset + count;
        }
    }
    return true;
}

static bool write_names(struct part_writer *writer, const GArray *symbols,
                        struct part_column *entry, struct error *err)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < symbols->len; i++) {
        symbol_id symbol = g_array_index(symbols, symbol_id, i);
        g_string_append_len(names, symbol_text(symbol), symbol_length(symbol) + 1);
    }
    entry->name_count = symbols->len;
    return write_section(writer, names->str, names->len, &entry->names, err);
}

static bool write_column(struct part_writer *writer, const struct table_def *def, size_t index,
                         struct partition *rows, struct error *err)
{
    struct part_header *header = writer->header;
    struct part_column *entry = (struct part_column *)(header + 1) + index;
    const struct column_def *column = &def->columns[index];
    struct arranged_column sorted = {.data = writer->buffer};
    bool ok =
        arrangement_column(&writer->arrangement, rows, writer->targets, def, index, &sorted, err);
    g_strlcpy(entry->name, column->name, sizeof entry->name);
    entry->type = column->type;
    entry->is_list = column->is_list;
    entry->is_absent = sorted.form == FORM_ABSENT;
    if (ok && index == COLUMN_TIME) {
        struct time_summary times = arrangement_times(&writer->arrangement, sorted.data);
        header->time_min = times.min;
        header->time_max = times.max;
        header->times_rise_by_symbol = times.rise_by_symbol;
    }
    if (ok && !entry->is_absent)
        ok = write_section(writer, sorted.data, header->rows * arranged_width(column),
                           &entry->values, err) &&
             write_section(writer, sorted.items, sorted.items_size, &entry->items, err) &&
             write_names(writer, sorted.symbols, entry, err);
    arranged_column_clear(&sorted);
    return ok;
}

static bool write_index(struct part_writer *writer, struct error *err)
{
    struct arrangement *arrangement = &writer->arrangement;
    uint32_t *ends = writer->buffer;
    for (size_t i = 0; i < arrangement->run_count; i++)
        ends[i] = arrangement->runs[i].first + arrangement->runs[i].count;
    return write_section(writer, ends, arrangement->run_count * sizeof *ends,
                         &writer->header->run_ends, err) &&
           write_section(writer, arrangement->rank_of_row, arrangement->rows * sizeof(uint32_t),
                         &writer->header->places, err);
}

static bool write_part(const char *path, const struct table_def *def, struct partition *rows,
                       struct part_label label, bool syncs, struct error *err)
{
    assert(rows->rows > 0 && rows->rows <= PART_ROWS_MAX);
    size_t head_size = part_head_size(def->column_count), width = 0;
    g_autofree struct part_header *header = g_malloc0(head_size);
    *header = (struct part_header){
        .magic = PART_MAGIC,
        .version = PART_VERSION,
        .file_size = head_size,
        .from = label.from,
        .to = label.to,
        .date = label.date,
        .rows = rows->rows,
        .column_count = def->column_count,
    };
    g_strlcpy(header->table, def->name, sizeof header->table);
    for (size_t i = 0; i < def->column_count; i++)
        width = MAX(width, arranged_width(&def->columns[i]));

    struct part_writer writer = {.header = header};
    bool ok = file_open(&writer.file, path, O_WRONLY | O_CREAT | O_TRUNC, err) &&
              arrangement_build(&writer.arrangement, rows, NULL, rows->rows, err) &&
              (writer.buffer = arrangement_memory((rows->rows + 1) * width, err)) &&
              write_index(&writer, err) &&
              (writer.targets = arrangement_targets(&writer.arrangement, rows, err));
    for (size_t i = 0; ok && i < def->column_count; i++)
        ok = write_column(&writer, def, i, rows, err);
    header->crc = crc32c(0, (uint8_t *)header + PART_CHECKED_FROM, head_size - PART_CHECKED_FROM);
    ok = ok && file_write(&writer.file, header, head_size, 0, err) &&
         (!syncs || file_sync(&writer.file, err));
    file_close(&writer.file);
    arrangement_free(&writer.arrangement);
    free(writer.targets);
    free(writer.buffer);
    return ok;
}

bool part_write(const char *path, const struct table_def *def, struct partition *rows,
                struct part_label label, struct error *err)
{
    return write_part(path, def, rows, label, true, err);
}

bool part_write_unsynced(const char *path, const struct table_def *def, struct partition *rows,
                         struct part_label label, struct error *err)
{
    return write_part(path, def, rows, label, false, err);
}
