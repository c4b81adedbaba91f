/* store/query/literals.h - one item from its text, for literals and for casts such as "D"$. */
#pragma once

#include "store/types.h"

/* Writes an item of any simple type but symbol. False if the text is not one. */
MUST_USE bool item_from_text(enum type type, const char *text, size_t length, void *out);
