/* store/disk/history_settings.h - DIR/history.json: how the last plant with a config wrote its
 * history, so that a command with no plant running writes it the same way. */
#pragma once

#include <glib.h>

#include "store/disk/hdb_change.h"

MUST_USE bool history_settings_save(const char *directory, const struct hdb_settings *settings,
                                    struct error *err);
/* Leaves `settings` alone if none were saved. Its segments are kept in `paths`, which must free
 * its elements with g_free(). */
MUST_USE bool history_settings_recall(const char *directory, struct hdb_settings *settings,
                                      GPtrArray *paths, struct error *err);
