/* ctl/bridges/inbox.h - the messages of one round. They are decoded on all of the process's cores,
 * as their JSON costs as much as reading them. Threads: one. */
#pragma once

#include <mosquitto.h>

#include "ctl/bridges/json_in.h"

struct message {
    size_t offset, topic_size, size; /* Of its topic, a NUL and its payload. */
    uint16_t id;                     /* 0 at QoS 0. */
    bool is_retained;
    bool is_duplicate; /* For the caller to set. */

    /* The inbox's. */
    enum count fate;
    size_t lane, result_at, result_size; /* Its call, or why it has none. */
};

struct inbox;

/* Borrows the options, which have been checked. */
struct inbox *inbox_new(const struct bridge_options *options);
void inbox_free(struct inbox *inbox);

void inbox_add(struct inbox *inbox, const struct mosquitto_message *received);
size_t inbox_count(const struct inbox *inbox);
struct message *inbox_message(struct inbox *inbox, size_t index);
const char *inbox_topic(const struct inbox *inbox, const struct message *message);
void inbox_clear(struct inbox *inbox);

/* Before the round's first read. `now` places a time that has no date. */
MUST_USE bool inbox_begin(struct inbox *inbox, const struct plant *plant, int64_t now,
                          struct error *err);
/* By rising index. Gives COUNT_STORED with `update` checked and valid until the next call,
 * COUNT_NO_ROW, or why the whole message is refused. */
enum count inbox_read(struct inbox *inbox, size_t index, struct update *update, struct error *err);
