/* ctl/tickctl/load_text.h - the part of `tickctl load` that takes CSV and Daily TAQ files.
 * The files of one load join the plant together, or not at all. */
#pragma once

#include <argp.h>
#include <jansson.h>

#include "store/formats/text_reader.h"

/* A child parser for the flags that only text has. Its input is a `struct text_options`. */
extern const struct argp text_argp;

struct text_load;

/* `directory` holds a plant, which must be running by the time of text_load_commit(). */
MUST_USE struct text_load *text_load_begin(const char *directory,
                                           const struct text_options *options, struct error *err);
MUST_USE bool text_load_file(struct text_load *load, struct input *input, struct error *err);
/* Returns when the rows are durable and visible, with a report on each file: an array of objects.
 */
MUST_USE json_t *text_load_commit(struct text_load *load, struct error *err);
/* Drops what was not committed. Accepts NULL. */
void text_load_end(struct text_load *load);

/* One of those objects as a line for people. */
void text_load_print(const json_t *report);
