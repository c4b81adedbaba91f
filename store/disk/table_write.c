#include "store/disk/table_write.h"

#include <stdatomic.h>

#include "base/checksum.h"
#include "base/threads.h"
#include "store/disk/table_record.h"
#include "store/walk.h"

#define BATCH_ROWS 2048
#define STEP_ROWS 65536
#define ROWS_BETWEEN_RESTS (4 << 20)
#define SPANS_AHEAD 4

struct writing {
    const struct table_write *job;
    char *directory;
    int sym_index; /* -1 if the table has no such column of symbols. */
    size_t first_span, span_count;
    struct record_header header;
    struct record_run *runs;
    struct column_digest *digests;
    atomic_flag failed;
    struct error *err;
};

static bool is_enumerated(const struct column_def *def)
{
    return def->type == TYPE_SYMBOL && !def->is_list;
}

static size_t stride_of(const struct column_def *def, const struct column *column)
{
    return column->form == FORM_LISTS     ? sizeof(struct list_cell)
           : column->form == FORM_CODES64 ? sizeof(int64_t)
                                          : type_width(def->type);
}

static void append_batch(struct writing *writing, struct column_writer *writer, enum type type,
                         const struct column *from, uint32_t first, size_t count)
{
    int64_t batch[2 * BATCH_ROWS]; /* Room for GUIDs. */
    struct sym_file *sym = writing->job->sym;
    if (type != TYPE_SYMBOL)
        type_fill_nulls(type, batch, count);
    for (size_t i = 0; type == TYPE_SYMBOL && i < count; i++)
        batch[i] = sym_file_code(
            sym, from->form == FORM_ABSENT ? SYMBOL_NULL : column_symbol_at(from, first + i));
    column_writer_append(writer, batch, count);
}

static void append_rows(struct writing *writing, struct column_writer *writer,
                        const struct column_def *def, const struct column *from, uint32_t first,
                        size_t count)
{
    if (def->is_list)
        column_writer_append_lists(writer, from, first, count);
    else if (from->form == FORM_PLAIN)
        column_writer_append(writer, (const char *)from->data + first * type_width(def->type),
                             count);
    else
        for (size_t done = 0; done < count; done += BATCH_ROWS)
            append_batch(writing, writer, def->type, from, first + done,
                         MIN(BATCH_ROWS, count - done));
}

/* Keeps the pages that a long column passes through from piling up in this process. */
static void rest(const struct row_order *order, const struct column_def *def,
                 const struct column *columns)
{
    for (size_t i = 0; i < order->slice_count; i++)
        if (columns[i].is_mapped)
            pages_drop(columns[i].data, order->slices[i]->rows * stride_of(def, &columns[i]));
    spill_rest(&order->span_memory);
}

static bool copy_column(struct writing *writing, struct column_writer *writer, size_t index,
                        struct error *err)
{
    const struct table_write *job = writing->job;
    const struct row_order *order = job->order;
    const struct column_def *def = &job->def->columns[index];
    g_autofree struct column *columns = g_new0(struct column, order->slice_count + 1);
    for (size_t i = 0; i < order->slice_count; i++) {
        struct slice *slice = order->slices[i];
        if (slice->rows && (i < job->first_new_slice || index < job->new_columns) &&
            !slice->ops->column(slice, index, &columns[i], err))
            return false;
    }
    size_t since_rest = 0, width = type_width(def->type),
           end = writing->first_span + writing->span_count;
    for (size_t i = writing->first_span; i < end; i++) {
        struct row_span span = order->spans[i], ahead = order->spans[MIN(i + SPANS_AHEAD, end - 1)];
        if (columns[ahead.slice].form == FORM_PLAIN)
            __builtin_prefetch((const char *)columns[ahead.slice].data + ahead.first * width);
        for (size_t done = 0; done < span.count; done += STEP_ROWS) {
            size_t count = MIN(STEP_ROWS, span.count - done);
            append_rows(writing, writer, def, &columns[span.slice], span.first + done, count);
            if ((since_rest += count) >= ROWS_BETWEEN_RESTS) {
                rest(order, def, columns);
                since_rest = 0;
            }
        }
    }
    rest(order, def, columns);
    return true;
}

static void write_runs(struct writing *writing, struct column_writer *writer)
{
    int64_t batch[BATCH_ROWS];
    for (size_t i = 0; i < writing->header.run_count; i++) {
        struct record_run run = writing->runs[i];
        for (size_t k = 0; k < MIN(run.count, BATCH_ROWS); k++)
            batch[k] = run.code;
        for (size_t done = 0; done < run.count; done += BATCH_ROWS) {
            size_t count = MIN(BATCH_ROWS, run.count - done);
            column_writer_append(writer, batch, count);
            if (!writing->header.is_parted)
                writing->header.codes_crc =
                    crc32c(writing->header.codes_crc, batch, count * sizeof *batch);
        }
    }
}

static bool write_column(struct writing *writing, size_t index, struct error *err)
{
    const struct column_def *def = &writing->job->def->columns[index];
    bool is_sym = (int)index == writing->sym_index;
    g_autofree char *path = g_build_filename(writing->directory, def->name, NULL);
    struct column_format format = {def->type, def->is_list, writing->header.rows,
                                   .parted = is_sym && writing->header.is_parted,
                                   .gzip_level = writing->job->gzip_level};
    struct column_writer *writer = column_writer_open(path, format, err);
    if (writer && is_sym) {
        write_runs(writing, writer);
    } else if (!writer || !copy_column(writing, writer, index, err)) {
        column_writer_abandon(writer);
        return false;
    }
    return column_writer_finish(writer, &writing->digests[index], err);
}

/* Task 0 writes all the columns of symbols in turn, so that the same rows always get the same
 * codes. Task n writes column n - 1 if it is any other. */
static bool write_task(void *context, size_t task, size_t lane)
{
    (void)lane;
    struct writing *writing = context;
    const struct table_def *def = writing->job->def;
    struct error err;
    bool ok =
        !task || is_enumerated(&def->columns[task - 1]) || write_column(writing, task - 1, &err);
    for (size_t i = 0; ok && !task && i < def->column_count; i++)
        ok = !is_enumerated(&def->columns[i]) || write_column(writing, i, &err);
    if (!ok && !atomic_flag_test_and_set(&writing->failed))
        *writing->err = err;
    return ok;
}

static bool write_columns(struct writing *writing)
{
    size_t tasks = writing->job->def->column_count + 1;
    if (writing->job->in_parallel)
        return threads_run(tasks, write_task, writing);
    for (size_t task = 0; task < tasks; task++)
        if (!write_task(writing, task, 0))
            return false;
    return true;
}

/* `sym` comes first, as .Q.dpft puts it. */
static bool write_listing(struct writing *writing, struct file_digest *digest)
{
    const struct table_def *def = writing->job->def;
    g_autofree symbol_id *names = g_new(symbol_id, def->column_count + 1);
    size_t count = 0;
    if (writing->sym_index >= 0)
        names[count++] = symbol_of("sym");
    for (size_t i = 0; i < def->column_count; i++)
        if ((int)i != writing->sym_index)
            names[count++] = symbol_of(def->columns[i].name);
    g_autofree char *path = g_build_filename(writing->directory, ".d", NULL);
    return names_write(path, names, count, digest, writing->err);
}

static void plan_runs(struct writing *writing)
{
    const struct table_write *job = writing->job;
    struct record_header *header = &writing->header;
    *header = (struct record_header){.time_min = INT64_MAX,
                                     .time_max = INT64_MIN,
                                     .pieces = job->pieces,
                                     .run_count = job->end_symbol - job->first_symbol};
    header->is_parted = header->run_count <= PARTED_SYMBOLS_MAX;
    writing->runs = g_new(struct record_run, header->run_count + 1);
    for (size_t i = 0; i < job->first_symbol; i++)
        writing->first_span += job->order->symbols[i].span_count;
    for (size_t i = 0; i < header->run_count; i++) {
        const struct ordered_symbol *symbol = &job->order->symbols[job->first_symbol + i];
        writing->runs[i] =
            (struct record_run){sym_file_code(job->sym, symbol->symbol), symbol->rows};
        header->is_parted &=
            writing->runs[i].code <= PARTED_CODE_MAX && symbol->symbol != SYMBOL_NULL;
        header->rows += symbol->rows;
        header->time_min = MIN(header->time_min, symbol->time_min);
        header->time_max = MAX(header->time_max, symbol->time_max);
        writing->span_count += symbol->span_count;
    }
}

static void add_file(struct writing *writing, GArray *files, GPtrArray *names, char *name,
                     struct file_digest digest)
{
    g_autofree char *path = g_build_filename(writing->directory, name, NULL);
    struct record_file file = {digest.size, path_stamp(path).modified_ns, digest.crc, 0};
    g_array_append_val(files, file);
    g_ptr_array_add(names, name);
}

static bool write_record(struct writing *writing, struct file_digest listing, uint64_t *bytes)
{
    const struct table_write *job = writing->job;
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct record_file));
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    add_file(writing, files, names, g_strdup(".d"), listing);
    for (size_t i = 0; i < job->def->column_count; i++) {
        for (size_t k = 0; k < writing->digests[i].file_count; k++) {
            char *name = g_strconcat(job->def->columns[i].name, column_file_suffixes[k], NULL);
            add_file(writing, files, names, name, writing->digests[i].files[k]);
            *bytes += writing->digests[i].files[k].size;
        }
    }
    struct table_record record = {.header = writing->header,
                                  .files = (struct record_file *)files->data,
                                  .file_names = (const char **)names->pdata,
                                  .runs = writing->runs,
                                  .codes = (uint32_t *)job->sym->used->data};
    record.header.file_count = files->len;
    record.header.symbol_count = job->sym->used->len;
    /* With no symbols it agrees with any `sym` file. */
    record.header.sym_count = job->sym->used->len ? job->sym->names->len : 0;
    record.header.sym_crc = job->sym->used->len ? job->sym->crc : 0;
    g_autofree char *path = g_build_filename(job->index_directory, job->def->name, NULL);
    return table_record_write(path, &record, (symbol_id *)job->sym->names->data, writing->err);
}

bool table_write(const struct table_write *job, struct table_written *written, struct error *err)
{
    g_autofree char *directory = g_build_filename(job->data_directory, job->def->name, NULL);
    g_autofree struct column_digest *digests = g_new0(struct column_digest, job->def->column_count);
    struct writing writing = {job,
                              directory,
                              table_find_column(job->def, "sym"),
                              .digests = digests,
                              .failed = ATOMIC_FLAG_INIT,
                              .err = err};
    if (writing.sym_index >= 0 && !is_enumerated(&job->def->columns[writing.sym_index]))
        writing.sym_index = -1;
    sym_file_start_listing(job->sym);
    plan_runs(&writing);
    *written = (struct table_written){writing.header.rows, 0, !writing.header.is_parted};
    struct file_digest listing;
    bool ok = (written->rows <= UINT32_MAX ||
               error_set(err, "%s has more than %u rows for one directory; split dates by symbol",
                         job->def->name, UINT32_MAX)) &&
              (fs_calls.mkdir(directory, 0700) == 0 ||
               error_system(err, "cannot make the directory %s", directory)) &&
              write_columns(&writing) && write_listing(&writing, &listing) &&
              fs_sync_directory(directory, err) && write_record(&writing, listing, &written->bytes);
    g_free(writing.runs);
    return ok;
}
