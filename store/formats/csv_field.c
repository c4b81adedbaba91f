#include "store/formats/csv_field.h"

#include <emmintrin.h>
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

ALWAYS_INLINE __m128i find_specials(__m128i bytes)
{
    return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(',')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')) |
           _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r'));
}

/* Copies the text, and says whether it has a comma, a quote or a line end. Pieces overlap, so that
 * nothing past the text is read. */
static bool copy_and_check(char *restrict out, const char *restrict text, size_t length)
{
    __m128i found = {0};
    if (length >= 16) {
        for (size_t next = 0; next < length; next += 16) {
            size_t at = MIN(next, length - 16);
            __m128i bytes = _mm_loadu_si128((const __m128i *)(text + at));
            _mm_storeu_si128((__m128i *)(out + at), bytes);
            found |= find_specials(bytes);
        }
    } else if (length >= 8) {
        __m128i bytes = {load_i64(text), load_i64(text + length - 8)};
        store_i64(out, bytes[0]);
        store_i64(out + length - 8, bytes[1]);
        found = find_specials(bytes);
    } else if (length >= 4) {
        __m128i bytes = {load_u32(text), load_u32(text + length - 4)};
        store_u32(out, bytes[0]);
        store_u32(out + length - 4, bytes[1]);
        found = find_specials(bytes);
    } else if (length) {
        uint8_t first = out[0] = text[0], middle = out[length / 2] = text[length / 2];
        uint8_t last = out[length - 1] = text[length - 1];
        found = find_specials((__m128i){first | middle << 8 | last << 16, 0});
    }
    return _mm_movemask_epi8(found);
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
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        out[0] = out[1] = c;
        out += 1 + (c == '"');
    }
    *out++ = '"';
    return out;
}
