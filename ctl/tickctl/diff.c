/* ctl/tickctl/diff.c - tickctl diff: two databases, by date, table and symbol.
 *
 * Each side is asked in plain qSQL, so either can be kdb+. Rows come some symbols at a time, or a
 * busy one some of its day at a time, and are compared here in time order, which is the same
 * whether or not a date is closed. */
#include <glib.h>
#include <inttypes.h>

#include "ctl/kdb_client.h"
#include "ctl/tickctl/command.h"
#include "store/disk/hdb.h"
#include "store/formats/print.h"
#include "store/query/query.h"
#include "tp/reader.h"

#define FETCH_ROWS 500000
#define SAMPLE_STEP 997 /* A prime, so that symbols which take turns are all sampled. */

/* Gives, for each symbol that differs: it, both counts, the first row that differs, and both. */
static const char COMPARE[] =
    "{[a;b;c] a:`sym`time xasc c#a; b:`sym`time xasc c#b; if[a~b; :()];"
    " f:{[a;b;g;h;s] x:a $[s in key g;g s;0#0]; y:b $[s in key h;h s;0#0]; if[x~y; :()];"
    "  n:count[x]&count y; i:$[n;min{$[x~y;count x;(x~'y)?0b]}'[value flip n#x;value flip n#y];0];"
    "  enlist(s;count x;count y;i;1 sublist i _ x;1 sublist i _ y)};"
    " raze f[a;b;group a`sym;group b`sym]each asc distinct a[`sym],b`sym}";

struct side {
    const char *name;
    struct database *database;
    struct session *session;
    struct kdb_client *remote;
    struct value *columns; /* Of the table in hand; NULL if it has none of that name. */
    bool is_dated;
    struct value *counts; /* Of the date in hand. */
};

struct diff {
    struct side sides[2];
    struct session *local;
    const char *only_table;
    int32_t first_date, last_date;
    uint64_t limit;
    bool json, with_recv_time;

    struct value *table, *date, *columns;
    uint64_t rows, differences;
    json_t *listed;
};

enum { KEY_TABLE = 0x100, KEY_DATE, KEY_LIMIT, KEY_RECV_TIME, KEY_JSON };

static const struct argp_option options[] = {
    {"table", KEY_TABLE, "T", 0, "Only this table", 0},
    {"date", KEY_DATE, "D[..D]", 0, "Only this date, or these", 0},
    {"limit", KEY_LIMIT, "N", 0, "Show so many differences (default 10); all are counted", 0},
    {"recv-time", KEY_RECV_TIME, NULL, 0, "Compare recvTime too, which each plant sets itself", 0},
    {"json", KEY_JSON, NULL, 0, "Report as JSON", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct diff *diff = state->input;
    switch (key) {
    case KEY_TABLE:
        diff->only_table = text;
        break;
    case KEY_DATE:
        option_dates(state, "--date", text, &diff->first_date, &diff->last_date);
        break;
    case KEY_LIMIT:
        diff->limit = option_count(state, "--limit", text, 0, INT64_MAX);
        break;
    case KEY_RECV_TIME:
        diff->with_recv_time = true;
        break;
    case KEY_JSON:
        diff->json = true;
        break;
    case ARGP_KEY_ARG:
        if (state->arg_num < 2)
            diff->sides[state->arg_num].name = text;
        break;
    case ARGP_KEY_END:
        if (state->arg_num != 2)
            argp_error(state, "give two places, each a directory or HOST:PORT");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool open_side(struct side *side, struct error *err)
{
    if (!g_file_test(side->name, G_FILE_TEST_IS_DIR)) {
        if (!strchr(side->name, ':') && side->name[strspn(side->name, "0123456789")])
            return error_set(err, "%s is neither a directory nor HOST:PORT", side->name);
        return (side->remote = kdb_connect(side->name, err));
    }
    side->database = (plant_exists(side->name) ? reader_open : hdb_open)(side->name, err);
    if (side->database)
        side->session =
            session_new(&(struct session_options){side->database, .view = VIEW_HISTORY});
    return side->database;
}

static void close_side(struct side *side)
{
    kdb_close(side->remote);
    if (side->session)
        session_free(side->session);
    if (side->database)
        side->database->close(side->database);
}

static struct value *call_in(struct session *session, struct value *call)
{
    struct query_error error;
    struct value *result = session_call(session, call, &error);
    if (!result)
        raise_again(&error);
    return value_own(pool_adopt(result));
}

#define CALL(function, ...) list_of(string_from(function), __VA_ARGS__)
#define ask(side, ...)                                            \
    ((side)->remote ? kdb_call((side)->remote, CALL(__VA_ARGS__)) \
                    : call_in((side)->session, CALL(__VA_ARGS__)))
#define compute(diff, ...) call_in((diff)->local, CALL(__VA_ARGS__))

static bool has_name(const struct value *names, const char *name)
{
    for (int64_t i = 0; names->type == TYPE_SYMBOL && i < names->count; i++)
        if (strcmp(symbol_text(names->symbols[i]), name) == 0)
            return true;
    return false;
}

/* Reporting */

static json_t *as_json(struct value *value)
{
    struct output *text = output_in_memory();
    print_json_value(text, value);
    return json_loadb(text->start, output_held(text), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static void print_place(const struct diff *diff, struct output *out, struct value *symbol)
{
    if (diff->date && integer_at(diff->date, 0) != NULL_LONG) {
        print_literal(out, diff->date, KIB);
        output_char(out, ' ');
    }
    for (struct value *name = diff->table; name; name = name == symbol ? NULL : symbol) {
        print_harmless(out, symbol_text(name->symbols[0]), symbol_length(name->symbols[0]));
        output_string(out, name == symbol || !symbol ? ": " : " ");
    }
}

static void report_columns(struct diff *diff, size_t side, struct value *names)
{
    if (!names->count || diff->differences++ >= diff->limit)
        return;
    json_array_append_new(diff->listed,
                          json_pack("{so? so?}", "table", as_json(diff->table),
                                    side ? "columnsOnlyInB" : "columnsOnlyInA", as_json(names)));
    struct output *out = output_to_file(stdout);
    print_place(diff, out, NULL);
    output_string(out, side ? "only B has the columns " : "only A has the columns ");
    print_literal(out, names, 4 * KIB);
    output_char(out, '\n');
    if (!diff->json)
        output_flush(out);
}

static void report_symbol(struct diff *diff, struct value **found)
{
    if (diff->differences++ >= diff->limit)
        return;
    json_int_t in_a = integer_at(found[1], 0), in_b = integer_at(found[2], 0);
    json_int_t row = integer_at(found[3], 0);
    json_array_append_new(diff->listed,
                          json_pack("{so? so? so? sI sI sI so? so?}", "date", as_json(diff->date),
                                    "table", as_json(diff->table), "sym", as_json(found[0]),
                                    "rowsInA", in_a, "rowsInB", in_b, "row", row, "a",
                                    as_json(found[4]), "b", as_json(found[5])));
    if (diff->json)
        return;
    struct output *out = output_to_file(stdout);
    print_place(diff, out, found[0]);
    output_flush(out);
    printf("%lld rows in A and %lld in B; the first to differ is row %lld\n", in_a, in_b, row);
    print_console(out,
                  compute(diff, "{([]side:(count[x]#`A),count[y]#`B),'x,y}", found[4], found[5]),
                  (struct screen){0});
    output_char(out, '\n');
    output_flush(out);
}

/* Comparing */

static struct value *count_symbols(struct diff *diff, struct side *side)
{
    if (!side->columns)
        return compute(diff, "{([]sym:0#`;n:0#0)}", &generic_null);
    /* A column would hide a parameter of the same name, such as y. */
    return side->is_dated
               ? ask(side, "{[t;day__] 0!select n:count i by sym from t where date=day__}",
                     diff->table, diff->date)
               : ask(side, "{0!select n:count i by sym from x}", diff->table);
}

/* `what` and `where` complete a select of some symbols, and may use `times__`. */
static struct value *fetch(struct diff *diff, struct side *side, const char *what,
                           const char *where, struct value *symbols, struct value *times)
{
    char query[200];
    snprintf(query, sizeof query,
             "{[t;day__;syms__;times__] 0!select %sfrom t where %ssym in syms__%s}", what,
             side->is_dated ? "date=day__," : "", where);
    return ask(side, query, diff->table, diff->date, symbols, times);
}

/* Gives COMPARE's answer, and adds the larger side's number of rows to `*count`. */
static struct value *compare_rows(struct diff *diff, const char *where, struct value *symbols,
                                  struct value *times, uint64_t *count)
{
    struct value *rows[2] = {0};
    for (size_t s = 0; s < 2; s++)
        if (diff->sides[s].columns)
            rows[s] = fetch(diff, &diff->sides[s], "", where, symbols, times);
    for (size_t s = 0; s < 2; s++)
        rows[s] = rows[s] ?: value_slice(rows[!s], 0, 0);
    *count += MAX(rows[0]->count, rows[1]->count);
    struct value *found = compute(diff, COMPARE, rows[0], rows[1], diff->columns);
    progress_clear();
    return found;
}

static void compare_symbols(struct diff *diff, struct value *symbols)
{
    struct value *found = compare_rows(diff, "", symbols, symbols, &diff->rows);
    for (int64_t i = 0; i < found->count; i++)
        report_symbol(diff, value_item(found, i)->items);
}

/* Rising times, with about FETCH_ROWS rows of the two sides between them. Where the sides' types
 * differ, so does the first row, and the larger sample will do. */
static struct value *choose_cuts(struct diff *diff, struct value *symbol)
{
    struct value *samples[2];
    for (size_t s = 0; s < 2; s++)
        samples[s] = !diff->sides[s].columns
                         ? list_new(0)
                         : fetch(diff, &diff->sides[s], "time ", ",0=i mod times__", symbol,
                                 atom_long(SAMPLE_STEP))
                               ->columns->items[0];
    return compute(diff,
                   "{[a;b;n] t:asc $[(type a)=type b;a,b;(count a)<count b;b;a];"
                   " distinct t where(n-1)=(til count t)mod n}",
                   samples[0], samples[1], atom_long(FETCH_ROWS / SAMPLE_STEP));
}

static void compare_busy_symbol(struct diff *diff, struct value *symbol, int64_t rows)
{
    struct value *cuts = choose_cuts(diff, symbol);
    uint64_t done = 0;
    size_t mark = pool_mark();
    for (int64_t i = 0; i <= cuts->count; i++, pool_drain(mark)) {
        int64_t first = MAX(i - 1, 0), end = MIN(i + 1, cuts->count), same = done;
        const char *where = !cuts->count       ? ""
                            : i == 0           ? ",time<first times__"
                            : i == cuts->count ? ",time>=first times__"
                                               : ",time>=first times__,time<last times__";
        struct value *found =
            compare_rows(diff, where, symbol, value_slice(cuts, first, end - first), &done);
        if (found->count) {
            found = compute(diff,
                            "{[f;a;b;k] n:{sum x[`n]where x[`sym]=y};"
                            " (f 0;n[a;f 0];n[b;f 0];k+f 3;f 4;f 5)}",
                            value_item(found, 0), diff->sides[0].counts, diff->sides[1].counts,
                            atom_long(same));
            report_symbol(diff, found->items);
            break;
        }
        progress_show("%" PRIu64 " rows compared", diff->rows + done);
    }
    diff->rows += rows;
}

static void compare_date(struct diff *diff)
{
    for (size_t s = 0; s < 2; s++)
        diff->sides[s].counts = count_symbols(diff, &diff->sides[s]);
    struct value *counts = compute(diff, "{0!select max n by sym from x,y}", diff->sides[0].counts,
                                   diff->sides[1].counts);
    struct value *symbols = counts->columns->items[0], *rows = counts->columns->items[1];
    size_t mark = pool_mark();
    for (int64_t first = 0, end = 0; first < symbols->count; first = end, pool_drain(mark)) {
        int64_t sum = integer_at(rows, end++);
        while (end < symbols->count && sum + integer_at(rows, end) <= FETCH_ROWS)
            sum += integer_at(rows, end++);
        if (sum > FETCH_ROWS)
            compare_busy_symbol(diff, value_slice(symbols, first, 1), sum);
        else
            compare_symbols(diff, value_slice(symbols, first, end - first));
        progress_show("%" PRIu64 " rows compared", diff->rows);
    }
}

/* A kdb+ RDB has no dates, and is taken to hold the other side's last. */
static struct value *list_dates(struct diff *diff)
{
    struct value *dates = vector_new(TYPE_DATE, 0);
    bool is_one = false;
    for (struct side *side = diff->sides; side < diff->sides + 2; side++) {
        is_one |= side->columns && !side->is_dated;
        if (side->is_dated)
            dates = compute(
                diff, "{asc distinct x,`date$y}", dates,
                ask(side,
                    "{[t;days__] (0!select n:count i by date from t where date within "
                    "days__)`date}",
                    diff->table,
                    vector_from(TYPE_DATE, (int32_t[]){diff->first_date, diff->last_date}, 2)));
    }
    return is_one ? compute(diff, "{-1#0Nd,x}", dates) : dates;
}

static void compare_table(struct diff *diff, struct value **names)
{
    const char *name = symbol_text(diff->table->symbols[0]);
    struct value *own[2];
    for (size_t s = 0; s < 2; s++) {
        struct side *side = &diff->sides[s];
        side->columns = has_name(names[s], name) ? ask(side, "cols", diff->table) : NULL;
        side->is_dated = side->columns && has_name(side->columns, "date");
        if (side->columns && !(has_name(side->columns, "time") && has_name(side->columns, "sym"))) {
            fprintf(stderr, "%s is left out, as it lacks time or sym\n", name);
            return;
        }
    }
    for (size_t s = 0; s < 2; s++)
        own[s] =
            compute(diff, diff->with_recv_time ? "{x except`date}" : "{x except`date`recvTime}",
                    diff->sides[s].columns ?: diff->sides[!s].columns);
    diff->date = NULL;
    for (size_t s = 0; s < 2; s++) /* kdb+ has no rev. */
        report_columns(diff, s, compute(diff, "{x except y,`rev}", own[s], own[!s]));
    diff->columns = compute(diff, "{`time`sym union x inter y}", own[0], own[1]);
    struct value *dates = list_dates(diff);
    size_t mark = pool_mark();
    for (int64_t d = 0; d < dates->count; d++, pool_drain(mark)) {
        diff->date = value_item(dates, d);
        compare_date(diff);
    }
}

static void compare(void *context)
{
    struct diff *diff = context;
    struct value *names[2];
    for (size_t s = 0; s < 2; s++)
        names[s] = ask(&diff->sides[s], "{tables[]}", &generic_null);
    struct value *all = compute(diff, "{asc(x union y)except`gaps}", names[0], names[1]);
    if (diff->only_table && !has_name(all, diff->only_table))
        raise_error(diff->only_table, "neither has such a table");
    size_t mark = pool_mark();
    for (int64_t t = 0; t < all->count; t++, pool_drain(mark)) {
        diff->table = value_item(all, t);
        if (!diff->only_table || strcmp(diff->only_table, symbol_text(all->symbols[t])) == 0)
            compare_table(diff, names);
    }
}

int command_diff(int argc, char **argv)
{
    static const struct argp argp = {
        options, parse_option, "A B",
        .doc =
            "Compare two databases by date, table and symbol, and print the first rows that "
            "differ. Each is a tickd or kdb+ directory, or the HOST:PORT of either. Exits with 1 "
            "if they differ.\vExample:\n  tickctl diff db localhost:5011"};
    struct diff diff = {
        .first_date = CALENDAR_DATE_MIN, .last_date = CALENDAR_DATE_MAX, .limit = 10};
    argp_parse(&argp, argc, argv, 0, NULL, &diff);
    diff.local = session_new(&(struct session_options){0});
    diff.listed = json_array();

    struct error err;
    bool ok = open_side(&diff.sides[0], &err) && open_side(&diff.sides[1], &err) &&
              kdb_try(compare, &diff, &err);
    progress_clear();
    if (ok && diff.json)
        command_print_json(json_pack("{sb sI sI sO}", "same", !diff.differences, "rows",
                                     (json_int_t)diff.rows, "differences",
                                     (json_int_t)diff.differences, "first", diff.listed));
    else if (ok && diff.differences)
        printf("%" PRIu64 " difference%s in %" PRIu64 " rows\n", diff.differences,
               diff.differences == 1 ? "" : "s", diff.rows);
    else if (ok)
        printf("the same: %" PRIu64 " rows\n", diff.rows);
    json_decref(diff.listed);
    session_free(diff.local);
    close_side(&diff.sides[0]);
    close_side(&diff.sides[1]);
    return !ok ? command_fail(&err) : diff.differences ? EXIT_FAILED : EXIT_DONE;
}
