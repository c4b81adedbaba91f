/* Symbols that are each used once, as order ids in a symbol column are. */
#include "tests/support/plant.h"

#define RIGHT_ROWS "exec sum sym=`$string n from t"

static void a_million_one_off_symbols_raise_a_warning_and_keep_their_names(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();n:`long$())");
    struct test_plant plant = plant_start("--schema sym.q");
    run_ok("tickctl query --connect %d '{.u.upd[`t;(`$string x;x)]}each 0N 100000#til 1000000;'",
           plant.port);
    wait_until(status_number("shards.0.rows") == 1000000);
    assert_contains(run_ok("tickctl status --db db"), "shard 0 has met 1000000 symbols");
    assert_string_equal(query_rows(RIGHT_ROWS), "1000000");
    run_ok("tickctl eod --db db");
    plant_stop(plant);
    assert_string_equal(query_rows(RIGHT_ROWS), "1000000");
    assert_string_equal(query_rows("exec n from t where sym=`765432"), "765432");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_million_one_off_symbols_raise_a_warning_and_keep_their_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
