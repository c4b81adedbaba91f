#include "ctl/bridges/inbox.h"

#include <glib.h>

#include "base/threads.h"

#define LANES_MAX 8
#define TASK_BYTES (8 * KIB)
#define BATCH_BYTES MIB /* Decoded at once. Rows of many nulls are far larger than their JSON. */

struct lane {
    alignas(CACHE_LINE) struct json_in *decoder;
    struct output results;
};

struct inbox {
    struct lane lanes[LANES_MAX];
    const struct bridge_options *options;
    const struct plant *plant; /* That the decoders are for. */
    int64_t now;
    GArray *messages;
    GByteArray *bytes;

    size_t decoded; /* Up to this message. */
    GArray *tasks;  /* The first message of each, and then the end. */
    _Atomic size_t next_task;
};

struct inbox *inbox_new(const struct bridge_options *options)
{
    struct inbox *inbox = g_aligned_alloc0(1, sizeof *inbox, CACHE_LINE);
    inbox->options = options;
    inbox->messages = g_array_new(false, false, sizeof(struct message));
    inbox->bytes = g_byte_array_new();
    inbox->tasks = g_array_new(false, false, sizeof(size_t));
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    for (struct lane *lane = inbox->lanes; lane < inbox->lanes + LANES_MAX; lane++) {
        json_in_free(lane->decoder);
        output_free(&lane->results);
    }
    g_array_unref(inbox->messages);
    g_byte_array_unref(inbox->bytes);
    g_array_unref(inbox->tasks);
    g_aligned_free(inbox);
}

void inbox_add(struct inbox *inbox, const struct mosquitto_message *received)
{
    struct message message = {.offset = inbox->bytes->len,
                              .topic_size = strlen(received->topic) + 1,
                              .id = received->qos ? received->mid : 0,
                              .is_retained = received->retain};
    message.size = message.topic_size + received->payloadlen;
    g_byte_array_append(inbox->bytes, (const uint8_t *)received->topic, message.topic_size);
    g_byte_array_append(inbox->bytes, received->payload, received->payloadlen);
    g_array_append_val(inbox->messages, message);
}

size_t inbox_count(const struct inbox *inbox)
{
    return inbox->messages->len;
}

struct message *inbox_message(struct inbox *inbox, size_t index)
{
    return &g_array_index(inbox->messages, struct message, index);
}

const char *inbox_topic(const struct inbox *inbox, const struct message *message)
{
    return (const char *)inbox->bytes->data + message->offset;
}

void inbox_clear(struct inbox *inbox)
{
    g_array_set_size(inbox->messages, 0);
    g_byte_array_set_size(inbox->bytes, 0);
    inbox->decoded = 0;
}

/* The table may have gained columns. */
bool inbox_begin(struct inbox *inbox, const struct plant *plant, int64_t now, struct error *err)
{
    inbox->now = now;
    for (size_t l = 0; plant != inbox->plant && l < LANES_MAX; l++) {
        json_in_free(inbox->lanes[l].decoder);
        if (!(inbox->lanes[l].decoder =
                  json_in_new(inbox->options, plant, &(const void *){0}, err)))
            return false;
    }
    inbox->plant = plant;
    return true;
}

static void decode(struct inbox *inbox, size_t lane, struct message *message)
{
    struct output *results = &inbox->lanes[lane].results;
    const char *topic = inbox_topic(inbox, message);
    struct error err;
    message->lane = lane;
    message->result_at = output_held(results);
    message->fate = json_in_read(inbox->lanes[lane].decoder, topic, topic + message->topic_size,
                                 message->size - message->topic_size, inbox->now, results, &err);
    if (message->fate != COUNT_STORED && message->fate != COUNT_NO_ROW)
        output_write(results, err.text, strlen(err.text) + 1);
    message->result_size = output_held(results) - message->result_at;
}

static bool run_lane(void *context, size_t lane, size_t thread)
{
    (void)thread;
    struct inbox *inbox = context;
    const size_t *firsts = (const size_t *)inbox->tasks->data;
    output_clear(&inbox->lanes[lane].results);
    for (size_t task; (task = inbox->next_task++) + 1 < inbox->tasks->len;)
        for (size_t m = firsts[task]; m < firsts[task + 1]; m++)
            decode(inbox, lane, inbox_message(inbox, m));
    return true;
}

static void decode_from(struct inbox *inbox, size_t first)
{
    size_t end = first, start = inbox_message(inbox, first)->offset;
    g_array_set_size(inbox->tasks, 0);
    for (size_t due = start;
         end < inbox_count(inbox) && inbox_message(inbox, end)->offset < start + BATCH_BYTES;
         end++) {
        if (inbox_message(inbox, end)->offset < due)
            continue;
        g_array_append_val(inbox->tasks, end);
        due = inbox_message(inbox, end)->offset + TASK_BYTES;
    }
    g_array_append_val(inbox->tasks, end);
    inbox->decoded = end;
    inbox->next_task = 0;
    threads_run(MIN(inbox->tasks->len - 1, LANES_MAX), run_lane, inbox);
}

enum count inbox_read(struct inbox *inbox, size_t index, struct update *update, struct error *err)
{
    if (index >= inbox->decoded)
        decode_from(inbox, index);
    const struct message *message = inbox_message(inbox, index);
    if (message->fate == COUNT_NO_ROW)
        return message->fate;
    const char *result = inbox->lanes[message->lane].results.start + message->result_at;
    if (message->fate != COUNT_STORED)
        return error_set(err, "%s", result), message->fate;
    update_open(update, (const uint8_t *)result, message->result_size);
    return update_check(update, inbox->plant->schema, true, err);
}
