/* tp/audit.h - reads back every checksum of a plant, running or not, and reconciles its dates. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Of one date, or of all and the journal with NULL_INT. The report has "ok", "files", "problems"
 * and "notes" (sentences), and "dates", each with its "tables", "feeds" and "gaps". Gives NULL
 * only if there is nothing to report on. */
MUST_USE json_t *audit_plant(const char *directory, int32_t date, struct error *err);
