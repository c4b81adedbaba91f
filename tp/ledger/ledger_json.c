/* tp/ledger/ledger_json.c - a ledger as a checkpoint: for each feed, arrays of arrays of numbers.
 */
#include "tp/ledger/ledger.h"

static json_t *save_tally(const struct tally *tally)
{
    json_t *counts = json_array();
    for (size_t c = 0; c < COUNT_KINDS; c++)
        json_array_append_new(counts, json_integer(tally->counts[c]));
    return counts;
}

static void load_tally(struct tally *tally, const json_t *counts)
{
    for (size_t c = 0; c < COUNT_KINDS; c++)
        tally->counts[c] = json_integer_value(json_array_get(counts, c));
}

static json_t *save_feed(const struct feed_ledger *feed)
{
    json_t *runs = json_array(), *ranges = json_array(), *days = json_array();
    for (const struct run *r = feed->runs; r < feed->runs + feed->run_count; r++)
        json_array_append_new(runs, json_pack("[iIIIIIII]", r->number, load_i64(r->session),
                                              load_i64(r->session + 8), r->highest, r->time_min,
                                              r->time_max, r->mark[0], r->mark[1]));
    for (size_t index = 0; index < feed->range_count; index++) {
        const struct range *r = ledger_range_at(feed, index);
        json_array_append_new(ranges, json_pack("[iiIIIII]", r->run, r->state, r->from, r->to,
                                                r->first_time, r->time_min, r->time_max));
    }
    for (const struct ledger_day *d = feed->days; d < feed->days + feed->day_count; d++)
        json_array_append_new(days,
                              json_pack("[iIo]", d->date, d->time_max, save_tally(&d->tally)));
    json_t *claims = json_array();
    for (const struct claim *c = feed->claims; c < feed->claims + feed->claim_count; c++)
        json_array_append_new(claims, json_pack("[IIII]", load_i64(c->session),
                                                load_i64(c->session + 8), c->highest, c->time));
    json_t *tables = json_array();
    for (size_t w = 0; w < COUNT_OF(feed->tables); w++)
        json_array_append_new(tables, json_integer(feed->tables[w]));
    return json_pack("{so sb si so so so so so}", "tables", tables, "heard", (int)feed->heard,
                     "liveDate", (int)feed->live_date, "total", save_tally(&feed->total), "runs",
                     runs, "ranges", ranges, "days", days, "claims", claims);
}

json_t *ledger_save(const struct ledger *ledger)
{
    json_t *feeds = json_array();
    for (size_t f = 0; f < ledger->feed_count; f++)
        json_array_append_new(feeds, save_feed(&ledger->feeds[f]));
    return feeds;
}

static int64_t number(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

static bool load_feed(struct feed_ledger *feed, const json_t *saved)
{
    const json_t *runs = json_object_get(saved, "runs"), *days = json_object_get(saved, "days");
    const json_t *ranges = json_object_get(saved, "ranges"),
                 *claims = json_object_get(saved, "claims");
    if (!runs || json_array_size(claims) > LEDGER_CLAIMS_MAX ||
        json_array_size(runs) > LEDGER_RUNS_MAX || json_array_size(ranges) > LEDGER_RANGES_MAX ||
        json_array_size(days) > LEDGER_DAYS_MAX)
        return false;
    feed->heard = json_is_true(json_object_get(saved, "heard"));
    feed->live_date = json_integer_value(json_object_get(saved, "liveDate"));
    for (size_t w = 0; w < COUNT_OF(feed->tables); w++)
        feed->tables[w] = number(json_object_get(saved, "tables"), w);
    load_tally(&feed->total, json_object_get(saved, "total"));
    for (const json_t *r; (r = json_array_get(runs, feed->run_count));) {
        struct run *run = &feed->runs[feed->run_count++];
        *run = (struct run){number(r, 0), {0},          number(r, 3),
                            number(r, 4), number(r, 5), {number(r, 6), number(r, 7)}};
        store_i64(run->session, number(r, 1));
        store_i64(run->session + 8, number(r, 2));
    }
    for (const json_t *r; (r = json_array_get(ranges, feed->range_count));) {
        if ((uint64_t)number(r, 1) >= RANGE_STATES)
            return false;
        feed->ranges[feed->range_count++] = (struct range){
            number(r, 0), number(r, 1), number(r, 2), number(r, 3),
            number(r, 4), number(r, 5), number(r, 6),
        };
    }
    for (const json_t *c; (c = json_array_get(claims, feed->claim_count));) {
        struct claim *claim = &feed->claims[feed->claim_count++];
        *claim = (struct claim){{0}, number(c, 2), number(c, 3)};
        store_i64(claim->session, number(c, 0));
        store_i64(claim->session + 8, number(c, 1));
    }
    for (const json_t *d; (d = json_array_get(days, feed->day_count)); feed->day_count++) {
        struct ledger_day *day = &feed->days[feed->day_count];
        *day = (struct ledger_day){.date = number(d, 0), .time_max = number(d, 1)};
        load_tally(&day->tally, json_array_get(d, 2));
    }
    return true;
}

bool ledger_load(struct ledger *ledger, const json_t *saved, struct error *err)
{
    for (size_t f = 0; f < json_array_size(saved); f++) {
        if (f == FEEDS_MAX || !load_feed(&ledger->feeds[f], json_array_get(saved, f)))
            return error_set(err, "the ledger of feed %zu is malformed", f);
        ledger->feed_count = f + 1;
    }
    return true;
}

bool ledger_load_text(struct ledger *ledger, const char *text, struct error *err)
{
    if (!text)
        return true;
    json_auto_t *saved = json_loads(text, JSON_ALLOW_NUL, NULL);
    return saved ? ledger_load(ledger, saved, err)
                 : error_set(err, "the manifest's ledger is not JSON");
}
