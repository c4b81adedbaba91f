#include "store/query/executor/program.h"

#include "store/query/executor/texts.h"
#include "store/query/kernels.h"

/* How far back a repeat is looked for, which keeps a huge expression from taking square time. */
#define RECALL 64

static bool steps_match(const struct step *a, const struct step *b)
{
    if (a->kind != b->kind || a->type != b->type || a->column != b->column || a->code != b->code ||
        a->finder != b->finder || a->kernel != b->kernel ||
        memcmp(a->inputs, b->inputs, sizeof a->inputs) != 0)
        return false;
    return a->value == b->value || (a->kind == STEP_CONSTANT &&
                                    !memcmp(a->value->data, b->value->data, type_width(a->type)));
}

const struct step *program_add(struct program *program, struct step step)
{
    for (const struct step *old = program->last; old && program->count - old->number <= RECALL;
         old = old->previous)
        if (steps_match(old, &step))
            return old;
    step.is_of_symbol = step.inputs[0] || is_column(&step, program->source->symbol_column);
    for (size_t i = 0; i < COUNT_OF(step.inputs) && step.inputs[i]; i++)
        step.is_of_symbol &= step.inputs[i]->is_of_symbol || step.inputs[i]->kind == STEP_CONSTANT;
    program->prefers_symbols |= step.is_of_symbol && step.inputs[0];
    step.number = program->count++;
    step.offset = program->buffer_size;
    step.previous = program->last;
    /* The odd line keeps the buffers from falling on the same sets of the cache. */
    program->buffer_size += BLOCK * type_width(step.type) + CACHE_LINE;
    return program->last = memcpy(scratch_new(1, sizeof step), &step, sizeof step);
}

const struct step *step_column(struct program *program, int column)
{
    return program_add(program, (struct step){.kind = STEP_COLUMN,
                                              .type = source_type(program->source, column),
                                              .column = column});
}

const struct step *step_constant(struct program *program, struct value *atom)
{
    return program_add(
        program, (struct step){.kind = STEP_CONSTANT, .type = item_type(atom), .value = atom});
}

const struct step *step_vector(struct program *program, struct value *vector)
{
    return program_add(program,
                       (struct step){.kind = STEP_VECTOR, .type = vector->type, .value = vector});
}

const struct step *step_convert(struct program *program, enum type to, const struct step *x)
{
    if (x->type == to)
        return x;
    if (x->kind == STEP_CONSTANT)
        return step_constant(program, convert(to, x->value));
    return program_add(program, (struct step){.kind = STEP_CONVERT, .type = to, .inputs = {x}});
}

static const struct step *as_operand(struct program *program, enum type type, const struct step *x)
{
    return converts_freely(type, x->type) ? x : step_convert(program, type, x);
}

/* Comparing an int with 100 need not widen it. */
static bool fits_in_int(const struct step *constant, const struct step *other)
{
    return constant->kind == STEP_CONSTANT && constant->type == TYPE_LONG &&
           (other->type == TYPE_INT || other->type == TYPE_SHORT) &&
           constant->value->longs[0] > -INT32_MAX && constant->value->longs[0] < INT32_MAX;
}

/* Floats are compared with a tolerance, which for a constant can be worked out beforehand. */
static void settle_tolerance(struct program *program, struct step *step)
{
    for (size_t side = 0; side < 2; side++) {
        const struct step *constant = step->inputs[side];
        if (constant->kind != STEP_CONSTANT || constant->type != TYPE_FLOAT)
            continue;
        double edge = constant->value->floats[0];
        operator_kernel *kernel = operator_loop_for_constant(step->code, !side, &edge);
        if (kernel) {
            step->kernel = kernel;
            step->inputs[side] = step_constant(program, atom_float(edge));
        }
        return;
    }
}

const struct step *step_operate(struct program *program, enum operator_code code,
                                const struct step *x, const struct step *y)
{
    struct operation op;
    if (!operation_for(code, x->type, y->type, &op)) /* For the error that the builtin gives. */
        operate(code, x->kind == STEP_CONSTANT ? x->value : vector_new(x->type, 0),
                y->kind == STEP_CONSTANT ? y->value : vector_new(y->type, 0));
    if (op.computed == TYPE_BOOLEAN && (fits_in_int(x, y) || fits_in_int(y, x)))
        return step_operate(program, code, step_convert(program, TYPE_INT, x),
                            step_convert(program, TYPE_INT, y));
    x = as_operand(program, op.operands[0], x);
    y = as_operand(program, op.operands[1], y);
    if (op.swaps)
        code = code == OP_ABOVE ? OP_BELOW : OP_AT_LEAST;
    struct step step = {.kind = STEP_OPERATE,
                        .type = converts_freely(op.result, op.computed) ? op.result : op.computed,
                        .code = code,
                        .inputs = {op.swaps ? y : x, op.swaps ? x : y},
                        .kernel = op.kernel};
    settle_tolerance(program, &step);
    return step_convert(program, op.result, program_add(program, step));
}

void *lanes_new(size_t count, size_t size)
{
    return (void *)align_up((uintptr_t)scratch_zeroed(1, count * size + CACHE_LINE), CACHE_LINE);
}

struct runner *runners_new(const struct program *program, size_t count)
{
    struct runner *runners = lanes_new(count, sizeof *runners);
    for (size_t i = 0; i < count; i++) {
        size_t kept_size = align_up(2 * (BLOCK + SELECT_SLACK) * sizeof(uint32_t), CACHE_LINE);
        uint8_t *memory = scratch_new(1, kept_size + program->buffer_size);
        runners[i] =
            (struct runner){.source = program->source,
                            .results = lanes_new(program->count + 4, sizeof(struct result)),
                            .buffers = memory + kept_size,
                            .lexicon = program->numbers_lists ? lexicon_new() : NULL,
                            .kept = (uint32_t *)memory};
    }
    return runners;
}

static void map_bytes(void *restrict out, const struct value *map, const uint8_t *bytes,
                      size_t count)
{
    WITH_ITEM(type_width(map->type), const item *items = map->data;
              for (size_t i = 0; i < count; i++)((item *)out)[i] = items[bytes[i]])
}

/* Memory delivers about this many lines while a step computes this many rows. */
#define AHEAD_LINES 16
#define AHEAD_ROWS ((size_t)512)

void runner_look_ahead(struct runner *runner)
{
    if (!runner->stream_count)
        return;
    struct stream *stream = &runner->streams[runner->stream];
    const char *end = MIN(stream->end, stream->next + AHEAD_LINES * CACHE_LINE);
    for (; stream->next < end; stream->next += CACHE_LINE)
        __builtin_prefetch(stream->next, 0, 2);
    if (end == stream->end) {
        runner->stream = (runner->stream + 1) % STREAMS_MAX;
        runner->stream_count--;
    }
}

static const void *read_column(struct runner *runner, const struct step *step, void *out)
{
    const char *items = source_read(runner->source, step->column, &runner->block, out);
    const struct span *block = &runner->block, *ahead = &runner->ahead;
    if (items == out || !ahead->count)
        return items;
    ptrdiff_t width = type_width(step->type);
    const char *next = items + ((ptrdiff_t)ahead->first - block->first) * width;
    /* What was not fetched in time is being read now. */
    while (runner->stream_count == STREAMS_MAX ||
           (runner->stream_count &&
            runner->streams[runner->stream].end == items + block->count * width)) {
        runner->stream = (runner->stream + 1) % STREAMS_MAX;
        runner->stream_count--;
    }
    runner->streams[(runner->stream + runner->stream_count++) % STREAMS_MAX] =
        (struct stream){next, next + ahead->count * width};
    return items;
}

void runner_follow(struct runner *runner, const struct block_cursor *cursor)
{
    const struct rows *rows = cursor->rows;
    const struct span *span = &rows->spans[cursor->span];
    size_t next = cursor->position + cursor->block.count,
           within = next - rows->starts[cursor->span];
    runner_move(runner, cursor->block, cursor->position);
    runner->ahead.count = 0;
    if (next >= cursor->end)
        return;
    if (within == span->count) {
        span++;
        within = 0;
    }
    runner->ahead.first = span->first + within;
    if (!span->rows && span->piece == cursor->block.piece)
        runner->ahead.count = MIN(BLOCK, span->count - within);
}

/* Gives the items where they already lie, or else `out`. */
static const void *compute(struct runner *runner, const struct step *step, void *out)
{
    size_t count = runner->block.count, width = type_width(step->type);
    if (step->kind == STEP_COLUMN)
        return read_column(runner, step, out);
    if (step->kind == STEP_VECTOR)
        return step->value->bytes + runner->position * width;
    if (step->kind == STEP_CONSTANT) {
        fill_items(out, step->value->data, width, count);
        return out;
    }
    /* Not among mixed pieces, where runner_pick() would come back here for the whole block. */
    if (step->is_of_symbol && runner->block.symbol != SYMBOL_NONE && count > 1 &&
        !runner->block.pieces) {
        alignas(ITEM_MAX) uint8_t one[ITEM_MAX];
        runner_pick(runner, step, &(uint32_t){0}, 1, one);
        fill_items(out, one, width, count);
        return out;
    }
    if (step->kind >= STEP_LIKE) {
        texts_compute(runner, step, out);
        return out;
    }
    const struct step *const *inputs = step->inputs;
    const void *x = runner_read(runner, inputs[0]);
    const void *y = inputs[1] ? runner_read(runner, inputs[1]) : x;
    switch (step->kind) {
    case STEP_CONVERT:
        if (converts_freely(step->type, inputs[0]->type))
            return x;
        for (size_t at = 0; at < count; at += AHEAD_ROWS) {
            runner_look_ahead(runner);
            convert_items(step->type, inputs[0]->type, (char *)out + at * width,
                          (const char *)x + at * type_width(inputs[0]->type),
                          MIN(AHEAD_ROWS, count - at));
        }
        break;
    case STEP_OPERATE:
        for (size_t at = 0, skip = 0; at < count;
             at += AHEAD_ROWS, skip = at * type_width(inputs[0]->type)) {
            runner_look_ahead(runner);
            step->kernel((char *)out + at * width, (const char *)x + skip, (const char *)y + skip,
                         MIN(AHEAD_ROWS, count - at));
        }
        break;
    case STEP_CHOOSE:
        choose_items(out, runner_read(runner, inputs[2]), x, y, width, count);
        break;
    case STEP_FIND:
        finder_find(step->finder, inputs[0]->type, x, count, out);
        break;
    case STEP_BIN:
        bin_items(step->value, inputs[0]->type, x, count, out);
        break;
    case STEP_INDEX:
        gather_or_null(out, step->value->data, step->value->count, x, step->type, count);
        break;
    default:
        map_bytes(out, step->value, x, count);
        break;
    }
    return out;
}

const void *runner_read(struct runner *runner, const struct step *step)
{
    struct result *result = &runner->results[step->number];
    /* A constant outlasts the block, so its `turn` counts the items that have been filled. */
    bool is_constant = step->kind == STEP_CONSTANT;
    if (is_constant ? result->turn < runner->block.count : result->turn != runner->turn) {
        result->items = compute(runner, step, runner->buffers + step->offset);
        result->turn = is_constant ? runner->block.count : runner->turn;
    }
    return result->items;
}

void runner_write(struct runner *runner, const struct step *step, void *out)
{
    const void *items = compute(runner, step, out);
    if (items != out)
        memcpy(out, items, runner->block.count * type_width(step->type));
}

void runner_pick(struct runner *runner, const struct step *step, const uint32_t *places,
                 size_t count, void *out)
{
    struct span block = runner->block;
    uint64_t turn = runner->turn;
    if (step->kind == STEP_VECTOR || runner->results[step->number].turn == turn || block.pieces) {
        gather_items(out, runner_read(runner, step), places, type_width(step->type), count);
        return;
    }
    uint32_t rows[BLOCK];
    for (size_t i = 0; i < count; i++)
        rows[i] = span_row(&block, places[i]);
    runner->block.rows = rows;
    runner->block.count = count;
    runner->turn = ++runner->turns;
    runner_write(runner, step, out);
    /* What was computed meanwhile bears the other turn, and so will be computed again. */
    runner->block = block;
    runner->turn = turn;
}
