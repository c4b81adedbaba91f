/* The books against a naive model, through restarts, gaps, late fills and stray packets. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/region.h"
#include "dataplane/feeds/book_keeper.h"
#include "tests/support/book_model.h"

#define DAY_LENGTH 3000

/* A decoder with no intake, so that a test chooses exactly what it hears. */
struct rig {
    struct model_day day;
    struct schema *schema;
    struct calendar *calendar;
    struct region memory;
    struct decoder decoder;
    uint32_t counts[COUNT_KINDS];
    uint64_t highest; /* Of run 1. */
    struct kept *kept;
    GString *quotes, *marked, *trades;
    char last_quotes[MODEL_SYMBOLS][64];
};

struct __attribute__((packed)) quote_row {
    int64_t time;
    char symbol[8], exchange;
    double bid;
    int32_t bid_size;
    double ask;
    int32_t ask_size;
    char condition;
    int64_t seq;
};

struct __attribute__((packed)) trade_row {
    int64_t time;
    char symbol[8], exchange, condition[8];
    double size, price;
    int64_t seq;
};

static void start(struct rig *rig)
{
    struct decoder *decoder = &rig->decoder;
    region_close(&rig->memory);
    assert_ok(region_create_private(&rig->memory, decoder->protocol->memory_size, err));
    decoder->memory = rig->memory.base;
    decoder->protocol->restore(decoder, rig->kept);
}

static void open_rig(struct rig *rig, bool is_itch, guint32 seed)
{
    const struct protocol *protocol = is_itch ? &itch_protocol : &iex_protocol;
    *rig = (struct rig){model_day_new(is_itch, seed, DAY_LENGTH),
                        schema_builtin(),
                        .kept = kept_read(".", &(struct manifest){0}, &(struct error){0}),
                        g_string_new(NULL),
                        g_string_new(NULL),
                        g_string_new(NULL)};
    assert_ok(rig->calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, err));
    rig->decoder = (struct decoder){protocol,
                                    rig->schema,
                                    rig->calendar,
                                    g_aligned_alloc(1, sizeof(struct builder), CACHE_LINE),
                                    g_malloc0(protocol->state_size),
                                    .counts = rig->counts,
                                    .recv_time = TEN_O_CLOCK - UNIX_NS_AT_2000,
                                    .given_date = NULL_INT};
    builder_reset(rig->decoder.builder);
    protocol->bind(&rig->decoder);
    start(rig);
}

static void close_rig(struct rig *rig)
{
    g_aligned_free(rig->decoder.builder);
    g_free(rig->decoder.state);
    region_close(&rig->memory);
    kept_free(rig->kept);
    g_string_free(rig->quotes, true);
    g_string_free(rig->marked, true);
    g_string_free(rig->trades, true);
    calendar_free(rig->calendar);
    schema_free(rig->schema);
    g_free(rig->day.messages);
}

static void read_row(struct rig *rig, size_t table, const void *row)
{
    const struct quote_row *quote = row;
    const struct trade_row *trade = row;
    if (table != 0) {
        g_string_append_printf(rig->trades, "%ld,%s,%g,%g\n", trade->seq, trade->symbol,
                               trade->price, trade->size);
        return;
    }
    char *last = rig->last_quotes[quote->symbol[1] - '0'];
    sprintf(last, "%s,%g,%d,%g,%d", quote->symbol, quote->bid, quote->bid_size, quote->ask,
            quote->ask_size);
    g_string_append_printf(quote->condition == '?' ? rig->marked : rig->quotes, "%ld,%s\n",
                           quote->seq, last);
    if (quote->condition == '?')
        g_strlcat(last, "?", sizeof *rig->last_quotes);
}

/* With `is_lost`, the journal loses the frame. */
static void end_frame(struct rig *rig, bool is_lost)
{
    struct builder *builder = rig->decoder.builder;
    rig->decoder.protocol->end_frame(&rig->decoder);
    builder_finish(builder, 0, 0);
    FOR_EACH_RECORD (record, (const struct frame *)builder->bytes) {
        struct row_block block =
            record->kind == RECORD_ROWS ? record_block(record) : (struct row_block){0};
        for (size_t r = 0; r < block.count; r++)
            read_row(rig, block.table, block.rows + r * block.stride);
        if (!is_lost)
            kept_apply(rig->kept, record);
    }
    builder_reset(builder);
}

static enum count hear_bytes(struct rig *rig, uint32_t run, uint64_t seq, const void *bytes,
                             size_t size)
{
    g_autofree uint8_t *exact = g_memdup2(bytes, size);
    struct decoder *decoder = &rig->decoder;
    decoder->envelope = &(struct envelope){.variant = 0x8004};
    decoder->message = exact;
    decoder->late = run == 1 && seq < rig->highest;
    rig->highest = run == 1 ? MAX(rig->highest, seq) : rig->highest;
    decoder->run = run;
    decoder->seq = seq;
    if (!decoder->protocol->stamp(decoder, exact, size))
        decoder->instant = NULL_LONG;
    return decoder->protocol->decode(decoder, exact, size);
}

static void hear(struct rig *rig, uint64_t from, uint64_t to)
{
    for (uint64_t seq = from; seq <= to; seq++) {
        const struct model_message *message = &rig->day.messages[seq - 1];
        assert_int_not_equal(
            count_info[hear_bytes(rig, 1, seq, message->bytes, message->size)].fate, FATE_REJECTED);
    }
    end_frame(rig, false);
}

static void checkpoint(struct rig *rig)
{
    g_autoptr(GBytes) saved = kept_save_changed(rig->kept);
    struct error fault;
    assert_ok(fs_make_directory("parts", err));
    assert_ok(fs_replace("parts/000001.kept", g_bytes_get_data(saved, NULL),
                         g_bytes_get_size(saved), err));
    kept_free(rig->kept);
    rig->kept = kept_read(".", &(struct manifest){.kept = 1}, &fault);
    assert_string_equal(fault.text, "");
}

static char *lines(const GString *text)
{
    return g_strchomp(text_of("%s", text->str));
}

static void assert_right_throughout(const struct rig *rig)
{
    assert_string_equal(lines(rig->marked), "");
    assert_string_equal(lines(rig->quotes), model_quotes(&rig->day, 1, DAY_LENGTH));
    assert_string_equal(lines(rig->trades), model_trades(&rig->day, 1, DAY_LENGTH));
}

static void books_match_the_model_through_restarts(void **state)
{
    for (guint32 seed = 1; seed <= 8; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct rig rig;
        open_rig(&rig, seed % 2, seed);
        for (uint64_t from = 1, to; from <= DAY_LENGTH; from = to + 1) {
            to = from + g_rand_int_range(random, 0, g_rand_boolean(random) ? 3 : 400);
            hear(&rig, from, to = MIN(to, DAY_LENGTH));
            if (g_rand_boolean(random))
                checkpoint(&rig);
            if (seed > 2 && g_rand_boolean(random))
                start(&rig);
        }
        assert_right_throughout(&rig);
        close_rig(&rig);
    }
}

static void late_fills_in_any_order_make_the_books_right_again(void **state)
{
    for (guint32 seed = 1; seed <= 24; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct rig rig;
        open_rig(&rig, seed % 2, seed);
        uint64_t missed[60], count = 0, seq = 500;
        hear(&rig, 1, seq);
        while (count < COUNT_OF(missed)) {
            uint64_t heard = g_rand_boolean(random) ? 0 : g_rand_int_range(random, 0, 30);
            missed[count++] = ++seq;
            hear(&rig, seq + 1, seq + heard);
            seq += heard;
        }
        for (hear(&rig, seq + 1, seq + 1), seq++; count; seq += 3) {
            size_t next = g_rand_int_range(random, 0, count);
            hear(&rig, seq + 1, seq + 3);
            hear(&rig, missed[next], missed[next]);
            missed[next] = missed[--count];
        }
        assert_string_equal(lines(rig.quotes), model_quotes(&rig.day, 1, 500));
        assert_true(rig.marked->len > 0 && rig.counts[COUNT_DOUBTFUL_QUOTES] > 0);

        hear(&rig, seq + 1, seq + 30);
        for (size_t s = 0; rig.day.is_itch && s < MODEL_SYMBOLS; s++)
            assert_null(strchr(rig.last_quotes[s], '?'));
        /* Every trade is the model's, and those of orders that came late are among them. */
        char *trades = text_of("%s\n", model_trades(&rig.day, 1, DAY_LENGTH));
        g_auto(GStrv) made = g_strsplit(lines(rig.trades), "\n", 0);
        for (char **trade = made; *trade; trade++)
            assert_contains(trades, text_of("%s\n", *trade));
        start(&rig);
        g_string_truncate(rig.quotes, 0);
        hear(&rig, seq + 31, DAY_LENGTH);
        assert_string_equal(lines(rig.quotes), model_quotes(&rig.day, seq + 31, DAY_LENGTH));
        close_rig(&rig);
    }
}

static void an_execution_of_an_order_that_comes_late_is_still_a_trade(void **state)
{
    struct rig rig;
    open_rig(&rig, true, 1);
    const struct bytes messages[] = {
        itch_add(1, 10 * NS_PER_HOUR, 1, 'B', 100, "S0", 10000),
        itch_add(1, 10 * NS_PER_HOUR, 2, 'B', 100, "S0", 20000),
        itch_execute(1, 10 * NS_PER_HOUR, 2, 100),
        itch_add(1, 10 * NS_PER_HOUR, 3, 'S', 5, "S0", 30000),
    };
    for (const uint64_t *seq = (uint64_t[]){1, 3, 2, 4, 0}; *seq; seq++)
        hear_bytes(&rig, 1, *seq, messages[*seq - 1].data, messages[*seq - 1].size);
    end_frame(&rig, false);
    assert_string_equal(lines(rig.trades), "3,S0,2,100");
    assert_string_equal(lines(rig.quotes), "1,S0,1,100,0,0\n4,S0,1,100,3,5");
    close_rig(&rig);
}

static void a_book_that_cannot_be_mended_takes_late_removals_and_no_late_order(void **state)
{
    struct rig rig;
    open_rig(&rig, true, 1);
    const struct bytes messages[] = {
        itch_add(1, 10 * NS_PER_HOUR, 1, 'B', 100, "S0", 10000),
        itch_add(1, 10 * NS_PER_HOUR, 2, 'B', 100, "S0", 20000),
        itch_execute(1, 10 * NS_PER_HOUR, 1, 40),
        itch_execute(1, 10 * NS_PER_HOUR, 2, 100),
        itch_add(1, 10 * NS_PER_HOUR, 1, 'S', 5, "S0", 20000),
        itch_add(1, 10 * NS_PER_HOUR, 3, 'S', 5, "S0", 30000),
    };
    for (const uint64_t *seq = (uint64_t[]){1, 4, 2, 3, 5, 6, 0}; *seq; seq++) {
        hear_bytes(&rig, 1, *seq, messages[*seq - 1].data, messages[*seq - 1].size);
        end_frame(&rig, false);
        start(&rig);
    }
    assert_string_equal(lines(rig.trades), "4,S0,2,100\n3,S0,1,40");
    assert_string_equal(lines(rig.marked), "6,S0,1,60,3,5");
    assert_int_equal(rig.counts[COUNT_STRAY_ADDS], 1);
    close_rig(&rig);
}

static void stray_and_malformed_messages_take_nothing_away(void **state)
{
    for (int is_itch = 0; is_itch <= 1; is_itch++) {
        struct rig rig;
        open_rig(&rig, is_itch, 3);
        for (uint64_t seq = 1; seq <= DAY_LENGTH; seq += 100) {
            struct model_message message = rig.day.messages[seq - 1];
            size_t quotes = rig.marked->len;
            assert_int_equal(hear_bytes(&rig, 1, seq, message.bytes, message.size - 1),
                             COUNT_BAD_MESSAGE);
            hear(&rig, seq, seq + 99);
            message = rig.day.messages[0];
            hear_bytes(&rig, 1, seq, message.bytes, message.size);
            hear_bytes(&rig, 1 + seq, 1000, message.bytes, message.size);
            hear_bytes(&rig, 2 + seq, 1000, message.bytes, message.size);
            hear_bytes(&rig, 1, 0, message.bytes, message.size);
            end_frame(&rig, false);
            g_string_truncate(rig.marked, quotes);
        }
        assert_right_throughout(&rig);
        close_rig(&rig);
    }
}

static void books_that_the_journal_lost_part_of_begin_again_in_doubt(void **state)
{
    struct rig rig;
    open_rig(&rig, true, 1);
    hear(&rig, 1, 100);
    hear_bytes(&rig, 1, 101, rig.day.messages[100].bytes, rig.day.messages[100].size);
    end_frame(&rig, true);
    hear(&rig, 102, 200);
    checkpoint(&rig);
    start(&rig);
    hear(&rig, 201, DAY_LENGTH);
    assert_string_equal(lines(rig.quotes), model_quotes(&rig.day, 1, 200));
    assert_true(rig.marked->len > 0);
    close_rig(&rig);
}

static void mangled_messages_break_nothing(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int is_itch = 0; is_itch <= 1; is_itch++) {
        struct rig rig;
        open_rig(&rig, is_itch, 5);
        for (uint64_t n = 0; n < 10 * DAY_LENGTH; n++) {
            struct model_message message = rig.day.messages[n % DAY_LENGTH];
            message.bytes[g_rand_int_range(random, 0, 9) ? g_rand_int(random) % message.size : 0] =
                g_rand_int(random);
            hear_bytes(&rig, 1, 1 + n, message.bytes,
                       n % 5 ? message.size : g_rand_int(random) % sizeof message.bytes);
            builder_reset(rig.decoder.builder);
        }
        close_rig(&rig);
    }
}

static void orders_that_share_a_bucket_are_all_found_and_limits_hold(void **state)
{
    struct region memory;
    assert_ok(region_create_private(&memory, VENUE_TABLES_SIZE(18, true), err));
    struct venue *venue = g_aligned_alloc0(1, sizeof *venue, CACHE_LINE);
    venue_begin(venue, memory.base, 18, true);
    uint64_t ids[40] = {0};
    for (uint64_t found = 1, id = 1; found < COUNT_OF(ids); id++)
        if (order_bucket(venue, id, 0) == venue->buckets)
            ids[found++] = id, id |= (1 << BOOK_BUCKET_BITS) - 1;
        else
            id += ((1 << BOOK_BUCKET_BITS) - 1) - (order_bucket(venue, id, 0) - venue->buckets);

    for (int round = 0; round < 2; round++, venue_begin(venue, memory.base, 18, true)) {
        venue_add_book(venue, 1, 'A');
        for (uint32_t i = 0; i < COUNT_OF(ids); i++)
            assert_int_equal(order_add(venue, ids[i], (struct order){i, 10, 2}), CHANGE_AT_TOP);
        for (uint32_t i = 0; i < COUNT_OF(ids); i += 2)
            order_reduce(venue, order_find(venue, ids[i]), 10);
        for (uint32_t i = 0; i < COUNT_OF(ids); i++) {
            const struct order *order = order_find(venue, ids[i]).order;
            assert_int_equal(order ? order->price : 0, i % 2 * i);
        }
        assert_int_equal(order_add(venue, ids[39], (struct order){1, 1, 2}), CHANGE_ID_TAKEN);
    }
    uint64_t rungs = 0;
    while (level_set(venue, 2, DOLLAR * (rungs + 1), 1) == CHANGE_AT_TOP)
        rungs++;
    assert_int_equal(rungs, BOOK_SIDE_RUNGS_MAX);
    assert_int_equal(venue->books[1].top.price[SIDE_BID], DOLLAR * rungs);
    assert_int_equal(level_set(venue, 3, BOOK_PRICE_MAX, UINT32_MAX), CHANGE_AT_TOP);
    assert_int_equal(level_set(venue, 3, BOOK_PRICE_MAX + 1, 1), CHANGE_NO_ROOM);
    assert_int_equal(order_add(venue, 1, (struct order){1, UINT32_MAX, 3}), CHANGE_AT_TOP);
    assert_int_equal(order_add(venue, 2, (struct order){1, 1, 3}), CHANGE_NO_ROOM);
    order_reduce(venue, order_find(venue, 1), UINT32_MAX);
    assert_int_equal(venue->books[1].top.price[SIDE_ASK], BOOK_PRICE_MAX);
    g_aligned_free(venue);
    region_close(&memory);
}

/* A table so small that its rungs collide, and prices on both sides of a dollar and off the tick.
 */
static void the_top_is_the_best_level_whatever_the_prices(void **state)
{
    enum { PRICES = 120, OWNERS = 4, BITS = 9 };
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    void *tables = g_aligned_alloc0(1, VENUE_TABLES_SIZE(BITS, false), CACHE_LINE);
    struct venue *venue = g_aligned_alloc0(1, sizeof *venue, CACHE_LINE);
    for (int round = 0; round < 30; round++) {
        venue_begin(venue, tables, BITS, false);
        venue_add_book(venue, OWNERS / 2, 'A');
        uint64_t prices[PRICES] = {round % 3 ? DOLLAR - 30 : 0};
        uint32_t sizes[OWNERS][PRICES] = {0};
        for (size_t p = 1; p < PRICES; p++)
            prices[p] = prices[p - 1] + g_rand_int_range(random, 1, 3) *
                                            (round % 2 && prices[p - 1] >= DOLLAR ? 73 : 1);
        for (size_t p = 0; round % 5 == 0 && p < PRICES; p++)
            prices[p] = DOLLAR + 3 * CENT * p;
        for (int step = 0; step < 5000; step++) {
            uint32_t owner = g_rand_int(random) % OWNERS, p = g_rand_int(random) % PRICES;
            uint32_t *own = sizes[owner];
            own[p] = g_rand_int(random) % (2 + round * 2) ? 0 : 1 + step;
            assert_true(level_set(venue, 2 + owner, prices[p], own[p]) <= CHANGE_AT_TOP);
            int best = -1;
            for (int q = 0; q < PRICES; q++)
                best = own[q] && (best < 0 || owner % 2 == SIDE_BID) ? q : best;
            const struct top *top = &venue->books[1 + owner / 2].top;
            assert_int_equal(top->price[owner % 2], best < 0 ? 0 : prices[best]);
            assert_int_equal(top->size[owner % 2], best < 0 ? 0 : own[best]);
        }
    }
    g_aligned_free(venue);
    g_aligned_free(tables);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(books_match_the_model_through_restarts),
        scratch_test(late_fills_in_any_order_make_the_books_right_again),
        scratch_test(an_execution_of_an_order_that_comes_late_is_still_a_trade),
        scratch_test(a_book_that_cannot_be_mended_takes_late_removals_and_no_late_order),
        scratch_test(stray_and_malformed_messages_take_nothing_away),
        scratch_test(books_that_the_journal_lost_part_of_begin_again_in_doubt),
        scratch_test(mangled_messages_break_nothing),
        scratch_test(the_top_is_the_best_level_whatever_the_prices),
        scratch_test(orders_that_share_a_bucket_are_all_found_and_limits_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
