/* One table, whatever the tier: random histories against a plain list of rows, with and without
 * failing disks. TICKD_LONG_TESTS=1 tries more histories, and a fault at every call, not every
 * 37th. */
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/log.h"
#include "tests/support/fake_fs.h"
#include "tests/support/model_plant.h"
#include "tests/support/support.h"

static char trial[64];

static int name_the_last_trial(void **state)
{
    print_message("the last trial: %s\n", trial);
    return scratch_leave(state);
}
#define trial_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, name_the_last_trial)

static bool is_long(void)
{
    return getenv("TICKD_LONG_TESTS") != NULL;
}

static bool compact(struct model_plant *plant, struct error *err)
{
    return storage_compact(plant->storage, plant->schema, 1000, &(bool){false}, err);
}

/* The day, and with `days` at 2 the next one too. */
static bool close_dates(struct model_plant *plant, int day, size_t days, struct error *err)
{
    int32_t dates[] = {MODEL_FIRST_DATE + day, MODEL_FIRST_DATE + day + 1};
    struct merge_report reports[COUNT_OF(dates)];
    return storage_close_dates(plant->storage, plant->schema,
                               (struct closed_dates){dates, days, reports, false}, err);
}

static void take_any_step(struct model_plant *plant, int late_percent)
{
    int choice = g_rand_int_range(plant->random, 0, 40);
    if (choice < 18)
        model_publish(plant, g_rand_int_range(plant->random, 1, 40), 2,
                      choice < 9 ? late_percent : 0);
    else if (choice < 30)
        assert_ok((choice < 20 || model_flush(plant, err)) && model_write_down(plant, err));
    else if (choice < 34)
        assert_ok(compact(plant, err));
    else if (choice < 38)
        assert_ok(model_collect(plant, err));
    else
        assert_ok(close_dates(plant, choice == 38 || plant->rows->len < 400 ? 0 : 1, 1, err));
}

static void rows_and_order_do_not_depend_on_tier_shards_or_restarts(void **state)
{
    for (uint32_t seed = 1; seed <= (is_long() ? 100 : 6); seed++) {
        struct model_plant plant;
        snprintf(trial, sizeof trial, "seed %u", seed);
        fake_fs_start(".", seed); /* For speed: it never really syncs. */
        model_create(&plant, "db", seed);
        for (int life = 0; life < 3; life++) {
            assert_ok(model_start(&plant, err));
            for (int round = 0; round < 3; round++) {
                struct model_view pinned = model_look(&plant);
                for (int step = 0; step < 8; step++) {
                    take_any_step(&plant, seed % 4 * 10);
                    model_check(&plant, model_look(&plant));
                }
                model_check(&plant, pinned); /* It opens its files only now. */
            }
            model_kill(&plant);
        }
        model_destroy(&plant);
        fake_fs_stop();
        assert_ok(fs_remove("db", err));
    }
}

/* Journal, writedown, joining parts, a first merge of two dates and one of late rows. It goes on
 * after a failure, as the plant does. */
static bool live_a_day(struct model_plant *plant, bool is_checked)
{
    struct error err;
    if (!model_start(plant, &err))
        return false;
    bool ok = true;
    for (int round = 0; round < 6; round++) {
        model_publish(plant, 6, 2, round < 4 ? 0 : 30);
        ok &= model_flush(plant, &err);
        model_publish(plant, 2, 1, 0); /* Not yet durable when the writedown runs. */
        ok &= model_write_down(plant, &err);
        if (round == 3)
            ok &= compact(plant, &err);
        if (round >= 4)
            ok &= close_dates(plant, 0, 2, &err);
        ok &= model_collect(plant, &err);
        if (is_checked && !ok)
            model_check(plant, model_look(plant));
    }
    return ok;
}

static void finish_the_day(struct model_plant *plant)
{
    model_check(plant, model_look(plant));
    model_publish(plant, 5, 1, 20);
    assert_ok(model_flush(plant, err) && model_write_down(plant, err) &&
              close_dates(plant, 0, 2, err) && model_collect(plant, err));
    model_check(plant, model_look(plant));
    g_autoptr(held_manifest) manifest = storage_manifest(plant->storage);
    json_auto_t *problems = json_array();
    assert_int_equal(manifest->parts->len, 0);
    assert_true(hdb_verify("db/hdb", manifest->history_version, NULL_INT, problems) > 0);
    assert_int_equal(json_array_size(problems), 0);
}

/* Gives false once the fault comes after the day's last call. */
static bool survive(enum fault fault, uint64_t call, uint32_t seed)
{
    struct model_plant plant;
    snprintf(trial, sizeof trial, "seed %u, call %zu", seed, call);
    model_create(&plant, "db", seed);
    fake_fs_start("db", seed * 1000 + call);
    fake_fs_plan(fault, call);
    bool ok = live_a_day(&plant, fault != FAULT_POWER), has_struck = fake_fs_has_struck();
    assert_true(ok || has_struck);
    if (fault == FAULT_POWER || !plant.storage || call % 2) {
        model_kill(&plant);
        fake_fs_plan(FAULT_NONE, 0);
        if (fault == FAULT_POWER) {
            ring_remove(plant.live.plant);
            fake_fs_reboot();
        }
        assert_ok(model_start(&plant, err));
    }
    fake_fs_plan(FAULT_NONE, 0);
    finish_the_day(&plant);
    model_destroy(&plant);
    fake_fs_stop();
    assert_ok(fs_remove("db", err));
    return has_struck;
}

static void survive_at_every_call(enum fault fault)
{
    uint64_t step = is_long() ? 1 : 37, call = 0;
    while (survive(fault, call, 1))
        call += step;
    assert_true(call > 200);
}

static void a_power_cut_at_any_call_keeps_each_durable_row_once(void **state)
{
    survive_at_every_call(FAULT_POWER);
}

static void a_failure_of_any_call_loses_nothing(void **state)
{
    survive_at_every_call(FAULT_ONCE);
}

static void a_disk_that_fills_at_any_call_loses_nothing(void **state)
{
    survive_at_every_call(FAULT_DISK_FULL);
}

int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    log_set_threshold(LOG_LEVEL_ERROR);
    const struct CMUnitTest tests[] = {
        trial_test(rows_and_order_do_not_depend_on_tier_shards_or_restarts),
        trial_test(a_power_cut_at_any_call_keeps_each_durable_row_once),
        trial_test(a_failure_of_any_call_loses_nothing),
        trial_test(a_disk_that_fills_at_any_call_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
