/* store/disk/part_join.c - joins parts. Each is sorted by symbol already, so a column is copied a
 * run at a time, and memory follows the symbols and not the rows. */
#include "store/disk/part_output.h"
#include "store/disk/symbol_coder.h"

#define BLOCK_ROWS 1024

struct source {
    struct slice *slice;
    const struct symbol_run *runs, *next_run;
    size_t run_count;
    uint32_t rows_before;
    struct column column; /* The one in hand. */
};

struct join {
    struct part_output output;
    struct source sources[PART_JOIN_MAX];
    size_t source_count, turn_count;
    uint8_t *turns;               /* For each run in the new order, the source that has it. */
    GArray *symbols;              /* Of `sym`, in order of text. */
    const struct column_def *def; /* Of the column in hand, as are the next two. */
    struct coder coder;
    uint64_t items_size;
    symbol_id last_symbol;
    int64_t last_time;
    struct error *err;
};

static int by_text(const void *a, const void *b)
{
    return strcmp(symbol_text(*(const symbol_id *)a), symbol_text(*(const symbol_id *)b));
}

#define FOR_EACH_SOURCE(source, join)                                                              \
    for (struct source *source = (join)->sources; source < (join)->sources + (join)->source_count; \
         source++)

/* A counting sort of the runs by symbol. Writes where each symbol's rows end. */
static void plan_turns(struct join *join)
{
    g_autofree struct tally {
        uint32_t rows, turns;
    } *tallies = g_new0(struct tally, symbol_count());
    FOR_EACH_SOURCE(source, join)
    for (size_t i = 0; i < source->run_count; i++, join->turn_count++) {
        struct symbol_run run = source->runs[i];
        if (!tallies[run.symbol].turns++)
            g_array_append_val(join->symbols, run.symbol);
        tallies[run.symbol].rows += run.count;
    }
    g_array_sort(join->symbols, by_text);
    for (uint32_t i = 0, end = 0, turn = 0; i < join->symbols->len; i++) {
        struct tally *tally = &tallies[g_array_index(join->symbols, symbol_id, i)];
        end += tally->rows;
        file_stream_write(&join->output.stream, &end, sizeof end);
        turn += tally->turns;
        tally->turns = turn - tally->turns;
    }
    part_output_end_section(&join->output, &join->output.header->run_ends);
    join->turns = g_malloc0(join->turn_count);
    FOR_EACH_SOURCE(source, join)
    for (size_t i = 0; i < source->run_count; i++)
        join->turns[tallies[source->runs[i].symbol].turns++] = source - join->sources;
}

typedef bool run_writer(struct join *join, const struct source *source, struct symbol_run run);

ALWAYS_INLINE bool write_runs(struct join *join, run_writer *write, struct part_section *section)
{
    FOR_EACH_SOURCE(source, join)
    source->next_run = source->runs;
    for (size_t turn = 0; turn < join->turn_count; turn++) {
        struct source *source = &join->sources[join->turns[turn]];
        if (!write(join, source, *source->next_run++))
            return false;
    }
    part_output_end_section(&join->output, section);
    return true;
}

static void write_u32(struct join *join, uint32_t value)
{
    file_stream_write(&join->output.stream, &value, sizeof value);
}

static bool write_places(struct join *join, const struct source *source, struct symbol_run run)
{
    int64_t places[BLOCK_ROWS];
    for (uint32_t done = 0; done < run.count; done += BLOCK_ROWS) {
        size_t count = MIN(BLOCK_ROWS, run.count - done);
        if (!source->slice->ops->places(source->slice, run.first + done, NULL, count, places,
                                        join->err))
            return false;
        for (size_t i = 0; i < count; i++)
            write_u32(join, source->rows_before + places[i]);
    }
    return true;
}

static bool write_values(struct join *join, const struct source *source, struct symbol_run run)
{
    size_t width = type_width(join->def->type);
    if (source->column.form != FORM_ABSENT)
        file_stream_write(&join->output.stream,
                          (const uint8_t *)source->column.data + run.first * width,
                          run.count * width);
    for (size_t i = 0; source->column.form == FORM_ABSENT && i < run.count; i++)
        file_stream_write(&join->output.stream, type_info[join->def->type].null, width);
    return true;
}

static bool write_times(struct join *join, const struct source *source, struct symbol_run run)
{
    const int64_t *times = (const int64_t *)source->column.data + run.first;
    if (run.symbol == join->last_symbol && times[0] < join->last_time)
        join->output.header->times_rise_by_symbol = false;
    join->last_symbol = run.symbol;
    join->last_time = times[run.count - 1];
    return write_values(join, source, run);
}

static bool write_codes(struct join *join, const struct source *source, struct symbol_run run)
{
    for (size_t i = 0; i < run.count; i++)
        write_u32(join, code_of_row(&join->coder, &source->column, run.first + i));
    return true;
}

static bool write_cells(struct join *join, const struct source *source, struct symbol_run run)
{
    const struct list_cell *cells = source->column.data;
    bool is_absent = source->column.form == FORM_ABSENT;
    for (size_t row = run.first; row < run.first + run.count; row++) {
        struct list_cell cell;
        memset(&cell, 0, sizeof cell); /* Its padding goes to disk too. */
        cell.offset = join->items_size;
        cell.count = is_absent ? 0 : cells[row].count;
        cell.type = is_absent ? (int8_t)join->def->type : cells[row].type;
        join->items_size += list_cell_size(&cell);
        file_stream_write(&join->output.stream, &cell, sizeof cell);
    }
    return true;
}

static bool write_items(struct join *join, const struct source *source, struct symbol_run run)
{
    const struct column *column = &source->column;
    for (size_t i = 0; column->form != FORM_ABSENT && i < run.count; i++) {
        const struct list_cell *cell = (const struct list_cell *)column->data + run.first + i;
        if (abs(cell->type) != TYPE_SYMBOL)
            file_stream_write(&join->output.stream, column->items + cell->offset,
                              list_cell_size(cell));
        else
            for (size_t at = 0; at < list_cell_size(cell); at += sizeof(uint32_t))
                write_u32(join, code_of_item(&join->coder, column, cell->offset + at));
    }
    return true;
}

/* The codes of `sym` rise with its text, as its first uses do. */
static bool write_column(struct join *join, const struct table_def *def, size_t index)
{
    struct part_column *entry = &join->output.columns[index];
    entry->is_absent = true;
    FOR_EACH_SOURCE(source, join)
    {
        if (!source->slice->ops->column(source->slice, index, &source->column, join->err))
            return false;
        entry->is_absent &= source->column.form == FORM_ABSENT;
    }
    if (entry->is_absent)
        return true;
    join->def = &def->columns[index];
    bool has_codes = entry->is_list || entry->type == TYPE_SYMBOL;
    g_autofree uint32_t *codes = g_new0(uint32_t, has_codes ? symbol_count() : 1);
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(symbol_id));
    join->coder = (struct coder){codes, symbols};
    join->items_size = 0;
    bool ok = entry->is_list ? write_runs(join, write_cells, &entry->values) &&
                                   write_runs(join, write_items, &entry->items)
              : has_codes            ? write_runs(join, write_codes, &entry->values)
              : index == COLUMN_TIME ? write_runs(join, write_times, &entry->values)
                                     : write_runs(join, write_values, &entry->values);
    part_output_names(&join->output, symbols, entry);
    return ok;
}

static bool take_sources(struct join *join, struct part *const *parts)
{
    struct part_header *header = join->output.header;
    header->time_min = INT64_MAX;
    header->time_max = INT64_MIN;
    header->times_rise_by_symbol = true;
    uint32_t rows = 0;
    FOR_EACH_SOURCE(source, join)
    {
        struct slice *slice = source->slice = part_rows(*parts++)->slices[0];
        source->rows_before = rows;
        rows += slice->rows;
        header->time_min = MIN(header->time_min, slice->time_min);
        header->time_max = MAX(header->time_max, slice->time_max);
        header->times_rise_by_symbol &= slice->times_rise_by_symbol;
        if (!slice->ops->runs(slice, &source->runs, &source->run_count, join->err))
            return false;
    }
    return true;
}

bool part_join(const char *path, const struct table_def *def, struct part *const *parts,
               size_t count, struct part_label label, struct error *err)
{
    assert(count <= PART_JOIN_MAX);
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(symbol_id));
    struct join join = {
        .source_count = count, .symbols = symbols, .last_symbol = SYMBOL_NONE, .err = err};
    uint32_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += part_rows(parts[i])->rows;
    if (!part_output_open(&join.output, path, def, rows, label, err))
        return false;
    bool ok = take_sources(&join, parts);
    if (ok)
        plan_turns(&join);
    ok = ok && write_runs(&join, write_places, &join.output.header->places);
    for (size_t index = 0; ok && index < def->column_count; index++) {
        ok = write_column(&join, def, index);
        for (size_t i = 0; i < count; i++)
            part_rest(parts[i]);
    }
    g_free(join.turns);
    return part_output_finish(&join.output, ok, true, err);
}
