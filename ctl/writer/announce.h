/* ctl/writer/announce.h - what the writer tells those downstream: subscribers through the journal,
 * and kdb+ HDBs directly. The first two are for the writer's first thread. */
#pragma once

#include "ctl/writer/writer.h"
#include "store/disk/storage.h"

/* Before storage_adopt(), with the same arguments. */
MUST_USE bool announce_load(const char *directory, struct storage *storage, const char *folder,
                            const json_t *contents, struct error *err);

/* Neither of these holds up the merge, so a failure is only logged. */
void announce_day_end(const char *directory, int32_t date);
void announce_history(const struct writer_settings *settings);
