/* The end-of-day merge, and changes to the dates that it wrote. */
#include <unistd.h>

#include "store/disk/column_file.h"
#include "store/disk/column_layout.h"
#include "store/disk/hdb.h"
#include "store/formats/ipc.h"
#include "tests/support/fake_fs.h"
#include "tests/support/history.h"

#define SCHEMA "t:([]time:`timespan$();sym:`symbol$();n:`long$())"
#define ROWS(TIMES, SYMS, NUMBERS) "([]time:`timespan$" TIMES ";sym:" SYMS ";n:" NUMBERS ")"
#define DAY "2024.01.02"
#define NEXT_DAY "2024.01.03"

static const struct hdb_settings plain = {.root = "db", .threads = 2};

static GByteArray *expanded(const char *path)
{
    struct file_image image;
    assert_ok(file_image_open(&image, path, NULL, err) &&
              file_image_load(&image, 0, image.size, err));
    GByteArray *bytes = g_byte_array_append(g_byte_array_new(), image.bytes, image.size);
    file_image_close(&image);
    return bytes;
}

/* kdb+ writes a count of 0 at times, and leaves old memory in the gaps of a p# index. */
static void mask_unused(GByteArray *file)
{
    uint8_t *bytes = file->data;
    size_t count_at = bytes[0] == MAGIC_PAGED ? PAGE_BYTES - 8 : bytes[0] == MAGIC_OBJECT ? 4 : 8;
    if (bytes[0] != MAGIC_PAGED || bytes[PAGE_BYTES - 13] != ATTRIBUTE_PARTED) {
        memset(bytes + count_at, 0, bytes[0] == MAGIC_OBJECT ? 4 : 8);
        return;
    }
    uint8_t *index = bytes + PAGE_BYTES + 8 * load_u64(bytes + count_at);
    size_t keys = load_u64(index + 16), room = 1;
    while (room < keys)
        room *= 2;
    memset(index, 0, 8);
    memset(index + 24 + 8 * keys, 0, 8 * (room - keys) + 8);
}

static void assert_same_files(const char *ours, const char *theirs)
{
    char *listing = run_ok("ls -A %s", theirs);
    assert_string_equal(run_ok("ls -A %s", ours), listing);
    g_auto(GStrv) names = g_strsplit(g_strchomp(listing), "\n", -1);
    for (char **name = names; *name; name++) {
        g_autoptr(GByteArray) a = expanded(text_of("%s/%s", ours, *name));
        g_autoptr(GByteArray) b = expanded(text_of("%s/%s", theirs, *name));
        mask_unused(a);
        mask_unused(b);
        if (a->len != b->len || memcmp(a->data, b->data, a->len) != 0)
            fail_msg("%s/%s differs from kdb+'s", ours, *name);
    }
}

static struct value *log_messages(const char *path)
{
    g_autoptr(GByteArray) log = expanded(path);
    g_autoptr(GPtrArray) messages = g_ptr_array_new();
    for (size_t at = OBJECT_HEADER_BYTES, used; at < log->len; at += used)
        g_ptr_array_add(messages, ipc_decode(log->data + at, log->len - at, false, &used));
    return list_from((struct value **)messages->pdata, messages->len);
}

/* Saves each table's rows from the log, and gives the schema. */
static char *save_log(const char *log, const char *real, const char *const *tables)
{
    struct database *database;
    assert_ok(database = hdb_open(real, err));
    struct session *session = session_new(&(struct session_options){.database = database});
    size_t mark = pool_mark();
    session_set(session, "m", log_messages(log));
    char *schema = "";
    for (const char *const *table = tables; *table; table++) {
        const char *query = text_of("flip(`time`sym,cols[%s]except`date`time`sym)!"
                                    "raze each flip m[where m[;1]=`%s;2]",
                                    *table, *table);
        struct query_error error;
        struct value *rows = session_evaluate(session, query, strlen(query), &error);
        if (!rows) {
            fail_msg("%s", error.text);
            abort();
        }
        save_value(text_of("in/%s", *table), rows);
        schema = text_of("%s%s:([]", schema, *table);
        for (int64_t i = 0; i < rows->names->count; i++)
            schema = text_of("%s%s:`%s$()%s", schema, symbol_text(rows->names->symbols[i]),
                             type_info[rows->columns->items[i]->type].name,
                             i + 1 < rows->names->count ? ";" : ")\n");
        value_release(rows);
    }
    session_free(session);
    pool_drain(mark);
    database->close(database);
    return schema;
}

static const char *merge_log(const char *log, const char *database, const char *date,
                             const char *const *tables, int gzip_level)
{
    const char *real = reference_path(database);
    const char *schema = save_log(reference_path(log), real, tables);
    run_ok("mkdir db && cp --no-preserve=mode %s/sym db", real);
    assert_null(merge_saved(&(struct hdb_settings){"db", .gzip_level = gzip_level}, schema, date));
    run_ok("cmp db/sym %s/sym", real);
    return real;
}

static void a_compressed_day_is_byte_for_byte_what_kdb_wrote(void **state)
{
    const char *const tables[] = {"bid", "quote", "statsTab", NULL};
    const char *real = merge_log("kdb/tplog/dunny/schema2019.06.25", "kdb/hdb/dunny-gzip6",
                                 "2019.06.25", tables, 6);
    for (const char *const *table = tables; *table; table++)
        assert_same_files(text_of("db/2019.06.25/%s", *table),
                          text_of("%s/2019.06.25/%s", real, *table));
    assert_true(g_str_has_prefix(read_file("db/2019.06.25/quote/bid"), COMPRESSED_MAGIC));
}

static void a_plain_day_is_too_but_for_times_that_step_back(void **state)
{
    const char *real =
        merge_log("kdb/tplog/haseeb-eod/sym2021.05.16", "kdb/hdb/haseeb-eod", "2021.05.16",
                  (const char *[]){"agrTab", "quote", "trade", NULL}, 0);
    assert_same_files("db/2021.05.16/agrTab", text_of("%s/2021.05.16/agrTab", real));
    assert_same_files("db/2021.05.16/trade", text_of("%s/2021.05.16/trade", real));
    assert_string_equal(answer_at("db", "select from quote"),
                        answer_at(real, "`sym`time xasc select from quote"));
    assert_string_not_equal(answer_at("db", "select from quote"),
                            answer_at(real, "select from quote"));
}

static void real_strings_and_a_large_index_are_rewritten_exactly(void **state)
{
    run_ok("mkdir ours theirs && cp %s/order_type* theirs",
           reference_path("kdb/hdb/uasif-strings/2024.06.22/orders"));
    struct column_file *from;
    struct column_writer *to;
    struct column strings;
    assert_ok(from = column_file_open("theirs/order_type", err));
    uint64_t rows = column_file_shape(from)->rows;
    assert_ok(column_file_read(from, NULL, 0, rows, &strings, err));
    assert_ok(to = column_writer_open("ours/order_type",
                                      (struct column_format){TYPE_CHAR, true, .rows = rows}, err));
    column_writer_append_lists(to, &strings, 0, rows);
    assert_ok(column_writer_finish(to, &(struct column_digest){0}, err));
    column_file_close(from);

    const char *sym = reference_path("kdb/hdb/glim-manysyms/2018.06.11/trade/sym");
    g_autoptr(GByteArray) codes = expanded(sym);
    rows = load_u64(codes->data + PAGE_BYTES - 8);
    run_ok("cp %s theirs", sym);
    assert_ok(
        to = column_writer_open(
            "ours/sym", (struct column_format){TYPE_SYMBOL, .rows = rows, .parted = true}, err));
    column_writer_append(to, codes->data + PAGE_BYTES, rows);
    assert_ok(column_writer_finish(to, &(struct column_digest){0}, err));
    assert_same_files("ours", "theirs");
}

static void late_rows_go_by_symbol_text_then_time_then_arrival(void **state)
{
    const char *all = "update sym:(`b`B`a.x`,`$\"a/ b\")(n+n div 7)mod 5 from "
                      "([]time:`timespan$(7919*til 9000)mod 41;sym:9000#`;n:til 9000)";
    for (int i = 0; i < 3; i++)
        merge_q(&plain, SCHEMA, DAY, "t", text_of("select from (%s) where %d=n div 3000", all, i));
    assert_string_equal(answer_at("db", "select time,sym,n from t"),
                        answer_at("db", text_of("`sym`time xasc %s", all)));
    assert_string_equal(run_ok("ls -A db db/" DAY), "db:\n" DAY "\nsym\n\ndb/" DAY ":\nt\n");
    assert_string_equal(problems_of("db"), "");
}

static void every_type_and_list_survives_a_second_merge(void **state)
{
    const char *schema =
        "t:([]time:`timestamp$();sym:`symbol$();g:`guid$();b:`boolean$();e:`real$();"
        "s:`symbol$();text:();levels:();tags:())";
    const char *rows = "([]time:2024.01.02D+1 2;sym:`a`b;g:2#0Ng;b:01b;e:1.5 0Ne;s:``x;"
                       "text:(\"\";300#\"ab\");levels:(1.5 2.5;`float$til 40);tags:(`p`q;30#`r`s))";
    const struct hdb_settings packed = {"db", .gzip_level = 1};
    merge_q(&packed, schema, DAY, "t", text_of("1#%s", rows));
    merge_q(&packed, schema, DAY, "t", text_of("-1#%s", rows));
    assert_string_equal(
        answer_at("db", text_of("(`time xcols delete date from select from t)~%s", rows)), "x 1");
}

static void a_keyed_table_keeps_the_row_that_arrived_last(void **state)
{
    const char *schema = "t:([time:`timespan$();sym:`symbol$()]n:`long$())";
    merge_q(&plain, schema, DAY, "t", ROWS("1 2 1 1", "`a`a`a`b", "1 2 3 4"));
    merge_q(&plain, schema, DAY, "t", ROWS("2 0 2", "`a`b`a", "5 6 7"));
    assert_string_equal(answer_at("db", "exec n from t"), "x 3 7 6 4");
}

static void a_merge_keeps_what_the_user_added_or_refuses(void **state)
{
    merge_q(&plain,
            "t:([]time:`timespan$();sym:`symbol$();n:`int$();mine:`symbol$())\nown:([]time:`"
            "timespan$();sym:`symbol$())",
            DAY, "t", "([]time:`timespan$1 3;sym:`a`a;n:1 3i;mine:`x`y)");
    run_ok("rm -r db.tickd && echo a >db/" DAY "/t/notes.txt && echo b >db/" DAY "/.hidden");
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1#2", "1#`a", "1#2"));
    assert_string_equal(answer_at("db", "select n,mine from t"), "n,mine 1,x 2, 3,y");
    assert_string_equal(run_ok("cat db/" DAY "/t/notes.txt db/" DAY "/.hidden"), "a\nb\n");

    merge_q(&plain, SCHEMA "\nnew:([]time:`timespan$();sym:`symbol$();s:())", NEXT_DAY, "t",
            ROWS("1#2", "1#`a", "1#2"));
    assert_string_equal(run_ok("ls db/" DAY), "new\nown\nt\n");
    assert_string_equal(run_ok("ls db/" NEXT_DAY), "new\nown\nt\n");

    run_ok("cp -a db before");
    save_q("in/t", "([]time:1#0D;sym:1#`a;n:1#`z)");
    assert_contains(merge_saved(&plain, "t:([]time:`timespan$();sym:`symbol$();n:`symbol$())", DAY),
                    DAY "/t/n holds long");
    run_ok("diff -r -x sym db before");
}

static void parted_is_written_only_where_real_files_confirm_it(void **state)
{
    merge_q(&plain, SCHEMA, "2024.01.01", "t", ROWS("til 8192", "`$string til 8192", "til 8192"));
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("til 60000", "`$string til 60000", "til 60000"));
    merge_q(&plain, SCHEMA, NEXT_DAY, "t", ROWS("0 1", "`a`b", "0 1"));
    merge_q(&plain, SCHEMA, "2024.01.04", "t", ROWS("0 1", "``1", "0 1"));
    json_auto_t *without = hdb_without_parted("db");
    g_autofree char *text = json_dumps(without, 0);
    assert_string_equal(text, "[\"" DAY "/t\", \"" NEXT_DAY "/t\", \"2024.01.04/t\"]");
    assert_string_equal(answer_at("db", "exec n from t where sym in`8191`b"), "x 8191 8191 1");

    /* As q would apply the attribute. */
    g_autoptr(GByteArray) codes = expanded("db/" NEXT_DAY "/t/sym");
    struct column_writer *writer;
    assert_ok(writer = column_writer_open(
                  "db/" NEXT_DAY "/t/sym",
                  (struct column_format){TYPE_SYMBOL, .rows = 2, .parted = true}, err));
    column_writer_append(writer, codes->data + PAGE_BYTES, 2);
    assert_ok(column_writer_finish(writer, &(struct column_digest){0}, err));
    assert_string_equal(problems_of("db"), "");
    json_auto_t *still = hdb_without_parted("db");
    assert_int_equal(json_array_size(still), 2);
}

static void a_date_reads_alone_whatever_became_of_the_sym_file(void **state)
{
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1 2", "`IBM`MSFT", "1 2"));
    merge_q(&plain, SCHEMA, NEXT_DAY, "t", ROWS("1 2", "`MSFT`AAPL", "3 4"));
    const char *query = "select sym,n from t where date=" NEXT_DAY, *right = "sym,n AAPL,4 MSFT,3";
    run_ok("mkdir -p alone alone.tickd/index && cp -r db/" NEXT_DAY " alone && "
           "cp -r db.tickd/index/" NEXT_DAY " alone.tickd/index");
    assert_string_equal(answer_at("alone", query), right);
    save_q("alone/sym", "`X`Y`Z");
    assert_string_equal(answer_at("alone", query), right);
    assert_contains(problems_of("alone"), "kdb+ would not");

    damage_file("db/sym", 13);
    assert_string_equal(answer_at("db", query), right);
    assert_contains(problems_of("db"), "has lost or changed symbols");
    save_q("in/t", ROWS("1#1", "1#`NEW", "1#5"));
    assert_contains(merge_saved(&plain, SCHEMA, "2024.01.04"), "db.tickd/sym over it");

    run_ok("rm db/sym");
    merge_q(&plain, SCHEMA, "2024.01.04", "t", ROWS("1#1", "1#`NEW", "1#5"));
    assert_string_equal(problems_of("db"), "");
    run_ok("rm -r db.tickd");
    assert_string_equal(answer_at("db", "exec sym from t"), "x IBM MSFT AAPL MSFT NEW");
    run_ok("rm db/sym");
    assert_contains(merge_saved(&plain, SCHEMA, "2024.01.05"), "would change the symbols");
}

static const char *maintain(const struct hdb_settings *settings, const char *request_text)
{
    json_auto_t *request = json_loads(g_strdelimit(text_of("%s", request_text), "'", '"'), 0, NULL);
    uint64_t version;
    struct error failure;
    assert_ok(hdb_last_version(settings->root, &version, err));
    return hdb_maintain(settings, request, version + 1, &failure) ? ""
                                                                  : text_of("%s", failure.text);
}

static void a_damaged_column_fails_its_own_queries_and_is_never_copied(void **state)
{
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1 2", "`a`b", "1 2"));
    merge_q(&plain, SCHEMA, NEXT_DAY, "t", ROWS("1 2", "`a`b", "3 4"));
    g_usleep(20000);
    damage_file("db/" DAY "/t/n", -8);
    assert_contains(answer_at("db", "exec n from t"), DAY "/t/n is not as tickd wrote it");
    assert_string_equal(answer_at("db", "exec n from t where date=" NEXT_DAY), "x 3 4");
    assert_string_equal(answer_at("db", "exec sym from t"), "x a b a b");
    assert_contains(problems_of("db"), DAY "/t/n is not as");
    save_q("in/t", ROWS("1#3", "1#`a", "1#5"));
    assert_contains(merge_saved(&plain, SCHEMA, DAY), DAY "/t/n is not as");
    assert_contains(maintain(&plain, "{'action':'recompress','date':'" DAY "','level':1}"),
                    DAY "/t/n is not as");
    assert_string_equal(maintain(&plain, "{'action':'accept','date':'" DAY "'}"), "");
    assert_string_equal(answer_at("db", "exec n from t"), "x 1 3 3 4");
    assert_string_equal(problems_of("db"), "");
    run_ok("rm -r db/" NEXT_DAY);
    assert_contains(problems_of("db"), NEXT_DAY " is gone");
}

static void dates_take_turns_among_segments_or_are_split_by_symbol(void **state)
{
    struct hdb_settings settings = {"db", (const char *[]){"one", "two"}, 2, .threads = 1};
    merge_q(&settings, SCHEMA, DAY, "t", ROWS("1 2", "`Z`A", "1 2"));
    merge_q(&settings, SCHEMA, NEXT_DAY, "t", ROWS("1 2", "`Z`A", "3 4"));
    settings.split_by_symbol = true;
    merge_q(&settings, SCHEMA, "2024.01.04", "t", ROWS("1 2 3", "`N`M`a", "5 6 7"));
    merge_q(&settings, SCHEMA, "2024.01.04", "t", ROWS("1 1", "`M`O", "8 9"));
    assert_string_equal(run_ok("ls db one two | xargs"),
                        "db: par.txt sym one: " NEXT_DAY " 2024.01.04 two: " DAY " 2024.01.04\n");
    assert_string_equal(answer_at("db", "exec n from t"), "x 2 1 4 3 8 6 5 9 7");
    assert_string_equal(problems_of("db"), "");
    run_ok("mv two gone");
    assert_string_equal(answer_at("db", "exec n from t where date=" NEXT_DAY), "x 4 3");
    assert_contains(answer_at("db", "exec n from t where date=2024.01.04"), "a segment is away");
    assert_contains(merge_saved(&settings, SCHEMA, "2024.01.05"), "a segment is away");
}

struct pinned {
    struct database database, *history;
    uint64_t version;
};

static struct snapshot *pinned_snapshot(struct database *database, struct error *err)
{
    struct pinned *pinned = (struct pinned *)database;
    return hdb_snapshot_at(pinned->history, pinned->version, NULL, err);
}

static char *answer_as_of(uint64_t version, const char *query)
{
    struct pinned pinned = {{.snapshot = pinned_snapshot}, .version = version};
    assert_ok(pinned.history = hdb_open_history("db", err));
    char *text = answer(&pinned.database, query);
    pinned.history->close(pinned.history);
    return text;
}

static void earlier_versions_stay_readable_and_any_change_can_be_undone(void **state)
{
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1 2", "`a`b", "1 2"));
    merge_q(&plain, SCHEMA, NEXT_DAY, "t", ROWS("1#1", "1#`a", "1#3"));
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1#0", "1#`b", "1#4"));
    assert_string_equal(maintain(&plain, "{'action':'recompress','date':'" DAY "','level':9}"), "");
    assert_string_equal(maintain(&plain, "{'action':'move','date':'" NEXT_DAY "','to':'cold'}"),
                        "");
    assert_string_equal(maintain(&plain, "{'action':'expire','date':'" DAY "'}"), "");
    const char *const as_of[] = {"",          "x 1 2",     "x 1 2 3", "x 1 4 2 3",
                                 "x 1 4 2 3", "x 1 4 2 3", "x 3"};
    for (size_t version = 1; version < COUNT_OF(as_of); version++)
        assert_string_equal(answer_as_of(version, "exec n from t"), as_of[version]);
    assert_string_equal(run_ok("ls db cold | xargs"), "cold: " NEXT_DAY " db: par.txt sym\n");
    for (size_t version = COUNT_OF(as_of); --version;) {
        assert_ok(hdb_recover("db", version, err));
        assert_string_equal(answer_at("db", "exec n from t"), as_of[version]);
        assert_string_equal(problems_of("db"), "");
    }
    assert_ok(hdb_collect("db", 1, err));
    assert_string_equal(run_ok("find db.tickd/old cold.tickd/old -mindepth 1"), "");
}

/* False once `call` is past the change's last. No request means a merge of late rows. */
static bool cut_power_in(const char *request, uint64_t call, const char *wanted)
{
    const struct hdb_settings settings = {"disk/db", (const char *[]){"disk/one", "disk/two"}, 2,
                                          .split_by_symbol = !request};
    const char *query = "exec n from t";
    assert_ok(fs_remove("disk", err));
    g_mkdir_with_parents("disk", 0700);
    fake_fs_start("disk", call);
    merge_q(&settings, SCHEMA, DAY, "t", ROWS("1 2", "`A`Z", "1 2"));
    merge_q(&settings, SCHEMA, NEXT_DAY, "t", ROWS("1#1", "1#`A", "1#3"));
    uint64_t version = 2;
    bool has_struck = false;
    for (int turn = 0; version == 2; turn++) {
        save_q("in/t", ROWS("5 5", "`B`Y", "4 5"));
        fake_fs_plan(turn ? FAULT_NONE : FAULT_POWER, call);
        const char *failure =
            request ? maintain(&settings, request) : merge_saved(&settings, SCHEMA, DAY);
        has_struck |= fake_fs_has_struck();
        version += !failure || !*failure;
        assert_true(version == 3 || !turn);
        fake_fs_plan(FAULT_NONE, 0);
        fake_fs_reboot();
        assert_ok(hdb_recover("disk/db", version, err));
        assert_string_equal(answer_at("disk/db", query), version == 3 ? wanted : "x 1 2 3");
        assert_string_equal(problems_of("disk/db"), "");
    }
    fake_fs_stop();
    return has_struck;
}

static void a_power_cut_leaves_a_change_across_segments_whole_or_undone(void **state)
{
    static const char *const changes[][2] = {
        {NULL, "x 1 4 5 2 3"},
        {"{'action':'move','date':'" DAY "','to':'disk/cold'}", "x 1 2 3"},
        {"{'action':'recompress','date':'" DAY "','level':1}", "x 1 2 3"},
        {"{'action':'expire','date':'" DAY "'}", "x 3"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        uint64_t call = 0;
        while (cut_power_in(changes[i][0], call, changes[i][1]))
            call += g_getenv("TICKD_LONG_TESTS") ? 1 : 17;
        assert_true(call > 30);
    }
}

static void expiry_deletes_nothing_of_the_users(void **state)
{
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1 2", "`a`b", "1 2"));
    run_ok("cp -r db/" DAY " db/" NEXT_DAY " && touch db/" DAY "/t/mine");
    assert_contains(maintain(&plain, "{'action':'expire','date':'" DAY "'}"),
                    DAY "/t/mine yourself");
    assert_contains(maintain(&plain, "{'action':'expire','date':'" NEXT_DAY "'}"), "did not write");
    assert_string_equal(answer_at("db", "exec n from t"), "x 1 2 1 2");
}

static void late_rows_add_to_an_adopted_date_and_captured_ones_replace_it(void **state)
{
    const struct hdb_settings theirs = {.root = "kdb"};
    for (int day = 1; day <= 3; day++)
        merge_q(&theirs, SCHEMA, text_of("2024.01.0%d", day), "t",
                text_of(ROWS("1#1", "1#`k", "1#%d"), day));
    run_ok("rm -r kdb.tickd && cp -a kdb before");
    assert_string_equal(maintain(&plain, "{'action':'adopt','root':'kdb'}"), "");
    merge_q(&plain, SCHEMA, NEXT_DAY, "t", ROWS("1#1", "1#`k", "1#30"));
    write_file("in/.late", "");
    merge_q(&plain, SCHEMA, DAY, "t", ROWS("1#0", "1#`k", "1#20"));
    assert_string_equal(answer_as_of(2, "exec n from t"), "x 1 20 2 30");
    run_ok("diff -r kdb before && test ! -e kdb.tickd && mv kdb gone");
    assert_string_equal(answer_as_of(2, "exec n from t where date=" DAY), "x 20 2");
    assert_contains(answer_as_of(2, "exec n from t"), "the adopted database kdb is away");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_compressed_day_is_byte_for_byte_what_kdb_wrote),
        scratch_test(a_plain_day_is_too_but_for_times_that_step_back),
        scratch_test(real_strings_and_a_large_index_are_rewritten_exactly),
        scratch_test(late_rows_go_by_symbol_text_then_time_then_arrival),
        scratch_test(every_type_and_list_survives_a_second_merge),
        scratch_test(a_keyed_table_keeps_the_row_that_arrived_last),
        scratch_test(a_merge_keeps_what_the_user_added_or_refuses),
        scratch_test(parted_is_written_only_where_real_files_confirm_it),
        scratch_test(a_date_reads_alone_whatever_became_of_the_sym_file),
        scratch_test(a_damaged_column_fails_its_own_queries_and_is_never_copied),
        scratch_test(dates_take_turns_among_segments_or_are_split_by_symbol),
        scratch_test(earlier_versions_stay_readable_and_any_change_can_be_undone),
        scratch_test(a_power_cut_leaves_a_change_across_segments_whole_or_undone),
        scratch_test(expiry_deletes_nothing_of_the_users),
        scratch_test(late_rows_add_to_an_adopted_date_and_captured_ones_replace_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
