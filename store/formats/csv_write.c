#include "store/formats/csv_write.h"

#include <errno.h>

#include "base/threads.h"
#include "store/formats/csv_field.h"
#include "store/formats/list_text.h"

enum { ROWS_AHEAD = 8 };
enum { TASK_CELLS = 16384, TASKS_PER_THREAD = 8, TASKS = TASKS_PER_THREAD * THREADS_MAX };

struct csv_writer {
    const struct table_def *table;
    char *prefix;
    FILE *out;
    const struct batch *batch;
    size_t done, task_rows; /* Rows of the batch. */
    /* One round of texts is written while the next is spelled. */
    GString *texts[2][TASKS];
    size_t round, unwritten;
    int failure; /* An errno. */
};

static void append_text(GString *out, const char *text, size_t length)
{
    size_t start = out->len;
    g_string_set_size(out, start + csv_text_room(length));
    g_string_truncate(out, csv_put_text(out->str + start, text, length, CSV_GUARDED) - out->str);
}

struct csv_writer *csv_writer_new(const struct table_def *table, const struct table_def *typed,
                                  const char *prefix_name, const char *prefix_value, FILE *out)
{
    struct csv_writer *w = g_new(struct csv_writer, 1);
    *w = (struct csv_writer){
        .table = table,
        .prefix = prefix_name ? g_strconcat(prefix_value, ",", NULL) : g_strdup(""),
        .out = out,
        .task_rows = TASK_CELLS / table->column_count + 1,
    };
    g_autoptr(GString) header = g_string_new(NULL);
    if (prefix_name)
        g_string_printf(header, "%s,", prefix_name);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column_def *def = &table->columns[i];
        enum type items = typed->columns[i].type;
        bool named = def->type == TYPE_ANY && items != TYPE_ANY && items != TYPE_CHAR;
        g_autofree char *name = named ? g_strdup_printf("%s[%s]", def->name, type_info[items].name)
                                      : g_strdup(def->name);
        append_text(header, name, strlen(name));
        g_string_append_c(header, i + 1 < table->column_count ? ',' : '\n');
    }
    fputs(header->str, out); /* A failure shows at the next write, or when the file is closed. */
    return w;
}

void csv_writer_free(struct csv_writer *w)
{
    if (!w)
        return;
    for (size_t i = 0; i < 2 * TASKS; i++)
        if (w->texts[i % 2][i / 2])
            g_string_free(w->texts[i % 2][i / 2], true);
    g_free(w->prefix);
    g_free(w);
}

/* Makes room for `size` bytes at `at`, and gives where that is now. */
ALWAYS_INLINE char *room(GString *out, char *at, size_t size)
{
    size_t used = at - out->str;
    if (UNLIKELY(used + size > out->len))
        g_string_set_size(out, 2 * (used + size));
    return out->str + used;
}

static void spell_rows(const struct csv_writer *w, size_t task, GString *out)
{
    size_t first = w->done + task * w->task_rows, end = MIN(first + w->task_rows, w->batch->rows);
    size_t prefix_length = strlen(w->prefix), count = w->table->column_count;
    size_t atoms_room = prefix_length + (count + 1) * (ATOM_TEXT_MAX + 1);
    g_autoptr(GString) list = g_string_new(NULL);
    char *at = out->str;
    for (size_t row = w->batch->first + first; row < w->batch->first + end; row++) {
        at = mempcpy(room(out, at, atoms_room), w->prefix, prefix_length);
        for (size_t i = 0; i < count; i++) {
            const struct column *column = &w->batch->columns[i];
            enum type type = w->table->columns[i].type;
            if (column->form == FORM_PLAIN) {
                const uint8_t *value = (const uint8_t *)column->data + row * type_width(type);
                at = csv_put_atom(at, type, value, CSV_GUARDED);
            } else if (column->form == FORM_LISTS) {
                const struct list_cell *cell = (const struct list_cell *)column->data + row;
                bool is_string = cell->count && cell->type == TYPE_CHAR;
                if (!is_string)
                    list_text_append(g_string_truncate(list, 0), column, cell);
                size_t length = is_string ? cell->count : list->len;
                at = room(out, at, csv_text_room(length) + atoms_room);
                at = csv_put_text(
                    at, is_string ? (const char *)column->items + cell->offset : list->str, length,
                    CSV_GUARDED);
            } else if (column->form != FORM_ABSENT) {
                symbol_id id = column_symbol_at(column, row);
                size_t length = symbol_length(id);
                size_t ahead = w->batch->first + MIN(row - w->batch->first + ROWS_AHEAD, end - 1);
                __builtin_prefetch(symbol_text(column_symbol_at(column, ahead)));
                at = room(out, at, csv_text_room(length) + atoms_room);
                at = csv_put_text(at, symbol_text(id), length, CSV_GUARDED);
            } else if (!w->table->columns[i].is_list && type != TYPE_SYMBOL) {
                at = csv_put_atom(at, type, type_info[type].null, CSV_GUARDED);
            }
            *at++ = ',';
        }
        at[-1] = '\n';
    }
    g_string_truncate(out, at - out->str);
}

static bool write_last_round(struct csv_writer *w)
{
    GString **texts = w->texts[(w->round + 1) % 2];
    for (size_t i = 0; !w->failure && i < w->unwritten; i++)
        if (fwrite(texts[i]->str, 1, texts[i]->len, w->out) != texts[i]->len)
            w->failure = errno ?: EIO;
    return !w->failure;
}

static bool write_or_spell(void *context, size_t task, size_t lane)
{
    (void)lane;
    struct csv_writer *w = context;
    if (task == 0)
        return write_last_round(w);
    GString **text = &w->texts[w->round % 2][task - 1];
    spell_rows(w, task - 1, *text = *text ?: g_string_new(NULL));
    return true;
}

bool csv_writer_add(struct csv_writer *w, const struct batch *batch, struct error *err)
{
    w->batch = batch;
    w->unwritten = 0;
    for (w->done = 0; !w->failure && w->done < batch->rows; w->round++) {
        size_t tasks = MIN((batch->rows - w->done + w->task_rows - 1) / w->task_rows,
                           TASKS_PER_THREAD * threads_count());
        threads_run(1 + tasks, write_or_spell, w);
        w->unwritten = tasks;
        w->done += tasks * w->task_rows;
    }
    if (write_last_round(w))
        return true;
    errno = w->failure;
    return error_system(err, "cannot write CSV");
}
