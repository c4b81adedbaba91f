/* aj and its kin: for each left row, the right row of the same keys with the greatest time that is
 * not after its own, and among those the last.
 *
 * A symbol's run in a parted slice is already in order of time, and is searched where it lies. All
 * other right rows are first thinned or sorted into timelines. Only matched rows have their columns
 * read. */
#include "store/query/executor/timelines.h"
#include "store/query/lists.h"
#include "store/query/tables.h"

#define NO_PIECE UINT32_MAX
/* With more left groups to a symbol, looking back through its run for each would cost too much. */
#define GROUPS_IN_SYMBOL_MAX 32

#define SEARCHES_AT_ONCE ((size_t)32)
#define DENSE_STRIDE ((size_t)64)
/* Fewer left rows than this have matches that stay in the cache, in whatever order they are read.
 */
#define REORDERED_MIN (32 * BLOCK)

enum { TAKES_RIGHT_TIME = 1, FILLS = 2 };

/* Right rows in order of time: a stored run, or one group's timeline. */
struct stretch {
    const int64_t *times;
    uint32_t count;
    const struct span *run;
    const uint8_t *other_keys; /* Of a run, when there is such a key. */
    const uint32_t *positions; /* Of a timeline, in `loose`. */
};

struct match {
    int64_t time;
    uint32_t piece, row;
};

struct asof {
    struct time_join join;
    struct source *source;
    /* The places among the keys of those that runs can be matched by, or -1. */
    int symbol_key, partition_key, other_key;
    struct value *partitions;
    struct stretch *runs;
    struct groups symbols; /* Of the left's groups. */
    struct members runs_of_symbol;
    struct rows *loose;
    struct timelines left, right;
    uint32_t *pieces, *rows; /* The match of each left row. */
    /* If not NULL, where each left row's match is: they are then kept by group, as the right rows
     * lie, and put in the left's order only once their columns have been read. */
    uint32_t *places;
};

static struct value *key_of(const struct asof *job, int key)
{
    return job->join.keys->columns->items[key];
}

static bool can_search_runs(struct asof *job)
{
    const struct time_join *join = &job->join;
    const struct step *time = join->steps[join->key_count];
    job->symbol_key = job->partition_key = job->other_key = -1;
    if (!is_column(time, job->source->time_column) || storage_of(time->type) != TYPE_LONG ||
        !converts_freely(join->time_type, time->type))
        return false;
    for (int k = 0; k < (int)join->key_count; k++) {
        const struct step *step = join->steps[k];
        int *role = is_column(step, job->source->symbol_column) ? &job->symbol_key
                    : is_column(step, COLUMN_PARTITION)         ? &job->partition_key
                                                                : &job->other_key;
        if (*role >= 0 || step->kind != STEP_COLUMN || (int)step->type != key_of(job, k)->type ||
            is_floating(step->type))
            return false;
        *role = k;
    }
    job->symbols = job->symbol_key >= 0
                       ? groups_of(key_of(job, job->symbol_key))
                       : (struct groups){1, .of_row = scratch_zeroed(join->groups.count, 4)};
    if (job->symbol_key < 0) /* Every run is then searched for every row. */
        return join->right->rows->span_count <= 64 && join->groups.count <= GROUPS_IN_SYMBOL_MAX;
    size_t dates = job->partition_key < 0 ? 1 : job->source->chosen->count;
    return join->groups.count <= job->symbols.count * dates * GROUPS_IN_SYMBOL_MAX;
}

static bool as_stretch(const struct asof *job, const struct span *span, struct stretch *run)
{
    const struct source *source = job->source;
    if (span->symbol == SYMBOL_NONE || span->rows ||
        !source_piece(source, span->piece)->slice->times_rise_by_symbol)
        return false;
    *run = (struct stretch){source_in_place(source, source->time_column, span), span->count, span,
                            NULL, NULL};
    if (job->other_key >= 0)
        run->other_keys = source_in_place(source, job->join.steps[job->other_key]->column, span);
    return run->times && (job->other_key < 0 || run->other_keys);
}

static void split_right_side(struct asof *job)
{
    struct rows *rows = relation_rows(job->join.right, ORDER_ANY);
    bool has_runs = can_search_runs(job);
    struct span *loose = scratch_new(rows->span_count, sizeof *loose);
    struct value *symbols = vector_new(TYPE_SYMBOL, rows->span_count);
    size_t loose_count = 0, run_count = 0;
    job->runs = scratch_new(rows->span_count, sizeof *job->runs);
    for (size_t s = 0; s < rows->span_count; s++)
        if (has_runs && as_stretch(job, &rows->spans[s], &job->runs[run_count]))
            symbols->symbols[run_count++] = rows->spans[s].symbol;
        else
            loose[loose_count++] = rows->spans[s];
    symbols->count = run_count;
    job->loose = rows_new(job->source, loose, loose_count);
    job->loose->is_ordered = rows->is_ordered;
    job->loose = rows_in_order(job->loose, job->symbol_key < 0 ? ORDER_TABLE : ORDER_IN_SYMBOL);
    job->right = right_candidates(&job->join, job->loose, &job->left);
    if (!run_count) {
        job->runs = NULL;
        return;
    }
    uint32_t *of_run = scratch_zeroed(run_count, sizeof *of_run);
    if (job->symbol_key >= 0) {
        struct value *known = gather(key_of(job, job->symbol_key), job->symbols.first_rows);
        const int64_t *places = find(known, symbols)->longs;
        for (size_t r = 0; r < run_count; r++)
            of_run[r] = places[r] < known->count ? places[r] : NO_GROUP;
    }
    job->runs_of_symbol = members_of(of_run, run_count, job->symbols.count);
    if (job->partition_key >= 0)
        job->partitions = source_partition_values(job->source);
}

static int64_t rank_of(const struct source *source, struct match match)
{
    int64_t rank;
    source_read_ranks(source, &(struct span){.count = 1, .piece = match.piece, .first = match.row},
                      &rank);
    return rank;
}

/* Some left rows of one group, in order of time. */
struct seekers {
    const struct asof *job;
    size_t group, count;
    const int64_t *times;
    struct match *matches;
};

/* How many of the right times are at most each of a few left ones, given that `known` are. The
 * searches go in step, so that none waits for another's cache miss. */
static void search_together(const struct stretch *stretch, size_t known, size_t stride,
                            const int64_t *times, size_t count, uint32_t *restrict counts)
{
    const int64_t *right = stretch->times;
    size_t end = known, total = stretch->count;
    /* Where most lines will be touched, it is quickest to have them all arrive in order. */
    size_t most = stride > DENSE_STRIDE * count ? 0 : MIN(total, known + 4 * DENSE_STRIDE * count);
    for (; end + DENSE_STRIDE <= most && right[end] <= times[count - 1]; end += DENSE_STRIDE)
        for (size_t at = 0; at < DENSE_STRIDE; at += CACHE_LINE / sizeof *right)
            __builtin_prefetch(right + MIN(end + at + 4 * DENSE_STRIDE, total - 1));
    if (end < total && right[end] <= times[count - 1])
        end = advance(right, total, end, times[count - 1], most ? DENSE_STRIDE : stride);
    for (size_t i = 0; i < count; i++)
        counts[i] = known;
    for (uint32_t left = end - known + 1; left > 1; left -= left / 2)
        for (size_t i = 0; i < count; i++)
            counts[i] += left / 2 & -(uint32_t)(right[counts[i] + left / 2 - 1] <= times[i]);
}

/* The end of the last row before `end` that has the group's other key, or else `first`. */
static size_t back_to_key(const struct seekers *seekers, const struct stretch *stretch,
                          size_t first, size_t end)
{
    const struct value *keys = key_of(seekers->job, seekers->job->other_key);
    if (type_width(keys->type) == 1) {
        const uint8_t *found =
            memrchr(stretch->other_keys + first, keys->bytes[seekers->group], end - first);
        return found ? (size_t)(found + 1 - stretch->other_keys) : first;
    }
    size_t width = type_width(keys->type);
    const uint8_t *key = keys->bytes + seekers->group * width;
    while (end > first && (stretch->other_keys[(end - 1) * width] != *key ||
                           memcmp(stretch->other_keys + (end - 1) * width, key, width) != 0))
        end--;
    return end;
}

ALWAYS_INLINE void offer_match(const struct asof *job, const struct stretch *stretch, size_t within,
                               size_t *hint, struct match *best)
{
    struct match match = {.time = stretch->times[within]};
    const struct span *span = stretch->run;
    if (!span) {
        *hint = rows_span_at(job->loose, stretch->positions[within], *hint);
        span = &job->loose->spans[*hint];
        within = stretch->positions[within] - job->loose->starts[*hint];
    }
    match.piece = span_piece(span, within);
    match.row = span_row(span, within);
    if (best->piece == NO_PIECE || match.time > best->time ||
        (match.time == best->time && rank_of(job->source, match) > rank_of(job->source, *best)))
        *best = match;
}

static void search_stretch(const struct seekers *seekers, const struct stretch *stretch)
{
    const struct asof *job = seekers->job;
    const int64_t *times = seekers->times, *right = stretch->times;
    int64_t latest = right[stretch->count - 1];
    struct match *matches = seekers->matches;
    size_t count = seekers->count, known = 0, hint = 0, found = 0;
    size_t i = right[0] == INT64_MIN ? 0 : count_at_most(times, count, right[0] - 1);
    size_t sharers = count_at_most(times + i, count - i, latest) + 1;
    for (size_t stride = stretch->count * MIN(sharers, SEARCHES_AT_ONCE) / sharers + 1;
         i < count;) {
        uint32_t counts[SEARCHES_AT_ONCE];
        size_t size = MIN(SEARCHES_AT_ONCE, count - i), began = known;
        search_together(stretch, known, stride, times + i, size, counts);
        for (size_t s = 0; s < size; known = counts[s++], i++) {
            if (matches[i].piece != NO_PIECE && matches[i].time > latest)
                return; /* Later left rows have later matches still. */
            size_t at =
                stretch->other_keys ? back_to_key(seekers, stretch, known, counts[s]) : counts[s];
            if ((found = at > known ? at : found))
                offer_match(job, stretch, found - 1, &hint, &matches[i]);
        }
        stride = known - began + 1;
    }
}

static bool is_of_date(const struct asof *job, size_t group, const struct stretch *run)
{
    return job->partition_key < 0 ||
           integer_at(key_of(job, job->partition_key), group) ==
               integer_at(job->partitions, source_piece(job->source, run->run->piece)->partition);
}

/* The latest stretches go first, so that the others can stop early. */
static void match_range(void *context, size_t first, size_t count)
{
    struct seekers seekers = *(struct seekers *)context;
    const struct asof *job = seekers.job;
    size_t mark = pool_mark(), group = seekers.group;
    const uint32_t *right = job->right.members.starts + group;
    first += job->left.members.starts[group];
    seekers.count = count;
    seekers.times = job->left.times + first;
    seekers.matches = scratch_new(count, sizeof *seekers.matches);
    memset(seekers.matches, 0xff, count * sizeof *seekers.matches);
    if (right[1] > right[0])
        search_stretch(&seekers,
                       &(struct stretch){job->right.times + right[0], right[1] - right[0],
                                         .positions = job->right.members.rows + right[0]});
    if (job->runs) {
        const uint32_t *runs = job->runs_of_symbol.starts + job->symbols.of_row[group];
        for (size_t r = runs[1]; r-- > runs[0];)
            if (is_of_date(job, group, &job->runs[job->runs_of_symbol.rows[r]]))
                search_stretch(&seekers, &job->runs[job->runs_of_symbol.rows[r]]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t row = job->left.members.rows[first + i];
        if (job->places) {
            job->places[row] = first + i;
            row = first + i;
        }
        job->pieces[row] = seekers.matches[i].piece;
        job->rows[row] = seekers.matches[i].row;
    }
    pool_drain(mark);
}

static void match_group(void *context, size_t group)
{
    const struct asof *job = context;
    const uint32_t *starts = job->left.members.starts + group;
    for_ranges(starts[1] - starts[0], match_range, &(struct seekers){.job = job, .group = group});
}

static void blank_rows(struct value *column, const struct value *rows)
{
    struct value *null = null_item(column);
    size_t width = type_width(column->type);
    for (int64_t i = 0; i < rows->count; i++)
        if (column->type == TYPE_ANY)
            list_set(column, rows->longs[i], null);
        else
            memcpy(column->bytes + rows->longs[i] * width, null->data, width);
}

/* The named right columns for each left row. An unmatched one reads any row, and is then blanked.
 */
static struct value *read_matches(struct asof *job, struct value *names, struct value *matched)
{
    struct relation *right = job->join.right;
    size_t count = matched->count;
    const uint32_t *pieces = job->pieces;
    uint8_t *flags = matched->bytes;
    for (size_t i = 0; i < count; i++)
        flags[i] = pieces[i] != NO_PIECE;
    struct value *unmatched = where(operate(OP_NOT, matched, matched));
    const uint8_t *any = memchr(matched->bytes, true, count);
    for (int64_t u = 0; any && u < unmatched->count; u++) {
        size_t i = unmatched->longs[u], from = i ? i - 1 : (size_t)(any - matched->bytes);
        job->pieces[i] = job->pieces[from];
        job->rows[i] = job->rows[from];
    }
    const struct step **steps = scratch_new(names->count, sizeof *steps);
    for (int64_t c = 0; c < names->count; c++)
        steps[c] = relation_column(right, names->symbols[c]);
    struct rows *rows = rows_from_references(job->source, job->pieces, job->rows, any ? count : 0);
    struct value *table = table_new(names, project(rows, &right->program, steps, names->count));
    if (!any)
        return gather(table, unmatched);
    for (int64_t c = 0; unmatched->count && c < names->count; c++) {
        struct value *column = table->columns->items[c];
        if (is_list(column))
            blank_rows(column, unmatched);
    }
    return table;
}

static bool are_interleaved(const struct groups *groups)
{
    enum { SAMPLES = 64 };
    size_t changes = 0, step = groups->rows / SAMPLES;
    for (size_t s = 0; groups->rows >= REORDERED_MIN && s < SAMPLES; s++)
        changes += groups->of_row[s * step] != groups->of_row[s * step + 1];
    return changes > SAMPLES / 2;
}

static struct value *join_as_of(struct scope *scope, const struct builtin *self,
                                struct value *names, const struct node *left,
                                const struct node *right)
{
    struct asof job = {.join = time_join_new(scope, self->name, names, left, right)};
    const struct time_join *join = &job.join;
    size_t count = join->left->count;
    job.source = join->right->source;
    struct value *times = table_column(join->left, join->names->symbols[join->key_count]);
    job.left = timelines_sorted(join->groups.of_row, count, join->groups.count,
                                time_join_words(join, times));
    split_right_side(&job);
    job.pieces = scratch_new(count, sizeof *job.pieces);
    job.rows = scratch_new(count, sizeof *job.rows);
    job.places =
        job.runs && are_interleaved(&join->groups) ? scratch_new(count, sizeof *job.places) : NULL;
    for_groups(&job.left.members, join->groups.count, match_group, &job);

    int64_t kept = join->key_count + !(self->code & TAKES_RIGHT_TIME);
    struct value *taken = call2("except", join->right->names, value_slice(join->names, 0, kept));
    struct value *matched = vector_new(TYPE_BOOLEAN, count);
    struct value *found = read_matches(&job, taken, matched);
    if (job.places) {
        found = gather_rows(found, job.places, count);
        matched = gather_rows(matched, job.places, count);
    }
    return merge_columns(join->left, found, matched,
                         self->code & FILLS ? MERGE_FILL : MERGE_REPLACE);
}

static struct value *call_aj(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *joined = join_as_of(global_scope(), self, arguments[0],
                                      node_constant(arguments[1]), node_constant(arguments[2]));
    return table_key(joined, is_keyed_table(arguments[1]) ? arguments[1]->keys->names->count : 0);
}

static struct value *plan_aj(struct scope *scope, const struct node *call)
{
    if (call->count != 3 || call->arguments[2]->kind != NODE_SELECT || has_assignment(call))
        return NULL;
    struct value *left = evaluate(scope, call->arguments[1]);
    struct value *joined =
        join_as_of(scope, node_builtin(call), evaluate(scope, call->arguments[0]),
                   node_constant(left), call->arguments[2]);
    return table_key(joined, is_keyed_table(left) ? left->keys->names->count : 0);
}

/* t asof d: the other columns of t, as of a row or a table of keys and a time. */
static struct value *asof(struct value *table, struct value *at)
{
    struct value *rows = at->type == VALUE_DICT ? enlist(at) : at;
    if (rows->type != VALUE_TABLE)
        raise_error("type", "asof takes a dictionary or a table on its right, not a %s",
                    value_kind(at));
    struct value *joined =
        apply(builtin_named("aj"), (struct value *[]){rows->names, rows, table}, 3);
    struct value *found = table_select(joined, call2("except", joined->names, rows->names));
    return rows == at ? found : value_item(found, 0);
}

#define AS_OF(NAME, CODE)                                                                        \
    {                                                                                            \
        NAME, .call = call_aj, .rank = 3, .flags = TAKES_STORED, .code = (CODE), .plan = plan_aj \
    }

BUILTINS(asof_builtins) = {
    AS_OF("aj", 0),
    AS_OF("aj0", TAKES_RIGHT_TIME),
    AS_OF("ajf", FILLS),
    AS_OF("ajf0", TAKES_RIGHT_TIME | FILLS),
    {"asof", .binary = asof, .flags = TAKES_STORED},
    {0},
};
