/* store/formats/text_ending.h - the last line of a file that has no newline after it.
 *
 * Many whole files end so, but so does one that was cut inside its last value. Only a later file
 * can tell: one that begins alike, has the same line at the same place, and goes on with it. */
#pragma once

#include "store/formats/text_split.h"

#define TEXT_HEAD_BYTES 4096

struct text_ending {
    uint64_t end, length; /* The file's size, and the line's. */
    uint64_t line_hash, head_hash;
};

/* The start of a file, which is for this table. */
struct text_head {
    const char *table;
    char bytes[TEXT_HEAD_BYTES];
};

struct text_ending text_ending_of(const struct text_head *head, uint64_t end, struct text line);
/* Whether the file goes on with that line. `piece` begins at `offset`, and holds the byte `end`. */
bool text_ending_is_cut(const struct text_ending *ending, const struct text_head *head,
                        uint64_t offset, const char *piece);

/* As a few words, which more may follow. End it with g_free(). */
char *text_ending_format(const struct text_ending *ending);
MUST_USE bool text_ending_parse(const char *text, struct text_ending *ending);
