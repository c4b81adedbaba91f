#include "store/formats/csv_field.h"

/* Looks past apostrophes, so that a reader can always tell the guard's from the text's own. */
static bool is_formula(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length && text[at] == '\'')
        at++;
    return at < length && text[at] && strchr("=+-@\t\r", text[at]);
}

char *csv_put_text(char *out, const char *text, size_t length, enum csv_guard guard)
{
    static const bool needs_quotes[256] = {[','] = 1, ['"'] = 1, ['\n'] = 1, ['\r'] = 1};
    bool guarded = guard == CSV_GUARDED && is_formula(text, length);
    bool quoted = length && (text[0] == ' ' || text[length - 1] == ' '); /* Readers trim. */
    *out = '\'';
    for (size_t i = 0; i < length; i++) {
        out[guarded + i] = text[i];
        quoted |= needs_quotes[(uint8_t)text[i]];
    }
    if (!quoted)
        return out + guarded + length;
    *out++ = '"';
    if (guarded)
        *out++ = '\'';
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            *out++ = '"';
        *out++ = text[i];
    }
    *out++ = '"';
    return out;
}
