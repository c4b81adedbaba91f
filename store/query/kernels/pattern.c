#include "store/query/kernels/pattern.h"

struct element {
    bool is_star;
    char only; /* The one byte that it accepts, or 0. */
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
        element->only = strchr("*[?", *at) ? 0 : *at;
        if (*at == '*')
            pattern.has_star = element->is_star = true;
        else if (*at == '[')
            at = compile_set(element, at + 1, end);
        else
            accept_bytes(element, *at == '?' ? 0 : *at, *at == '?' ? UINT8_MAX : *at);
    }
    return pattern;
}

bool pattern_matches(const struct pattern *pattern, const char *text, int64_t length)
{
    const struct element *next = pattern->elements, *end = next + pattern->count, *resumed = NULL;
    for (int64_t at = 0, resume = 0, tries = 0;;) {
        while (next < end && at < length && accepts(next, text[at])) {
            next++;
            at++;
        }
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
        if (resumed->only) {
            const char *found = memchr(text + resume, resumed->only, length - resume);
            if (!found)
                return false;
            resume = found - text;
        }
        if (++tries % 64 == 0)
            statement_check();
        next = resumed;
        at = resume;
    }
}
