/* ctl/tickctl/journal_pcap.c - tickctl journal pcap: a time range of raw packets, as a capture. */
#include <glib.h>

#include "base/clock.h"
#include "base/json_values.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/journal_trace.h"
#include "ctl/tickctl/report.h"
#include "dataplane/intake/lineage.h"
#include "dataplane/send/sender.h"
#include "store/formats/text_value.h"
#include "tp/live.h"

/* For a payload that came with no address. */
#define STAND_IN ((struct endpoint){0xefff0001, 30001})

/* The minute, second or fraction that a time is written to. 0 for a date alone. */
static int64_t unit_of(const char *text)
{
    const char *minutes = strchr(text, ':');
    if (!minutes || strlen(minutes) < 6 || minutes[3] != ':')
        return minutes ? NS_PER_MINUTE : 0;
    int64_t unit = NS_PER_SECOND;
    for (const char *at = minutes + 7; minutes[6] == '.' && g_ascii_isdigit(*at) && unit > 1; at++)
        unit /= 10;
    return unit;
}

static bool newest_date(const struct plant *plant, int32_t *date, struct error *err)
{
    struct live_source *source = live_source_new(plant->directory);
    struct live *live = live_acquire(source, err);
    if (live) {
        *date = ledger_date(live->ledger);
        live_release(source, live);
    }
    live_source_free(source);
    return live && (*date != NULL_INT || error_set(err, "%s has no rows", plant->directory));
}

static bool read_time(const struct plant *plant, const char *text, int32_t *date, int64_t *instant,
                      struct error *err)
{
    struct moment moment;
    const char *cause = !unit_of(text) ? "has no hour and minute; for a whole day use --date"
                                       : text_to_moment((struct text){text, text + strlen(text)},
                                                        &(struct text_style){0}, &moment);
    if (!cause && moment.kind >= MOMENT_DATED)
        cause = moment_to_instant(moment, instant);
    if (cause || moment.kind >= MOMENT_DATED)
        return !cause || error_set(err, "the time '%s' %s", text, cause);
    struct trading_day day;
    if (*date == NULL_INT && !newest_date(plant, date, err))
        return false;
    if (!calendar_day_of(plant->calendar, *date, &day) ||
        __builtin_add_overflow(day.origin, moment.ns, instant))
        return error_set(err, "the time '%s' is out of range", text);
    return true;
}

bool trace_range(const struct plant *plant, const struct trace_options *options,
                 struct time_range *range, struct error *err)
{
    int32_t date = options->date;
    struct trading_day day;
    *range = date != NULL_INT && calendar_day_of(plant->calendar, date, &day)
                 ? (struct time_range){day.begin, day.end}
                 : (struct time_range){INT64_MIN, INT64_MAX};
    if (options->at && !read_time(plant, options->at, &date, &range->begin, err))
        return false;
    if (options->at && __builtin_add_overflow(range->begin, unit_of(options->at), &range->end))
        range->end = INT64_MAX;
    return (!options->until || read_time(plant, options->until, &date, &range->end, err)) &&
           (range->begin < range->end || error_set(err, "--until has to be later than --at"));
}

struct extract {
    const char *path;
    struct time_range range;
    int feed; /* -1 for all. */
    struct lineage *lineage;
    struct sender *sender;
    uint64_t written, passed;
    uint8_t frame[PACKET_HEADERS + PACKET_MAX];
};

/* By its messages' times, which are those of the rows; by its arrival if it has none. */
static bool is_wanted(struct extract *extract, const struct packet_record *record)
{
    bool has_time = false;
    lineage_open(extract->lineage, record);
    for (struct kept_message message; lineage_next(extract->lineage, &message); has_time = true)
        if (range_has(extract->range, message.time))
            return true;
    return !has_time && range_has(extract->range, record->time);
}

/* A pcap file has one kind of link. */
static struct packet as_ethernet(struct extract *extract, struct packet packet)
{
    struct datagram datagram;
    if (packet.link == LINK_ETHERNET || packet_parse(&packet, &datagram) != NOT_FOREIGN)
        return packet;
    packet_write_headers(extract->frame, datagram.to.port ? datagram.to : STAND_IN, datagram.size);
    memcpy(extract->frame + PACKET_HEADERS, datagram.payload, datagram.size);
    return (struct packet){extract->frame, PACKET_HEADERS + datagram.size, LINK_ETHERNET,
                           packet.time};
}

static enum walk_step extract_frame(void *context, uint64_t position, const struct frame *frame,
                                    struct error *err)
{
    (void)position;
    struct extract *extract = context;
    FOR_EACH_RECORD (record, frame) {
        const struct packet_record *kept = (const struct packet_record *)record;
        if (record->kind != RECORD_PACKET ||
            (extract->feed >= 0 && record->subject != extract->feed))
            continue;
        if (!is_wanted(extract, kept)) {
            extract->passed++;
            continue;
        }
        struct packet packet = as_ethernet(extract, lineage_packet(kept));
        if ((!extract->sender &&
             !(extract->sender = sender_open(SEND_TO_PCAP, extract->path, err))) ||
            !sender_send(extract->sender, packet.bytes, packet.length,
                         MAX(packet.time, -UNIX_NS_AT_2000), err))
            return WALK_FAILED;
        extract->written++;
    }
    return WALK_ON;
}

bool journal_write_pcap(struct journal_view *view, const struct trace_options *options,
                        struct error *err)
{
    g_autofree struct extract *extract = g_new0(struct extract, 1);
    extract->path = options->out;
    extract->feed = options->feed ? plant_find_feed(view->plant, options->feed) : -1;
    if (options->feed && extract->feed < 0)
        return error_set(err, "there is no feed %s; 'tickctl status' lists them", options->feed);
    if (!trace_range(view->plant, options, &extract->range, err))
        return false;
    extract->lineage = lineage_new(view->plant);
    bool ok = journal_walk(
        view, (struct journal_walk){options->from, "read", extract_frame, extract}, err);
    ok &= sender_close(extract->sender, ok ? err : &(struct error){0});
    lineage_free(extract->lineage);
    if (!ok)
        return false;
    if (!extract->written && !extract->passed)
        return error_set(err,
                         "the journal has no raw packets%s%s; set 'raw: true' on the feed, or "
                         "load with --raw",
                         options->feed ? " of " : "", options->feed ?: "");
    if (!extract->written)
        return error_set(err, "none of the journal's %s raw packets is from %s to %s UTC",
                         show_count(extract->passed).text, show_instant(extract->range.begin).text,
                         show_instant(extract->range.end).text);
    if (options->json)
        command_print_json(json_pack("{so sI}", "file", json_of_text(options->out), "packets",
                                     (json_int_t)extract->written));
    else
        printf("%s: %s packets\n", show_text(options->out).text, show_count(extract->written).text);
    return true;
}
