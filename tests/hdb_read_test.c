/* Reading kdb+ databases: real ones, other layouts made from ours, and damaged ones. */
#include <lz4.h>
#include <math.h>
#include <snappy-c.h>
#include <unistd.h>
#include <zstd.h>

#include "store/disk/hdb.h"
#include "store/disk/hdb_survey.h"
#include "tests/support/history.h"

#define SCHEMA "t:([]time:`timespan$();sym:`symbol$();n:`long$())"
#define ROWS(SYMS, NUMBERS) "([]time:`timespan$" NUMBERS ";sym:" SYMS ";n:" NUMBERS ")"

static const struct hdb_settings plain = {.root = "db"};

/* Two dates as kdb+ would have left them, with nothing of ours beside them. */
static void make_foreign(void)
{
    merge_q(&plain, SCHEMA, "2024.01.02", "t", ROWS("`b`a`b", "1 2 3"));
    merge_q(&plain, SCHEMA, "2024.01.03", "t", ROWS("`c`a", "10 20"));
    run_ok("rm -r db.tickd");
}

/* Asks until the database has come to trust what it has cached. */
static void settle(struct database *database, const char *query, const char *wanted)
{
    g_usleep(30000);
    for (int i = 0; i < 8; i++)
        assert_string_equal(answer(database, query), wanted);
}

struct expectations {
    GString *queries;
    GArray *numbers;
};

static void expect(struct expectations *all, const json_t *number, const char *query)
{
    if (!json_is_number(number))
        return;
    g_string_append_printf(all->queries, "%s\n", query);
    g_array_append_vals(all->numbers, &(double){json_number_value(number)}, 1);
}

static void expect_column(struct expectations *all, const json_t *facts, const char *values)
{
    if (json_object_get(facts, "undecoded") || json_object_get(facts, "beyond_domain"))
        return;
    const json_t *items = json_object_get(facts, "items");
    expect(all, json_object_get(facts, "distinct"), text_of("count distinct %s", values));
    expect(all, json_object_get(facts, "nulls"), text_of("0+sum null %s", values));
    expect(all, items, text_of("count raze %s", values));
    expect(all, json_object_get(facts, "sum"),
           text_of(items ? "sum raze \"f\"$/:%s" : "sum \"f\"$%s", values));
}

static void check_table(const char *database, const char *key, const json_t *table)
{
    g_autofree char *parent = g_path_get_dirname(key), *name = g_path_get_basename(key);
    bool is_dated = g_ascii_isdigit(*key);
    const char *from = is_dated ? text_of("%s where date=%s", name, parent) : name, *column;
    g_autoptr(GString) queries = g_string_new(NULL);
    g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(double));
    struct expectations all = {queries, numbers};
    const json_t *facts;
    expect(&all, json_object_get(table, "rows"), text_of("exec count i from %s", from));
    /* The column `date` of one table hides its partition's. */
    if (json_object_get(json_object_get(table, "columns"), "date"))
        g_string_assign(queries, text_of("exec count i from %s\n", from = name));
    json_object_foreach(json_object_get(table, "columns"), column, facts)
        expect_column(&all, facts, text_of("exec c from select c:%s from %s", column, from));
    write_file("queries", queries->str);
    char *out =
        run_ok("tickctl query --format csv --db %s/%s <queries", database, is_dated ? "" : parent);
    g_auto(GStrv) asked = g_strsplit(queries->str, "\n", -1);
    for (size_t i = 0; i < numbers->len; i++) {
        assert_non_null(out = strstr(out, "x\n"));
        double wanted = g_array_index(numbers, double, i), got = g_ascii_strtod(out + 2, &out);
        if (!(fabs(got - wanted) <= 1e-9 * fabs(wanted)))
            fail_msg("%s: %s gave %.17g, not %.17g", database, asked[i], got, wanted);
    }
}

static void real_databases_give_their_counts_and_sums(void **state)
{
    g_autoptr(GPtrArray) names = NULL;
    const char *folder = reference_path("kdb/hdb");
    size_t tables = 0;
    assert_ok(names = directory_list(folder, NULL, err));
    for (size_t i = 0; i < names->len; i++) {
        const char *path = text_of("%s/%s", folder, (char *)names->pdata[i]), *key;
        json_auto_t *expected = json_load_file(text_of("%s.expected.json", path),
                                               JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
        const json_t *table;
        json_object_foreach(expected, key, table)
        {
            check_table(path, key, table);
            tables++;
        }
    }
    assert_true(tables >= 50);
}

static void a_stale_sym_file_fails_only_the_queries_that_need_it(void **state)
{
    const char *root = reference_path("kdb/hdb/air-parted");
    assert_string_equal(answer_at(root, "select count i by date from flights"),
                        "date,x 2020-11-14,1718 2020-11-15,2303");
    assert_string_equal(answer_at(root, "2#select sym,flightNumber from flights where sym=`A3"),
                        "sym,flightNumber A3,931 A3,931");
    assert_contains(answer_at(root, "select count i by sym from flights"),
                    "air-parted/sym holds only");
    assert_contains(answer_at(root, "select flightNumber from flights where sym=`unheard"),
                    "stale");
    struct outcome check = run("tickctl hdb check %s", root);
    assert_int_equal(check.status, 1);
    assert_contains(check.out, "2020.11.15/flights/depAirport uses symbol number");
}

static void partitions_may_be_months_years_or_ints(void **state)
{
    make_foreign();
    run_ok("mkdir db/2024.01.02.bak db/notes && mv db/2024.01.02 db/2024.01 && mv db/2024.01.03 "
           "db/2024.02");
    assert_string_equal(answer_at("db", "exec sum n from t where month=2024.02m"), "x 30");
    run_ok("mv db/2024.01 db/2023 && mv db/2024.02 db/2024");
    assert_string_equal(answer_at("db", "select sum n by year from t"), "year,n 2023,6 2024,30");
    run_ok("mv db/2023 db/9 && mv db/2024 db/1000");
    assert_string_equal(answer_at("db", "select sum n by int from t"), "int,n 9,6 1000,30");
}

static void the_root_may_hold_flat_keyed_and_splayed_tables(void **state)
{
    make_foreign();
    run_ok("cp -r db/2024.01.02/t db/splayed");
    save_q("db/flat", "([]s:`x`y;text:(\"ab\";\"c\");tags:(`p`q;`symbol$());odd:(1;`a`b!1 2))");
    save_q("db/keyed", "([sym:`a`b]lot:100 200)");
    save_q("db/number", "42");
    assert_string_equal(answer_at("db", "tables[]"), "x flat keyed splayed t");
    assert_string_equal(answer_at("db", "exec sum n from splayed where sym=`b"), "x 4");
    assert_string_equal(answer_at("db", "select s,count each text,first each tags from flat"),
                        "s,text,tags x,2,p y,1,");
    assert_contains(answer_at("db", "select odd from flat"), "db/flat: row 1 is a dictionary");
    assert_string_equal(
        answer_at("db", "exec lot from (select from t where date=2024.01.02) lj keyed"),
        "x 100 200 200");
    save_q("db/splayed/n", "(1 2;\"abc\";3)");
    assert_string_equal(answer_at("db", "exec count each n from splayed"), "x 2 3 1");
}

static void older_dates_may_lack_a_column_or_hold_it_narrower(void **state)
{
    merge_q(&plain, "t:([]time:`timespan$();sym:`symbol$();n:`int$();p:`real$();s:`long$())",
            "2024.01.02", "t", "([]time:`timespan$1 2;sym:`a`a;n:7 0Ni;p:1.5 0Ne;s:1 2)");
    merge_q(
        &plain,
        "t:([]time:`timespan$();sym:`symbol$();n:`long$();p:`float$();s:`symbol$();new:`long$())",
        "2024.01.03", "t", "([]time:1#0D;sym:1#`a;n:1#8;p:1#2.5;s:1#`z;new:1#9)");
    assert_string_equal(answer_at("db", "select n,p,new from t"), "n,p,new 7,1.5, ,, 8,2.5,9");
    assert_string_equal(answer_at("db", "select s from t where date=2024.01.03"), "s z");
    assert_contains(answer_at("db", "select s from t"), "2024.01.02/t/s holds long");
    struct outcome check = run("tickctl hdb check db");
    assert_int_equal(check.status, 1);
    assert_contains(check.out,
                    "t.n goes from int to long in 2024.01.03; earlier dates are widened");
    assert_contains(check.out, "t.s goes from long to symbol in 2024.01.03; queries that");
}

static void a_segment_that_is_away_fails_only_the_dates_that_it_may_hold(void **state)
{
    make_foreign();
    run_ok("mkdir one two && mv db/2024.01.02 one && mv db/2024.01.03 two && "
           "printf '%%s/one/\\r\\n\\r\\n../two' \"$PWD\" >db/par.txt");
    struct database *database;
    assert_ok(database = hdb_open("db", err));

    settle(database, "exec sum n from t", "x 36");
    run_ok("mv two elsewhere");
    assert_string_equal(answer(database, "exec sum n from t where date=2024.01.02"), "x 6");
    assert_contains(answer(database, "exec sum n from t where date=2024.01.03"), "/two");
    assert_contains(answer(database, "exec sum n from t"), "a segment is away");
    assert_contains(answer(database, "exec sum n from t where date=.z.d-1"), "a segment is away");
    run_ok("mv elsewhere two && cp -r two/2024.01.03 two/2024.01.02");
    assert_string_equal(answer(database, "exec n from t where date=2024.01.02,sym=`a"), "x 2 20");
    database->close(database);
}

static void half_of_a_date_that_kdb_split_is_never_served_alone(void **state)
{
    make_foreign();
    run_ok(
        "mkdir one && mv db/2024.* one && cp -r one two && printf '../one\\n../two' >db/par.txt");
    const char *query = "exec sum n from t where date=2024.01.03";
    assert_string_equal(answer_at("db", query), "x 60");
    run_ok("mv two elsewhere");
    assert_contains(answer_at("db", query), "a segment is away");
    run_ok("mv one/2024.01.02 .");
    assert_contains(answer_at("db", query), "a segment is away");
    run_ok("mv 2024.01.02 one/2024.01.05"); /* Both are now where .Q.par looks. */
    assert_string_equal(answer_at("db", query), "x 30");
}

static void what_kdb_adds_shows_in_the_next_snapshot(void **state)
{
    make_foreign();
    struct database *database;
    assert_ok(database = hdb_open("db", err));
    settle(database, "exec count i from t where sym=`d", "x 0");
    merge_q(&plain, SCHEMA "\nu:([]time:`timespan$();sym:`symbol$())", "2024.01.04", "t",
            ROWS("`d`a", "5 6"));
    run_ok("rm -r db.tickd");
    assert_string_equal(answer(database, "exec n from t where sym=`d"), "x 5");
    assert_string_equal(answer(database, "exec count i from u"), "x 0");
    settle(database, "exec sum n from t", "x 47");
    run_ok("truncate -s 20 db/2024.01.04/t/n");
    assert_contains(answer(database, "exec sum n from t"), "2024.01.04/t/n is cut short");
    database->close(database);
}

static void many_dates_are_read_together_and_any_may_be_replaced(void **state)
{
    make_foreign();
    run_ok("for d in $(seq 60); do cp -r db/2024.01.02 db/$(date -d \"2024-01-03 + $d days\" "
           "+%%Y.%%m.%%d); done");
    struct database *database;
    assert_ok(database = hdb_open("db", err));
    const char *sums = "select sum n,c:count i by sym from t";
    settle(database, sums, "sym,n,c a,142,62 b,244,122 c,10,1");
    settle(database, "select last date,last n by sym from t",
           "sym,date,n a,2024-03-03,2 b,2024-03-03,3 c,2024-01-03,10");
    settle(database, "select first date,first n by sym from t",
           "sym,date,n a,2024-01-02,2 b,2024-01-02,1 c,2024-01-03,10");
    settle(database, "count select last n by date,sym from t", "x 124");
    settle(database, "select[2;>n] date,n from t where n<>10", "date,n 2024-01-03,20 2024-01-02,3");
    run_ok("cp -r db/2024.01.03 next && mv db/2024.02.01 gone && mv next db/2024.02.01");
    settle(database, sums, "sym,n,c a,160,62 b,240,120 c,20,2");
    run_ok("cp -r gone/t next && rm -r db/2024.02.01/t && mv next db/2024.02.01/t");
    settle(database, sums, "sym,n,c a,142,62 b,244,122 c,10,1");
    run_ok("truncate -s 20 db/2024.02.03/t/n");
    assert_contains(answer(database, sums), "2024.02.03/t/n is cut short");
    database->close(database);
}

/* The kernel reports nothing in the database when the target of a link changes. */
static void a_column_that_is_a_link_is_looked_at_again(void **state)
{
    make_foreign();
    run_ok("mv db/2024.01.02/t/n far && ln -s ../../../far db/2024.01.02/t/n");
    struct database *database;
    assert_ok(database = hdb_open("db", err));
    settle(database, "exec count i from t", "x 5");
    settle(database, "exec sum n from t", "x 36");
    run_ok("truncate -s 20 far");
    wait_until(strstr(answer(database, "exec sum n from t"), "cut short"));
    database->close(database);
}

static size_t pack_block(enum compression method, const char *from, size_t size, char *to,
                         size_t room)
{
    if (method == COMPRESSION_SNAPPY)
        return snappy_compress(from, size, to, &room) == SNAPPY_OK ? room : 0;
    return method == COMPRESSION_LZ4 ? (size_t)LZ4_compress_default(from, to, size, room)
                                     : ZSTD_compress(to, room, from, size, 1);
}

static void pack_file(const char *path, enum compression method)
{
    g_autofree char *bytes = NULL;
    size_t size, block = 4 * KIB;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    g_autoptr(GString) file = g_string_new(COMPRESSED_MAGIC), entries = g_string_new(NULL);
    uint64_t count = 0;
    for (size_t at = 0; at < size; at += block, count++) {
        char packed[8 * KIB];
        struct block_entry entry = {
            pack_block(method, bytes + at, MIN(block, size - at), packed, sizeof packed), method};
        g_string_append_len(file, packed, entry.size);
        g_string_append_len(entries, (char *)&entry, sizeof entry);
    }
    struct block_trailer trailer = {3, method, 1, 0, size, file->len, block};
    g_string_append_len(file, (char *)&trailer, sizeof trailer);
    g_string_append_len(file, entries->str, entries->len);
    g_string_append_len(file, (char *)&count, sizeof count);
    assert_true(g_file_set_contents(path, file->str, file->len, NULL));
}

static void snappy_lz4_and_zstd_blocks_expand_only_when_read(void **state)
{
    merge_q(&plain, SCHEMA, "2024.01.02", "t", ROWS("raze 20000#/:`a`b`c", "til 60000"));
    run_ok("rm -r db.tickd");
    pack_file("db/2024.01.02/t/sym", COMPRESSION_SNAPPY);
    pack_file("db/2024.01.02/t/time", COMPRESSION_LZ4);
    pack_file("db/2024.01.02/t/n", COMPRESSION_ZSTD);
    assert_string_equal(answer_at("db", "select sum n,same:all n=`long$time by sym from t"),
                        "sym,n,same a,199990000,1 b,599990000,1 c,999990000,1");
    run_ok("dd if=/dev/zero of=db/2024.01.02/t/n bs=1 seek=3000 count=2000 conv=notrunc");
    assert_string_equal(answer_at("db", "exec sum n from t where sym=`c"), "x 999990000");
    assert_contains(answer_at("db", "exec sum n from t"), "t/n is damaged: block");
}

static void ignore_progress(size_t done, size_t total)
{
}

static char *unreadable_in(const char *root)
{
    g_autoptr(catalog_t) catalog = NULL;
    assert_ok(catalog = catalog_read(root, VERSION_LATEST, NULL, err));
    json_auto_t *report = hdb_check(catalog, (struct check_options){.progress = ignore_progress});
    g_autofree char *text = json_dumps(json_object_get(report, "unreadable"), 0);
    return text_of("%s", text);
}

/* Each file in turn is cut short, which must give an error or no change, and then garbled, which
 * no reader could always notice but none may crash on. */
static void damage_each_file(const char *source, const char *table, GRand *random)
{
    g_autofree char *name = g_path_get_basename(table);
    run_ok("rm -rf db && mkdir db && (cd %s && cp -r --parents --no-preserve=mode sym %s "
           "\"$OLDPWD/db\")",
           reference_path(source), table);
    const char *query = text_of("select from %s", name), *whole = answer_at("db", query);
    assert_string_equal(unreadable_in("db"), "[]");
    g_auto(GStrv) paths = g_strsplit(g_strchomp(run_ok("find db -type f | sort")), "\n", -1);
    for (char **path = paths; *path; path++) {
        g_autofree char *bytes = NULL;
        size_t size;
        assert_true(g_file_get_contents(*path, &bytes, &size, NULL));
        for (int turn = 0; turn < 12; turn++) {
            g_autofree char *changed = g_memdup2(bytes, size);
            size_t at = g_rand_int_range(random, 0, turn % 2 ? size : MIN(size, 48));
            size_t kept = turn < 2 ? at : turn == 2 ? size - 8 : size;
            changed[turn % 4 == 0 ? size - 1 - at : at] ^=
                turn > 2 ? g_rand_int_range(random, 1, 256) : 0;
            assert_true(g_file_set_contents_full(*path, changed, kept, 0, 0600, NULL));
            const char *got = answer_at("db", query);
            bool is_listing = g_str_has_suffix(*path, ".d"); /* It may end at any name. */
            if (kept < size && !is_listing && strcmp(got, whole) != 0)
                assert_contains(got, *path);
            unreadable_in("db");
        }
        assert_true(g_file_set_contents_full(*path, bytes, size, 0, 0600, NULL));
    }
}

static void damaged_files_are_named_and_never_crash_the_reader(void **state)
{
    reference_path("kdb/hdb"); /* A later skip would leak. */
    g_autoptr(GRand) random =
        g_rand_new_with_seed(g_getenv("SEED") ? strtoul(g_getenv("SEED"), NULL, 10) : 1);
    damage_each_file("kdb/hdb/air-grouped", "2020.10.28/flights", random);
    damage_each_file("kdb/hdb/luke-ipczip", "2019.03.17/Trade", random);
    damage_each_file("kdb/hdb/fsp-dqc-oldstrings", "2020.04.17/results", random);
    damage_each_file("kdb/hdb/dunny-gzip6", "2019.06.24/quote", random);
}

static void a_directory_that_is_no_database_says_so(void **state)
{
    assert_contains(answer_at(".", "1"), "holds no kdb+ table");
    assert_contains(answer_at("nowhere", "1"), "cannot list nowhere");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(real_databases_give_their_counts_and_sums),
        scratch_test(a_stale_sym_file_fails_only_the_queries_that_need_it),
        scratch_test(partitions_may_be_months_years_or_ints),
        scratch_test(the_root_may_hold_flat_keyed_and_splayed_tables),
        scratch_test(older_dates_may_lack_a_column_or_hold_it_narrower),
        scratch_test(a_segment_that_is_away_fails_only_the_dates_that_it_may_hold),
        scratch_test(half_of_a_date_that_kdb_split_is_never_served_alone),
        scratch_test(what_kdb_adds_shows_in_the_next_snapshot),
        scratch_test(many_dates_are_read_together_and_any_may_be_replaced),
        scratch_test(a_column_that_is_a_link_is_looked_at_again),
        scratch_test(snappy_lz4_and_zstd_blocks_expand_only_when_read),
        scratch_test(damaged_files_are_named_and_never_crash_the_reader),
        scratch_test(a_directory_that_is_no_database_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
