#include "ctl/line_status.h"

#include <glib.h>

#include "base/json_values.h"

struct view {
    const struct running_plant *running;
    const struct feed_options *options;
    const struct feed_figures *figures;
    const struct line_figures *front; /* The line that has got furthest. */
    int64_t now;
};

static json_t *instant_text(int64_t instant)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc(instant / NS_PER_SECOND + UNIX_SECONDS_AT_2000);
    g_autofree char *seconds = time ? g_date_time_format(time, "%FT%T") : NULL;
    return instant > 0 && seconds ? json_sprintf("%s.%09lld", seconds, BIG(instant % NS_PER_SECOND))
                                  : json_null();
}

static const struct line_figures *front_line(const struct feed_figures *figures, size_t count)
{
    const struct line_figures *front = figures->lines;
    for (const struct line_figures *line = front; line < figures->lines + count; line++)
        if (line->numbering > front->numbering ||
            (line->numbering == front->numbering &&
             (line->next > front->next || (line->next == front->next && line->ended_at))))
            front = line;
    return front;
}

static bool has_ended(const struct view *view)
{
    return view->front->ended_at && view->front->ended_at == view->front->next;
}

static int64_t quiet_ns(const struct view *view, size_t l)
{
    return view->now - MAX(view->figures->lines[l].heard, view->figures->started);
}

/* A memif line has a sender only at times, and is owed nothing before its first packet. */
static bool is_silent(const struct view *view, size_t l)
{
    size_t port = view->options->lines[l].port;
    if (view->running->options->ports[port].driver == DRIVER_MEMIF &&
        !(view->running->board->capture.ports[port].link && view->front->heard))
        return false;
    return view->options->silence_ns && quiet_ns(view, l) > view->options->silence_ns &&
           !has_ended(view);
}

/* How long before the next line's copy this one's came. */
static int64_t lead_ns(const struct view *view, size_t l)
{
    int64_t least = INT64_MAX;
    for (size_t other = 0; other < view->options->line_count; other++)
        if (other != l && view->figures->lines[other].packets && !is_silent(view, other))
            least = MIN(least, view->figures->lines[other].lag_ns);
    return least == INT64_MAX ? 0 : MAX(least - view->figures->lines[l].lag_ns, 0);
}

static json_t *report_loss(struct line_loss loss)
{
    return json_pack("{sI sI so so}", "fromSeq", BIG(loss.from), "toSeq", BIG(loss.to), "time",
                     instant_text(loss.time), "endTime", instant_text(loss.end_time));
}

static json_t *report_line(const struct view *view, size_t l)
{
    const struct line_options *options = &view->options->lines[l];
    const struct line_figures *line = &view->figures->lines[l];
    uint64_t next = line->next, front = view->front->next;
    uint64_t reached = line->numbering == view->front->numbering ? MIN(next, front) : MIN(1, front);
    json_t *losses = json_array();
    for (size_t i = 0; i < MIN(line->loss_count, LINE_LOSSES_MAX); i++)
        json_array_append_new(losses, report_loss(line->losses[i]));
    if (is_silent(view, l) && reached < front)
        json_array_append_new(
            losses, report_loss((struct line_loss){reached, front - 1, .time = line->heard}));
    return json_pack(
        "{ss# ss so sb sI sI sI sI so so so sI sI so}", "name", &"ABCD"[l], 1, "port",
        options->port_name, "group",
        options->group.port ? json_string(endpoint_format(options->group).text) : json_null(),
        "silent", is_silent(view, l), "packets", BIG(line->packets), "first", BIG(line->first),
        "lost", BIG(line->lost), "behind", BIG(front - reached), "lastSeq",
        next ? json_integer(next - 1) : json_null(), "lastPacket", instant_text(line->heard),
        "ageNs", line->heard ? json_integer(MAX(view->now - line->heard, 0)) : json_null(), "lagNs",
        BIG(MAX(line->lag_ns, 0)), "leadNs", BIG(lead_ns(view, l)), "losses", losses);
}

static json_t *report_recovery(const struct view *view)
{
    const struct recovery_figures *figures = &view->figures->recovery;
    return json_pack("{ss sI sI sI sI sI}", "server",
                     endpoint_format(view->options->recovery.server).text, "requests",
                     BIG(figures->requests), "replies", BIG(figures->replies), "recovered",
                     BIG(figures->recovered), "pending", BIG(figures->pending), "abandoned",
                     BIG(figures->abandoned));
}

/* With no age in it, so that one silence is one alert. */
static json_t *tell_of_silence(const char *who, int64_t heard, const char *more)
{
    json_auto_t *since = instant_text(heard);
    return heard ? json_sprintf("%s has been silent since %s UTC%s", who, json_string_value(since),
                                more)
                 : json_sprintf("%s is silent: nothing has arrived%s", who, more);
}

void line_status_add(json_t *report, const struct running_plant *running, const struct plant *plant,
                     size_t number, json_t *problems, json_t *warnings)
{
    struct view view = {running, .figures = &running->board->capture.feeds[number],
                        .now = clock_now()};
    for (size_t f = 0; f < running->options->feed_count; f++)
        if (strcmp(running->options->feeds[f].name, plant->feeds[number].name) == 0)
            view.options = &running->options->feeds[f];
    if (!view.options || !view.options->line_count || !view.figures->started)
        return;
    size_t count = view.options->line_count, silent_count = 0;
    view.front = front_line(view.figures, count);
    json_t *lines = json_array();
    int64_t heard = 0;
    for (size_t l = 0; l < count; l++) {
        json_array_append_new(lines, report_line(&view, l));
        silent_count += is_silent(&view, l);
        heard = MAX(heard, view.figures->lines[l].heard);
    }
    bool silent = silent_count && view.now - heard > view.options->silence_ns;
    json_object_update_new(report, json_pack("{sb sb sI sI so}", "silent", silent, "ended",
                                             has_ended(&view), "held", BIG(view.figures->held),
                                             "resets", BIG(view.figures->resets), "lines", lines));
    if (view.options->recovery.server.port)
        json_object_set_new(report, "recovery", report_recovery(&view));

    g_autofree char *feed = g_strconcat("the feed ", view.options->name, NULL);
    if (silent)
        json_array_append_new(problems, tell_of_silence(feed, heard, ""));
    for (size_t l = 0; !silent && l < count; l++) {
        g_autofree char *line = g_strdup_printf("line %c of %s", (int)('A' + l), feed);
        if (is_silent(&view, l))
            json_array_append_new(warnings,
                                  tell_of_silence(line, view.figures->lines[l].heard,
                                                  "; 'tickctl gaps --lines' has the ranges"));
    }
}
