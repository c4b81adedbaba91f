#include "store/formats/csv_field.h"

#include <glib.h>

/* Looks past apostrophes, so that a reader can always tell the guard's from the text's own. */
static bool is_formula(const char *text, size_t length)
{
    if (length && g_ascii_isalnum(*text))
        return false;
    size_t at = 0;
    while (at < length && text[at] == '\'')
        at++;
    return at < length && text[at] && strchr("=+-@\t\r", text[at]);
}

/* Copies the text, and says whether it has a comma, a quote or a line end. */
static bool copy_and_check(char *restrict out, const char *restrict text, size_t length)
{
    uint8_t found = 0;
    for (size_t i = 0; i < length; i++) {
        char c = out[i] = text[i];
        found |= (c == ',') | (c == '"') | (c == '\n') | (c == '\r');
    }
    return found;
}

char *csv_put_text(char *out, const char *text, size_t length, enum csv_guard guard)
{
    bool guarded = guard == CSV_GUARDED && is_formula(text, length);
    bool quoted = length && (text[0] == ' ' || text[length - 1] == ' '); /* Readers trim. */
    *out = '\'';
    if (!quoted && !copy_and_check(out + guarded, text, length))
        return out + guarded + length;
    *out++ = '"';
    if (guarded)
        *out++ = '\'';
    for (const char *end = text + length, *quote; text < end; text = quote ? quote + 1 : end) {
        quote = memchr(text, '"', end - text);
        out = mempcpy(out, text, (quote ? quote + 1 : end) - text);
        if (quote)
            *out++ = '"';
    }
    *out++ = '"';
    return out;
}
