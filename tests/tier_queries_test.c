/* Through the real programs: no answer depends on the shards, or on which tiers hold the rows. */
#include "store/disk/part_format.h"
#include "tests/support/history.h"
#include "tests/support/plant.h"

#define DAY "--bbo 9000 --trades 600 --symbols 60 --date 2026.07.13"

/* The order of a date's rows changes when it closes, so each of these fixes its own. */
static const char QUERIES[] =
    "s:key desc exec count i by sym from bbo\n"
    "`sym`time xasc select sym,time,bid,asize from bbo where sym in s 0 9 40,bsize>90\n"
    "`sym`time xasc select sym,time,cond,price from trade where time within 09:30:01 09:30:02\n"
    "select time,bid from bbo where sym=s 59\n"
    "select last time,last bid,first ask by sym from bbo\n"
    "select n:count i,bsize wavg bid,dev ask,max asize by ex,time.second from bbo\n"
    "select avg ask-bid by sym,0D00:00:00.7 xbar time from bbo where sym in 2#s\n"
    "select med size,last sums price by sym from trade\n"
    "`sym`time xasc select sym,time from trade where price=(max;price)fby sym\n"
    "select sum bid,sum asize by sym from aj[`sym`time;select sym,time from trade;bbo]\n"
    "select sum bid by ex from aj[`sym`ex`time;select sym,ex,time from trade;bbo]\n";

static void check_answers(const char **first)
{
    assert_string_equal(query_rows("count bbo"), "36000");
    const char *answers = run_ok("tickctl query --db db --format csv <queries.q");
    *first = *first ? *first : answers;
    assert_string_equal(answers, *first);
}

static void answers_are_the_same_for_any_shards_and_tiers(void **state)
{
    write_file("queries.q", QUERIES);
    run_ok("tickctl gen --pcap half.pcap --seconds 2 " DAY);
    run_ok("tickctl gen --pcap whole.pcap --seconds 4 " DAY);
    /* What is done between loading the first half and the rest. */
    static const struct {
        int shards;
        const char *command;
    } plans[] = {{1, NULL}, {5, NULL}, {5, "writedown"}, {1, "eod"}};
    const char *first = NULL;
    for (size_t p = 0; p < COUNT_OF(plans); p++) {
        struct test_plant plant = plant_start("--shards %d", plans[p].shards);
        if (plans[p].command)
            run_ok("tickctl load --db db half.pcap && tickctl %s --db db", plans[p].command);
        run_ok("tickctl load --db db whole.pcap");
        check_answers(&first);
        run_ok("tickctl writedown --db db");
        check_answers(&first);
        run_ok("tickctl eod --db db");
        check_answers(&first);
        plant_stop(plant);
        run_ok("rm -r db");
    }
}

static void damage_column(const char *path, const char *name)
{
    const struct part_header *header = (const void *)read_file(path);
    const struct part_column *column = (const void *)(header + 1);
    while (strcmp(column->name, name) != 0)
        column++;
    damage_file(path, column->values.offset + column->values.size - 1);
}

static void a_flipped_bit_in_a_part_fails_the_queries_that_read_its_column(void **state)
{
    run_ok("tickctl gen --pcap day.pcap --seconds 1 " DAY " && tickctl load --db db day.pcap");
    const char *path = "db/parts/2026.07.13-000000.part",
               *asks = query_rows("exec sum ask from bbo");
    const struct part_header *header = (const void *)read_file(path);
    assert_string_equal(header->table, "bbo");
    damage_column(path, "bid");
    assert_contains(run_ok("! tickctl query --db db 'exec sum bid from bbo' 2>&1"),
                    "is damaged (bid)");
    assert_string_equal(query_rows("exec sum ask from bbo"), asks);
    assert_contains(run_ok("! tickctl export --db db --format csv --out out 2>&1"),
                    "is damaged (bid)");
    damage_file(path, header->places.offset + 100);
    assert_contains(run_ok("! tickctl query --db db 'select ask from bbo' 2>&1"),
                    "its order of rows");
}

/* The ends of many dates are read once each has been closed again, and late rows from a copy. */
static void damage_is_found_in_the_ends_of_dates_and_in_late_rows(void **state)
{
    write_file("sym.q", "t:([]time:`timestamp$();sym:`symbol$();n:`long$())\n");
    write_file("a.csv", "time,sym,n\n2024-01-02T10:00:00,a,1\n2024-01-03T10:00:00,a,2\n");
    write_file("late.csv", "time,sym,n\n2024-01-02T09:00:00,b,3\n");
    run_ok("tickctl load --db db --schema sym.q a.csv && tickctl eod --db db --date 2024.01.02");
    damage_column(g_strchomp(run_ok("ls db/parts/2024.01.03-*")), "n");
    assert_contains(run_ok("! tickctl query --db db 'select last n by sym from t' 2>&1"),
                    "is damaged (n)");
    run_ok("tickctl load --db db late.csv");
    damage_column(g_strchomp(run_ok("ls db/parts/2024.01.02-*")), "n");
    assert_contains(run_ok("! tickctl query --db db 'exec n from t where date=2024.01.02' 2>&1"),
                    "is damaged (n)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(answers_are_the_same_for_any_shards_and_tiers),
        scratch_test(a_flipped_bit_in_a_part_fails_the_queries_that_read_its_column),
        scratch_test(damage_is_found_in_the_ends_of_dates_and_in_late_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
