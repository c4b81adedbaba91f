/* ctl/tickctl/export_tplog.h - the part of `tickctl export` that writes tickerplant logs. */
#pragma once

#include "base/error.h"

struct tplog_export {
    const char *db, *out, *table; /* The last may be NULL. */
    int32_t first_date, last_date;
    uint64_t files, rows, bytes;
};

/* OUT/symYYYY.MM.DD for each date, with all its tables together in time order. */
MUST_USE bool export_tplogs(struct tplog_export *job, struct error *err);
