/* ctl/tickctl/replay.c - tickctl replay: capture files or a stored date, sent again. */
#include <glib.h>

#include "base/clock.h"
#include "base/log.h"
#include "ctl/kdb_feed.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/replay_day.h"
#include "ctl/tickctl/replay_ramp.h"
#include "ctl/tickctl/report.h"
#include "ctl/tickctl/sending.h"
#include "dataplane/load/capture_file.h"
#include "dataplane/load/capture_rows.h"
#include "dataplane/send/replayer.h"

struct arguments {
    struct outlet_flags outlet;
    double speedup, rate, last_rate, seconds;
    uint64_t laps;
    bool json, ramp;
    char **files;
    const char *db;
    int32_t date;
};

struct playback {
    const struct arguments *arguments;
    struct sender *sender;
    struct kdb_feed *feed; /* This and the next two in place of a sender. */
    struct schema *builtin;
    struct capture_rows *rows;
    struct pace pace;
    uint64_t packets;
    int64_t elapsed_ns, last_time; /* By the captures' own clock. */
    struct replayer replayer;
};

enum {
    KEY_SPEEDUP = 0x100,
    KEY_RATE,
    KEY_LOOP,
    KEY_JSON,
    KEY_DB,
    KEY_DATE,
    KEY_RAMP,
    KEY_UP_TO,
    KEY_SECONDS
};

static const struct argp_option options[] = {
    {"db", KEY_DB, "DIR", 0, "Send stored rows instead, in time order, as `native` packets", 0},
    {"date", KEY_DATE, "D", 0, "Only this date (default: each in turn)", 0},
    {"speedup", KEY_SPEEDUP, "N", 0, "Times the captured speed (default 1; 0: no pacing)", 0},
    {"rate", KEY_RATE, "N", 0, "Packets a second instead, evenly spaced", 0},
    {"loop", KEY_LOOP, "N", 0, "Send it all N times, with the sequence numbers running on", 0},
    {"json", KEY_JSON, NULL, 0, "Report as JSON", 0},
    {"ramp", KEY_RAMP, NULL, 0,
     "Go faster from --rate until a test plant loses packets, and report on it. --db then names "
     "that plant; with no destination, one is started.",
     1},
    {"up-to", KEY_UP_TO, "N", 0, "End the ramp at so many packets a second", 1},
    {"seconds", KEY_SECONDS, "N", 0, "The length of each step of the ramp (default 1)", 1},
    {0},
};

static void check_ramp(const struct arguments *arguments, struct argp_state *state)
{
    const struct outlet_flags *outlet = &arguments->outlet;
    if (!arguments->files || arguments->laps != 1 || arguments->date != NULL_INT)
        argp_error(state, "--ramp takes capture files, and loops over them by itself");
    if (outlet->target && (outlet->is_ipc || outlet->kind == SEND_TO_PCAP))
        argp_error(state, "--ramp sends packets to a plant, with --memif or --iface");
    if (outlet->target ? outlet->kind == SEND_TO_INTERFACE && !arguments->db
                       : arguments->db != NULL)
        argp_error(state,
                   "give both the test plant's --db and the --iface or --memif that leads to it");
    if (arguments->seconds > 3600 || arguments->rate > 1e9)
        argp_error(state, "a ramp takes --seconds up to 3600, and --rate up to 1000000000");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->outlet;
        break;
    case KEY_DB:
        arguments->db = text;
        break;
    case KEY_DATE:
        arguments->date = option_date(state, "--date", text);
        break;
    case KEY_SPEEDUP:
        arguments->speedup = option_number(state, "--speedup", text);
        break;
    case KEY_RATE:
        arguments->rate = option_number(state, "--rate", text);
        arguments->speedup = 0;
        break;
    case KEY_LOOP:
        arguments->laps = option_count(state, "--loop", text, 1, UINT32_MAX);
        break;
    case KEY_JSON:
        arguments->json = true;
        break;
    case KEY_RAMP:
        arguments->ramp = true;
        break;
    case KEY_UP_TO:
        arguments->last_rate = option_number(state, "--up-to", text);
        break;
    case KEY_SECONDS:
        arguments->seconds = option_number(state, "--seconds", text);
        break;
    case ARGP_KEY_ARGS:
        arguments->files = state->argv + state->next;
        break;
    case ARGP_KEY_END:
        if (arguments->ramp) {
            check_ramp(arguments, state);
            break;
        }
        if (arguments->last_rate || arguments->seconds)
            argp_error(state, "--up-to and --seconds go with --ramp");
        if (!arguments->files == !arguments->db || !arguments->outlet.target)
            argp_error(state, "give either files or --db, and --memif, --iface or --connect");
        if (arguments->files && arguments->date != NULL_INT)
            argp_error(state, "--date goes with --db");
        if (arguments->outlet.kind == SEND_TO_PCAP)
            arguments->speedup = arguments->rate = 0;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool send_packet(struct playback *playback, const struct packet *packet, struct error *err)
{
    const struct arguments *arguments = playback->arguments;
    struct packet frame = replayer_frame(&playback->replayer, packet);
    if (!frame.length)
        return true;
    if (playback->last_time != NULL_LONG)
        playback->elapsed_ns += MAX(packet->time - playback->last_time, 0);
    playback->last_time = MAX(playback->last_time, packet->time);
    double due = arguments->rate      ? playback->packets * 1e9 / arguments->rate
                 : arguments->speedup ? playback->elapsed_ns / arguments->speedup
                                      : 0;
    if (pace_is_early(&playback->pace, MIN(due, 1e18))) {
        if (!(playback->feed ? kdb_feed_flush(playback->feed, err)
                             : sender_flush(playback->sender, err)))
            return false;
        progress_show("%s packets", show_count(playback->packets).text);
        pace_wait(&playback->pace, MIN(due, 1e18));
    }
    if (++playback->packets % 16384 == 0)
        progress_show("%s packets", show_count(playback->packets).text);
    return playback->feed
               ? capture_rows_add(playback->rows, &frame, err)
               : sender_send(playback->sender, frame.bytes, frame.length, frame.time, err);
}

static bool publish_row(void *feed, const struct wire_rows *like, const uint8_t *row, size_t size,
                        struct error *err)
{
    return kdb_feed_add(feed, like, row, size, err);
}

/* Packets are decoded into a tickd's own tables, and for kdb+ into the built-in ones. */
static bool open_outlet(struct playback *playback, struct error *err)
{
    const struct outlet_flags *outlet = &playback->arguments->outlet;
    if (!outlet->is_ipc) {
        playback->sender = sender_open(outlet->kind, outlet->target, err);
    } else if ((playback->feed = kdb_feed_open(outlet->target, err))) {
        playback->builtin = schema_builtin();
        playback->rows = capture_rows_new(kdb_feed_schema(playback->feed) ?: playback->builtin,
                                          publish_row, playback->feed, err);
    }
    playback->pace = pace_begin();
    return playback->sender || playback->rows;
}

static bool close_outlet(struct playback *playback, bool ok, struct error *err)
{
    struct error later;
    ok = ok && (!playback->rows || capture_rows_end(playback->rows, err));
    if (playback->rows && capture_rows_rejected(playback->rows))
        log_warning("%s messages could not be decoded",
                    show_count(capture_rows_rejected(playback->rows)).text);
    if (ok && playback->feed)
        ok = kdb_feed_flush(playback->feed, err) &&
             (kdb_feed_messages(playback->feed) || error_set(err, "no packet made a row"));
    capture_rows_free(playback->rows);
    ok &= kdb_feed_close(playback->feed, ok ? err : &later);
    schema_free(playback->builtin);
    return sender_close(playback->sender, ok ? err : &later) && ok;
}

static bool play(struct playback *playback, const char *path, struct error *err)
{
    struct input *input = input_open(path, err);
    struct capture_file *file = input ? capture_file_open(input, err) : NULL;
    bool ok = file && (playback->sender || playback->rows || open_outlet(playback, err));
    struct error cut = {0};
    playback->last_time = NULL_LONG;
    for (struct packet packet; ok && !stop_requested() && capture_file_next(file, &packet, &cut);)
        ok = send_packet(playback, &packet, err);
    if (*cut.text && !playback->replayer.lap)
        log_warning("%s", cut.text);
    capture_file_close(file);
    input_close(input);
    return ok;
}

int command_replay(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &outlet_argp}, {0}};
    static const struct argp argp = {
        options, parse_option, "FILE...\n--db DIR [--date D]",
        "Send the packets of capture files again. They keep their addresses unless --to is given, "
        "so take care on a network that carries the real feed.\v"
        "Example:\n  tickctl replay tops.pcap.zst --memif feed.sock --speedup 100\n"
        "  tickctl replay tops.pcap.zst --ramp",
        .children = children};
    struct arguments arguments = {.speedup = 1, .laps = 1, .date = NULL_INT};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    stop_on_signals();
    if (arguments.ramp)
        return replay_ramp(&(struct ramp_options){arguments.files, arguments.outlet, arguments.db,
                                                  arguments.rate, arguments.last_rate,
                                                  arguments.seconds, arguments.json});

    struct error err;
    g_autofree struct playback *playback = g_new0(struct playback, 1);
    playback->arguments = &arguments;
    playback->replayer.to = arguments.outlet.to;
    struct day_replay day = {arguments.db,      arguments.date, arguments.outlet,
                             arguments.speedup, arguments.rate, arguments.laps};
    bool ok = !day.db || replay_days(&day, &playback->pace, &playback->packets, &err);
    for (uint64_t *lap = &playback->replayer.lap;
         ok && arguments.files && !stop_requested() && *lap < arguments.laps; ++*lap)
        for (char **path = arguments.files; ok && *path; path++)
            ok = play(playback, *path, &err);
    if (!close_outlet(playback, ok, &err))
        return command_fail(&err);
    progress_clear();
    double seconds = (double)(clock_steady_ns() - playback->pace.began_ns) / NS_PER_SECOND;
    if (arguments.json)
        command_print_json(
            json_pack("{sI sf}", "packets", (json_int_t)playback->packets, "seconds", seconds));
    else
        printf("%s packets in %.2f s\n", show_count(playback->packets).text, seconds);
    return EXIT_DONE;
}
