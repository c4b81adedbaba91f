/* Keyed tables as rows are revised, through one gateway, which goes on from its last answer. A
 * plain table with every version says what each must hold. */
#include "tests/support/peer.h"
#include "tests/support/plant.h"

#define COLUMNS "time:`timespan$();sym:`$();id:`long$();note:()"
#define LATEST(keys) "select time, sym, id, note from every where id=(max;id) fby " keys

static const char *const QUERIES[] = {
    "select time, sym, id, note from t",
    "select id from t where sym=`S3",
    "select id from t where sym in `S1`S4, time within 0D10 0D10:30",
    "select first id, n:count i, z:last id, last note by sym from t",
    "select[-5] id from t",
    "select[5] id from t",
    "select id from aj[`sym`time; ([]sym:`S0`S2; time:0D10:20 0D23); `time xasc select from t]",
};

static void assert_same(struct kdb_client *peer, const char *table, const char *expected)
{
    assert_string_equal(peer_ask(peer, "expected:%s;", expected), "::");
    for (size_t q = 0; q < COUNT_OF(QUERIES); q++) {
        g_auto(GStrv) halves = g_strsplit(QUERIES[q], "from t", 2);
        const char *answer = peer_ask(peer, "(%sfrom %s%s)~%sfrom expected%s", halves[0], table,
                                      halves[1], halves[0], halves[1]);
        if (strcmp(answer, "1b") != 0)
            fail_msg("%s: %s gives %s", table, QUERIES[q], answer);
    }
}

/* Key k is of the symbol k mod 5, in the second k div 5. */
static void publish(struct kdb_client *peer, const char *keys, int *id)
{
    *id += atoi(peer_ask(peer,
                         "k:%s; r:([]date:2026.07.13; time:0D10+0D00:00:01*k div 5; sym:`$\"S\",/:"
                         "string k mod 5; id:%d+til count k; note:string k);"
                         "upd[`every;r]; upd[`bar;r]; upd[`state;r]; count k",
                         keys, *id));
}

static void revise_at_random(int shards)
{
    write_file("sym.q", "every:([]" COLUMNS ")\nbar:`sym`time xkey ([]" COLUMNS ")\n"
                        "state:`sym xkey ([]" COLUMNS ")\n");
    write_file("plant.yaml", "memory: {ring: 16M, rdb: 512M, hugepages: off}\nclock: feed\n");
    struct test_plant plant = plant_start("-c plant.yaml --schema sym.q --shards %d", shards);
    struct kdb_client *peer = peer_connect(plant.port);
    g_autoptr(GRand) random = g_rand_new_with_seed(shards);
    int keys = 20000, id = 0;
    publish(peer, "til 20000", &id);
    for (int step = 0; step < 16; step++) {
        int fresh = g_rand_int_range(random, 0, 400), old = g_rand_int_range(random, 0, keys);
        publish(peer, text_of("%d+til %d", keys, fresh + 1), &id);
        keys += fresh + 1;
        if (step % 4)
            publish(peer, text_of("%d %d %d", old, keys - 1, step % 3 ? old : old / 2), &id);
        if (step == 13) /* So many that the rest are copied. */
            publish(peer, "3*til 6000", &id);
        for (int turn = 0; turn <= (step % 5 == 2); turn++) {
            if (turn)
                run_ok("tickctl writedown --db db");
            assert_same(peer, "bar", LATEST("([]sym;time)"));
            assert_same(peer, "state", LATEST("sym"));
        }
    }
    kdb_close(peer);
    plant_stop(plant);
}

static void each_query_has_the_latest_rows_in_order_of_arrival(void **state)
{
    revise_at_random(1);
}

static void so_it_has_with_shards(void **state)
{
    revise_at_random(3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_query_has_the_latest_rows_in_order_of_arrival),
        scratch_test(so_it_has_with_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
