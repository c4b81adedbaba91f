/* tests/fuzz/texts.c - what people type and save: queries, schemas, and CSV and TAQ files. */
#include "store/formats/text_reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/sliced_table.h"

#define ROWS 200

/* Queries. The names are those that the seeds use. */

static const char variables[] = "T:trade;M:flip flip select from trade;S:3#distinct M`sym;"
                                "H:M[`time]99;L:select date,sym,venue,slot,time from 9#M;"
                                "t:([]a:1 2 3;b:`x`y`x;c:1.5 0n 3);k:1!t;d:`a`b!1 2;x:til 5";

static struct database *table(enum layout layout)
{
    static struct plain_row *rows;
    static struct database *layouts[LAYOUT_COUNT];
    rows = rows ?: plain_rows_new(ROWS, 1);
    return layouts[layout] = layouts[layout] ?: sliced_database(rows, ROWS, layout);
}

static void set_variables(struct session *session)
{
    static const char *const names[] = {"M", "S", "H", "L", "t", "k", "d", "x"};
    static struct value *values[COUNT_OF(names)];
    struct query_error error;
    if (!values[0]) {
        struct session *maker = session_new(&(struct session_options){.database = table(0)});
        require(session_evaluate(maker, variables, strlen(variables), &error));
        for (size_t n = 0; n < COUNT_OF(names); n++)
            require((values[n] = session_evaluate(maker, names[n], strlen(names[n]), &error)));
        session_free(maker);
    }
    for (size_t n = 0; n < COUNT_OF(names); n++)
        session_set(session, names[n], values[n]);
}

static void ignore_report(void *context, int line, const char *message)
{
}

static void run_query(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    query_is_unfinished(text, size);
    query_check(text, size, ignore_report, NULL);
    struct session *session = fuzz_session(table(size % LAYOUT_COUNT));
    struct query_error error;
    set_variables(session);
    struct value *result = session_evaluate(session, text, size, &error);
    require(result || error.offset <= (int64_t)size);
    read_value(result);
    session_free(session);
}

static void sow_lines(const char *path)
{
    g_autoptr(GRegex) stored = g_regex_new("\\bT\\b", 0, 0, NULL);
    g_autofree char *text = g_regex_replace_literal(stored, read_file(path), -1, 0, "trade", 0, 0);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *arrow = strstr(*line, " ==> ");
        if (**line != '/')
            seed_add(*line, arrow ? (size_t)(arrow - *line) : strlen(*line));
    }
}

static void sow_query(void)
{
    for_each_file("tests/{language,executor}/*.q", sow_lines);
}

const struct fuzz_target fuzz_query = {"query", run_query, sow_query};

/* Schemas. What is saved in plant.json must read back the same. */

static void run_schema(const uint8_t *data, size_t size)
{
    struct error err;
    struct schema *schema = schema_read(fuzz_file("sym.q", data, size), &err);
    if (!schema)
        return;
    g_autofree char *saved = schema_format(schema);
    struct schema *again = schema_parse(saved, "saved", &err);
    require(again);
    g_autofree char *saved_again = schema_format(again);
    require(strcmp(saved, saved_again) == 0);
    schema_free(schema_extend(fuzz_plant->schema, schema, &err));
    schema_free(again);
    schema_free(schema);
}

static void sow_schema(void)
{
    g_autofree char *text = schema_format(fuzz_plant->schema);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        seed_add(*line, strlen(*line));
    for_each_file("{nic-config,nic-config/*,tests/interop}/*.q", seed_file);
}

const struct fuzz_target fuzz_schema = {"schema", run_schema, sow_schema};

/* Text files. The size chooses the options. */

static bool take_rows(void *context, uint64_t order, const struct table_def *def, int32_t date,
                      struct partition *rows, struct error *err)
{
    read_partition(def, rows);
    *(_Atomic uint64_t *)context += rows->rows;
    return true;
}

static void ignore_progress(void *context, const struct input *input, uint64_t rows)
{
}

static void run_text(const uint8_t *data, size_t size)
{
    struct error err;
    struct input *input = input_open(fuzz_file("in-20260713.csv", data, size), &err);
    if (!input)
        return;
    struct text_options options = {
        .date = NULL_INT, .skip_bad_lines = size & 1, .skip_unknown_columns = size & 2};
    struct text_summary summary;
    _Atomic uint64_t rows = 0;
    if (text_read(input, &options, fuzz_plant->schema, fuzz_plant->calendar,
                  &(struct text_sink){&rows, take_rows, ignore_progress, NULL}, &summary, &err))
        require(summary.rows == rows);
    input_close(input);
}

static void sow_text(void)
{
    static const char *const files[] = {
        "time,sym,price,size\n09:30:00.5,A,\"1,234.5\",7\n3:00 PM,\"N\"\"A\",0.25,1e3\n",
        "\xef\xbb\xbfTrades\r\n\r\nDate;Time;Sym;Price;Size\r\n13.07.2026;09:30;A;1.234,5;7\r\n",
        ("time\tsym\tb\tg\tx\th\ti\tj\te\tf\tc\tm\td\tz\tn\tu\tv\tt\n2026-07-13T14:00:00+01:00\tA\t"
         "true\t00000000-0000-0000-0000-000000000001\t0a\t1\t2\t3\t1.5\t-1e-3\tc\t2026.07m\t"
         "13 Jul 2026\t2026.07.13T10:00:00.000\t0D01:00:00\t10:00\t10:00:01\t10:00:01.002\n"),
        "time,sym,note,tags,levels\n0D10:00,A,\"two\nlines\",a b,1 2.5\n",
        "time,sym,note[long],tags,levels\n2026.07.13D10:00,A,1 2,`a`b,\n",
    };
    for (size_t f = 0; f < COUNT_OF(files); f++)
        seed_add(files[f], strlen(files[f]));
    for_each_file(REFERENCE "feeds/taq/*.psv", seed_file);
}

const struct fuzz_target fuzz_text = {"text", run_text, sow_text};
