/* ctl/option.h - the values of command-line options. Each of these exits with EXIT_USAGE, naming
 * the option, if the text is not one. */
#pragma once

#include <argp.h>

#include "tp/plant.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

uint64_t option_count(struct argp_state *state, const char *name, const char *text, uint64_t least,
                      uint64_t most);
double option_number(struct argp_state *state, const char *name, const char *text);
int32_t option_date(struct argp_state *state, const char *name, const char *text);
/* D or D..D. */
void option_dates(struct argp_state *state, const char *name, const char *text, int32_t *first,
                  int32_t *last);
struct endpoint option_endpoint(struct argp_state *state, const char *name, const char *text);
/* The place of the text among `choices`, which are joined by |. */
int option_choice(struct argp_state *state, const char *name, const char *text,
                  const char *choices);
/* Of --tables: a set of built-in ones. */
unsigned option_tables(struct argp_state *state, const char *text);

/* A child parser for --symbols, --symbol-map, --raw and the like, into a selection_options. */
extern const struct argp selection_argp;
