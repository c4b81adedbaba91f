#include "dataplane/send/line_sender.h"

#include <glib.h>

#include "base/clock.h"

#define LATENESS_NS (2 * NS_PER_MS) /* The most that a reordered or repeated packet is late. */
#define FILLING_NS NS_PER_MS        /* The longest that a faulty line waits for more messages. */
#define REPACK_MOST 12
#define SHARED_LOSS_MOST 8

struct line {
    struct endpoint to;
    int64_t delay_ns;
    struct envelope packet; /* In hand. */
    size_t most;            /* Messages in it. */
    int64_t begun;
    uint64_t offset;
    uint8_t frame[PACKET_HEADERS + PAYLOAD_MAX];
};

struct delayed {
    int64_t due;
    uint64_t order;
    size_t size;
    uint8_t frame[];
};

struct line_sender {
    struct sender *sender;
    struct line_sender_options options;
    bool is_faulty;
    GRand *random;
    GSequence *delayed;
    uint64_t seq, offset, packets, order;
    size_t withheld; /* How many more messages no line sends. */
    int64_t time;
    struct line lines[LINES_MAX];
};

#define FOR_EACH_LINE(line, sender)           \
    for (struct line *line = (sender)->lines; \
         line < (sender)->lines + (sender)->options.line_count; line++)

struct line_sender *line_sender_new(struct sender *sender,
                                    const struct line_sender_options *options)
{
    struct line_sender *lines = g_new0(struct line_sender, 1);
    lines->sender = sender;
    lines->options = *options;
    struct line_faults *faults = &lines->options.faults;
    faults->speedup = faults->speedup ? faults->speedup : 1;
    lines->is_faulty = options->line_count > 1 || faults->loss || faults->repeat ||
                       faults->reorder || faults->shared_loss || faults->repack;
    lines->random = g_rand_new_with_seed(faults->seed);
    lines->delayed = g_sequence_new(g_free);
    lines->seq = 1;
    FOR_EACH_LINE (line, lines) {
        size_t number = line - lines->lines;
        line->to = options->to[number];
        line->delay_ns = MIN(number * faults->skew_ns * faults->speedup, NS_PER_DAY);
        memcpy(line->packet.session, options->session, SESSION_SIZE);
    }
    return lines;
}

void line_sender_free(struct line_sender *lines)
{
    if (!lines)
        return;
    g_rand_free(lines->random);
    g_sequence_free(lines->delayed);
    g_free(lines);
}

static bool happens(struct line_sender *lines, double chance)
{
    return chance && g_rand_double(lines->random) < chance;
}

static int compare_delayed(const void *left, const void *right, void *unused)
{
    (void)unused;
    const struct delayed *a = left, *b = right;
    return a->due != b->due ? (a->due > b->due) - (a->due < b->due)
                            : (a->order > b->order) - (a->order < b->order);
}

/* `lateness` is a share of the most. */
static void delay(struct line_sender *lines, const struct line *line, size_t size, double lateness)
{
    struct delayed *packet = g_malloc(sizeof *packet + size);
    int64_t late_ns = MIN(lateness * LATENESS_NS * lines->options.faults.speedup, NS_PER_DAY);
    *packet = (struct delayed){lines->time + line->delay_ns + late_ns, lines->order++, size};
    memcpy(packet->frame, line->frame, size);
    g_sequence_insert_sorted(lines->delayed, packet, compare_delayed, NULL);
}

int64_t line_sender_due(const struct line_sender *lines)
{
    GSequenceIter *first = g_sequence_get_begin_iter(lines->delayed);
    return g_sequence_iter_is_end(first) ? INT64_MAX
                                         : ((struct delayed *)g_sequence_get(first))->due;
}

static bool send_due(struct line_sender *lines, struct error *err)
{
    while (line_sender_due(lines) <= lines->time) {
        GSequenceIter *first = g_sequence_get_begin_iter(lines->delayed);
        const struct delayed *packet = g_sequence_get(first);
        if (!sender_send(lines->sender, packet->frame, packet->size, packet->due, err))
            return false;
        lines->packets++;
        g_sequence_remove(first);
    }
    return true;
}

static bool send_packet(struct line_sender *lines, struct line *line, struct error *err)
{
    const struct transport *transport = lines->options.transport;
    const struct line_faults *faults = &lines->options.faults;
    size_t size = PACKET_HEADERS + transport->header_size + line->packet.size;
    line->packet.time = lines->time;
    transport->write_header(line->frame + PACKET_HEADERS, &line->packet, line->offset);
    packet_write_headers(line->frame, line->to, size - PACKET_HEADERS);
    line->packet.count = line->packet.size = 0;
    if (!lines->is_faulty) {
        lines->packets++;
        return sender_send(lines->sender, line->frame, size, lines->time, err);
    }
    if (line->packet.ends) {
        delay(lines, line, size, 1);
    } else if (!happens(lines, faults->loss)) {
        delay(lines, line, size,
              happens(lines, faults->reorder) ? g_rand_double(lines->random) : 0);
        if (happens(lines, faults->repeat))
            delay(lines, line, size, g_rand_double(lines->random));
    }
    return true;
}

static void begin_packet(struct line_sender *lines, struct line *line)
{
    line->packet.first_seq = lines->seq;
    line->offset = lines->offset;
    line->begun = lines->time;
    line->most = lines->options.faults.repack ? g_rand_int_range(lines->random, 1, REPACK_MOST + 1)
                                              : UINT16_MAX - 1;
}

static bool has_room(const struct line_sender *lines, const struct line *line, size_t size,
                     int64_t time)
{
    return lines->options.transport->header_size + line->packet.size + 2 + size <= PAYLOAD_USUAL &&
           line->packet.count < line->most && !lines->withheld &&
           (!lines->is_faulty || time - line->begun < FILLING_NS * lines->options.faults.speedup);
}

bool line_sender_add(struct line_sender *lines, const uint8_t *message, size_t size, int64_t time,
                     struct error *err)
{
    const struct transport *transport = lines->options.transport;
    assert(transport->header_size + 2 + size <= PAYLOAD_MAX);
    if (lines->options.resender)
        resender_add(lines->options.resender, message, size);
    if (!lines->withheld && happens(lines, lines->options.faults.shared_loss))
        lines->withheld = g_rand_int_range(lines->random, 1, SHARED_LOSS_MOST + 1);
    FOR_EACH_LINE (line, lines)
        if (line->packet.count && !has_room(lines, line, size, time) &&
            !send_packet(lines, line, err))
            return false;
    lines->time = time;
    FOR_EACH_LINE (line, lines) {
        if (lines->withheld)
            break;
        if (!line->packet.count++)
            begin_packet(lines, line);
        transport_put(transport,
                      line->frame + PACKET_HEADERS + transport->header_size + line->packet.size,
                      message, size);
        line->packet.size += 2 + size;
    }
    lines->withheld -= lines->withheld != 0;
    lines->seq++;
    lines->offset += 2 + size;
    return !lines->is_faulty || send_due(lines, err);
}

void line_sender_withhold(struct line_sender *lines, size_t count)
{
    lines->withheld = count;
}

bool line_sender_flush(struct line_sender *lines, int64_t time, struct error *err)
{
    FOR_EACH_LINE (line, lines)
        if (line->packet.count && !send_packet(lines, line, err))
            return false;
    lines->time = MAX(lines->time, time);
    return send_due(lines, err) && sender_flush(lines->sender, err);
}

bool line_sender_end(struct line_sender *lines, struct error *err)
{
    if (!line_sender_flush(lines, NULL_LONG, err))
        return false;
    FOR_EACH_LINE (line, lines) {
        begin_packet(lines, line);
        line->packet.ends = true;
        if (!send_packet(lines, line, err))
            return false;
    }
    return sender_flush(lines->sender, err);
}

uint64_t line_sender_packets(const struct line_sender *lines)
{
    return lines->packets;
}
