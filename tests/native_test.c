/* The `native` protocol, from a sender written to docs/native.md and from the generator. */
#include <zlib.h>

#include "tests/support/packets.h"
#include "tests/support/plant.h"

#define JULY_13 9690

static struct bytes message_head(const char *table, const char *letters, int32_t date, int64_t time)
{
    struct bytes message = {2, {1, strlen(table)}};
    put_little(&message, strlen(letters), 2);
    put_little(&message, crc32(0, (const Bytef *)letters, strlen(letters)), 4);
    put_little(&message, date, 4);
    put_bytes(&message, table, strlen(table));
    put_little(&message, time, 8);
    return message;
}

static void put_symbol(struct bytes *message, const char *text)
{
    put_little(message, strlen(text), 1);
    put_bytes(message, text, strlen(text));
}

static void put_list_head(struct bytes *message, char letter, size_t count)
{
    put_little(message, letter, 1);
    put_little(message, count, 2);
}

static struct bytes simple_row(int32_t date, int64_t time, const char *symbol, int64_t value)
{
    struct bytes message = message_head("t", "nsj", date, time);
    put_symbol(&message, symbol);
    put_little(&message, value, 8);
    return message;
}

#define SIMPLE_SCHEMA \
    "t:([]time:`timespan$();sym:`$();v:`long$();recvTime:`timestamp$();later:`float$())"

static char *load(const char *schema, const struct bytes *messages, size_t count)
{
    write_file("sym.q", schema);
    struct pcap_writer pcap = pcap_begin("capture", (struct pcap_style){0});
    pcap_add(&pcap, mold_packet("TEST", 1, messages, count));
    pcap_end(&pcap);
    return run_ok("tickctl load --db db --schema sym.q --shards 2 capture");
}

static void every_type_and_list_arrives(void **state)
{
    struct bytes row = message_head("every", "psbgxhijefcmdznuvt***", 0,
                                    JULY_13 * 86400000000000 + 50400000000001);
    put_symbol(&row, "a long/symbol.with spaces");
    put_little(&row, 1, 1);
    put_bytes(&row, "0123456789abcdef", 16);
    put_little(&row, 0xfe, 1);
    put_little(&row, -2, 2);
    put_little(&row, 0x80000000, 4);
    put_little(&row, INT64_MAX - 1, 8);
    put_bytes(&row, &(float){1.5f}, 4);
    put_bytes(&row, &(double){-0.1}, 8);
    put_little(&row, 'c', 1);
    put_little(&row, 13, 4);
    put_little(&row, 1, 4);
    put_bytes(&row, &(double){1.5}, 8);
    put_little(&row, 5, 8);
    for (int unit = 0; unit < 3; unit++)
        put_little(&row, 61, 4);
    put_list_head(&row, 'c', 2);
    put_bytes(&row, "hi", 2);
    put_list_head(&row, 'f', 2);
    put_bytes(&row, (double[]){1.25, 2}, 16);
    put_list_head(&row, 's', 3);
    put_symbol(&row, "x");
    put_symbol(&row, "");
    put_symbol(&row, "ninebytes");
    load("every:flip "
         "`time`sym`b`g`x`h`n4`j`e`f`c`m`d`z`n`u`v`t`text`levels`names!\"psbgxhijefcmdznuvt***\"$"
         "\\:()",
         (struct bytes[]){row, row}, 2);
    assert_string_equal(
        query_rows(
            "(value last select from every)~(2026.07.13;2026.07.13D14:00:00.000000001;"
            "`$\"a long/symbol.with "
            "spaces\";1b;\"G\"$\"30313233-3435-3637-3839-616263646566\";0xfe;-2h;0Ni;"
            "9223372036854775806;1.5e;-0.1;\"c\";2001.02m;2000.01.02;2000.01.02T12:00:00.000;"
            "0D00:00:00.000000005;01:01;00:01:01;00:00:00.061;\"hi\";1.25 2;`x``ninebytes)"),
        "1");
}

static void a_row_that_does_not_fit_the_schema_is_rejected_alone(void **state)
{
    struct bytes rows[] = {
        simple_row(JULY_13, 1, "A", 1),         message_head("t", "nsf", JULY_13, 2),
        message_head("u", "nsj", JULY_13, 3),   simple_row(JULY_13, 4, "A", 4),
        simple_row(JULY_13, 5, "AB", 5),        simple_row(1000000, 6, "A", 6),
        simple_row(JULY_13, INT64_MIN, "A", 7), simple_row(JULY_13, 8, "A", 8),
        simple_row(JULY_13, 9, "A", 9),
    };
    rows[3].size++;
    rows[4].data[rows[4].size - 9] = 0;
    rows[8].size--;
    assert_contains(
        load(SIMPLE_SCHEMA, rows, COUNT_OF(rows)),
        "2 stored + 0 duplicate + 0 ignored + 7 rejected (badMessage 2, badTime 2, badSymbol 1, "
        "unknownTable 1, schemaMismatch 1)");
    assert_string_equal(query_rows("select v, later, null recvTime from t"), "1,,0\n8,,0");
}

static void a_row_for_a_derived_table_is_ignored(void **state)
{
    write_file("sym.q", SIMPLE_SCHEMA);
    struct test_plant plant =
        plant_start("--schema sym.q --derive 'big=select time, sym, v from t where v>1'");
    struct bytes rows[] = {simple_row(JULY_13, 1, "A", 1), message_head("big", "nsj", JULY_13, 2),
                           simple_row(JULY_13, 3, "A", 3)};
    put_symbol(&rows[1], "A");
    put_little(&rows[1], 99, 8);
    assert_contains(load(SIMPLE_SCHEMA, rows, COUNT_OF(rows)),
                    "2 stored + 0 duplicate + 1 ignored + 0 rejected (derived 1)");
    plant_stop(plant);
    assert_string_equal(query_rows("select v from big"), "3");
}

static void one_packet_can_hold_more_dates_than_the_pool_has_chunks(void **state)
{
    write_file("sym.q", SIMPLE_SCHEMA);
    write_file("tiny.yaml", "memory: {ring: 8M, rdb: 16M, hugepages: off}\nschema: sym.q\n");
    struct test_plant plant = plant_start("-c tiny.yaml");
    g_autofree struct bytes *rows = g_new(struct bytes, 30);
    for (int day = 0; day < 30; day++)
        rows[day] = simple_row(JULY_13 - day, day, "A", day);
    load(SIMPLE_SCHEMA, rows, 30);
    assert_string_equal(query_rows("select n:count i, dates:count distinct date, sum v from t"),
                        "30,30,435");
    plant_stop(plant);
}

static void assert_equal_to_record(void)
{
    static const char *const tables[] = {"bbo", "trade"};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        run_ok("tickctl query --db db --format csv 'delete date, recvTime from select from %s' | "
               "cmp - sent/%s.csv",
               tables[t], tables[t]);
}

static void the_generator_gives_the_same_rows_on_every_output(void **state)
{
    const char *market =
        "--date 2026-07-13 --seconds 3 --bbo 20000 --trades 2000 --symbols 40000 --seed 9";
    write_file("letters.yaml", SMALL_MEMORY "shards: [{letters: A-M}, {letters: N-Z}]\n");
    struct test_plant plant = plant_start("-c letters.yaml --protocol native --memif feed.sock");
    run_ok("tickctl gen --memif feed.sock --record sent --speedup 0 %s", market);
    assert_equal_to_record();
    assert_string_equal(text_of("%" G_GINT64_FORMAT, status_number("shards.1.rows")),
                        query_rows("sum {exec sum sym like \"[N-Z]*\" from x} each (bbo;trade)"));
    assert_contains(
        run_ok("tickctl gen --pcap same.pcap %s && tickctl load --db db same.pcap", market),
        "0 stored + 66,000 duplicate");
    plant_stop(plant);

    run_ok("rm -r db; tickctl load --db db --shards 3 same.pcap");
    assert_equal_to_record();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_type_and_list_arrives),
        scratch_test(a_row_that_does_not_fit_the_schema_is_rejected_alone),
        scratch_test(a_row_for_a_derived_table_is_ignored),
        scratch_test(one_packet_can_hold_more_dates_than_the_pool_has_chunks),
        scratch_test(the_generator_gives_the_same_rows_on_every_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
