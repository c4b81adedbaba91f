/* An as-of join's right side, thinned in one pass. The times of a group's left rows cut time into
 * gaps, and only the latest right row in each gap can be a match. So a long right side need not be
 * grouped or sorted, and in whatever order its times come the answer is the same. */
#include "store/query/executor/timelines.h"

/* Of the table from keys to groups. */
#define CELLS_MAX (4 * MIB)
#define NO_POSITION UINT32_MAX

struct candidate {
    int64_t time;
    uint32_t position;
};

/* The gap in which a group's last right row fell. Rows that follow it in time mostly stay there. */
struct gap {
    int64_t latest, end; /* The time of its candidate, and the last that it takes in. */
    uint32_t position;
    uint32_t left; /* The left row that ends it, or the group's end if none does. */
};

struct sweep {
    const struct time_join *join;
    const struct rows *rows;
    const struct timelines *left;
    const struct finder **finders; /* For each key, among its distinct values on the left. */
    uint32_t *group_of_cell;       /* Other keys go to one more group, which has no left rows. */
    size_t share_count;
    struct runner *runners;
    struct share {
        struct gap *gaps;             /* By group. */
        struct candidate *candidates; /* By left row. */
    } * shares;
};

static void narrow_cells(const struct finder *finder, enum type type, const void *items,
                         size_t count, uint32_t *restrict cells)
{
    int64_t places[BLOCK];
    finder_find(finder, type, items, count, places);
    uint32_t extent = finder->count + 1;
    for (size_t i = 0; i < count; i++)
        cells[i] = cells[i] * extent + (uint32_t)places[i];
}

static bool map_keys(struct sweep *job)
{
    const struct time_join *join = job->join;
    size_t cell_count = 1, group_count = join->groups.count;
    uint32_t *cells = scratch_zeroed(group_count, sizeof *cells);
    job->finders = scratch_new(join->key_count, sizeof *job->finders);
    for (size_t k = 0; k < join->key_count; k++) {
        struct value *keys = join->keys->columns->items[k];
        enum type type = join->steps[k]->type;
        if ((int)type != keys->type || !has_words(type) || is_floating(type))
            return false;
        job->finders[k] = finder_new(join->key_count == 1 ? keys : call1("distinct", keys));
        if ((cell_count *= job->finders[k]->count + 1) > MIN(CELLS_MAX, job->rows->count * 16))
            return false;
        for (size_t at = 0; at < group_count; at += BLOCK)
            narrow_cells(job->finders[k], type, keys->bytes + at * type_width(type),
                         MIN(BLOCK, group_count - at), cells + at);
    }
    job->group_of_cell = scratch_new(cell_count, sizeof(uint32_t));
    fill_items(job->group_of_cell, &(uint32_t){group_count}, sizeof(uint32_t), cell_count);
    for (size_t g = 0; g < group_count; g++)
        job->group_of_cell[cells[g]] = g;
    return true;
}

/* Candidates must be offered in order of position, as the later of two equal times wins. */
static void offer(struct candidate *best, struct candidate other)
{
    if (other.position != NO_POSITION &&
        (best->position == NO_POSITION || other.time >= best->time))
        *best = other;
}

static void close_gap(const struct sweep *job, const struct share *share, size_t group)
{
    const struct gap *gap = &share->gaps[group];
    if (gap->left < job->left->members.starts[group + 1])
        offer(&share->candidates[gap->left], (struct candidate){gap->latest, gap->position});
}

static NEVER_INLINE void move_gap(const struct sweep *job, const struct share *share, size_t group,
                                  int64_t time)
{
    struct gap *gap = &share->gaps[group];
    if (group == job->join->groups.count) {
        gap->end = INT64_MAX;
        return;
    }
    close_gap(job, share, group);
    const int64_t *times = job->left->times;
    const uint32_t *starts = job->left->members.starts + group;
    if (time == INT64_MIN)
        gap->left = starts[0];
    else if (time > gap->end && gap->position != NO_POSITION)
        gap->left = advance(times, starts[1], gap->left + 1, time - 1, 1);
    else
        gap->left = starts[0] + count_at_most(times + starts[0], starts[1] - starts[0], time - 1);
    gap->end = gap->left < starts[1] ? times[gap->left] : INT64_MAX;
    __builtin_prefetch(&share->candidates[gap->left], 1);
}

static void sweep_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct sweep *job = context;
    const struct time_join *join = job->join;
    const struct share *share = &job->shares[task];
    struct runner *runner = &job->runners[task];
    struct gap *gaps = share->gaps;
    const uint32_t *group_of_cell = job->group_of_cell;
    size_t first = job->rows->count * task / job->share_count;
    size_t end = job->rows->count * (task + 1) / job->share_count;
    memset(share->candidates, 0xff, join->left->count * sizeof *share->candidates);
    for (size_t g = 0; g <= join->groups.count; g++)
        gaps[g] = (struct gap){INT64_MAX, INT64_MIN, NO_POSITION, UINT32_MAX};
    for (struct block_cursor at = blocks_of(job->rows, first, end - first); blocks_next(&at);) {
        uint32_t cells[BLOCK];
        size_t count = at.block.count, position = at.position;
        statement_check();
        runner_follow(runner, &at);
        memset(cells, 0, count * sizeof *cells);
        for (size_t k = 0; k < join->key_count; k++)
            narrow_cells(job->finders[k], join->steps[k]->type, runner_read(runner, join->steps[k]),
                         count, cells);
        const int64_t *times = runner_read(runner, join->steps[join->key_count]);
        for (size_t i = 0; i < count; i++) {
            uint32_t group = group_of_cell[cells[i]];
            struct gap *gap = &gaps[group];
            int64_t time = times[i];
            if (UNLIKELY(time < gap->latest || time > gap->end))
                move_gap(job, share, group, time);
            gap->latest = time;
            gap->position = position + i;
        }
    }
    for (size_t g = 0; g < join->groups.count; g++)
        close_gap(job, share, g);
}

static struct timelines collect_candidates(const struct sweep *job)
{
    size_t group_count = job->join->groups.count, most = job->join->left->count, count = 0;
    struct timelines right = {
        {scratch_new(group_count + 1, sizeof(uint32_t)), scratch_new(most, sizeof(uint32_t))},
        scratch_new(most, sizeof(int64_t))};
    const uint32_t *starts = job->left->members.starts;
    for (size_t g = 0; g < group_count; g++) {
        right.members.starts[g] = count;
        for (size_t row = starts[g]; row < starts[g + 1]; row++) {
            struct candidate best = job->shares[0].candidates[row];
            for (size_t s = 1; s < job->share_count; s++)
                offer(&best, job->shares[s].candidates[row]);
            right.times[count] = best.time;
            right.members.rows[count] = best.position;
            count += best.position != NO_POSITION;
        }
    }
    right.members.starts[group_count] = count;
    return right;
}

struct timelines right_candidates(const struct time_join *join, const struct rows *rows,
                                  const struct timelines *left)
{
    struct sweep job = {.join = join, .rows = rows, .left = left};
    enum type time = join->steps[join->key_count]->type;
    size_t count = checked_rows(rows->count), left_count = join->left->count;
    if (!left_count || count < 2 * left_count || storage_of(time) != TYPE_LONG ||
        !converts_freely(join->time_type, time) || !map_keys(&job))
        return right_timelines(join, rows);
    /* Each share has memory for every left row, which its right rows must outnumber. */
    job.share_count = lanes_for(count / MAX(2 * left_count, 16 * BLOCK));
    job.runners = runners_new(&join->right->program, job.share_count);
    job.shares = scratch_new(job.share_count, sizeof *job.shares);
    for (size_t s = 0; s < job.share_count; s++)
        job.shares[s] = (struct share){lanes_new(join->groups.count + 4, sizeof(struct gap)),
                                       scratch_new(left_count, sizeof(struct candidate))};
    statement_parallel(job.share_count, sweep_share, &job);
    return collect_candidates(&job);
}
