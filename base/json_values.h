/* base/json_values.h - our numbers and text as jansson wants them. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "base/error.h"

/* For json_pack's "I", which reads 64 bits whatever it is given. */
#define BIG(n) ((json_int_t)(n))

/* A JSON string, whatever the bytes are. */
static inline json_t *json_of_bytes(const void *bytes, size_t length)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, length);
    return json_string(valid);
}

static inline json_t *json_of_text(const char *text)
{
    return json_of_bytes(text, strlen(text));
}
