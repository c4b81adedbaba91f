/* ctl/tickctl/gen.c - tickctl gen: a made-up market, as packets or files. */
#include "base/clock.h"
#include "ctl/kdb_feed.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/gen_mqtt.h"
#include "ctl/tickctl/gen_packets.h"
#include "ctl/tickctl/generator_flags.h"
#include "ctl/tickctl/report.h"
#include "ctl/tickctl/sending.h"
#include "dataplane/send/market_record.h"
#include "dataplane/send/market_taq.h"

struct arguments {
    struct generator_flags generator;
    struct outlet_flags outlet;
    struct broker_options mqtt;
    struct exchange_flags exchange;
    const char *record, *taq;
    bool json;
};

struct outputs {
    struct schema *schema;
    struct calendar *calendar;
    struct exchange *exchange;
    struct kdb_feed *feed;
    struct tick_sender *ticks;
    struct market_record *record;
    struct market_taq *taq;
    uint64_t rows[MARKET_TABLE_COUNT];
};

enum { KEY_RECORD = 0x100, KEY_TAQ, KEY_JSON };

static const struct argp_option options[] = {
    {"taq", KEY_TAQ, "DIR", 0, "Write Daily TAQ files", 0},
    {"record", KEY_RECORD, "DIR", 0, "Also write the rows as one CSV a table", 0},
    {"json", KEY_JSON, NULL, 0, "Report as JSON", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    const struct outlet_flags *outlet = &arguments->outlet;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->outlet;
        state->child_inputs[1] = &arguments->generator;
        state->child_inputs[2] = &arguments->mqtt;
        state->child_inputs[3] = &arguments->exchange;
        break;
    case KEY_RECORD:
        arguments->record = text;
        break;
    case KEY_TAQ:
        arguments->taq = text;
        break;
    case KEY_JSON:
        arguments->json = true;
        break;
    case ARGP_KEY_END:
        if (arguments->exchange.given && (!outlet->target || outlet->is_ipc))
            argp_error(state, "lines and their faults need packets: --memif, --iface or --pcap");
        if (arguments->mqtt.connect && (outlet->target || !arguments->generator.market.trades))
            argp_error(state, "--mqtt needs trades, and no other place to send them");
        if (arguments->mqtt.connect)
            break;
        if (!outlet->target && !arguments->taq && !arguments->record)
            argp_error(
                state,
                "say where the rows go: --memif, --iface, --connect, --mqtt, --pcap or --taq");
        if ((!outlet->target || outlet->kind == SEND_TO_PCAP) &&
            !arguments->generator.market.seconds)
            argp_error(state, "a file needs --seconds, or it would fill the disk");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool open_outputs(struct outputs *outputs, const struct arguments *arguments, double speedup,
                         struct error *err)
{
    const struct outlet_flags *outlet = &arguments->outlet;
    outputs->schema = schema_builtin();
    if (!(outputs->calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, err)) ||
        (arguments->record && !(outputs->record = market_record_open(arguments->record, err))) ||
        (arguments->taq && !(outputs->taq = market_taq_open(arguments->taq, err))) ||
        (arguments->mqtt.connect &&
         !(outputs->ticks = tick_sender_open(&arguments->mqtt, outputs->calendar, err))) ||
        (outlet->is_ipc && !(outputs->feed = kdb_feed_open(outlet->target, err))) ||
        (outlet->target && !outlet->is_ipc &&
         !(outputs->exchange = exchange_open(&arguments->exchange, outlet,
                                             &arguments->generator.market, speedup, err))))
        return false;
    return true;
}

/* Closes them all, keeping the first error. */
static bool close_outputs(struct outputs *outputs, bool ok, struct error *err)
{
    struct error later;
    ok &= exchange_close(outputs->exchange, ok ? err : &later);
    ok &= kdb_feed_close(outputs->feed, ok ? err : &later);
    ok &= tick_sender_close(outputs->ticks, ok ? err : &later);
    ok &= market_record_close(outputs->record, ok ? err : &later);
    ok &= market_taq_close(outputs->taq, ok ? err : &later);
    calendar_free(outputs->calendar);
    schema_free(outputs->schema);
    return ok;
}

static bool publish(struct outputs *outputs, const struct market_row *row, struct error *err)
{
    const struct market_layout *layout = &market_layouts[row->table];
    struct wire_rows like = {&outputs->schema->tables[row->table], layout->column_count,
                             .date = row->date};
    return kdb_feed_add(outputs->feed, &like, row->bytes, layout->row_size, err);
}

static bool generate(struct market *market, struct outputs *outputs, double speedup,
                     struct error *err)
{
    struct pace pace = pace_begin();
    struct trading_day day = {.date = NULL_INT};
    uint64_t count = 0;
    for (struct market_row row; !stop_requested() && market_next(market, &row);) {
        int64_t due = speedup ? MIN(row.offset_ns / speedup, 1e18) : 0;
        if (pace_is_early(&pace, due)) {
            if (!(outputs->ticks  ? tick_sender_flush(outputs->ticks, err)
                  : outputs->feed ? kdb_feed_flush(outputs->feed, err)
                                  : exchange_idle(outputs->exchange, &pace, row.offset_ns, err)))
                return false;
            pace_wait(&pace, due);
        }
        if (row.date != day.date && !calendar_day_of(outputs->calendar, row.date, &day))
            return error_set(err, "%s is outside the calendar", date_format(row.date, '-').text);
        if ((outputs->exchange &&
             !exchange_add(outputs->exchange, &row, day.origin + row.bbo.time, err)) ||
            (outputs->feed && !publish(outputs, &row, err)) ||
            (outputs->ticks &&
             !tick_sender_add(outputs->ticks, &row, day.origin + row.bbo.time, err)) ||
            (outputs->record && !market_record_add(outputs->record, &row, err)) ||
            (outputs->taq && !market_taq_add(outputs->taq, &row, err)))
            return false;
        outputs->rows[row.table]++;
        if (++count % 4096 == 0)
            progress_show("%s market seconds", show_count(row.offset_ns / NS_PER_SECOND).text);
    }
    return outputs->feed ? kdb_feed_flush(outputs->feed, err)
                         : !outputs->exchange || exchange_end(outputs->exchange, &pace, err);
}

int command_gen(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &outlet_argp},
                                                 {&generator_argp, 0, "The market:", 1},
                                                 {.argp = &tick_sender_argp},
                                                 {&exchange_argp, 0, "The packets:", 2},
                                                 {0}};
    static const struct argp argp = {
        options, parse_option,
        .doc =
            "Make TAQ-shaped quotes and trades from a seed, and send them as `native` packets, by "
            "default to 239.255.0.1:30001, as .u.upd, or as JSON to an MQTT broker.\v"
            "Example:\n  tickctl gen --memif feed.sock --bbo 30000 --trades 1500 --speedup 10",
        .children = children};
    struct arguments arguments = {.generator = generator_flags_default()};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    bool paced = arguments.mqtt.connect ||
                 (arguments.outlet.target && arguments.outlet.kind != SEND_TO_PCAP);
    double speedup = paced ? arguments.generator.speedup : 0;
    stop_on_signals();

    struct error err;
    struct outputs outputs = {0};
    struct market *market = market_new(&arguments.generator.market, &err);
    bool ok = market && open_outputs(&outputs, &arguments, speedup, &err) &&
              generate(market, &outputs, speedup, &err);
    json_int_t packets = outputs.exchange ? exchange_packets(outputs.exchange)
                         : outputs.ticks  ? tick_sender_messages(outputs.ticks)
                         : outputs.feed   ? kdb_feed_messages(outputs.feed)
                                          : 0;
    market_free(market);
    if (!close_outputs(&outputs, ok, &err))
        return command_fail(&err);
    progress_clear();
    json_auto_t *report =
        json_pack("{sI sI sI}", "bbo", (json_int_t)outputs.rows[MARKET_BBO], "trade",
                  (json_int_t)outputs.rows[MARKET_TRADE], "packets", packets);
    if (arguments.json)
        command_print_json(json_incref(report));
    else
        printf("%s quotes and %s trades in %s packets\n", report_count(report, "bbo").text,
               report_count(report, "trade").text, report_count(report, "packets").text);
    return EXIT_DONE;
}
