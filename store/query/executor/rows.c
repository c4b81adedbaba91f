#include "store/query/executor/rows.h"

#include "store/query/kernels/keys.h"

/* Marks a list whose place in `spans.rows` is known only once that has stopped growing. */
static const uint32_t LISTED[1];

struct spans *spans_new(size_t count)
{
    struct spans *all = scratch_new(count, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = (struct spans){.spans = growable_new(), .rows = growable_new()};
    return all;
}

void spans_add(struct spans *spans, struct span span)
{
    if (!span.count)
        return;
    if (span.rows) {
        uint32_t *rows =
            growable_reserve(&spans->rows, (spans->row_count + span.count) * sizeof *rows);
        memcpy(rows + spans->row_count, span.rows, span.count * sizeof *rows);
        spans->row_count += span.count;
        span.rows = LISTED;
    }
    struct span *all = growable_reserve(&spans->spans, (spans->count + 1) * sizeof span);
    assert(all);
    struct span *last = spans->count ? &all[spans->count - 1] : NULL;
    if (last && last->piece == span.piece && last->symbol == span.symbol &&
        last->covered == span.covered && last->rows == span.rows &&
        (span.rows || last->first + last->count == span.first))
        last->count += span.count;
    else
        all[spans->count++] = span;
}

struct rows *rows_new(struct source *source, struct span *spans, size_t count)
{
    struct rows *rows = scratch_new(1, sizeof *rows + (count + 1) * sizeof *rows->starts);
    *rows = (struct rows){source, spans, (size_t *)(rows + 1), count, 0, false};
    for (size_t s = 0; s < count; s++) {
        rows->starts[s] = rows->count;
        rows->count += spans[s].count;
    }
    rows->starts[count] = rows->count;
    return rows;
}

struct rows *rows_from_spans(struct source *source, const struct spans *spans, size_t count)
{
    size_t total = 0;
    for (size_t c = 0; c < count; c++)
        total += spans[c].count;
    struct span *all = scratch_new(total, sizeof *all), *end = all;
    for (size_t c = 0; c < count; c++) {
        const uint32_t *listed = spans[c].rows.data;
        for (size_t s = 0; s < spans[c].count; s++) {
            struct span span = ((const struct span *)spans[c].spans.data)[s];
            struct span *last = end > all ? end - 1 : NULL;
            if (span.rows) {
                span.rows = listed;
                listed += span.count;
            } else if (last && !last->rows && last->piece == span.piece &&
                       last->symbol == span.symbol && last->covered == span.covered &&
                       last->first + last->count == span.first) {
                last->count += span.count;
                continue;
            }
            *end++ = span;
        }
    }
    return rows_new(source, all, end - all);
}

struct rows *rows_joined(struct source *source, struct rows *const *parts, size_t count)
{
    if (count == 1)
        return parts[0];
    size_t total = 0;
    for (size_t p = 0; p < count; p++)
        total += parts[p]->span_count;
    struct span *spans = scratch_new(total, sizeof *spans);
    for (size_t p = 0, at = 0; p < count; at += parts[p++]->span_count)
        memcpy(spans + at, parts[p]->spans, parts[p]->span_count * sizeof *spans);
    return rows_new(source, spans, total);
}

/* Cuts references into spans, which are of one piece wherever a whole block is. */
static size_t cut_references(struct span *spans, const uint32_t *pieces, const uint32_t *rows,
                             size_t count)
{
    size_t made = 0;
    for (size_t at = 0; at < count; at += BLOCK) {
        size_t size = MIN(BLOCK, count - at);
        bool is_mixed = memcmp(pieces + at, pieces + at + 1, (size - 1) * sizeof *pieces) != 0;
        struct span *last = made ? &spans[made - 1] : NULL;
        if (last && (is_mixed ? last->pieces != NULL : !last->pieces && last->piece == pieces[at]))
            last->count += size;
        else
            spans[made++] = (struct span){.count = size,
                                          .piece = pieces[at],
                                          .symbol = SYMBOL_NONE,
                                          .rows = rows + at,
                                          .pieces = is_mixed ? pieces + at : NULL};
    }
    return made;
}

static struct rows *ordered_rows(struct source *source, struct span *spans, size_t count)
{
    struct rows *rows = rows_new(source, spans, count);
    rows->is_ordered = true;
    return rows;
}

struct rows *rows_from_references(struct source *source, const uint32_t *pieces,
                                  const uint32_t *rows, size_t count)
{
    struct span *spans = scratch_new(checked_rows(count) / BLOCK + 1, sizeof *spans);
    return ordered_rows(source, spans, cut_references(spans, pieces, rows, count));
}

#define SHORT_SPAN 6
#define SHORT_SPANS_MIN 8

/* A mixed span opens whole columns, which for compressed history means expanding them. */
static bool is_short(const struct rows *rows, size_t s)
{
    const struct span *span = &rows->spans[s];
    return span->count <= SHORT_SPAN && !span->pieces &&
           source_piece(rows->source, span->piece)->slice->tier != TIER_HDB;
}

bool rows_are_sparse(const struct rows *rows)
{
    size_t count = 0;
    for (size_t s = 1; rows->source->stored && s < rows->span_count && count < SHORT_SPANS_MIN; s++)
        count += is_short(rows, s - 1) && is_short(rows, s);
    return count == SHORT_SPANS_MIN;
}

const struct rows *rows_gathered(const struct rows *rows)
{
    if (!rows_are_sparse(rows))
        return rows;
    size_t room = MIN(rows->count, rows->span_count * SHORT_SPAN), made = 0;
    uint32_t *pieces = scratch_new(2 * room, sizeof *pieces), *listed = pieces + room;
    struct span *spans = scratch_new(rows->span_count, sizeof *spans);
    for (size_t first = 0, end; first < rows->span_count; first = end) {
        for (end = first; end < rows->span_count && is_short(rows, end);)
            end++;
        struct span *joined = &spans[made++];
        *joined = rows->spans[first];
        if (end <= first + 1) {
            end = first + 1;
            continue;
        }
        joined->count = rows->starts[end] - rows->starts[first];
        joined->first = 0;
        joined->rows = listed;
        joined->pieces = pieces;
        for (const struct span *span = rows->spans + first; span < rows->spans + end; span++) {
            joined->covered &= span->covered;
            joined->symbol = joined->symbol == span->symbol ? span->symbol : SYMBOL_NONE;
            for (size_t i = 0; i < span->count; i++) {
                *pieces++ = span->piece;
                *listed++ = span_row(span, i);
            }
        }
    }
    return ordered_rows(rows->source, spans, made);
}

size_t rows_span_at(const struct rows *rows, size_t position, size_t hint)
{
    if (rows->starts[hint] <= position && position < rows->starts[hint + 1])
        return hint;
    return count_at_most((const int64_t *)rows->starts, rows->span_count, position) - 1;
}

struct block_cursor blocks_of(const struct rows *rows, size_t first, size_t count)
{
    return (struct block_cursor){.rows = rows,
                                 .span = count ? rows_span_at(rows, first, 0) : 0,
                                 .position = first,
                                 .end = MIN(first + count, rows->count)};
}

bool blocks_next(struct block_cursor *cursor)
{
    const struct rows *rows = cursor->rows;
    size_t position = cursor->position += cursor->block.count;
    if (position >= cursor->end)
        return false;
    cursor->span += position == rows->starts[cursor->span + 1];
    size_t end = MIN(MIN(cursor->end, position + BLOCK), rows->starts[cursor->span + 1]);
    cursor->block =
        span_part(rows->spans[cursor->span], position - rows->starts[cursor->span], end - position);
    return true;
}

/* Puts the rows of overlapping slices in order. Places are distinct, so a row's position is the
 * number of chosen places below its own, which a bitmap of them gives without any sorting. */
struct weave {
    const struct rows *rows;
    int64_t min;
    uint32_t *offsets; /* Of each row's place from `min`. */
    struct tally {
        uint64_t bits, before;
    } * tallies; /* NULL if the offsets are already positions. */
    uint32_t *out_rows, *out_pieces;
};

static void read_offsets(void *context, size_t first, size_t count)
{
    const struct weave *weave = context;
    for (struct block_cursor at = blocks_of(weave->rows, first, count); blocks_next(&at);) {
        int64_t places[BLOCK];
        source_read(weave->rows->source, COLUMN_PLACE, &at.block, places);
        for (size_t i = 0; i < at.block.count; i++)
            weave->offsets[at.position + i] = places[i] - weave->min;
    }
}

KERNEL static void offsets_to_positions(uint32_t *offsets, const struct tally *tallies,
                                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct tally *tally = &tallies[offsets[i] / 64];
        uint64_t below = (UINT64_C(1) << offsets[i] % 64) - 1;
        offsets[i] = tally->before + __builtin_popcountll(tally->bits & below);
    }
}

KERNEL static void tally_offsets(struct tally *tallies, size_t tally_count, const uint32_t *offsets,
                                 size_t count)
{
    for (size_t i = 0; i < count; i++)
        tallies[offsets[i] / 64].bits |= UINT64_C(1) << offsets[i] % 64;
    for (size_t t = 1; t < tally_count; t++)
        tallies[t].before = tallies[t - 1].before + __builtin_popcountll(tallies[t - 1].bits);
}

static void place_rows(void *context, size_t first, size_t count)
{
    const struct weave *weave = context;
    for (struct block_cursor at = blocks_of(weave->rows, first, count); blocks_next(&at);) {
        uint32_t *to = weave->offsets + at.position;
        if (weave->tallies)
            offsets_to_positions(to, weave->tallies, at.block.count);
        for (size_t i = 0; i < at.block.count; i++)
            weave->out_rows[to[i]] = span_row(&at.block, i);
        for (size_t i = 0; weave->out_pieces && i < at.block.count; i++)
            weave->out_pieces[to[i]] = at.block.piece;
    }
}

static void rank_few(uint32_t *offsets, size_t count)
{
    int64_t *words = scratch_new(count, sizeof *words);
    uint32_t *order = scratch_new(count, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        words[i] = offsets[i];
        order[i] = i;
    }
    sort_words(words, order, count);
    for (size_t i = 0; i < count; i++)
        offsets[order[i]] = i;
}

/* Gives how many spans it wrote. */
static size_t weave_spans(struct span *out, const struct rows *rows, struct bounds places)
{
    size_t count = rows->count, extent = checked_rows(places.max - places.min + 1);
    bool is_one_piece = rows->spans[0].piece == rows->spans[rows->span_count - 1].piece;
    struct weave weave = {.rows = rows,
                          .min = places.min,
                          .out_rows = scratch_new(count, sizeof(uint32_t)),
                          .out_pieces = is_one_piece ? NULL : scratch_new(count, sizeof(uint32_t))};
    size_t mark = pool_mark();
    weave.offsets = scratch_new(count, sizeof *weave.offsets);
    for_ranges(count, read_offsets, &weave);
    struct bounds used = bounds_of_rows(weave.offsets, count);
    if (used.max >= (int64_t)extent)
        raise_error("read", "a slice has rows outside the places that it claims");
    if (count < (size_t)used.max / 512) {
        rank_few(weave.offsets, count);
    } else if (count <= (size_t)used.max) {
        weave.tallies = scratch_zeroed(used.max / 64 + 1, sizeof *weave.tallies);
        tally_offsets(weave.tallies, used.max / 64 + 1, weave.offsets, count);
    }
    for_ranges(count, place_rows, &weave);
    pool_drain(mark);
    if (!is_one_piece)
        return cut_references(out, weave.out_pieces, weave.out_rows, count);
    *out = (struct span){.count = count,
                         .piece = rows->spans[0].piece,
                         .symbol = SYMBOL_NONE,
                         .rows = weave.out_rows};
    return 1;
}

static const struct opened *opened_of(const struct rows *rows, size_t span)
{
    return &rows->source->opened[source_piece(rows->source, rows->spans[span].piece)->partition];
}

static struct bounds places_of(const struct rows *rows, size_t span)
{
    const struct slice *slice = source_piece(rows->source, rows->spans[span].piece)->slice;
    return (struct bounds){MAX(slice->place_min, 0),
                           MIN(slice->place_max, opened_of(rows, span)->partition->rows - 1)};
}

struct rows *rows_in_order(struct rows *rows, enum order order)
{
    if (rows->is_ordered || order == ORDER_ANY)
        return rows;
    bool suffices = order == ORDER_IN_SYMBOL;
    for (size_t s = 0; suffices && s < rows->span_count; s++)
        suffices = opened_of(rows, s)->symbols_in_order;
    if (suffices)
        return rows;
    /* Spans come by piece, and pieces by their first place. */
    struct span *spans = scratch_new(rows->span_count + rows->count / BLOCK + 1, sizeof *spans);
    size_t made = 0;
    for (size_t first = 0, end; first < rows->span_count; first = end) {
        const struct opened *opened = opened_of(rows, first);
        bool is_in_order = !opened->partition || opened->partition->in_order;
        struct bounds places = is_in_order ? (struct bounds){0} : places_of(rows, first);
        for (end = first + 1;
             !is_in_order && end < rows->span_count && opened_of(rows, end) == opened &&
             places_of(rows, end).min <= places.max;
             end++)
            places.max = MAX(places.max, places_of(rows, end).max);
        const struct span *span = &rows->spans[first];
        const struct slice *slice = source_piece(rows->source, span->piece)->slice;
        is_in_order =
            is_in_order || (span->piece == rows->spans[end - 1].piece && slice->places_rise);
        bool is_one_symbol = span->symbol != SYMBOL_NONE;
        for (size_t s = first; is_one_symbol && s < end; s++)
            is_one_symbol =
                rows->spans[s].symbol == span->symbol && rows->spans[s].piece == span->piece;
        if (is_in_order || is_one_symbol) {
            memcpy(spans + made, span, (end - first) * sizeof *spans);
            made += end - first;
        } else {
            made += weave_spans(spans + made,
                                rows_new(rows->source, rows->spans + first, end - first), places);
        }
    }
    return ordered_rows(rows->source, spans, made);
}

struct taking {
    const struct rows *rows;
    const int64_t *positions;
    uint32_t *out_pieces, *out_rows;
};

static void take_range(void *context, size_t first, size_t count)
{
    const struct taking *job = context;
    for (size_t i = first, s = 0; i < first + count; i++) {
        s = rows_span_at(job->rows, job->positions[i], s);
        size_t within = job->positions[i] - job->rows->starts[s];
        job->out_pieces[i] = span_piece(&job->rows->spans[s], within);
        job->out_rows[i] = span_row(&job->rows->spans[s], within);
    }
}

struct rows *rows_take(const struct rows *rows, const struct value *positions)
{
    size_t count = positions->count;
    struct taking job = {rows, positions->longs, scratch_new(count, sizeof(uint32_t)),
                         scratch_new(count, sizeof(uint32_t))};
    for_ranges(count, take_range, &job);
    return rows_from_references(rows->source, job.out_pieces, job.out_rows, count);
}

struct rows *rows_part(const struct rows *rows, size_t first, size_t count)
{
    struct span *spans = scratch_new(rows->span_count, sizeof *spans);
    size_t made = 0;
    for (size_t s = 0; s < rows->span_count; s++) {
        size_t from = MAX(first, rows->starts[s]), to = MIN(first + count, rows->starts[s + 1]);
        if (from < to)
            spans[made++] = span_part(rows->spans[s], from - rows->starts[s], to - from);
    }
    return ordered_rows(rows->source, spans, made);
}
