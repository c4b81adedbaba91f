/* update and delete, which give new tables. */
#include "store/query/comparisons.h"
#include "store/query/days.h"
#include "store/query/executor/relation.h"
#include "store/query/lists.h"

struct value *with_column(struct value *table, symbol_id name, struct value *column)
{
    struct value *names = vector_new(TYPE_SYMBOL, table->names->count + 1);
    int64_t count = table->names->count, at = 0;
    memcpy(names->data, table->names->data, count * sizeof name);
    for (names->symbols[count] = name; names->symbols[at] != name;)
        at++;
    names->count = MAX(count, at + 1);
    struct value *columns = list_new(names->count);
    for (int64_t c = 0; c < names->count; c++)
        list_set(columns, c, c == at ? column : table->columns->items[c]);
    return table_new(names, columns);
}

/* `column`, which may be NULL for a new one, with `values` at `rows`. */
static struct value *amended(struct value *column, struct value *values, struct value *rows,
                             int64_t count, symbol_id name)
{
    if (rows->count == count)
        return values;
    if (column && !rows->count)
        return column;
    if (column && is_vector(column) && is_vector(values) && column->type != values->type) {
        enum type type = common_type(column->type, values->type);
        if (type == TYPE_ANY)
            raise_error("type", "some rows of %s, a %s, cannot be set to a %s", symbol_text(name),
                        value_kind(column), value_kind(values));
        column = convert(type, column);
        values = convert(type, values);
    }
    struct value *places = column ? range(values->count, count) : take(count, atom_long(-1));
    for (int64_t i = 0; i < rows->count; i++)
        places->longs[rows->longs[i]] = i;
    return gather(column ? join(values, column) : values, places);
}

static struct value *update_columns(struct relation *relation, const struct select *select,
                                    struct value *table, struct value *rows)
{
    struct groups groups = {0};
    struct members members = {0};
    if (select->by.count && rows->count) {
        groups = groups_of(evaluate_keys(relation, &select->by));
        members = members_of(groups.of_row, groups.rows, groups.count);
    }
    struct value *updated = table;
    for (size_t c = 0; c < select->columns.count; c++) {
        const struct node *node = select->columns.nodes[c];
        symbol_id name = select->columns.names[c];
        struct value *values =
            groups.count ? spread_over_groups(evaluate_by(relation, node, &members, groups.count),
                                              &members, groups.rows)
                         : as_column(evaluate_over(relation, node), rows->count, name);
        updated = with_column(updated, name,
                              amended(table_column(table, name), values, rows, table->count, name));
    }
    return updated;
}

static struct value *delete_rows(struct value *table, struct value *rows)
{
    struct value *kept = vector_new(TYPE_BOOLEAN, table->count);
    memset(kept->data, true, kept->count);
    for (int64_t i = 0; i < rows->count; i++)
        kept->bytes[rows->longs[i]] = false;
    return rows->count ? gather(table, where(kept)) : table;
}

static struct value *delete_columns(struct relation *relation, const struct select *select)
{
    if (select->where_count)
        raise_error("nyi", "delete takes columns or a where clause, but not both");
    struct value *names = vector_from(TYPE_SYMBOL, select->columns.names, select->columns.count);
    struct value *kept = call1("not", call2("in", relation->names, names));
    int64_t key_count = count_flagged(kept->bytes, relation->key_count);
    struct value *places = where(kept);
    const struct step *const *all = relation_columns(relation);
    const struct step **steps = scratch_new(places->count, sizeof *steps);
    for (int64_t c = 0; c < places->count; c++)
        steps[c] = all[places->longs[c]];
    relation->names = gather(relation->names, places);
    relation->steps = steps;
    return table_key(relation_table(relation), key_count < places->count ? key_count : 0);
}

struct value *update_run(struct scope *scope, const struct select *select)
{
    struct relation *relation =
        relation_of(scope_of_dates(scope, select), select->from, select_names_date(select));
    if (select->verb == VERB_DELETE && select->columns.count)
        return delete_columns(relation, select);
    int64_t key_count = relation->key_count;
    struct value *table = relation_table(relation);
    relation = relation_of_value(scope, table, true);
    for (size_t w = 0; w < select->where_count; w++) {
        check_clause(relation, select->where[w]);
        where_by_day(relation, scope, select, select->where[w]);
    }
    struct value *rows = relation_read(relation, step_column(&relation->program, COLUMN_PLACE));
    return table_key(select->verb == VERB_DELETE ? delete_rows(table, rows)
                                                 : update_columns(relation, select, table, rows),
                     key_count);
}
