/* tests/fuzz/feeds.c - packets through the arbiter, a decoder and its books, and capture files.
 *
 * An input is a byte of `enum mode`, then pieces: each a byte of `enum manner` and a payload. Every
 * message must be counted once, and the journal must give the same ledger and rows as the intake.
 */
#include "dataplane/feeds/mold.h"
#include "dataplane/feeds/native.h"
#include "dataplane/intake/intake.h"
#include "dataplane/intake/line_figures.h"
#include "dataplane/load/capture_file.h"
#include "dataplane/options.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/tapes.h"
#include "tp/journal/frame_check.h"
#include "tp/ledger/kept.h"

#define NOW (TEN_O_CLOCK - INT64_C(946684800) * NS_PER_SECOND)
#define TODAY 9690
#define BURST_MAX 16

enum mode { MODE_LOAD = 1, MODE_KNOWN_LINES = 2, MODE_RAW = 4 };

enum manner {
    MANNER_LINE = 1,
    MANNER_IN_TURN = 2, /* Renumbered, to follow the last. */
    MANNER_UNMENDED = 4,
    MANNER_TWICE = 8, /* On the other line too. */
    MANNER_COMMIT = 16,
    MANNER_PAUSE = 32,
    MANNER_RESTART = 64,   /* Capture restarts, or a load begins another file. */
    MANNER_IN_BURST = 128, /* It waits, to arrive together with the next. */
};

struct rig {
    const struct protocol *protocol;
    enum mode mode;
    const struct schema *_Atomic schema;
    struct region ledger, replayed;
    struct kept *kept;
    struct intake *intake;
    struct source *source;
    struct feed_figures figures;
    struct tally report;
    int64_t now;
    uint64_t next, messages, rows;
    struct arrival burst[BURST_MAX];
    size_t burst_count;
};

static struct ring_header ring_header;
static alignas(CACHE_LINE) uint8_t ring_bytes[FRAME_MAX];
static struct ring ring = {&ring_header, ring_bytes, .size = FRAME_MAX};

static void start(struct rig *rig)
{
    static const struct feed_options two_lines = {FEED_DEFAULTS, .line_count = 2,
                                                  .lines = {{.group = {1, 1}}, {.group = {1, 2}}}};
    bool is_load = rig->mode & MODE_LOAD;
    rig->intake = intake_new(&rig->schema, fuzz_plant->calendar, rig->ledger.base, &ring);
    rig->source = intake_source(rig->intake, 0, rig->protocol, is_load ? &rig->report : NULL);
    if (!is_load && rig->mode & MODE_KNOWN_LINES)
        source_set_lines(rig->source, &two_lines, &rig->figures, NULL);
    source_select(rig->source, NULL, rig->mode & MODE_RAW);
    intake_restore(rig->intake, rig->kept);
}

static void commit(struct rig *rig)
{
    ring_header.reserved = 0;
    require(intake_commit(rig->intake));
    for (uint64_t at = 0; at < ring_header.reserved; at += ring_frame(&ring, at)->size) {
        const struct frame *frame = ring_frame(&ring, at);
        require(frame_is_sound(frame, rig->schema));
        ledger_apply_frame(rig->replayed.base, frame);
        FOR_EACH_RECORD (record, frame)
            kept_apply(rig->kept, record);
        rig->rows += read_frame(frame);
    }
}

static void deliver(struct rig *rig)
{
    for (size_t done = 0; done < rig->burst_count;) {
        done += intake_add_all(rig->intake, rig->burst + done, rig->burst_count - done);
        if (!intake_has_room(rig->intake))
            commit(rig);
    }
    while (rig->burst_count)
        g_free((void *)rig->burst[--rig->burst_count].packet.bytes);
}

static void stop(struct rig *rig)
{
    deliver(rig);
    do
        commit(rig);
    while (intake_release(rig->intake, 0, HOLDERS_ALL));
    require(!intake_holders(rig->intake));
    intake_free(rig->intake);
}

/* Cuts the last message to fit, and gives how many there are. */
static size_t mend_messages(const struct protocol *protocol, uint8_t *at, const uint8_t *end)
{
    size_t count = 0, own = protocol == &cta_protocol ? 2 : 0;
    for (; end - at >= 2; count++) {
        size_t length = protocol->big_endian_lengths ? load_be16(at) : load_u16(at);
        length = MIN(length - own, (size_t)(end - at - 2));
        store_u16(at, protocol->big_endian_lengths ? __builtin_bswap16(length + own) : length);
        at += 2 + length;
    }
    return count;
}

static void mend(const struct protocol *protocol, uint8_t *payload, size_t size)
{
    size_t header = protocol == &iex_protocol ? 40 : 20;
    if (size <= header)
        return;
    size_t count = mend_messages(protocol, payload + header, payload + size);
    if (protocol == &iex_protocol) {
        store_u16(payload + 12, size - header);
        store_u16(payload + 14, count);
    } else if (protocol == &cta_protocol) {
        uint16_t sum = 0;
        store_be16(payload + 1, size);
        payload[9] = count;
        store_u16(payload + 18, 0);
        for (size_t i = 0; i < size; i++)
            sum += payload[i];
        store_be16(payload + 18, sum);
    } else {
        store_be16(payload + MOLD_COUNT, count);
    }
}

static bool splits(const struct protocol *protocol, const uint8_t *payload, size_t size,
                   struct envelope *envelope)
{
    return protocol->open(payload, size, envelope) == COUNT_STORED &&
           envelope->first_seq <= UINT64_C(1) << 62 &&
           envelope_adds_up(envelope, protocol->big_endian_lengths);
}

static void receive(struct rig *rig, const uint8_t *payload, size_t size, uint8_t line)
{
    struct envelope envelope;
    bool is_whole = splits(rig->protocol, payload, size, &envelope);
    rig->messages += is_whole ? envelope.count + envelope.idle_messages : 1;
    if (is_whole)
        rig->next = envelope.first_seq + (envelope.one_number ? 1 : envelope.count);
    payload = g_memdup2(payload, size);
    rig->burst[rig->burst_count++] =
        (struct arrival){{payload, size, LINK_NONE, rig->now += NS_PER_US},
                         {{1, 1 + line}, COUNT_STORED, payload, size, 0, false},
                         rig->source,
                         rig->mode & MODE_LOAD ? LINE_LOAD : line};
    if (rig->burst_count == BURST_MAX)
        deliver(rig);
}

static void take_piece(struct rig *rig, const uint8_t *piece, size_t size)
{
    enum manner manner = piece[0];
    g_autofree uint8_t *payload = g_memdup2(piece + 1, --size);
    struct envelope envelope;
    if (!(manner & MANNER_UNMENDED))
        mend(rig->protocol, payload, size);
    if (manner & MANNER_IN_TURN && splits(rig->protocol, payload, size, &envelope))
        rig->protocol->renumber(payload, rig->next);
    if (manner & MANNER_RESTART) {
        stop(rig);
        start(rig);
    }
    receive(rig, payload, size, manner & MANNER_LINE);
    if (manner & MANNER_TWICE)
        receive(rig, payload, size, !(manner & MANNER_LINE));
    if (!(manner & MANNER_IN_BURST))
        deliver(rig);
    if (manner & MANNER_PAUSE) {
        rig->now += NS_PER_SECOND;
        intake_release(rig->intake, NS_PER_SECOND, 0);
    }
    if (manner & MANNER_COMMIT || !intake_has_room(rig->intake))
        commit(rig);
}

static void check_ledger(const struct rig *rig)
{
    const struct feed_ledger *feed = ((struct ledger *)rig->ledger.base)->feeds;
    require(tally_received(&feed->total) == rig->messages);
    require(feed->total.counts[COUNT_ROWS] == rig->rows);
    for (size_t r = 0; r < feed->range_count; r++) {
        const struct range *range = ledger_range_at(feed, r),
                           *before = ledger_beside(feed, range, -1);
        require(range->from == (before ? before->to + 1 : 1) && range->from <= range->to);
    }
    json_auto_t *live = ledger_save(rig->ledger.base), *replayed = ledger_save(rig->replayed.base);
    require(json_equal(live, replayed));
}

static void run_feed(const struct protocol *protocol, const uint8_t *data, size_t size)
{
    struct error err;
    struct rig rig = {protocol, data[0], fuzz_plant->schema, .now = NOW, .next = 1};
    require(ledger_create(&rig.ledger, &err) && ledger_create(&rig.replayed, &err));
    rig.kept = kept_read(fuzz_plant->directory, &(struct manifest){0}, &err);
    start(&rig);
    struct pieces pieces = {data + 1, data + size};
    for (GBytes *piece; (piece = pieces_next(&pieces)); g_bytes_unref(piece))
        if (g_bytes_get_size(piece) > 1)
            take_piece(&rig, g_bytes_get_data(piece, NULL), g_bytes_get_size(piece));
    stop(&rig);
    check_ledger(&rig);
    kept_free(rig.kept);
    region_close(&rig.ledger);
    region_close(&rig.replayed);
}

static void for_each_packet(const char *path, void (*take)(const struct datagram *datagram))
{
    struct error err;
    struct input *input = input_open(path, &err);
    struct capture_file *file = input && is_capture(input) ? capture_file_open(input, &err) : NULL;
    struct packet packet;
    struct datagram datagram;
    int32_t date;
    bool ok = file && capture_file_date(file, TODAY, &date, &err);
    for (int left = 5000; ok && left && capture_file_next(file, &packet, &err); left--)
        if (packet_parse(&packet, &datagram) == NOT_FOREIGN && datagram.fault == COUNT_STORED)
            take(&datagram);
    if (file)
        capture_file_close(file);
    if (input)
        input_close(input);
}

/* Seeds */

static struct {
    const struct protocol *protocol;
    GByteArray *input;
    size_t packets;
    uint8_t seen[1 << 16]; /* By a hash of a message's type and size. */
} sowing;

static void end_seed(void)
{
    for (uint8_t mode = 0; sowing.packets && mode <= MODE_KNOWN_LINES; mode++) {
        sowing.input->data[0] = mode;
        seed_add(sowing.input->data, sowing.input->len);
    }
    g_byte_array_set_size(sowing.input, 1);
    sowing.packets = 0;
}

static void sow_packet(const uint8_t *payload, size_t size, uint8_t manner)
{
    g_byte_array_append(sowing.input, &manner, 1);
    piece_add(sowing.input, payload, size);
    if (++sowing.packets == 8 || sowing.input->len > 2 * KIB)
        end_seed();
}

static void sow_if_new(const struct datagram *datagram)
{
    const struct protocol *protocol = sowing.protocol;
    struct envelope envelope;
    if (protocol_recognise(datagram->payload, datagram->size) != protocol ||
        !splits(protocol, datagram->payload, datagram->size, &envelope))
        return;
    bool is_new = false;
    for (size_t at = 0, size; at < envelope.size; at += 2 + size) {
        size = envelope_body_size(&envelope, envelope.messages + at, protocol->big_endian_lengths);
        const uint8_t *type = envelope.messages + at + 2 + protocol->type_offset;
        uint8_t *seen = &sowing.seen[(uint16_t)crc32c(size, type, MAX(protocol->type_size, 1))];
        is_new |= *seen < 2;
        *seen += *seen < 2;
    }
    if (is_new)
        sow_packet(datagram->payload, datagram->size, MANNER_IN_TURN);
}

static void sow_capture(const char *path)
{
    for_each_packet(path, sow_if_new);
}

static struct bytes iex_sample(uint64_t seq)
{
    struct bytes messages[] = {tops_quote(TEN_O_CLOCK + seq, "AAPL", 1000000, 5),
                               tops_trade(TEN_O_CLOCK + seq, "IBM", 1000000, 5, 0)};
    return iex_packet(1, 2 * seq - 1, messages, 2);
}

static struct bytes itch_sample(uint64_t seq)
{
    struct bytes messages[] = {
        wire_fields("1'A 2:1 2:0 6:%d 8:%d 1'B 4:100 8'AAPL 4:%d", 1000 + (int)seq, (int)seq,
                    1000000 + (int)seq),
        wire_fields("1'E 2:1 2:0 6:%d 8:%d 4:60 8:7", 1000 + (int)seq, (int)(seq + 1) / 2)};
    return mold_packet("S", 2 * seq - 1, messages, 2);
}

static struct bytes cta_sample(uint64_t seq)
{
    struct bytes quote =
        cta_message("QQ", 'N', 1, wire_fields("5'IBM 2:100 2:1 2:101 2:1 1'N 1'_"));
    return cta_block('Q', seq, seq, &quote, 1);
}

static struct bytes utp_sample(uint64_t seq)
{
    struct bytes quote =
        utp_message("QE", "Q_", seq, wire_fields("5'AAPL 2:100 2:1 2:101 2:1 1'R 3'_ 1'0 1'_ 1'_"));
    return mold_packet("S", seq, &quote, 1);
}

/* A row of each table in turn, with its first columns filled in and the rest zero. */
static struct bytes native_sample(uint64_t seq)
{
    const struct schema *schema = fuzz_plant->schema;
    const struct table_def *table = &schema->tables[seq % schema->table_count];
    struct bytes row = {0}, message = {0};
    uint32_t count = 2, signature = 0;
    put_little(&row, table->columns[COLUMN_TIME].type == TYPE_TIMESTAMP ? NOW : 1000 + seq, 8);
    put_bytes(&row, "\3IBM", 4);
    for (; count < table->column_count && native_sends(&table->columns[count]); count++) {
        const struct column_def *column = &table->columns[count];
        row.size += column->is_list ? 3 : column->type == TYPE_SYMBOL ? 1 : cell_width(column);
    }
    require(native_signature(table, count, &signature));
    struct native_head head = {NATIVE_VERSION, strlen(table->name), count, signature, TODAY};
    put_bytes(&message, &head, sizeof head);
    put_bytes(&message, table->name, head.name_length);
    put_bytes(&message, row.data, row.size);
    return mold_packet("S", seq, &message, 1);
}

static void sow_feed(const struct protocol *protocol, struct bytes (*sample)(uint64_t seq))
{
    static const uint8_t numbers[] = {1, 2, 4, 3, 3, 7, 8, 5, 9, 10, 8, 9, 6, 11, 1, 2};
    memset(&sowing, 0, sizeof sowing);
    sowing.protocol = protocol;
    sowing.input = g_byte_array_set_size(g_byte_array_new(), 1);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct bytes packet = sample(numbers[i]);
        sow_packet(packet.data, packet.size, i % 3 ? i % 2 : MANNER_PAUSE | MANNER_TWICE);
    }
    for (uint64_t seq = 1; seq <= 8; seq++) {
        struct bytes packet = sample(seq);
        sow_packet(packet.data, packet.size, MANNER_IN_BURST);
    }
    for_each_file(REFERENCE "feeds/{iex,cta,utp,nasdaq}*/*.{pcap,pcapng,itch,bin}*", sow_capture);
    end_seed();
    g_byte_array_unref(sowing.input);
}

#define FEED_TARGET(NAME)                                    \
    static void run_##NAME(const uint8_t *data, size_t size) \
    {                                                        \
        run_feed(&NAME##_protocol, data, size);              \
    }                                                        \
    static void sow_##NAME(void)                             \
    {                                                        \
        sow_feed(&NAME##_protocol, NAME##_sample);           \
    }                                                        \
    const struct fuzz_target fuzz_##NAME = {#NAME, run_##NAME, sow_##NAME};
FEED_TARGET(iex)
FEED_TARGET(itch)
FEED_TARGET(cta)
FEED_TARGET(utp)
FEED_TARGET(native)

/* Capture files */

static void recognise(const struct datagram *datagram)
{
    g_autofree uint8_t *payload = g_memdup2(datagram->payload, datagram->size);
    if (payload)
        protocol_recognise(payload, datagram->size);
    if (datagram->unchecked)
        datagram_checksum_is_right(datagram);
}

static void run_capture(const uint8_t *data, size_t size)
{
    for_each_packet(fuzz_file("capture", data, size), recognise);
}

static void sow_captures(void)
{
    const char *path = fuzz_file("capture", "", 0);
    struct pcap_writer pcap = pcap_begin(path, (struct pcap_style){0});
    pcap_add(&pcap, iex_sample(1));
    pcap_add(&pcap, cta_sample(1));
    pcap_end(&pcap);
    seed_file(path);
    struct bytes itch = itch_sample(1);
    seed_add(itch.data + MOLD_HEADER, itch.size - MOLD_HEADER);
    for_each_file(REFERENCE "feeds/{iex-tops,nasdaq*}/*.{pcap,pcapng,itch,bin}", seed_file);
}

const struct fuzz_target fuzz_capture = {"capture", run_capture, sow_captures};
