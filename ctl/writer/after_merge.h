/* ctl/writer/after_merge.h - the operator's command for a date that has been merged. */
#pragma once

#include "base/error.h"

/* Runs it with /bin/sh, in the plant's directory, with TICKD_DATE (2026.07.13) and TICKD_HDB set,
 * and waits for it, an hour at most. */
MUST_USE bool after_merge_run(const char *command, const char *directory, int32_t date,
                              struct error *err);
