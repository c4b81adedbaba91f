/* dataplane/send/market_taq.h - the generator's rows as Daily TAQ files: a quote file and a trade
 * file for each date, in time order, spelled as NYSE spells them. */
#pragma once

#include "dataplane/send/market.h"

struct market_taq;

/* Makes the directory. Files of the same dates are replaced. */
MUST_USE struct market_taq *market_taq_open(const char *directory, struct error *err);
MUST_USE bool market_taq_add(struct market_taq *taq, const struct market_row *row,
                             struct error *err);
/* Ends the files, and frees `taq` even if that fails. Accepts NULL. */
MUST_USE bool market_taq_close(struct market_taq *taq, struct error *err);
