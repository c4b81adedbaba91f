/* store/disk/hdb_verify.h - the parts of hdb_verify(). Each appends a sentence to `problems` for
 * each fault, and gives the number of files that it checked. */
#pragma once

#include <jansson.h>

#include "store/disk/hdb_tree.h"
#include "store/disk/table_record.h"

size_t table_verify(struct date_view *view, const char *table, const struct table_record *record,
                    json_t *problems);
/* `symbols`, the root's, may be NULL. */
size_t date_verify(struct date_view *view, const struct enumeration *symbols, json_t *problems);
