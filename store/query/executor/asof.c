/* aj and its kin: for each left row, the right row of the same keys with the greatest time that is
 * not after its own, and among those the last.
 *
 * A symbol's run in a parted slice is already in order of time, and is searched where it lies. All
 * other right rows are first sorted into timelines. Only matched rows have their columns read. */
#include "store/query/executor/timelines.h"
#include "store/query/lists.h"
#include "store/query/tables.h"

#define NO_PIECE UINT32_MAX
/* With more left groups to a symbol, looking back through its run for each would cost too much. */
#define GROUPS_IN_SYMBOL_MAX 32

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
    const int64_t *left_times;
    uint32_t *pieces, *rows; /* The match of each left row. */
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
    job->right = right_timelines(&job->join, job->loose);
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

/* How many of the times are at most `limit`, given that `known` of them are. */
ALWAYS_INLINE size_t advance(const int64_t *times, size_t count, size_t known, int64_t limit,
                             size_t stride)
{
    for (; known + stride <= count && times[known + stride - 1] <= limit; stride *= 2)
        known += stride;
    size_t left = MIN(stride, count - known + 1);
    for (; left > 1; left -= left / 2)
        known += times[known + left / 2 - 1] <= limit ? left / 2 : 0;
    return known;
}

/* Some left rows of one group, in order of time. */
struct seekers {
    const struct asof *job;
    size_t group, count;
    const int64_t *times;
    struct match *matches;
};

static void search_stretch(const struct seekers *seekers, const struct stretch *stretch)
{
    const struct asof *job = seekers->job;
    const int64_t *times = seekers->times, *right = stretch->times;
    struct match *matches = seekers->matches;
    size_t group = seekers->group, count = seekers->count, known = 0, hint = 0, found = 0;
    size_t i = right[0] == INT64_MIN ? 0 : count_at_most(times, count, right[0] - 1);
    size_t end = count_at_most(times, count, right[stretch->count - 1]);
    const uint32_t *starts = job->left.members.starts + group;
    size_t sharers =
        count == starts[1] - starts[0] ? end - MIN(i, end) : (starts[1] - starts[0]) / 2;
    size_t stride = MAX(2, 2 * (size_t)stretch->count / (sharers + 1));
    const struct value *keys = stretch->other_keys ? key_of(job, job->other_key) : NULL;
    size_t width = keys ? type_width(keys->type) : 0;
    for (; i < count; i++) {
        if (matches[i].piece != NO_PIECE && matches[i].time > right[stretch->count - 1])
            break; /* Later left rows have later matches still. */
        size_t before = known;
        known = advance(right, stretch->count, known, times[i], stride);
        for (size_t line = 0; line < MIN(stride, 64); line += CACHE_LINE / sizeof *right)
            __builtin_prefetch(right + MIN(known + 3 * stride + line, stretch->count - 1));
        size_t at = known;
        while (keys && at > before &&
               (stretch->other_keys[(at - 1) * width] != keys->bytes[group * width] ||
                memcmp(stretch->other_keys + (at - 1) * width, keys->bytes + group * width, width)))
            at--;
        if (!(found = at > before ? at : found))
            continue;
        struct match match = {.time = right[found - 1]};
        const struct span *span = stretch->run;
        size_t within = found - 1;
        if (!span) {
            hint = rows_span_at(job->loose, stretch->positions[within], hint);
            span = &job->loose->spans[hint];
            within = stretch->positions[within] - job->loose->starts[hint];
        }
        match.piece = span_piece(span, within);
        match.row = span_row(span, within);
        if (matches[i].piece == NO_PIECE || match.time > matches[i].time ||
            (match.time == matches[i].time &&
             rank_of(job->source, match) > rank_of(job->source, matches[i])))
            matches[i] = match;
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
        job->pieces[row] = seekers.matches[i].piece;
        job->rows[row] = seekers.matches[i].row;
    }
    pool_drain(mark);
}

static void match_group(void *context, size_t group)
{
    const struct asof *job = context;
    const uint32_t *starts = job->left.members.starts + group;
    timeline_sort(&job->left, group, job->left_times);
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
    for (size_t i = 0; i < count; i++)
        matched->bytes[i] = job->pieces[i] != NO_PIECE;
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

static struct value *join_as_of(struct scope *scope, const struct builtin *self,
                                struct value *names, const struct node *left,
                                const struct node *right)
{
    struct asof job = {.join = time_join_new(scope, self->name, names, left, right)};
    const struct time_join *join = &job.join;
    size_t count = join->left->count;
    job.source = join->right->source;
    split_right_side(&job);
    job.left = timelines_new(join->groups.of_row, count, join->groups.count);
    job.left_times =
        time_join_words(join, table_column(join->left, join->names->symbols[join->key_count]));
    job.pieces = scratch_new(count, sizeof *job.pieces);
    job.rows = scratch_new(count, sizeof *job.rows);
    for_groups(&job.left.members, join->groups.count, match_group, &job);

    int64_t kept = join->key_count + !(self->code & TAKES_RIGHT_TIME);
    struct value *taken = call2("except", join->right->names, value_slice(join->names, 0, kept));
    struct value *matched = vector_new(TYPE_BOOLEAN, count);
    return merge_columns(join->left, read_matches(&job, taken, matched), matched,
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
