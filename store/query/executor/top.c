/* select[n;>c] without sorting every row. The rows are cut into strips, and only the n strips with
 * the best keys, and those that tie with them, can hold any of the best n rows. */
#include "store/query/executor/relation.h"

#define STRIP_MIN ((size_t)8)

struct strips {
    const struct rows *rows;
    const struct step *key;
    bool greatest;
    size_t size, task_size; /* The first divides the second. */
    int64_t *bests;         /* Words, made so that the least is the best. */
    struct runner *runners;
    int64_t worst;      /* Of the best n strips, which n rows are therefore sure to match. */
    struct spans *kept; /* For each task. */
};

static void find_bests(void *context, size_t task, size_t lane)
{
    const struct strips *job = context;
    struct runner *runner = &job->runners[lane];
    for (struct block_cursor at = blocks_of(job->rows, task * job->task_size, job->task_size);
         blocks_next(&at);) {
        int64_t buffer[BLOCK];
        runner_follow(runner, &at);
        const int64_t *words =
            items_to_words(buffer, job->key->type, runner_read(runner, job->key), at.block.count);
        for (size_t i = 0, count; i < at.block.count; i += count) {
            count = MIN(at.block.count - i, job->size - (at.position + i) % job->size);
            struct bounds bounds = bounds_of(words + i, count);
            int64_t *best = &job->bests[(at.position + i) / job->size];
            *best = MIN(*best, job->greatest ? ~bounds.max : bounds.min);
        }
    }
}

static void keep_good_rows(void *context, size_t task, size_t lane)
{
    const struct strips *job = context;
    struct runner *runner = &job->runners[lane];
    struct spans kept = job->kept[task];
    size_t end = MIN(job->rows->count, (task + 1) * job->task_size);
    for (size_t first = task * job->task_size; first < end; first += job->size) {
        if (job->bests[first / job->size] > job->worst)
            continue;
        for (struct block_cursor at = blocks_of(job->rows, first, job->size); blocks_next(&at);) {
            int64_t buffer[BLOCK];
            uint32_t rows[BLOCK];
            runner_follow(runner, &at);
            const int64_t *words = items_to_words(buffer, job->key->type,
                                                  runner_read(runner, job->key), at.block.count);
            struct span good = at.block;
            good.rows = rows;
            good.count = 0;
            for (size_t i = 0; i < at.block.count; i++)
                if ((job->greatest ? ~words[i] : words[i]) <= job->worst)
                    rows[good.count++] = span_row(&at.block, i);
            spans_add(&kept, good);
        }
    }
    job->kept[task] = kept;
}

static int64_t nth_least(const int64_t *words, size_t count, size_t n)
{
    int64_t *sorted = memcpy(scratch_new(count, sizeof *words), words, count * sizeof *words);
    sort_words(sorted, scratch_zeroed(count, sizeof(uint32_t)), count);
    return sorted[n - 1];
}

void relation_keep_extremes(struct relation *relation, const struct step *key, size_t count,
                            bool greatest)
{
    const struct rows *rows = relation_rows(relation, ORDER_ANY);
    if (rows->is_ordered || !has_words(key->type) || key->type == TYPE_SYMBOL || !count ||
        count > rows->count / (STRIP_MIN * STRIP_MIN))
        return;
    struct strips job = {rows, key, greatest, STRIP_MIN, .task_size = task_size(rows->count)};
    while (job.size < BLOCK && 4 * job.size * job.size < rows->count / count)
        job.size *= 2;
    size_t strip_count = (rows->count + job.size - 1) / job.size;
    size_t tasks = (rows->count + job.task_size - 1) / job.task_size;
    job.bests = scratch_new(checked_rows(strip_count), sizeof *job.bests);
    job.runners = runners_new(&relation->program, lanes_for(tasks));
    fill_items(job.bests, &(int64_t){INT64_MAX}, sizeof *job.bests, strip_count);
    statement_parallel(tasks, find_bests, &job);

    job.worst = nth_least(job.bests, strip_count, count);
    job.kept = spans_new(tasks);
    statement_parallel(tasks, keep_good_rows, &job);
    relation->rows = rows_from_spans(rows->source, job.kept, tasks);
}
