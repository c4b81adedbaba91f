#include "dataplane/send/market_taq.h"

#include <fcntl.h>
#include <glib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "store/calendar.h"
#include "store/formats/atom_text.h"
#include "store/formats/taq.h"

#define FLUSH_SIZE (256 * KIB)
#define LINE_SIZE_MAX (4 * KIB)

struct sheet {
    const struct taq_file *format;
    const struct market_column *columns[32]; /* By field. */
    struct file file;
    int32_t date;
    uint64_t rows, written;
    size_t size;
    char text[FLUSH_SIZE + 2 * LINE_SIZE_MAX];
};

struct market_taq {
    char *directory;
    struct sheet sheets[MARKET_TABLE_COUNT];
};

struct market_taq *market_taq_open(const char *directory, struct error *err)
{
    if (!fs_make_directory(directory, err))
        return NULL;
    struct market_taq *taq = g_new0(struct market_taq, 1);
    taq->directory = g_strdup(directory);
    for (size_t table = 0; table < MARKET_TABLE_COUNT; table++) {
        const struct market_layout *layout = &market_layouts[table];
        struct sheet *sheet = &taq->sheets[table];
        sheet->format = &taq_files[table == MARKET_BBO ? TAQ_QUOTES : TAQ_TRADES];
        for (size_t field = 0; field < sheet->format->field_count; field++)
            for (size_t i = 0; i < layout->column_count; i++)
                if (strcmp(layout->columns[i].name, sheet->format->fields[field].column) == 0)
                    sheet->columns[field] = &layout->columns[i];
    }
    return taq;
}

static bool flush(struct sheet *sheet, struct error *err)
{
    size_t size = sheet->size;
    sheet->size = 0;
    sheet->written += size;
    return file_write(&sheet->file, sheet->text, size, sheet->written - size, err);
}

static char *put_date(char *out, int32_t date)
{
    struct civil_date civil = date_to_civil(date);
    return integer_text(out, civil.year * 10000 + civil.month * 100 + civil.day);
}

static bool end_file(struct sheet *sheet, struct error *err)
{
    if (!sheet->file.path)
        return true;
    char *out = put_date(stpcpy(sheet->text + sheet->size, "END|"), sheet->date);
    out = integer_text(stpcpy(out, "|"), sheet->rows);
    for (size_t field = 3; field < sheet->format->field_count; field++)
        *out++ = '|';
    *out++ = '\n';
    sheet->size = out - sheet->text;
    bool ok = flush(sheet, err);
    file_close(&sheet->file);
    return ok;
}

static bool begin_file(struct sheet *sheet, const char *directory, int32_t date, struct error *err)
{
    char digits[ATOM_TEXT_MAX];
    *put_date(digits, date) = '\0';
    g_autofree char *path =
        g_strconcat(directory, "/", sheet->format->file_prefix, digits, ".psv", NULL);
    char *out = sheet->text;
    for (size_t field = 0; field < sheet->format->field_count; field++)
        out = stpcpy(stpcpy(out, sheet->format->fields[field].heading), "|");
    out[-1] = '\n';
    sheet->size = out - sheet->text;
    sheet->date = date;
    sheet->rows = sheet->written = 0;
    return file_open(&sheet->file, path, O_WRONLY | O_CREAT | O_TRUNC, err);
}

static char *put_time(char *out, int64_t ns)
{
    if (ns == NULL_LONG)
        return out;
    int64_t seconds = ns / NS_PER_SECOND;
    int64_t clock = seconds / 3600 * 10000 + seconds / 60 % 60 * 100 + seconds % 60;
    char digits[ATOM_TEXT_MAX]; /* A 1 in front keeps the zeros. */
    integer_text(digits, (1000000 + clock) * NS_PER_SECOND + ns % NS_PER_SECOND);
    return mempcpy(out, digits + 1, 15);
}

static char *put_field(char *out, enum type type, const char *value)
{
    if (type == TYPE_SYMBOL)
        return stpcpy(out, value);
    if (type == TYPE_TIMESPAN)
        return put_time(out, load_i64(value));
    if (type == TYPE_SHORT && load_u16(value) < 10) /* The correction indicator. */
        *out++ = '0';
    char *end = atom_text_data(out, type, value);
    if (type == TYPE_FLOAT && end - out > 1 && out[0] == '0')
        memmove(out, out + 1, --end - out);
    return end;
}

bool market_taq_add(struct market_taq *taq, const struct market_row *row, struct error *err)
{
    struct sheet *sheet = &taq->sheets[row->table];
    if ((!sheet->file.path || sheet->date != row->date) &&
        !(end_file(sheet, err) && begin_file(sheet, taq->directory, row->date, err)))
        return false;
    char *out = sheet->text + sheet->size;
    for (size_t field = 0; field < sheet->format->field_count; field++) {
        const struct market_column *column = sheet->columns[field];
        out = put_field(out, column->type, (const char *)row->bytes + column->offset);
        *out++ = '|';
    }
    out[-1] = '\n';
    sheet->size = out - sheet->text;
    sheet->rows++;
    return sheet->size < FLUSH_SIZE || flush(sheet, err);
}

bool market_taq_close(struct market_taq *taq, struct error *err)
{
    if (!taq)
        return true;
    bool ok = end_file(&taq->sheets[MARKET_BBO], err) && end_file(&taq->sheets[MARKET_TRADE], err);
    file_close(&taq->sheets[MARKET_TRADE].file);
    g_free(taq->directory);
    g_free(taq);
    return ok;
}
