#include "store/query/tables.h"

#include <inttypes.h>

#include "store/query/index.h"
#include "store/query/kernels/keys.h"
#include "store/query/lists.h"
#include "store/query/run.h"
#include "store/query/select.h"

struct value *table_from_columns(struct value *names, struct value *columns)
{
    int64_t rows = -1;
    for (int64_t c = 0; c < columns->count && rows < 0; c++)
        if (has_items(columns->items[c]))
            rows = columns->items[c]->count;
    struct value *full = list_new(columns->count);
    for (int64_t c = 0; c < columns->count; c++) {
        struct value *column = columns->items[c];
        if (rows < 0)
            raise_error("rank", "a table needs a column that is a list; enlist makes one");
        list_set(full, c, has_items(column) ? column : take(rows, enlist(column)));
    }
    return table_new(names, full);
}

struct value *flip(struct value *x)
{
    if (x->type == VALUE_TABLE)
        return dict_new(x->names, x->columns);
    if (x->type == VALUE_DICT && !is_keyed_table(x))
        return table_from_columns(as_symbols(x->keys, "the names of columns"),
                                  as_general_list(x->values));
    if (x->type == TYPE_ANY && !x->count)
        return x;
    int64_t length = x->type == TYPE_ANY ? common_length(x->items, x->count) : -1;
    if (length < 0)
        raise_error("rank", "flip needs a list of lists, a dictionary or a table, not a %s",
                    value_kind(x));
    struct collector rows = collector_start(length);
    for (int64_t i = 0; i < length; i++) {
        struct collector row = collector_start(x->count);
        for (int64_t c = 0; c < x->count; c++)
            collect(&row, value_item(x->items[c], i));
        collect(&rows, collector_finish(&row));
    }
    return collector_finish(&rows);
}

static int64_t place_of(const struct value *names, symbol_id name)
{
    statement_check();
    for (int64_t c = 0; c < names->count; c++)
        if (names->symbols[c] == name)
            return c;
    return -1;
}

struct value *stored_rows(struct value *stored, struct value *limit)
{
    return select_run(global_scope(), &(struct select){.from = node_constant(stored),
                                                       .limit = node_constant(limit)});
}

struct value *loaded(struct value *value)
{
    return value->type == VALUE_STORED ? stored_load(value) : value;
}

struct value *table_select(struct value *table, struct value *names)
{
    if (table->type == VALUE_STORED) {
        struct node **nodes = scratch_new(names->count, sizeof *nodes);
        for (int64_t c = 0; c < names->count; c++)
            nodes[c] = node_name(names->symbols[c], NO_OFFSET);
        return select_run(global_scope(),
                          &(struct select){.from = node_constant(table),
                                           .columns = {names->count, names->symbols, nodes}});
    }
    struct value *columns = list_new(names->count);
    for (int64_t c = 0; c < names->count; c++) {
        int64_t place = place_of(table->names, names->symbols[c]);
        if (place < 0)
            raise_unknown_column(names->symbols[c], table->names);
        list_set(columns, c, table->columns->items[place]);
    }
    return table_new(names, columns);
}

static void need_columns(const struct value *names, const struct value *among)
{
    for (int64_t c = 0; c < names->count; c++)
        if (place_of(among, names->symbols[c]) < 0)
            raise_error("mismatch", "only one of the tables has the column %s",
                        symbol_text(names->symbols[c]));
}

struct value *table_in_order(struct value *table, struct value *names)
{
    if (value_match(table->names, names))
        return table;
    need_columns(names, table->names);
    need_columns(table->names, names);
    return table_select(table, names);
}

/* Any table, or the one that a symbol names. */
static struct value *need_table(struct value *x, const char *function)
{
    x = resolve_table(x);
    if (x->type != VALUE_TABLE && x->type != VALUE_STORED && !is_keyed_table(x))
        raise_error("type", "%s needs a table, not a %s", function, value_kind(x));
    return x;
}

/* Whether a list with an item for each column holds one row, or else whole columns. */
static bool fits_as(const struct value *table, struct value *list, bool as_row)
{
    if (list->count != table->names->count)
        return false;
    for (int64_t c = 0; c < list->count; c++) {
        const struct value *column = table->columns->items[c], *item = value_item(list, c);
        bool is_one = !has_items(item) || (column->type == TYPE_ANY && is_vector(item));
        if (as_row ? !is_one : is_vector(column) && item->type == TYPE_ANY && item->count)
            return false;
    }
    for (int64_t c = 0; as_row && c < list->count; c++) {
        const struct value *item = value_item(list, c);
        if (!has_items(item) || item->type == TYPE_CHAR)
            return true;
    }
    return !as_row;
}

/* With only the columns that were given. */
static struct value *given_rows(const struct value *table, struct value *rows)
{
    rows = table_unkey(rows);
    if (rows->type == VALUE_DICT)
        rows = enlist(rows);
    if (rows->type == VALUE_TABLE)
        return rows;
    rows = as_list(rows);
    if (!rows->count)
        return value_slice((struct value *)table, 0, 0);
    if (fits_as(table, rows, true))
        return enlist(dict_new(table->names, rows));
    if (table->names->count == 1 && rows->count > 1 && !has_items(value_item(rows, 0)))
        return table_new(table->names, list_of(rows));
    if (rows->type == TYPE_ANY && !fits_as(table, rows, false) && has_items(rows->items[0]))
        rows = flip(rows);
    if (rows->count != table->names->count)
        raise_error("length", "%" PRId64 " values do not go with %" PRId64 " columns", rows->count,
                    table->names->count);
    return table_from_columns(table->names, as_general_list(rows));
}

struct value *rows_for(struct value *table, struct value *rows)
{
    rows = given_rows(table, rows);
    if (rows->type != VALUE_TABLE)
        raise_error("type", "a table has no use for a %s", value_kind(rows));
    need_columns(rows->names, table->names);
    struct value *columns = list_new(table->names->count);
    for (int64_t c = 0; c < columns->count; c++) {
        struct value *old = table->columns->items[c];
        struct value *given = table_column(rows, table->names->symbols[c]);
        if (given && given->count && is_vector(old) && given->type != old->type)
            raise_error("type", "column %s is a %s and cannot take a %s",
                        symbol_text(table->names->symbols[c]), value_kind(old), value_kind(given));
        list_set(columns, c, given ? given : gather(old, range(old->count, rows->count)));
    }
    return table_new(table->names, columns);
}

struct value *keyed_rows_for(struct value *table, struct value *rows)
{
    struct value *flat = table_unkey(table), *given = given_rows(flat, rows);
    rows = rows_for(flat, given);
    struct value *keys = table_select(given, table->keys->names);
    struct value *values = table_select(rows, table->values->names);
    if (given->names->count < rows->names->count) { /* What is left out stays as it was. */
        struct value *old = gather(table->values, find_items(table->keys, keys));
        struct value *changed = call2("inter", values->names, given->names);
        values = flip(join(flip(old), flip(table_select(given, changed))));
    }
    return dict_new(keys, values);
}

struct value *upsert(struct value *table, struct value *rows)
{
    if (table->type == VALUE_TABLE)
        return join(table, rows_for(table, rows));
    rows = keyed_rows_for(table, rows);
    return dict_upsert(table, rows->keys, rows->values);
}

static struct value *variable_table(struct value *name, struct value *rows, const char *function)
{
    struct value *table = global_to_change(name->symbols[0]);
    if (!table && rows->type != VALUE_TABLE && !is_keyed_table(rows))
        raise_unknown_name(global_scope(), name->symbols[0]);
    return table ? loaded(table->type == TYPE_ANY ? table : need_table(table, function))
                 : value_slice(rows, 0, 0);
}

static struct value *call_upsert(struct value *x, struct value *rows)
{
    if (x->type != -TYPE_SYMBOL)
        return x->type == VALUE_TABLE || is_keyed_table(x) ? upsert(x, rows) : join(x, rows);
    struct value *old = global_to_change(x->symbols[0]);
    global_set(x->symbols[0],
               append_to_variable(old ? loaded(old) : variable_table(x, rows, "upsert"), rows));
    return x;
}

static struct value *insert(struct value *name, struct value *rows)
{
    if (name->type != -TYPE_SYMBOL)
        raise_error("type", "insert needs the name of a table, as in `t insert x");
    struct value *table = variable_table(name, rows, "insert");
    int64_t before = table->count;
    if (is_keyed_table(table)) {
        size_t mark = pool_mark();
        rows = pool_keep(mark, rows_for(table_unkey(table), rows));
        if (!upsert_in_place(table, rows, false) &&
            (table = upsert(table, rows))->count != before + rows->count)
            raise_error("insert", "a key is already in the table; upsert replaces rows");
    } else {
        table = append_to_variable(table, rows);
    }
    global_set(name->symbols[0], table);
    return range(before, table->count - before);
}

/* The virtual column of a stored table, or NULL. */
static const char *virtual_name(const struct stored_table *stored)
{
    const char *name = stored->partition_name;
    for (size_t c = 0; name && c < stored->def->column_count; c++)
        if (strcmp(stored->def->columns[c].name, name) == 0)
            return NULL;
    return name;
}

static char column_letter(const struct value *column)
{
    if (is_vector(column))
        return type_info[column->type].letter;
    bool is_nested = column->type == TYPE_ANY && column->count && is_vector(column->items[0]);
    return is_nested ? g_ascii_toupper(type_info[column->items[0]->type].letter) : ' ';
}

static struct column_def describe_column(struct value *table, int64_t c, char *letter)
{
    struct column_def def;
    if (table->type == VALUE_TABLE) {
        *letter = column_letter(table->columns->items[c]);
        return (struct column_def){.name = (char *)symbol_text(table->names->symbols[c]),
                                   .attribute = table->columns->items[c]->attribute};
    }
    const struct stored_table *stored = table->stored;
    if (virtual_name(stored) && c-- == 0)
        def = (struct column_def){.name = (char *)stored->partition_name,
                                  .type = stored->partition_type};
    else
        def = stored->def->columns[c];
    *letter =
        def.is_list ? g_ascii_toupper(type_info[def.type].letter) : type_info[def.type].letter;
    return def;
}

static struct value *symbols_of(const char *const *texts, size_t count)
{
    struct value *symbols = vector_new(TYPE_SYMBOL, count);
    for (size_t i = 0; i < count; i++)
        symbols->symbols[i] = symbol_of(texts[i]);
    return symbols;
}

static struct value *meta(struct value *x)
{
    x = table_unkey(need_table(x, "meta"));
    int64_t count = x->type == VALUE_TABLE
                        ? x->names->count
                        : (int64_t)x->stored->def->column_count + (virtual_name(x->stored) != NULL);
    struct value *names = vector_new(TYPE_SYMBOL, count), *letters = vector_new(TYPE_CHAR, count);
    struct value *attributes = vector_new(TYPE_SYMBOL, count);
    for (int64_t c = 0; c < count; c++) {
        struct column_def def = describe_column(x, c, &letters->chars[c]);
        names->symbols[c] = symbol_of(def.name);
        attributes->symbols[c] = symbol_from(&def.attribute, 1);
    }
    struct value *columns =
        list_of(names, letters, take(count, atom_null(TYPE_SYMBOL)), attributes);
    return table_key(table_new(symbols_of((const char *[]){"c", "t", "f", "a"}, 4), columns), 1);
}

static struct value *cols(struct value *x)
{
    x = resolve_table(x);
    if (x->type == VALUE_DICT && !is_keyed_table(x))
        return x->keys;
    x = need_table(x, "cols");
    return x->type == VALUE_STORED ? meta(x)->keys->columns->items[0] : table_unkey(x)->names;
}

static struct value *keys(struct value *x)
{
    x = need_table(x, "keys");
    return is_keyed_table(x) ? x->keys->names : vector_new(TYPE_SYMBOL, 0);
}

static int64_t key_count(const struct value *table)
{
    return is_keyed_table(table) ? table->keys->names->count : 0;
}

static struct value *xcols(struct value *names, struct value *table)
{
    table = table_unkey(loaded(need_table(table, "xcols")));
    names = as_symbols(names, "the left of xcols");
    return table_select(table, join(names, call2("except", table->names, names)));
}

static struct value *xkey(struct value *names, struct value *table)
{
    struct value *keyed = table_key(xcols(names, table), names->count);
    if (table->type != -TYPE_SYMBOL)
        return keyed;
    global_to_change(table->symbols[0]);
    global_set(table->symbols[0], keyed);
    return table;
}

static struct value *xcol(struct value *names, struct value *table)
{
    table = loaded(need_table(table, "xcol"));
    struct value *flat = table_unkey(table), *old = flat->names;
    struct value *renamed = vector_from(TYPE_SYMBOL, old->data, old->count);
    struct value *from = names->type == VALUE_DICT ? as_symbols(names->keys, "old names") : NULL;
    names = as_symbols(from ? names->values : names, "the left of xcol");
    for (int64_t i = 0; i < names->count; i++) {
        int64_t place = from ? place_of(old, from->symbols[i]) : i;
        if (from && place < 0)
            raise_unknown_column(from->symbols[i], old);
        if (place >= old->count)
            raise_error("length", "%" PRId64 " names for %" PRId64 " columns", names->count,
                        old->count);
        renamed->symbols[place] = names->symbols[i];
    }
    return table_key(table_new(renamed, flat->columns), key_count(table));
}

static struct value *xgroup(struct value *names, struct value *table)
{
    struct value *keyed = xkey(names, loaded(need_table(table, "xgroup")));
    if (!is_keyed_table(keyed))
        raise_error("length", "xgroup needs a column to group by");
    struct value *groups = call1("group", keyed->keys), *rest = keyed->values;
    struct value *columns = list_new(rest->names->count);
    for (int64_t c = 0; c < columns->count; c++)
        list_set(columns, c,
                 groups->count ? index_at(rest->columns->items[c], groups->values) : list_new(0));
    return dict_new(groups->keys, table_new(rest->names, columns));
}

static bool is_nested(const struct value *column)
{
    for (int64_t i = 0; column->type == TYPE_ANY && i < column->count; i++)
        if (!has_items(column->items[i]))
            return false;
    return column->type == TYPE_ANY;
}

/* The column with each row's item repeated as often as that row of `nested` has items. */
static struct value *spread(struct value *column, const struct value *nested, int64_t total)
{
    if (!is_vector(column) || (type_width(column->type) != 4 && type_width(column->type) != 8)) {
        struct value *rows = vector_new(TYPE_LONG, nested->count);
        for (int64_t i = 0; i < nested->count; i++)
            rows->longs[i] = i;
        return gather(column, spread(rows, nested, total));
    }
    struct value *result = vector_new(column->type, total);
    for (int64_t i = 0, at = 0; i < nested->count; at += nested->items[i++]->count) {
        int64_t end = at + nested->items[i]->count;
        if (type_width(column->type) == 4)
            for (int32_t *out = result->ints + at, item = column->ints[i];
                 out < result->ints + end;)
                *out++ = item;
        else
            for (int64_t *out = result->longs + at, item = column->longs[i];
                 out < result->longs + end;)
                *out++ = item;
    }
    return result;
}

struct ungrouping {
    struct value *table, *nested; /* The first nested column sets each row's count. */
    int64_t key_count, total;
};

static struct value *ungroup_column(void *context, int64_t c)
{
    const struct ungrouping *job = context;
    struct value *column = job->table->columns->items[c];
    if (c < job->key_count || !is_nested(column))
        return spread(column, job->nested, job->total);
    for (int64_t i = 0; i < column->count; i++)
        if (column->items[i]->count != job->nested->items[i]->count)
            raise_error("length", "row %" PRId64 " of %s is not as long as its neighbours", i,
                        symbol_text(job->table->names->symbols[c]));
    return raze(column);
}

static struct value *ungroup(struct value *x)
{
    x = loaded(need_table(x, "ungroup"));
    struct ungrouping job = {.table = table_unkey(x), .key_count = key_count(x)};
    const struct value *columns = job.table->columns;
    for (int64_t c = job.key_count; c < columns->count && !job.nested; c++)
        job.nested = is_nested(columns->items[c]) ? columns->items[c] : NULL;
    if (!job.nested)
        return job.table;
    for (int64_t i = 0; i < job.nested->count; i++)
        job.total += job.nested->items[i]->count;
    return table_new(job.table->names,
                     columns_made_by(columns->count, job.total, ungroup_column, &job));
}

static struct value *label_names(struct value *labels)
{
    if (labels->type == TYPE_SYMBOL)
        return labels;
    struct value *strings = labels->type == TYPE_ANY ? labels : call1("string", labels);
    return as_symbols(call2("$", atom_null(TYPE_SYMBOL), strings), "the names that pivot makes");
}

/* The last key becomes the columns, in order of name. */
static struct value *pivot(struct value *x)
{
    if (key_count(x) < 2 || x->values->names->count != 1)
        raise_error("type", "pivot needs a table with two or more keys and one other column, as "
                            "from select sum size by sym, ex from trade");
    struct value *split = table_key(x->keys, key_count(x) - 1);
    struct value *across = split->values->columns->items[0], *cells = x->values->columns->items[0];
    struct groups by_row = groups_of(split->keys), by_label = groups_of(across);
    struct value *rows = gather(split->keys, by_row.first_rows);
    struct value *labels = gather(across, by_label.first_rows);
    struct value *names = label_names(labels);
    struct value *order = call1("iasc", names);

    int64_t size;
    if (__builtin_mul_overflow(rows->count, labels->count, &size))
        raise_error("wsfull", "the pivot table is too large");
    struct value *sources = take(size, atom_long(cells->count));
    for (int64_t i = cells->count; i-- > 0;)
        sources->longs[by_label.of_row[i] * rows->count + by_row.of_row[i]] = i;
    struct value *all = gather(cells, sources), *columns = list_new(labels->count);
    for (int64_t c = 0; c < labels->count; c++)
        list_set(columns, c, value_slice(all, order->longs[c] * rows->count, rows->count));
    return dict_new(rows, table_new(gather(names, order), columns));
}

BUILTINS(table_builtins) = {
    {"cols", .unary = cols, .flags = TAKES_STORED},
    {"flip", .unary = flip},
    {"insert", .binary = insert},
    {"keys", .unary = keys, .flags = TAKES_STORED},
    {"meta", .unary = meta, .flags = TAKES_STORED},
    {"pivot", .unary = pivot, .flags = SHADOWABLE},
    {"ungroup", .unary = ungroup},
    {"upsert", .binary = call_upsert},
    {"xcol", .binary = xcol},
    {"xcols", .binary = xcols},
    {"xgroup", .binary = xgroup},
    {"xkey", .binary = xkey},
    {0},
};
