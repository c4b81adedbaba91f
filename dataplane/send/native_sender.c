#include "dataplane/send/native_sender.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/feeds/native.h"

/* Neighbouring plain cells are one piece. */
struct piece {
    enum { PIECE_PLAIN, PIECE_SYMBOL, PIECE_LIST } kind;
    uint16_t size;
};

struct encoding {
    struct native_head head;
    const char *name;
    size_t piece_count;
    struct piece *pieces;
};

struct native_sender {
    struct line_sender *lines;
    size_t table_count;
    struct encoding *encodings;
    uint8_t message[PAYLOAD_MAX + 2 * ROW_TAIL_MAX]; /* Any row, before we know whether it fits. */
};

static struct encoding plan_encoding(const struct table_def *table)
{
    struct encoding encoding = {{NATIVE_VERSION, .name_length = strlen(table->name)},
                                table->name,
                                0,
                                g_new(struct piece, table->column_count)};
    for (const struct column_def *column = table->columns;
         column < table->columns + table->column_count; column++) {
        if (!native_sends(column))
            continue;
        encoding.head.column_count++;
        struct piece piece = {column->is_list               ? PIECE_LIST
                              : column->type == TYPE_SYMBOL ? PIECE_SYMBOL
                                                            : PIECE_PLAIN,
                              cell_width(column)};
        struct piece *next = &encoding.pieces[encoding.piece_count];
        if (encoding.piece_count && piece.kind == PIECE_PLAIN && next[-1].kind == PIECE_PLAIN)
            next[-1].size += piece.size;
        else
            encoding.pieces[encoding.piece_count++] = piece;
    }
    uint32_t signature;
    native_signature(table, encoding.head.column_count, &signature);
    encoding.head.signature = signature;
    return encoding;
}

struct line_sender_options native_line(struct endpoint to, uint64_t session)
{
    struct line_sender_options options = {&mold_transport, .line_count = 1, .to = {to}};
    snprintf((char *)options.session, MOLD_SESSION_SIZE + 1, "%010" PRIX64, session >> 24);
    return options;
}

struct native_sender *native_sender_on_lines(struct sender *sender, const struct schema *schema,
                                             const struct line_sender_options *options)
{
    struct native_sender *native = g_new0(struct native_sender, 1);
    native->lines = line_sender_new(sender, options);
    native->table_count = schema->table_count;
    native->encodings = g_new(struct encoding, schema->table_count);
    for (size_t t = 0; t < schema->table_count; t++)
        native->encodings[t] = plan_encoding(&schema->tables[t]);
    return native;
}

struct native_sender *native_sender_new(struct sender *sender, const struct schema *schema,
                                        struct endpoint to, uint64_t session)
{
    struct line_sender_options options = native_line(to, session);
    return native_sender_on_lines(sender, schema, &options);
}

struct line_sender *native_sender_lines(const struct native_sender *native)
{
    return native->lines;
}

void native_sender_free(struct native_sender *native)
{
    if (!native)
        return;
    for (size_t t = 0; t < native->table_count; t++)
        g_free(native->encodings[t].pieces);
    g_free(native->encodings);
    line_sender_free(native->lines);
    g_free(native);
}

/* Both give NULL for what the format cannot hold. */
static uint8_t *put_symbol(uint8_t *to, const uint8_t *row, const uint8_t *cell)
{
    uint64_t letters = load_u64(cell);
    if (LIKELY(letters & 0xff)) {
        *to = sizeof letters - __builtin_clzll(letters) / 8;
        store_u64(to + 1, letters);
        return to + 1 + *to;
    }
    size_t length;
    const char *text = cell_symbol_text(row, cell, &length);
    *to = length;
    return length <= UINT8_MAX ? mempcpy(to + 1, text, length) : NULL;
}

static uint8_t *put_list(uint8_t *to, const uint8_t *row, uint64_t cell)
{
    const uint8_t *items = row + cell_offset(cell);
    if (cell_count(cell) > UINT16_MAX)
        return NULL;
    *to = type_info[cell_type(cell)].letter;
    store_u16(to + 1, cell_count(cell));
    to += 3;
    if (cell_type(cell) != TYPE_SYMBOL)
        return mempcpy(to, items, cell_count(cell) * type_width(cell_type(cell)));
    for (size_t i = 0; to && i < cell_count(cell); i++)
        to = put_symbol(to, row, items + i * sizeof cell);
    return to;
}

bool native_sender_add(struct native_sender *native, size_t table, int32_t date, const uint8_t *row,
                       int64_t time, struct error *err)
{
    struct encoding *encoding = &native->encodings[table];
    uint8_t *message = native->message;
    encoding->head.date = date;
    uint8_t *to = mempcpy(message, &encoding->head, sizeof encoding->head);
    to = mempcpy(to, encoding->name, encoding->head.name_length);
    const uint8_t *cell = row;
    for (const struct piece *piece = encoding->pieces;
         to && piece < encoding->pieces + encoding->piece_count; cell += piece++->size)
        to = piece->kind == PIECE_PLAIN    ? mempcpy(to, cell, piece->size)
             : piece->kind == PIECE_SYMBOL ? put_symbol(to, row, cell)
                                           : put_list(to, row, load_u64(cell));
    if (!to || to - message > PAYLOAD_MAX - MOLD_HEADER - 2)
        return error_set(err,
                         "a row of %s has a symbol over 255 bytes, or is too long for a packet",
                         encoding->name);
    return line_sender_add(native->lines, message, to - message, time, err);
}

bool native_sender_flush(struct native_sender *native, struct error *err)
{
    return line_sender_flush(native->lines, NULL_LONG, err);
}

bool native_sender_end(struct native_sender *native, struct error *err)
{
    return line_sender_end(native->lines, err);
}

uint64_t native_sender_packets(const struct native_sender *native)
{
    return line_sender_packets(native->lines);
}
