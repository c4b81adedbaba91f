#include "ctl/tickctl/export_tplog.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "ctl/tickctl/command.h"
#include "dataplane/send/stored_day.h"
#include "store/calendar.h"
#include "tp/publish/tplog.h"
#include "tp/subscribe/batcher.h"

#define MESSAGE_ROWS 1000
#define WRITE_BYTES MIB

struct log_file {
    struct tplog_export *job;
    struct stored_day *day;
    FILE *file;
    struct output out;
};

static bool write_out(struct log_file *log, struct error *err)
{
    size_t size = output_held(&log->out);
    output_clear(&log->out);
    progress_show("%" PRIu64 " rows exported", log->job->rows);
    return fwrite(log->out.start, 1, size, log->file) == size || error_system(err, "cannot write");
}

static bool add_message(void *context, const struct wire_rows *rows, struct error *err)
{
    struct log_file *log = context;
    row_wire_call(&log->out, "upd", rows, row_wire_log_form(rows->def));
    log->job->rows += rows->count;
    return output_held(&log->out) < WRITE_BYTES || write_out(log, err);
}

static bool write_rows(void *context, FILE *file, struct error *err)
{
    struct log_file *log = context;
    struct stored_day *day = log->day;
    log->file = file;
    struct batcher *batcher = batcher_new(MESSAGE_ROWS, true, add_message, log);
    const struct table_def *tables = stored_day_schema(day)->tables;
    output_write(&log->out, TPLOG_HEADER, TPLOG_HEADER_SIZE);
    bool ok = true;
    for (struct stored_row row; ok && (ok = stored_day_next(day, &row, err)) && row.bytes;) {
        const struct table_def *def = &tables[row.table];
        ok = batcher_add(batcher, &(struct wire_rows){def, def->column_count, .date = row.date},
                         row.bytes, row.size, err);
    }
    ok = ok && batcher_flush(batcher, err) && write_out(log, err);
    batcher_free(batcher);
    return ok;
}

static bool export_day(struct tplog_export *job, struct stored_day *day, struct error *err)
{
    struct date_text date = date_format(stored_day_date(day), '.');
    g_autofree char *path = g_strdup_printf("%s/sym%s", job->out, date.text);
    struct log_file log = {job, .day = day};
    bool ok = export_file(&job->files, path, write_rows, &log, err);
    output_free(&log.out);
    return ok;
}

bool export_tplogs(struct tplog_export *job, struct error *err)
{
    struct stored_day *day =
        stored_day_open_whole(job->db, job->first_date, job->last_date, job->table, err);
    bool ok = day;
    while (ok && (ok = export_day(job, day, err)) && stored_day_date(day) < job->last_date) {
        if (stored_day_move(day, job->db, stored_day_date(day) + 1, job->last_date, err))
            continue;
        ok = err->system_code == ENODATA;
        break;
    }
    stored_day_close(day);
    return export_files_settle(&job->files, ok ? err : &(struct error){0}) && ok;
}
