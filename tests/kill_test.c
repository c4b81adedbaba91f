/* SIGKILL, at random moments under load, to one process of the plant or to all, with clean restarts
 * among them. TICKD_LONG_TESTS=1 makes it 200 kills. */
#include <signal.h>
#include <stdlib.h>

#include "store/calendar.h"
#include "tests/support/plant.h"

#define ARGUMENTS "-c tickd.yaml --protocol native --memif feed.sock --clock feed --shards %d"
#define FIRST_DATE 9000
#define MARKET "--bbo 20000 --trades 0 --date %s"

static int64_t number(const char *query)
{
    return strtoll(query_rows("%s", query), NULL, 10);
}

/* Each start of the sender is on a new date, so merges are killed as well as writedowns. */
static GPid start_sender(int day)
{
    return process_start("gen.log", "tickctl gen --memif feed.sock " MARKET,
                         date_format(FIRST_DATE + 7 * day, '.').text);
}

static void kill_role(const char *role)
{
    const char *field = text_of("processes.%s.pid", role);
    int64_t pid = status_number(field);
    assert_true(pid > 0);
    kill(pid, SIGKILL);
    wait_until(status_number(field) != pid &&
               status_number(text_of("processes.%s.ready", role)) == 1);
}

static void every_row_is_there_once_or_in_gaps_whatever_is_killed(void **state)
{
    int kills = getenv("TICKD_LONG_TESTS") ? 200 : 4, day = 0;
    g_autoptr(GRand) random = g_rand_new_with_seed(kills);
    write_file("tickd.yaml", SMALL_MEMORY "storage: {writedown_rows: 400, merge_late_after: 0}");
    struct test_plant plant = plant_start(ARGUMENTS, 2);
    GPid sender = start_sender(day);
    for (int round = 0; kills > 0; round++) {
        int64_t seen = number("count bbo");
        wait_until(status_number("feeds.0.stored") > seen);
        g_usleep(g_rand_int_range(random, 0, 150000));
        int victim = round < 5 ? 4 - round : g_rand_int_range(random, 0, 5);
        kills -= victim != 4;
        if (victim < 2) {
            kill_role("writer");
        } else if (victim == 2) {
            kill_role("capture");
        } else {
            (victim == 3 ? plant_kill : plant_stop)(plant);
            plant = plant_start(ARGUMENTS, g_rand_int_range(random, 1, 4));
        }
        assert_true(number("count bbo") > seen);
        if (victim >= 2) {
            process_stop(sender, SIGKILL);
            sender = start_sender(++day);
        }
    }
    process_stop(sender, SIGKILL);
    plant_stop(plant);

    int64_t rows = number("count bbo");
    assert_int_equal(rows, status_number("feeds.0.stored"));
    assert_int_equal(rows, number("count select by date,seq from bbo"));
    assert_int_equal(number("sum exec seq from select max seq by date from bbo") - rows,
                     number("sum exec 1+toSeq-fromSeq from gaps where not null endTime"));
    run_ok("tickctl eod --db db && tickctl verify --db db");
    assert_int_equal(rows, number("count bbo"));

    /* Against the sender's own record, on the first date and on one in the middle. */
    for (int checked = 0; checked <= day / 2; checked += day / 2) {
        const char *date = text_of("%s", date_format(FIRST_DATE + 7 * checked, '.').text);
        const char *query = text_of("select time,sym,seq,bid,ask from bbo where date=%s", date);
        int64_t seconds = number(text_of("max exec seq from %s", query)) / 20000 + 1;
        run_ok("tickctl gen --pcap sent.pcap --seconds %d " MARKET, (int)seconds, date);
        run_ok("tickctl load --db sent sent.pcap && tickctl eod --db sent");
        run_ok("tickctl load --db db sent.pcap");
        assert_true(strcmp(run_ok("tickctl query --db db --format csv '%s'", query),
                           run_ok("tickctl query --db sent --format csv '%s'", query)) == 0);
    }
}

static void a_start_waits_for_a_killed_plants_last_process(void **state)
{
    plant_kill(plant_start("%s", ""));
    process_start("dying.log", "flock db/run/lock sh -c 'echo held; sleep 4'");
    wait_until(*read_file("dying.log"));
    plant_stop(plant_start("%s", ""));
}

static void a_restart_replays_only_what_was_not_written_down(void **state)
{
    const char *send = "tickctl gen --memif feed.sock --speedup 0 " MARKET " --seconds %d";
    write_file("tickd.yaml", SMALL_MEMORY);
    struct test_plant plant = plant_start(ARGUMENTS, 1);
    run_ok(send, "2026.07.13", 4);
    run_ok("tickctl writedown --db db");
    run_ok(send, "2026.07.13", 5);
    plant_kill(plant);
    plant = plant_start(ARGUMENTS, 1);
    assert_int_equal(number("count bbo"), 100000);
    assert_int_equal(status_number("shards.0.rows"), 20000);
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_row_is_there_once_or_in_gaps_whatever_is_killed),
        scratch_test(a_restart_replays_only_what_was_not_written_down),
        scratch_test(a_start_waits_for_a_killed_plants_last_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
