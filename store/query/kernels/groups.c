/* Groups of whole values, and finding one list's items in another. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "store/query/comparisons.h"
#include "store/query/evaluate.h"
#include "store/query/kernels.h"
#include "store/query/kernels/keys.h"
#include "store/query/kernels/operators.h"

static uint64_t hash_value(const struct value *value, uint64_t seed)
{
    seed = seed * 31 + value->type;
    if (value->type == VALUE_TABLE || value->type == VALUE_DICT)
        return hash_value(value->values, hash_value(value->keys, seed));
    if (value->type == TYPE_ANY) {
        statement_check();
        for (int64_t i = 0; i < value->count; i++)
            seed = hash_value(value->items[i], seed);
        return seed;
    }
    if (is_function(value))
        return seed;
    enum type type = item_type(value);
    if (!is_floating(type))
        return XXH3_64bits_withSeed(value->data, value->count * type_width(type), seed);
    for (int64_t i = 0, word; i < value->count; i++)
        seed = XXH3_64bits_withSeed(
            items_to_words(&word, type, value->bytes + i * type_width(type), 1), 8, seed);
    return seed;
}

static struct value *row_numbers_of(struct value *table);

struct numbering {
    struct value *list, *hashes, *firsts;
};

static void hash_range(void *context, size_t first, size_t count)
{
    const struct numbering *job = context;
    const struct value *list = job->list;
    for (size_t i = first; i < first + count; i++)
        job->hashes->longs[i] =
            (int64_t)(list->type == TYPE_GUID ? XXH3_64bits(list->bytes + i * 16, 16)
                                              : hash_value(list->items[i], 0));
}

static bool items_match(const struct value *list, size_t a, size_t b)
{
    return a == b ||
           (list->type == TYPE_GUID ? memcmp(list->bytes + a * 16, list->bytes + b * 16, 16) == 0
                                    : value_match(list->items[a], list->items[b]));
}

static void check_range(void *context, size_t first, size_t count)
{
    const struct numbering *job = context;
    for (size_t i = first; i < first + count; i++)
        if (!items_match(job->list, i, job->firsts->longs[i]))
            job->firsts->longs[i] = -1;
}

/* Words for GUIDs and general items: the place of the first equal item. */
static struct value *number_items(struct value *list)
{
    size_t mark = pool_mark(), odd_count = 0;
    struct numbering job = {list, vector_new(TYPE_LONG, list->count), NULL};
    for_ranges(list->count, hash_range, &job);
    job.firsts = row_numbers_of(job.hashes);
    for_ranges(list->count, check_range, &job);
    /* The items that share a hash with an earlier and different one. */
    struct growable odd = growable_new();
    for (int64_t i = 0, *firsts = job.firsts->longs; i < list->count; i++) {
        if (LIKELY(firsts[i] >= 0))
            continue;
        int64_t *others = growable_reserve(&odd, (odd_count + 1) * sizeof *others), *same = others;
        statement_check();
        others[odd_count] = i;
        while (job.hashes->longs[*same] != job.hashes->longs[i] || !items_match(list, *same, i))
            same++;
        odd_count += same == others + odd_count;
        firsts[i] = *same;
    }
    return pool_keep(mark, job.firsts);
}

static struct value *row_numbers_of(struct value *table)
{
    struct groups groups = groups_of(table);
    return gather_rows(groups.first_rows, groups.of_row, groups.rows);
}

/* A general list of vectors that have words, with a row for each of the list's or table's. */
static struct value *key_columns(struct value *list)
{
    bool is_table = list->type == VALUE_TABLE;
    struct value *columns = list_new(is_table ? list->columns->count : 1);
    for (int64_t k = 0; k < columns->count; k++) {
        struct value *column = is_table ? list->columns->items[k] : list;
        list_set(columns, k,
                 column->type == VALUE_TABLE ? row_numbers_of(column)
                 : has_words(column->type)   ? column
                                             : number_items(column));
    }
    return columns;
}

/* Reads key columns a block at a time. */
struct word_reader {
    struct value *columns;
    int64_t *buffers;
    const int64_t **words;
};

static struct word_reader word_reader_new(struct value *columns, size_t rows)
{
    size_t size = MIN(BLOCK, rows);
    return (struct word_reader){columns, scratch_new(columns->count * size, sizeof(int64_t)),
                                scratch_new(columns->count, sizeof(int64_t *))};
}

static const int64_t *const *read_words(struct word_reader *reader, size_t first, size_t count)
{
    statement_check();
    for (int64_t k = 0; k < reader->columns->count; k++) {
        const struct value *column = reader->columns->items[k];
        reader->words[k] = items_to_words(reader->buffers + k * count, column->type,
                                          column->bytes + first * type_width(column->type), count);
    }
    return reader->words;
}

static struct groups add_columns(struct grouper *grouper, struct value *columns, int64_t rows)
{
    struct groups groups = {.rows = checked_rows(rows),
                            .of_row = scratch_new(rows, sizeof(uint32_t))};
    struct growable firsts = growable_new();
    struct word_reader reader = word_reader_new(columns, rows);
    for (size_t at = 0; at < groups.rows; at += BLOCK) {
        size_t count = MIN(BLOCK, groups.rows - at);
        grouper_add(grouper, read_words(&reader, at, count), count, groups.of_row + at);
        int64_t *first_rows = growable_reserve(&firsts, grouper->count * sizeof *first_rows);
        for (size_t row = at; groups.count < grouper->count; row++)
            if (groups.of_row[row] == groups.count)
                first_rows[groups.count++] = row;
    }
    groups.first_rows =
        groups.count ? vector_from(TYPE_LONG, firsts.data, groups.count) : vector_new(TYPE_LONG, 0);
    return groups;
}

/* Bytes and symbol ids are small enough to index a table of their groups. */
static struct groups groups_by_table(const struct value *list, size_t extent)
{
    struct groups groups = {.rows = checked_rows(list->count),
                            .of_row = scratch_new(list->count, sizeof(uint32_t)),
                            .first_rows = vector_new(TYPE_LONG, MIN(extent, (size_t)list->count))};
    uint32_t *table = memset(scratch_new(extent, sizeof *table), 0xff, extent * sizeof *table);
    const uint8_t *bytes = list->type == TYPE_SYMBOL ? NULL : list->bytes;
    const symbol_id *symbols = list->symbols;
    for (size_t i = 0; i < groups.rows; i++) {
        uint32_t *group = &table[bytes ? bytes[i] : symbols[i]];
        if (UNLIKELY(*group == NO_GROUP))
            groups.first_rows->longs[ *group = groups.count++] = i;
        groups.of_row[i] = *group;
    }
    groups.first_rows->count = groups.count;
    return groups;
}

struct groups groups_of(struct value *list)
{
    if (!is_list(list) && list->type != VALUE_TABLE)
        raise_error("type", "only a list or a table can be grouped, not a %s", value_kind(list));
    struct value *columns = key_columns(list);
    const struct value *only = columns->count == 1 ? columns->items[0] : NULL;
    if (only && type_width(only->type) == 1)
        return groups_by_table(only, 256);
    if (only && only->type == TYPE_SYMBOL && symbol_count() / 256 < only->count)
        return groups_by_table(only, symbol_count());
    struct grouper grouper = grouper_new(columns->count);
    return add_columns(&grouper, columns, list->count);
}

#define RUN 8

/* Parted rows come in runs, and counting one group over and over would wait on each store. */
ALWAYS_INLINE bool starts_run(const uint32_t *of_row, size_t left)
{
    return left >= RUN && memcmp(of_row, of_row + 1, (RUN - 1) * sizeof *of_row) == 0;
}

/* Each thread counts, and then places, one share of the rows. */
struct dealing {
    const uint32_t *of_row;
    size_t rows, share, stride;
    uint32_t *cursors; /* For each share, `stride` of them: that of NO_GROUP, then each group's. */
    uint32_t *members;
};

static void count_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct dealing *job = context;
    const uint32_t *of_row = job->of_row;
    uint32_t *counts = job->cursors + task * job->stride;
    for (size_t at = task * job->share, end = MIN(job->rows, at + job->share); at < end; at += RUN)
        if (starts_run(of_row + at, end - at))
            counts[of_row[at] + 1] += RUN;
        else
            for (size_t row = at; row < MIN(end, at + RUN); row++)
                counts[of_row[row] + 1]++;
}

static void place_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct dealing *job = context;
    const uint32_t *of_row = job->of_row;
    uint32_t *next = job->cursors + task * job->stride, *members = job->members;
    for (size_t at = task * job->share, end = MIN(job->rows, at + job->share); at < end; at += RUN)
        if (starts_run(of_row + at, end - at)) {
            uint32_t *run = members + (next[of_row[at] + 1] += RUN) - RUN;
            for (size_t i = 0; i < RUN; i++)
                run[i] = at + i;
        } else {
            for (size_t row = at; row < MIN(end, at + RUN); row++)
                members[next[of_row[row] + 1]++] = row;
        }
}

struct members members_of(const uint32_t *of_row, uint32_t rows, uint32_t group_count)
{
    size_t stride = (size_t)group_count + 1 + 2 * CACHE_LINE / sizeof(uint32_t);
    size_t shares = lanes_for(rows / MAX(32 * BLOCK, 2 * stride));
    struct dealing job = {of_row,
                          rows,
                          rows / shares + 1,
                          stride,
                          scratch_zeroed(shares * stride, sizeof(uint32_t)),
                          scratch_new(rows, sizeof(uint32_t))};
    statement_parallel(shares, count_share, &job);
    uint32_t total = 0;
    for (size_t g = 1; g <= (size_t)group_count + 1; g++) /* NO_GROUP goes last. */
        for (size_t s = 0; s < shares; s++) {
            uint32_t *cursor = &job.cursors[s * stride + (g <= group_count ? g : 0)],
                     count = *cursor;
            *cursor = total;
            total += count;
        }
    statement_parallel(shares, place_share, &job);
    /* Each cursor of the last share has ended as the next group's start. */
    uint32_t *starts = job.cursors + (shares - 1) * stride;
    starts[0] = 0;
    return (struct members){starts, job.members};
}

struct finder *finder_new(struct value *haystack)
{
    struct finder *finder = scratch_zeroed(1, sizeof *finder);
    size_t count = finder->count = checked_rows(haystack->count);
    const int64_t *words =
        items_to_words(scratch_new(count, sizeof *words), haystack->type, haystack->data, count);
    struct bounds bounds = count ? bounds_of(words, count) : (struct bounds){0};
    uint64_t last = (uint64_t)bounds.max - bounds.min;
    if (last < MAX(count * 4, MIN(count * 256, 64 * KIB)) + 256) {
        finder->min = bounds.min;
        finder->extent = last + 1;
        finder->places = scratch_new(last + 2, sizeof *finder->places);
        fill_items(finder->places, &(uint32_t){count}, sizeof(uint32_t), last + 2);
        for (size_t i = count; i-- > 0;)
            finder->places[words[i] - bounds.min] = i;
        return finder;
    }
    finder->grouper = grouper_new(1);
    finder->places = scratch_new(count, sizeof *finder->places);
    for (size_t at = 0; at < count; at += BLOCK) {
        uint32_t groups[BLOCK], known = finder->grouper.count;
        statement_check();
        grouper_add(&finder->grouper, &(const int64_t *){words + at}, MIN(BLOCK, count - at),
                    groups);
        for (size_t i = 0; known < finder->grouper.count; i++)
            if (groups[i] == known)
                finder->places[known++] = at + i;
    }
    return finder;
}

void finder_find(const struct finder *finder, enum type type, const void *items, size_t count,
                 int64_t *restrict places)
{
    int64_t buffer[BLOCK];
    const int64_t *words = items_to_words(buffer, type, items, count);
    if (finder->extent) {
        for (size_t i = 0; i < count; i++)
            places[i] = finder->places[MIN((uint64_t)words[i] - finder->min, finder->extent)];
        return;
    }
    uint32_t groups[BLOCK];
    grouper_find(&finder->grouper, &words, count, groups);
    for (size_t i = 0; i < count; i++)
        places[i] = groups[i] == NO_GROUP ? finder->count : finder->places[groups[i]];
}

struct search {
    const struct finder *finder;
    struct value *needles, *places;
};

static void find_range(void *context, size_t first, size_t count)
{
    const struct search *search = context;
    enum type type = search->needles->type;
    for (size_t at = first, end = first + count; at < end; at += BLOCK)
        finder_find(search->finder, type, search->needles->bytes + at * type_width(type),
                    MIN(BLOCK, end - at), search->places->longs + at);
}

/* For one needle a table of the haystack would cost more than a look through it. */
static int64_t find_one(struct value *haystack, struct value *needle)
{
    int64_t buffer[BLOCK], own;
    int64_t word = *items_to_words(&own, needle->type, needle->data, 1);
    for (size_t at = 0; at < (size_t)haystack->count; at += BLOCK) {
        size_t count = MIN(BLOCK, haystack->count - at);
        const int64_t *words = items_to_words(
            buffer, haystack->type, haystack->bytes + at * type_width(haystack->type), count);
        for (size_t i = 0; i < count; i++)
            if (words[i] == word)
                return at + i;
    }
    return haystack->count;
}

/* Turns two columns into vectors whose words can be compared with each other's. */
static void make_comparable(struct value **haystack, struct value **needles)
{
    prepare_search(haystack, needles);
    struct value *x = *haystack, *y = *needles;
    if (has_words(x->type) && has_words(y->type)) {
        struct operation equal;
        if (x->type == y->type)
            return;
        if (!operation_for(OP_EQUAL, x->type, y->type, &equal))
            raise_error("type", "a %s cannot be found in a %s", value_kind(y), value_kind(x));
        *haystack = convert(equal.operands[0], x);
        *needles = convert(equal.operands[1], y);
        return;
    }
    struct value *both = call2(",", x, y);
    struct value *words =
        both->type == VALUE_TABLE ? row_numbers_of(both) : key_columns(both)->items[0];
    *haystack = value_slice(words, 0, x->count);
    *needles = value_slice(words, x->count, y->count);
}

struct row_search {
    const struct grouper *grouper;
    const int64_t *firsts;
    int64_t absent;
    struct value *sought, *places;
};

static void find_row_range(void *context, size_t first, size_t count)
{
    const struct row_search *job = context;
    struct word_reader reader = word_reader_new(job->sought, count);
    for (size_t at = first, end = first + count; at < end; at += BLOCK) {
        uint32_t groups[BLOCK];
        size_t size = MIN(BLOCK, end - at);
        grouper_find(job->grouper, read_words(&reader, at, size), size, groups);
        for (size_t i = 0; i < size; i++)
            job->places->longs[at + i] =
                groups[i] == NO_GROUP ? job->absent : job->firsts[groups[i]];
    }
}

static void find_rows(struct value *haystack, struct value *needles, struct value *places)
{
    int64_t width = haystack->columns->count;
    struct value *known = list_new(width), *sought = list_new(width);
    for (int64_t k = 0; k < width; k++) {
        struct value *x = haystack->columns->items[k], *y = needles->columns->items[k];
        make_comparable(&x, &y);
        list_set(known, k, x);
        list_set(sought, k, y);
    }
    struct grouper grouper = grouper_new(width);
    const int64_t *firsts = add_columns(&grouper, known, haystack->count).first_rows->longs;
    for_ranges(needles->count, find_row_range,
               &(struct row_search){&grouper, firsts, haystack->count, sought, places});
}

struct value *find(struct value *haystack, struct value *needles)
{
    struct value *places = vector_new(TYPE_LONG, needles->count);
    size_t mark = pool_mark();
    bool are_tables = haystack->type == VALUE_TABLE && needles->type == VALUE_TABLE;
    if (are_tables && haystack->columns->count != needles->columns->count)
        raise_error("mismatch", "the tables have different columns");
    if (!haystack->count || !needles->count) {
        memset(places->data, 0, places->count * sizeof(int64_t));
    } else if (are_tables && haystack->columns->count > 1) {
        find_rows(haystack, needles, places);
    } else {
        if (are_tables) {
            haystack = haystack->columns->items[0];
            needles = needles->columns->items[0];
        }
        make_comparable(&haystack, &needles);
        if (needles->count == 1)
            places->longs[0] = find_one(haystack, needles);
        else
            for_ranges(needles->count, find_range,
                       &(struct search){finder_new(haystack), needles, places});
    }
    pool_drain(mark);
    return places;
}

void bin_items(const struct value *words, enum type type, const void *items, size_t count,
               int64_t *restrict places)
{
    int64_t buffer[BLOCK];
    const int64_t *x = items_to_words(buffer, type, items, count), *steps = words->longs;
    /* Times mostly fall in the same step as their neighbours. */
    int64_t low = 1, high = 0, place = 0;
    for (size_t i = 0; i < count; i++) {
        if (x[i] < low || x[i] > high) {
            place = (int64_t)count_at_most(steps, words->count, x[i]) - 1;
            low = place < 0 ? INT64_MIN : steps[place];
            high = place + 1 < words->count ? MAX(steps[place + 1], -INT64_MAX) - 1 : INT64_MAX;
        }
        places[i] = place;
    }
}
