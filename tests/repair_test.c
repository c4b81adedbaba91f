/* Filling gaps from another site's capture, and telling a capture's channels apart. */
#include "tests/support/plant.h"
#include "tests/support/tapes.h"

#define GAPS "select sym, fromSeq, toSeq from gaps"
#define FILES "find db -type f -not -path 'db/run/*' | sort | xargs cksum"

/* The numbers from `first` to `last`, ten a packet, but for those from `hole` to `hole_end`. */
static void write_site(const char *path, uint16_t port, int first, int last, int hole, int hole_end)
{
    struct pcap_writer pcap = pcap_begin(path, (struct pcap_style){0});
    for (int seq = first; seq <= last; seq += 10) {
        struct bytes payload = numbered_quotes(1, seq, 10, TEN_O_CLOCK);
        if (seq < hole || seq > hole_end)
            pcap_add_frame(&pcap, udp_frame(&payload, port));
    }
    pcap_end(&pcap);
}

static void repair_from_the_second_site(void)
{
    write_site("second.pcap", 30002, 11, 90, 41, 50);
    char *preview = run_ok("tickctl load --db db --preview second.pcap");
    assert_contains(preview, "70 messages = 30 stored + 40 duplicate");
    assert_contains(preview,
                    "  would fill iex, run 1: 31 to 40\n  would fill iex, run 1: 51 to 70\n"
                    "  gaps left: 1. This is a preview");
    assert_string_equal(query_rows(GAPS), "iex,31,70");
    assert_string_equal(query_rows("count select from bbo"), "60");

    char *done = run_ok("tickctl load --db db second.pcap");
    assert_contains(done, "70 messages = 30 stored + 40 duplicate");
    assert_contains(done, "  filled iex, run 1: 31 to 40\n  filled iex, run 1: 51 to 70\n");
    for (int again = 0; again < 2; again++) {
        assert_string_equal(query_rows(GAPS), "iex,41,50");
        assert_string_equal(query_rows("(exec seq from bbo)~(1+til 100) except 41+til 10"), "1");
        assert_contains(run_ok("tickctl load --db db --json second.pcap"), "\"filled\": []");
    }
}

static void a_live_feed_is_repaired_after_a_preview(void **state)
{
    write_site("first.pcap", 30001, 1, 100, 31, 70);
    struct test_plant plant = plant_start("--clock feed --protocol iex --memif feed.sock");
    run_ok("tickctl replay first.pcap --memif feed.sock");
    wait_until(status_number("feeds.iex.stored") == 60);
    repair_from_the_second_site();
    plant_stop(plant);
}

static void so_is_a_closed_date_and_a_preview_changes_no_file(void **state)
{
    write_site("first.pcap", 30001, 1, 100, 31, 70);
    run_ok("tickctl load --db db first.pcap && tickctl eod --db db");
    char *files = run_ok(FILES);
    write_site("whole.pcap", 30003, 1, 110, 0, 0);
    assert_contains(run_ok("tickctl load --db db --preview --tables nbbo whole.pcap whole.pcap"),
                    "110 messages = 0 stored + 110 duplicate");
    assert_string_equal(run_ok(FILES), files);
    repair_from_the_second_site();
    run_ok("tickctl eod --db db && tickctl verify --db db");
    assert_string_equal(run_ok("tickctl query --db db/hdb --format csv 'count bbo'"), "x\n90\n");

    write_file("rows.csv", "time,sym,price\n2026-07-13T14:00,A,1\n");
    assert_contains(run("tickctl load --db db --preview rows.csv").err, "is no capture");
    assert_contains(run("tickctl load --db none --preview whole.pcap").err,
                    "not a tickd directory");
    assert_false(g_file_test("none", G_FILE_TEST_EXISTS));
}

static void an_expired_date_can_be_loaded_again(void **state)
{
    struct pcap_writer pcap = pcap_begin("days.pcap", (struct pcap_style){0});
    pcap_add(&pcap, numbered_quotes(1, 1, 10, TEN_O_CLOCK - 86400 * INT64_C(1000000000)));
    /* One run across the midnight after. */
    for (int seq = 1; seq < 40; seq += 4)
        pcap_add(&pcap, numbered_quotes(2, seq, 4, TEN_O_CLOCK + INT64_C(50399981000000)));
    pcap_end(&pcap);
    run_ok("tickctl load --db db days.pcap && tickctl eod --db db && "
           "tickctl hdb expire --db db --before 2026-07-14 --yes");
    assert_contains(run_ok("tickctl load --db db --preview days.pcap"), "28 stored + 22 duplicate");
    assert_contains(run_ok("tickctl load --db db days.pcap"), "28 stored + 22 duplicate");
    assert_contains(run_ok("tickctl load --db db days.pcap"), "0 stored + 50 duplicate");
    assert_string_equal(query_rows("(count bbo;count gaps)"), "50\n0");
}

static void yesterday_has_not_expired_because_its_disk_is_away(void **state)
{
    run_ok("tickctl gen --pcap day.pcap --seconds 1 --bbo 20 --trades 0 "
           "--date $(date -u -d yesterday +%%F) && tickctl load --db db day.pcap && "
           "tickctl eod --db db && mkdir away && mv db/hdb db/hdb.tickd away");
    assert_contains(run_ok("tickctl load --db db day.pcap"), "0 stored + 20 duplicate");
    run_ok("rm -rf db/hdb.tickd && mv away/* db");
    assert_string_equal(query_rows("count bbo"), "20");
}

static void a_date_of_an_adopted_database_is_not_doubled(void **state)
{
    write_site("day.pcap", 1, 1, 100, 0, 0);
    run_ok("tickctl load --db old day.pcap && tickctl eod --db old && cp -a old/hdb kdb");
    plant_stop(plant_start(" "));
    run_ok("tickctl hdb adopt --db db kdb");
    assert_contains(run("tickctl load --db db day.pcap").err, "has rows of bbo for 2026-07-13");
    assert_string_equal(query_rows("count bbo"), "100");
    assert_contains(run_ok("tickctl load --db db --add day.pcap"), "100 stored");
    assert_contains(run_ok("tickctl load --db db day.pcap"), "100 duplicate");
}

static void lines_in_separate_files_are_merged_by_time(void **state)
{
    write_site("a.pcap", 1, 1, 100, 31, 40);
    write_site("b.pcap", 2, 1, 100, 61, 70);
    assert_contains(run_ok("tickctl load --db db a.pcap b.pcap"), "a.pcap + b.pcap: 18 packets");
    assert_string_equal(query_rows("(count bbo;count gaps)"), "100\n0");
    run_ok("tickctl journal dump --db db | grep -o 'toSeq=[0-9]*' | cut -d= -f2 > ends; "
           "test -s ends && sort -nc ends");
}

static void each_line_that_is_cut_short_is_named(void **state)
{
    write_site("a.pcap", 1, 1, 100, 0, 0);
    write_site("b.pcap", 2, 1, 50, 0, 0);
    struct outcome load = run("truncate -s -10 a.pcap b.pcap; tickctl load --db db a.pcap b.pcap");
    assert_contains(load.err, "a.pcap is cut short after packet 9");
    assert_contains(load.err, "b.pcap is cut short after packet 4");
}

static void a_replica_shows_its_upstreams_gaps_until_they_are_filled(void **state)
{
    write_site("first.pcap", 1, 1, 100, 31, 70);
    write_site("second.pcap", 1, 1, 100, 41, 50);
    write_site("whole.pcap", 1, 1, 100, 0, 0);
    struct test_plant up = plant_start("--db up");
    run_ok("tickctl load --db up first.pcap");
    write_file(
        "db.yaml",
        text_of(SMALL_MEMORY "upstreams: [{name: main, connect: '127.0.0.1:%d'}]\n", up.port));
    struct test_plant replica = plant_start("-c db.yaml");
    wait_until(!strcmp(query_rows(GAPS), "main,31,70"));
    assert_string_equal(query_rows("select time, endTime from gaps"),
                        "2026-07-13T14:00:00.030000000,2026-07-13T14:00:00.071000000");
    run_ok("tickctl load --db up second.pcap");
    wait_until(!strcmp(query_rows(GAPS), "main,41,50"));
    plant_stop(replica);
    run_ok("tickctl load --db up whole.pcap");
    replica = plant_start("-c db.yaml");
    wait_until(!strcmp(query_rows("(count bbo;count gaps)"), "100\n0"));
    plant_stop(replica);
    plant_stop(up);
}

struct line {
    const char *symbol; /* Each channel has its own. */
    uint16_t port;
    int first, last, lost;
    int late_ms; /* How far the channel's times are from those of the first. */
};

static void write_lines(const char *path, bool is_utp, const struct line *lines, size_t count)
{
    struct pcap_writer pcap = pcap_begin(path, (struct pcap_style){0});
    for (int seq = 1; seq <= 20; seq++) {
        for (const struct line *line = lines; line < lines + count; line++) {
            int ms = 10 * seq + line->late_ms;
            struct bytes body = wire_fields("5'%s 2:%d 2:1 2:999 2:1 %s", line->symbol, seq,
                                            is_utp ? "6'R___0" : "2'NA");
            struct bytes message =
                is_utp ? utp_message("QE", "K", ms, body) : cta_message("QQ", 'N', 0, body);
            struct bytes payload = is_utp ? mold_packet("000007527Q", seq, &message, 1)
                                          : cta_block('Q', seq, ms, &message, 1);
            if (seq >= line->first && seq <= line->last && seq != line->lost)
                pcap_add_frame(&pcap, udp_frame(&payload, line->port));
        }
    }
    pcap_end(&pcap);
}

#define COUNTS "select count i by sym from bbo"

static void channels_are_kept_apart_and_their_lines_merged(void **state)
{
    static const struct line lines[] = {{"AA", 1, 1, 20, 5, 0},
                                        {"BB", 2, 1, 20, 7, 0},
                                        {"AA", 3, 1, 20, 6, 0},
                                        {"BB", 4, 1, 20, 7, 0}};
    for (int is_utp = 0; is_utp < 2; is_utp++) {
        write_lines("all.pcap", is_utp, lines, COUNT_OF(lines));
        write_lines("b.pcap", is_utp, &(struct line){"BB", 4, 7, 7, 0, 0}, 1);
        run_ok("rm -rf db");
        struct test_plant plant = is_utp ? plant_start("--clock feed") : (struct test_plant){0};
        assert_contains(run_ok("tickctl load --db db all.pcap"), "39 stored + 37 duplicate");
        assert_string_equal(query_rows(COUNTS), "AA,20\nBB,19");
        assert_string_equal(query_rows(GAPS),
                            text_of("%s-239-255-0-1-2,7,7", is_utp ? "utp" : "cta"));
        assert_contains(run_ok("tickctl load --db db b.pcap all.pcap"), "0 stored + 76 duplicate");
        assert_string_equal(query_rows(COUNTS), "AA,20\nBB,20");
        assert_string_equal(query_rows("count gaps"), "0");
        if (!plant.pid)
            continue;
        assert_contains(run("tickctl replay all.pcap --connect localhost:%d", plant.port).err,
                        "may be another channel");
        plant_stop(plant);
    }
    assert_contains(run("tickctl load --db db --feed utp all.pcap").err, "is another channel");
}

static void a_file_from_elsewhere_finds_its_channel_or_asks(void **state)
{
    write_lines("a.pcap", false, &(struct line){"AA", 1, 1, 20, 15, 0}, 1);
    write_lines("b.pcap", false, &(struct line){"BB", 2, 1, 20, 15, 3}, 1);
    write_lines("far.pcap", false, &(struct line){"BB", 9, 10, 18, 0, 3}, 1);
    write_lines("vague.pcap", false, &(struct line){"CC", 8, 3, 5, 0, 1}, 1);
    run_ok("tickctl load --db db a.pcap b.pcap");
    assert_contains(run_ok("tickctl load --db db --preview far.pcap"),
                    "would fill cta-239-255-0-1-2, run 1: 15 to 15");
    run_ok("tickctl load --db db far.pcap");
    assert_string_equal(query_rows(GAPS), "cta,15,15");
    assert_contains(run("tickctl load --db db vague.pcap").err,
                    "If it is that channel, give --feed");
    run_ok("tickctl load --db db --protocol cta --feed third vague.pcap");
    assert_string_equal(query_rows(COUNTS), "AA,19\nBB,20\nCC,3");
}

/* Every channel opens at the same instant, and the ledger has only each one's ends. */
static void write_long_day(const char *path, uint16_t first_port, int blocks, int channels)
{
    struct pcap_writer pcap = pcap_begin(path, (struct pcap_style){0});
    struct bytes quote = cta_message("QQ", 'N', 0, wire_fields("5'A 2:1 2:1 2:2 2:1 2'NA"));
    for (int seq = 1; seq <= blocks; seq++)
        for (int c = 0; c < channels; c++) {
            struct bytes block = cta_block('Q', seq, seq > 1 ? 3 * seq + c : 0, &quote, 1);
            pcap_add_frame(&pcap, udp_frame(&block, first_port + c));
        }
    pcap_end(&pcap);
}

static void the_journal_settles_what_the_ledger_cannot(void **state)
{
    write_long_day("here.pcap", 10, 900, 2);
    write_long_day("there.pcap", 20, 600, 3);
    assert_contains(run_ok("tickctl load --db db here.pcap there.pcap"),
                    "600 stored + 1,200 duplicate");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_live_feed_is_repaired_after_a_preview),
        scratch_test(so_is_a_closed_date_and_a_preview_changes_no_file),
        scratch_test(an_expired_date_can_be_loaded_again),
        scratch_test(yesterday_has_not_expired_because_its_disk_is_away),
        scratch_test(a_date_of_an_adopted_database_is_not_doubled),
        scratch_test(lines_in_separate_files_are_merged_by_time),
        scratch_test(each_line_that_is_cut_short_is_named),
        scratch_test(a_replica_shows_its_upstreams_gaps_until_they_are_filled),
        scratch_test(channels_are_kept_apart_and_their_lines_merged),
        scratch_test(a_file_from_elsewhere_finds_its_channel_or_asks),
        scratch_test(the_journal_settles_what_the_ledger_cannot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
