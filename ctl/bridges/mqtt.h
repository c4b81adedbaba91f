/* ctl/bridges/mqtt.h - bridges between tables and MQTT brokers. Each has a thread of the engine, a
 * connection and a feed of its own, and may be killed at any moment. See docs/mqtt.md. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/error.h"

#define MQTT_BROKERS_MAX 8
#define MQTT_BRIDGES_MAX 16 /* For each broker and direction. */
#define MQTT_FILTERS_MAX 32
#define MQTT_FIELDS_MAX 256
#define MQTT_WINDOW_DEFAULT 16384
#define MQTT_WINDOW_MAX 16384

enum mqtt_version { MQTT_VERSION_5, MQTT_VERSION_311 };
enum mqtt_tls { MQTT_TLS_AUTO, MQTT_TLS_ON, MQTT_TLS_OFF };
enum mqtt_wrapper { WRAPPER_OBJECT, WRAPPER_ARRAY };
enum mqtt_start { START_NOW, START_OLDEST };

struct broker_options {
    const char *connect, *user, *password, *password_file;
    enum mqtt_tls tls; /* Any of the files that follow also turns it on. */
    const char *ca, *certificate, *key;
    enum mqtt_version version;
};

struct bridge_options {
    const char *name, *table, *client_id;
    size_t field_count;
    struct mqtt_field {
        const char *column, *key;
    } fields[MQTT_FIELDS_MAX];

    /* In. */
    size_t filter_count, window;
    const char *filters[MQTT_FILTERS_MAX];
    bool quoted_numbers;

    /* Out. */
    const char *topic;
    size_t column_count; /* 0 for all. */
    const char *columns[MQTT_FIELDS_MAX];
    enum mqtt_wrapper wrapper;
    int digits; /* 0 for as many as read back exactly. */
    bool retain;
    enum mqtt_start start;
};

struct mqtt_options {
    size_t broker_count;
    struct mqtt_broker {
        struct broker_options options;
        size_t in_count, out_count;
        struct bridge_options in[MQTT_BRIDGES_MAX], out[MQTT_BRIDGES_MAX];
    } brokers[MQTT_BROKERS_MAX];
};

/* In memory that the plant's processes share. It starts as zeros. */
struct mqtt_board {
    _Atomic size_t count;
    struct bridge_state {
        char name[40], table[128], broker[280];
        bool is_out;
        _Atomic bool is_up;
        _Atomic uint64_t connections, published, position;
        struct error problem; /* While it is not up. */
    } bridges[MQTT_BROKERS_MAX * MQTT_BRIDGES_MAX * 2];
};

struct link;
struct live_source;
struct plant;

/* Checks the options against the plant's tables, and adds the bridges' feeds to it. On failure
 * `*blamed` is the option at fault. */
MUST_USE bool mqtt_register(const struct mqtt_options *options, struct plant *plant,
                            const void **blamed, struct error *err);

/* Borrows all. Returns once each bridge has tried its broker, or after two seconds. */
struct mqtt *mqtt_start(const struct mqtt_options *options, struct mqtt_board *board,
                        struct link *link, struct live_source *source);
/* Gives the bridges a moment to settle what is in flight. The process must then end. */
void mqtt_stop(struct mqtt *mqtt);

/* The status's `bridges`. `position` is the journal's end. */
json_t *mqtt_status(const struct mqtt_board *board, uint64_t position, json_t *problems);
