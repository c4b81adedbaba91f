/* ctl/tickctl/export_tplog.h - the part of `tickctl export` that writes tickerplant logs. */
#pragma once

#include "ctl/tickctl/export_file.h"

struct tplog_export {
    const char *db, *out, *table; /* The last may be NULL. */
    int32_t first_date, last_date;
    struct export_files files;
    uint64_t rows;
};

/* OUT/symYYYY.MM.DD for each date, with all its tables together in time order. */
MUST_USE bool export_tplogs(struct tplog_export *job, struct error *err);
