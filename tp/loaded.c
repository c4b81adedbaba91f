#include "tp/loaded.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/control.h"
#include "base/fs.h"
#include "store/disk/hdb_tree.h"
#include "store/disk/part.h"
#include "store/query/evaluate.h"
#include "store/walk.h"

#define FOLDER "loaded"
#define KEPT_SECONDS (24 * 3600)
#define BATCH_ROWS 65536

static char *path_of(const struct plant *plant, int table, uint64_t id)
{
    return g_strdup_printf("%s/" FOLDER "/%d-%016" PRIx64 ".part", plant->directory, table, id);
}

uint64_t loaded_announce(struct link *link, const char *table, const char *part_path, uint64_t id,
                         struct error *err)
{
    const struct plant *plant = link_plant(link);
    int number = schema_find_table(plant->schema, table);
    if (number < 0)
        return error_set(err, "the plant has no table %s", table);
    struct part *part = part_open(part_path, err);
    if (!part)
        return false;
    struct notice_record notice = {{.detail = NOTICE_LOADED, .subject = number},
                                   part_label(part).date,
                                   .rows = part_rows(part)->rows,
                                   .id = id};
    part_close(part);
    g_autofree char *folder = plant_path(plant, FOLDER), *path = path_of(plant, number, id);
    bool ok =
        fs_make_directory(folder, err) && (fs_calls.link(part_path, path) == 0 || errno == EEXIST ||
                                           error_system(err, "cannot link %s", path));
    return ok ? link_push_notice(link, notice, err) : 0;
}

/* Losing a link changes a file's ctime. */
void loaded_sweep(const char *directory)
{
    g_autofree char *folder = g_build_filename(directory, FOLDER, NULL);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat info;
        if (g_str_has_suffix(name, ".part") && lstat(path, &info) == 0 && info.st_nlink == 1 &&
            time(NULL) - info.st_ctime > KEPT_SECONDS)
            fs_calls.remove(path);
    }
}

bool loaded_amend(const char *directory, json_t *request, struct error *err)
{
    json_object_set_new(request, "command", json_string("amend"));
    json_auto_t *reply = control_call(directory, "writer", request, NULL, err);
    return reply != NULL;
}

bool loaded_keep_adopted(const char *directory, const char *table, GArray *dates, struct error *err)
{
    g_autofree char *root = g_build_filename(directory, "hdb", NULL), *adopted = NULL;
    json_auto_t *listed = json_array();
    for (size_t i = 0; i < dates->len; i++)
        json_array_append_new(listed, json_integer(g_array_index(dates, int32_t, i)));
    g_array_set_size(dates, 0);
    if (json_array_size(listed) && !adopted_read(root, &adopted, err))
        return false;
    return !adopted ||
           loaded_amend(directory, json_pack("{ss sO}", "table", table, "keepAdopted", listed),
                        err);
}

static struct value *list_at(const struct column *column, size_t row)
{
    struct list_cell cell = ((const struct list_cell *)column->data)[row];
    enum type type = cell.type ? abs(cell.type) : TYPE_CHAR;
    struct value *list = vector_from(type, column->items + cell.offset, cell.count);
    for (size_t i = 0; type == TYPE_SYMBOL && i < cell.count; i++)
        list->symbols[i] = column_symbol(column, list->symbols[i]);
    return list;
}

static void copy_rows(struct value *to, size_t at, const struct column *column, size_t first,
                      size_t count)
{
    size_t width = to->type ? type_width(to->type) : 0, mark = pool_mark();
    if (column->form == FORM_PLAIN)
        memcpy(to->bytes + at * width, (const char *)column->data + first * width, count * width);
    else if (column->form == FORM_ABSENT && to->type)
        type_fill_nulls(to->type, to->bytes + at * width, count);
    else if (to->type)
        for (size_t i = 0; i < count; i++)
            to->symbols[at + i] = column_symbol_at(column, first + i);
    for (size_t i = 0; !to->type && i < count; i++, pool_drain(mark))
        list_set(to, at + i,
                 column->form == FORM_ABSENT ? list_new(0) : list_at(column, first + i));
}

static void close_part(void *part)
{
    part_close(part);
}

static void free_walk(void *walk)
{
    walk_free(walk);
}

static struct value *rows_of_shard(struct value *table, struct shard_choice shard)
{
    const symbol_id *symbols = table->columns->items[COLUMN_SYM]->symbols;
    struct value *is_kept = vector_new(TYPE_BOOLEAN, table->count);
    for (int64_t row = 0; row < table->count; row++)
        is_kept->bytes[row] = shard_choice_has(shard, symbol_text(symbols[row]));
    return call2("@", table, call1("where", is_kept));
}

struct value *loaded_rows(const struct plant *plant, const char *table, uint64_t id, int64_t first,
                          int64_t count, struct shard_choice shard)
{
    int number = schema_find_table(plant->schema, table);
    if (number < 0)
        raise_error(table, "there is no such table");
    const struct table_def *def = &plant->schema->tables[number];
    char *path = path_of(plant, number, id);
    hold_new(g_free, path, NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        raise_error("expired", "those rows of %s are now only in the history", table);
    struct error err;
    struct part *part = part_open(path, &err);
    struct value *held = part ? hold_new(close_part, part, NULL) : NULL;
    struct walk *walk = part && part_matches(part, def, &err)
                            ? walk_new(def, part_rows(part), WALK_BY_PLACE, BATCH_ROWS, &err)
                            : NULL;
    if (!walk)
        raise_failure("os", &err);
    hold_new(free_walk, walk, held);

    first = CLAMP(first, 0, part_rows(part)->rows);
    count = CLAMP(count, 0, part_rows(part)->rows - first);
    struct value *names = vector_new(TYPE_SYMBOL, def->column_count);
    struct value **columns = scratch_new(def->column_count, sizeof(struct value *));
    for (size_t c = 0; c < def->column_count; c++) {
        names->symbols[c] = symbol_of(def->columns[c].name);
        columns[c] = vector_new(def->columns[c].is_list ? TYPE_ANY : def->columns[c].type, count);
    }
    struct batch batch;
    for (int64_t place = 0; place < first + count; place += batch.rows) {
        statement_check();
        if (!walk_next(walk, &batch, &err))
            raise_failure("os", &err);
        int64_t from = MAX(place, first), to = MIN(place + (int64_t)batch.rows, first + count);
        for (size_t c = 0; from < to && c < def->column_count; c++)
            copy_rows(columns[c], from - first, &batch.columns[c], batch.first + from - place,
                      to - from);
    }
    struct value *rows = table_new(names, list_from(columns, def->column_count));
    return shard.sharding ? rows_of_shard(rows, shard) : rows;
}
