#include "dataplane/feeds/tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_number(enum type type)
{
    return type == TYPE_BOOLEAN || (type >= TYPE_SHORT && type <= TYPE_FLOAT);
}

static bool can_hold(const struct column_def *column, enum type usual)
{
    return !column->is_list &&
           (column->type == usual || (is_number(usual) && is_number(column->type)) ||
            (usual == TYPE_CHAR && column->type == TYPE_SYMBOL) ||
            (usual == TYPE_TIMESPAN && column->type == TYPE_TIMESTAMP));
}

static struct slot *slot_for(struct binding *binding, const struct builtin_definition *builtin,
                             const struct column_def *column, const int *fields, size_t count)
{
    if (strcmp(column->name, RECV_TIME_NAME) == 0)
        return &binding->recv_time;
    for (size_t f = 0; f < (fields ? count : builtin->column_count); f++) {
        size_t place = fields ? (size_t)fields[f] & 0xff : f;
        if (strcmp(column->name, builtin->columns[place].name) == 0 &&
            can_hold(column, builtin->columns[place].type))
            return &binding->slots[place];
    }
    return NULL;
}

void binding_make(struct binding *binding, const struct schema *schema, enum builtin_table which,
                  const int *fields, size_t count)
{
    const struct builtin_definition *builtin = &builtin_tables[which];
    assert(builtin->column_count <= BINDING_FIELDS_MAX);
    int number = schema_find_table(schema, builtin->name);
    if (number < 0 && which == BUILTIN_BBO)
        number = schema_find_table(schema, "quote");
    *binding = (struct binding){
        .bound = number >= 0,
        .is_extra = which > BUILTIN_CORRECTION,
        .field_count = builtin->column_count,
        .shape.table = number,
    };
    if (!binding->bound)
        return;
    const struct table_def *table = &schema->tables[number];
    binding->time_is_timestamp = table->columns[COLUMN_TIME].type == TYPE_TIMESTAMP;
    binding->keyed = table_is_keyed(table);
    row_shape_add(&binding->shape, table, COLUMN_TIME);
    row_shape_add(&binding->shape, table, COLUMN_SYM);
    for (size_t c = COLUMN_SYM + 1; c < table->column_count; c++) {
        struct slot *slot = c == table_rev_column(table)
                                ? &binding->rev
                                : slot_for(binding, builtin, &table->columns[c], fields, count);
        if (slot)
            *slot = (struct slot){row_shape_add(&binding->shape, table, c), table->columns[c].type};
    }
}

void binding_make_like(struct binding *binding, const struct schema *schema,
                       enum builtin_table which, const struct layout *layout)
{
    binding_make(binding, schema, which, layout->fields, layout->count);
    binding->is_usual = true;
    for (size_t f = 0; f < layout->count; f++) {
        struct slot slot = binding->slots[layout->fields[f] & 0xff],
                    usual = layout_slot(layout, layout->fields[f]);
        binding->is_usual &= slot.offset == usual.offset && slot.type == usual.type;
    }
}

unsigned tables_for_protocol(const struct protocol *protocol, const struct schema *schema)
{
    return protocol != &native_protocol && schema_is_builtin(schema) ? 1U << BUILTIN_CORRECTION : 0;
}

size_t put_long_symbol(uint8_t *row, size_t size, size_t offset, const void *text, size_t length)
{
    store_u64(row + offset, cell_of_symbol(text, length, row, &size));
    return size;
}

void put_null(uint8_t *row, struct slot slot)
{
    if (slot.type == TYPE_SYMBOL)
        store_u64(row + slot.offset, 0);
    else if (slot.type)
        memcpy(row + slot.offset, type_info[slot.type].null, type_width(slot.type));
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
