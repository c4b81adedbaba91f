/* tp/repair.h - writes damaged or missing parts again, from the journal, which is kept for as long
 * as they are. Parts that were loaded from text are not in it. */
#pragma once

#include "store/disk/storage.h"
#include "tp/plant.h"

/* Of one date, or of all with NULL_INT. On the thread that merges. */
MUST_USE bool parts_repair(const struct plant *plant, struct storage *storage, int32_t date,
                           struct error *err);
