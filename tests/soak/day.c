#include "tests/soak/day.h"

#include <signal.h>

#include "tests/soak/clients.h"
#include "tests/soak/faults.h"
#include "tests/soak/footprint.h"

#define COUNT_ALL(TABLE) "(exec count i from " TABLE " where date>0Nd)"
#define REVISIONS "$[`bar in tables[]; exec sum 1+rev from select rev from bar where date>0Nd; 0]"
#define PROGRESS COUNT_ALL("bbo") "+" COUNT_ALL("trade") "+" REVISIONS

struct day {
    const struct plan *plan;
    struct faults faults;
    struct soak_exchange exchange;
    struct subscriber subscribers[SOAK_TABLE_COUNT];
    struct querier queriers[PLANT_COUNT];
    struct footprint footprint;
};

static void begin(struct day *day)
{
    faults_plan(&day->faults, day->plan);
    plants_configure(day->plan);
    for (size_t p = 0; p < PLANT_COUNT; p++) {
        plants_start(p);
        querier_start(&day->queriers[p], p);
    }
    for (size_t t = 0; t < SOAK_TABLE_COUNT; t++)
        subscriber_start(&day->subscribers[t], t);
    day->exchange = (struct soak_exchange){day->plan, .outages = day->faults.outages};
    soak_exchange_start(&day->exchange);
    footprint_start(&day->footprint, &day->exchange);
}

static bool has_heard_all(const struct plan *plan)
{
    json_auto_t *status = plants_status(PLANT);
    return figure_in(status, "feeds.market.recovery.pending") == 0 &&
           figure_in(status, "feeds.market.held") == 0 &&
           figure_in(status, "feeds.market.stored") + figure_in(status, "feeds.market.missing") >=
               (int64_t)plan_messages(plan, DAYS);
}

static bool has_first_history(enum plant_name plant)
{
    g_autofree char *path = g_strdup_printf("%s/hdb/2026.07.13/bbo", plant_names[plant]);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

/* The first day has to close by itself. */
static void wind_down(struct day *day)
{
    const struct plan *plan = day->plan;
    while (!day->exchange.has_ended)
        clock_sleep_ns(10 * NS_PER_MS);
    double seconds = (double)day->exchange.sending_ns / NS_PER_SECOND;
    double rate = plan_messages(plan, DAYS) / seconds;
    say("sent in %.1f s, restarts included: %.0f messages a second, or %.1f times the market's "
        "speed",
        seconds, rate, rate / (plan->bbo + plan->trades));
    await(has_heard_all(plan));
    soak_exchange_close(&day->exchange);
    await(plants_figure(PLANT, "derived.bar.settled") == 1);
    int64_t position = plants_figure(PLANT, "position"), progress = ask_number(PLANT, PROGRESS);
    for (size_t t = 0; t < SOAK_TABLE_COUNT; t++)
        subscriber_finish(&day->subscribers[t], position);
    say("the bars and the subscribers have caught up");
    await(ask_number(REPLICA, PROGRESS) >= progress);
    say("the replica has caught up");
    for (size_t p = 0; p < PLANT_COUNT; p++) {
        await(has_first_history(p));
        plants_command(p, "eod");
        querier_stop(&day->queriers[p]);
        say("the %s has closed both days, and answered %" PRIu64 " queries on the way",
            plant_names[p], day->queriers[p].answers);
    }
    footprint_finish(&day->footprint);
}

/* Where the first that is not one of the plant's begins, or 0. */
static uint64_t replicas_own_gap(const GArray *gaps)
{
    g_autoptr(GArray) replicas = ask_gaps(REPLICA);
    for (guint r = 0, g = 0; r < replicas->len; r++) {
        uint64_t from = g_array_index(replicas, struct messages, r).from;
        while (g < gaps->len && g_array_index(gaps, struct messages, g).from < from)
            g++;
        if (g == gaps->len || g_array_index(gaps, struct messages, g).from != from)
            return from;
    }
    return 0;
}

static void judge_gaps(const struct day *day, const GArray *gaps)
{
    uint64_t missing = 0, excused = 0;
    for (guint g = 0; g < gaps->len; g++) {
        struct messages gap = g_array_index(gaps, struct messages, g);
        missing += gap.to - gap.from + 1;
        if (!faults_explain(&day->faults, gap))
            finding("no fault explains the gap from %" PRIu64 " to %" PRIu64, gap.from, gap.to);
    }
    for (guint e = 0; e < day->faults.excused->len; e++) {
        struct messages stretch = g_array_index(day->faults.excused, struct messages, e);
        excused += stretch.to - stretch.from + 1;
    }
    say("%" PRIu64 " messages are in %u gaps; the faults could have cost %" PRIu64, missing,
        gaps->len, excused);
    /* It asks for the plant's gaps at least every ten seconds. */
    int64_t deadline = clock_steady_ns() + 15 * NS_PER_SECOND;
    uint64_t from;
    while ((from = replicas_own_gap(gaps)) && clock_steady_ns() < deadline)
        clock_sleep_ns(100 * NS_PER_MS);
    if (from)
        finding("the replica has a gap of its own, from %" PRIu64, from);
}

static void judge_rows(struct day *day, const GArray *gaps)
{
    static const char *const holders[PLANT_COUNT] = {"the history", "the replica"};
    struct digest record[SOAK_TABLE_COUNT], held;
    digest_record(record, day->plan, gaps);
    for (size_t t = 0; t < SOAK_TABLE_COUNT; t++) {
        /* A subscriber gets late rows as they come. */
        digest_compare(&record[t], &day->subscribers[t].digest, false, "the subscriber", t);
        digest_clear(&day->subscribers[t].digest);
        for (size_t p = 0; p < PLANT_COUNT; p++) {
            ask_digest(p, t, &held);
            digest_compare(&record[t], &held, true, holders[p], t);
            digest_clear(&held);
        }
        say("compared %" PRIu64 " rows of %s", record[t].rows, soak_layouts[t]->name);
        digest_clear(&record[t]);
    }
}

void day_run(const struct plan *plan)
{
    g_autofree struct day *day = g_new0(struct day, 1);
    day->plan = plan;
    begin(day);
    faults_strike(&day->faults, &day->exchange);
    wind_down(day);
    g_autoptr(GArray) gaps = ask_gaps(PLANT);
    judge_gaps(day, gaps);
    judge_rows(day, gaps);
    for (size_t p = PLANT_COUNT; p-- > 0;) {
        await(plants_figure(p, "healthy") == 1);
        plants_command(p, "verify");
        plants_stop(p, SIGTERM);
        plants_read_log(p);
    }
    g_array_unref(day->faults.excused);
}
