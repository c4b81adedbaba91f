/* dataplane/send/market_record.h - the generator's own record of what it sent: DIR/bbo.csv and
 * DIR/trade.csv, spelled as `tickctl query --format csv` prints the same rows. */
#pragma once

#include "dataplane/send/market.h"

struct market_record;

/* Makes the directory, and replaces the two files. */
MUST_USE struct market_record *market_record_open(const char *directory, struct error *err);
MUST_USE bool market_record_add(struct market_record *record, const struct market_row *row,
                                struct error *err);
/* Writes what is left, and frees the record even if that fails. Accepts NULL. */
MUST_USE bool market_record_close(struct market_record *record, struct error *err);
