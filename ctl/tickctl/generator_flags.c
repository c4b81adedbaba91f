#include "ctl/tickctl/generator_flags.h"

#include "base/clock.h"
#include "ctl/tickctl/command.h"
#include "store/calendar.h"

enum { KEY_BBO = 0x1000, KEY_TRADES, KEY_SPEEDUP, KEY_SECONDS, KEY_SYMBOLS, KEY_SEED, KEY_DATE };

static const struct argp_option options[] = {
    {"bbo", KEY_BBO, "N", 0, "Quotes in each market second (default 100000)", 0},
    {"trades", KEY_TRADES, "N", 0, "Trades in each market second (default 5000)", 0},
    {"speedup", KEY_SPEEDUP, "N", 0, "Market seconds to a real one (default 1; 0: no pacing)", 0},
    {"seconds", KEY_SECONDS, "N", 0, "Market seconds in all, 23400 to a day (default: endless)", 0},
    {"symbols", KEY_SYMBOLS, "N", 0, "How many symbols (default 51)", 0},
    {"seed", KEY_SEED, "N", 0, "The same flags and seed give the same rows (default 1)", 0},
    {"date", KEY_DATE, "D", 0, "The first trading date (default: today in New York)", 0},
    {0},
};

struct generator_flags generator_flags_default(void)
{
    struct error err;
    struct calendar *calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, &err);
    int32_t today = calendar ? calendar_today(calendar) : clock_now() / NS_PER_DAY;
    calendar_free(calendar);
    return (struct generator_flags){
        .market = {.bbo = 100000, .trades = 5000, .symbols = 51, .seed = 1, .date = today},
        .speedup = 1,
    };
}

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    struct generator_flags *flags = state->input;
    struct market_options *market = &flags->market;
    switch (key) {
    case KEY_BBO:
        market->bbo = option_count(state, "--bbo", text, 0, MARKET_RATE_MAX);
        return 0;
    case KEY_TRADES:
        market->trades = option_count(state, "--trades", text, 0, MARKET_RATE_MAX);
        return 0;
    case KEY_SPEEDUP:
        flags->speedup = option_number(state, "--speedup", text);
        return 0;
    case KEY_SECONDS:
        market->seconds = option_count(state, "--seconds", text, 0, UINT32_MAX);
        return 0;
    case KEY_SYMBOLS:
        market->symbols = option_count(state, "--symbols", text, 1, MARKET_SYMBOLS_MAX);
        return 0;
    case KEY_SEED:
        market->seed = option_count(state, "--seed", text, 0, UINT64_MAX);
        return 0;
    case KEY_DATE:
        market->date = option_date(state, "--date", text);
        if (market->date < CALENDAR_DATE_MIN || market->date > CALENDAR_DATE_MAX)
            argp_error(state, "--date takes a date from 1970 to 2199, not '%s'", text);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp generator_argp = {.options = options, .parser = parse_flag};
