/* tp/plant.h - what a plant's directory remembers about itself, in DIR/plant.json: its identity,
 * calendar, schema and feeds. The journal names tables and feeds by their places here, so both
 * lists only grow, and the file is saved before any frame uses what is new. */
#pragma once

#include "store/calendar.h"
#include "store/schema.h"

#define FEEDS_MAX 512
#define LINES_MAX 4
#define SELECTIONS_FILE \
    "selections.json" /* Beside plant.json; see dataplane/intake/selections.h. */

/* Where a line's packets are sent, in host byte order. */
struct endpoint {
    uint32_t address;
    uint16_t port;
};

struct endpoint_text {
    char text[24];
};
MUST_USE bool endpoint_parse(const char *text, struct endpoint *endpoint);
struct endpoint_text endpoint_format(struct endpoint endpoint);
MUST_USE bool address_parse(const char *text, uint32_t *address);
struct endpoint_text address_format(uint32_t address);

struct plant_feed {
    char *name, *protocol;
    size_t line_count;
    struct endpoint lines[LINES_MAX]; /* So that a capture of them is known as this feed's. */
};

/* Of a table that is the answer to a query. */
struct plant_derived {
    const char *query; /* Interned. NULL for any other table. */
    uint32_t edition;  /* Counts its queries, from 1. */
    bool is_kept;      /* The last config had it. */
    const char
        *bar_key; /* Interned. The key, such as `minute`, that its `time` repeats, or NULL. */
};

struct plant {
    char *directory; /* Absolute. */
    uint64_t id;
    char *zone;
    int64_t rollover_ns;
    struct calendar *calendar;
    struct schema *schema;
    struct plant_derived derived[SCHEMA_TABLES_MAX];
    size_t feed_count;
    struct plant_feed feeds[FEEDS_MAX];
};

bool plant_exists(const char *directory);
MUST_USE struct plant *plant_read(const char *directory, struct error *err);
/* In memory until plant_save(). Takes `schema`. */
MUST_USE struct plant *plant_new(const char *directory, const char *zone, int64_t rollover_ns,
                                 struct schema *schema, struct error *err);
MUST_USE bool plant_save(const struct plant *plant, struct error *err);
void plant_free(struct plant *plant);

/* Whether the table of that name is, or once was, derived here. */
bool plant_derives(const struct plant *plant, const char *table);
/* Whether it keeps any derived table. */
bool plant_keeps_derived(const struct plant *plant);

/* Both give the feed's number, or -1. The second adds it if it is new. */
int plant_find_feed(const struct plant *plant, const char *name);
int plant_add_feed(struct plant *plant, const char *name, const char *protocol, struct error *err);

/* DIR/name. End with g_free(). */
char *plant_path(const struct plant *plant, const char *name);
