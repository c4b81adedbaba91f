#include "dataplane/intake/line_figures.h"

static void remove_loss(struct line_figures *line, size_t at)
{
    line->loss_count--;
    memmove(&line->losses[at], &line->losses[at + 1],
            (line->loss_count - at) * sizeof *line->losses);
}

static void insert_loss(struct line_figures *line, size_t at, struct line_loss loss)
{
    if (line->loss_count == LINE_LOSSES_MAX) {
        remove_loss(line, 0);
        at--;
    }
    memmove(&line->losses[at + 1], &line->losses[at], (line->loss_count - at) * sizeof loss);
    line->losses[at] = loss;
    line->loss_count++;
}

void line_skipped(struct line_figures *line, uint64_t from, uint64_t end, int64_t time)
{
    line->lost += end - from;
    insert_loss(line, line->loss_count,
                (struct line_loss){from, end - 1, line->heard ?: time, time, line->numbering});
}

void line_caught_up(struct line_figures *line, uint64_t from, uint64_t end)
{
    for (size_t at = line->loss_count; at-- > 0;) {
        struct line_loss *loss = &line->losses[at], above = *loss;
        if (loss->numbering != line->numbering || loss->to < from)
            return;
        if (loss->from >= end)
            continue;
        line->lost -= MIN(end, loss->to + 1) - MAX(from, loss->from);
        above.from = end;
        if (loss->from < from) {
            loss->to = from - 1;
            if (above.from <= above.to)
                insert_loss(line, at + 1, above);
            return;
        }
        if (above.from <= above.to)
            *loss = above;
        else
            remove_loss(line, at);
    }
}
