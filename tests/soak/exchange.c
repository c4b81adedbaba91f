#include "tests/soak/exchange.h"

#include <netinet/in.h>

#include "dataplane/send/native_sender.h"
#include "store/calendar.h"

#define MESSAGES_IN_A_STEP 256
#define LEEWAY 2000
#define CATCH_UP_NS (50 * NS_PER_MS)

struct sending {
    struct soak_exchange *exchange;
    struct native_sender *native;
    const struct messages *outage;
    int64_t began_ns, due_ns;
    uint64_t sent;
    bool has_spoiled;
};

/* It never waits in an outage, which the plant could not know of. */
static bool may_go_on(const struct sending *sending)
{
    const struct soak_exchange *exchange = sending->exchange;
    return sending->sent < exchange->allowed || (sending->outage != exchange->outages &&
                                                 sending->sent < sending->outage[-1].to + LEEWAY);
}

/* Time that is lost to a stall is not made up. */
static bool keep_pace(struct sending *sending, struct error *err)
{
    struct soak_exchange *exchange = sending->exchange;
    const struct plan *plan = exchange->plan;
    int64_t step_ns =
        MESSAGES_IN_A_STEP * NS_PER_SECOND / plan->speedup / (plan->bbo + plan->trades);
    int64_t now = clock_steady_ns();
    sending->due_ns = MAX(sending->due_ns + step_ns, now - CATCH_UP_NS);
    if (sending->due_ns - now < NS_PER_MS && may_go_on(sending))
        return true;
    if (!native_sender_flush(sending->native, err))
        return false;
    clock_sleep_ns(MAX(sending->due_ns - now, 0));
    await(may_go_on(sending));
    return true;
}

static bool send_row(struct sending *sending, struct market_row *row, int64_t origin,
                     struct error *err)
{
    if (++sending->sent == sending->outage->from) {
        line_sender_withhold(native_sender_lines(sending->native),
                             sending->outage->to - sending->outage->from + 1);
        sending->outage++;
    }
    if (sending->exchange->plan->is_spoiled && !sending->has_spoiled &&
        row->table == MARKET_TRADE) {
        row->trade.price += 0.01;
        sending->has_spoiled = true;
    }
    atomic_store_explicit(&sending->exchange->sent, sending->sent, memory_order_relaxed);
    return native_sender_add(sending->native, row->table, row->date, row->bytes,
                             origin + row->bbo.time, err) &&
           (sending->sent % MESSAGES_IN_A_STEP || keep_pace(sending, err));
}

static bool send_day(struct sending *sending, size_t number, struct error *err)
{
    struct calendar *calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, err);
    struct market *market = plan_market(sending->exchange->plan, number, err);
    struct trading_day day;
    bool ok = calendar && market && calendar_day_of(calendar, FIRST_DATE + number, &day);
    for (struct market_row row; ok && market_next(market, &row);)
        ok = send_row(sending, &row, day.origin, err);
    market_free(market);
    calendar_free(calendar);
    return ok;
}

static bool send_days(struct sending *sending, struct error *err)
{
    for (size_t day = 0; day < DAYS; day++)
        if (!send_day(sending, day, err))
            return false;
    sending->exchange->sending_ns = clock_steady_ns() - sending->began_ns;
    await(sending->exchange->allowed == UINT64_MAX);
    return native_sender_end(sending->native, err) &&
           line_sender_flush(native_sender_lines(sending->native), INT64_MAX - 1, err);
}

static void *run(void *context)
{
    struct soak_exchange *exchange = context;
    const struct plan *plan = exchange->plan;
    struct line_sender_options lines = native_line(NATIVE_GROUP_DEFAULT, plan->seed << 24);
    lines.to[lines.line_count++] = (struct endpoint){lines.to->address + 1, lines.to->port};
    lines.faults = (struct line_faults){
        .loss = 0.01,
        .repeat = 0.002,
        .reorder = 0.01,
        .shared_loss = plan->is_short ? 1e-4 : 1e-5,
        .skew_ns = NS_PER_MS,
        .speedup = plan->speedup,
        .seed = plan->seed,
    };
    struct error err;
    struct sender *sender = sender_open(SEND_TO_MEMIF, "feed.sock", &err);
    struct endpoint server = {INADDR_LOOPBACK, plan->recovery_port};
    if (!sender || !(lines.resender = resender_open(server, lines.transport, lines.session, &err)))
        give_up("the exchange cannot start: %s", err.text);
    struct schema *schema = schema_builtin();
    struct sending sending = {exchange, native_sender_on_lines(sender, schema, &lines),
                              exchange->outages, .began_ns = clock_steady_ns()};
    if (!send_days(&sending, &err))
        give_up("the exchange stopped at message %" PRIu64 ": %s", sending.sent, err.text);
    exchange->has_ended = true;
    await(exchange->is_closing);
    native_sender_free(sending.native);
    resender_close(lines.resender);
    schema_free(schema);
    if (!sender_close(sender, &err))
        give_up("%s", err.text);
    return NULL;
}

void soak_exchange_start(struct soak_exchange *exchange)
{
    exchange->thread = g_thread_new("exchange", run, exchange);
}

void soak_exchange_allow(struct soak_exchange *exchange, uint64_t message)
{
    exchange->allowed = MAX(MAX(message, exchange->sent) + LEEWAY, exchange->allowed);
}

void soak_exchange_close(struct soak_exchange *exchange)
{
    exchange->is_closing = true;
    g_thread_join(exchange->thread);
}
