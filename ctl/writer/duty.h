/* ctl/writer/duty.h - work that is tried again, less and less often, until it succeeds. Meanwhile
 * the status shows why it fails. */
#pragma once

#include "base/log.h"
#include "ctl/writer/writer.h"

struct duty {
    char *problem; /* On the board. */
    int64_t pause_max_ns, pause_ns, next_try;
};

static inline struct duty duty_new(struct writer_board *board, enum writer_duty which,
                                   int64_t pause_max_ns)
{
    board->problems[which][0] = '\0';
    return (struct duty){.problem = board->problems[which], .pause_max_ns = pause_max_ns};
}

static inline bool duty_may_try(const struct duty *duty)
{
    return clock_steady_ns() >= duty->next_try;
}

/* Gives `ok`. */
static inline bool duty_note(struct duty *duty, bool ok, const struct error *err)
{
    if (!ok && strcmp(duty->problem, err->text) != 0)
        log_error("%s", err->text);
    memmove(duty->problem, ok ? "" : err->text, ok ? 1 : strlen(err->text) + 1);
    duty->pause_ns = ok ? 0 : MIN(duty->pause_ns * 2 + 200 * NS_PER_MS, duty->pause_max_ns);
    duty->next_try = clock_steady_ns() + duty->pause_ns;
    return ok;
}
