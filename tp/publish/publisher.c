#include "tp/publish/publisher.h"

#include <glib.h>
#include <stdlib.h>

#define RAW_PIECE MIB
#define ABOUT_NOW_NS (10 * NS_PER_SECOND)

/* The columns of a table's latest batch. */
struct layout {
    const struct table_def *def;
    bool keyed;
    struct row_shape shape;
};

struct publisher {
    struct link *link;
    uint16_t feed;
    uint8_t line;
    const _Atomic bool *stopping;
    const struct plant *plant;
    int64_t now, arrival;
    struct trading_day today, day; /* The second is of the rows in hand. */
    uint64_t ticket;
    bool failed;
    struct error failure;
    struct tally queued;

    /* Of the frame being built. */
    int32_t date;
    unsigned date_changes;
    bool needs_revs;
    int64_t time_max;
    uint32_t counts[COUNT_KINDS];
    GPtrArray *numberings;

    struct layout layouts[SCHEMA_TABLES_MAX];
    struct update update;
    struct builder builder;
};

struct publisher *publisher_new(struct link *link, uint16_t feed, bool is_load)
{
    struct publisher *publisher = g_aligned_alloc(1, sizeof *publisher, CACHE_LINE);
    memset(publisher, 0, offsetof(struct publisher, update.columns));
    publisher->link = link;
    publisher->feed = feed;
    publisher->line = is_load ? LINE_LOAD : 0;
    publisher->date = publisher->day.date = NULL_INT;
    publisher->time_max = NULL_LONG;
    publisher->numberings = g_ptr_array_new();
    builder_reset(&publisher->builder);
    return publisher;
}

void publisher_free(struct publisher *publisher)
{
    if (publisher)
        g_ptr_array_unref(publisher->numberings);
    g_aligned_free(publisher);
}

void publisher_mute(struct publisher *publisher)
{
    publisher->failed = true;
}

static void find_day(const struct publisher *publisher, int64_t instant, struct trading_day *day)
{
    if (UNLIKELY(instant < day->begin || instant >= day->end) &&
        !calendar_day_at(publisher->plant->calendar, instant, day))
        abort(); /* update_check() keeps times inside the calendar. */
}

static void turn_to_date(struct publisher *publisher, int32_t date)
{
    if (UNLIKELY(date != publisher->day.date) &&
        !calendar_day_of(publisher->plant->calendar, date, &publisher->day))
        abort();
}

const struct plant *publisher_begin(struct publisher *publisher, const _Atomic bool *stopping)
{
    publisher->stopping = stopping;
    publisher->plant = link_plant(publisher->link);
    publisher->now = link_now(publisher->link);
    publisher->arrival = link_has_feed_clock(publisher->link) ? clock_now() : publisher->now;
    find_day(publisher, publisher->now, &publisher->today);
    return publisher->plant;
}

const struct plant *publisher_plant(const struct publisher *publisher)
{
    return publisher->plant;
}

struct update *publisher_update(struct publisher *publisher)
{
    return &publisher->update;
}

uint64_t publisher_ticket(const struct publisher *publisher)
{
    return publisher->ticket;
}

const struct tally *publisher_tally(const struct publisher *publisher)
{
    return &publisher->queued;
}

void numbering_begin(struct numbering *numbering, const struct run *run, const void *session,
                     uint32_t *last_run)
{
    *numbering = (struct numbering){.run = run ? run->number : ++*last_run};
    memcpy(numbering->session, session, SESSION_SIZE);
    if (run) {
        numbering->held = numbering->recorded = run->highest;
        memcpy(numbering->mark, run->mark, sizeof run->mark);
    }
}

/* Frames */

static void record_counts(struct publisher *publisher)
{
    struct count_entry entries[COUNT_KINDS];
    size_t used = 0;
    for (uint32_t c = 0; c < COUNT_KINDS; c++) {
        entries[used] = (struct count_entry){c, publisher->counts[c]};
        used += publisher->counts[c] != 0;
        publisher->queued.counts[c] += publisher->counts[c];
    }
    if (!used)
        return;
    struct counts_record *record =
        builder_record(&publisher->builder, RECORD_COUNTS, publisher->line, publisher->feed,
                       sizeof *record + used * sizeof *entries);
    record->date = publisher->date != NULL_INT ? publisher->date : publisher->today.date;
    record->arrival_date = publisher->arrival / NS_PER_DAY;
    record->time_max = publisher->time_max;
    memcpy(record->entries, entries, used * sizeof *entries);
    memset(publisher->counts, 0, sizeof publisher->counts);
    publisher->time_max = NULL_LONG;
}

static struct span_record *record_span(struct publisher *publisher, struct numbering *numbering,
                                       enum range_state state)
{
    struct span_record *span =
        builder_record(&publisher->builder, RECORD_SPAN, state, publisher->feed, sizeof *span);
    *span = (struct span_record){
        .record = span->record,
        .run = numbering->run,
        .line = publisher->line,
        .skipped = RANGE_LOST,
        .from = numbering->recorded + 1,
        .to = numbering->held,
        .first_time = numbering->first_time,
        .time_min = numbering->time_min,
        .time_max = numbering->time_max,
    };
    memcpy(span->session, numbering->session, SESSION_SIZE);
    numbering->recorded = numbering->held;
    numbering->first_time = numbering->time_min = numbering->time_max = NULL_LONG;
    return span;
}

static void push_frame(struct publisher *publisher)
{
    struct builder *builder = &publisher->builder;
    for (guint i = 0; i < publisher->numberings->len; i++) {
        struct numbering *numbering = publisher->numberings->pdata[i];
        record_span(publisher, numbering, RANGE_HELD);
        struct mark_record *mark =
            builder_record(builder, RECORD_MARK, 0, publisher->feed, sizeof *mark);
        *mark = (struct mark_record){
            mark->record, numbering->run, 0, {numbering->mark[0], numbering->mark[1]}};
        numbering->is_listed = false;
    }
    g_ptr_array_set_size(publisher->numberings, 0);
    record_counts(publisher);
    publisher->date_changes = 0;
    bool needs_revs = publisher->needs_revs;
    publisher->needs_revs = false;
    /* After a failure the rest is dropped too, so that what is stored has no hole. */
    if (publisher->failed || builder_size(builder) == sizeof(struct frame))
        return builder_reset(builder);
    uint64_t ticket = (needs_revs ? link_push_numbered : link_push)(
        publisher->link, builder, publisher->plant->schema->version, publisher->stopping,
        &publisher->failure);
    publisher->failed = !ticket;
    publisher->ticket = ticket ?: publisher->ticket;
}

bool publisher_commit(struct publisher *publisher, struct error *err)
{
    push_frame(publisher);
    publisher->date = NULL_INT;
    if (!publisher->failed)
        return true;
    *err = publisher->failure;
    publisher->failed = false;
    return false;
}

void publisher_mark(struct publisher *publisher, struct numbering *numbering)
{
    if (numbering->is_listed)
        return;
    numbering->is_listed = true;
    numbering->first_time = numbering->time_min = numbering->time_max = NULL_LONG;
    g_ptr_array_add(publisher->numberings, numbering);
}

void publisher_gap(struct publisher *publisher, struct numbering *numbering,
                   enum range_state reason)
{
    if (numbering->is_listed)
        push_frame(publisher);
    publisher_mark(publisher, numbering);
    numbering->held++;
    numbering->first_time = numbering->time_min = numbering->time_max = publisher->now;
    record_span(publisher, numbering, reason);
}

void publisher_note(struct publisher *publisher, struct numbering *numbering,
                    enum range_state state, uint64_t from, uint64_t to, int64_t time)
{
    if (builder_is_full(&publisher->builder))
        push_frame(publisher);
    uint64_t highest = MAX(numbering->held, to);
    numbering->recorded = from - 1;
    numbering->held = to;
    numbering->first_time = numbering->time_min = numbering->time_max = time;
    record_span(publisher, numbering, state)->skipped = RANGE_UNUSED;
    numbering->held = numbering->recorded = highest;
}

void publisher_count(struct publisher *publisher, enum count fate, const void *raw, size_t size)
{
    publisher->counts[COUNT_PACKETS]++;
    publisher->counts[fate]++;
    for (size_t done = 0; raw && done < size; done += RAW_PIECE) {
        if (builder_is_full(&publisher->builder))
            push_frame(publisher);
        uint32_t length = MIN(size - done, RAW_PIECE);
        struct raw_record *record = builder_record(&publisher->builder, RECORD_RAW, fate,
                                                   publisher->feed, sizeof *record + length);
        *record = (struct raw_record){record->record, publisher->arrival, length,
                                      RAW_LINK_IPC,   publisher->line,    0};
        memcpy(record->bytes, (const uint8_t *)raw + done, length);
    }
}

/* Rows */

static bool is_in_row(const struct update *update, size_t c)
{
    return update->columns[c].data || c == update->recv_column || c == update->rev_column;
}

static const struct layout *lay_out(struct publisher *publisher)
{
    const struct update *update = &publisher->update;
    const struct table_def *def = update->def;
    struct layout *layout = &publisher->layouts[update->table];
    bool same = layout->def == def;
    for (size_t c = COLUMN_SYM + 1; same && c < def->column_count; c++)
        same = column_set_has(&layout->shape.columns, c) == is_in_row(update, c);
    if (LIKELY(same))
        return layout;
    builder_close_block(&publisher->builder); /* It may be of the shape that changes here. */
    *layout = (struct layout){def, table_is_keyed(def), {.table = update->table}};
    for (size_t c = 0; c < def->column_count; c++)
        if (c == COLUMN_TIME || is_in_row(update, c))
            row_shape_add(&layout->shape, def, c);
    return layout;
}

/* A time of day on the date before or after, if that is nearer to now. */
static NEVER_INLINE int64_t nearest_instant(const struct publisher *publisher, int64_t time)
{
    int64_t away = publisher->today.origin + time - publisher->now;
    int32_t days = (away + (away < 0 ? -NS_PER_DAY : NS_PER_DAY) / 2) / NS_PER_DAY;
    struct trading_day day;
    return calendar_day_of(publisher->plant->calendar, publisher->today.date - days, &day)
               ? day.origin + time
               : publisher->now;
}

bool publisher_sees_utc(const struct publisher *publisher)
{
    const struct wire_column *times = &publisher->update.columns[COLUMN_TIME];
    if (!publisher->update.rows || !times->data || abs(times->type) == TYPE_TIMESTAMP ||
        publisher->today.origin % NS_PER_DAY == 0)
        return false;
    int64_t time = wire_time(times, 0);
    return time != NULL_LONG && llabs(time - publisher->arrival % NS_PER_DAY) < ABOUT_NOW_NS;
}

/* Gives a row's instant, or null, and turns `day` to the row's date. */
ALWAYS_INLINE int64_t place_row(struct publisher *publisher, int32_t given_date, size_t row)
{
    const struct update *update = &publisher->update;
    const struct wire_column *times = &update->columns[COLUMN_TIME], *dates = &update->date;
    bool is_instant = !times->data || abs(times->type) == TYPE_TIMESTAMP;
    int64_t time = times->data ? wire_time(times, row) : publisher->now;
    if (UNLIKELY(dates->data))
        given_date = load_i32(dates->data + (dates->type < 0 ? 0 : 4 * row));
    if (UNLIKELY(dates->data || time == NULL_LONG || (!is_instant && given_date != NULL_INT))) {
        turn_to_date(publisher, given_date != NULL_INT ? given_date : publisher->today.date);
        return is_instant || time == NULL_LONG ? time : publisher->day.origin + time;
    }
    int64_t instant = is_instant ? time : publisher->today.origin + time;
    if (!is_instant && UNLIKELY(llabs(instant - publisher->now) > NS_PER_DAY / 2))
        instant = nearest_instant(publisher, time);
    find_day(publisher, instant, &publisher->day);
    return instant;
}

/* The next rows that share a date. */
struct stretch {
    size_t first, count;
    uint8_t *rows;
    int64_t first_time, time_min, time_max;
};

static void open_stretch(struct publisher *publisher, const struct layout *layout,
                         const struct placing *placing, struct stretch *stretch)
{
    struct builder *builder = &publisher->builder;
    stretch->first_time = place_row(publisher, placing->date, stretch->first);
    int32_t date = publisher->day.date;
    if (UNLIKELY(builder_is_full(builder)))
        push_frame(publisher);
    if (UNLIKELY(date != publisher->date)) {
        if (++publisher->date_changes > DATE_CHANGES_MAX)
            push_frame(publisher);
        if (publisher->date != NULL_INT)
            record_counts(publisher);
        publisher->date = date;
    }
    uint8_t kind = placing->is_relayed ? RECORD_RELAYED : RECORD_ROWS;
    bool late = placing->late && !layout->keyed;
    if (UNLIKELY(!builder->block || builder->block->record.kind != kind))
        builder_open_block(builder, &layout->shape, date, late);
    assert(builder->block);
    stretch->rows = builder_row(builder, &layout->shape, date, late);
    builder->block->record.kind = kind;
}

/* The usual times, which need no place_row(): none, or 8 bytes each that stay within the date and
 * near now. Writes those of the stretch's first rows, and gives how many. */
static size_t pack_plain_times(const struct publisher *publisher, size_t stride, int64_t origin,
                               size_t most, struct stretch *stretch)
{
    const struct wire_column *times = &publisher->update.columns[COLUMN_TIME];
    uint8_t *rows = stretch->rows;
    if (!times->data) {
        int64_t time = stretch->time_min = stretch->time_max = stretch->first_time;
        for (size_t i = 0; i < most; i++)
            store_i64(rows + i * stride, time - origin);
        return most;
    }
    int64_t begin = publisher->day.begin, last = publisher->day.end - 1, base = 0;
    if (times->type == TYPE_TIMESPAN) {
        base = publisher->today.origin;
        begin = MAX(begin, publisher->now - NS_PER_DAY / 2);
        last = MIN(last, publisher->now + NS_PER_DAY / 2);
    } else if (times->type != TYPE_TIMESTAMP) {
        return 0;
    }
    const uint8_t *sent = times->data + stretch->first * sizeof(int64_t);
    int64_t least = INT64_MAX, latest = NULL_LONG;
    size_t count = 0;
    for (; count < most; count++) {
        int64_t time = load_i64(sent + count * sizeof time);
        if (UNLIKELY(time < begin - base || time > last - base))
            break;
        store_i64(rows + count * stride, time + base - origin);
        least = MIN(least, time + base);
        latest = MAX(latest, time + base);
    }
    stretch->time_min = least;
    stretch->time_max = latest;
    return count;
}

/* Writes the times of up to `most` rows, which says how many there are. */
static void pack_times(struct publisher *publisher, const struct layout *layout, int32_t given_date,
                       size_t most, struct stretch *stretch)
{
    bool is_stamped = layout->def->columns[COLUMN_TIME].type == TYPE_TIMESTAMP;
    int64_t origin = is_stamped ? 0 : publisher->day.origin, instant = stretch->first_time;
    int64_t least = INT64_MAX, latest = NULL_LONG;
    size_t count = 0, stride = layout->shape.stride;
    if (most > 1 && given_date == NULL_INT && !publisher->update.date.data &&
        (stretch->count = pack_plain_times(publisher, stride, origin, most, stretch)))
        return;
    do {
        bool is_null = instant == NULL_LONG;
        store_i64(stretch->rows + count * stride, is_null ? instant : instant - origin);
        least = is_null ? least : MIN(least, instant);
        latest = MAX(latest, instant);
        if (++count == most)
            break;
        instant = place_row(publisher, given_date, stretch->first + count);
    } while (LIKELY(publisher->day.date == publisher->date));
    stretch->count = count;
    stretch->time_min = least == INT64_MAX ? NULL_LONG : least;
    stretch->time_max = latest;
}

/* Gives the size of the last row, with its tail. */
static size_t pack_columns(struct publisher *publisher, const struct layout *layout,
                           const struct stretch *stretch)
{
    struct update *update = &publisher->update;
    size_t stride = layout->shape.stride, row_size = stride, offset = ROW_SYM_OFFSET;
    for (size_t c = COLUMN_SYM; c < update->def->column_count; c++) {
        const struct column_def *def = &update->def->columns[c];
        if (update->columns[c].data)
            update_pack_column(update, c, stretch->first, stretch->count, stretch->rows, offset,
                               stride, &row_size);
        else if (is_in_row(update, c))
            for (size_t i = 0; i < stretch->count; i++)
                store_i64(stretch->rows + i * stride + offset,
                          c == update->recv_column ? publisher->arrival : NULL_LONG);
        else
            continue;
        offset += cell_width(def);
    }
    return row_size;
}

static void number_rows(struct publisher *publisher, struct numbering *numbering,
                        const struct stretch *stretch)
{
    publisher_mark(publisher, numbering);
    if (numbering->held == numbering->recorded)
        numbering->first_time = stretch->first_time;
    numbering->held += stretch->count;
    if (stretch->time_min != NULL_LONG &&
        (numbering->time_min == NULL_LONG || stretch->time_min < numbering->time_min))
        numbering->time_min = stretch->time_min;
    numbering->time_max = MAX(numbering->time_max, stretch->time_max);
}

static bool is_wanted(const struct placing *placing, const uint8_t *row)
{
    size_t length;
    const char *symbol = placing->wants ? cell_symbol_text(row, row + ROW_SYM_OFFSET, &length) : 0;
    return !symbol || placing->wants(placing->context, symbol, length);
}

static bool lacks_revs(const struct update *update, const struct placing *placing)
{
    const struct wire_column *revs = &update->columns[update->rev_column];
    if (!revs->data || placing->keeps_recv_time)
        return !revs->data;
    for (size_t i = 0; abs(revs->type) == TYPE_LONG && i < revs->count; i++)
        if (load_i64(revs->data + i * sizeof(int64_t)) == NULL_LONG)
            return true;
    return abs(revs->type) != TYPE_LONG;
}

void publisher_add(struct publisher *publisher, struct placing *placing)
{
    struct update *update = &publisher->update;
    struct builder *builder = &publisher->builder;
    if (update->recv_column && !placing->keeps_recv_time)
        update->columns[update->recv_column].data = NULL;
    const struct layout *layout = lay_out(publisher);
    size_t stride = layout->shape.stride;
    assert(stride > ROW_SYM_OFFSET);
    enum count fate = COUNT_NO_ROW;
    bool needs_revs = UNLIKELY(update->rev_column) && lacks_revs(update, placing);

    for (struct stretch stretch = {0}; stretch.first < update->rows;
         stretch.first += stretch.count) {
        open_stretch(publisher, layout, placing, &stretch);
        size_t most = update->has_tails || placing->wants || placing->is_held
                          ? 1
                          : update->rows - stretch.first;
        if (most > 1) /* The block stays below 65,535 rows, as a row has 16 bytes or more. */
            most = MIN(MIN(most, BUILDER_FULL / stride + 1), placing->skipped ?: SIZE_MAX);
        pack_times(publisher, layout, placing->date, most, &stretch);
        size_t last_size = pack_columns(publisher, layout, &stretch);
        if (UNLIKELY(!is_wanted(placing, stretch.rows)))
            continue;
        if (UNLIKELY(placing->is_held) &&
            placing->is_held(placing->context, publisher->date, &layout->shape, stretch.rows)) {
            fate = fate == COUNT_NO_ROW ? COUNT_DUPLICATE : fate;
            continue;
        }
        if (UNLIKELY(placing->skipped)) {
            placing->skipped -= stretch.count;
            fate = COUNT_DUPLICATE;
            continue;
        }
        builder->end += (stretch.count - 1) * stride;
        builder->block->count += stretch.count - 1;
        builder_keep_row(builder, last_size);
        publisher->needs_revs |= needs_revs;
        fate = placing->is_relayed ? COUNT_RELAYED : COUNT_STORED;
        publisher->counts[COUNT_ROWS] += placing->is_relayed ? 0 : stretch.count;
        publisher->time_max = MAX(publisher->time_max, stretch.time_max);
        if (placing->numbering)
            number_rows(publisher, placing->numbering, &stretch);
    }
    publisher->counts[COUNT_PACKETS]++;
    publisher->counts[fate]++;
}
