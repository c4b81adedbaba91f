/* ctl/bridges/publish.c - from the journal to a broker, a message for each of a table's rows.
 *
 * The mark is a frame's position, and how many of the table's rows in that frame the broker has
 * acknowledged, with all before them. Failures raise, as in store/statement.h. */
#include <glib.h>
#include <mqtt_protocol.h>

#include "ctl/bridges/bridge.h"
#include "ctl/bridges/json_out.h"
#include "store/formats/ipc.h"
#include "tp/journal/cursor.h"
#include "tp/journal/seek.h"
#include "tp/loaded.h"
#include "tp/subscribe/row_wire.h"

#define WINDOW 256
#define IDLE_MS 5
#define MARK_EVERY_NS (10 * NS_PER_MS)
#define MARK_EVERY_BYTES (16 * MIB) /* Of journal with none of our rows, marks among it. */
#define TURN_EVERY_NS (100 * NS_PER_MS)
#define ANSWER_SECONDS 30
#define SETTLE_NS NS_PER_SECOND
#define LOADED_ROWS_AT_ONCE 500000

struct place {
    uint64_t position, rows;
};

struct flight {
    struct place after;
    int id, reason;
    bool is_answered;
};

struct sender {
    struct bridge *bridge;
    struct broker *broker;
    const struct ring *ring;
    struct cursor *cursor;
    const struct table_def *def; /* That `encoder` is for. */
    size_t table;
    struct json_out *encoder;
    struct output call, topic, payload;

    struct place resumed, next, done;
    struct flight flights[WINDOW];
    uint64_t sent, landed, marked;
    int64_t marked_ns, turned_ns, progress_ns;
};

static void require(bool ok, const struct error *err)
{
    if (!ok)
        raise_failure("mqtt", err);
}

static void note_answer(void *context, int id, int reason)
{
    struct sender *sender = context;
    for (uint64_t n = sender->landed; n < sender->sent; n++) {
        struct flight *flight = &sender->flights[n % WINDOW];
        if (flight->id == id) {
            *flight = (struct flight){flight->after, id, reason, true};
            return;
        }
    }
}

static void write_mark(struct sender *sender)
{
    struct bridge *bridge = sender->bridge;
    bridge->numbering.mark[0] = sender->done.position;
    bridge->numbering.mark[1] = sender->done.rows;
    publisher_mark(bridge->publisher, &bridge->numbering);
    sender->marked = sender->landed;
    sender->marked_ns = clock_steady_ns();
}

/* A refusal of the message itself is final. Any other, such as a quota's, is an outage. */
static void land_flights(struct sender *sender)
{
    struct bridge *bridge = sender->bridge;
    for (; sender->landed < sender->sent; sender->landed++) {
        const struct flight *flight = &sender->flights[sender->landed % WINDOW];
        if (!flight->is_answered)
            return;
        if (flight->reason < MQTT_RC_UNSPECIFIED) {
            bridge->state->published++;
        } else if (flight->reason == MQTT_RC_PACKET_TOO_LARGE ||
                   flight->reason == MQTT_RC_TOPIC_NAME_INVALID ||
                   flight->reason == MQTT_RC_PAYLOAD_FORMAT_INVALID) {
            publisher_count(bridge->publisher, COUNT_BAD_VALUE, NULL, 0);
            bridge_complain(bridge, "a row is not published: %s",
                            mosquitto_reason_string(flight->reason));
        } else {
            raise_error("mqtt", "it refuses a message: %s",
                        mosquitto_reason_string(flight->reason));
        }
        sender->done = flight->after;
        sender->progress_ns = clock_steady_ns();
        bridge->is_stuck = false;
    }
    if (sender->next.position > sender->done.position) /* Not back before a resumed frame's rows. */
        sender->done = sender->next;
}

static void take_turn(struct sender *sender, int wait_ms)
{
    struct bridge *bridge = sender->bridge;
    struct error err, failure;
    bool is_open = broker_write(sender->broker, &failure) &&
                   broker_read(sender->broker, wait_ms, WINDOW, &failure);
    land_flights(sender);
    require(is_open, &failure);
    if (!bridge->state->is_up && !bridge->is_stuck)
        bridge_is_up(bridge);
    bridge->state->position = sender->done.position;
    sender->turned_ns = clock_steady_ns();
    if (sender->landed == sender->sent)
        sender->progress_ns = sender->turned_ns;
    if (sender->turned_ns - sender->progress_ns > ANSWER_SECONDS * NS_PER_SECOND)
        raise_error("mqtt", "it has acknowledged nothing for %d seconds", ANSWER_SECONDS);
    if (sender->marked == sender->landed
            ? sender->done.position - bridge->numbering.mark[0] < MARK_EVERY_BYTES
            : sender->turned_ns - sender->marked_ns < MARK_EVERY_NS)
        return;
    publisher_begin(bridge->publisher, bridge->stopping);
    write_mark(sender);
    require(publisher_commit(bridge->publisher, &err), &err);
}

/* Rows */

/* Passes over those of the next rows that were published before this connection. */
static uint64_t skip_rows(struct sender *sender, uint64_t count)
{
    struct place *next = &sender->next;
    if (next->position != sender->resumed.position || next->rows >= sender->resumed.rows)
        return 0;
    count = MIN(count, sender->resumed.rows - next->rows);
    next->rows += count;
    return count;
}

static void send_rows(struct sender *sender, struct value *rows, int32_t date)
{
    struct bridge *bridge = sender->bridge;
    json_out_begin(sender->encoder, rows, date);
    for (int64_t row = 0; row < rows->count; row++) {
        while (sender->sent - sender->landed == WINDOW && !*bridge->stopping)
            take_turn(sender, IDLE_MS);
        if (*bridge->stopping)
            return;
        json_out_row(sender->encoder, row, &sender->topic, &sender->payload);
        struct error err;
        int id = broker_publish(sender->broker, sender->topic.start, sender->payload.start,
                                output_held(&sender->payload), &err);
        require(id >= 0, &err);
        if (!id)
            bridge_complain(bridge, "a row is not published: %s", err.text);
        sender->next.rows++;
        sender->flights[sender->sent++ % WINDOW] =
            (struct flight){sender->next, id, id ? 0 : MQTT_RC_PACKET_TOO_LARGE, !id};
    }
}

static void send_block(struct sender *sender, struct row_block block)
{
    size_t first = skip_rows(sender, block.count), count = block.count - first;
    if (!count)
        return;
    struct column_set columns = {0};
    memcpy(columns.words, block.columns, block.word_count * sizeof *columns.words);
    const uint8_t **rows = scratch_new(count, sizeof *rows);
    for (size_t r = 0; r < count; r++)
        rows[r] = block.rows + (first + r) * block.stride;
    output_clear(&sender->call);
    row_wire_call(&sender->call, "upd",
                  &(struct wire_rows){sender->def, sender->def->column_count, &columns, block.date,
                                      rows, count},
                  WIRE_AS_TABLE);
    struct value *call = ipc_decode((const uint8_t *)sender->call.start, output_held(&sender->call),
                                    false, &(size_t){0});
    send_rows(sender, call->items[2], block.date);
}

static void note_loss(struct sender *sender, const char *cause)
{
    bridge_complain(sender->bridge, "rows may never be published: %s", cause);
    publisher_begin(sender->bridge->publisher, sender->bridge->stopping);
    publisher_gap(sender->bridge->publisher, &sender->bridge->numbering, RANGE_LOST);
    sender->marked = UINT64_MAX; /* So that the next turn commits it. */
}

struct load {
    struct sender *sender;
    const struct notice_record *notice;
};

static void send_load(void *context)
{
    const struct load *load = context;
    struct sender *sender = load->sender;
    size_t mark = pool_mark();
    for (uint64_t first = skip_rows(sender, load->notice->rows);
         first < load->notice->rows && !*sender->bridge->stopping;
         first += LOADED_ROWS_AT_ONCE, pool_drain(mark))
        send_rows(sender,
                  loaded_rows(link_plant(sender->bridge->link), sender->def->name, load->notice->id,
                              first, LOADED_ROWS_AT_ONCE, (struct shard_choice){0}),
                  load->notice->date);
}

static void send_record(struct sender *sender, const struct record *record)
{
    if (record->kind == RECORD_ROWS || record->kind == RECORD_RELAYED)
        send_block(sender, record_block(record));
    struct query_error error;
    if (record->kind != RECORD_NOTICE || record->detail != NOTICE_LOADED ||
        protect(send_load, &(struct load){sender, (const struct notice_record *)record}, &error))
        return;
    if (strcmp(error.name, "expired") != 0)
        raise_again(&error);
    note_loss(sender, error.text);
}

/* The table may have gained columns. */
static void renew_encoder(struct sender *sender)
{
    const struct bridge_options *options = sender->bridge->options;
    const struct schema *schema = link_plant(sender->bridge->link)->schema;
    sender->table = schema_find_table(schema, options->table);
    if (sender->def == &schema->tables[sender->table])
        return;
    struct error err;
    json_out_free(sender->encoder);
    sender->def = &schema->tables[sender->table];
    sender->encoder = json_out_new(options, sender->def, &(const void *){0}, &err);
    require(sender->encoder, &err);
}

/* Only what is on disk is published, so that a power cut takes nothing back. */
static void send_frames(struct sender *sender, const struct frames *frames)
{
    const _Atomic bool *stopping = sender->bridge->stopping;
    renew_encoder(sender);
    size_t mark = pool_mark();
    FOR_EACH_FRAME (position, frames) {
        const struct frame *frame = frames_at(frames, position);
        while (link_ring(sender->bridge->link)->header->durable < position + frame->size &&
               !*stopping)
            take_turn(sender, 1);
        FOR_EACH_RECORD (record, frame)
            if (record->subject == sender->table && !*stopping)
                send_record(sender, record);
        pool_drain(mark);
        if (*stopping)
            return;
        sender->next = (struct place){position + frame->size, 0};
    }
}

static void follow_journal(void *context)
{
    struct sender *sender = context;
    struct bridge *bridge = sender->bridge;
    while (!*bridge->stopping) {
        if (sender->ring != link_ring(bridge->link)) {
            cursor_free(sender->cursor);
            sender->ring = link_ring(bridge->link);
            sender->cursor =
                cursor_new(link_plant(bridge->link), sender->ring, false, sender->next.position);
        }
        struct frames frames;
        struct error err;
        enum cursor_result result = cursor_read(sender->cursor, &frames, &err);
        require(result != CURSOR_FAILED, &err);
        if (result == CURSOR_FRAMES)
            send_frames(sender, &frames);
        if (result == CURSOR_LOST) {
            note_loss(sender, err.text);
            sender->next = (struct place){frames.to, 0};
        }
        bridge->is_stuck &= result != CURSOR_END || sender->landed < sender->sent;
        if (result != CURSOR_FRAMES || clock_steady_ns() - sender->turned_ns > TURN_EVERY_NS)
            take_turn(sender, result == CURSOR_END ? IDLE_MS : 0);
    }
    for (int64_t began = clock_steady_ns();
         sender->landed < sender->sent && clock_steady_ns() - began < SETTLE_NS;)
        take_turn(sender, IDLE_MS);
}

/* A new bridge's place is on disk before the broker is tried, which may be down for long. */
static bool find_start(struct sender *sender, struct error *err)
{
    struct bridge *bridge = sender->bridge;
    sender->done = (struct place){bridge->numbering.mark[0], bridge->numbering.mark[1]};
    if (bridge->is_new) {
        sender->done.position = link_ring(bridge->link)->header->reserved;
        if (bridge->options->start == START_OLDEST &&
            !seek_oldest(bridge->link, &sender->done.position, err))
            return false;
        write_mark(sender);
    }
    sender->resumed = sender->done;
    bridge->state->position = sender->next.position = sender->done.position;
    return !bridge->is_new || bridge_sync(bridge, err);
}

bool bridge_publish(struct bridge *bridge, struct error *err)
{
    g_autofree struct sender *sender = g_new0(struct sender, 1);
    sender->bridge = bridge;
    struct broker_session session = {bridge->client_id, WINDOW, .on_acknowledged = note_answer,
                                     .context = sender, .retains = bridge->options->retain};
    if (!find_start(sender, err) ||
        !(sender->broker = broker_connect(bridge->broker, &session, err)))
        return false;
    struct query_error error;
    sender->progress_ns = clock_steady_ns();
    bool ok = protect(follow_journal, sender, &error);
    bridge->is_stuck = sender->landed < sender->sent;
    broker_close(sender->broker, ok);
    cursor_free(sender->cursor);
    json_out_free(sender->encoder);
    output_free(&sender->call);
    output_free(&sender->topic);
    output_free(&sender->payload);
    write_mark(sender);
    return bridge_sync(bridge, err) &&
           (ok ||
            error_set(err, "%s", error.text + MIN(strlen(error.text), strlen(error.name) + 2)));
}
