/* ctl/tickctl/replay_day.h - the part of `tickctl replay` that sends stored dates. */
#pragma once

#include "ctl/tickctl/sending.h"

struct day_replay {
    const char *db;
    int32_t date; /* NULL_INT: each in turn. */
    struct outlet_flags outlet;
    double speedup, rate; /* The rate, in packets a second, unless it is 0. Both 0: no pacing. */
    uint64_t laps;
};

/* `pace` is begun once the outlet is open. */
MUST_USE bool replay_days(const struct day_replay *replay, struct pace *pace, uint64_t *packets,
                          struct error *err);
