#include "store/walk.h"
#include "tests/support/support.h"

enum { ROWS = 3000, SLICES = 5 };

struct test_slice {
    struct slice slice;
    int64_t times[ROWS], places[ROWS];
};

/* The second column repeats each row's place. */
static bool give_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    struct test_slice *s = (struct test_slice *)slice;
    *out = (struct column){.form = FORM_PLAIN, .data = index ? s->places : s->times};
    return true;
}

static bool give_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                        int64_t *places, struct error *err)
{
    memcpy(places, ((struct test_slice *)slice)->places + first, count * sizeof *places);
    return true;
}

static void check_walk(struct partition *partition, enum walk_order order, size_t batch_rows)
{
    struct column_def columns[] = {{.name = "time", .type = TYPE_TIMESPAN},
                                   {.name = "place", .type = TYPE_LONG}};
    struct table_def table = {"t", COUNT_OF(columns), columns};
    struct walk *walk;
    assert_ok(walk = walk_new(&table, partition, order, batch_rows, err));
    int64_t seen = 0, last_time = -1, last_place = -1;
    for (struct batch batch = {.rows = 1}; batch.rows;) {
        assert_ok(walk_next(walk, &batch, err));
        assert_true(batch.rows <= batch_rows);
        for (size_t row = batch.first; row < batch.first + batch.rows; row++, seen++) {
            int64_t time = order == WALK_BY_TIME ? ((int64_t *)batch.columns[0].data)[row] : 0;
            int64_t place = ((int64_t *)batch.columns[1].data)[row];
            assert_true(time > last_time || (time == last_time && place > last_place));
            last_time = time;
            last_place = place;
        }
    }
    assert_int_equal(seen, ROWS);
    walk_free(walk);
}

static void interleaved_slices_come_out_in_order(void **state)
{
    static const struct slice_ops ops = {.column = give_column, .places = give_places};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 60; round++) {
        int symbols = g_rand_int_range(random, 1, 9), burst = 1 << round % 10, owners[ROWS];
        for (int place = 0; place < ROWS; place++)
            owners[place] = place && g_rand_int_range(random, 0, burst)
                                ? owners[place - 1]
                                : g_rand_int_range(random, 0, SLICES * symbols);
        g_autofree struct test_slice *slices = g_new0(struct test_slice, SLICES);
        struct slice *list[SLICES];
        for (int owner = 0; owner < SLICES * symbols; owner++) {
            struct test_slice *s = &slices[owner % SLICES];
            list[owner % SLICES] = &s->slice;
            s->slice.ops = &ops;
            s->slice.places_rise = symbols == 1;
            for (int place = 0; place < ROWS; place++) {
                if (owners[place] != owner)
                    continue;
                s->times[s->slice.rows] = place / 7 + g_rand_int_range(random, 0, 1 + round % 3);
                s->places[s->slice.rows++] = place;
            }
        }
        struct partition partition = {.rows = ROWS, .slice_count = SLICES, .slices = list};
        check_walk(&partition, WALK_BY_PLACE, g_rand_int_range(random, 1, 700));
        check_walk(&partition, WALK_BY_TIME, g_rand_int_range(random, 1, 700));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(interleaved_slices_come_out_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
