#include "dataplane/feeds/binding.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool can_hold(const struct column_def *column, enum field_kind kind)
{
    if (column->is_list)
        return false;
    if (kind == FIELD_INTEGER || kind == FIELD_DECIMAL)
        return column->type == TYPE_BOOLEAN ||
               (column->type >= TYPE_SHORT && column->type <= TYPE_FLOAT);
    return column->type == TYPE_SYMBOL || (kind == FIELD_CHAR && column->type == TYPE_CHAR);
}

void binding_make(struct binding *binding, const struct schema *schema, const char *name,
                  const struct field *fields, size_t count)
{
    assert(count <= BINDING_FIELDS_MAX);
    int number = schema_find_table(schema, name);
    *binding = (struct binding){.bound = number >= 0, .shape.table = number};
    if (!binding->bound)
        return;
    const struct table_def *table = &schema->tables[number];
    binding->time_is_timestamp = table->columns[COLUMN_TIME].type == TYPE_TIMESTAMP;
    binding->keyed = table_is_keyed(table);
    row_shape_add(&binding->shape, table, COLUMN_TIME);
    row_shape_add(&binding->shape, table, COLUMN_SYM);
    for (size_t c = COLUMN_SYM + 1; c < table->column_count; c++) {
        const struct column_def *column = &table->columns[c];
        struct slot *slot = strcmp(column->name, RECV_TIME_NAME) == 0 ? &binding->recv_time : NULL;
        for (size_t f = 0; f < count; f++)
            if (strcmp(column->name, fields[f].name) == 0 && can_hold(column, fields[f].kind))
                slot = &binding->slots[f];
        if (slot)
            *slot = (struct slot){row_shape_add(&binding->shape, table, c), column->type};
    }
}

bool put_other_integer(uint8_t *row, struct slot slot, int64_t value)
{
    uint8_t *cell = row + slot.offset;
    switch (slot.type) {
    case TYPE_BOOLEAN:
        *cell = value;
        return value == 0 || value == 1;
    case TYPE_SHORT:
        store_i16(cell, value);
        return value > NULL_SHORT && value <= INT16_MAX;
    case TYPE_INT:
        store_i32(cell, value);
        return value > NULL_INT && value <= INT32_MAX;
    case TYPE_LONG:
        store_i64(cell, value);
        return true;
    case TYPE_REAL:
        store_f32(cell, value);
        return (long double)(float)value == (long double)value;
    case TYPE_FLOAT:
        store_f64(cell, value);
        return (long double)(double)value == (long double)value;
    default:
        return true;
    }
}

bool put_other_decimal(uint8_t *row, struct slot slot, int64_t units, int64_t scale)
{
    if (slot.type == TYPE_REAL) {
        store_f32(row + slot.offset, (long double)units / scale);
        return true;
    }
    if (slot.type != TYPE_FLOAT)
        return !slot.type || (units % scale == 0 && put_other_integer(row, slot, units / scale));
    int decimals = 0;
    for (; scale > 1; scale /= 10)
        decimals++;
    char text[48];
    snprintf(text, sizeof text, "%" PRId64 "e-%d", units, decimals);
    store_f64(row + slot.offset, strtod(text, NULL));
    return true;
}
