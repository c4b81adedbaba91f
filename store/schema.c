#include "store/schema.h"

#include <glib.h>

#include "base/fs.h"

struct schema *schema_read(const char *path, struct error *err)
{
    g_autofree char *text = fs_read_text(path, 16 * MIB, err);
    return text ? schema_parse(text, path, err) : NULL;
}

void schema_free(struct schema *schema)
{
    if (!schema)
        return;
    for (size_t t = 0; t < schema->table_count; t++) {
        for (size_t c = 0; c < schema->tables[t].column_count; c++)
            g_free(schema->tables[t].columns[c].name);
        g_free(schema->tables[t].columns);
        g_free(schema->tables[t].name);
    }
    g_free(schema->tables);
    g_free(schema);
}

int schema_find_table(const struct schema *schema, const char *name)
{
    for (size_t t = 0; t < schema->table_count; t++)
        if (strcmp(schema->tables[t].name, name) == 0)
            return t;
    return -1;
}

int table_find_column(const struct table_def *table, const char *name)
{
    for (size_t c = 0; c < table->column_count; c++)
        if (strcmp(table->columns[c].name, name) == 0)
            return c;
    return -1;
}

bool table_is_keyed(const struct table_def *table)
{
    for (size_t c = 0; c < table->column_count; c++)
        if (table->columns[c].is_key)
            return true;
    return false;
}

size_t table_rev_column(const struct table_def *table)
{
    int c = table_is_keyed(table) ? table_find_column(table, REV_NAME) : -1;
    const struct column_def *rev = c > 0 ? &table->columns[c] : NULL;
    return rev && rev->type == TYPE_LONG && !rev->is_list && !rev->is_key ? c : 0;
}

struct table_def *schema_add_table(struct schema *schema, const char *name)
{
    schema->tables = g_renew(struct table_def, schema->tables, schema->table_count + 1);
    schema->tables[schema->table_count] = (struct table_def){.name = g_strdup(name)};
    return &schema->tables[schema->table_count++];
}

void table_add_column(struct table_def *table, struct column_def column)
{
    table->columns = g_renew(struct column_def, table->columns, table->column_count + 1);
    column.name = g_strdup(column.name);
    table->columns[table->column_count++] = column;
}

static char *format_type(const struct column_def *column)
{
    if (column->type == TYPE_ANY)
        return g_strdup("()");
    return g_strdup_printf("%s`%s$()", column->is_list ? "0#enlist " : "",
                           type_info[column->type].name);
}

static void format_table(GString *out, const struct table_def *table)
{
    g_string_append_printf(out, "%s:", table->name);
    for (size_t c = 0; c < table->column_count; c++)
        if (table->columns[c].is_key)
            g_string_append_printf(out, "`%s", table->columns[c].name);
    g_string_append(out, table_is_keyed(table) ? " xkey ([]" : "([]");
    for (size_t c = 0; c < table->column_count; c++) {
        const struct column_def *column = &table->columns[c];
        g_string_append_printf(out, "%s\n  %s:", c ? ";" : "", column->name);
        if (column->attribute)
            g_string_append_printf(out, "`%c#", column->attribute);
        g_autofree char *type = format_type(column);
        g_string_append(out, type);
    }
    g_string_append(out, ")\n");
}

char *schema_format(const struct schema *schema)
{
    GString *out = g_string_new(NULL);
    for (size_t t = 0; t < schema->table_count; t++)
        format_table(out, &schema->tables[t]);
    return g_string_free(out, false);
}

static bool check_unchanged(const struct table_def *table, const struct column_def *old,
                            const struct column_def *wanted, struct error *err)
{
    if (old ? old->is_key != wanted->is_key : wanted->is_key)
        return error_set(err, "the key of %s cannot change at column %s; declare a new table",
                         table->name, wanted->name);
    if (!old || (old->type == wanted->type && old->is_list == wanted->is_list))
        return true;
    g_autofree char *from = format_type(old), *to = format_type(wanted);
    return error_set(err, "column %s of %s is stored as %s and cannot become %s; add a new column",
                     old->name, table->name, from, to);
}

bool table_gains_key(const struct table_def *table, const struct table_def *wanted)
{
    bool gains = !table_is_keyed(table) && table_find_column(table, NTH_NAME) < 0 &&
                 table_find_column(table, REV_NAME) < 0 && table_find_column(wanted, NTH_NAME) >= 0;
    for (size_t c = 0; gains && c < wanted->column_count; c++)
        gains = wanted->columns[c].is_key ==
                (c <= COLUMN_SYM || strcmp(wanted->columns[c].name, NTH_NAME) == 0);
    return gains;
}

static bool add_missing(struct schema *schema, const struct schema *from, bool *grew,
                        struct error *err)
{
    for (const struct table_def *wanted = from->tables; wanted < from->tables + from->table_count;
         wanted++) {
        int t = schema_find_table(schema, wanted->name);
        struct table_def *table =
            t < 0 ? schema_add_table(schema, wanted->name) : schema->tables + t;
        bool gains_key = t >= 0 && table_gains_key(table, wanted);
        for (size_t c = 0; gains_key && c <= COLUMN_SYM && c < table->column_count; c++)
            table->columns[c].is_key = true;
        for (size_t w = 0; w < wanted->column_count; w++) {
            int c = table_find_column(table, wanted->columns[w].name);
            const struct column_def *old = c < 0 ? NULL : &table->columns[c];
            if (t >= 0 && (old || !gains_key) &&
                !check_unchanged(table, old, &wanted->columns[w], err))
                return false;
            if (!old)
                table_add_column(table, wanted->columns[w]);
            *grew |= !old;
        }
        if (table->column_count > SCHEMA_COLUMNS_MAX || schema->table_count > SCHEMA_TABLES_MAX)
            return error_set(err, "%s takes the schema past %d tables or %d columns a table",
                             table->name, SCHEMA_TABLES_MAX, SCHEMA_COLUMNS_MAX);
    }
    return true;
}

static bool add_revs(struct schema *schema)
{
    bool grew = false;
    for (struct table_def *table = schema->tables; table < schema->tables + schema->table_count;
         table++) {
        if (!table_is_keyed(table) || table_find_column(table, REV_NAME) >= 0 ||
            table->column_count == SCHEMA_COLUMNS_MAX)
            continue;
        table_add_column(table, (struct column_def){REV_NAME, .type = TYPE_LONG});
        grew = true;
    }
    return grew;
}

static bool is_published(const struct column_def *column)
{
    return strcmp(column->name, REV_NAME) != 0 && strcmp(column->name, RECV_TIME_NAME) != 0;
}

/* Whether data in the order of `wanted` fits `stored`, with some of it under other names. */
static bool fits_wrongly(const struct table_def *stored, const struct table_def *wanted)
{
    bool is_swapped = false;
    for (size_t s = 0, w = 0;; s++, w++) {
        while (s < stored->column_count && !is_published(&stored->columns[s]))
            s++;
        while (w < wanted->column_count && !is_published(&wanted->columns[w]))
            w++;
        if (s == stored->column_count || w == wanted->column_count)
            return is_swapped && s == stored->column_count && w == wanted->column_count;
        const struct column_def *ours = &stored->columns[s], *theirs = &wanted->columns[w];
        if (ours->type != theirs->type || ours->is_list != theirs->is_list)
            return false;
        is_swapped |= strcmp(ours->name, theirs->name) != 0;
    }
}

bool schema_check_order(const struct schema *old, const struct schema *wanted, struct error *err)
{
    struct schema *next = schema_extend(old, wanted, err);
    bool ok = next;
    for (size_t t = 0; ok && t < MIN(old->table_count, next->table_count); t++) {
        const struct table_def *table = &next->tables[t];
        size_t first_new = old->tables[t].column_count;
        int w = schema_find_table(wanted, table->name);
        if (w >= 0 && first_new < table->column_count && fits_wrongly(table, &wanted->tables[w]))
            ok = error_set(err,
                           "the new column %s of %s would go last, and a feed that sends the "
                           "columns in this file's order would have them swapped; list the stored "
                           "columns first, in the order of `cols %s`",
                           table->columns[first_new].name, table->name, table->name);
    }
    schema_free(next);
    return ok;
}

struct schema *schema_extend(const struct schema *old, const struct schema *wanted,
                             struct error *err)
{
    struct schema *next = g_new0(struct schema, 1);
    bool copied = false, grew = false;
    if (!add_missing(next, old, &copied, err) || !add_missing(next, wanted, &grew, err)) {
        schema_free(next);
        return NULL;
    }
    grew |= add_revs(next);
    next->version = old->version + grew;
    return next;
}
