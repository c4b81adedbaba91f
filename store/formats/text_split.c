#include "store/formats/text_split.h"

#include <emmintrin.h>
#include <glib.h>

enum { WINDOW = 64, MARKS_AT_ONCE = 8 };

static bool opens_field(struct dialect dialect, const char *start, const char *quote)
{
    while (quote > start && quote[-1] == ' ')
        quote--;
    return quote == start || quote[-1] == dialect.separator || quote[-1] == dialect.newline;
}

/* The quote that closes the one at `open`, or NULL. */
static const char *closing_quote(const char *open, const char *end)
{
    const char *at = open + 1;
    while ((at = memchr(at, '"', end - at)) && at + 1 < end && at[1] == '"')
        at += 2;
    return at;
}

size_t text_whole_records(struct dialect dialect, const char *text, size_t size)
{
    const char *end = text + size, *whole = text;
    for (const char *at = text;; at++) {
        const char *quote = dialect.quoting ? memchr(at, '"', end - at) : NULL;
        const char *newline = memrchr(at, dialect.newline, (quote ? quote : end) - at);
        whole = newline ? newline + 1 : whole;
        at = quote && opens_field(dialect, text, quote) ? closing_quote(quote, end) : quote;
        if (!at)
            return whole - text;
    }
}

void split_init(struct split *split, struct dialect dialect, size_t fields)
{
    *split = (struct split){.dialect = dialect, .fields = fields};
    split->marks = g_new(int32_t, SPLIT_ROWS * (fields + 1) + 2 * WINDOW);
}

void split_clear(struct split *split)
{
    g_clear_pointer(&split->marks, g_free);
}

ALWAYS_INLINE unsigned find_in_16(const char *text, char a, char b)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)text);
    return _mm_movemask_epi8(_mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(a)),
                                          _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b))));
}

ALWAYS_INLINE uint64_t find_bytes(const char *window, char a, char b)
{
    uint64_t found = 0;
#pragma GCC unroll 4
    for (int i = 0; i < WINDOW; i += 16)
        found |= (uint64_t)find_in_16(window + i, a, b) << i;
    return found;
}

/* Marks separators and line ends until there are `wanted`, or up to a quote. Gives the number of
 * marks, and in `ends` how many of them are line ends. */
__attribute__((target_clones("popcnt", "default"))) static size_t
mark_all(struct dialect dialect, const char *text, size_t size, size_t wanted, int32_t *marks,
         size_t *ends)
{
    size_t count = 0, end_count = 0;
    for (size_t at = 0; at < size && count < wanted; at += WINDOW) {
        uint64_t stop = dialect.quoting ? find_bytes(text + at, '"', '"') : 0;
        stop |= size - at < WINDOW ? UINT64_C(1) << (size - at) : 0;
        uint64_t usable = (stop - 1) & ~stop;
        uint64_t line_ends = find_bytes(text + at, '\n', '\r') & usable;
        uint64_t all = find_bytes(text + at, dialect.separator, dialect.separator) & usable;
        all |= line_ends;
        int32_t *to = marks + count;
        count += __builtin_popcountll(all);
        end_count += __builtin_popcountll(line_ends);
        for (; all; to += MARKS_AT_ONCE) {
#pragma GCC unroll 8
            for (int i = 0; i < MARKS_AT_ONCE; i++, all &= all - 1)
                to[i] = at + __builtin_ctzll(all | UINT64_C(1) << 63);
        }
        if (stop)
            break;
    }
    *ends = end_count;
    return count;
}

/* Gives the bytes taken, or 0 if these lines are not all plain. */
static size_t split_regular(struct split *s, const char *text, size_t size, size_t rows_max)
{
    const char *newline = memchr(text, s->dialect.newline, size);
    bool crlf = s->dialect.newline == '\n' && newline > text && newline[-1] == '\r';
    s->stride = s->fields + crlf;
    s->marks[0] = -1;
    size_t ends;
    size_t count = mark_all(s->dialect, text, size, rows_max * s->stride, s->marks + 1, &ends);
    s->rows = MIN(count / s->stride, rows_max);
    for (size_t i = s->rows * s->stride + 1; i <= count; i++)
        ends -= text[s->marks[i]] != s->dialect.separator;
    bool regular = ends == s->rows * (1 + crlf) && s->rows >= MIN(rows_max, 16);
    for (size_t row = 1; regular && row <= s->rows; row++) {
        const char *end = text + s->marks[row * s->stride];
        regular = *end == s->dialect.newline && (!crlf || end[-1] == '\r');
    }
    s->line_count = s->rows;
    return regular ? s->marks[s->rows * s->stride] + 1 : 0;
}

struct scan {
    char *from, *to; /* Reading runs ahead of writing once a quote has gone. */
    const char *end;
};

/* Copies up to the next `a` or `b`, of which there is one. */
ALWAYS_INLINE void copy_until(struct scan *scan, char a, char b)
{
    const char *end = scan->from;
    unsigned found;
    while (!(found = find_in_16(end, a, b)))
        end += 16;
    size_t length = end - scan->from + __builtin_ctz(found);
    if (scan->to != scan->from)
        memmove(scan->to, scan->from, length);
    scan->to += length;
    scan->from += length;
}

/* Copies what is between the quotes. Gives the cause if they are wrong. */
static const char *take_quoted(struct split *s, struct scan *scan, char *open)
{
    const char *close = closing_quote(open, scan->end);
    if (!close)
        return "has a quote that is never closed";
    scan->from = open + 1;
    while (copy_until(scan, '"', s->dialect.newline), scan->from < close) {
        char c = *scan->to++ = *scan->from;
        s->line_count += c == s->dialect.newline;
        scan->from += 1 + (c == '"');
    }
    char separator = s->dialect.separator, newline = s->dialect.newline;
    for (scan->from++; *scan->from != newline && (*scan->from == ' ' || *scan->from == '\r');)
        scan->from++;
    return *scan->from == separator || *scan->from == newline
               ? NULL
               : "has text after its closing quote; write a quote inside quotes as \"\"";
}

static void split_record(struct split *s, struct scan *scan)
{
    char separator = s->dialect.separator, newline = s->dialect.newline;
    size_t row = s->rows++, field = 0;
    int32_t *marks = s->marks + row * s->stride;
    scan->to = scan->from;
    marks[0] = scan->from - s->text - 1;
    s->lines[row] = s->line_count++;
    s->causes[row] = NULL;
    for (bool last = false; !last; field++) {
        char *start = scan->to, *first = scan->from;
        while (*first == ' ')
            first++;
        bool quoted = s->dialect.quoting && *first == '"';
        const char *cause = quoted ? take_quoted(s, scan, first) : NULL;
        copy_until(scan, separator, newline);
        last = *scan->from++ == newline;
        while (last && !quoted && scan->to > start && scan->to[-1] == '\r')
            scan->to--;
        if (!s->causes[row] && (field < s->fields || scan->to > start || cause)) {
            s->found[row] = field + 1;
            s->causes[row] = cause;
        }
        if (field < s->fields)
            marks[field + 1] = scan->to - s->text;
        *scan->to++ = quoted ? '"' : separator;
    }
    for (; field < s->fields; field++)
        marks[field + 1] = marks[field] + 1;
}

size_t split_records(struct split *s, char *text, size_t size, size_t rows_max)
{
    s->text = text;
    size_t taken = split_regular(s, text, size, rows_max);
    s->irregular = taken == 0;
    if (taken)
        return taken;
    struct scan scan = {.from = text, .end = text + size};
    s->stride = s->fields + 1;
    for (s->rows = s->line_count = 0; s->rows < rows_max && scan.from < scan.end;)
        split_record(s, &scan);
    return scan.from - text;
}
