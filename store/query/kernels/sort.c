/* A stable radix sort from the top digit down. Each level looks at the range of what it is given,
 * so few distinct values, or values close together, take few passes. */
#include <stdlib.h>

#include "base/threads.h"
#include "store/cells.h"
#include "store/query/evaluate.h"
#include "store/query/kernels.h"
#include "store/query/kernels/keys.h"
#include "store/query/lists.h"
#include "store/query/run.h"
#include "store/query/tables.h"

#define DIGIT_BITS 11
#define INSERTION_MAX 24
#define PARALLEL_MIN (32 * BLOCK)

struct sorter {
    int64_t *words, *spare_words;
    uint32_t *rows, *spare_rows;
};

static void sort_part(struct sorter *sorter, size_t first, size_t count);

static void insertion_sort(int64_t *words, uint32_t *rows, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        int64_t word = words[i];
        uint32_t row = rows[i];
        size_t j = i;
        for (; j > 0 && words[j - 1] > word; j--) {
            words[j] = words[j - 1];
            rows[j] = rows[j - 1];
        }
        words[j] = word;
        rows[j] = row;
    }
}

struct buckets {
    struct sorter *sorter;
    size_t first, count, per_task;
    bool are_sorted;
    uint32_t starts[(1 << DIGIT_BITS) + 1];
};

/* Brings buckets back from the spare arrays, and sorts each while it is in the cache. */
static void finish_buckets(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct buckets *buckets = context;
    struct sorter *s = buckets->sorter;
    const uint32_t *starts = buckets->starts + task * buckets->per_task;
    size_t first = buckets->first + starts[0], count = starts[buckets->per_task] - starts[0];
    memcpy(s->words + first, s->spare_words + first, count * sizeof *s->words);
    memcpy(s->rows + first, s->spare_rows + first, count * sizeof *s->rows);
    for (size_t b = 0; !buckets->are_sorted && b < buckets->per_task; b++)
        if (starts[b + 1] - starts[b] > 1)
            sort_part(s, buckets->first + starts[b], starts[b + 1] - starts[b]);
}

/* Deals words into the spare arrays by one digit. Each thread takes a share of them. */
struct dealing {
    const struct sorter *sorter;
    size_t first, count, share, stride;
    uint64_t min;
    int shift;
    uint32_t *cursors; /* For each share, one for each bucket. */
};

static void count_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct dealing job = *(struct dealing *)context;
    const int64_t *words = job.sorter->words + job.first;
    uint32_t *counts = memset(job.cursors + task * job.stride, 0, job.stride * sizeof *counts);
    for (size_t i = task * job.share, end = MIN(job.count, i + job.share); i < end; i++)
        counts[(words[i] - job.min) >> job.shift]++;
}

static void deal_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct dealing job = *(struct dealing *)context;
    const struct sorter s = *job.sorter;
    uint32_t *next = job.cursors + task * job.stride;
    for (size_t i = task * job.share, end = MIN(job.count, i + job.share); i < end; i++) {
        int64_t word = s.words[job.first + i];
        size_t to = job.first + next[(word - job.min) >> job.shift]++;
        s.spare_words[to] = word;
        s.spare_rows[to] = s.rows[job.first + i];
    }
}

static void run_shares(size_t shares, void (*task)(void *context, size_t task, size_t lane),
                       void *job)
{
    if (shares > 1)
        statement_parallel(shares, task, job);
    else
        task(job, 0, 0);
}

struct measuring {
    const int64_t *words;
    size_t count, share;
    struct bounds bounds[THREADS_MAX];
};

static void measure_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    struct measuring *job = context;
    size_t first = task * job->share;
    job->bounds[task] = bounds_of(job->words + first, MIN(job->share, job->count - first));
}

static struct bounds bounds_of_many(const int64_t *words, size_t count)
{
    size_t shares = count < 2 * PARALLEL_MIN ? 1 : lanes_for(count / PARALLEL_MIN);
    if (shares == 1)
        return bounds_of(words, count);
    struct measuring job = {words, count, count / shares + 1, {{0}}};
    statement_parallel(shares, measure_share, &job);
    struct bounds all = job.bounds[0];
    for (size_t s = 1; s < shares; s++)
        all = (struct bounds){MIN(all.min, job.bounds[s].min), MAX(all.max, job.bounds[s].max)};
    return all;
}

static void sort_part(struct sorter *sorter, size_t first, size_t count)
{
    int64_t *words = sorter->words + first;
    if (count <= INSERTION_MAX) {
        insertion_sort(words, sorter->rows + first, count);
        return;
    }
    if (longs_rise(words, count))
        return;
    struct bounds bounds = bounds_of_many(words, count);
    int range_bits = 64 - __builtin_clzll((uint64_t)bounds.max - bounds.min);
    int bits = MIN(MIN(range_bits, DIGIT_BITS), 63 - __builtin_clzll(count));

    struct buckets buckets;
    buckets.sorter = sorter;
    buckets.first = first;
    buckets.count = (size_t)1 << bits;
    buckets.are_sorted = range_bits == bits;
    size_t shares = count < 2 * PARALLEL_MIN ? 1 : lanes_for(count / PARALLEL_MIN);
    size_t stride = buckets.count + (shares > 1) * 2 * CACHE_LINE / sizeof(uint32_t);
    struct dealing job = {sorter,
                          first,
                          count,
                          count / shares + 1,
                          stride,
                          bounds.min,
                          range_bits - bits,
                          shares > 1 ? scratch_new(shares * stride, sizeof(uint32_t))
                                     : buckets.starts + 1};
    run_shares(shares, count_share, &job);
    uint32_t total = buckets.starts[0] = 0;
    for (size_t b = 0; b < buckets.count; b++)
        for (uint32_t *cursor = job.cursors + b, s = 0; s < shares; s++) {
            uint32_t size = cursor[s * stride];
            cursor[s * stride] = total;
            total += size;
        }
    run_shares(shares, deal_share, &job);
    if (shares > 1) /* Each cursor of the last share has ended as the next bucket's start. */
        memcpy(buckets.starts + 1, job.cursors + (shares - 1) * stride,
               buckets.count * sizeof total);
    buckets.per_task = count < PARALLEL_MIN ? buckets.count : MAX(1, buckets.count / 64);
    if (count < PARALLEL_MIN)
        finish_buckets(&buckets, 0, 0);
    else
        statement_parallel(buckets.count / buckets.per_task, finish_buckets, &buckets);
}

void sort_words(int64_t *words, uint32_t *rows, size_t count)
{
    if (count <= INSERTION_MAX)
        insertion_sort(words, rows, count);
    if (count <= INSERTION_MAX || longs_rise(words, count))
        return;
    size_t mark = pool_mark();
    sort_part(&(struct sorter){words, scratch_new(count, sizeof *words), rows,
                               scratch_new(count, sizeof *rows)},
              0, count);
    pool_drain(mark);
}

static uint32_t *row_numbers(size_t count)
{
    uint32_t *rows = scratch_new(checked_rows(count), sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i] = i;
    return rows;
}

#define WORD_BYTES 7
/* Texts that agree for longer than this are compared pair by pair. */
#define PREFIX_MAX 256

static int compare_texts(const void *x, const void *y, void *texts)
{
    struct cell a = ((struct cell *)texts)[*(const uint32_t *)x];
    struct cell b = ((struct cell *)texts)[*(const uint32_t *)y];
    int order = memcmp(a.items, b.items, MIN(a.count, b.count));
    order = order ? order : (a.count > b.count) - (a.count < b.count);
    return order ? order : *(const uint32_t *)x < *(const uint32_t *)y ? -1 : 1;
}

struct spelling {
    const struct cell *texts;
    const uint32_t *order;
    int64_t *words;
    size_t known;
};

/* A word of a text's next few bytes, and of how many remain. */
ALWAYS_INLINE int64_t spelling_of(const uint8_t *text, size_t left)
{
    uint64_t word = 0;
    if (left > WORD_BYTES)
        word = __builtin_bswap64(load_u64(text)) & ~UINT64_C(0xff);
    else if (left >= 4) /* The two overlap. */
        word = (uint64_t)__builtin_bswap32(load_u32(text)) << 32 |
               (uint64_t)__builtin_bswap32(load_u32(text + left - 4)) << (64 - 8 * left);
    else
        for (size_t at = 0; at < left; at++)
            word |= (uint64_t)text[at] << (56 - 8 * at);
    return (int64_t)((word | MIN(left, WORD_BYTES + 1)) ^ (uint64_t)INT64_MIN);
}

static void spell_range(void *context, size_t first, size_t count)
{
    const struct spelling job = *(struct spelling *)context;
    for (size_t i = first, end = first + count; i < end; i++) {
        __builtin_prefetch(&job.texts[job.order[MIN(i + 32, end - 1)]]);
        __builtin_prefetch((const char *)job.texts[job.order[MIN(i + 16, end - 1)]].items +
                           job.known);
        struct cell text = job.texts[job.order[i]];
        job.words[i] = spelling_of((const uint8_t *)text.items + job.known, text.count - job.known);
    }
}

struct rising {
    const symbol_id *symbols;
    _Atomic bool falls;
};

static void compare_neighbours(void *context, size_t first, size_t count)
{
    struct rising *job = context;
    const char *before = symbol_text(job->symbols[first]);
    for (size_t i = first + 1; i <= first + count && !job->falls; i++) {
        const char *text = symbol_text(job->symbols[i]);
        if (strcmp(before, text) >= 0)
            job->falls = true;
        before = text;
    }
}

bool symbols_rise(const struct value *symbols)
{
    struct rising job = {symbols->symbols, false};
    for_ranges(MAX(symbols->count - 1, 0), compare_neighbours, &job);
    return !job.falls;
}

/* Stably, given that they share `known` bytes. */
static void sort_texts(struct cell *texts, uint32_t *order, int64_t *words, size_t count,
                       size_t known)
{
    statement_check();
    if (known > PREFIX_MAX) {
        qsort_r(order, count, sizeof *order, compare_texts, texts);
        return;
    }
    for_ranges(count, spell_range, &(struct spelling){texts, order, words, known});
    sort_words(words, order, count);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && words[end] == words[first];)
            end++;
        if (end - first > 1 && (words[first] & 0xff) > WORD_BYTES)
            sort_texts(texts, order + first, words + first, end - first, known + WORD_BYTES);
    }
}

/* The order of symbols or of strings. NULL for any other list. */
static uint32_t *order_of_texts(struct value *list)
{
    if (list->type != TYPE_SYMBOL && list->type != TYPE_ANY)
        return NULL;
    struct cell *texts = scratch_new(list->count, sizeof *texts);
    for (int64_t i = 0; i < list->count; i++) {
        if (list->type == TYPE_SYMBOL)
            texts[i] = (struct cell){symbol_text(list->symbols[i]), symbol_length(list->symbols[i]),
                                     TYPE_CHAR};
        else if (list->items[i]->type == TYPE_CHAR)
            texts[i] = (struct cell){list->items[i]->chars, checked_rows(list->items[i]->count),
                                     TYPE_CHAR};
        else
            return NULL;
    }
    uint32_t *order = row_numbers(list->count);
    sort_texts(texts, order, scratch_new(list->count, sizeof(int64_t)), list->count, 0);
    return order;
}

static int compare_items(enum type type, const uint8_t *x, const uint8_t *y)
{
    if (type == TYPE_GUID)
        return memcmp(x, y, 16);
    if (type == TYPE_SYMBOL)
        return strcmp(symbol_text(load_u32(x)), symbol_text(load_u32(y)));
    int64_t buffers[2];
    int64_t a = *items_to_words(buffers, type, x, 1), b = *items_to_words(buffers + 1, type, y, 1);
    return (a > b) - (a < b);
}

/* Atoms before lists, then by type, then item by item. */
static int compare_values(const struct value *x, const struct value *y)
{
    if (x->type != y->type)
        return is_atom(x) != is_atom(y) ? is_atom(y) - is_atom(x) : abs(x->type) - abs(y->type);
    if (is_function(x))
        return 0;
    if (x->type == VALUE_TABLE || x->type == VALUE_DICT) {
        int order = compare_values(x->keys, y->keys);
        return order ? order : compare_values(x->values, y->values);
    }
    enum type type = item_type(x);
    size_t width = type_width(type);
    for (int64_t i = 0; i < MIN(x->count, y->count); i++) {
        int order = type == TYPE_ANY
                        ? compare_values(x->items[i], y->items[i])
                        : compare_items(type, x->bytes + i * width, y->bytes + i * width);
        if (order)
            return order;
    }
    return (x->count > y->count) - (x->count < y->count);
}

static int compare_places(const void *x, const void *y, void *context)
{
    const struct value *list = context;
    size_t a = *(const uint32_t *)x, b = *(const uint32_t *)y;
    return list->type == TYPE_GUID
               ? compare_items(TYPE_GUID, list->bytes + a * 16, list->bytes + b * 16)
               : compare_values(list->items[a], list->items[b]);
}

static uint32_t *order_of_rows(struct value *list, bool descending);

/* The rank of each item among the distinct ones. */
static struct value *ranks_of(struct value *list)
{
    struct groups groups = groups_of(list);
    struct value *distinct = gather(list, groups.first_rows);
    uint32_t *order = order_of_texts(distinct);
    if (!order && (distinct->type == TYPE_ANY || distinct->type == TYPE_GUID)) {
        order = row_numbers(groups.count);
        qsort_r(order, groups.count, sizeof *order, compare_places, distinct);
    } else if (!order) {
        order = order_of_rows(distinct, false);
    }
    struct value *ranks = vector_new(TYPE_LONG, groups.count);
    for (uint32_t i = 0; i < groups.count; i++)
        ranks->longs[order[i]] = i;
    return gather_rows(ranks, groups.of_row, groups.rows);
}

static void words_of_range(void *context, size_t first, size_t count)
{
    struct value **pair = context;
    enum type type = pair[1]->type;
    items_to_words(pair[0]->longs + first, type, pair[1]->bytes + first * type_width(type), count);
}

struct value *ordered_words(struct value *list)
{
    if (!has_words(list->type) || list->type == TYPE_SYMBOL) {
        size_t mark = pool_mark();
        return pool_keep(mark, ranks_of(list));
    }
    if (storage_of(list->type) == TYPE_LONG)
        return list;
    struct value *pair[] = {vector_new(TYPE_LONG, list->count), list};
    for_ranges(list->count, words_of_range, pair);
    return pair[0];
}

/* Puts a column's words, less `base`, above the `used` bits that are packed already. */
struct packing {
    int64_t *packed;
    const int64_t *words;
    const uint32_t *rows; /* NULL while they are in their first order. */
    int64_t flip;
    uint64_t base;
    int used;
};

static void pack_range(void *context, size_t first, size_t count)
{
    const struct packing job = *(struct packing *)context;
    if (!job.used && !job.rows)
        for (size_t i = first; i < first + count; i++)
            job.packed[i] = (int64_t)((job.words[i] ^ job.flip) - job.base);
    else
        for (size_t i = first; i < first + count; i++)
            job.packed[i] =
                (job.used ? job.packed[i] : 0) |
                (int64_t)(((job.words[job.rows ? job.rows[i] : i] ^ job.flip) - job.base)
                          << job.used);
}

/* Sorts by the last columns first, packing as many into one word as will fit. */
static uint32_t *order_of_rows(struct value *list, bool descending)
{
    size_t count = list->count;
    struct value *columns = list->type == VALUE_TABLE ? list->columns : list_of(list);
    struct value *only = columns->count == 1 ? columns->items[0] : list;
    /* Ranking the distinct items first pays only for symbols, and only if they repeat much. */
    bool is_direct =
        !descending && (only->type != TYPE_SYMBOL || count <= 2 * (size_t)symbol_count());
    uint32_t *rows = is_direct ? order_of_texts(only) : NULL;
    if (rows)
        return rows;
    rows = row_numbers(count);
    size_t mark = pool_mark();
    struct packing job = {.packed = scratch_new(count, sizeof(int64_t)),
                          .flip = descending ? -1 : 0};
    for (int64_t c = columns->count; count > 1 && c-- > 0;) {
        size_t column_mark = pool_mark();
        job.words = ordered_words(columns->items[c])->longs;
        struct bounds bounds = bounds_of_many(job.words, count);
        uint64_t range = (uint64_t)bounds.max - bounds.min;
        int bits = range ? 64 - __builtin_clzll(range) : 0;
        if (job.used && job.used + bits > 63) {
            sort_words(job.packed, rows, count);
            job.rows = rows;
            job.used = 0;
        }
        job.base = bits == 64 ? 0 : descending ? ~bounds.max : bounds.min;
        if (bits)
            for_ranges(count, pack_range, &job);
        job.used += bits;
        pool_drain(column_mark);
    }
    if (job.used)
        sort_words(job.packed, rows, count);
    pool_drain(mark);
    return rows;
}

static void widen_range(void *context, size_t first, size_t count)
{
    void **pair = context;
    int64_t *longs = pair[0];
    const uint32_t *rows = pair[1];
    for (size_t i = first; i < first + count; i++)
        longs[i] = rows[i];
}

struct value *sort_order(struct value *list, bool descending)
{
    if (!is_list(list) && list->type != VALUE_TABLE)
        raise_error("type", "only a list or a table can be sorted, not a %s", value_kind(list));
    struct value *order = vector_new(TYPE_LONG, list->count);
    size_t mark = pool_mark();
    for_ranges(order->count, widen_range,
               (void *[]){order->longs, order_of_rows(list, descending)});
    pool_drain(mark);
    return order;
}

static struct value *grade(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *x = arguments[0];
    if (x->type == VALUE_DICT)
        return gather(x->keys, sort_order(x->values, self->code));
    return sort_order(x, self->code);
}

static struct value *sort(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *x = arguments[0];
    if (x->type == VALUE_DICT) {
        struct value *order = sort_order(x->values, self->code);
        return dict_new(gather(x->keys, order), gather(x->values, order));
    }
    if (is_atom(x))
        return x;
    struct value *sorted = gather(x, sort_order(x, self->code));
    return self->code || !is_list(sorted) ? sorted : value_with_attribute(sorted, 's');
}

static struct value *rank(struct value *x)
{
    struct value *order = sort_order(x->type == VALUE_DICT ? x->values : x, false);
    struct value *ranks = vector_new(TYPE_LONG, order->count);
    for (int64_t i = 0; i < order->count; i++)
        ranks->longs[order->longs[i]] = i;
    return ranks;
}

static struct value *xrank(struct value *buckets, struct value *x)
{
    return call2("div", call2("*", buckets, rank(x)), atom_long(x->count));
}

static struct value *sort_table(const struct builtin *self, struct value **arguments, size_t count)
{
    struct value *names = arguments[0], *given = arguments[1];
    if (given->type == -TYPE_SYMBOL) {
        symbol_id name = given->symbols[0];
        global_to_change(name);
        global_set(
            name, sort_table(self, (struct value *[]){names, loaded(resolve_table(given))}, count));
        return given;
    }
    struct value *table = table_unkey(given);
    if (table->type != VALUE_TABLE || (item_type(names) != TYPE_SYMBOL && names->count))
        raise_error("type", "%s takes column names and a table, not a %s and a %s", self->name,
                    value_kind(names), value_kind(given));
    if (!names->count)
        return given;
    struct value *order = sort_order(table_select(table, as_list(names)), self->code);
    struct value *sorted = longs_rise(order->longs, order->count) ? table : gather(table, order);
    if (!self->code) {
        struct value *columns = list_from(sorted->columns->items, sorted->columns->count);
        for (int64_t c = 0; c < columns->count; c++)
            if (sorted->names->symbols[c] == names->symbols[0])
                list_set(columns, c, value_with_attribute(columns->items[c], 's'));
        sorted = table_new(sorted->names, columns);
    }
    return table_key(sorted, given == table ? 0 : given->keys->names->count);
}

BUILTINS(sort_builtins) = {
    {"iasc", .call = grade, .rank = 1},
    {"idesc", .call = grade, .rank = 1, .code = true},
    {"asc", .call = sort, .rank = 1},
    {"desc", .call = sort, .rank = 1, .code = true},
    {"xasc", .call = sort_table, .rank = 2},
    {"xdesc", .call = sort_table, .rank = 2, .code = true},
    {"rank", .unary = rank},
    {"xrank", .binary = xrank},
    {0},
};
