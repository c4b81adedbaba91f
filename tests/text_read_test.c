/* The text reader alone: what it makes of each spelling, and what it says of each mistake. */
#include "base/log.h"
#include "store/formats/csv_write.h"
#include "store/formats/text_reader.h"
#include "tests/support/support.h"

static const char schema_text[] =
    "t:([] time:`timespan$(); sym:`symbol$(); price:`float$(); size:`int$())\n"
    "utc:([] time:`timestamp$(); sym:`symbol$(); other:`timestamp$(); span:`timespan$())\n"
    "note:([] time:`timespan$(); sym:`symbol$(); flag:`char$(); text:())\n"
    "every:([] time:`timespan$(); sym:`symbol$(); b:`boolean$(); g:`guid$(); x:`byte$();"
    " h:`short$(); i:`int$(); j:`long$(); e:`real$(); f:`float$(); m:`month$(); d:`date$();"
    " z:`datetime$(); u:`minute$(); v:`second$(); t:`time$())\n";

#define HEADER "time,sym,price,size\n"
#define CLEAN_ROWS                                 \
    "2026-07-13,0D09:30:00.500000000,A,1234.5,7\n" \
    "2026-07-13,0D15:00:00.000000000,NA,0.25,12000\n"

struct reading {
    const char *name, *zone, *schema;
    struct text_options options;
    struct text_summary summary;
    FILE *out;
};

static bool print_rows(void *context, uint64_t order, const struct table_def *table, int32_t date,
                       struct partition *rows, struct error *err)
{
    struct reading *reading = context;
    struct date_text day = date_format(date, '-');
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct csv_writer *csv = csv_writer_new(table, table, "date", day.text, out);
    struct walk *walk = walk_new(table, rows, WALK_BY_PLACE, 10000, err);
    bool ok = walk;
    for (struct batch batch; ok && (ok = walk_next(walk, &batch, err)) && batch.rows;)
        ok = csv_writer_add(csv, &batch, err);
    walk_free(walk);
    csv_writer_free(csv);
    fclose(out);
    fputs(strchr(text, '\n') + 1, reading->out);
    free(text);
    return ok;
}

static void ignore_progress(void *context, const struct input *input, uint64_t rows)
{
}

/* Gives the rows as CSV with no header, or the error. */
static char *read_as(struct reading *reading, const char *text)
{
    const char *name = reading->name ? reading->name : "in-20260713.csv";
    struct schema *schema;
    struct calendar *calendar;
    struct input *input;
    write_file(name, text);
    assert_ok(schema = schema_parse(reading->schema ? reading->schema : schema_text, "test", err));
    assert_ok(calendar = calendar_new(reading->zone ? reading->zone : TAQ_ZONE, 0, err));
    assert_ok(input = input_open(name, err));
    char *rows;
    size_t size;
    reading->out = open_memstream(&rows, &size);
    reading->options.date = reading->options.date ? reading->options.date : NULL_INT;
    struct error err;
    bool ok = text_read(input, &reading->options, schema, calendar,
                        &(struct text_sink){reading, print_rows, ignore_progress, NULL},
                        &reading->summary, &err);
    fclose(reading->out);
    char *result = text_of("%s", ok ? rows : err.text);
    free(rows);
    input_close(input);
    calendar_free(calendar);
    schema_free(schema);
    return result;
}

static char *read_text(const char *text)
{
    return read_as(&(struct reading){0}, text);
}

static void text_as_people_save_it_gives_the_same_rows_and_hash(void **state)
{
    static const char *const spellings[] = {
        HEADER "09:30:00.5,A,1234.5,7\n15:00,NA,.25,12000",
        "\xef\xbb\xbftime,sym,price,size\r\n09:30:00.5,A,1234.5,7\r\n15:00,NA,.25,12000\r\n",
        "time,sym,price,size\r09:30:00.5,A,1234.5,7\r15:00,NA,.25,12000\r",
        "Trades, by symbol, time\n\nTIME;Symbol;Price;SIZE\n9:30:00,5;A;1.234,5;7\n;;;\n\n"
        "3:00 PM;NA;0,25;12.000\n\n",
        "sep=\t\nsize\tprice\tsym\ttime\n7\t1,234.50\tA\t0D09:30:00.500000000\n"
        "12,000\t2.5e-1\tNA \t15:00:00\nEND\n",
        "\"time\",\"sym\",\"price\",\"size\"\n\"09:30:00.5\",\"A\",\"1234.5\",\"7\"\n"
        "\"15:00\",\"NA\",\"0.25\",\"12000.0\"\n",
        "time , sym , price , size\n09:30:00.5 , A , +1234.5 , 7\n15:00 , \"NA\" , 0.25 , 12000\n",
        ",time,sym,price,size,\n0,09:30:00.5,A,1234.5,7,\n1,15:00,NA,0.25,12000,\n",
        HEADER "09:30:00.5,A,1234.5,7\n" HEADER "15:00,NA,.25,1.2000E+04,,\n",
        "date," HEADER "07/13/2026,09:30:00.5,A,1234.5,7\n13-Jul-2026,15:00,NA,.25,12000\n",
        "date," HEADER "13.07.2026,09:30:00.5,A,1234.5,7\n\"July 13, 2026\",15:00,NA,.25,12000\n",
        HEADER "2026-07-13 09:30:00.5,A,1234.5,7\n2026-07-13T19:00:00Z,NA,.25,12000\n",
        HEADER "1783949400500,A,1234.5,7\n2026.07.13D21:00:00+02:00,NA,.25,12000\n",
        HEADER "1783949400.5,A,1234.5,7\n1783969200000.0,NA,.25,12000\n",
        HEADER "2026-07-13 09:30:00.5-04,A,1234.5,7\n2026-07-13 15:00:00-04,NA,.25,12000\n",
        HEADER "2026-07-13T09:30:00.5-0400,A,1234.5,7\n2026-07-13T14:00:00-0500,NA,.25,12000\n",
        HEADER "2026-07-13 09:30:00.5 AM,A,1234.5,7\n2026-07-13 03:00:00 PM,NA,.25,12000\n",
        ",Unnamed: 0,index," HEADER "0,0,4,09:30:00.5,A,1234.5,7\n1,1,9,15:00,NA,.25,12000\n",
        "date," HEADER "2026-07-13 00:00:00-04:00,0 days 09:30:00.500000,A,1.2345e3,7e0\n"
        "2026-07-13 00:00:00-04:00,0 days 15:00:00,NA,2.500000000000000000e-01,12000\n",
    };
    struct reading first = {0};
    read_as(&first, spellings[0]);
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct reading reading = {0};
        assert_string_equal(read_as(&reading, spellings[i]), CLEAN_ROWS);
        assert_string_equal(reading.summary.hash, first.summary.hash);
    }
    struct reading other_date = {.options.date = 1}, other_value = {0};
    read_as(&other_date, spellings[0]);
    read_as(&other_value, HEADER "09:30:00.5,B,1234.5,7\n15:00,NA,.25,12000");
    assert_string_not_equal(other_date.summary.hash, first.summary.hash);
    assert_string_not_equal(other_value.summary.hash, first.summary.hash);
}

static void a_mistake_is_named_by_line_column_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {HEADER "09:30,A,1,1\n\n09:30,A,abc,x\n",
         "in-20260713.csv line 4, column 3 (price): 'abc' is not a number"},
        {HEADER "09:30,A,1,1.5\n", "column 4 (size): '1.5' is not a whole number"},
        {HEADER "09:30,A,1,2147483648\n", "is out of the column's range"},
        {HEADER "09:30,A,1e999,1\n", "is out of the column's range"},
        {HEADER "09:30,A,1.2.3,1\n", "'1.2.3' is not a number"},
        {HEADER "09:30,A,.,1\n", "'.' is not a number"},
        {HEADER "09:30,A,1,5.2E+08\n", "scientific notation"},
        {HEADER "09:30,A,\"1,234\",1\n", "--decimal"},
        {HEADER "09:30,A,1\n", "line 2, column 4: the line has 3 fields, but the header has 4"},
        {HEADER "09:30,A,1,1,1\n", "the line has 5 fields"},
        {HEADER "25:00,A,1,1\n", "column 1 (time): '25:00' is not a time of day"},
        {HEADER ",A,1,1\n", "is not a time, which every row needs"},
        {HEADER "09:30:00.1234567891,A,1,1\n", "finer than a nanosecond"},
        {HEADER "2026-02-30 09:30,A,1,1\n", "is not a day of the calendar"},
        {HEADER "01/02/2026 09:30,A,1,1\n", "--date-order"},
        {HEADER "1900-01-01T00:00:00Z,A,1,1\n", "1970 to 2199"},
        {HEADER "09:30,\"A,1,1\n09:31,B,1,1\n", "line 2, column 2 (sym): '\"A' has a quote that"},
        {HEADER "09:30,\"A\"B,1,1\n", "has text after its closing quote"},
        {HEADER "09:30,caf\xe9,1,1\n", "is not UTF-8"},
        {"time,sym,flag,text\n09:30,A,x,\"two\nlines\"\n09:30,A,xy,\n",
         "line 4, column 3 (flag): 'xy' is more than one character"},
        {"time,sym,price,size,venue\n", "column 5, 'venue', is not in the table t"},
        {"time,sym,price,Price\n", "columns 3 and 4 are both 'price'"},
        {"," HEADER "XNYS,09:30,A,1,1\n", "column 1 has no heading"},
        {"index," HEADER "SPX,09:30,A,1,1\n", "column 1, 'index', is not in the table"},
        {HEADER "30:00.1,A,1,1\n", "a spreadsheet has dropped the hour"},
        {HEADER "46216.39583,A,1,1\n", "has lost its date format"},
        {"time,sym,j\n09:30,A,1E+11\n", "scientific notation"},
        {"time,sym,date,price\n09:30,A,soon,1\n", "column 3 (date): 'soon' is not a date"},
        {"date," HEADER "2026-07-13,1970-01-01 09:30,A,1,1\n", "is not on the date that"},
        {"date," HEADER "2026-07-13,3600000000000,A,1,1\n", "is not on the date that"},
        {"time,sym,span\n09:30,A,1500000000\n", "is a number with no unit"},
        {"time,price,size\n", "the header has no column 'sym'"},
        {"time,sym\n", "name the table with --table"},
        {"09:30,A,1,1\n", "has no header"},
        {"", "is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(read_text(cases[i][0]), cases[i][1]);
    assert_contains(read_as(&(struct reading){.name = "x.csv"}, HEADER "09:30,A,1,1\n"), "--date");
}

static void spaces_count_unless_they_lay_the_file_out(void **state)
{
    const char *row = "2026-07-13,0D09:30:00.000000000,A,x,\"  I \"\n";
    assert_string_equal(read_text("time,sym,flag,text\n09:30, A,x,  I \n"), row);
    assert_string_equal(read_text(" time , sym , flag , text\n09:30,A,x,  I \n"), row);
    assert_string_equal(read_text("time, sym, flag, text\n09:30, A, x,   I \n"), row);
}

static void options_settle_what_is_ambiguous(void **state)
{
    const char *text = "time;sym;price;venue\n01/02/2026 09:30;A;1,234;X\n";
    struct reading reading = {.options = {.style = {',', 'd'}, .skip_unknown_columns = true}};
    assert_string_equal(read_as(&reading, text), "2026-02-01,0D09:30:00.000000000,A,1.234,\n");
    reading.options.style = (struct text_style){.point = '.', .date_order = 'm'};
    assert_string_equal(read_as(&reading, text), "2026-01-02,0D09:30:00.000000000,A,1234,\n");
}

static void a_date_that_can_be_read_one_way_settles_the_others(void **state)
{
    assert_string_equal(read_text(HEADER "7/1/2026 9:30,A,1,1\n7/13/2026 9:30,A,-1.5,-2\n"),
                        "2026-07-01,0D09:30:00.000000000,A,1,1\n"
                        "2026-07-13,0D09:30:00.000000000,A,-1.5,-2\n");
    assert_string_equal(read_text("date," HEADER "7/1/2026,9:30,A,1,1\n13/1/2026,9:30,A,1,1\n"),
                        "2026-01-07,0D09:30:00.000000000,A,1,1\n"
                        "2026-01-13,0D09:30:00.000000000,A,1,1\n");
    assert_contains(read_text("date," HEADER "7/1/2026,9:30,A,1,1\n13/1/2026,9:30,A,1,1\n"
                              "1/13/2026,9:30,A,1,1\n"),
                    "--date-order");
}

static void lengths_of_time_are_read_as_pandas_and_sql_write_them(void **state)
{
    static const char *const cases[][2] = {
        {"-1 days +23:59:59", "-0D00:00:01.000000000"},
        {"-1 day -02:00:00", "-1D02:00:00.000000000"},
        {"1 day 02:00:00.25", "1D02:00:00.250000000"},
        {"2 days", "2D00:00:00.000000000"},
        {"1783949400000000001", "0D09:30:00.000000001"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(
            read_text(text_of("time,sym,span\n09:30,A,%s\n", cases[i][0])),
            text_of("2026-07-13,2026-07-13T13:30:00.000000000,A,,%s\n", cases[i][1]));
}

static void a_row_takes_its_date_from_its_instant(void **state)
{
    assert_string_equal(read_text("time,sym,other,span\n"
                                  "2026-07-14T03:59:59.999999999,A,09:30,2026-07-13T13:30Z\n"
                                  "2026-07-14T04:00,B,inf,-1D00:00:01\n"
                                  "09:30,C,,\n"),
                        "2026-07-13,2026-07-14T03:59:59.999999999,A,2026-07-13T13:30:00.000000000,"
                        "0D09:30:00.000000000\n"
                        "2026-07-13,2026-07-13T13:30:00.000000000,C,,\n"
                        "2026-07-14,2026-07-14T04:00:00.000000000,B,inf,-1D00:00:01.000000000\n");
}

static void taq_times_are_eastern_whatever_the_plant(void **state)
{
    const char *text = "Time|Exchange|Symbol|Trade_Volume|Trade_Price|Participant_Timestamp\n"
                       "093000000000001|N|BRK B|.1|.0411|93000000000000\n"
                       "200000123|N|END|5|10|\n"
                       "END|20260713|2|||\n";
    struct reading reading = {
        .zone = "UTC",
        .schema = "trade:([] time:`timespan$(); sym:`symbol$(); price:`real$(); size:`float$();"
                  " participantTimestamp:`timestamp$())",
    };
    assert_string_equal(
        read_as(&reading, text),
        "2026-07-13,0D13:30:00.000000001,BRK B,0.0411,0.1,2026-07-13T13:30:00.000000000\n"
        "2026-07-14,0D00:00:00.123000000,END,10,5,\n");
}

static void the_master_s_trailer_is_not_the_ticker_end(void **state)
{
    struct reading reading = {0};
    char *rows = read_as(&reading, "Symbol|Security_Description|CUSIP|Round_Lot|TradedOnCHX\n"
                                   "END|\"E\" Corp|123|100|1\n||||\nEND|20260713|1||\n");
    assert_int_equal(reading.summary.rows, 1);
    assert_non_null(reading.summary.declaration);
    assert_contains(rows, "2026-07-13,0D00:00:00.000000000,END,\"\"\"E\"\" Corp\",123,");
}

static void every_type_reads_back_as_it_is_written(void **state)
{
    const char *rows =
        "2026-07-13,0D09:30:00.000000001,'=A/../b,1,00112233-4455-6677-8899-aabbccddeeff,ff,-32767,"
        "2147483647,-9223372036854775807,0.1,1e-300,1999-12,1900-01-01,2026-07-13T09:30:00.123,"
        "25:00,-00:00:01,09:30:00.001\n"
        "2026-07-13,,\" ''+\",0,,00,,,,,,,,,,,\n"
        "2026-07-13,-0D06:00:00.000000000,''@,0,,00,0,0,0,inf,-inf,inf,-inf,inf,inf,inf,-inf\n";
    assert_string_equal(read_text(text_of("date,time,sym,b,g,x,h,i,j,e,f,m,d,z,u,v,t\n%s", rows)),
                        rows);
    static const char *const lists[][2] = {
        {"text", "\"a,\"\"b\"\"\r\nc\""},
        {"text", "'-x"},
        {"text[float]", "'-1.5 0N 2"},
        {"text[symbol]", "a\\ b \\N \\\\N"},
        {"text[timestamp]", "2026-07-13T00:00:00.000000001 0N"},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        rows = text_of("2026-07-13,0D09:30:00.000000000,A,'=,%s\n", lists[i][1]);
        assert_string_equal(read_text(text_of("date,time,sym,flag,%s\n%s", lists[i][0], rows)),
                            rows);
    }
}

static void decimals_are_correctly_rounded(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new("time,sym,j,e,f\n");
    g_autoptr(GPtrArray) numbers = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < 20000; i++) {
        GString *number = g_string_new(NULL);
        for (int digits = g_rand_int_range(random, 1, 19); digits > 0; digits--)
            g_string_append_c(number, '0' + g_rand_int_range(random, 0, 10));
        g_string_append_printf(text, "09:30,A,%s,", number->str);
        g_ptr_array_add(numbers, g_strdup(number->str));
        g_string_insert_c(number, g_rand_int_range(random, 0, number->len + 1), '.');
        g_string_prepend(number, i % 3 ? "" : "-");
        g_string_append_printf(text, "%s,%s\n", number->str, number->str);
        g_ptr_array_add(numbers, g_string_free(number, false));
    }
    char *at = read_text(text->str);
    for (size_t i = 0; i < numbers->len; i += 2) {
        for (int commas = 0; commas < 8; at++)
            commas += *at == ',';
        assert_true(strtoll(at, &at, 10) == strtoll(numbers->pdata[i], NULL, 10));
        assert_true(strtof(at + 1, &at) == strtof(numbers->pdata[i + 1], NULL));
        assert_true(strtod(at + 1, &at) == strtod(numbers->pdata[i + 1], NULL));
        at = rawmemchr(at, '\n');
    }
}

/* Long enough for many pieces, with quoted newlines wherever one might be cut. */
static void a_long_file_keeps_its_order_and_its_line_numbers(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autoptr(GString) text = g_string_new("time,sym,flag,text\n"), rows = g_string_new(NULL);
    size_t line = 2, first_bad = 0, bad = 0;
    for (int i = 0; i < 60000; i++, line++) {
        bool plain = i / 3000 % 2 || g_rand_boolean(random);
        if (i > 30000 && g_rand_int_range(random, 0, 2000) == 0) {
            g_string_append(text, bad++ % 2 ? "09:30,A,,,extra\n" : "09:30,A,\n");
            first_bad = first_bad ? first_bad : line;
            continue;
        }
        size_t start = text->len;
        g_string_append_printf(text, "0D09:30:00.%09d,S%d,x,%s\n", i, i % 5000,
                               plain ? "plain" : "\"\n,\"\"\n\"");
        g_string_append(g_string_append(rows, "2026-07-13,"), text->str + start);
        line += plain ? 0 : 2;
    }
    assert_contains(read_text(text->str), text_of("line %zu, column 4", first_bad));
    struct reading skipping = {.options.skip_bad_lines = true};
    assert_true(strcmp(read_as(&skipping, text->str), rows->str) == 0);
    assert_int_equal(skipping.summary.bad_lines, bad);
}

static void an_endless_line_is_refused(void **state)
{
    g_autofree char *filler = g_strnfill(3 * TEXT_LINE_MAX, 'x');
    assert_contains(read_text(text_of(HEADER "09:30,A,1,1\n09:30,\"%s", filler)),
                    "line 3 is longer than 16 MB");
}

static void mangled_text_gives_rows_or_a_message(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    static const char noise[] = ",,\"\"\n\r '.-:0919eDT\xff";
    for (int round = 0; round < 150; round++) {
        g_autoptr(GString) text = g_string_new("time,sym,h,e,f,d,z,m,g\n");
        size_t header = text->len;
        for (int i = 0; i < 40; i++)
            g_string_append(text,
                            "2026-07-13T09:30:00.5,A,1,2.5,1e3,13 Jul 2026,20260713,2026-07,\n");
        for (int i = 0; i < 30; i++)
            text->str[g_rand_int_range(random, header, text->len)] =
                noise[g_rand_int_range(random, 0, sizeof noise - 1)];
        struct reading reading = {.options.skip_bad_lines = true};
        read_as(&reading, text->str);
        assert_in_range(reading.summary.rows + reading.summary.bad_lines, 1, 70);
    }
}

int main(void)
{
    log_set_threshold(LOG_LEVEL_ERROR);
    const struct CMUnitTest tests[] = {
        scratch_test(text_as_people_save_it_gives_the_same_rows_and_hash),
        scratch_test(a_mistake_is_named_by_line_column_and_cause),
        scratch_test(spaces_count_unless_they_lay_the_file_out),
        scratch_test(options_settle_what_is_ambiguous),
        scratch_test(a_date_that_can_be_read_one_way_settles_the_others),
        scratch_test(lengths_of_time_are_read_as_pandas_and_sql_write_them),
        scratch_test(a_row_takes_its_date_from_its_instant),
        scratch_test(taq_times_are_eastern_whatever_the_plant),
        scratch_test(the_master_s_trailer_is_not_the_ticker_end),
        scratch_test(every_type_reads_back_as_it_is_written),
        scratch_test(decimals_are_correctly_rounded),
        scratch_test(a_long_file_keeps_its_order_and_its_line_numbers),
        scratch_test(an_endless_line_is_refused),
        scratch_test(mangled_text_gives_rows_or_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
