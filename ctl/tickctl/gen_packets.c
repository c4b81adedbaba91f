#include "ctl/tickctl/gen_packets.h"

#include <glib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "ctl/option.h"
#include "dataplane/send/market_tops.h"
#include "dataplane/send/native_sender.h"

#define LINGER_NS (2 * NS_PER_SECOND)

struct exchange {
    struct schema *schema;
    struct sender *sender;
    struct resender *resender;
    struct line_sender *lines;
    struct native_sender *native; /* If there is one, it owns `lines`. */
    double speedup;
    int64_t start; /* The instant that market time 0 would have had, with no nights between. */
};

enum {
    KEY_PROTOCOL = 0x5000,
    KEY_LINES,
    KEY_LOSS,
    KEY_SHARED_LOSS,
    KEY_REPEAT,
    KEY_REORDER,
    KEY_REPACK,
    KEY_SKEW,
    KEY_SERVE
};

static const struct argp_option options[] = {
    {"protocol", KEY_PROTOCOL, "P", 0, "native (the default), or iex for TOPS", 0},
    {"lines", KEY_LINES, "N", 0, "Send on up to 4 lines, to that group and the next addresses", 0},
    {"loss", KEY_LOSS, "SHARE", 0, "Each line loses this share of its packets, such as 0.01", 0},
    {"shared-loss", KEY_SHARED_LOSS, "SHARE", 0, "At this share of messages, all lines lose 1 to 8",
     0},
    {"repeat", KEY_REPEAT, "SHARE", 0, "Each line sends this share twice", 0},
    {"reorder", KEY_REORDER, "SHARE", 0, "Each line sends this share up to 2 ms late", 0},
    {"repack", KEY_REPACK, NULL, 0, "Each line packs the messages in its own way", 0},
    {"skew", KEY_SKEW, "MS", 0, "Each line follows the one before by this many milliseconds", 0},
    {"serve", KEY_SERVE, "ADDRESS:PORT", 0, "Answer requests for retransmission, by UDP", 0},
    {0},
};

static double option_share(struct argp_state *state, const char *name, const char *text)
{
    double share = option_number(state, name, text);
    if (share > 1)
        argp_error(state, "%s takes a share from 0 to 1, such as 0.01, not '%s'", name, text);
    return share;
}

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    struct exchange_flags *flags = state->input;
    struct line_faults *faults = &flags->faults;
    switch (key) {
    case KEY_PROTOCOL:
        flags->is_iex = option_choice(state, "--protocol", text, "native|iex");
        break;
    case KEY_LINES:
        flags->line_count = option_count(state, "--lines", text, 1, LINES_MAX);
        break;
    case KEY_LOSS:
        faults->loss = option_share(state, "--loss", text);
        break;
    case KEY_SHARED_LOSS:
        faults->shared_loss = option_share(state, "--shared-loss", text);
        break;
    case KEY_REPEAT:
        faults->repeat = option_share(state, "--repeat", text);
        break;
    case KEY_REORDER:
        faults->reorder = option_share(state, "--reorder", text);
        break;
    case KEY_REPACK:
        faults->repack = true;
        break;
    case KEY_SKEW:
        faults->skew_ns = MIN(option_number(state, "--skew", text) * NS_PER_MS, NS_PER_HOUR);
        break;
    case KEY_SERVE:
        flags->serve = option_endpoint(state, "--serve", text);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    flags->given = true;
    return 0;
}

const struct argp exchange_argp = {.options = options, .parser = parse_flag};

/* The length of the run is left out: a longer one begins with the same rows. */
static uint64_t session_of(const struct market_options *market)
{
    uint64_t flags[] = {market->bbo, market->trades, market->symbols, market->seed, market->date};
    return XXH3_64bits(flags, sizeof flags);
}

struct exchange *exchange_open(const struct exchange_flags *flags,
                               const struct outlet_flags *outlet,
                               const struct market_options *market, double speedup,
                               struct error *err)
{
    struct endpoint to = outlet->to.port ? outlet->to : NATIVE_GROUP_DEFAULT;
    struct line_sender_options lines = native_line(to, session_of(market));
    if (flags->is_iex) {
        lines.transport = &iex_transport;
        market_tops_session(session_of(market), lines.session);
    }
    for (; lines.line_count < flags->line_count; lines.line_count++)
        lines.to[lines.line_count] = (struct endpoint){to.address + lines.line_count, to.port};
    lines.faults = flags->faults;
    lines.faults.seed = market->seed;
    lines.faults.speedup = speedup;

    if (flags->serve.port &&
        !(lines.resender = resender_open(flags->serve, lines.transport, lines.session, err)))
        return NULL;
    struct sender *sender = sender_open(outlet->kind, outlet->target, err);
    if (!sender) {
        resender_close(lines.resender);
        return NULL;
    }
    struct exchange *exchange = g_new(struct exchange, 1);
    *exchange = (struct exchange){schema_builtin(), sender, lines.resender, .speedup = speedup};
    if (!flags->is_iex)
        exchange->native = native_sender_on_lines(sender, exchange->schema, &lines);
    exchange->lines =
        exchange->native ? native_sender_lines(exchange->native) : line_sender_new(sender, &lines);
    return exchange;
}

bool exchange_close(struct exchange *exchange, struct error *err)
{
    if (!exchange)
        return true;
    if (exchange->native)
        native_sender_free(exchange->native);
    else
        line_sender_free(exchange->lines);
    resender_close(exchange->resender);
    bool ok = sender_close(exchange->sender, err);
    schema_free(exchange->schema);
    g_free(exchange);
    return ok;
}

bool exchange_add(struct exchange *exchange, const struct market_row *row, int64_t instant,
                  struct error *err)
{
    exchange->start = instant - row->offset_ns;
    if (exchange->native)
        return native_sender_add(exchange->native, row->table, row->date, row->bytes, instant, err);
    uint8_t message[TOPS_MESSAGE_MAX];
    return line_sender_add(exchange->lines, message, market_tops_message(row, instant, message),
                           instant, err);
}

bool exchange_idle(struct exchange *exchange, struct pace *pace, int64_t offset_ns,
                   struct error *err)
{
    for (int64_t due = NULL_LONG; line_sender_flush(exchange->lines, due, err);) {
        due = line_sender_due(exchange->lines);
        if (due == INT64_MAX || due - exchange->start >= offset_ns)
            return true;
        if (exchange->speedup)
            pace_wait(pace, MIN((due - exchange->start) / exchange->speedup, 1e18));
    }
    return false;
}

bool exchange_end(struct exchange *exchange, struct pace *pace, struct error *err)
{
    if (!line_sender_end(exchange->lines, err) || !exchange_idle(exchange, pace, INT64_MAX, err))
        return false;
    for (uint64_t seen = UINT64_MAX; exchange->resender && !stop_requested() &&
                                     seen != resender_requests(exchange->resender);) {
        seen = resender_requests(exchange->resender);
        clock_sleep_ns(LINGER_NS);
    }
    return true;
}

uint64_t exchange_packets(const struct exchange *exchange)
{
    return line_sender_packets(exchange->lines);
}
