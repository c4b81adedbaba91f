#include "ctl/tickctl/replay_ramp.h"

#include <math.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "ctl/sibling.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/ramp_reading.h"
#include "ctl/tickctl/report.h"
#include "dataplane/load/capture_file.h"
#include "dataplane/send/replayer.h"

#define TAPE_MAX (256 * MIB)
#define FIRST_RATE 10000
#define NARROWINGS 3
#define WARM_UP_PACKETS 200
#define QUIET_NS \
    (2 * NS_PER_SECOND)   /* A plant that shows no progress for so long has all it will. */
#define CATCH_UP_MAX 1024 /* Packets: a sender that was held up must not burst. */
#define SHORTFALL 0.9

struct ramp {
    const struct ramp_options *options;
    const struct protocol *protocol; /* Of the first packet. */
    GByteArray *tape;                /* Frames, each after its length as a u32. */
    size_t at;
    struct replayer replayer;
    struct sender *sender;
    char *db, *scratch, *socket;
    pid_t plant;
    json_t *steps;
};

struct trial {
    double rate; /* As achieved. */
    const char *dropper;
    bool is_sender_limit;
    json_t *report;
};

/* Keeps a group's packets from the first that is surely a feed's. */
static void record_packet(struct ramp *ramp, GHashTable *groups, struct replayer *framer,
                          const struct packet *packet)
{
    struct datagram datagram;
    if (packet_parse(packet, &datagram) != NOT_FOREIGN || datagram.fault != COUNT_STORED)
        return;
    void *group = GSIZE_TO_POINTER((uint64_t)datagram.to.address << 16 | datagram.to.port);
    if (!g_hash_table_contains(groups, group)) {
        const struct protocol *protocol = protocol_recognise(datagram.payload, datagram.size);
        if (!protocol)
            return;
        ramp->protocol = ramp->protocol ?: protocol;
        g_hash_table_add(groups, group);
    }
    struct packet frame = replayer_frame(framer, packet);
    g_byte_array_append(ramp->tape, (const uint8_t *)&frame.length, sizeof frame.length);
    g_byte_array_append(ramp->tape, frame.bytes, frame.length);
}

static bool record_tape(struct ramp *ramp, struct error *err)
{
    g_autoptr(GHashTable) groups = g_hash_table_new(NULL, NULL);
    g_autofree struct replayer *framer = g_new0(struct replayer, 1);
    framer->to = ramp->options->outlet.to;
    for (char *const *path = ramp->options->files; *path; path++) {
        struct input *input = input_open(*path, err);
        struct capture_file *file = input ? capture_file_open(input, err) : NULL;
        struct error cut = {0};
        for (struct packet packet;
             file && ramp->tape->len < TAPE_MAX && capture_file_next(file, &packet, &cut);)
            record_packet(ramp, groups, framer, &packet);
        if (*cut.text)
            log_warning("%s", cut.text);
        capture_file_close(file);
        input_close(input);
        if (!file)
            return false;
    }
    return ramp->protocol ||
           error_set(err, "%s has no packet of a known protocol", ramp->options->files[0]);
}

static bool start_plant(struct ramp *ramp, struct error *err)
{
    struct statvfs shm; /* A container's is too small for the usual ring. */
    bool has_room = statvfs("/dev/shm", &shm) == 0 && shm.f_bavail * shm.f_frsize > GIB / 2;
    g_autofree char *settings = g_strdup_printf(
        "clock: feed\nlisten: []\nmemory: {hugepages: off%s}\n", has_room ? "" : ", ring: 16M");
    if (!(ramp->scratch = g_dir_make_tmp("tickd-ramp-XXXXXX", NULL)))
        return error_system(err, "cannot make a directory in %s", g_get_tmp_dir());
    g_autofree char *config = g_build_filename(ramp->scratch, "tickd.yaml", NULL);
    ramp->db = g_build_filename(ramp->scratch, "db", NULL);
    ramp->socket = g_build_filename(ramp->scratch, "feed.sock", NULL);
    return fs_replace(config, settings, strlen(settings), err) &&
           (ramp->plant =
                tickd_start((const char *[]){"-c", config, "--db", ramp->db, "--protocol",
                                             ramp->protocol->name, "--memif", ramp->socket, NULL},
                            err));
}

static bool reach_plant(struct ramp *ramp, struct error *err)
{
    const struct ramp_options *options = ramp->options;
    const struct outlet_flags *outlet = &options->outlet;
    if (outlet->target)
        ramp->db = options->db ? g_strdup(options->db) : plant_behind_socket(outlet->target, err);
    struct reading reading;
    if ((outlet->target ? !ramp->db : !start_plant(ramp, err)) ||
        !reading_take(ramp->db, &reading, err))
        return false;
    ramp->sender = outlet->target ? sender_open(outlet->kind, outlet->target, err)
                                  : sender_open(SEND_TO_MEMIF, ramp->socket, err);
    if (ramp->sender)
        sender_act_as_wire(ramp->sender);
    return ramp->sender != NULL;
}

static bool send_next(struct ramp *ramp, struct error *err)
{
    if (ramp->at == ramp->tape->len) {
        ramp->at = 0;
        ramp->replayer.lap++;
    }
    const uint8_t *item = ramp->tape->data + ramp->at;
    struct packet packet = {item + sizeof(uint32_t), load_u32(item), LINK_ETHERNET, 0};
    ramp->at += sizeof(uint32_t) + packet.length;
    packet = replayer_frame(&ramp->replayer, &packet);
    return sender_send(ramp->sender, packet.bytes, packet.length, 0, err);
}

/* Evenly, until the time is up. */
static bool send_for(struct ramp *ramp, double rate, int64_t length_ns, int64_t *sent,
                     struct error *err)
{
    struct pace pace = pace_begin();
    int64_t slots = 0; /* Those that were used, and those that passed while we were held up. */
    *sent = 0;
    for (int64_t elapsed = 0; elapsed < length_ns && !stop_requested();
         elapsed = clock_steady_ns() - pace.began_ns) {
        int64_t due = 1 + (int64_t)(elapsed * rate / NS_PER_SECOND);
        for (slots = MAX(slots, due - CATCH_UP_MAX); slots < due; slots++, ++*sent)
            if (!send_next(ramp, err))
                return false;
        if (!sender_flush(ramp->sender, err))
            return false;
        pace_wait(&pace, MIN(slots * NS_PER_SECOND / rate, length_ns));
    }
    return true;
}

/* Waits until the plant has worked through what it got, and says which stage was slow to. */
static bool settle(const struct ramp *ramp, int64_t packets, int64_t grace_ns, struct reading *now,
                   const char **laggard, struct error *err)
{
    int64_t began = clock_steady_ns(), moved = began, position = now->position;
    *laggard = NULL;
    while (now->packets < packets || now->shard_lag_bytes || now->durable < position) {
        struct reading last = *now;
        if (clock_steady_ns() - began > grace_ns && !*laggard)
            *laggard = now->durable < position ? "journal" : now->shard_lag_bytes ? "rdb" : NULL;
        if (clock_steady_ns() - moved > QUIET_NS || stop_requested())
            break;
        clock_sleep_ns(10 * NS_PER_MS);
        if (!reading_take(ramp->db, now, err))
            return false;
        if ((now->packets > last.packets && last.packets < packets) ||
            now->shard_lag_bytes < last.shard_lag_bytes ||
            (now->durable > last.durable && last.durable < position))
            moved = clock_steady_ns();
    }
    /* The reading that showed the last packet may have had its other figures from before it. */
    return reading_take(ramp->db, now, err);
}

/* A full ring stops the RX core, so its loss shows at the port. Only a real wire loses unseen. */
static const char *blame(const struct ramp *ramp, const struct reading *before,
                         const struct reading *at_end, const struct reading *after)
{
    const struct outlet_flags *outlet = &ramp->options->outlet;
    if (at_end->position - at_end->durable > at_end->ring_bytes / 4 * 3)
        return "journal";
    return after->missed > before->missed || !outlet->target || outlet->kind == SEND_TO_MEMIF
               ? "port"
               : "network";
}

static void print_step(const json_t *step)
{
    const json_t *lag = json_object_get(step, "lag");
    const char *dropper = json_string_value(json_object_get(step, "droppedBy"));
    const char *laggard = json_string_value(json_object_get(step, "behind"));
    printf("%12s %12s %11s %9s %9s  %s%s\n", report_count(step, "packetRate").text,
           report_count(step, "messageRate").text, report_count(step, "lost").text,
           report_duration(lag, "meanNs").text, report_duration(lag, "worstUnderNs").text,
           dropper ?: laggard ?: "", dropper ? " dropped" : laggard ? " fell behind" : "");
    fflush(stdout);
}

static bool try_rate(struct ramp *ramp, double rate, struct trial *trial, struct error *err)
{
    double seconds = ramp->options->seconds ?: 1;
    int64_t length_ns = seconds * NS_PER_SECOND, sent;
    struct reading before, at_end, after;
    const char *laggard;
    if (!reading_take(ramp->db, &before, err))
        return false;
    int64_t began = clock_steady_ns();
    if (!send_for(ramp, rate, length_ns, &sent, err))
        return false;
    seconds = (double)(clock_steady_ns() - began) / NS_PER_SECOND;
    if (!reading_take(ramp->db, &at_end, err))
        return false;
    after = at_end;
    if (!settle(ramp, before.packets + sent, length_ns / 4 + 100 * NS_PER_MS, &after, &laggard,
                err))
        return false;
    if (stop_requested())
        return error_set(err, "interrupted");
    json_int_t lost = MAX(before.packets + sent - after.packets, 0);
    *trial = (struct trial){sent / seconds, lost ? blame(ramp, &before, &at_end, &after) : NULL,
                            sent / seconds < rate * SHORTFALL, NULL};
    trial->report = json_pack("{sI sI sI sI sI so ss? ss?}", "askedRate", llround(rate),
                              "packetRate", llround(trial->rate), "messageRate",
                              llround((after.messages - before.messages) / seconds), "sent",
                              (json_int_t)sent, "lost", lost, "lag", reading_lag(&before, &after),
                              "droppedBy", trial->dropper, "behind", laggard);
    json_array_append_new(ramp->steps, trial->report);
    if (!ramp->options->json)
        print_step(trial->report);
    return true;
}

/* Packets that a plant throws away are cheap, and would flatter it. */
static bool warm_up(struct ramp *ramp, struct error *err)
{
    struct reading before, after;
    const char *laggard;
    bool ok = reading_take(ramp->db, &before, err);
    for (size_t p = 0; ok && p < WARM_UP_PACKETS; p++)
        ok = send_next(ramp, err);
    if (!ok || !sender_flush(ramp->sender, err) || !reading_take(ramp->db, &after, err) ||
        !settle(ramp, before.packets + WARM_UP_PACKETS, 0, &after, &laggard, err))
        return false;
    int64_t messages = after.messages - before.messages;
    if (after.feed_packets == before.feed_packets)
        return error_set(err, "no feed of %s took the packets; address them to its group with --to",
                         ramp->db);
    return !messages || after.duplicates - before.duplicates < messages ||
           error_set(err, "%s has this capture already; start the test plant on an empty directory",
                     ramp->db);
}

/* `failed` is the slowest trial that lost a packet, and `best` the fastest below it that did not.
 */
static bool climb(struct ramp *ramp, struct trial *best, struct trial *failed,
                  bool *is_sender_limit, struct error *err)
{
    const struct ramp_options *options = ramp->options;
    double most = options->last_rate ?: INFINITY,
           rate = MIN(options->first_rate ?: FIRST_RATE, most);
    double passed = 0, lossy = 0;
    if (!options->json)
        printf("%12s %12s %11s %9s %9s\n", "packets/s", "messages/s", "lost", "mean lag",
               "worst <");
    for (size_t narrowed = 0; narrowed <= NARROWINGS; narrowed += lossy > 0) {
        struct trial trial;
        if (!try_rate(ramp, rate, &trial, err))
            return false;
        if (trial.dropper || trial.rate > best->rate)
            *(trial.dropper ? failed : best) = trial;
        *(trial.dropper ? &lossy : &passed) = rate;
        /* One hiccup of the sender's is not its limit: that is when twice the rate gains little. */
        *is_sender_limit = !lossy && trial.is_sender_limit && trial.rate < rate * 0.6;
        if (*is_sender_limit || passed >= most)
            break;
        rate = lossy ? (passed + lossy) / 2 : MIN(2 * rate, most);
    }
    return true;
}

static void print_verdict(const struct trial *best, const struct trial *failed,
                          bool is_sender_limit)
{
    const json_t *lag = json_object_get(best->report, "lag");
    const char *laggard = json_string_value(json_object_get(best->report, "behind"));
    if (best->report)
        printf("\nHighest rate with no loss: %s packets/s, %s messages/s\n"
               "Lag there: mean %s, p95 under %s, worst under %s\n",
               report_count(best->report, "packetRate").text,
               report_count(best->report, "messageRate").text, report_duration(lag, "meanNs").text,
               report_duration(lag, "p95UnderNs").text, report_duration(lag, "worstUnderNs").text);
    else
        printf("\nEvery rate lost packets.\n");
    if (laggard)
        printf("The %s fell behind there, so that rate would not last.\n", laggard);
    if (failed->report)
        printf("First stage to drop: %s, at a pace of %s packets/s\n", failed->dropper,
               report_count(failed->report, "askedRate").text);
    else
        printf("First stage to drop: none, up to %s\n",
               is_sender_limit ? "the most that the sender can send" : "the last rate");
}

static bool clear_away(struct ramp *ramp, struct error *err)
{
    bool ok = sender_close(ramp->sender, err);
    ok &= !ramp->plant || sibling_stop(ramp->plant, "the test plant", err);
    ok &= !ramp->scratch || fs_remove(ramp->scratch, err);
    g_byte_array_unref(ramp->tape);
    g_free(ramp->db);
    g_free(ramp->scratch);
    g_free(ramp->socket);
    return ok;
}

int replay_ramp(const struct ramp_options *options)
{
    g_autofree struct ramp *ramp = g_new0(struct ramp, 1);
    json_auto_t *steps = ramp->steps = json_array();
    ramp->options = options;
    ramp->tape = g_byte_array_new();
    struct error err, later;
    struct trial best = {0}, failed = {0};
    bool is_sender_limit = false;
    bool ok = record_tape(ramp, &err) && reach_plant(ramp, &err) && warm_up(ramp, &err) &&
              climb(ramp, &best, &failed, &is_sender_limit, &err);
    if (ok && options->json)
        command_print_json(json_pack("{sO? ss? sb sO}", "highest", best.report, "firstToDrop",
                                     failed.dropper, "senderLimited", is_sender_limit, "steps",
                                     steps));
    else if (ok)
        print_verdict(&best, &failed, is_sender_limit);
    if (!clear_away(ramp, ok ? &err : &later) || !ok)
        return command_fail(&err);
    return best.report ? EXIT_DONE : EXIT_FAILED;
}
