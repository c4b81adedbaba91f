#include "store/formats/text_ending.h"

#define XXH_INLINE_ALL
#include <glib.h>
#include <inttypes.h>
#include <xxhash.h>

#define TITLE "unended "

static uint64_t hash_head(const struct text_head *head, uint64_t end)
{
    return XXH3_64bits_withSeed(head->bytes, MIN(end, TEXT_HEAD_BYTES), g_str_hash(head->table));
}

struct text_ending text_ending_of(const struct text_head *head, uint64_t end, struct text line)
{
    return (struct text_ending){end, text_length(line), XXH3_64bits(line.at, text_length(line)),
                                hash_head(head, end)};
}

bool text_ending_is_cut(const struct text_ending *ending, const struct text_head *head,
                        uint64_t offset, const char *piece)
{
    const char *after = piece + (ending->end - offset);
    return ending->length <= ending->end - offset && *after != '\n' && *after != '\r' &&
           XXH3_64bits(after - ending->length, ending->length) == ending->line_hash &&
           hash_head(head, ending->end) == ending->head_hash;
}

char *text_ending_format(const struct text_ending *ending)
{
    return g_strdup_printf(TITLE "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64, ending->end,
                           ending->length, ending->line_hash, ending->head_hash);
}

bool text_ending_parse(const char *text, struct text_ending *ending)
{
    if (!g_str_has_prefix(text, TITLE))
        return false;
    char *rest = (char *)text + strlen(TITLE);
    uint64_t *fields[] = {&ending->end, &ending->length, &ending->line_hash, &ending->head_hash};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = g_ascii_strtoull(rest, &rest, 16);
    return true;
}
