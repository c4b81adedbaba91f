/* tp/journal/seek.h - where in the journal a reader is to begin. */
#pragma once

#include "tp/link.h"

MUST_USE bool seek_oldest(struct link *link, uint64_t *position, struct error *err);

/* Fails, saying why, unless a frame begins or the journal ends there. With `may_be_lost`, a
 * position that has expired or is damaged will do. */
MUST_USE bool seek_check(struct link *link, uint64_t position, bool may_be_lost, struct error *err);

/* No row or load of this date or a later one lies before `*position`, unless it has expired. */
MUST_USE bool seek_date(struct link *link, int32_t date, uint64_t *position, bool *is_whole,
                        struct error *err);
