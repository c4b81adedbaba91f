/* tp/derived/posts.c - a thread for each derived table, which begins again after any failure. */
#include <sys/prctl.h>

#include "base/log.h"
#include "tp/derived/keeper.h"
#include "tp/live.h"
#include "tp/reader.h"

#define TIMER_SLACK_NS (20 * NS_PER_US)
#define RETRY_MAX_NS (5 * NS_PER_SECOND)
#define SETTLE_PATIENCE_NS (10 * NS_PER_SECOND)
#define NAP_NS (2 * NS_PER_MS)
#define ROLL_WATCH_NS (20 * NS_PER_MS)

static struct post posts[DERIVED_MAX];
static size_t post_count;

const struct post *post_named(symbol_id name)
{
    for (const struct post *other = posts; other < posts + post_count; other++)
        if (symbol_of(other->options->name) == name)
            return other;
    return NULL;
}

size_t post_total(void)
{
    return post_count;
}

static void *keep_for_ever(void *context)
{
    struct post *post = context;
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
    struct session *session = session_new(&(struct session_options){.database = post->database});
    for (int64_t pause_ns = 0;; clock_sleep_ns(pause_ns)) {
        struct query_error error;
        struct error err;
        pause_ns = *post->board->problem ? MIN(2 * pause_ns + 50 * NS_PER_MS, RETRY_MAX_NS) : 0;
        if (!keeper_run(post, session, &error))
            continue;
        error_set(&err, "the derived table %s is not being kept up: %s", post->options->name,
                  error.text);
        if (strcmp(post->board->problem, err.text) != 0)
            log_warning("%s", err.text);
        g_strlcpy(post->board->problem, err.text, sizeof post->board->problem);
    }
    return NULL;
}

static int32_t date_after_grace(struct link *link)
{
    struct trading_day day;
    return !link_has_feed_clock(link) &&
                   calendar_day_at(link_plant(link)->calendar, clock_now() - ROLL_GRACE_NS, &day)
               ? day.date
               : link_date(link, 0);
}

/* A subscriber's .u.end waits for the notice. One is also given at the start, as the last engine
 * may have died in a roll. */
static void *watch_date(void *link)
{
    for (int32_t told = NULL_INT;; clock_sleep_ns(ROLL_WATCH_NS)) {
        struct notice_record notice = {{.detail = NOTICE_ROLLED}, .date = date_after_grace(link)};
        if (notice.date == told)
            continue;
        for (uint64_t ticket = derived_settle(SETTLE_ROLL); !derived_have_settled(ticket);)
            clock_sleep_ns(NAP_NS);
        if (link_notify(link, notice, &(struct error){0}))
            told = notice.date;
    }
    return NULL;
}

/* Each query of each table has a run of the feed, whose mark says where it has got to. */
static void find_run(struct post *post, const struct feed_ledger *feed, uint32_t *last_run)
{
    uint64_t session[] = {post->table, link_plant(post->link)->derived[post->table].edition};
    const struct run *run = NULL;
    for (uint32_t r = 0; r < feed->run_count; r++)
        if (memcmp(feed->runs[r].session, session, SESSION_SIZE) == 0)
            run = &feed->runs[r];
    numbering_begin(&post->numbering, run, session, last_run);
}

/* Journals where each new table begins, before the plant says that it is ready. One that is killed
 * before its first fill then still sees every date that has had a row since. */
static bool mark_beginnings(struct link *link, uint16_t feed, struct error *err)
{
    bool ok = true;
    for (struct post *post = posts; ok && post < posts + post_count; post++) {
        if (post->numbering.mark[MARK_RESUME])
            continue;
        struct publisher *publisher = publisher_new(link, feed, true);
        publisher_begin(publisher, NULL);
        post->numbering.mark[MARK_RESUME] = UNFILLED | link_ring(link)->header->reserved;
        post->numbering.mark[MARK_REACHED] = NULL_LONG;
        publisher_mark(publisher, &post->numbering);
        ok = publisher_commit(publisher, err);
        publisher_free(publisher);
    }
    return ok && link_settle(link, err);
}

bool derived_start(const struct derived_options *tables, size_t count, struct derived_board *boards,
                   struct link *link, struct live_source *source, struct error *err)
{
    if (!count)
        return true;
    const struct plant *plant = link_plant(link);
    struct live *live = link_settle(link, err) ? live_acquire(source, err) : NULL;
    if (!live)
        return false;
    post_count = count;
    uint16_t feed = plant_find_feed(plant, FEED_DERIVED);
    const struct feed_ledger *ledger = &live->ledger->feeds[feed];
    uint32_t last_run = ledger->run_count ? ledger->runs[ledger->run_count - 1].number : 0;
    for (size_t t = 0; t < count; t++) {
        posts[t] = (struct post){
            &tables[t], &boards[t], link,
            NULL,       feed,       .table = schema_find_table(plant->schema, tables[t].name)};
        find_run(&posts[t], ledger, &last_run);
    }
    live_release(source, live);
    struct database *database =
        mark_beginnings(link, feed, err) ? reader_open(link_plant(link)->directory, err) : NULL;
    for (size_t t = 0; database && t < count; t++) {
        posts[t].database = database;
        g_thread_unref(g_thread_new("derive", keep_for_ever, &posts[t]));
    }
    if (database)
        g_thread_unref(g_thread_new("roll", watch_date, link));
    return database;
}

uint64_t derived_settle(enum settling kind)
{
    static GMutex lock;
    static uint64_t ticket;
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    ticket++;
    for (struct post *post = posts; post < posts + post_count; post++) {
        post->asked_for[kind] = ticket;
        post->asked = ticket;
    }
    return ticket;
}

bool derived_have_settled(uint64_t ticket)
{
    bool have = true;
    for (size_t t = 0; t < post_count; t++)
        have &= post_has_settled(&posts[t], ticket);
    return have;
}

void derived_settle_now(void)
{
    uint64_t ticket = derived_settle(SETTLE_ALL_DATES);
    int64_t deadline_ns = clock_steady_ns() + SETTLE_PATIENCE_NS;
    while (!derived_have_settled(ticket) && clock_steady_ns() < deadline_ns)
        clock_sleep_ns(NAP_NS);
}
