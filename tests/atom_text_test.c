#include <math.h>
#include <stdio.h>

#include "store/formats/csv_field.h"
#include "tests/support/support.h"

static void check(enum type type, const void *value, const char *q, const char *data)
{
    char text[ATOM_TEXT_MAX];
    *atom_text_q(text, type, value) = 0;
    assert_string_equal(text, q);
    *atom_text_data(text, type, value) = 0;
    assert_string_equal(text, data ? data : q);
}

static void every_type_has_both_spellings(void **state)
{
    static const struct {
        enum type type;
        int64_t value;
        const char *q, *data;
    } cases[] = {
        {TYPE_BOOLEAN, 1, "1", NULL},
        {TYPE_BYTE, 0xa7, "a7", NULL},
        {TYPE_CHAR, ' ', " ", ""},
        {TYPE_SHORT, -INT16_MAX, "-0W", "-32767"},
        {TYPE_INT, NULL_INT, "", NULL},
        {TYPE_INT, 0, "0", NULL},
        {TYPE_LONG, -100000000, "-100000000", NULL},
        {TYPE_LONG, INT64_MAX, "0W", "9223372036854775807"},
        {TYPE_TIMESTAMP, -1, "1999.12.31D23:59:59.999999999", "1999-12-31T23:59:59.999999999"},
        {TYPE_TIMESTAMP, INT64_MAX, "0W", "inf"},
        {TYPE_MONTH, -1, "1999.12", "1999-12"},
        {TYPE_DATE, 60, "2000.03.01", "2000-03-01"},
        {TYPE_TIMESPAN, 34200000000001, "0D09:30:00.000000001", NULL},
        {TYPE_TIMESPAN, -90000000000000, "-1D01:00:00.000000000", NULL},
        {TYPE_MINUTE, 6001, "100:01", NULL},
        {TYPE_SECOND, -61, "-00:01:01", NULL},
        {TYPE_TIME, 34200007, "09:30:00.007", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check(cases[i].type, &cases[i].value, cases[i].q, cases[i].data);
    check(TYPE_GUID, "0123456789abcdef", "30313233-3435-3637-3839-616263646566", NULL);
    check(TYPE_DATETIME, &(double){-0.5}, "1999.12.31T12:00:00.000", "1999-12-31T12:00:00.000");
    check(TYPE_FLOAT, &(double){712345.67}, "712345.7", "712345.67");
    check(TYPE_FLOAT, &(double){100}, "100", NULL);
    check(TYPE_FLOAT, &(double){1e15}, "1e+15", "1000000000000000");
    check(TYPE_FLOAT, &(double){-1.5e-7}, "-1.5e-07", NULL);
    check(TYPE_FLOAT, &(double){0.00012}, "0.00012", NULL);
    check(TYPE_FLOAT, &(double){-INFINITY}, "-0w", "-inf");
    check(TYPE_FLOAT, &(double){NAN}, "", NULL);
    check(TYPE_REAL, &(float){46.1f}, "46.1", NULL);
}

static double read_back(const char *text, bool single)
{
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static void check_shortest(double x, bool single)
{
    char text[ATOM_TEXT_MAX], shorter[ATOM_TEXT_MAX];
    float real = x;
    x = single ? real : x;
    if (!isfinite(x))
        return;
    *atom_text_data(text, single ? TYPE_REAL : TYPE_FLOAT, single ? (void *)&real : &x) = 0;
    if (read_back(text, single) != x)
        fail_msg("%.17g became %s", x, text);
    int seen = 0, significant = 0;
    for (const char *at = text; *at && *at != 'e'; at++)
        if (g_ascii_isdigit(*at) && (seen || *at != '0') && ++seen && *at != '0')
            significant = seen;
    snprintf(shorter, sizeof shorter, "%.*g", MIN(significant - 1, 17), x);
    if (significant > 1 && read_back(shorter, single) == x)
        fail_msg("%s is longer than %s", text, shorter);
}

static void floats_take_the_fewest_digits_that_read_back(void **state)
{
    GRand *random = g_rand_new_with_seed(1);
    for (int i = 0; i < 60000; i++) {
        bool single = i & 1;
        check_shortest(ldexp(g_rand_double(random), g_rand_int_range(random, -80, 70)), single);
        check_shortest(g_rand_int(random) / pow(10, i % 13), single);
        if (i < 4200)
            check_shortest(ldexp(1, i / 2 - 1075), single);
    }
    g_rand_free(random);
}

static const char *field(const char *text, enum csv_guard guard)
{
    static char out[64];
    *csv_put_text(out, text, strlen(text), guard) = 0;
    return out;
}

static void csv_fields_are_quoted_and_guarded_only_as_needed(void **state)
{
    assert_string_equal(field("BRK.B", CSV_GUARDED), "BRK.B");
    assert_string_equal(field("a\"b\n", CSV_VERBATIM), "\"a\"\"b\n\"");
    assert_string_equal(field("=1+1", CSV_VERBATIM), "=1+1");
    assert_string_equal(field("'=1+1", CSV_GUARDED), "''=1+1");
    assert_string_equal(field("F ", CSV_VERBATIM), "\"F \"");
    assert_string_equal(field("@f(1,2)", CSV_GUARDED), "\"'@f(1,2)\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_has_both_spellings),
        cmocka_unit_test(floats_take_the_fewest_digits_that_read_back),
        cmocka_unit_test(csv_fields_are_quoted_and_guarded_only_as_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
