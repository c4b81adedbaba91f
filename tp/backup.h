/* tp/backup.h - copies a plant, running or not, into a directory that is a plant itself. */
#pragma once

#include "base/error.h"

/* Told the bytes copied so far, now and then. */
typedef void backup_progress(uint64_t bytes);

/* The copy has every row that was durable at the start. `target` must not exist, and appears only
 * once it is whole and synced. Meanwhile capture and writedown go on, and merges wait. */
MUST_USE bool backup_plant(const char *directory, const char *target, backup_progress *progress,
                           uint64_t *bytes, struct error *err);
