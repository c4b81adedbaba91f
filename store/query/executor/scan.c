#include "store/query/executor/scan.h"

#include <emmintrin.h>

#include "store/query/kernels.h"

/* Shorter runs of a stored column are copied, so that a small result holds no partition open. */
#define BORROW_MIN 256
/* A result that is larger than this would not stay in the cache. */
#define UNCACHED_BYTES (16 * MIB)
/* In items copied. Up to this, one thread is quicker than several. */
#define SMALL_WORK (48 * BLOCK)

static void keep_flagged(struct runner *runner, const uint8_t *flags)
{
    struct span block = runner->block;
    uint32_t *kept = runner->kept + (block.rows == runner->kept ? BLOCK + SELECT_SLACK : 0);
    block.count = select_flagged(kept, flags, block.rows ? 0 : block.first, block.count);
    for (size_t i = 0; block.rows && i < block.count; i++)
        kept[i] = block.rows[kept[i]];
    block.rows = kept;
    runner_move(runner, block, runner->position);
}

/* A comparison, or the like, of columns and constants. */
static bool is_cheap(const struct step *step)
{
    return step->kind == STEP_OPERATE && !step->inputs[0]->inputs[0] && !step->inputs[1]->inputs[0];
}

/* While many rows pass, running a clause on all of them is quicker than picking them out. */
bool filter_block(struct runner *runner, const struct filter *filter)
{
    uint8_t both[2][BLOCK];
    const uint8_t *pending = NULL;
    for (const struct clause *clause = filter->first; clause; clause = clause->next) {
        size_t count = runner->block.count;
        if (runner->block.covered & clause->cover)
            continue;
        const uint8_t *flags = runner_read(runner, clause->step);
        if (!memchr(flags, 0, count))
            continue;
        if (pending) {
            uint8_t *out = both[pending == both[0]];
            operator_loop(OP_LESSER, TYPE_BOOLEAN)(out, pending, flags, count);
            flags = out;
        }
        if (!memchr(flags, true, count))
            return false;
        bool is_dense = clause->next && is_cheap(clause->next->step) && !runner->block.rows &&
                        count_flagged(flags, count) > count / 4;
        pending = is_dense ? flags : NULL;
        if (!is_dense)
            keep_flagged(runner, flags);
    }
    if (pending)
        keep_flagged(runner, pending);
    return true;
}

struct filtering {
    const struct rows *rows;
    const struct filter *filter;
    size_t task_size;
    struct runner *runners;
    struct spans *found;
};

static void filter_task(void *context, size_t task, size_t lane)
{
    const struct filtering *job = context;
    struct runner *runner = &job->runners[lane];
    struct spans found = job->found[task];
    for (struct block_cursor at = blocks_of(job->rows, task * job->task_size, job->task_size);
         blocks_next(&at);) {
        runner_follow(runner, &at);
        if (filter_block(runner, job->filter)) {
            runner->block.covered = 0;
            spans_add(&found, runner->block);
        }
    }
    job->found[task] = found;
}

bool rows_pass(const struct rows *rows, const struct filter *filter)
{
    unsigned uncovered = 0;
    for (size_t s = 0; s < rows->span_count; s++)
        uncovered |= filter->covers & ~rows->spans[s].covered;
    return !uncovered;
}

struct rows *filter_rows(struct rows *rows, const struct program *program,
                         const struct filter *filter)
{
    if (rows_pass(rows, filter))
        return rows;
    size_t size = task_size(rows->count), tasks = (rows->count + size - 1) / size;
    struct filtering job = {rows, filter, size, NULL, spans_new(tasks)};
    size_t mark = pool_mark();
    job.runners = runners_new(program, lanes_for(tasks));
    statement_parallel(tasks, filter_task, &job);
    pool_drain(mark);
    return rows_from_spans(rows->source, job.found, tasks);
}

/* A task is a range of one column: that keeps few streams of memory going at once. */
struct projection {
    const struct rows *rows;
    size_t count, range_size, range_count;
    struct output {
        const struct step *step;
        struct value *list;
    } * outputs;
    struct runner *runners;
    bool is_huge;
};

/* Writes past the cache, which spares reading each line that is about to be overwritten. */
static void stream_bytes(uint8_t *out, const uint8_t *in, size_t size)
{
    size_t at = MIN(size, -(uintptr_t)out % CACHE_LINE);
    memcpy(out, in, at);
    for (; at + CACHE_LINE <= size; at += CACHE_LINE)
        _Pragma("GCC unroll 4") for (size_t i = at; i < at + CACHE_LINE; i += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(out + i), _mm_loadu_si128((const __m128i *)(in + i)));
    memcpy(out + at, in + at, size - at);
}

static void read_lists(const struct runner *runner, const struct step *step, struct value *list)
{
    struct cell cells[BLOCK];
    size_t mark = pool_mark();
    source_read_cells(runner->source, step->column, &runner->block, cells);
    list_set_cells(list, runner->position, cells, runner->block.count);
    pool_drain(mark);
}

static void project_task(void *context, size_t task, size_t lane)
{
    const struct projection *job = context;
    const struct output *output = &job->outputs[task / job->range_count];
    const struct step *step = output->step;
    struct runner *runner = &job->runners[lane];
    size_t first = task % job->range_count * job->range_size, width = type_width(step->type);
    for (struct block_cursor at = blocks_of(job->rows, first, job->range_size); blocks_next(&at);) {
        runner_follow(runner, &at);
        if (step->type == TYPE_ANY)
            read_lists(runner, step, output->list);
        else if (job->is_huge)
            stream_bytes(output->list->bytes + at.position * width, runner_read(runner, step),
                         at.block.count * width);
        else
            runner_write(runner, step, output->list->bytes + at.position * width);
    }
    if (job->is_huge)
        _mm_sfence();
}

/* The column, if it can be had without running the step. */
static struct value *ready_made(const struct rows *rows, const struct step *step)
{
    const struct source *source = rows->source;
    const struct span *span = rows->spans;
    if (step->kind == STEP_VECTOR)
        return step->value;
    if (step->kind != STEP_COLUMN || step->column < 0)
        return NULL;
    bool is_range = rows->span_count == 1 && !span->rows;
    if (!source->stored) {
        struct value *column = source->table->columns->items[step->column];
        if (is_range || !rows->count)
            return value_slice(column, is_range ? span->first : 0, rows->count);
        if (step->type != TYPE_ANY)
            return NULL;
        uint32_t *listed = scratch_new(rows->count, sizeof *listed);
        for (size_t s = 0; s < rows->span_count; s++)
            for (size_t i = 0; i < span[s].count; i++)
                listed[rows->starts[s] + i] = span_row(&span[s], i);
        return gather_rows(column, listed, rows->count);
    }
    const void *items =
        is_range && rows->count >= BORROW_MIN ? source_in_place(source, step->column, span) : NULL;
    return items ? vector_borrow(step->type, items, rows->count, source->hold) : NULL;
}

struct value *project(const struct rows *rows, const struct program *program,
                      const struct step *const *steps, size_t count)
{
    struct value *columns = list_new(count);
    size_t mark = pool_mark();
    struct projection job = {.rows = rows, .outputs = scratch_new(count, sizeof *job.outputs)};
    for (size_t c = 0; c < count; c++) {
        struct value *column = ready_made(rows, steps[c]);
        if (!column) {
            column = vector_new(steps[c]->type, rows->count);
            job.outputs[job.count++] = (struct output){steps[c], column};
        }
        list_set(columns, c, column);
    }
    if (job.count)
        job.rows = rows = rows_gathered(rows);
    size_t work = rows->count * job.count;
    if (work) {
        job.range_size = MAX(task_size(work), MIN(work / 16, 512 * BLOCK) / BLOCK * BLOCK);
        job.range_count = (rows->count + job.range_size - 1) / job.range_size;
        size_t tasks = job.range_count * job.count, row_size = 0;
        for (size_t c = 0; c < job.count; c++)
            row_size += type_width(job.outputs[c].step->type);
        job.is_huge = rows->count * row_size > UNCACHED_BYTES;
        /* Each span costs as much to start as some tens of rows do to copy. */
        bool is_small = work + rows->span_count * job.count * 32 <= SMALL_WORK;
        job.runners = runners_new(program, is_small ? 1 : lanes_for(tasks));
        for (size_t task = 0; is_small && task < tasks; task++)
            project_task(&job, task, 0);
        if (!is_small)
            statement_parallel(tasks, project_task, &job);
    }
    for (size_t c = 0; c < count; c++)
        list_set(columns, c, list_collapse(columns->items[c]));
    pool_drain(mark);
    return columns;
}
