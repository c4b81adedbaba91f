/* The intake's shortcuts change nothing: messages give the same rows and counts one at a time, in
 * bursts of small packets on two lines, and in full packets. */
#include "dataplane/intake/intake.h"
#include "store/builtin_tables.h"
#include "tests/support/packets.h"

#define MESSAGES 600
#define RING_BYTES (8 * MIB)
#define ARRIVED (TEN_O_CLOCK - UNIX_NS_AT_2000)

static struct bytes tops_message(GRand *random, int64_t time, const char *symbol, uint32_t size)
{
    struct bytes message = g_rand_int_range(random, 0, 8) ? tops_quote(time, symbol, 123400, size)
                                                          : tops_trade(time, symbol, 5, size, 0);
    if (g_rand_int_range(random, 0, 20) == 0)
        message.data[0] = 'I';
    return message;
}

static struct bytes itch_message(GRand *random, int64_t time, const char *symbol, uint32_t size)
{
    struct bytes message = {0};
    char type = "AAADDEXI"[g_rand_int_range(random, 0, 8)];
    put_big(&message, type, 1);
    put_big(&message, 1, 2);
    put_big(&message, time - TEN_O_CLOCK + 10 * NS_PER_HOUR, 8);
    put_big(&message, g_rand_int_range(random, 1, 40), 8);
    if (type == 'A')
        put_big(&message, "BS"[g_rand_boolean(random)], 1);
    put_big(&message, size, 4);
    put_bytes(&message, text_of("%-8s", symbol), 8);
    put_big(&message, g_rand_int_range(random, 100, 110) * 100, 4);
    put_bytes(&message, "IMBALANCE FIELDS", type == 'I' ? 16 : 0);
    return message;
}

/* Some are refused before they are decoded, some after, and the last few are of the next date. */
static struct bytes *make_messages(const struct protocol *protocol, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct bytes *messages = g_new(struct bytes, MESSAGES);
    for (int m = 0; m < MESSAGES; m++) {
        int luck = g_rand_int_range(random, 0, 60);
        int64_t time = TEN_O_CLOCK + m * NS_PER_MS + (m > MESSAGES - 40) * 15 * NS_PER_HOUR;
        messages[m] = (protocol == &iex_protocol ? tops_message : itch_message)(
            random, time, luck == 1 ? "\tAB" : "AAPL", luck == 2 ? 1U << 31 : 1U + m);
        messages[m].size -= luck == 3;
    }
    return messages;
}

struct result {
    struct tally tally;
    uint32_t rows_checksum;
    uint64_t held;
};

static uint32_t checksum_of_rows(const struct ring *ring)
{
    uint32_t checksum = 0;
    for (uint64_t at = JOURNAL_START; at < ring->header->reserved; at += ring_frame(ring, at)->size)
        FOR_EACH_RECORD (record, ring_frame(ring, at)) {
            struct row_block block =
                record->kind == RECORD_ROWS ? record_block(record) : (struct row_block){0};
            checksum = crc32c(checksum, block.rows, (size_t)block.count * block.stride);
        }
    return checksum;
}

/* Line B follows A by `lag` packets. */
static struct result take(const struct protocol *protocol, const struct bytes *messages,
                          size_t per_packet, size_t per_burst, size_t lag)
{
    const struct schema *_Atomic schema = schema_of_builtins(BUILTINS_DEFAULT);
    struct calendar *calendar;
    struct region ledger, memory;
    assert_ok((calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, err)) &&
              ledger_create(&ledger, err) && region_create_private(&memory, RING_BYTES, err));
    struct ring_header header = {.reserved = JOURNAL_START, .durable = JOURNAL_START};
    struct ring ring = {&header, memory.base, .size = RING_BYTES};
    struct intake *intake = intake_new(&schema, calendar, ledger.base, &ring);
    struct source *source = intake_source(intake, 0, protocol, NULL);

    size_t packets = MESSAGES / per_packet, count = 0;
    g_autofree struct arrival *arrivals = g_new(struct arrival, 2 * packets);
    for (size_t turn = 0; turn < 2 * (packets + lag); turn++) {
        size_t line = turn % 2, p = turn / 2 - line * lag, first = p * per_packet;
        if (p >= packets)
            continue;
        struct bytes payload =
            protocol == &iex_protocol
                ? iex_packet(1, first + 1, messages + first, per_packet)
                : mold_packet("SESSION001", first + 1, messages + first, per_packet);
        struct bytes frame = udp_frame(&payload, 1);
        struct arrival *arrival = &arrivals[count++];
        *arrival = (struct arrival){
            {g_memdup2(frame.data, frame.size), frame.size, LINK_ETHERNET, ARRIVED},
            .source = source,
            .line = line};
        assert_int_equal(packet_parse(&arrival->packet, &arrival->datagram), NOT_FOREIGN);
    }
    for (size_t done = 0; done < count;) {
        done += intake_add_all(intake, arrivals + done, MIN(per_burst, count - done));
        assert_true(intake_commit(intake));
    }
    assert_int_equal(intake_holders(intake), 0);

    const struct feed_ledger *feed = ((const struct ledger *)ledger.base)->feeds;
    struct result result = {feed->total, checksum_of_rows(&ring), 0};
    for (size_t r = 0; r < feed->range_count; r++) {
        const struct range *range = ledger_range_at(feed, r);
        result.held += range->state == RANGE_HELD ? range->to - range->from + 1 : 0;
    }
    assert_int_equal(result.tally.counts[COUNT_PACKETS], count);
    assert_int_equal(tally_received(&result.tally), 2 * MESSAGES);
    while (count)
        g_free((void *)arrivals[--count].packet.bytes);
    intake_free(intake);
    region_close(&memory);
    region_close(&ledger);
    calendar_free(calendar);
    schema_free((struct schema *)schema);
    return result;
}

static void assert_same(struct result plain, struct result quick)
{
    for (size_t c = 0; c < COUNT_KINDS; c++)
        if (c != COUNT_PACKETS && plain.tally.counts[c] != quick.tally.counts[c])
            fail_msg("%s is %zu, not %zu", count_info[c].name, quick.tally.counts[c],
                     plain.tally.counts[c]);
    assert_int_equal(plain.rows_checksum, quick.rows_checksum);
    assert_int_equal(plain.held, quick.held);
}

static void shortcuts_give_the_same_rows_and_counts(void **state)
{
    uint64_t unfit[2] = {0};
    for (guint32 seed = 0; seed < 8; seed++) {
        const struct protocol *protocol = seed % 2 ? &itch_protocol : &iex_protocol;
        g_autofree struct bytes *messages = make_messages(protocol, seed);
        /* A book takes a rejected message's copy as a late one, so when that comes matters. */
        size_t lag = protocol == &itch_protocol ? MESSAGES : seed;
        struct result plain = take(protocol, messages, 1, 1, lag);
        assert_true(plain.tally.counts[COUNT_ROWS] > MESSAGES / 10);
        unfit[seed % 2] += plain.tally.counts[COUNT_BAD_VALUE];
        assert_same(plain, take(protocol, messages, 1, 100, lag));
        assert_same(plain, take(protocol, messages, 20, 7, lag));
    }
    assert_true(unfit[0] && unfit[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(shortcuts_give_the_same_rows_and_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
