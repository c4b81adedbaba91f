#include "store/query/executor/changes.h"

#include "base/clock.h"

#define STRIDE 32

/* The one input that is not a constant, if there is just one. */
static const struct step *only_input(const struct step *step)
{
    const struct step *only = NULL;
    for (size_t i = 0; i < COUNT_OF(step->inputs) && step->inputs[i]; i++) {
        if (step->inputs[i]->kind == STEP_CONSTANT || step->inputs[i] == only)
            continue;
        if (only)
            return NULL;
        only = step->inputs[i];
    }
    return only;
}

/* A timestamp's time of day counts, for mark_changes() looks at the slice's dates. */
static bool never_falls(const struct source *source, const struct step *step)
{
    const struct step *x = only_input(step);
    if (!x)
        return is_column(step, source->time_column);
    bool is_bar = step->kind == STEP_OPERATE && step->code == OP_XBAR && x == step->inputs[1] &&
                  x != step->inputs[0] && float_at(step->inputs[0]->value, 0) > 0;
    bool is_rounding =
        step->kind == STEP_CONVERT && (is_temporal(step->type) || step->type == TYPE_LONG);
    return (is_bar || is_rounding ||
            (step->kind == STEP_BIN && longs_rise(step->value->longs, step->value->count))) &&
           never_falls(source, x);
}

const struct step *stairs_of(const struct source *source, const struct step *key)
{
    while (key && !never_falls(source, key))
        key = only_input(key);
    return key && key->kind != STEP_COLUMN ? key : NULL;
}

KERNEL static void mark_all(uint8_t *restrict changes, const void *restrict items, size_t width,
                            size_t count)
{
    WITH_ITEM(width, const item *x = items;
              for (size_t i = 1; i < count; i++) changes[i] |= x[i] != x[i - 1])
}

static bool times_rise(const struct runner *runner)
{
    const struct source *source = runner->source;
    const struct slice *slice = source_piece(source, runner->block.piece)->slice;
    return runner->block.symbol != SYMBOL_NONE && !runner->block.pieces &&
           slice->times_rise_by_symbol &&
           (source_type(source, source->time_column) != TYPE_TIMESTAMP ||
            floor_quotient(slice->time_min, NS_PER_DAY) ==
                floor_quotient(slice->time_max, NS_PER_DAY));
}

/* Samples the stairs, and looks closely only between samples that differ. Gives how many such
 * stretches there were, or SIZE_MAX, having marked nothing, if they are too many for it to pay. */
static size_t mark_stairs(struct runner *runner, const struct step *stairs, uint8_t *changes)
{
    size_t last = runner->block.count - 1, width = type_width(stairs->type), found = 0;
    uint32_t samples[BLOCK / STRIDE + 2] = {0, last}, places[BLOCK];
    int64_t items[BLOCK];
    runner_pick(runner, stairs, samples, 2, items);
    if (memcmp(items, (char *)items + width, width) == 0)
        return 0;
    size_t count = (last + STRIDE - 1) / STRIDE + 1;
    for (size_t s = 0; s < count; s++)
        samples[s] = MIN(s * STRIDE, last);
    uint8_t differs[BLOCK] = {0};
    runner_pick(runner, stairs, samples, count, items);
    mark_all(differs, items, width, count);
    size_t stretches = count_flagged(differs, count);
    if (stretches > count / 4)
        return SIZE_MAX;
    for (size_t s = 1; s < count; s++)
        for (uint32_t place = samples[s - 1]; differs[s] && place <= samples[s]; place++)
            places[found++] = place;
    memset(differs, 0, found);
    runner_pick(runner, stairs, places, found, items);
    mark_all(differs, items, width, found);
    for (size_t i = 1; i < found; i++)
        changes[places[i]] |= differs[i];
    return stretches;
}

bool mark_changes(struct runner *runner, const struct step *key, const struct step *stairs,
                  uint8_t *changes)
{
    const struct span *block = &runner->block;
    if ((is_column(key, COLUMN_PARTITION) && !block->pieces) ||
        (is_column(key, runner->source->symbol_column) && block->symbol != SYMBOL_NONE))
        return false;
    size_t stretches = stairs && block->count == BLOCK && times_rise(runner)
                           ? mark_stairs(runner, stairs, changes)
                           : SIZE_MAX;
    if (stretches == SIZE_MAX)
        mark_all(changes, runner_read(runner, key), type_width(key->type), block->count);
    return stretches != 0;
}
