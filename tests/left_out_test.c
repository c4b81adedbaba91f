/* Loading a capture again adds the rows that a schema or a selection left out, and doubles none. */
#include "tests/support/plant.h"
#include "tests/support/tapes.h"

#define DEEP "feeds/iex-deep/deep10-20170425.pcap.gz"
#define GENERATE "tickctl gen --pcap day.pcap --seconds 2 --bbo 2000 --trades 200 --symbols 5 "

/* As it would be had nothing been left out. */
static void assert_like_whole(const char *load_arguments, const char *query)
{
    run_ok("rm -rf whole; tickctl load --db whole %s", load_arguments);
    assert_string_equal(run_ok("tickctl query --db db --format csv '%s' | sort | cksum", query),
                        run_ok("tickctl query --db whole --format csv '%s' | sort | cksum", query));
}

static void a_table_that_is_added_gets_its_rows(void **state)
{
    run_ok(GENERATE "--protocol iex --lines 2 --date 2026.07.14");
    write_file("sym.q", "trade:([]time:`timespan$();sym:`$();price:`float$())");
    struct outcome first = run("tickctl load --db db --schema sym.q day.pcap");
    assert_contains(first.err, "add it and load the file again");
    run_ok("tickctl eod --db db");

    assert_contains(run_ok("tickctl load --db db --tables bbo --preview day.pcap"),
                    "would add 4,000 rows");
    assert_contains(run("tickctl load --db db --tables bbo - < day.pcap").err,
                    "cannot be read twice");
    assert_contains(run_ok("tickctl load --db db day.pcap day.pcap"), "added 4,000 rows");
    assert_contains(run_ok("tickctl load --db db --json day.pcap"), "\"restoredRows\": 0");
    assert_string_equal(query_rows("(count bbo;count trade)"), "4000\n400");
    assert_like_whole("day.pcap", "select from bbo");
    run_ok("tickctl eod --db db && tickctl verify --db db");
}

static void so_does_an_optional_one_while_the_books_quotes_stay(void **state)
{
    const char *capture = reference_path(DEEP);
    run_ok("tickctl load --db db %s", capture);
    assert_contains(run_ok("tickctl load --db db --tables depth %s", capture), "\nadded ");
    assert_like_whole(text_of("--tables depth %s", capture), "select from depth");
    assert_string_equal(run_ok("tickctl query --db whole --format csv 'count bbo'"),
                        text_of("x\n%s\n", query_rows("count bbo")));
}

static void an_expired_date_comes_back_whole(void **state)
{
    run_ok(GENERATE "--protocol iex --date 2026.07.14");
    run_ok("tickctl load --db db day.pcap && tickctl eod --db db && "
           "tickctl hdb expire --db db --before 2026.07.15 --yes");
    run_ok("tickctl load --db db --ignore bbo day.pcap && tickctl load --db db day.pcap");
    assert_string_equal(query_rows("(count bbo;count trade)"), "4000\n400");
    run_ok("tickctl verify --db db");
}

static void a_live_feeds_list_is_widened(void **state)
{
    run_ok(GENERATE "--date 2026.07.14 && tickctl load --db whole day.pcap && "
                    "tickctl query --db whole --format csv 'select distinct sym from bbo' | "
                    "tail -n +2 > all && head -1 all > one && head -3 all > three");
    struct test_plant plant =
        plant_start("--clock feed --protocol native --memif feed.sock --symbols one");
    run_ok("tickctl replay day.pcap --memif feed.sock --speedup 0");
    wait_until(status_number("feeds.native.received") == 4400);
    assert_null(strstr(run_ok("tickctl load --db db day.pcap"), "added"));
    run_ok("tickctl load --db db --symbols three day.pcap");
    assert_string_equal(query_rows("count select distinct sym from bbo"), "3");
    run_ok("tickctl load --db db --symbols all day.pcap");
    assert_string_equal(query_rows("(count bbo;count trade)"), "4000\n400");
    assert_like_whole("day.pcap", "select time, sym, bid, ask from bbo");
    plant_stop(plant);
}

static void a_row_that_is_stored_under_another_name_is_not_added(void **state)
{
    static const char *const symbols[] = {"IBM", "GE", "ABCDEFGH.WS"};
    struct bytes block[COUNT_OF(symbols)];
    for (size_t s = 0; s < COUNT_OF(symbols); s++)
        block[s] = cta_message(
            "TL", 'N', 1, wire_fields("11'%s 1'0 4' 8:1 4:1 1:0 3'00 8:0 8:0 9'1", symbols[s]));
    struct pcap_writer pcap = pcap_begin("cts.pcap", (struct pcap_style){0});
    pcap_add(&pcap, cta_block('T', 1, 0, block, COUNT_OF(block)));
    pcap_end(&pcap);
    write_file("list", "IBM\n");
    write_file("map", "IBM,I\n");
    run_ok("tickctl load --db db --symbols list --symbol-map map cts.pcap");

    assert_contains(run("tickctl load --db db cts.pcap").err, "3 rows are not stored");
    assert_string_equal(query_rows("exec sym from trade"), "I");
    assert_contains(run_ok("tickctl load --db db --symbol-map map cts.pcap"), "added 2 rows");
    assert_string_equal(query_rows("asc exec sym from trade"), "ABCDEFGH.WS\nGE\nI");
}

static void nor_are_the_versions_that_it_replaced(void **state)
{
    write_file("sym.q", "bbo:`sym xkey ([]time:`timespan$();sym:`$();bsize:`int$())");
    write_file("map", "AAPL,A\n");
    struct pcap_writer pcap = pcap_begin("day.pcap", (struct pcap_style){0});
    pcap_add(&pcap, numbered_quotes(1, 1, 3, TEN_O_CLOCK));
    pcap_end(&pcap);
    run_ok("tickctl load --db db --schema sym.q --tables status --symbol-map map day.pcap && "
           "tickctl load --db db day.pcap");
    assert_string_equal(query_rows("select sym, bsize from bbo"), "A,3");
}

static void of_rows_that_look_alike_the_stored_one_is_not_added(void **state)
{
    const struct bytes block[] = {
        cta_message("TT", 'N', 1, wire_fields("5'IBM 1' 1' 2:100 2:1 3'")),
        cta_message("TL", 'N', 2, wire_fields("11'IBM 1'0 4' 8:1 4:2 1:0 3'00 8:0 8:0 9'1")),
    };
    struct pcap_writer pcap = pcap_begin("cts.pcap", (struct pcap_style){0});
    pcap_add(&pcap, cta_block('T', 1, 0, block, COUNT_OF(block)));
    pcap_end(&pcap);
    run_ok("tickctl load --db db --ignore TT cts.pcap");
    struct outcome again = run("tickctl load --db db cts.pcap");
    assert_string_equal(query_rows("exec tradeId from trade"), "2");
    assert_contains(again.err, "1 rows are not stored");
}

static void an_adopted_databases_rows_are_not_repeated(void **state)
{
    run_ok(GENERATE "--protocol iex --date 2026.07.14");
    write_file("sym.q", "trade:([]time:`timespan$();sym:`$();price:`float$())");
    write_file("theirs", "date,time,sym,bid\n2026-07-14,12:00,IBM,1\n");
    run_ok("tickctl load --db db --schema sym.q day.pcap && tickctl eod --db db && "
           "tickctl load --db kdb --table bbo theirs && tickctl eod --db kdb && "
           "tickctl hdb adopt --db db kdb/hdb");
    struct outcome again = run("tickctl load --db db --tables bbo day.pcap");
    assert_string_equal(query_rows("count bbo"), "1");
    assert_contains(again.err, "give --add");
    assert_contains(run_ok("tickctl load --db db --add day.pcap"), "added 4,000 rows");
}

/* Bids of DEEP, 2 ms apart and lower the further they are from the best. */
static void add_bids(struct pcap_writer *pcap, int first_seq, int last_seq, int best)
{
    for (int seq = first_seq; seq <= last_seq; seq++) {
        struct bytes bid = {0};
        put_bytes(&bid, "8\1", 2);
        put_little(&bid, TEN_O_CLOCK + seq, 8);
        put_bytes(&bid, "IBM     ", 8);
        put_little(&bid, 100, 4);
        put_little(&bid, 1000000 - 100 * abs(seq - best), 8);
        struct bytes packet = iex_packet(1, seq, &bid, 1);
        store_u16(packet.data + 2, 0x8004);
        pcap_add(pcap, packet);
        pcap->time += 2000000;
    }
}

/* Only the first changes the quote. */
static void write_bids(const char *path, int first_seq, int last_seq)
{
    struct pcap_writer pcap = pcap_begin(path, (struct pcap_style){0});
    add_bids(&pcap, first_seq, last_seq, 0);
    pcap_end(&pcap);
}

static void a_book_in_doubt_adds_no_quote_among_sound_ones(void **state)
{
    write_bids("day.pcap", 1, 3);
    write_bids("joined_late.pcap", 2, 3);
    run_ok("tickctl load --db db day.pcap");
    assert_contains(run("tickctl load --db db --tables depth joined_late.pcap").err,
                    "1 rows are not stored");
    assert_string_equal(query_rows("exec seq from bbo"), "1");
    assert_string_equal(query_rows("exec seq from depth"), "2\n3");
}

static void nor_where_the_table_cannot_mark_it(void **state)
{
    write_file("sym.q", "quote:([]time:`timespan$();sym:`$();bid:`float$())");
    write_bids("early.pcap", 1, 1);
    write_bids("later.pcap", 2, 3);
    run_ok("tickctl load --db db --schema sym.q --tables depth early.pcap later.pcap");
    run_ok("tickctl load --db db later.pcap");
    assert_string_equal(query_rows("exec bid from quote"), "99.99");
}

static void nor_does_a_book_that_is_mended_repeat_a_quote(void **state)
{
    struct pcap_writer pcap = pcap_begin("day.pcap", (struct pcap_style){0});
    add_bids(&pcap, 1, 5100, 2);
    pcap_end(&pcap);
    run_ok("tickctl load --db db --tables depth day.pcap");
    pcap = pcap_begin("late.pcap", (struct pcap_style){0});
    add_bids(&pcap, 1, 1, 2);
    add_bids(&pcap, 3, 5000, 2);
    add_bids(&pcap, 2, 2, 2); /* Later than a load waits. */
    add_bids(&pcap, 5001, 5100, 2);
    pcap_end(&pcap);
    run_ok("tickctl load --db db late.pcap");
    assert_string_equal(query_rows("exec seq from bbo"), "1\n2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_table_that_is_added_gets_its_rows),
        scratch_test(so_does_an_optional_one_while_the_books_quotes_stay),
        scratch_test(an_expired_date_comes_back_whole),
        scratch_test(a_live_feeds_list_is_widened),
        scratch_test(a_row_that_is_stored_under_another_name_is_not_added),
        scratch_test(nor_are_the_versions_that_it_replaced),
        scratch_test(of_rows_that_look_alike_the_stored_one_is_not_added),
        scratch_test(an_adopted_databases_rows_are_not_repeated),
        scratch_test(a_book_in_doubt_adds_no_quote_among_sound_ones),
        scratch_test(nor_where_the_table_cannot_mark_it),
        scratch_test(nor_does_a_book_that_is_mended_repeat_a_quote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
