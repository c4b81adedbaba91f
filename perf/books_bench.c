/* ./dev bench books [itch [alone] | decoders [NAME]] - ITCH's books, and every decoder's rate
 * beside TOPS's. */
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/feeds/itch.h"
#include "dataplane/feeds/scout.h"
#include "dataplane/intake/intake.h"
#include "dataplane/net/port.h"
#include "perf/books_wire.h"
#include "perf/capture_rig.h"
#include "store/builtin_tables.h"

#define RESTING 2000000
#define TURNS 5
#define TURN_MESSAGES 1000000
#define RING_SIZE (64 * MIB)
#define FULL SIZE_MAX

/* An RX core's work, from a packet in memory to its frame in the ring. */
struct core {
    const struct schema *_Atomic schema;
    struct calendar *calendar;
    struct region ledger, memory;
    struct ring ring;
    struct intake *intake;
    struct source *source;
};

static void core_open(struct core *core, const struct sample *sample)
{
    *core = (struct core){.schema = schema_of_builtins(BUILTINS_DEFAULT | sample->tables)};
    must((core->calendar = calendar_new(CALENDAR_ZONE_DEFAULT, 0, err)) &&
         ledger_create(&core->ledger, err) &&
         region_create_private(&core->memory, RING_SIZE + FRAME_MAX, err) &&
         memory_prefault(core->memory.base, core->memory.size, NODE_ANY, err));
    core->ring = (struct ring){g_aligned_alloc0(1, sizeof(struct ring_header), CACHE_LINE),
                               core->memory.base, .size = RING_SIZE};
    core->intake = intake_new(&core->schema, core->calendar, core->ledger.base, &core->ring);
    core->source = intake_source(core->intake, 0, sample->protocol, NULL);
}

static void core_close(struct core *core)
{
    intake_free(core->intake);
    g_aligned_free(core->ring.header);
    region_close(&core->memory);
    region_close(&core->ledger);
    calendar_free(core->calendar);
    schema_free((struct schema *)core->schema);
}

static const uint64_t *core_counts(const struct core *core)
{
    return ((const struct ledger *)core->ledger.base)->feeds[0].total.counts;
}

static double thread_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void commit(struct core *core)
{
    must(intake_commit(core->intake));
    core->ring.header->durable = core->ring.header->reserved;
}

/* Routes, scouts and decodes a burst, as the receiver does. Gives where the next begins. */
static const uint8_t *take_burst(struct core *core, const uint8_t *at, const uint8_t *end)
{
    struct arrival arrivals[BURST];
    size_t count = 0;
    for (const uint8_t *first = at; count < BURST && at < MIN(end, first + 16 * KIB);
         at += 4 + load_u32(at)) {
        struct arrival *arrival = &arrivals[count++];
        for (size_t line = 0; line < load_u32(at); line += CACHE_LINE)
            __builtin_prefetch(at + 4 * KIB + line);
        arrival->packet = (struct packet){at + 4, load_u32(at), LINK_ETHERNET, WIRE_TIME};
        arrival->source = core->source;
        arrival->line = 0;
        if (packet_parse(&arrival->packet, &arrival->datagram) != NOT_FOREIGN)
            abort();
    }
    struct scout scout;
    scout.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!scout_add(&scout, source_decoder(core->source), &arrivals[i].datagram))
            break;
    scout_finish(&scout);
    for (size_t done = 0; done < count;) {
        done += intake_add_all(core->intake, arrivals + done, count - done);
        if (!intake_has_room(core->intake))
            commit(core);
    }
    return at;
}

/* Gives the time for each message. */
static double core_take(struct core *core, const struct wire *wire)
{
    const uint64_t *counts = core_counts(core);
    uint64_t before = counts[COUNT_STORED] + counts[COUNT_NO_ROW];
    double began = thread_ns();
    for (const uint8_t *at = wire->memory.base, *end = at + wire->size; at < end;)
        at = take_burst(core, at, end);
    commit(core);
    double spent = thread_ns() - began;
    must(counts[COUNT_STORED] + counts[COUNT_NO_ROW] - before == wire->messages);
    return spent / wire->messages;
}

/* The baseline: a hash map of orders, and a tree of levels for each side. It makes no rows, and
 * only counts the quotes and trades that there would be. */
struct plain_order {
    uint64_t id;
    uint32_t price, shares;
    GTree *levels;
};

struct plain {
    GHashTable *orders;
    struct plain_book {
        GTree *sides[2];
        void *top[4];
    } books[WIRE_SYMBOLS + 1];
    uint64_t rows;
};

static int by_price(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

static void plain_change(struct plain *plain, struct plain_order *order, int64_t shares)
{
    void *price = GSIZE_TO_POINTER(order->price);
    size_t size = GPOINTER_TO_SIZE(g_tree_lookup(order->levels, price)) + shares;
    if (size)
        g_tree_insert(order->levels, price, GSIZE_TO_POINTER(size));
    else
        g_tree_remove(order->levels, price);
    if (!(order->shares += shares))
        g_hash_table_remove(plain->orders, order);
}

static void plain_add(struct plain *plain, GTree *levels, const uint8_t *id, const uint8_t *price,
                      const uint8_t *shares)
{
    struct plain_order *order = g_new(struct plain_order, 1);
    *order = (struct plain_order){load_be64(id), load_be32(price), 0, levels};
    g_hash_table_add(plain->orders, order);
    plain_change(plain, order, load_be32(shares));
}

static void plain_apply(struct plain *plain, const uint8_t *message)
{
    const uint8_t type = message[0];
    struct plain_book *book = &plain->books[load_be16(message + 1)];
    plain->rows += type == 'P' || type == 'E';
    if (type == 'P' || type == 'I')
        return;
    if (type == 'A') {
        plain_add(plain, book->sides[message[19] == 'S'], message + 11, message + 32, message + 20);
    } else {
        struct plain_order *order =
            g_hash_table_lookup(plain->orders, &(uint64_t){load_be64(message + 11)});
        GTree *levels = order->levels;
        int64_t taken = type == 'D' || type == 'U' ? order->shares : load_be32(message + 19);
        plain_change(plain, order, -taken);
        if (type == 'U')
            plain_add(plain, levels, message + 19, message + 31, message + 27);
    }
    GTreeNode *bid = g_tree_node_last(book->sides[0]), *ask = g_tree_node_first(book->sides[1]);
    void *top[] = {bid ? g_tree_node_key(bid) : NULL, bid ? g_tree_node_value(bid) : NULL,
                   ask ? g_tree_node_key(ask) : NULL, ask ? g_tree_node_value(ask) : NULL};
    plain->rows += memcmp(book->top, top, sizeof top) != 0;
    memcpy(book->top, top, sizeof top);
}

static double plain_take(struct plain *plain, const struct wire *wire)
{
    double began = thread_ns();
    FOR_EACH_PACKET(at, wire)
    for (const uint8_t *next = at + 4 + PACKET_HEADERS + MOLD_HEADER; next < at + 4 + load_u32(at);
         next += 2 + load_be16(next))
        plain_apply(plain, next + 2);
    return (thread_ns() - began) / wire->messages;
}

static void time_books(bool with_baseline)
{
    static struct plain plain;
    plain.orders = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (size_t s = 0; s < 2 * COUNT_OF(plain.books); s++)
        plain.books[s / 2].sides[s % 2] = g_tree_new(by_price);
    struct core core;
    core_open(&core, itch_sample);
    struct exchange *exchange = exchange_new(itch_sample, RESTING);
    double ours[TURNS + 1], theirs[TURNS + 1];
    uint64_t rows = 0;
    for (size_t turn = 0; turn <= TURNS; turn++) { /* The first fills the books. */
        struct wire wire = exchange_send(exchange, TURN_MESSAGES + (turn ? 0 : RESTING), FULL);
        ours[turn] = core_take(&core, &wire);
        theirs[turn] = with_baseline ? plain_take(&plain, &wire) : 0;
        rows = turn ? rows : core_counts(&core)[COUNT_ROWS];
        region_close(&wire.memory);
    }
    must(!with_baseline || plain.rows == core_counts(&core)[COUNT_ROWS]);
    printf("ITCH, %d symbols, %zu resting orders, %.2f rows a message\n", WIRE_SYMBOLS,
           exchange_resting(exchange),
           (double)(core_counts(&core)[COUNT_ROWS] - rows) / (TURNS * TURN_MESSAGES));
    printf("  tickd, packets to journalled rows and books %7.1f ns a message (target 30)\n",
           median(ours + 1, TURNS));
    if (with_baseline)
        printf("  a hash map and trees, books alone           %7.1f ns a message\n",
               median(theirs + 1, TURNS));
    exchange_free(exchange);
    core_close(&core);
}

static bool is_chosen(size_t sample, const char *only)
{
    return !only || !sample || g_str_has_prefix(samples[sample].name, only);
}

/* The samples take turns, so that a noisy moment falls on all alike. `only` may be NULL. */
static void time_decoders(size_t per_packet, const char *only)
{
    struct trial {
        struct core core;
        struct exchange *exchange;
        double times[TURNS + 1];
    } *trials = g_new(struct trial, sample_count);
    for (size_t turn = 0; turn <= TURNS; turn++) {
        for (size_t s = 0; s < sample_count; s++) {
            if (!is_chosen(s, only))
                continue;
            if (!turn) {
                core_open(&trials[s].core, &samples[s]);
                trials[s].exchange = exchange_new(&samples[s], RESTING);
            }
            size_t resting = !turn && &samples[s] == itch_sample ? RESTING : 0;
            struct wire wire = exchange_send(trials[s].exchange, TURN_MESSAGES / 2 + resting,
                                             turn ? per_packet : FULL);
            trials[s].times[turn] = core_take(&trials[s].core, &wire);
            region_close(&wire.memory);
        }
    }
    printf("%s\n", per_packet == FULL ? "Full packets" : "One message a packet");
    for (size_t s = 0; s < sample_count; s++) {
        if (!is_chosen(s, only))
            continue;
        double time = median(trials[s].times + 1, TURNS);
        must(core_counts(&trials[s].core)[COUNT_ROWS] > TURN_MESSAGES / 10);
        printf("  %-6s %6.1fM messages/s  %4.2f of TOPS's (target 0.5)\n", samples[s].name,
               1e3 / time, median(trials[0].times + 1, TURNS) / time);
        exchange_free(trials[s].exchange);
        core_close(&trials[s].core);
    }
    g_free(trials);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "itch") == 0)
        time_books(argc < 3);
    if (argc < 2 || strcmp(argv[1], "decoders") == 0) {
        time_decoders(FULL, argc > 2 ? argv[2] : NULL);
        time_decoders(1, argc > 2 ? argv[2] : NULL);
    }
    return 0;
}
