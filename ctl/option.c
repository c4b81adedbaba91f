#include "ctl/option.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>

#include "dataplane/options.h"
#include "store/builtin_tables.h"

uint64_t option_count(struct argp_state *state, const char *name, const char *text, uint64_t least,
                      uint64_t most)
{
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
        argp_error(state, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name,
                   least, most, text);
    return value;
}

double option_number(struct argp_state *state, const char *name, const char *text)
{
    char *end;
    double value = g_ascii_strtod(text, &end);
    if (end == text || *end || !isfinite(value) || value < 0)
        argp_error(state, "%s takes a number, 0 or more, not '%s'", name, text);
    return value;
}

int32_t option_date(struct argp_state *state, const char *name, const char *text)
{
    int32_t date = 0;
    if (!date_parse(text, &date))
        argp_error(state, "%s takes a date such as 2026-07-13, not '%s'", name, text);
    return date;
}

void option_dates(struct argp_state *state, const char *name, const char *text, int32_t *first,
                  int32_t *last)
{
    g_auto(GStrv) ends = g_strsplit(text, "..", 2);
    *first = option_date(state, name, *text ? ends[0] : "");
    *last = *text && ends[1] ? option_date(state, name, ends[1]) : *first;
    if (*last < *first)
        argp_error(state, "%s takes the earlier date first", name);
}

struct endpoint option_endpoint(struct argp_state *state, const char *name, const char *text)
{
    struct endpoint endpoint = {0};
    if (!endpoint_parse(text, &endpoint))
        argp_error(state, "%s takes an address and port such as 239.255.0.1:30001, not '%s'", name,
                   text);
    return endpoint;
}

int option_choice(struct argp_state *state, const char *name, const char *text, const char *choices)
{
    g_auto(GStrv) names = g_strsplit(choices, "|", -1);
    for (int c = 0; names[c]; c++)
        if (g_ascii_strcasecmp(names[c], text) == 0)
            return c;
    argp_error(state, "%s takes %s, not '%s'", name, choices, text);
    return 0;
}

unsigned option_tables(struct argp_state *state, const char *text)
{
    struct error err;
    unsigned set = 0;
    if (!builtins_parse(text, &set, &err))
        argp_error(state, "--tables: %s", err.text);
    return set;
}

enum { KEY_SYMBOLS = 0x300, KEY_SYMBOL_MAP, KEY_IGNORE, KEY_RAW, KEY_EXCHANGE };

static error_t parse_selection(int key, char *text, struct argp_state *state)
{
    struct selection_options *options = state->input;
    if (key == KEY_SYMBOLS)
        options->symbols = text;
    else if (key == KEY_SYMBOL_MAP)
        options->map = text;
    else if (key == KEY_IGNORE && options->ignored_count == IGNORED_MAX)
        argp_error(state, "give --ignore once, with commas");
    else if (key == KEY_IGNORE)
        options->ignored[options->ignored_count++] = text;
    else if (key == KEY_RAW)
        options->keeps_raw = true;
    else if (key == KEY_EXCHANGE)
        options->exchange = text;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp_option selection_flags[] = {
    {"symbols", KEY_SYMBOLS, "FILE", 0, "Keep only the symbols that this file lists", 0},
    {"symbol-map", KEY_SYMBOL_MAP, "FILE", 0, "Rename symbols: each line is SENT,STORED", 0},
    {"ignore", KEY_IGNORE, "X,...", 0, "Make no rows of these tables or message types", 0},
    {"raw", KEY_RAW, NULL, 0, "Keep every packet in the journal too", 0},
    {"exchange", KEY_EXCHANGE, "LETTER", 0, "For ITCH's ex: Q for Nasdaq, B for BX, X for PSX", 0},
    {0},
};
const struct argp selection_argp = {.options = selection_flags, .parser = parse_selection};
