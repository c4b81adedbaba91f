/* dataplane/intake/symbol_file.h - a list of symbols, or a map between them, as a person saved it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* An object with each symbol as a key. */
MUST_USE json_t *symbol_list_read(const char *path, struct error *err);
/* An object from each symbol as it is sent to the name to store. */
MUST_USE json_t *symbol_map_read(const char *path, struct error *err);
