/* The aggregates as builtins. */
#include <math.h>
#include <stdatomic.h>

#include "base/threads.h"
#include "store/query/evaluate.h"
#include "store/query/kernels.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/kernels/keys.h"
#include "store/query/kernels/operators.h"

struct folding {
    struct aggregate aggregate;
    struct value *x, *y;
    size_t count, task_size;
    struct {
        alignas(CACHE_LINE) uint8_t bytes[STATE_MAX];
    } states[THREADS_MAX];
};

static const void *read_block(int64_t *buffer, enum type type, const struct value *x, size_t first,
                              size_t count)
{
    enum type from = item_type(x);
    if (is_atom(x)) {
        int64_t one;
        convert_items(type, from, &one, x->data, 1);
        fill_items(buffer, &one, sizeof one, count);
        return buffer;
    }
    if (storage_of(from) == type)
        return x->longs + first;
    convert_items(type, from, buffer, x->bytes + first * type_width(from), count);
    return buffer;
}

static void fold_task(void *context, size_t task, size_t lane)
{
    struct folding *job = context;
    const struct reducer *reducer = job->aggregate.reducer;
    size_t end = MIN(job->count, (task + 1) * job->task_size);
    for (size_t at = task * job->task_size; at < end; at += BLOCK) {
        int64_t left[BLOCK], right[BLOCK];
        size_t count = MIN(BLOCK, end - at);
        const void *x = read_block(left, reducer->input, job->x, at, count);
        const void *y = job->y == job->x ? x : read_block(right, reducer->input, job->y, at, count);
        reducer->fold(job->states[lane].bytes, x, y, count);
    }
}

static struct value *call_aggregate(const struct builtin *self, struct value **arguments,
                                    size_t count)
{
    struct folding job;
    struct value *x = job.x = arguments[0], *y = job.y = arguments[count - 1];
    if (!aggregate_for(self->code, item_type(x), item_type(y), &job.aggregate))
        raise_error("type", "%s does not take a %s", self->name,
                    value_kind(is_numeric(item_type(x)) ? y : x));
    if (is_atom(x) && self->code <= AGGREGATE_MAX)
        return x;
    job.count = is_atom(x) ? y->count : x->count;
    job.task_size = task_size(job.count);
    size_t tasks = (job.count + job.task_size - 1) / job.task_size, lanes = lanes_for(tasks);
    for (size_t lane = 0; lane < lanes; lane++)
        aggregate_start(&job.aggregate, job.states[lane].bytes, 1);
    if (tasks > 1)
        statement_parallel(tasks, fold_task, &job);
    else
        fold_task(&job, 0, 0);
    for (size_t lane = 1; lane < lanes; lane++)
        job.aggregate.reducer->merge(job.states[0].bytes, job.states[lane].bytes);
    return value_item(aggregate_finish(&job.aggregate, job.states[0].bytes, 1), 0);
}

enum aggregate_code aggregate_of(const struct builtin *builtin)
{
    return builtin && builtin->call == call_aggregate ? builtin->code : AGGREGATE_NONE;
}

struct value *fold_nested(const struct builtin *builtin, struct value *list)
{
    static const char *const STEPS[] = {
        [AGGREGATE_SUM] = "+", [AGGREGATE_PRD] = "*", [AGGREGATE_MIN] = "&", [AGGREGATE_MAX] = "|",
        [AGGREGATE_ALL] = "&", [AGGREGATE_ANY] = "|", [AGGREGATE_AVG] = "+"};
    enum aggregate_code code = aggregate_of(builtin);
    if (code >= COUNT_OF(STEPS) || !STEPS[code])
        return NULL;
    bool is_nested = false;
    for (int64_t i = 0; i < list->count; i++)
        is_nested |= !is_atom(list->items[i]);
    if (!is_nested)
        return NULL;
    struct value *folded = NULL;
    size_t mark = pool_mark();
    for (int64_t i = 0; i < list->count; i++) {
        struct value *x = list->items[i];
        if (code == AGGREGATE_ALL || code == AGGREGATE_ANY)
            x = call2("<>", x, atom_boolean(false));
        else if (code == AGGREGATE_AVG)
            x = call2("%", x, atom_long(1));
        else if (code <= AGGREGATE_PRD && (x->type == TYPE_INT || x->type == TYPE_REAL))
            x = convert(x->type == TYPE_INT ? TYPE_LONG : TYPE_FLOAT, x);
        folded = pool_keep(mark, folded ? call2(STEPS[code], folded, x) : x);
    }
    return code == AGGREGATE_AVG ? call2("%", folded, atom_long(list->count)) : folded;
}

#define DIGIT_BITS 11
#define FEW_WORDS 16

/* The words at `rank` and `rank + 1` in order, by narrowing in on them a digit at a time. */
static struct bounds middle_words(const int64_t *words, size_t count, size_t rank)
{
    for (;;) {
        statement_check();
        if (count <= FEW_WORDS) {
            int64_t sorted[FEW_WORDS];
            sort_words(memcpy(sorted, words, count * sizeof *words), (uint32_t[FEW_WORDS]){0},
                       count);
            return (struct bounds){sorted[rank], sorted[MIN(rank + 1, count - 1)]};
        }
        struct bounds bounds = bounds_of(words, count);
        uint64_t min = bounds.min, range = bounds.max - min;
        if (!range)
            return bounds;
        int bits = MIN(DIGIT_BITS, 64 - __builtin_clzll(count));
        int shift = MAX(0, 64 - __builtin_clzll(range) - bits);
        size_t sizes[1 << DIGIT_BITS], digit = 0;
        memset(sizes, 0, sizeof *sizes << bits);
        for (size_t i = 0; i < count; i++)
            sizes[(words[i] - min) >> shift]++;
        for (; rank >= sizes[digit]; digit++)
            rank -= sizes[digit];
        if (rank + 1 == sizes[digit]) { /* The two fall either side of the digit's end. */
            struct bounds middle = {bounds.min, bounds.max};
            for (size_t i = 0; i < count; i++) {
                bool is_low = (words[i] - min) >> shift <= digit;
                middle.min = is_low ? MAX(middle.min, words[i]) : middle.min;
                middle.max = is_low ? middle.max : MIN(middle.max, words[i]);
            }
            return middle;
        }
        if (!shift)
            return (struct bounds){(int64_t)(min + digit), (int64_t)(min + digit)};
        int64_t *kept = scratch_new(sizes[digit] + 1, sizeof *kept);
        for (size_t i = 0, at = 0; i < count; i++) {
            kept[at] = words[i];
            at += (words[i] - min) >> shift == digit;
        }
        words = kept;
        count = sizes[digit];
    }
}

#define SAMPLES ((size_t)1024)
#define SAMPLE_MARGIN 64 /* Four standard deviations of the median's place among the samples. */

/* Counts the words on either side of two that the middle should lie between, and keeps those
 * within. */
struct sifting {
    const struct value *x;
    struct bounds edges;
    int64_t *within;
    _Atomic size_t below_min, up_to_min, up_to_max, within_count;
};

KERNEL static void sift_range(void *context, size_t first, size_t count)
{
    struct sifting *job = context;
    enum type type = job->x->type;
    int64_t min = job->edges.min, max = job->edges.max;
    size_t below_min = 0, up_to_min = 0, up_to_max = 0;
    for (size_t at = first; at < first + count; at += BLOCK) {
        int64_t buffer[BLOCK];
        uint8_t flags[BLOCK];
        uint32_t places[BLOCK + SELECT_SLACK];
        size_t size = MIN(BLOCK, first + count - at);
        const int64_t *words =
            items_to_words(buffer, type, job->x->bytes + at * type_width(type), size);
        for (size_t i = 0; i < size; i++) {
            below_min += words[i] < min;
            up_to_min += words[i] <= min;
            up_to_max += words[i] <= max;
        }
        for (size_t i = 0; i < size; i++)
            flags[i] = (words[i] > min) & (words[i] < max);
        size = select_flagged(places, flags, 0, size);
        gather_items(job->within + atomic_fetch_add(&job->within_count, size), words, places,
                     sizeof *words, size);
    }
    job->below_min += below_min;
    job->up_to_min += up_to_min;
    job->up_to_max += up_to_max;
}

/* As middle_words(), in one pass over a long vector. False if the sample was misleading. */
static bool middle_by_sample(const struct value *x, size_t rank, struct bounds *middle)
{
    int64_t samples[SAMPLES], items[SAMPLES];
    uint32_t rows[SAMPLES];
    size_t step = checked_rows(x->count) / SAMPLES;
    for (size_t s = 0; s < SAMPLES; s++) /* Unevenly, or a period in the data could mislead. */
        rows[s] = s * step + s * s * 40503 % step;
    gather_items(items, x->data, rows, type_width(x->type), SAMPLES);
    memmove(samples, items_to_words(samples, x->type, items, SAMPLES), sizeof samples);
    sort_words(samples, rows, SAMPLES);
    struct sifting job = {
        .x = x,
        .edges = {samples[SAMPLES / 2 - SAMPLE_MARGIN], samples[SAMPLES / 2 + SAMPLE_MARGIN]},
        .within = scratch_new(x->count, sizeof(int64_t))};
    for_ranges(x->count, sift_range, &job);
    if (rank < job.below_min || rank + 1 >= job.up_to_max)
        return false;
    size_t count = job.within_count;
    job.within[count] = job.edges.min;
    job.within[count + 1] = job.edges.max;
    *middle = rank + 1 < job.up_to_min ? (struct bounds){job.edges.min, job.edges.min}
              : rank >= job.up_to_min + count
                  ? (struct bounds){job.edges.max, job.edges.max}
                  : middle_words(job.within, count + 2, rank + 1 - job.up_to_min);
    return true;
}

/* As in q, nulls take part, as the lowest values. */
static struct value *med(struct value *x)
{
    enum type type = item_type(x);
    if (!is_numeric(type))
        raise_error("type", "med does not take a %s", value_kind(x));
    if (is_atom(x) || !x->count)
        return x->count ? convert(TYPE_FLOAT, x) : atom_null(TYPE_FLOAT);
    struct bounds middle;
    size_t rank = (x->count - 1) / 2;
    if ((size_t)x->count < 32 * SAMPLES || x->count >= UINT32_MAX ||
        !middle_by_sample(x, rank, &middle))
        middle = middle_words(ordered_words(x)->longs, x->count, rank);
    struct value *two = vector_new(type, 2);
    words_to_items(two->data, type, (int64_t[]){middle.min, x->count % 2 ? middle.min : middle.max},
                   1, 2);
    double low = float_at(two, 0), high = float_at(two, 1);
    return atom_float(isnan(low) ? high : low / 2 + high / 2);
}

#define REDUCTION(NAME, CODE)                                                                      \
    {                                                                                              \
        NAME, .call = call_aggregate, .rank = (CODE) < AGGREGATE_WSUM ? 1 : 2, .flags = AGGREGATE, \
              .code = CODE                                                                         \
    }

BUILTINS(statistics_builtins) = {
    REDUCTION("sum", AGGREGATE_SUM),           REDUCTION("prd", AGGREGATE_PRD),
    REDUCTION("min", AGGREGATE_MIN),           REDUCTION("max", AGGREGATE_MAX),
    REDUCTION("all", AGGREGATE_ALL),           REDUCTION("any", AGGREGATE_ANY),
    REDUCTION("avg", AGGREGATE_AVG),           REDUCTION("var", AGGREGATE_VAR),
    REDUCTION("svar", AGGREGATE_SVAR),         REDUCTION("dev", AGGREGATE_DEV),
    REDUCTION("sdev", AGGREGATE_SDEV),         REDUCTION("wsum", AGGREGATE_WSUM),
    REDUCTION("wavg", AGGREGATE_WAVG),         REDUCTION("cov", AGGREGATE_COV),
    REDUCTION("scov", AGGREGATE_SCOV),         REDUCTION("cor", AGGREGATE_COR),
    {"med", .unary = med, .flags = AGGREGATE}, {0},
};
