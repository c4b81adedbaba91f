#include "dataplane/send/market_record.h"

#include <fcntl.h>
#include <glib.h>

#include "base/fs.h"
#include "store/formats/csv_field.h"

#define FLUSH_SIZE (256 * KIB)
#define LINE_SIZE_MAX (4 * KIB)

struct market_record {
    struct sheet {
        struct file file;
        uint64_t written;
        size_t size;
        char text[FLUSH_SIZE + LINE_SIZE_MAX];
    } sheets[MARKET_TABLE_COUNT];
};

static bool flush(struct sheet *sheet, struct error *err)
{
    if (!file_write(&sheet->file, sheet->text, sheet->size, sheet->written, err))
        return false;
    sheet->written += sheet->size;
    sheet->size = 0;
    return true;
}

static void free_record(struct market_record *record)
{
    for (size_t table = 0; table < MARKET_TABLE_COUNT; table++)
        file_close(&record->sheets[table].file);
    g_free(record);
}

struct market_record *market_record_open(const char *directory, struct error *err)
{
    if (!fs_make_directory(directory, err))
        return NULL;
    struct market_record *record = g_new0(struct market_record, 1);
    for (size_t table = 0; table < MARKET_TABLE_COUNT; table++) {
        const struct market_layout *layout = &market_layouts[table];
        struct sheet *sheet = &record->sheets[table];
        g_autofree char *path = g_strdup_printf("%s/%s.csv", directory, layout->name);
        if (!file_open(&sheet->file, path, O_WRONLY | O_CREAT | O_TRUNC, err)) {
            free_record(record);
            return NULL;
        }
        char *out = sheet->text;
        for (size_t i = 0; i < layout->column_count; i++)
            out = stpcpy(stpcpy(out, layout->columns[i].name), ",");
        out[-1] = '\n';
        sheet->size = out - sheet->text;
    }
    return record;
}

bool market_record_add(struct market_record *record, const struct market_row *row,
                       struct error *err)
{
    const struct market_layout *layout = &market_layouts[row->table];
    struct sheet *sheet = &record->sheets[row->table];
    if (sheet->size >= FLUSH_SIZE && !flush(sheet, err))
        return false;
    char *out = sheet->text + sheet->size;
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct market_column *column = &layout->columns[i];
        const char *field = (const char *)row->bytes + column->offset;
        out = column->type == TYPE_SYMBOL ? csv_put_text(out, field, strlen(field), CSV_VERBATIM)
                                          : csv_put_atom(out, column->type, field, CSV_VERBATIM);
        *out++ = ',';
    }
    out[-1] = '\n';
    sheet->size = out - sheet->text;
    return true;
}

bool market_record_close(struct market_record *record, struct error *err)
{
    if (!record)
        return true;
    bool ok = flush(&record->sheets[MARKET_BBO], err) && flush(&record->sheets[MARKET_TRADE], err);
    free_record(record);
    return ok;
}
