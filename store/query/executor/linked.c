#include "store/query/executor/linked.h"

/* Following one link takes about as long as testing this many codes. */
#define CODES_IN_LINK 192

struct code_flags {
    const struct domain *domain;
    uint8_t *is_wanted;
    struct code_flags *next;
};

static struct column symbol_column(const struct sieve *sieve, struct slice *slice)
{
    struct column column;
    struct error err;
    if (!slice->ops->column(slice, sieve->source->symbol_column, &column, &err))
        raise_failure("read", &err);
    return column;
}

static const uint8_t *flags_of(const struct sieve *sieve, const struct domain *domain)
{
    for (const struct code_flags *flags = sieve->flags; flags; flags = flags->next)
        if (flags->domain == domain)
            return flags->is_wanted;
    return NULL;
}

void sieve_prepare(struct sieve *sieve, struct slice *slice)
{
    if (sieve->symbols->count == 1)
        return;
    struct column column = symbol_column(sieve, slice);
    if (column.form != FORM_CODES32 || flags_of(sieve, column.domain))
        return;
    uint32_t count = column.domain->count; /* It may grow, but not by codes that the slice has. */
    struct code_flags *flags = scratch_new(1, sizeof *flags);
    *flags = (struct code_flags){column.domain, scratch_zeroed(count, 1), sieve->flags};
    for (int64_t s = 0; s < sieve->symbols->count; s++) {
        uint32_t code = domain_code(column.domain, sieve->symbols->symbols[s]);
        if (code < count)
            flags->is_wanted[code] = true;
    }
    sieve->flags = flags;
}

static size_t test_codes(const uint32_t *codes, size_t count, const uint8_t *is_wanted,
                         uint32_t *restrict rows)
{
    size_t kept = 0;
    _Pragma("GCC unroll 8") for (size_t i = 0; i < count; i++)
    {
        rows[kept] = i;
        kept += is_wanted[codes[i]];
    }
    return kept;
}

static void reverse_rows(uint32_t *rows, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t row = rows[i];
        rows[i] = rows[count - 1 - i];
        rows[count - 1 - i] = row;
    }
}

void sort_rows(uint32_t *rows, size_t count, size_t extent)
{
    size_t mark = pool_mark(), word_count = extent / 64 + 1, at = 0;
    uint64_t *bits = scratch_zeroed(word_count, sizeof *bits);
    for (size_t i = 0; i < count; i++)
        bits[rows[i] / 64] |= UINT64_C(1) << rows[i] % 64;
    for (size_t w = 0; w < word_count; w++)
        for (uint64_t word = bits[w]; word; word &= word - 1)
            rows[at++] = w * 64 + __builtin_ctzll(word);
    pool_drain(mark);
}

/* Gives up, with a count of `limit`, once it has that many rows. */
static struct span follow_links(const struct value *symbols, struct slice *slice, uint32_t *rows,
                                size_t limit)
{
    struct span span = {.rows = rows};
    for (int64_t s = 0; s < symbols->count && span.count < limit; s++) {
        size_t count = slice->ops->rows_backwards(slice, symbols->symbols[s], rows + span.count,
                                                  limit - span.count);
        if (count)
            span.symbol = span.count ? SYMBOL_NONE : symbols->symbols[s];
        span.count += count;
    }
    if (span.symbol != SYMBOL_NONE)
        reverse_rows(rows, span.count);
    else
        sort_rows(rows, span.count, slice->rows);
    return span;
}

struct span sieve_rows(const struct sieve *sieve, struct slice *slice, uint32_t *room,
                       bool *were_many)
{
    const struct value *symbols = sieve->symbols;
    if (symbols->count == 1)
        return follow_links(symbols, slice, room, slice->rows);
    size_t many = slice->rows / CODES_IN_LINK + 2;
    if (!*were_many && (size_t)symbols->count < many) {
        struct span span = follow_links(symbols, slice, room, many);
        if (span.count < many)
            return span;
    }
    struct column column = symbol_column(sieve, slice);
    if (column.form != FORM_CODES32)
        return follow_links(symbols, slice, room, slice->rows);
    size_t count = test_codes(column.data, slice->rows, flags_of(sieve, column.domain), room);
    *were_many = count >= many;
    return (struct span){.count = count, .rows = room, .symbol = SYMBOL_NONE};
}
