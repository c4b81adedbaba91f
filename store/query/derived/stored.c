#include "store/query/derived/stored.h"

#include "store/query/executor/corrected.h"
#include "store/query/lists.h"
#include "store/query/run.h"

/* A view of one partition, for a table that stores a `date` of its own cannot name it. That of a
 * keyed table has every version, as finding the latest ones would cost the whole day's rows. */
struct one_date {
    struct stored_table table, *whole;
    size_t index;
};

static struct partition *open_date(struct stored_table *table, size_t index, struct error *err)
{
    const struct one_date *view = (const struct one_date *)table;
    struct stored_table *whole = view->whole;
    return (table_is_keyed(whole->def) ? whole->open_versions
                                       : whole->open)(whole, view->index + index, err);
}

static struct value *date_of(symbol_id name, int32_t date)
{
    struct value *whole = global_get(name);
    struct one_date *view = scratch_new(1, sizeof *view);
    *view = (struct one_date){*whole->stored, whole->stored, 0};
    size_t count = view->table.partition_count;
    while (view->index < count && view->table.partition_values[view->index] != date)
        view->index++;
    view->table.partition_count = view->index < count;
    view->table.partition_values += view->index;
    view->table.open = open_date;
    return value_wrap(VALUE_STORED, &view->table, whole);
}

static struct node *column(const char *name)
{
    return node_name(symbol_of(name), NO_OFFSET);
}

static struct node *call(const char *name, struct node *x, struct node *y)
{
    return node_apply(node_constant(builtin_named(name)), (struct node *[]){x, y}, y ? 2 : 1);
}

static struct node *select_from_node(struct node *from, struct extent extent, enum type time_type)
{
    struct node *node = node_new(NODE_SELECT, NO_OFFSET);
    struct select *select = node->select = scratch_zeroed(1, sizeof *select);
    struct node **where = select->where = scratch_new(4, sizeof *where);
    select->from = from;
    if (extent.symbols)
        where[select->where_count++] = call("in", column("sym"), node_constant(extent.symbols));
    if (extent.from > INT64_MIN)
        where[select->where_count++] =
            call(">=", column("time"), node_constant(atom_integer(time_type, extent.from)));
    if (extent.to < INT64_MAX)
        where[select->where_count++] =
            call("<", column("time"), node_constant(atom_integer(time_type, extent.to)));
    return node;
}

static const struct table_def *def_of(symbol_id table)
{
    return global_get(table)->stored->def;
}

static struct node *select_of(symbol_id table, struct extent extent)
{
    return select_from_node(node_constant(date_of(table, extent.date)), extent,
                            def_of(table)->columns[COLUMN_TIME].type);
}

/* The last version of each key that has one in the extent. */
static struct node *latest_of(symbol_id table, struct extent extent)
{
    const struct table_def *def = def_of(table);
    struct node *node = select_of(table, extent);
    struct named_nodes *by = &node->select->by;
    *by = (struct named_nodes){0, scratch_new(def->column_count, sizeof(symbol_id)),
                               scratch_new(def->column_count, sizeof(struct node *))};
    for (size_t c = 0; c < def->column_count; c++) {
        by->names[by->count] = symbol_of(def->columns[c].name);
        by->nodes[by->count] = column(def->columns[c].name);
        by->count += def->columns[c].is_key;
    }
    return node;
}

/* A version outside the extent can replace one within it, unless their key keeps them apart. */
static struct node *current_of(symbol_id table, struct extent extent)
{
    const struct table_def *def = def_of(table);
    bool by_time = def->columns[COLUMN_TIME].is_key;
    struct extent wider = {extent.date, def->columns[COLUMN_SYM].is_key ? extent.symbols : NULL,
                           by_time ? extent.from : INT64_MIN, by_time ? extent.to : INT64_MAX};
    struct node *node =
        select_from_node(latest_of(table, wider), extent, def->columns[COLUMN_TIME].type);
    if (table_rev_column(def))
        node->select->where[node->select->where_count++] =
            call(">=", call("^", node_constant(atom_long(0)), column(REV_NAME)),
                 node_constant(atom_long(0)));
    return node;
}

struct node *stored_select(symbol_id table, const struct value *columns, struct extent extent)
{
    bool is_keyed = table_is_keyed(def_of(table));
    struct node *node = is_keyed ? current_of(table, extent) : select_of(table, extent);
    struct select *select = node->select;
    select->from = call("corrected", select->from, NULL);
    select->columns = (struct named_nodes){columns->count, columns->symbols,
                                           scratch_new(columns->count, sizeof(struct node *))};
    for (int64_t c = 0; c < columns->count; c++)
        select->columns.nodes[c] = node_name(columns->symbols[c], NO_OFFSET);
    return node;
}

struct value *stored_extent(symbol_id table, struct extent extent)
{
    size_t mark = pool_mark();
    struct node *node = (table_is_keyed(def_of(table)) ? latest_of : select_of)(table, extent);
    return pool_keep(mark, value_own(table_unkey(evaluate(global_scope(), node))));
}

static int64_t total_of(symbol_id table, struct extent extent, const char *aggregate)
{
    size_t mark = pool_mark();
    struct node *node = select_of(table, extent), *total = call(aggregate, column("time"), NULL);
    node->select->columns = (struct named_nodes){1, &(symbol_id){symbol_of("x")}, &total};
    int64_t answer = integer_at(evaluate(global_scope(), node)->columns->items[0], 0);
    pool_drain(mark);
    return answer;
}

int64_t stored_extent_count(symbol_id table, struct extent extent)
{
    return total_of(table, extent, "count");
}

int64_t stored_time_max(symbol_id table, int32_t date)
{
    int64_t time = total_of(table, (struct extent){date, NULL, INT64_MIN, INT64_MAX}, "max");
    return time == -INT64_MAX ? NULL_LONG : time;
}

struct value *stored_dates(symbol_id table)
{
    const struct stored_table *stored = global_get(table)->stored;
    return vector_from(TYPE_DATE, stored->partition_values, stored->partition_count);
}

struct value *stored_corrected_trades(int32_t date, struct value *symbols, int64_t since)
{
    return corrected_trades(date_of(symbol_of(CORRECTED_TABLE), date), symbols, since);
}

uint64_t stored_position(void)
{
    return current_snapshot()->position;
}

int32_t stored_current_date(void)
{
    return current_snapshot()->current_date;
}
