/* Seeded random selects, against an evaluator that goes row by row and shares no code with the
 * executor. TICKD_LONG_TESTS=1 tries many more. */
#include <math.h>
#include <stdlib.h>

#include "base/threads.h"
#include "store/query/query.h"
#include "tests/support/sliced_table.h"
#include "tests/support/support.h"

#define ROWS 40000
#define PARTS_MAX 3

/* Every value is a double here: null is NaN, a symbol its id and a char its code. */
struct term {
    char op; /* 'c' a column, 'k' a constant, or the operator. */
    const char *text;
    double numbers[80];
    size_t count;
    bool is_symbol;
    const struct term *x, *y;
};

static GRand *chance;
static GPtrArray *terms;
static struct plain_row *rows;

static int pick(int count)
{
    return g_rand_int_range(chance, 0, count);
}

static struct term *term_new(struct term term)
{
    g_ptr_array_add(terms, g_memdup2(&term, sizeof term));
    return terms->pdata[terms->len - 1];
}

static struct term *column(const char *name)
{
    return term_new((struct term){'c', name, .is_symbol = !strcmp(name, "sym") || *name == 'v'});
}

static struct term *constant(double number, const char *text)
{
    return term_new((struct term){'k', text, .numbers = {number}});
}

static struct term *whole(int n)
{
    return constant(n, text_of("(%d)", n));
}

static struct term *binary(char op, const char *name, const struct term *x, const struct term *y)
{
    return term_new(
        (struct term){op, text_of("(%s %s %s)", x->text, name, y->text), .x = x, .y = y});
}

static const struct term *number(int depth)
{
    if (!depth || !pick(3))
        return column((const char *[]){"price", "slot", "id", "i", "price", "slot"}[pick(6)]);
    int op = pick(5);
    return binary(
        "+-*&|" [op], (const char *[]) { "+", "-", "*", "&", "|" }[op], number(depth - 1),
        op == 2 || pick(2) ? whole(pick(9) - 2) : number(depth - 1));
}

static const struct term *comparison(const struct term *x, const struct term *y)
{
    int op = pick(6);
    bool swaps = !pick(4);
    return binary(
        "=n<l>g" [op], (const char *[]) { "=", "<>", "<", "<=", ">", ">=" }[op], swaps ? y : x,
        swaps ? x : y);
}

static const struct term *symbols_test(const char *name)
{
    struct term test = {'i', .count = (size_t[]){1, 1, 2, 5, 30, 80}[pick(6)], .x = column(name)};
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t s = 0; s < test.count; s++) {
        symbol_id symbol = pick(20) ? rows[pick(ROWS)].sym : symbol_of("NOWHERE");
        test.numbers[s] = symbol;
        g_string_append_printf(text, "`%s", symbol_text(symbol));
    }
    test.text = text_of("(%s %s %s)", name, test.count == 1 && pick(2) ? "=" : "in", text->str);
    return term_new(test);
}

static const struct term *test(int depth)
{
    int time = pick(ROWS / 3) >> pick(8), length = pick(ROWS / 3) >> pick(10), date = pick(4);
    switch (pick(depth ? 10 : 8)) {
    case 0:
    case 1:
        return symbols_test(pick(5) ? "sym" : "venue");
    case 2:
        return comparison(column("time"), constant(time, text_of("0D00:00:00.%09d", time)));
    case 3:
        return term_new((struct term){'w',
                                      text_of("(time within %d %d)", time, time + length),
                                      {time, time + length},
                                      .x = column("time")});
    case 4:
        return comparison(column("date"),
                          constant(SLICED_FIRST_DATE + date,
                                   text_of("(2000.01.01+%d)", SLICED_FIRST_DATE + date)));
    case 5:
        return comparison(column("ex"), constant('Q', "\"Q\""));
    case 6:
    case 7:
        return comparison(number(2), pick(3) ? whole(pick(60) - 5) : number(1));
    default:
        return pick(2) ? binary('&', "and", test(depth - 1), test(depth - 1))
                       : binary('|', "or", test(depth - 1), test(depth - 1));
    }
}

static const struct term *key(void)
{
    static const char *const names[] = {"sym",  "sym",  "sym",   "ex",
                                        "date", "slot", "venue", "price"};
    return pick(4) ? column(names[pick(COUNT_OF(names))])
                   : binary('x', "xbar", whole(1 << (4 + pick(9))), column("time"));
}

static double cell(const char *name, const struct plain_row *row)
{
    switch (name[0] + name[1]) {
    case 't' + 'i':
        return row->time;
    case 's' + 'y':
        return row->sym;
    case 'i' + 'd':
        return row->id;
    case 'i':
        return row->place;
    case 's' + 'l':
        return row->slot == NULL_INT ? NAN : (double)row->slot;
    case 'v' + 'e':
        return row->venue;
    case 'd' + 'a':
        return row->date;
    default:
        return row->price;
    }
}

static int order_of(double x, double y)
{
    return isnan(x) || isnan(y) ? !isnan(x) - !isnan(y) : (x > y) - (x < y);
}

static double value_of(const struct term *term, const struct plain_row *row)
{
    if (term->op == 'c' || term->op == 'k')
        return term->op == 'k'      ? term->numbers[0]
               : *term->text == 'e' ? row->ex
                                    : cell(term->text, row);
    double x = value_of(term->x, row), y = term->y ? value_of(term->y, row) : 0;
    for (size_t s = 0; s < term->count; s++)
        y += x == term->numbers[s];
    int order = order_of(x, y);
    /* clang-format off */
    switch (term->op) {
    case '+': return x + y;
    case '-': return x - y;
    case '*': return x * y;
    case '&': return order < 0 ? x : y;
    case '|': return order > 0 ? x : y;
    case 'x': return floor(y / x) * x;
    case '=': return order == 0;
    case 'n': return order != 0;
    case '<': return order < 0;
    case 'l': return order <= 0;
    case '>': return order > 0;
    case 'g': return order >= 0;
    case 'i': return y > 0;
    default: return x >= term->numbers[0] && x <= term->numbers[1];
    }
    /* clang-format on */
}

enum { COUNT, FIRST, LAST, SUM, AVG, LEAST, MOST, VAR, MED, LAST_OF_SUMS, WAVG, COV, FUNCTIONS };
static const char *const function_names[] = {"count", "first", "last", "sum",       "avg",  "min",
                                             "max",   "var",   "med",  "last sums", "wavg", "cov"};

struct query {
    size_t where_count, key_count, column_count;
    const struct term *where[PARTS_MAX], *keys[PARTS_MAX], *x[PARTS_MAX], *y[PARTS_MAX];
    int functions[PARTS_MAX];
    bool aggregates;
    const char *text;
};

static struct query query_new(void)
{
    struct query query = {pick(4), .column_count = 1 + pick(PARTS_MAX), .aggregates = pick(3)};
    query.key_count = query.aggregates ? pick(3) : 0;
    int functions = pick(4) ? FUNCTIONS : SUM;
    g_autoptr(GString) text = g_string_new("0!select");
    for (size_t c = 0; c < query.column_count; c++) {
        int f = query.functions[c] = functions == SUM ? FIRST + !!pick(4) : pick(functions);
        query.x[c] = query.aggregates || pick(2) ? number(2) : key();
        query.y[c] = f >= WAVG ? number(1) : query.x[c];
        g_string_append_printf(text, "%s c%zu:%s %s %s", c ? "," : "", c,
                               query.aggregates && f >= WAVG ? query.y[c]->text : "",
                               query.aggregates ? function_names[f] : "", query.x[c]->text);
    }
    for (size_t k = 0; k < query.key_count; k++)
        g_string_append_printf(text, "%s k%zu:%s", k ? "," : " by", k,
                               (query.keys[k] = key())->text);
    g_string_append(text, " from trade");
    for (size_t w = 0; w < query.where_count; w++)
        g_string_append_printf(text, "%s %s", w ? "," : " where", (query.where[w] = test(1))->text);
    query.text = text_of("%s", text->str);
    return query;
}

static int by_number(const void *x, const void *y)
{
    return order_of(*(const double *)x, *(const double *)y);
}

static double aggregate(const struct query *query, size_t c, struct plain_row **group, size_t count)
{
    g_autofree double *all = g_new(double, count + 1);
    long double n = 0, x_sum = 0, y_sum = 0, products = 0;
    double least = INFINITY, most = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        double x = all[i] = value_of(query->x[c], group[i]), y = value_of(query->y[c], group[i]);
        if (isnan(x) || isnan(y))
            continue;
        n++;
        x_sum += x;
        y_sum += y;
        products += (long double)x * y;
        least = MIN(least, x);
        most = MAX(most, x);
    }
    double first = count ? all[0] : NAN, last = count ? all[count - 1] : NAN, median = NAN;
    if (count && query->functions[c] == MED) {
        qsort(all, count, sizeof *all, by_number);
        median = isnan(all[(count - 1) / 2]) ? all[count / 2]
                                             : (all[(count - 1) / 2] + all[count / 2]) / 2;
    }
    double covariance = (double)((products - x_sum * y_sum / n) / n);
    return (double[]){count,
                      first,
                      last,
                      x_sum,
                      x_sum / n,
                      least,
                      most,
                      covariance,
                      median,
                      count ? x_sum : NAN,
                      products / y_sum,
                      covariance}[query->functions[c]];
}

static int by_keys(const void *left, const void *right, void *context)
{
    const struct query *query = context;
    for (size_t k = 0; k < query->key_count; k++) {
        double x = value_of(query->keys[k], *(struct plain_row *const *)left);
        double y = value_of(query->keys[k], *(struct plain_row *const *)right);
        int order =
            query->keys[k]->is_symbol ? strcmp(symbol_text(x), symbol_text(y)) : order_of(x, y);
        if (order)
            return order;
    }
    return 0;
}

/* Row by row. */
static GArray *expected_cells(struct query *query)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (size_t i = 0; i < ROWS; i++) {
        size_t w = 0;
        while (w < query->where_count && value_of(query->where[w], &rows[i]))
            w++;
        if (w == query->where_count)
            g_ptr_array_add(kept, &rows[i]);
    }
    g_ptr_array_sort_with_data(kept, by_keys, query);
    struct plain_row **all = (struct plain_row **)kept->pdata;
    GArray *cells = g_array_new(false, false, sizeof(double));
    bool is_total = query->aggregates && !query->key_count;
    for (size_t first = 0, end; first < kept->len || (is_total && !cells->len); first = end) {
        for (end = MIN(first + 1, kept->len);
             query->aggregates && end < kept->len && !by_keys(&all[first], &all[end], query);)
            end++;
        for (size_t k = 0; k < query->key_count; k++)
            g_array_append_vals(cells, &(double){value_of(query->keys[k], all[first])}, 1);
        for (size_t c = 0; c < query->column_count; c++)
            g_array_append_vals(
                cells,
                &(double){query->aggregates
                              ? aggregate(query, c, all ? all + first : NULL, end - first)
                              : value_of(query->x[c], all[first])},
                1);
    }
    return cells;
}

static void check(struct session *session, const struct query *query, const GArray *cells,
                  int layout)
{
    struct query_error error;
    struct value *table = session_evaluate(session, query->text, strlen(query->text), &error);
    if (!table) {
        fail_msg("layout %d: %s: %s", layout, query->text, error.text);
        return;
    }
    size_t width = query->key_count + query->column_count;
    if (table->count * width != cells->len)
        fail_msg("layout %d: %s: %ld rows, not %zu", layout, query->text, table->count,
                 cells->len / width);
    for (size_t at = 0; at < cells->len; at++) {
        double got = float_at(table->columns->items[at % width], at / width);
        got = fabs(got) == INT32_MAX || fabs(got) == 0x1p63 ? got * INFINITY : got; /* 0Wi, 0W */
        double wanted = g_array_index(cells, double, at);
        if (order_of(got, wanted) && !(fabs(got - wanted) <= 1e-9 * (1 + fabs(wanted))))
            fail_msg("layout %d: %s: row %zu, column %zu is %.17g, not %.17g", layout, query->text,
                     at / width, at % width, got, wanted);
    }
    value_release(table);
}

static void random_selects_agree_with_a_row_by_row_evaluator_in_every_layout(void **state)
{
    rows = plain_rows_new(ROWS, 1);
    struct database *databases[LAYOUT_COUNT];
    struct session *sessions[LAYOUT_COUNT];
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        databases[layout] = sliced_database(rows, ROWS, layout);
        sessions[layout] = session_new(&(struct session_options){.database = databases[layout]});
    }
    for (uint32_t seed = 1; seed <= (getenv("TICKD_LONG_TESTS") ? 4000 : 150); seed++) {
        chance = g_rand_new_with_seed(seed);
        terms = g_ptr_array_new_with_free_func(g_free);
        struct query query = query_new();
        g_autoptr(GArray) cells = expected_cells(&query);
        for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
            threads_set_count(1 + (seed + layout) % 3);
            check(sessions[layout], &query, cells, layout);
        }
        g_ptr_array_unref(terms);
        g_rand_free(chance);
    }
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        session_free(sessions[layout]);
        databases[layout]->close(databases[layout]);
    }
    g_free(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(random_selects_agree_with_a_row_by_row_evaluator_in_every_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
