/* Writedown, end of day, late data and the care of files, with the real programs. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/disk/manifest.h"
#include "tests/support/plant.h"

#define SMALLEST_POOL "memory: {ring: 16M, rdb: 28M, hugepages: off}\n"
#define FEED "--protocol native --memif feed.sock --clock feed"
#define SEND "tickctl gen --memif feed.sock --trades 0 "
#define CAPTURE "tickctl gen --bbo 50 --trades 5 --date 2026.07.13 "
#define ALL_ROWS "select date,time,sym,seq,bid from bbo"

static struct test_plant start_with(const char *config, const char *arguments)
{
    write_file("tickd.yaml", config);
    return plant_start("-c tickd.yaml %s", arguments);
}

static void assert_fails_with(const char *command, const char *message)
{
    struct outcome outcome = run("%s", command);
    assert_int_equal(outcome.status, 1);
    assert_contains(text_of("%s%s", outcome.out, outcome.err), message);
}

static bool exists(const char *path)
{
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static struct manifest *current_manifest(void)
{
    struct manifest *manifest;
    assert_ok(manifest = manifest_read("db", err));
    return manifest;
}

static void a_day_five_times_the_pool_with_one_busy_symbol_is_stored_and_closed(void **state)
{
    struct test_plant plant = start_with(SMALLEST_POOL, FEED);
    run_ok(SEND "--date 2026.07.13 --symbols 2 --bbo 64 --seconds 24400 --speedup 0");
    wait_until(status_number("storage.closedDates") == 1);
    assert_string_equal(query_rows("select count i by date from bbo"),
                        "2026-07-13,1497600\n2026-07-14,64000");
    assert_string_equal(
        query_rows("0.6 < (max exec n from select n:count i by sym from bbo)%%1561600"), "1");
    assert_contains(run_ok("tickctl verify --db db"), "1,497,600 received = 1,497,600 stored");
    plant_stop(plant);
}

static void one_window_reads_the_same_through_a_hundred_writedowns_and_a_roll(void **state)
{
    const char *window = "select count i, sum seq, first bid, last ask by sym from bbo "
                         "where date=2026.07.13, time<0D09:35";
    struct test_plant plant =
        start_with(SMALL_MEMORY "shards: 3\nstorage: {writedown_rows: 300}", FEED);
    GPid sender =
        process_start("gen.log", SEND "--date 2026.07.13 --bbo 2 --seconds 24000 --speedup 8000");
    wait_until(status_number("feeds.0.stored") > 600);
    const char *first = query_rows("%s", window);
    assert_contains(first, "AAPL");
    bool is_closed = false;
    for (int i = 0; i < 10000 && !is_closed; i++) {
        is_closed = exists("db/hdb/2026.07.13") && status_number("storage.closedDates") == 1;
        assert_string_equal(
            strchr(run_ok("tickctl query --connect %d --format csv '%s'", plant.port, window),
                   '\n'),
            text_of("\n%s\n", first));
    }
    g_autoptr(held_manifest) manifest = current_manifest();
    assert_true(is_closed && manifest->next_serial > 100);
    assert_int_equal(process_stop(sender, 0), 0);
    wait_until(status_number("storage.parts") < 12); /* The small ones are joined. */
    plant_stop(plant);
}

static void basic_mode_keeps_what_its_pool_cannot_hold_in_the_journal(void **state)
{
    struct test_plant plant = start_with(SMALLEST_POOL "mode: basic", FEED);
    run_ok(SEND "--date 2026.07.13 --bbo 100000 --seconds 5 --speedup 0");
    assert_fails_with("tickctl query --db db 'count bbo'", "MB behind the journal");
    assert_fails_with("tickctl status --db db", "its pool is full");
    assert_fails_with("tickctl writedown --db db", "basic mode");
    assert_int_equal(status_number("storage.parts"), 0);
    plant_kill(plant);
    plant = plant_start("-c tickd.yaml " FEED);
    assert_contains(run_ok("tickctl eod --db db"), "closed 2026-07-13: 500,000 rows");
    assert_string_equal(query_rows("count distinct exec seq from bbo"), "500000");
    wait_until(status_number("healthy") == 1);
    plant_stop(plant);
    assert_fails_with("tickd -c tickd.yaml --shards 2", "basic mode has one shard");
}

static void a_load_of_several_poolfuls_is_whole_when_it_returns(void **state)
{
    const char *count = "count distinct exec seq from bbo where date=2026.07.13";
    run_ok("tickctl gen --pcap day.pcap --trades 0 --date 2026.07.13 --bbo 200000 --seconds 5");
    struct test_plant plant = start_with(SMALLEST_POOL, "");
    assert_contains(run_ok("tickctl load --db db day.pcap"), "1,000,000 rows");
    assert_string_equal(query_rows("%s", count), "1000000");
    assert_true(status_number("storage.parts") > 0);
    plant_stop(plant);

    run_ok("rm -r db");
    plant = start_with(SMALLEST_POOL "mode: basic", "");
    assert_fails_with("tickctl load --db db day.pcap", "behind the journal");
    run_ok("tickctl eod --db db && tickctl load --db db day.pcap");
    assert_string_equal(query_rows("%s", count), "1000000");
    plant_stop(plant);
}

static void a_plant_that_has_lost_every_manifest_is_not_taken_for_a_new_one(void **state)
{
    run_ok(CAPTURE "--seconds 2 --pcap day.pcap && tickctl load --db db day.pcap && "
                   "tickctl eod --db db && rm -r db/manifest db/.stored db/parts");
    static const char *const commands[] = {"tickctl query --db db 'count bbo'",
                                           "tickctl load --db db day.pcap", "tickctl eod --db db"};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_fails_with(commands[i], "nothing says which rows were merged");
    run_ok("mv db lost && mkdir db && mv lost/hdb lost/hdb.tickd db");
    run_ok(CAPTURE
           "--seconds 1 --date 2026.07.14 --pcap next.pcap && "
           "tickctl load --db db next.pcap && tickctl eod --db db && tickctl verify --db db");
    assert_string_equal(query_rows("select count i by date from bbo"),
                        "2026-07-13,100\n2026-07-14,50");
}

static void hundreds_of_dates_close_although_one_of_them_cannot(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();n:`long$())");
    run_ok("(echo date,time,sym,n; for m in 01 02 03 04 05 06; do for d in $(seq 1 25); do "
           "echo 2026-$m-$d,09:30,S$m$d,$d; done; done) >t.csv && "
           "tickctl load --db db --schema sym.q t.csv && mkdir -p db/hdb elsewhere");
    const char *rows = query_rows("select from t");
    run_ok("ln -s ../../elsewhere db/hdb/2026.06.20");
    assert_fails_with("tickctl eod --db db", "cannot close 2026.06.20");
    assert_int_equal(status_number("storage.closedDates"), 149);
    assert_string_equal(query_rows("select from t"), rows);
    run_ok("rm db/hdb/2026.06.20 && tickctl eod --db db && tickctl verify --db db");
    assert_string_equal(query_rows("select from t"), rows);
    g_autoptr(held_manifest) manifest = current_manifest();
    assert_true(manifest->parts->len == 0 && manifest->history_version < 30);
}

static void a_column_added_at_noon_is_null_before_and_a_change_of_type_is_refused(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();a:`long$())");
    write_file("1.csv", "time,sym,a\n09:00:00,B,1\n");
    write_file("2.csv", "time,sym,a,b\n10:00:00,A,2,x\n");
    write_file("3.csv", "time,sym,a,b,c\n11:00:00,A,3,y,0.5\n");
    struct test_plant plant = plant_start("--schema sym.q");
    run_ok("tickctl load --db db --table t --date 2026.07.10 1.csv && tickctl eod --db db");
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();b:`$();a:`long$())\n"
                        "u:([]time:`timespan$();sym:`$())");
    run_ok("tickctl reload --db db && tickctl load --db db --table t --date 2026.07.13 2.csv");
    assert_string_equal(query_rows("count u"), "0");
    plant_kill(plant);

    write_file("new.q", "t:([]time:`timespan$();sym:`$();c:`float$())");
    run_ok("tickctl reload --db db --schema new.q");
    plant = plant_start("--schema sym.q");
    run_ok("tickctl load --db db --table t --date 2026.07.13 3.csv");
    const char *rows = "2026-07-10,0D09:00:00.000000000,B,1,,\n"
                       "2026-07-13,0D10:00:00.000000000,A,2,x,\n"
                       "2026-07-13,0D11:00:00.000000000,A,3,y,0.5";
    assert_string_equal(query_rows("select from t"), rows);
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();a:`float$())");
    assert_fails_with("tickctl reload --db db", "float");
    run_ok("tickctl eod --db db");
    assert_string_equal(query_rows("select from t"), rows);
    plant_stop(plant);
}

static void journalled_rows_replay_under_a_later_schema(void **state)
{
    run_ok(CAPTURE "--seconds 2 --pcap day.pcap");
    struct test_plant plant = plant_start("--shards 2");
    run_ok("tickctl load --db db day.pcap");
    const char *before = query_rows(ALL_ROWS);
    write_file("new.q", "bbo:([]time:`timespan$();sym:`$();score:`int$())");
    run_ok("tickctl reload --db db --schema new.q");
    plant_kill(plant);
    for (int tier = 0; tier < 3; tier++) {
        assert_string_equal(
            query_rows("(last cols bbo; count select from bbo where null score)~(`score;100)"),
            "1");
        assert_true(tier == 2 || strcmp(query_rows(ALL_ROWS), before) == 0);
        run_ok("tickctl %s --db db", tier ? "eod" : "writedown");
    }
}

static void late_rows_are_visible_at_once_in_order_and_only_once(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();n:`long$())");
    write_file("day.csv", "time,sym,n\n09:00:00,B,1\n09:02:00,A,3\n09:04:00,B,5\n");
    write_file("late.csv", "time,sym,n\n09:03:00,A,4\n09:01:00,B,2\n");
    write_file("later.csv", "time,sym,n\n08:00:00,B,0\n");
    const char *load = "tickctl load --db db --table t --date 2026.07.13";
    struct test_plant plant = start_with(SMALL_MEMORY "schema: sym.q", "");
    run_ok("%s day.csv && %s late.csv && %s late.csv", load, load, load);
    assert_string_equal(query_rows("exec n from t"), "1\n2\n3\n4\n5");
    run_ok("tickctl eod --db db --date 2026.07.13 && %s later.csv late.csv", load);
    assert_string_equal(query_rows("exec n from t"), "3\n4\n0\n1\n2\n5");
    assert_int_equal(status_number("storage.partRows"), 1);
    plant_stop(plant);

    plant = start_with(SMALL_MEMORY "storage: {merge_late_after: 10ms}", "");
    wait_until(status_number("storage.parts") == 0);
    assert_string_equal(query_rows("exec n from t"), "3\n4\n0\n1\n2\n5");
    plant_stop(plant);
}

static void a_repaired_gap_gives_the_order_of_the_whole_capture(void **state)
{
    run_ok(CAPTURE "--seconds 30 --pcap whole.pcap && tickctl load --db whole whole.pcap");
    /* Cuts out packets 20 to 39. A record is a 16-byte header, with its length at byte 8. */
    size_t size, at = 24;
    g_autofree char *bytes = NULL;
    assert_true(g_file_get_contents("whole.pcap", &bytes, &size, NULL));
    g_autoptr(GString) holed = g_string_new_len(bytes, at);
    for (size_t packet = 0, length; at < size; at += length, packet++)
        if (length = 16 + load_u32(bytes + at + 8), packet / 20 != 1)
            g_string_append_len(holed, bytes + at, length);
    assert_true(g_file_set_contents("holed.pcap", holed->str, holed->len, NULL));
    run_ok("tickctl load --db db holed.pcap");
    assert_contains(run_ok("tickctl verify --db db"), "gap in native");
    run_ok("tickctl load --db db whole.pcap && tickctl load --db db whole.pcap");
    assert_string_equal(run_ok("tickctl query --db db --format csv '" ALL_ROWS "'"),
                        run_ok("tickctl query --db whole --format csv '" ALL_ROWS "'"));
    assert_string_equal(query_rows("count gaps"), "0");
}

static void each_date_rolls_once_over_both_clock_changes_and_a_step_back(void **state)
{
    struct test_plant plant = start_with(
        SMALL_MEMORY
        "rollover: '17:10'\nstorage: {after_merge: 'ls -d $TICKD_HDB/$TICKD_DATE >> ../rolls'}",
        FEED);
    const char *dates[] = {"2026.03.06", "2026.03.09", "2026.10.30", "2026.11.02"};
    for (size_t i = 0; i < COUNT_OF(dates); i++) {
        run_ok(SEND "--bbo 10 --seconds 1 --speedup 0 --date %s", dates[i]);
        wait_until(status_number("storage.closedDates") == (int64_t)i);
    }
    run_ok(SEND "--bbo 10 --seconds 1 --speedup 0 --date 2026.10.29 && tickctl writedown --db db");
    wait_until(strstr(read_file("rolls"), "10.30"));
    assert_string_equal(run_ok("xargs -n1 basename < rolls"),
                        "2026.03.06\n2026.03.09\n2026.10.30\n");
    assert_string_equal(query_rows("exec n from select n:count i by date from bbo"),
                        "10\n10\n10\n10\n10");
    plant_stop(plant);
}

static void a_loaded_date_stays_open_until_a_roll_even_one_that_was_missed(void **state)
{
    run_ok(CAPTURE "--seconds 1 --pcap day.pcap");
    const char *config = SMALL_MEMORY "storage: {merge_late_after: 0, after_merge: exit 3}";
    struct test_plant plant = start_with(config, "");
    run_ok("tickctl load --db db day.pcap && tickctl writedown --db db && sleep 0.3");
    assert_contains(run_ok("tickctl stop --db db"), "stopped");
    assert_int_equal(process_stop(plant.pid, 0), 0);
    assert_false(exists("db/hdb/2026.07.13"));

    g_autoptr(held_manifest) old = current_manifest();
    g_autoptr(held_manifest) three_days_ago = manifest_next(old);
    three_days_ago->rolled_to -= 3;
    assert_ok(manifest_write(three_days_ago, "db", err));
    plant = start_with(config, "");
    wait_until(strstr(status_string("problems.0"), "2026.07.13 is closed, but the command"));
    assert_string_equal(query_rows("count bbo"), "50");
    plant_stop(plant);
}

static void rolls_go_on_after_a_clock_that_was_far_ahead(void **state)
{
    struct test_plant plant = plant_start("--clock wall");
    run_ok("tickctl writedown --db db");
    plant_stop(plant);
    plant = plant_start(FEED);
    run_ok(SEND "--date 2020.01.06 --bbo 1 --seconds 23500 --speedup 20000");
    wait_until(status_number("storage.closedDates") == 1);
    plant_stop(plant);
}

static void a_lost_manifest_or_part_is_rebuilt_and_damage_is_never_merged(void **state)
{
    run_ok(CAPTURE "--seconds 9 --pcap day.pcap && tickctl load --db db day.pcap");
    const char *rows = query_rows(ALL_ROWS);
    run_ok("rm db/manifest");
    assert_string_equal(query_rows(ALL_ROWS), rows);
    run_ok("tickctl load --db db day.pcap && test -s db/manifest");
    assert_string_equal(query_rows(ALL_ROWS), rows);
    run_ok("printf XXXX | dd of=db/parts/2026.07.13-000000.part bs=1 seek=9000 conv=notrunc");
    assert_fails_with("tickctl verify --db db", "2026.07.13-000000.part is damaged");
    run_ok("cp -a db bare && truncate -s 8192 bare/journal/*4096.journal");
    assert_fails_with("tickctl eod --db bare", "no longer has all of its rows");
    assert_false(exists("bare/hdb/2026.07.13"));
    run_ok("tickctl verify --db db --repair");
    assert_string_equal(query_rows(ALL_ROWS), rows);
    run_ok("rm db/parts/*.part && tickctl eod --db db");
    assert_string_equal(query_rows("`seq xasc " ALL_ROWS), rows);
    run_ok("rm -r db/manifest db/parts");
    plant_stop(plant_start("--clock feed"));
    run_ok("test -s db/manifest && tickctl eod --db db && tickctl verify --db db");
    assert_string_equal(query_rows("`seq xasc " ALL_ROWS), rows);
}

static void end_of_day_with_no_plant_running_writes_as_the_last_config_said(void **state)
{
    plant_stop(
        start_with(SMALL_MEMORY "storage: {gzip: 1, segments: [a, b], split_by_symbol: true}", ""));
    run_ok(
        CAPTURE
        "--seconds 9 --pcap day.pcap && tickctl load --db db day.pcap && "
        "tickctl backup --db db copy && cd db && tickctl eod --db . && tickctl eod --db ../copy");
    assert_string_equal(run_ok("head -qc 8 a/*/bbo/bid b/*/bbo/bid copy/hdb/*/bbo/bid"),
                        "kxzippedkxzippedkxzipped");
    assert_string_equal(query_rows("count bbo"), "450");
    plant_stop(plant_start("--clock feed"));
    assert_false(exists("db/history.json"));
}

static void the_journal_expires_only_once_its_dates_are_closed_and_verify(void **state)
{
    const char *first = "db/journal/00000000000000004096.journal";
    const char *config = SMALL_MEMORY "storage: {keep_journal_size: 1K}";
    run_ok(CAPTURE "--seconds 9 --pcap day.pcap && tickctl load --db db day.pcap");
    struct test_plant plant = start_with(config, "");
    run_ok("tickctl writedown --db db && sleep 0.3 && test -f %s", first);
    plant_stop(plant);
    run_ok("tickctl eod --db db && cd db/hdb/2026.07.13/bbo && cp -p bid ../../../../bid && "
           "printf XXXX | dd of=bid bs=1 seek=100 conv=notrunc");
    plant = start_with(config, "");
    wait_until(strstr(status_string("problems.0"), "does not verify"));
    assert_true(exists(first));
    run_ok("cp -p bid db/hdb/2026.07.13/bbo/bid");
    plant_stop(plant);
    plant = start_with(config, "");
    wait_until(!exists(first));
    plant_kill(plant);
    assert_contains(run_ok("tickctl load --db db day.pcap && tickctl verify --db db"),
                    "495 duplicate");
    assert_string_equal(query_rows("count bbo"), "450");
}

static void a_backup_of_a_busy_plant_with_segments_stands_alone(void **state)
{
    struct test_plant plant = start_with(
        SMALL_MEMORY "storage: {writedown_rows: 2000, segments: [a, b], split_by_symbol: true}",
        FEED);
    GPid sender = process_start("gen.log", SEND "--date 2026.07.13 --bbo 10000");
    wait_until(status_number("storage.partRows") > 0);
    run_ok("tickctl eod --db db");
    wait_until(status_number("storage.partRows") > 0);
    int64_t stored = strtol(query_rows("count bbo"), NULL, 10),
            position = status_number("position");
    wait_until(status_number("durablePosition") >= position);
    run_ok("tickctl backup --db db copy");
    assert_fails_with("tickctl backup --db db copy", "exists already");
    process_stop(sender, SIGTERM);
    const char *query = text_of("select time,sym,bid from bbo where seq<=%ld", (long)stored);
    const char *rows = query_rows("%s", query);
    plant_stop(plant);

    run_ok("rm -r db a a.tickd b b.tickd && tickctl verify --db copy && mv copy db");
    plant = start_with(SMALL_MEMORY, "");
    run_ok("tickctl eod --db db && tickctl verify --db db");
    assert_string_equal(query_rows("%s", query), rows);
    assert_string_equal(query_rows("count %s", query), text_of("%ld", (long)stored));
    plant_stop(plant);
}

/* Runs in a mount namespace of its own, where "db" can be a small file system. */
static void on_a_small_disk(void **state)
{
    const char *fill = "cat /dev/zero > db/filler; true";
    run_ok("mkdir db && mount -t tmpfs -o size=32m,mode=700 none db");
    struct test_plant plant = start_with(SMALL_MEMORY "storage: {writedown_rows: 5000}", FEED);
    run_ok(SEND
           "--date 2026.07.13 --bbo 2000 --seconds 1 --speedup 0 && tickctl writedown --db db");
    run_ok("%s", fill);
    assert_contains(status_string("warnings.0"), "has only 0 MB free");
    assert_fails_with("tickctl eod --db db", "is full");
    run_ok(SEND "--date 2026.07.13 --bbo 2000 --seconds 4 --speedup 0");
    wait_until(status_number("healthy") == 0);
    assert_string_equal(query_rows("count bbo"), "8000");

    run_ok("truncate -s -900K db/filler"); /* Room for the journal, and not for a part. */
    wait_until(strstr(status_string("problems.0"), "cannot write down"));
    run_ok(SEND "--date 2026.07.14 --bbo 10 --seconds 1 --speedup 0");
    assert_string_equal(query_rows("count bbo"), "8010");
    run_ok("rm db/filler");
    wait_until(status_number("storage.closedDates") == 1 && status_number("healthy") == 1);
    assert_string_equal(query_rows("(count bbo; count gaps)"), "8010\n0");
    run_ok("tickctl verify --db db");
    plant_stop(plant);
    run_ok("tickctl stop --db db; umount db");
}

static const char *program;

static void a_full_disk_turns_health_red_and_work_resumes_by_itself(void **state)
{
    if (run("unshare -rm mount -t tmpfs none .").status != 0) {
        print_message("skipped: this host allows no mount namespace\n");
        skip();
    }
    run_ok("unshare -rm %s on_a_small_disk >&2", program);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest inner[] = {scratch_test(on_a_small_disk)};
    if (argc > 1 && strcmp(argv[1], inner->name) == 0)
        return cmocka_run_group_tests(inner, NULL, NULL);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    program = self;
    const struct CMUnitTest tests[] = {
        scratch_test(a_day_five_times_the_pool_with_one_busy_symbol_is_stored_and_closed),
        scratch_test(one_window_reads_the_same_through_a_hundred_writedowns_and_a_roll),
        scratch_test(basic_mode_keeps_what_its_pool_cannot_hold_in_the_journal),
        scratch_test(a_load_of_several_poolfuls_is_whole_when_it_returns),
        scratch_test(a_plant_that_has_lost_every_manifest_is_not_taken_for_a_new_one),
        scratch_test(hundreds_of_dates_close_although_one_of_them_cannot),
        scratch_test(a_column_added_at_noon_is_null_before_and_a_change_of_type_is_refused),
        scratch_test(journalled_rows_replay_under_a_later_schema),
        scratch_test(late_rows_are_visible_at_once_in_order_and_only_once),
        scratch_test(a_repaired_gap_gives_the_order_of_the_whole_capture),
        scratch_test(each_date_rolls_once_over_both_clock_changes_and_a_step_back),
        scratch_test(a_loaded_date_stays_open_until_a_roll_even_one_that_was_missed),
        scratch_test(rolls_go_on_after_a_clock_that_was_far_ahead),
        scratch_test(a_lost_manifest_or_part_is_rebuilt_and_damage_is_never_merged),
        scratch_test(end_of_day_with_no_plant_running_writes_as_the_last_config_said),
        scratch_test(the_journal_expires_only_once_its_dates_are_closed_and_verify),
        scratch_test(a_backup_of_a_busy_plant_with_segments_stands_alone),
        scratch_test(a_full_disk_turns_health_red_and_work_resumes_by_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
