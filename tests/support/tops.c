#include "tests/support/tops.h"

/* The expected files count UTC nanoseconds from 1970. */
#define UNIX_NS(hours) "ns:946684800000000000+(`long$date+time)+3600000000000*" hours
#define NEW_YORK UNIX_NS("5-(`mm$date) within 4 10")

static void compare(const char *expected, const char *event, const char *fields, const char *query)
{
    run_ok("diff <(zcat -f %s | awk -F, -v OFS=, '$4 == \"%s\" {print %s}') "
           "<(tickctl query --db db --format csv '%s' | tail -n +2) | head",
           reference_path(expected), event, fields, query);
}

void assert_tops_rows(const char *expected)
{
    compare(expected, "bbo", "$2, $5, $6, $10, $11, $12, $13",
            "select seq, " NEW_YORK ", sym, bid, bsize, ask, asize from bbo");
    compare(expected, "trade", "$2, $5, $6, $8, $9, $14",
            "select seq, " NEW_YORK ", sym, price, size, tradeId from trade");
}
