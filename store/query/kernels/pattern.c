#include "store/query/kernels/pattern.h"

#include <emmintrin.h>

struct element {
    bool is_star;
    /* Up to 8 elements from here on that each accept one byte: how many, and those bytes. */
    int literal_count;
    uint64_t literal;
    uint64_t accepts[4];
};

static void accept_bytes(struct element *element, uint8_t low, uint8_t high)
{
    for (unsigned c = low; c <= high; c++)
        element->accepts[c / 64] |= UINT64_C(1) << c % 64;
}

static bool accepts(const struct element *element, uint8_t c)
{
    return element->accepts[c / 64] >> c % 64 & 1;
}

/* Reads what follows a [, and gives the place of its ]. */
static const char *compile_set(struct element *element, const char *at, const char *end)
{
    bool is_negated = at < end && *at == '^';
    const char *first = at += is_negated;
    for (; at < end && (*at != ']' || at == first); at++) {
        bool is_range = end - at > 2 && at[1] == '-' && at[2] != ']';
        accept_bytes(element, at[0], at[is_range ? 2 : 0]);
        at += is_range ? 2 : 0;
    }
    if (at == end)
        raise_error("domain", "a [ in the pattern has no ]; write [[] for the bracket itself");
    for (int word = 0; is_negated && word < 4; word++)
        element->accepts[word] = ~element->accepts[word];
    return at;
}

struct pattern pattern_of(const struct value *text)
{
    if (item_type(text) != TYPE_CHAR)
        raise_error("type", "a pattern is a string, not a %s", value_kind(text));
    struct pattern pattern = {.elements = scratch_zeroed(text->count, sizeof(struct element))};
    for (const char *at = text->chars, *end = at + text->count; at < end; at++) {
        struct element *element = &pattern.elements[pattern.count++];
        element->literal_count = !strchr("*[?", *at);
        element->literal = (uint8_t)*at;
        if (*at == '*')
            pattern.has_star = element->is_star = true;
        else if (*at == '[')
            at = compile_set(element, at + 1, end);
        else
            accept_bytes(element, *at == '?' ? 0 : *at, *at == '?' ? UINT8_MAX : *at);
    }
    for (int64_t i = pattern.count - 1; i > 0; i--) {
        struct element *element = &pattern.elements[i], *before = element - 1;
        if (element->literal_count && before->literal_count) {
            before->literal_count = MIN(element->literal_count + 1, 8);
            before->literal |= element->literal << 8;
        }
    }
    if (pattern.count && pattern.elements->literal_count) {
        pattern.start_mask = UINT64_MAX >> (64 - 8 * pattern.elements->literal_count);
        pattern.start = pattern.elements->literal & pattern.start_mask;
    }
    return pattern;
}

/* The first place from `at` on with the first and last of the element's literal bytes, or -1. */
static int64_t find_literal(const struct element *element, const char *text, int64_t at,
                            int64_t length)
{
    int gap = element->literal_count - 1;
    char first = (char)element->literal, last = (char)(element->literal >> 8 * gap);
    int64_t places = length - gap;
    while (places >= 16 && at < places) {
        int64_t from = MIN(at, places - 16);
        __m128i firsts =
            _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(text + from)), _mm_set1_epi8(first));
        __m128i lasts =
            _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(text + from + gap)), _mm_set1_epi8(last));
        unsigned found = (unsigned)_mm_movemask_epi8(firsts & lasts) >> (at - from);
        if (found)
            return at + __builtin_ctz(found);
        at = from + 16;
    }
    for (; at < places; at++)
        if (text[at] == first && text[at + gap] == last)
            return at;
    return -1;
}

/* Takes elements up to a star or a mismatch. */
ALWAYS_INLINE const struct element *match_some(const struct element *next,
                                               const struct element *end, const char *text,
                                               int64_t *at, int64_t length)
{
    while (next < end && *at < length) {
        int count = length - *at >= 8 ? next->literal_count : 0;
        if (count ? (load_u64(text + *at) ^ next->literal) << (64 - 8 * count) != 0
                  : !accepts(next, text[*at]))
            break;
        next += MAX(count, 1);
        *at += MAX(count, 1);
    }
    return next;
}

bool pattern_matches(const struct pattern *pattern, const char *text, int64_t length)
{
    const struct element *next = pattern->elements, *end = next + pattern->count, *resumed = NULL;
    for (int64_t at = 0, resume = 0, tries = 0;;) {
        next = match_some(next, end, text, &at, length);
        if (next == end && at == length)
            return true;
        if (next < end && next->is_star) {
            if ((resumed = ++next) == end)
                return true;
            resume = at;
        } else if (!resumed || at == length) {
            return false;
        } else { /* The last star takes one more byte. */
            resume++;
        }
        if (resumed->literal_count && (resume = find_literal(resumed, text, resume, length)) < 0)
            return false;
        if (++tries % 64 == 0)
            statement_check();
        next = resumed;
        at = resume;
    }
}
