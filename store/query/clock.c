/* store/query/clock.c - .z.p and its kin. Local time is the plant's, or else this host's. */
#include "base/clock.h"
#include "store/query/casts.h"
#include "store/query/run.h"

static const struct calendar *plant_calendar(void)
{
    struct snapshot *snapshot = current_snapshot();
    return snapshot ? snapshot->calendar : NULL;
}

static int64_t local_offset(const struct calendar *calendar, int64_t instant)
{
    if (calendar)
        return calendar_offset_ns(calendar, instant);
    struct tm local;
    time_t seconds = instant / NS_PER_SECOND + UNIX_SECONDS_AT_2000;
    return localtime_r(&seconds, &local) ? local.tm_gmtoff * NS_PER_SECOND : 0;
}

/* Clocks change at most once in an hour, so an hour whose ends agree has one offset. */
struct hour {
    int64_t begin, offset;
    bool is_even;
};

static int64_t offset_within(struct hour *hour, const struct calendar *calendar, int64_t instant)
{
    if (instant < hour->begin || instant - NS_PER_HOUR >= hour->begin) {
        *hour = (struct hour){instant, local_offset(calendar, instant), false};
        return hour->offset;
    }
    if (!hour->is_even && local_offset(calendar, hour->begin + NS_PER_HOUR) != hour->offset)
        return local_offset(calendar, instant);
    hour->is_even = true;
    return hour->offset;
}

static int64_t plant_now(void)
{
    struct database *database = evaluation.run->session->options.database;
    int64_t time = database && database->feed_time ? database->feed_time(database) : NULL_LONG;
    return time == NULL_LONG ? clock_now() : time;
}

static struct value *call_now(const struct builtin *self, struct value **unused, size_t count)
{
    (void)unused, (void)count;
    char letter = self->name[3];
    int64_t now = plant_now();
    if (g_ascii_isupper(letter))
        now += local_offset(plant_calendar(), now);
    return cast_to(type_from_letter(g_ascii_tolower(letter)), atom_integer(TYPE_TIMESTAMP, now));
}

/* `code` is 1 from UTC to local time, and -1 back. */
static struct value *call_shift(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    enum type type = item_type(arguments[0]);
    if (type != TYPE_TIMESTAMP && type != TYPE_DATETIME)
        raise_error("type", "%s needs timestamps, not a %s", self->name, value_kind(arguments[0]));
    const struct calendar *calendar = plant_calendar();
    struct value *x = cast_to(TYPE_TIMESTAMP, arguments[0]);
    struct value *shifted = is_atom(x) ? atom_null(TYPE_TIMESTAMP) : vector_new(x->type, x->count);
    struct hour hours[2] = {{.begin = INT64_MAX}, {.begin = INT64_MAX}};
    for (int64_t i = 0; i < x->count; i++) {
        int64_t t = shifted->longs[i] = x->longs[i];
        if (i % 1024 == 0)
            statement_check();
        if (t < INT64_MIN + 2 * NS_PER_DAY || t > INT64_MAX - 2 * NS_PER_DAY)
            continue;
        int64_t offset = offset_within(&hours[0], calendar, t);
        shifted->longs[i] +=
            self->code > 0 ? offset : -offset_within(&hours[1], calendar, t - offset);
    }
    return cast_to(type, shifted);
}

#define NOW(NAME)                                           \
    {                                                       \
        NAME, .call = call_now, .rank = 1, .flags = NILADIC \
    }

BUILTINS(clock_builtins) = {
    NOW(".z.p"),
    NOW(".z.P"),
    NOW(".z.n"),
    NOW(".z.N"),
    NOW(".z.d"),
    NOW(".z.D"),
    NOW(".z.t"),
    NOW(".z.T"),
    NOW(".z.z"),
    NOW(".z.Z"),
    {"gtime", .call = call_shift, .rank = 1, .flags = ATOMIC, .code = -1},
    {"ltime", .call = call_shift, .rank = 1, .flags = ATOMIC, .code = 1},
    {0},
};
