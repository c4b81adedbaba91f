#include <math.h>

#include "base/clock.h"
#include "dataplane/send/market_record.h"
#include "store/calendar.h"
#include "tests/support/support.h"

#define FRIDAY date_from_civil((struct civil_date){2026, 7, 10})

static struct market *market_of(struct market_options options)
{
    struct market *market;
    assert_ok(market = market_new(&options, err));
    return market;
}

static void rows_come_evenly_in_time_order_and_skip_the_weekend(void **state)
{
    const uint64_t seconds = MARKET_SESSION_SECONDS + 10;
    struct market *market = market_of((struct market_options){7, 3, seconds, 51, 1, FRIDAY});
    uint64_t counts[MARKET_TABLE_COUNT] = {0};
    struct market_row row;
    for (int64_t before = 0; market_next(market, &row); before = row.offset_ns) {
        assert_in_range(row.offset_ns - before, 0, NS_PER_SECOND / 7 + 1);
        const int64_t session = MARKET_SESSION_SECONDS * NS_PER_SECOND;
        assert_int_equal(row.date, FRIDAY + (row.offset_ns >= session ? 3 : 0));
        assert_int_equal(row.bbo.time, 34200 * NS_PER_SECOND + row.offset_ns % session);
        if (row.table == MARKET_BBO)
            assert_true(row.bbo.bid > 0 && row.bbo.bid < row.bbo.ask && row.bbo.ask < 1000);
        else
            assert_true(row.trade.price > 0 && row.trade.size > 0);
        counts[row.table]++;
    }
    assert_int_equal(counts[MARKET_BBO], 7 * seconds);
    assert_int_equal(counts[MARKET_TRADE], 3 * seconds);
    market_free(market);
}

static int compare_falling(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

static void symbols_are_distinct_and_the_nth_comes_an_nth_as_often(void **state)
{
    enum { SYMBOLS = 1000 };
    struct market *market = market_of((struct market_options){500000, 0, 1, SYMBOLS, 2, FRIDAY});
    GHashTable *slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int counts[SYMBOLS] = {0};
    for (struct market_row row; market_next(market, &row);) {
        int *count = g_hash_table_lookup(slots, row.bbo.sym);
        if (!count) {
            count = &counts[g_hash_table_size(slots)];
            g_hash_table_insert(slots, g_strdup(row.bbo.sym), count);
        }
        ++*count;
    }
    assert_int_equal(g_hash_table_size(slots), SYMBOLS);
    qsort(counts, SYMBOLS, sizeof *counts, compare_falling);
    for (int n = 1; n <= 512; n *= 2)
        assert_true(fabs(counts[n - 1] * n * 7.485 / 500000 - 1) < 0.1);
    g_hash_table_destroy(slots);
    market_free(market);
}

static char *recorded(uint64_t seed, const char *table)
{
    struct market *market = market_of((struct market_options){3000, 500, 2, 60, seed, FRIDAY});
    struct market_record *record;
    assert_ok(record = market_record_open("sent", err));
    for (struct market_row row; market_next(market, &row);)
        assert_ok(market_record_add(record, &row, err));
    assert_ok(market_record_close(record, err));
    market_free(market);
    return read_file(text_of("sent/%s.csv", table));
}

static void the_record_follows_the_seed_and_has_every_column_filled(void **state)
{
    assert_string_equal(recorded(1, "bbo"), recorded(1, "bbo"));
    assert_true(strcmp(recorded(1, "trade"), recorded(2, "trade")) != 0);
    const char *shape = "awk -F, '/,,|,$/ {empty++} END {print NR, NF, empty + 0}'";
    assert_string_equal(run_ok("%s sent/bbo.csv", shape), "6001 23 0\n");
    assert_string_equal(run_ok("%s sent/trade.csv", shape), "1001 15 0\n");
    assert_contains(read_file("sent/bbo.csv"), "securityStatusIndicator\n0D09:30:00.000000000,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_evenly_in_time_order_and_skip_the_weekend),
        cmocka_unit_test(symbols_are_distinct_and_the_nth_comes_an_nth_as_often),
        scratch_test(the_record_follows_the_seed_and_has_every_column_filled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
