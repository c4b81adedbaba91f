/* store/formats/output.h - where an encoder puts its bytes: a buffer that drains when it is full.
 * Failures raise, as in store/statement.h. */
#pragma once

#include <stdio.h>

#include "store/value.h"

#define OUTPUT_BUFFER_SIZE (256 * KIB)

struct output {
    /* Takes all the bytes, or raises. NULL keeps them in the buffer, which grows. */
    void (*drain)(void *context, const void *data, size_t size);
    void *context;
    char *start, *at, *end;
    size_t drained;
};

/* Both are in the pool. */
struct output *output_in_memory(void);
struct output *output_to_file(FILE *file);
/* For one that the caller made, zeroed but for `drain` and `context`. */
void output_free(struct output *out);

void output_flush(struct output *out);
void output_make_room(struct output *out, size_t size);
/* Large blocks go to the drain uncopied. */
void output_write(struct output *out, const void *data, size_t size);

/* Gives `at`, with room for `size` bytes. The caller moves `at` past those that it writes. */
ALWAYS_INLINE char *output_room(struct output *out, size_t size)
{
    if (UNLIKELY((size_t)(out->end - out->at) <= size))
        output_make_room(out, size);
    return out->at;
}

ALWAYS_INLINE void output_char(struct output *out, char c)
{
    *output_room(out, 1) = c;
    out->at++;
}

static inline void output_string(struct output *out, const char *text)
{
    output_write(out, text, strlen(text));
}

static inline size_t output_held(const struct output *out)
{
    return out->at - out->start;
}

static inline size_t output_total(const struct output *out)
{
    return out->drained + output_held(out);
}

/* Forgets what has not been drained. */
static inline void output_clear(struct output *out)
{
    out->at = out->start;
}
