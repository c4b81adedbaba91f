/* Answers say when they overlap an open gap, and only then. */
#include "base/clock.h"
#include "tests/support/packets.h"
#include "tests/support/peer.h"
#include "tests/support/plant.h"

#define WARNING "may be incomplete"

static void add_quotes(struct pcap_writer *pcap, uint32_t session, uint64_t first, int64_t at)
{
    pcap->time = at;
    pcap_add(pcap, numbered_quotes(session, first, 10, at - (int64_t)first * NS_PER_MS));
}

/* On Monday the 13th, 11 to 20 are missing between 10:00 and 10:05. The Friday before is whole. */
static void load_a_gap(void)
{
    write_file("sym.q", "bbo:([]time:`timespan$();sym:`$();bid:`float$();bsize:`int$())\n"
                        "trade:([]time:`timestamp$();sym:`$();price:`float$())\n"
                        "note:([]time:`timespan$();sym:`$())\n");
    struct pcap_writer pcap = pcap_begin("day.pcap", (struct pcap_style){0});
    add_quotes(&pcap, 1, 1, TEN_O_CLOCK - 3 * NS_PER_DAY);
    add_quotes(&pcap, 2, 1, TEN_O_CLOCK);
    add_quotes(&pcap, 2, 21, TEN_O_CLOCK + 5 * NS_PER_MINUTE);
    add_quotes(&pcap, 2, 31, TEN_O_CLOCK + NS_PER_HOUR);
    pcap_end(&pcap);
    run("tickctl load --db db --schema sym.q day.pcap");
    assert_string_equal(query_rows("select fromSeq,toSeq from gaps"), "11,20");
}

static const struct {
    bool warns;
    const char *query;
} cases[] = {
    {true, "bbo"},
    {true, "count bbo"},
    {true, "select count i by sym from bbo"},
    {true, "select from bbo where date=2026.07.13,sym=`NONE"},
    {true, "select from bbo where date=max date"},
    {true, "select from bbo where time within 10:02 10:03"},
    {true, "select from bbo where time.minute=10:03"},
    {true, "select from bbo where (time<0D09:00)|time=0D10:01"},
    {true, "select from bbo where bsize=max bsize,time>0D10:30"},
    {true, "select from trade where date=2026.07.13"},
    {true, "select from trade where date in 2026.07.01 2026.07.13"},
    {true, "select from trade where time within 2026.07.13D14:01 2026.07.13D14:02"},
    {true, "aj[`sym`time;([]sym:1#`AAPL;time:0D10:03);select from bbo where date=2026.07.13]"},
    {true, "{count select from bbo where date=x}peach 2026.07.10 2026.07.13"},
    {true, "x:exec bid from bbo"},
    {true, "select from corrected trade where date=2026.07.13"},
    {false, "select from corrected trade where date=2026.07.10"},
    {false, "1+1"},
    {false, "meta bbo"},
    {false, "cols bbo"},
    {false, "select from gaps"},
    {false, "select from note"},
    {false, "select from bbo where date=2026.07.10"},
    {false, "select from bbo where date<>2026.07.13"},
    {false, "select from bbo where date=min date"},
    {false, "select from bbo where date.month=2026.06m"},
    {false, "select max bid by sym from bbo where time>0D10:06"},
    {false, "select from bbo where time within 10:30 11:30"},
    {false, "select from bbo where time<09:59:59.000"},
    {false, "select from bbo where time.minute in 09:30 10:30"},
    {false, "select from bbo where (time<0D09:00)|time>0D10:30"},
    {false, "select from (select time,bid from bbo) where time>0D10:30"},
    {false, "select from trade where date in 2026.07.01 2026.07.14"},
    {false, "select from trade where time>2026.07.13D14:06"},
    {false, "select from trade where time.date=2026.07.14"},
};

static void assert_cases(const char *source)
{
    g_autoptr(GString) script = g_string_new("");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        g_string_append_printf(script, "%s\n", cases[i].query);
    write_file("q", script->str);
    struct outcome outcome = run("tickctl query %s --format csv < q", source);
    if (outcome.status || strstr(outcome.out, WARNING))
        fail_msg("%s", outcome.err);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (cases[i].warns != !!strstr(outcome.err, text_of("line %zu: the answer", i + 1)))
            fail_msg("%s %s", cases[i].query, cases[i].warns ? "is silent" : "warns");
    assert_contains(outcome.err, "1 open gap of 10 messages in feed iex, from "
                                 "2026.07.13D14:00:00.009000000 to 2026.07.13D14:05:00");
}

static void only_a_query_that_a_gap_can_touch_is_warned(void **state)
{
    load_a_gap();
    assert_cases("--db db");
    write_file("tickd.yaml", SMALL_MEMORY "listen: [{port: 0, view: history}]\n");
    struct test_plant plant = plant_start("-c tickd.yaml");
    run_ok("tickctl eod --db db");
    assert_cases(text_of("--connect %d", plant.port));
    plant_stop(plant);
}

static char *head_of(const char *query)
{
    return run_ok("curl -s --noproxy '*' -D - -o body localhost:%d/query -d '%s'",
                  (int)status_number("httpListeners.0"), query);
}

static void http_says_so_clients_can_ask_and_a_repair_ends_it(void **state)
{
    load_a_gap();
    struct test_plant plant = plant_start(" ");
    const char *monday = "select n:count i from bbo where date=2026.07.13";
    assert_contains(head_of(monday), "\r\nTickd-Gaps: 1\r\nWarning: 199 tickd \"the answer");
    assert_string_equal(read_file("body"), "[{\"n\":30}]\n");
    assert_null(strstr(head_of("select from bbo"), "Tickd-Gaps"));

    struct kdb_client *peer = peer_connect(plant.port);
    peer_ask(peer, "%s", monday);
    for (int twice = 0; twice < 2; twice++)
        assert_string_equal(peer_ask(peer, "exec fromSeq,toSeq from .gw.gaps[]"),
                            "`fromSeq`toSeq!(,11;,20)");
    assert_string_equal(peer_ask(peer, "select from note;count .gw.gaps[]"), "0");
    assert_string_equal(peer_ask(peer, ".gw.complete[`bbo;2026.07.10]each 2026.07.12 "
                                       "2026.07.13 0N"),
                        "100b");
    assert_string_equal(peer_ask(peer, ".gw.complete[`bbo;2026.07.13D14:06;0Wp]"), "1b");
    assert_string_equal(peer_ask(peer, ".gw.complete[`note;0Nd;0Nd]"), "1b");
    assert_string_equal(peer_ask(peer, ".gw.complete[`bbo;;2026.07.12]each 2026.07.09+til 3"),
                        "010b");
    assert_contains(peer_ask(peer, ".gw.complete[`bob;0Nd;0Nd]"), "'bob");

    struct pcap_writer pcap = pcap_begin("fill.pcap", (struct pcap_style){0});
    add_quotes(&pcap, 2, 11, TEN_O_CLOCK + NS_PER_MINUTE);
    pcap_end(&pcap);
    run_ok("tickctl load --db db fill.pcap");
    assert_null(strstr(head_of(monday), "Tickd-Gaps"));
    assert_string_equal(peer_ask(peer, ".gw.complete[`bbo;0Nd;0Nd]"), "1b");
    kdb_close(peer);
    plant_stop(plant);
}

static void a_derived_table_has_the_gaps_of_its_sources(void **state)
{
    load_a_gap();
    struct test_plant plant =
        plant_start("--derive 'bars=select max bid by sym,time:10 xbar time.minute from bbo' "
                    "--derive 'notes=select n:count i by sym,time:10 xbar time.minute from note'");
    assert_contains(head_of("select from bars where date=2026.07.13,time=0D10:00"), "Tickd-Gaps");
    assert_null(strstr(head_of("select from bars where date=2026.07.10"), "Tickd-Gaps"));
    assert_null(strstr(head_of("select from notes where date=2026.07.13"), "Tickd-Gaps"));
    plant_stop(plant);
}

static void a_late_start_reaches_back_and_an_unfinished_gap_on_within_the_date(void **state)
{
    struct pcap_writer pcap = pcap_begin("day.pcap", (struct pcap_style){0});
    add_quotes(&pcap, 1, 101, TEN_O_CLOCK);
    add_quotes(&pcap, 1, 111, TEN_O_CLOCK + NS_PER_HOUR);
    pcap_add(&pcap, numbered_quotes(1, 131, 0, TEN_O_CLOCK));
    pcap_end(&pcap);
    run("tickctl load --db db day.pcap");
    assert_string_equal(query_rows("{select from bbo where date=x,time within y;count .gw.gaps[]}"
                                   "[2026.07.13;10:10 10:50]"),
                        "0");
    assert_string_equal(query_rows("select from bbo where time<0D04:00;.gw.gaps[]`reason"),
                        "joined");
    assert_string_equal(query_rows("select from bbo where time>0D15:00;.gw.gaps[]`toSeq"), "130");
    assert_string_equal(query_rows(".gw.complete[`bbo]'[d;d:2026.07.12+til 3]"), "0\n0\n0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(only_a_query_that_a_gap_can_touch_is_warned),
        scratch_test(http_says_so_clients_can_ask_and_a_repair_ends_it),
        scratch_test(a_derived_table_has_the_gaps_of_its_sources),
        scratch_test(a_late_start_reaches_back_and_an_unfinished_gap_on_within_the_date),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
