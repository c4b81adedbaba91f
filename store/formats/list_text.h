/* store/formats/list_text.h - one row of a list column as text, for files.
 *
 * A string is itself. Other items are separated by spaces, and a null is 0N. In a symbol a
 * backslash comes before each space and backslash, and the null is \N. */
#pragma once

#include <glib.h>

#include "store/walk.h"

void list_text_append(GString *out, const struct column *column, const struct list_cell *cell);
