#include "dataplane/feeds/native.h"

#include <zlib.h>

#include "base/clock.h"
#include "dataplane/feeds/mold.h"
#include "dataplane/feeds/selection.h"
#include "dataplane/feeds/stretch.h"

#define TIME_OF_DAY_LIMIT (2 * NS_PER_DAY)

enum step_kind { STEP_COPY, STEP_BOOLEAN, STEP_SYMBOL, STEP_LIST };

/* Neighbouring plain columns make one copy. */
struct step {
    uint8_t kind, type;
    uint16_t offset, size;
};

/* How to turn one sender's messages for a table into rows. */
struct plan {
    uint64_t head; /* The first 8 bytes of the messages that it is for. */
    const char *name;
    bool time_is_timestamp, keyed;
    uint16_t recv_offset, rev_offset; /* Of what the plant fills; 0 for none. */
    size_t step_count;
    struct row_shape shape;
    struct step steps[SCHEMA_COLUMNS_MAX];
};

struct state {
    const struct plan *plan; /* For the message in hand, unless `fault` says why there is none. */
    enum count fault;
    struct plan *recent[256];
    struct plan plans[SCHEMA_TABLES_MAX];
};

bool native_signature(const struct table_def *table, size_t count, uint32_t *signature)
{
    uint8_t letters[SCHEMA_COLUMNS_MAX] = {0};
    size_t found = 0;
    for (size_t c = 0; c < table->column_count && found < count; c++)
        if (native_sends(&table->columns[c]))
            letters[found++] =
                table->columns[c].is_list ? '*' : type_info[table->columns[c].type].letter;
    *signature = crc32(0, letters, found);
    return found == count;
}

static void make_plan(struct plan *plan, const struct table_def *table, size_t number, size_t sent)
{
    plan->name = table->name;
    plan->time_is_timestamp = table->columns[COLUMN_TIME].type == TYPE_TIMESTAMP;
    plan->keyed = table_is_keyed(table);
    plan->recv_offset = plan->rev_offset = 0;
    plan->step_count = 0;
    plan->shape = (struct row_shape){.table = number};
    for (size_t c = 0; c < table->column_count; c++) {
        const struct column_def *column = &table->columns[c];
        if (!native_sends(column))
            plan->recv_offset = row_shape_add(&plan->shape, table, c);
        else if (!sent && c == table_rev_column(table))
            plan->rev_offset = row_shape_add(&plan->shape, table, c);
        if (!native_sends(column) || !sent)
            continue;
        sent--;
        struct step step = {column->is_list                ? STEP_LIST
                            : column->type == TYPE_SYMBOL  ? STEP_SYMBOL
                            : column->type == TYPE_BOOLEAN ? STEP_BOOLEAN
                                                           : STEP_COPY,
                            column->type, row_shape_add(&plan->shape, table, c),
                            cell_width(column)};
        struct step *last = &plan->steps[plan->step_count ? plan->step_count - 1 : 0];
        if (plan->step_count && step.kind == STEP_COPY && last->kind == STEP_COPY &&
            last->offset + last->size == step.offset)
            last->size += step.size;
        else
            plan->steps[plan->step_count++] = step;
    }
}

static NEVER_INLINE struct plan *search_plan(struct decoder *decoder, const uint8_t *message)
{
    struct state *state = decoder->state;
    const struct native_head *head = (const struct native_head *)message;
    char name[UINT8_MAX + 1];
    memcpy(name, head + 1, head->name_length);
    name[head->name_length] = 0;
    int number = strlen(name) == head->name_length ? schema_find_table(decoder->schema, name) : -1;
    state->fault = number < 0 ? COUNT_UNKNOWN_TABLE : COUNT_SCHEMA_MISMATCH;
    if (number < 0)
        return NULL;
    const struct table_def *table = &decoder->schema->tables[number];
    struct plan *plan = &state->plans[number];
    uint32_t signature;
    if (plan->head == load_u64(message))
        return plan;
    if (head->column_count <= COLUMN_SYM ||
        !native_signature(table, head->column_count, &signature) || signature != head->signature)
        return NULL;
    builder_close_block(decoder->builder); /* It may be of the shape that changes here. */
    make_plan(plan, table, number, head->column_count);
    plan->head = load_u64(message);
    return plan;
}

ALWAYS_INLINE const struct plan *find_plan(struct decoder *decoder, const uint8_t *message,
                                           size_t size)
{
    struct state *state = decoder->state;
    const struct native_head *head = (const struct native_head *)message;
    if (UNLIKELY(size < sizeof *head || head->version != NATIVE_VERSION ||
                 size < sizeof *head + head->name_length + sizeof(int64_t))) {
        state->fault = COUNT_BAD_MESSAGE;
        return NULL;
    }
    const char *name = (const char *)(head + 1);
    struct plan **recent =
        &state->recent[(uint8_t)(head->signature + name[0] * 31 + name[head->name_length - 1])];
    bool same = *recent && (*recent)->head == load_u64(message);
    for (size_t i = 0; same && i < head->name_length; i++)
        same = (*recent)->name[i] == name[i];
    return LIKELY(same) ? *recent : (*recent = search_plan(decoder, message));
}

static void bind(struct decoder *decoder)
{
    struct state *state = decoder->state;
    for (size_t t = 0; t < decoder->schema->table_count; t++)
        state->plans[t].head = 0;
}

static bool recognise(const uint8_t *payload, size_t size)
{
    struct envelope envelope;
    return mold_open(payload, size, &envelope) == COUNT_STORED && envelope.count &&
           envelope_adds_up(&envelope, true) &&
           load_be16(envelope.messages) > sizeof(struct native_head) &&
           envelope.messages[2] == NATIVE_VERSION;
}

static bool stamp(struct decoder *decoder, const uint8_t *message, size_t size)
{
    const struct plan *plan = ((struct state *)decoder->state)->plan =
        find_plan(decoder, message, size);
    if (UNLIKELY(!plan))
        return false;
    const struct native_head *head = (const struct native_head *)message;
    int64_t time = load_i64(message + sizeof *head + head->name_length);
    if (plan->time_is_timestamp)
        return decoder_at(decoder, time);
    if (UNLIKELY(time < -TIME_OF_DAY_LIMIT || time > TIME_OF_DAY_LIMIT) ||
        (UNLIKELY(head->date != decoder->day.date || head->date == NULL_INT) &&
         !calendar_day_of(decoder->calendar, head->date, &decoder->day)))
        return false;
    decoder->instant = decoder->day.origin + time;
    return true;
}

struct reading {
    const uint8_t *at, *end;
    uint8_t *row;
    size_t row_size; /* With the tail so far. */
};

ALWAYS_INLINE bool has_bytes(const struct reading *reading, size_t count)
{
    return LIKELY(count <= (size_t)(reading->end - reading->at));
}

ALWAYS_INLINE void copy_short(uint8_t *restrict to, const uint8_t *restrict from, size_t size)
{
    if (size >= 16) {
        for (size_t at = 0; at + 16 < size; at += 16)
            memcpy(to + at, from + at, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        store_u64(to, load_u64(from));
        store_u64(to + size - 8, load_u64(from + size - 8));
    } else {
        memcpy(to, from, size);
    }
}

ALWAYS_INLINE uint64_t nul_bytes(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    return (word - ones) & ~word & ones * 0x80;
}

ALWAYS_INLINE enum count read_symbol(struct reading *reading, uint8_t *cell)
{
    if (!has_bytes(reading, 1) || !has_bytes(reading, 1 + *reading->at))
        return COUNT_BAD_MESSAGE;
    size_t length = *reading->at++;
    const uint8_t *text = reading->at;
    bool quick = length < 8 && has_bytes(reading, 8);
    reading->at += length;
    if (LIKELY(quick)) {
        uint64_t word = load_u64(text), used = (UINT64_C(1) << 8 * length) - 1;
        store_u64(cell, word & used);
        return nul_bytes(word) & used ? COUNT_BAD_SYMBOL : COUNT_STORED;
    }
    if (length <= 8) {
        store_u64(cell, cell_of_symbol(text, length, reading->row, &reading->row_size));
        return memchr(text, 0, length) ? COUNT_BAD_SYMBOL : COUNT_STORED;
    }
    uint64_t nuls = nul_bytes(load_u64(text + length - 8));
    for (size_t at = 0; at + 8 < length; at += 8)
        nuls |= nul_bytes(load_u64(text + at));
    copy_short(reading->row + reading->row_size, text, length);
    store_u64(cell, cell_pointing(0, length, reading->row_size));
    reading->row_size += length;
    return nuls ? COUNT_BAD_SYMBOL : COUNT_STORED;
}

ALWAYS_INLINE enum count read_list(struct reading *reading, uint8_t *cell, enum type declared)
{
    if (!has_bytes(reading, 3))
        return COUNT_BAD_MESSAGE;
    enum type likely = declared ?: TYPE_CHAR;
    enum type type =
        reading->at[0] == type_info[likely].letter ? likely : type_from_letter(reading->at[0]);
    size_t count = load_u16(reading->at + 1);
    reading->at += 3;
    if (!type || (declared && type != declared))
        return COUNT_BAD_VALUE;
    size_t size = count * (type == TYPE_SYMBOL ? sizeof(uint64_t) : type_width(type));
    if (!has_bytes(reading, type == TYPE_SYMBOL ? count : size))
        return COUNT_BAD_MESSAGE;
    uint8_t *items = reading->row + reading->row_size;
    store_u64(cell, cell_pointing(type, count, reading->row_size));
    reading->row_size += size;

    enum count result = COUNT_STORED;
    if (type == TYPE_SYMBOL) {
        for (size_t i = 0; i < count && result == COUNT_STORED; i++)
            result = read_symbol(reading, items + i * sizeof(uint64_t));
        return result;
    }
    for (size_t i = 0; type == TYPE_BOOLEAN && i < count; i++)
        result = reading->at[i] > 1 ? COUNT_BAD_VALUE : result;
    copy_short(items, reading->at, size);
    reading->at += size;
    return result;
}

/* `reading` is at the first value. */
ALWAYS_INLINE enum count read_row(const struct step *steps, size_t step_count,
                                  struct reading *reading)
{
    uint8_t *row = reading->row;
    store_u64(row + ROW_TIME_OFFSET, load_u64(reading->at));
    reading->at += sizeof(int64_t);
    enum count result = read_symbol(reading, row + ROW_SYM_OFFSET);
    for (size_t s = COLUMN_SYM + 1; s < step_count && LIKELY(result == COUNT_STORED); s++) {
        struct step step = steps[s];
        if (LIKELY(step.kind <= STEP_BOOLEAN)) {
            if (!has_bytes(reading, step.size))
                return COUNT_BAD_MESSAGE;
            if (step.kind == STEP_BOOLEAN && *reading->at > 1)
                return COUNT_BAD_VALUE;
            copy_short(row + step.offset, reading->at, step.size);
            reading->at += step.size;
        } else if (step.kind == STEP_SYMBOL) {
            result = read_symbol(reading, row + step.offset);
        } else {
            result = read_list(reading, row + step.offset, step.type);
        }
    }
    return result == COUNT_STORED && UNLIKELY(reading->at != reading->end) ? COUNT_BAD_MESSAGE
                                                                           : result;
}

static enum count decode(struct decoder *decoder, const uint8_t *message, size_t size)
{
    struct state *state = decoder->state;
    const struct plan *plan = state->plan;
    if (UNLIKELY(decoder->instant == NULL_LONG))
        return plan ? COUNT_BAD_TIME : state->fault;
    if (UNLIKELY(decoder->is_derived && decoder->is_derived[plan->shape.table]))
        return COUNT_DERIVED;

    uint8_t *row = builder_row(decoder->builder, &plan->shape, decoder->day.date,
                               decoder->late && !plan->keyed);
    struct reading reading = {message + sizeof(struct native_head) + message[1], message + size,
                              row, plan->shape.stride};
    enum count result = read_row(plan->steps, plan->step_count, &reading);
    const struct selection *selection = decoder_selection(decoder);
    if (UNLIKELY(selection != NULL) && result == COUNT_STORED) {
        size_t row_size = reading.row_size;
        result = selection_apply(selection, decoder, plan->shape.table, row, &row_size);
        reading.row_size = row_size;
    }
    if (UNLIKELY(result != COUNT_STORED))
        return result;
    if (plan->recv_offset)
        store_i64(row + plan->recv_offset, decoder->recv_time);
    if (UNLIKELY(plan->rev_offset))
        store_i64(row + plan->rev_offset, NULL_LONG);
    builder_keep_row(decoder->builder, reading.row_size);
    return COUNT_STORED;
}

/* `size` is over 8. */
ALWAYS_INLINE bool begins_alike(const uint8_t *a, const uint8_t *b, size_t size)
{
    uint64_t difference =
        (load_u64(a) ^ load_u64(b)) | (load_u64(a + size - 8) ^ load_u64(b + size - 8));
    for (size_t at = 8; at + 8 < size; at += 8)
        difference |= load_u64(a + at) ^ load_u64(b + at);
    return !difference;
}

static void decode_alike(struct decoder *decoder, struct stretch *given)
{
    const struct state *state = decoder->state;
    const struct plan *plan = state->plan;
    const uint8_t *model = decoder->message;
    struct builder *builder = decoder->builder;
    if (decoder_selection(decoder))
        return;
    const size_t head = sizeof(struct native_head) + model[1], stride = plan->shape.stride;
    const size_t step_count = plan->step_count, recv_offset = plan->recv_offset;
    const size_t rev_offset = plan->rev_offset;
    const bool late = decoder->late && !plan->keyed;
    const int64_t recv_time = decoder->recv_time;
    const uint64_t origin = plan->time_is_timestamp ? 0 : decoder->day.origin;
    struct stretch stretch = stretch_begin(given, decoder);

    uint8_t *row = builder_row(builder, &plan->shape, decoder->day.date, late);
    size_t count = 0;
    for (size_t room = builder_block_room(builder); stretch.left && count < room;) {
        const uint8_t *message = stretch.at + 2;
        size_t size = load_be16(stretch.at);
        if (size < head + sizeof(int64_t) || !begins_alike(message, model, head))
            break;
        int64_t instant = origin + load_u64(message + head);
        struct reading reading = {message + head, message + size, row, stride};
        if (!stretch_has_time(&stretch, instant) ||
            read_row(plan->steps, step_count, &reading) != COUNT_STORED)
            break;
        if (recv_offset)
            store_i64(row + recv_offset, recv_time);
        if (UNLIKELY(rev_offset))
            store_i64(row + rev_offset, NULL_LONG);
        stretch_advance(&stretch, instant, size);
        if (LIKELY(reading.row_size == stride)) {
            count++;
            row += stride;
            continue;
        }
        builder_keep_rows(builder, count); /* A row with a tail ends its block. */
        builder_keep_row(builder, reading.row_size);
        row = builder_row(builder, &plan->shape, decoder->day.date, late);
        count = 0;
    }
    builder_keep_rows(builder, count);
    stretch.stored_max = stretch.time_max;
    *given = stretch;
}

const struct protocol native_protocol = {
    .name = "native",
    .big_endian_lengths = true,
    .state_size = sizeof(struct state),
    .bind = bind,
    .recognise = recognise,
    .open = mold_open,
    .stamp = stamp,
    .decode = decode,
    .decode_alike = decode_alike,
    .number_if_alike = mold_number_if_alike,
    .renumber = mold_renumber,
};
