#include "ctl/tickctl/replay_day.h"

#include <errno.h>

#include "ctl/kdb_feed.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "dataplane/send/native_sender.h"
#include "dataplane/send/stored_day.h"

struct playing {
    const struct day_replay *replay;
    struct stored_day *day;
    struct sender *sender;
    struct native_sender *native;
    struct kdb_feed *feed; /* In place of those two. Each row then counts as a packet. */
    struct pace *pace;
    uint64_t rows, packets; /* The packets of earlier dates. */
    int64_t elapsed_ns;     /* By the rows' own clock, without the nights. */
};

static uint64_t packets_sent(const struct playing *p)
{
    return p->feed ? p->rows : p->packets + native_sender_packets(p->native);
}

static bool send_row(struct playing *p, const struct stored_row *row, struct error *err)
{
    const struct table_def *def = &stored_day_schema(p->day)->tables[row->table];
    return p->feed
               ? kdb_feed_add(p->feed,
                              &(struct wire_rows){def, def->column_count, .date = row->date},
                              row->bytes, row->size, err)
               : native_sender_add(p->native, row->table, row->date, row->bytes, row->instant, err);
}

static bool wait_until_due(struct playing *p, struct error *err)
{
    const struct day_replay *replay = p->replay;
    double due = replay->rate      ? packets_sent(p) * 1e9 / replay->rate
                 : replay->speedup ? p->elapsed_ns / replay->speedup
                                   : 0;
    bool early = pace_is_early(p->pace, MIN(due, 1e18));
    if (early || p->rows % 16384 == 0)
        progress_show("%s rows", show_count(p->rows).text);
    if (!early)
        return true;
    if (!(p->feed        ? kdb_feed_flush(p->feed, err)
          : replay->rate ? sender_flush(p->sender, err)
                         : native_sender_flush(p->native, err)))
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
        if (!wait_until_due(p, err) || !send_row(p, &row, err))
            return false;
    }
    return true;
}

/* Each date is a session of its own. */
static bool play_day(struct playing *p, struct error *err)
{
    const struct outlet_flags *outlet = &p->replay->outlet;
    if (!p->sender && !p->feed) {
        if (outlet->is_ipc ? !(p->feed = kdb_feed_open(outlet->target, err))
                           : !(p->sender = sender_open(outlet->kind, outlet->target, err)))
            return false;
        *p->pace = pace_begin();
    }
    if (p->sender)
        p->native = native_sender_new(p->sender, stored_day_schema(p->day),
                                      outlet->to.port ? outlet->to : NATIVE_GROUP_DEFAULT,
                                      stored_day_session(p->day));
    bool ok = true;
    for (uint64_t lap = 0; ok && lap < p->replay->laps && !stop_requested(); lap++)
        ok = (lap == 0 || stored_day_rewind(p->day, err)) && play_lap(p, err);
    ok = ok && (p->feed ? kdb_feed_flush(p->feed, err) : native_sender_end(p->native, err));
    p->packets = packets_sent(p);
    native_sender_free(p->native);
    return ok;
}

bool replay_days(const struct day_replay *replay, struct pace *pace, uint64_t *packets,
                 struct error *err)
{
    struct playing p = {replay, .pace = pace};
    int32_t last = replay->date == NULL_INT ? CALENDAR_DATE_MAX : replay->date;
    bool ok = true;
    for (int32_t next = replay->date; ok && next <= last && !stop_requested();) {
        if (!(p.day = stored_day_open(replay->db, next, last, err))) {
            ok = (p.sender || p.feed) && err->system_code == ENODATA;
            break;
        }
        ok = play_day(&p, err);
        next = stored_day_date(p.day) + 1;
        stored_day_close(p.day);
    }
    *packets = p.packets;
    struct error later;
    ok &= kdb_feed_close(p.feed, ok ? err : &later);
    return sender_close(p.sender, ok ? err : &later) && ok;
}
