#include "store/disk/part_output.h"

#include "base/checksum.h"

static void begin_section(struct part_output *output, uint64_t end_of_last)
{
    output->header->file_size = end_of_last;
    output->section_start = align_up(end_of_last, CACHE_LINE);
    file_stream_zeros(&output->stream, output->section_start - file_stream_offset(&output->stream));
    file_stream_take_crc(&output->stream);
}

bool part_output_open(struct part_output *output, const char *path, const struct table_def *def,
                      uint32_t rows, struct part_label label, struct error *err)
{
    assert(rows > 0 && rows <= PART_ROWS_MAX);
    if (!file_stream_open(&output->stream, path, 0, err))
        return false;
    struct part_header *header = output->header = g_malloc0(part_head_size(def->column_count));
    *header = (struct part_header){
        .magic = PART_MAGIC,
        .version = PART_VERSION,
        .from = label.from,
        .to = label.to,
        .date = label.date,
        .rows = rows,
        .column_count = def->column_count,
    };
    g_strlcpy(header->table, def->name, sizeof header->table);
    output->columns = (struct part_column *)(header + 1);
    for (size_t i = 0; i < def->column_count; i++) {
        g_strlcpy(output->columns[i].name, def->columns[i].name, sizeof output->columns[i].name);
        output->columns[i].type = def->columns[i].type;
        output->columns[i].is_list = def->columns[i].is_list;
    }
    begin_section(output, part_head_size(def->column_count));
    return true;
}

void part_output_end_section(struct part_output *output, struct part_section *section)
{
    uint64_t start = output->section_start, end = file_stream_offset(&output->stream);
    if (end == start)
        return;
    *section = (struct part_section){start, end - start, file_stream_take_crc(&output->stream), 0};
    begin_section(output, end);
}

void part_output_section(struct part_output *output, const void *data, size_t size,
                         struct part_section *section)
{
    file_stream_write_across(&output->stream, data, size);
    part_output_end_section(output, section);
}

void part_output_names(struct part_output *output, const GArray *symbols, struct part_column *entry)
{
    for (size_t i = 0; i < symbols->len; i++) {
        symbol_id symbol = g_array_index(symbols, symbol_id, i);
        file_stream_write(&output->stream, symbol_text(symbol), symbol_length(symbol) + 1);
    }
    entry->name_count = symbols->len;
    part_output_end_section(output, &entry->names);
}

bool part_output_finish(struct part_output *output, bool ok, bool syncs, struct error *err)
{
    g_autofree struct part_header *header = output->header;
    struct file_stream *stream = &output->stream;
    size_t size = part_head_size(header->column_count);
    header->crc = crc32c(0, (uint8_t *)header + PART_CHECKED_FROM, size - PART_CHECKED_FROM);
    ok = ok && file_stream_drain(stream, err) &&
         file_truncate(&stream->file, header->file_size, err) &&
         file_write(&stream->file, header, size, 0, err) &&
         (!syncs || file_sync(&stream->file, err));
    file_stream_close(stream);
    return ok;
}
