#include "tp/subscribe/sieve.h"

#include <stdarg.h>

#include "tp/subscribe/row_wire.h"

#define LINGER_MAX_NS (10 * NS_PER_SECOND)
#define ROWS_AHEAD 8              /* Whose interests are fetched early. */
#define POSITION_EVERY (16 * MIB) /* Even to one who got no rows. */

/* The rows of one message to come. */
struct stage {
    struct stage *next;
    struct row_block block; /* The first that they came from. */
    const uint8_t **rows;
    size_t count, capacity;
};

struct table_interests {
    GPtrArray *all; /* The taps that want every symbol, or NULL. */
    struct interests some;
};

struct sieve {
    struct link *link;
    const struct plant *plant;
    bool by_table;
    GPtrArray *taps;
    uint64_t from, to, frame;
    int64_t frame_time;
    uint64_t last_start; /* The furthest `from` of any table that a tap has wanted. */
    int32_t current;     /* Looked up at most once in a run; null until then. */
    struct trading_day settled_day;
    struct table_interests tables[SCHEMA_TABLES_MAX];
};

/* Taps */

void tap_copy(struct tap *to, const struct tap *from)
{
    *to = (struct tap){from->selection, from->date, .ended = from->ended,
                       .lingering = from->lingering};
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
        if (to->selection.tables[t].symbols)
            g_bytes_ref(to->selection.tables[t].symbols);
}

void tap_clear(struct tap *tap)
{
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
        g_clear_pointer(&tap->selection.tables[t].symbols, g_bytes_unref);
    for (struct stage *stage; (stage = tap->spare); g_free(stage)) {
        tap->spare = stage->next;
        g_free(stage->rows);
    }
    output_free(&tap->out);
}

bool tap_equals(const struct tap *a, const struct tap *b)
{
    if (a->date != b->date || a->ended != b->ended || a->selection.kind != b->selection.kind ||
        a->lingering.from != b->lingering.from || a->selection.since != b->selection.since ||
        memcmp(&a->selection.shard, &b->selection.shard, sizeof a->selection.shard) != 0)
        return false;
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        const struct wanted *x = &a->selection.tables[t], *y = &b->selection.tables[t];
        if (x->column_count != y->column_count || x->from != y->from ||
            (x->symbols && y->symbols ? !g_bytes_equal(x->symbols, y->symbols)
                                      : x->symbols != y->symbols))
            return false;
    }
    return true;
}

void tap_say(struct output *out, const char *function, const char *types, ...)
{
    size_t begun = row_wire_begin_message(out);
    row_wire_list_head(out, TYPE_ANY, 1 + strlen(types));
    row_wire_symbol_atom(out, function);
    va_list arguments;
    va_start(arguments, types);
    for (const char *letter = types; *letter; letter++) {
        if (*letter == 's') {
            row_wire_symbol_atom(out, va_arg(arguments, const char *));
        } else if (*letter == 'C') {
            const char *text = va_arg(arguments, const char *);
            row_wire_list_head(out, TYPE_CHAR, strlen(text));
            output_string(out, text);
        } else {
            enum type type = type_from_letter(*letter);
            output_char(out, -type);
            output_write(out, &(int64_t){va_arg(arguments, int64_t)}, type_width(type));
        }
    }
    va_end(arguments);
    row_wire_end_message(out, begun);
}

static bool is_by_position(const struct tap *tap)
{
    return tap->selection.kind == STREAM_POSITION || tap->selection.kind == STREAM_REPLICA;
}

static void send_stage(const struct sieve *sieve, struct tap *tap, const struct stage *stage)
{
    const struct row_block *block = &stage->block;
    struct column_set columns = {0};
    memcpy(columns.words, block->columns, block->word_count * sizeof *columns.words);
    struct wire_rows rows = {&sieve->plant->schema->tables[block->table],
                             tap->selection.tables[block->table].column_count,
                             &columns,
                             block->date,
                             stage->rows,
                             stage->count};
    tap->messages++;
    if (tap->selection.kind == STREAM_LOG)
        return row_wire_call(&tap->out, "upd", &rows, row_wire_log_form(rows.def));
    size_t begun = row_wire_begin_message(&tap->out);
    row_wire_call(&tap->out, tap->selection.kind == STREAM_REPLICA && block->late ? "late" : "upd",
                  &rows, is_by_position(tap) ? WIRE_AS_DATED_TABLE : WIRE_AS_TABLE);
    row_wire_end_message(&tap->out, begun);
}

static void send_stages(const struct sieve *sieve, struct tap *tap)
{
    for (struct stage *stage; (stage = tap->open); tap->spare = stage) {
        if (stage->count)
            send_stage(sieve, tap, stage);
        tap->open = stage->next;
        stage->next = tap->spare;
    }
    tap->block = 0;
}

static bool are_alike(const struct row_block *a, const struct row_block *b)
{
    return a->date == b->date && a->late == b->late && a->word_count == b->word_count &&
           memcmp(a->columns, b->columns, a->word_count * sizeof *a->columns) == 0;
}

/* Where the tap puts this block's rows, or NULL if it has no use for them. */
static struct stage *stage_for(const struct sieve *sieve, struct tap *tap,
                               const struct row_block *block)
{
    if ((!is_by_position(tap) && block->date != tap->date) ||
        sieve->frame < tap->selection.tables[block->table].from)
        return NULL;
    struct stage **end = &tap->open;
    while (*end && (*end)->block.table != block->table)
        end = &(*end)->next;
    if (*end && are_alike(&(*end)->block, block))
        return *end;
    if (*end || !sieve->by_table || tap->selection.kind != STREAM_PLAIN) {
        send_stages(sieve, tap);
        end = &tap->open;
    }
    struct stage *stage = tap->spare ?: g_new0(struct stage, 1);
    tap->spare = stage->next;
    *stage = (struct stage){NULL, *block, stage->rows, 0, stage->capacity};
    return *end = stage;
}

ALWAYS_INLINE void make_room(struct stage *stage, size_t more)
{
    if (UNLIKELY(stage->count + more > stage->capacity)) {
        stage->capacity = 2 * (stage->count + more);
        stage->rows = g_renew(const uint8_t *, stage->rows, stage->capacity);
    }
}

/* Interests */

struct sieve *sieve_new(struct link *link, bool by_table)
{
    struct sieve *sieve = g_new0(struct sieve, 1);
    sieve->link = link;
    sieve->by_table = by_table;
    sieve->taps = g_ptr_array_new();
    return sieve;
}

void sieve_free(struct sieve *sieve)
{
    if (!sieve)
        return;
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        interests_clear(&sieve->tables[t].some);
        g_clear_pointer(&sieve->tables[t].all, g_ptr_array_unref);
    }
    g_ptr_array_unref(sieve->taps);
    g_free(sieve);
}

void sieve_add(struct sieve *sieve, struct tap *tap)
{
    g_ptr_array_add(sieve->taps, tap);
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        const struct wanted *wanted = &tap->selection.tables[t];
        struct table_interests *interests = &sieve->tables[t];
        sieve->last_start = MAX(sieve->last_start, wanted->from);
        if (wanted->symbols)
            interests_add(&interests->some, wanted->symbols, tap);
        else if (wanted->column_count)
            g_ptr_array_add(interests->all = interests->all ?: g_ptr_array_new(), tap);
    }
}

void sieve_remove(struct sieve *sieve, struct tap *tap)
{
    g_ptr_array_remove_fast(sieve->taps, tap);
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        const struct wanted *wanted = &tap->selection.tables[t];
        if (wanted->symbols)
            interests_remove(&sieve->tables[t].some, wanted->symbols, tap);
        else if (wanted->column_count)
            g_ptr_array_remove_fast(sieve->tables[t].all, tap);
    }
}

/* Dates */

static void end_day(const struct sieve *sieve, struct tap *tap, int32_t date)
{
    send_stages(sieve, tap);
    tap_say(&tap->out, ".u.end", "d", (int64_t)date);
    tap->ended = date;
}

static bool awaits_derived(const struct sieve *sieve, const struct tap *tap, int32_t date)
{
    bool wants_any = false;
    for (size_t t = 0; t < sieve->plant->schema->table_count; t++)
        wants_any |= tap->selection.tables[t].column_count && sieve->plant->derived[t].is_kept;
    return wants_any && tap->selection.kind == STREAM_PLAIN && tap->lingering.rolled_to != date;
}

static void roll(const struct sieve *sieve, struct tap *tap, int32_t date)
{
    if (tap->selection.kind == STREAM_LOG || tap->lingering.from)
        return;
    bool ends = date > tap->date && tap->ended != tap->date;
    if (ends && awaits_derived(sieve, tap, date)) {
        tap->lingering =
            (struct lingering){sieve->from, date, NULL_INT, clock_steady_ns() + LINGER_MAX_NS};
        return;
    }
    if (ends)
        end_day(sieve, tap, tap->date);
    tap->date = date;
}

/* An engine that is down is not waited for for ever. */
static void stop_lingering(const struct sieve *sieve, struct tap *tap, bool is_all)
{
    struct lingering *lingering = &tap->lingering;
    if (!lingering->from || (lingering->rolled_to < lingering->next_date &&
                             !(is_all && clock_steady_ns() > lingering->deadline_ns)))
        return;
    end_day(sieve, tap, tap->date);
    tap->date = lingering->next_date;
    tap->go_back_to = lingering->from;
    *lingering = (struct lingering){.rolled_to = NULL_INT};
}

/* Whether the frame came before the date began, however long ago that is now. */
static bool is_early(const struct sieve *sieve, int32_t date)
{
    struct trading_day day;
    return !link_has_feed_clock(sieve->link) &&
           calendar_day_of(sieve->plant->calendar, date, &day) &&
           sieve->frame_time < day.begin - ROLL_GRACE_NS;
}

/* The first row of a new date ends the old one, once the clock has got there. The feeds' clock can
 * also go back, when they are first heard. Gives false if a later row of the date may yet do so. */
static bool meet_date(struct sieve *sieve, int32_t date)
{
    for (guint i = 0; i < sieve->taps->len; i++) {
        struct tap *tap = sieve->taps->pdata[i];
        if (date == tap->date)
            continue;
        if (date > tap->date && is_early(sieve, date))
            return false;
        if (sieve->current == NULL_INT)
            sieve->current = link_date(sieve->link, sieve->to);
        if (date <= sieve->current && (date > tap->date || tap->date > sieve->current))
            roll(sieve, tap, date);
    }
    return true;
}

/* By the wall clock a date also ends when no row comes. */
static void watch_wall_clock(struct sieve *sieve)
{
    int64_t settled = clock_now() - ROLL_GRACE_NS;
    struct trading_day *day = &sieve->settled_day;
    if (link_has_feed_clock(sieve->link) ||
        (settled >= day->end && !calendar_day_at(sieve->plant->calendar, settled, day)))
        return;
    for (guint i = 0; i < sieve->taps->len; i++)
        if (((struct tap *)sieve->taps->pdata[i])->date < day->date)
            roll(sieve, sieve->taps->pdata[i], day->date);
}

/* Rows */

/* The least `time` of this block that the tap wants. */
static int64_t least_time(const struct sieve *sieve, const struct tap *tap,
                          const struct row_block *block)
{
    const struct table_def *def = &sieve->plant->schema->tables[block->table];
    struct trading_day day;
    int64_t since = tap->selection.since;
    if (!calendar_day_of(sieve->plant->calendar, block->date, &day) || since <= day.begin)
        return NULL_LONG; /* The whole date, and so its rows that have no time. */
    return def->columns[COLUMN_TIME].type == TYPE_TIMESTAMP ? since : since - day.origin;
}

ALWAYS_INLINE void give_rows(const struct sieve *sieve, struct tap *tap, uint64_t serial,
                             const struct row_block *block, const uint8_t *row, size_t count)
{
    if (tap->block != serial) {
        tap->stage = stage_for(sieve, tap, block);
        tap->block = serial;
    }
    struct stage *stage = tap->stage;
    if (UNLIKELY(!stage))
        return;
    make_room(stage, count);
    int64_t least =
        UNLIKELY(tap->selection.since != NULL_LONG) ? least_time(sieve, tap, block) : NULL_LONG;
    size_t held = stage->count;
    struct shard_choice shard = tap->selection.shard;
    for (; count; count--, row += block->stride) {
        stage->rows[held] = row;
        held += load_i64(row + ROW_TIME_OFFSET) >= least &&
                (LIKELY(!shard.sharding) || shard_choice_has_row(shard, row));
    }
    stage->count = held;
}

static void take_block(const struct sieve *sieve, const struct row_block *block, uint64_t serial)
{
    const struct table_interests *interests = &sieve->tables[block->table];
    for (guint i = 0; interests->all && i < interests->all->len; i++)
        give_rows(sieve, interests->all->pdata[i], serial, block, block->rows, block->count);
    const struct interests *some = &interests->some;
    const uint8_t *row = block->rows;
    for (size_t left = some->slots ? block->count : 0; left; left--, row += block->stride) {
        const uint8_t *ahead = row + MIN(left - 1, ROWS_AHEAD) * block->stride;
        __builtin_prefetch(&some->slots[interests_home(some, load_u64(ahead + ROW_SYM_OFFSET))]);
        const struct interest *interest = interests_find_row(some, row);
        for (uint32_t i = 0; i < interest->count; i++)
            give_rows(sieve, interest_taps(interest)[i], serial, block, row, 1);
    }
}

/* A date may be closed or loaded long after one that a subscriber began in. */
static bool is_before_start(const struct sieve *sieve, const struct tap *tap, int32_t date)
{
    struct trading_day day;
    return calendar_day_of(sieve->plant->calendar, date, &day) && day.end <= tap->selection.since;
}

static void take_notice(struct sieve *sieve, const struct notice_record *notice)
{
    size_t table = notice->record.subject;
    if (notice->record.detail == NOTICE_DAY_END)
        meet_date(sieve, notice->date);
    for (guint i = 0; i < sieve->taps->len; i++) {
        struct tap *tap = sieve->taps->pdata[i];
        if (notice->record.detail == NOTICE_ROLLED)
            tap->lingering.rolled_to = notice->date;
        if (tap->lingering.from || is_before_start(sieve, tap, notice->date))
            continue;
        if (notice->record.detail == NOTICE_DAY_END) {
            /* A replica merges its late rows each time that the current date is closed. */
            bool is_news = notice->date != tap->ended ||
                           (tap->selection.kind == STREAM_REPLICA && notice->date >= tap->date);
            if (is_news && (is_by_position(tap) ||
                            (tap->selection.kind == STREAM_PLAIN && notice->date == tap->date)))
                end_day(sieve, tap, notice->date);
        } else if (notice->record.detail == NOTICE_LOADED && is_by_position(tap) &&
                   tap->selection.tables[table].column_count) {
            send_stages(sieve, tap);
            tap_say(&tap->out, ".u.loaded", "sdjj", sieve->plant->schema->tables[table].name,
                    (int64_t)notice->date, notice->rows, notice->id);
        }
    }
}

void sieve_run(struct sieve *sieve, const uint8_t *frames, size_t size, uint64_t from, uint64_t to,
               bool is_all)
{
    sieve->plant = link_plant(sieve->link);
    sieve->from = from;
    sieve->to = to;
    sieve->current = NULL_INT;
    int32_t date = NULL_INT;
    uint64_t serial = 0; /* Blocks share one while each tap would put them in the same place. */
    struct row_block last = {0};
    for (size_t at = 0; at < size; at += ((const struct frame *)(frames + at))->size) {
        serial += sieve->frame < sieve->last_start; /* A table may be wanted from this frame on. */
        sieve->frame = to - size + at;
        sieve->frame_time = ((const struct frame *)(frames + at))->time;
        FOR_EACH_RECORD (record, (const struct frame *)(frames + at)) {
            if (record->kind == RECORD_NOTICE) {
                take_notice(sieve, (const struct notice_record *)record);
                serial++;
            }
            if (record->kind != RECORD_ROWS && record->kind != RECORD_RELAYED)
                continue;
            struct row_block block = record_block(record);
            if (block.date != date) {
                date = meet_date(sieve, block.date) ? block.date : NULL_INT;
                serial++;
            }
            serial += !last.columns || block.table != last.table || !are_alike(&block, &last);
            last = block;
            take_block(sieve, &block, serial);
        }
    }
    if (is_all)
        watch_wall_clock(sieve);
    for (guint i = 0; i < sieve->taps->len; i++) {
        struct tap *tap = sieve->taps->pdata[i];
        send_stages(sieve, tap);
        stop_lingering(sieve, tap, is_all);
        if (is_by_position(tap) &&
            (output_held(&tap->out) || from / POSITION_EVERY != to / POSITION_EVERY))
            tap_say(&tap->out, ".u.pos", "j", to);
    }
}
