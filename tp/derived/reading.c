/* tp/derived/reading.c - follows the journal for one derived table, and hands each row, correction
 * and load to its day. */
#include <poll.h>
#include <unistd.h>

#include "base/control.h"
#include "base/log.h"
#include "store/query/executor/corrected.h"
#include "tp/derived/keeper.h"

/* Days */

static struct day *find_day(const struct keeper *keeper, int32_t date)
{
    if (keeper->day && keeper->day->date == date)
        return keeper->day;
    for (guint d = 0; d < keeper->days->len; d++)
        if (((struct day *)keeper->days->pdata[d])->date == date)
            return keeper->days->pdata[d];
    return NULL;
}

/* A first fill of an earlier date leaves no sign that it was cut short, but that its row is read
 * again. The date that the table had last reached was filled by then. */
static bool may_be_half_filled(const struct keeper *keeper, const struct day *day)
{
    int64_t reached = keeper->before.reached;
    return keeper->taken_to < keeper->before.end && day->date < link_date(keeper->post->link, 0) &&
           (reached <= day->begin + day->origin || reached > day->end + day->origin);
}

static struct day *day_of(struct keeper *keeper, int32_t date)
{
    struct day *day = find_day(keeper, date);
    if (day || !(day = day_new(&keeper->table, date, keeper->taken_to)))
        return day;
    if (may_be_half_filled(keeper, day))
        day_restart(day, INT64_MIN);
    g_ptr_array_add(keeper->days, day);
    return day;
}

static void refill(struct keeper *keeper, int32_t date)
{
    struct day *day = day_of(keeper, date);
    if (!day)
        return;
    day_restart(day, INT64_MIN);
    day->resume = 0;
}

/* A table's dates are all those of the history, whether or not it has rows there. */
static int32_t first_to_refill(const struct keeper *keeper, symbol_id name, const struct value *own)
{
    bool has_lost_journal = filled_to(&keeper->post->numbering);
    if (!has_lost_journal && keeper->table.plant->derived[keeper->post->table].edition == 1)
        return MIN(stored_current_date(), own->count ? own->ints[own->count - 1] : INT32_MAX);
    for (int64_t d = 0; has_lost_journal && d < own->count; d++)
        if (stored_extent_count(name, (struct extent){own->ints[d], NULL, INT64_MIN, INT64_MAX}))
            return own->ints[d];
    return INT32_MIN;
}

/* Of a new table, the latest dates. After a change of query, all; and after a part of the journal
 * was lost, all since the table began. */
void keeper_refill_all(struct keeper *keeper)
{
    const struct plan *plan = keeper->table.plan;
    symbol_id name = symbol_of(keeper->post->options->name);
    const struct value *own = stored_dates(name);
    int32_t first = first_to_refill(keeper, name, own);
    for (size_t i = 0; i <= plan->input_count; i++) {
        const struct value *dates =
            i < plan->input_count ? stored_dates(plan->inputs[i].name) : own;
        for (int64_t d = 0; d < dates->count; d++)
            if (dates->ints[d] >= first || d + 1 == dates->count)
                refill(keeper, dates->ints[d]);
    }
    keeper->needs_filling = false;
}

/* Reading */

static void take_correction(void *context, int32_t trade_date, symbol_id symbol, int64_t time,
                            int64_t id, int64_t original_time)
{
    struct day *day = day_of(context, trade_date);
    if (day)
        day_take_correction(day, symbol, time, id, original_time);
}

static void flush(struct keeper *keeper, size_t input)
{
    size_t mark = pool_mark();
    int32_t date;
    struct value *rows =
        keeper->unpackers[input] ? unpacker_finish(keeper->unpackers[input], &date) : NULL;
    if (rows && input == CORRECTIONS)
        corrections_each(rows, date, take_correction, keeper);
    else if (rows && (keeper->day = day_of(keeper, date)))
        day_take(keeper->day, input, rows);
    keeper->has_heard |= rows != NULL;
    pool_drain(mark);
}

static void unpack(struct keeper *keeper, size_t input, const struct record *record)
{
    struct row_block block = record_block(record);
    for (size_t done = 0;
         (done += unpacker_add(keeper->unpackers[input], &block, done)) < block.count;)
        flush(keeper, input);
}

static void take_rows(struct keeper *keeper, const struct record *record)
{
    const struct plan *plan = keeper->table.plan;
    for (size_t i = 0; i < plan->input_count; i++)
        if (plan->inputs[i].table == record->subject)
            unpack(keeper, i, record);
    if (record->subject == keeper->corrections_table)
        unpack(keeper, CORRECTIONS, record);
    struct day *day = record->subject < SCHEMA_TABLES_MAX && keeper->is_root[record->subject]
                          ? find_day(keeper, record_block(record).date)
                          : NULL;
    if (day)
        day->heard_ns = keeper->heard_ns;
}

static void take_mark(struct keeper *keeper, const struct mark_record *record)
{
    int64_t instant = record->mark[MARK_REACHED];
    struct trading_day when;
    for (size_t i = 0; i < keeper->table.plan->input_count; i++) {
        if (record->run != keeper->input_runs[i] || instant == NULL_LONG ||
            !calendar_day_at(keeper->table.plant->calendar, instant - 1, &when))
            continue;
        struct day *day = find_day(keeper, when.date);
        if (day)
            day->reached[i] = MAX(day->reached[i], instant - day->origin);
    }
}

/* The writer announces a load before it takes the parts in, and answers nobody in between. */
static void take_load(struct keeper *keeper, const struct notice_record *notice)
{
    bool corrects = notice->record.subject == keeper->corrections_table, is_read = corrects;
    for (size_t i = 0; i < keeper->table.plan->input_count; i++)
        is_read |= keeper->table.plan->inputs[i].table == notice->record.subject;
    struct day *day = is_read ? day_of(keeper, notice->date) : NULL;
    if (!day)
        return;
    if (corrects)
        g_array_append_val(keeper->loaded_corrections, notice->date);
    else
        day_restart(day, INT64_MIN);
    day->awaits_load = keeper->awaits_load = true;
    if (keeper->writer >= 0)
        close(keeper->writer);
    keeper->writer = control_send(keeper->table.plant->directory, "writer",
                                  json_pack("{ss}", "command", "status"), &(struct error){0});
}

void keeper_check_loads(struct keeper *keeper)
{
    if (keeper->writer >= 0 && poll(&(struct pollfd){keeper->writer, POLLIN, 0}, 1, 0) <= 0)
        return;
    if (keeper->writer >= 0)
        close(keeper->writer);
    keeper->writer = -1;
    keeper->awaits_load = false;
    for (guint d = 0; d < keeper->days->len; d++)
        ((struct day *)keeper->days->pdata[d])->awaits_load = false;
    for (guint d = 0; d < keeper->loaded_corrections->len; d++) {
        int32_t date = g_array_index(keeper->loaded_corrections, int32_t, d);
        keeper->taken_to = MIN(keeper->taken_to, day_of(keeper, date)->resume);
        corrections_each(stored_extent(symbol_of(CORRECTION_TABLE),
                                       (struct extent){date, NULL, INT64_MIN, INT64_MAX}),
                         date, take_correction, keeper);
    }
    g_array_set_size(keeper->loaded_corrections, 0);
}

static void take_frame(struct keeper *keeper, const struct frame *frame)
{
    FOR_EACH_RECORD (record, frame) {
        if (record->kind == RECORD_ROWS)
            take_rows(keeper, record);
        else if (record->kind == RECORD_MARK && record->subject == keeper->post->feed)
            take_mark(keeper, (const struct mark_record *)record);
        else if (record->kind == RECORD_NOTICE && record->detail == NOTICE_LOADED)
            take_load(keeper, (const struct notice_record *)record);
    }
}

void keeper_move_cursor(struct keeper *keeper, uint64_t position)
{
    cursor_free(keeper->cursor);
    keeper->ring = link_ring(keeper->post->link);
    keeper->cursor = cursor_new(keeper->table.plant, keeper->ring, false, position);
}

void keeper_read_to(struct keeper *keeper, uint64_t limit)
{
    uint32_t version = keeper->table.plant->schema->version;
    if (keeper->ring != link_ring(keeper->post->link))
        keeper_move_cursor(keeper, cursor_position(keeper->cursor));
    keeper->is_caught_up = false;
    keeper->heard_ns = clock_steady_ns();
    while (cursor_position(keeper->cursor) < limit && !keeper->is_caught_up) {
        struct frames frames;
        struct error err;
        enum cursor_result result = cursor_read(keeper->cursor, &frames, &err);
        if (result == CURSOR_FAILED)
            raise_failure("read", &err);
        if (result == CURSOR_LOST) {
            log_warning("%s is filled again from what is stored: %s", keeper->post->options->name,
                        err.text);
            keeper->needs_filling = true;
        }
        keeper->is_caught_up = result == CURSOR_END;
        if (result != CURSOR_FRAMES)
            continue;
        FOR_EACH_FRAME (position, &frames) {
            const struct frame *frame = frames_at(&frames, position);
            if ((keeper->is_outdated = frame->schema_version > version))
                raise_error("schema", "it has changed");
            if (position >= limit && keeper->table.is_paused) {
                keeper_move_cursor(keeper, position);
                break;
            }
            take_frame(keeper, frame);
        }
    }
    for (size_t i = 0; i <= CORRECTIONS; i++)
        flush(keeper, i);
    keeper->taken_to = cursor_position(keeper->cursor);
}
