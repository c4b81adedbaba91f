/* ctl/writer/merger.h - the writer's second thread, for all that can take long: end of day, late
 * rows, the after-merge command, joining small parts, and removing and expiring files. */
#pragma once

#include "ctl/writer/writer.h"
#include "store/disk/storage.h"

struct merger;

/* Borrows everything for good. */
struct merger *merger_start(const char *directory, const struct writer_settings *settings,
                            struct writer_board *board, struct storage *storage);

/* Takes an "eod", "repair" or "hdb" request, and answers it. */
void merger_serve(struct merger *merger, int client, json_t *request);

/* The current date has become `date`, and the rows of those before it are written down. */
void merger_roll(struct merger *merger, int32_t date);
