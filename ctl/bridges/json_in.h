/* ctl/bridges/json_in.h - a message's topic and JSON, an object or an array of them, as an update
 * of one table. Threads: one. */
#pragma once

#include "ctl/bridges/mqtt.h"
#include "store/formats/output.h"
#include "tp/plant.h"
#include "tp/publish/update.h"

#define JSON_IN_SIZE_MAX MIB

struct json_in;

/* Both are borrowed. On failure `*blamed` is the option at fault. */
MUST_USE struct json_in *json_in_new(const struct bridge_options *options,
                                     const struct plant *plant, const void **blamed,
                                     struct error *err);
void json_in_free(struct json_in *in);

/* Gives COUNT_STORED once it has added a call of `upd` to `calls`, COUNT_NO_ROW, or why the whole
 * message is refused. `now` places a time that has no date. */
enum count json_in_read(struct json_in *in, const char *topic, const char *payload, size_t size,
                        int64_t now, struct output *calls, struct error *err);
