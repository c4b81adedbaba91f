/* store/disk/part_write.c - sorts rows into a part, one column at a time through one buffer. */
#include <stdlib.h>

#include "store/disk/arrangement.h"
#include "store/disk/part_output.h"

struct part_writer {
    struct part_output output;
    struct arrangement arrangement;
    const uint32_t *targets;
    void *buffer;
};

static bool write_column(struct part_writer *writer, const struct table_def *def, size_t index,
                         struct partition *rows, struct error *err)
{
    struct part_output *output = &writer->output;
    struct part_column *entry = &output->columns[index];
    struct arranged_column sorted = {.data = writer->buffer};
    bool ok =
        arrangement_column(&writer->arrangement, rows, writer->targets, def, index, &sorted, err);
    entry->is_absent = sorted.form == FORM_ABSENT;
    if (ok && index == COLUMN_TIME) {
        struct time_summary times = arrangement_times(&writer->arrangement, sorted.data);
        output->header->time_min = times.min;
        output->header->time_max = times.max;
        output->header->times_rise_by_symbol = times.rise_by_symbol;
    }
    if (ok && !entry->is_absent) {
        part_output_section(output, sorted.data, rows->rows * arranged_width(&def->columns[index]),
                            &entry->values);
        part_output_section(output, sorted.items, sorted.items_size, &entry->items);
        part_output_names(output, sorted.symbols, entry);
    }
    arranged_column_clear(&sorted);
    return ok;
}

static void write_index(struct part_writer *writer)
{
    const struct arrangement *arrangement = &writer->arrangement;
    struct part_output *output = &writer->output;
    for (size_t i = 0; i < arrangement->run_count; i++) {
        uint32_t end = arrangement->runs[i].first + arrangement->runs[i].count;
        file_stream_write(&output->stream, &end, sizeof end);
    }
    part_output_end_section(output, &output->header->run_ends);
    part_output_section(output, arrangement->rank_of_row, arrangement->rows * sizeof(uint32_t),
                        &output->header->places);
}

static bool write_part(const char *path, const struct table_def *def, struct partition *rows,
                       struct part_label label, bool syncs, struct error *err)
{
    size_t width = 0;
    for (size_t i = 0; i < def->column_count; i++)
        width = MAX(width, arranged_width(&def->columns[i]));
    struct part_writer writer = {0};
    if (!part_output_open(&writer.output, path, def, rows->rows, label, err))
        return false;
    uint32_t *targets = NULL;
    bool ok = arrangement_build(&writer.arrangement, rows, NULL, rows->rows, err) &&
              (rows->in_order || (targets = arrangement_targets(&writer.arrangement, rows, err))) &&
              (writer.buffer = arrangement_memory((rows->rows + 1) * width, err));
    writer.targets = targets ?: writer.arrangement.row_of_rank;
    if (ok)
        write_index(&writer);
    for (size_t i = 0; ok && i < def->column_count; i++)
        ok = write_column(&writer, def, i, rows, err);
    arrangement_free(&writer.arrangement);
    free(targets);
    free(writer.buffer);
    return part_output_finish(&writer.output, ok, syncs, err);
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
