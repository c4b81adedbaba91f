#include "ctl/tickctl/replay_day.h"

#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "dataplane/native_sender.h"
#include "dataplane/stored_day.h"

struct playing {
    const struct day_replay *replay;
    struct stored_day *day;
    struct sender *sender;
    struct native_sender *native;
    struct pace *pace;
    uint64_t rows;
    int64_t elapsed_ns; /* By the rows' own clock, over all laps. */
};

static bool wait_until_due(struct playing *p, struct error *err)
{
    const struct day_replay *replay = p->replay;
    double due = replay->rate      ? native_sender_packets(p->native) * 1e9 / replay->rate
                 : replay->speedup ? p->elapsed_ns / replay->speedup
                                   : 0;
    bool early = pace_is_early(p->pace, MIN(due, 1e18));
    if (early || p->rows % 16384 == 0)
        progress_show("%s rows", show_count(p->rows).text);
    if (!early)
        return true;
    if (!(replay->rate ? sender_flush(p->sender, err) : native_sender_flush(p->native, err)))
        return false;
    pace_wait(p->pace, MIN(due, 1e18));
    return true;
}

static bool play_lap(struct playing *p, struct error *err)
{
    for (int64_t last = NULL_LONG; !stop_requested(); p->rows++) {
        struct stored_row row;
        if (!stored_day_next(p->day, &row, err))
            return false;
        if (!row.bytes)
            break;
        p->elapsed_ns += last == NULL_LONG ? 0 : row.instant - last;
        last = row.instant;
        if (!wait_until_due(p, err) ||
            !native_sender_add(p->native, row.table, row.date, row.bytes, row.instant, err))
            return false;
    }
    return true;
}

bool replay_day(const struct day_replay *replay, struct pace *pace, uint64_t *packets,
                struct error *err)
{
    const struct outlet_flags *outlet = &replay->outlet;
    struct playing p = {replay, stored_day_open(replay->db, replay->date, err), .pace = pace};
    bool ok = p.day && (p.sender = sender_open(outlet->kind, outlet->target, err));
    if (ok) {
        p.native = native_sender_new(p.sender, stored_day_schema(p.day),
                                     outlet->to.port ? outlet->to : NATIVE_GROUP_DEFAULT,
                                     stored_day_session(p.day));
        *pace = pace_begin();
        for (uint64_t lap = 0; ok && lap < replay->laps && !stop_requested(); lap++)
            ok = (lap == 0 || stored_day_rewind(p.day, err)) && play_lap(&p, err);
        ok = ok && native_sender_end(p.native, err);
        *packets = native_sender_packets(p.native);
    }
    native_sender_free(p.native);
    struct error later;
    ok &= sender_close(p.sender, ok ? err : &later);
    stored_day_close(p.day);
    return ok;
}
