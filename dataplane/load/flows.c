#include "dataplane/load/flows.h"

#include <inttypes.h>

#include "dataplane/feeds/mold.h"
#include "dataplane/load/channel.h"

#define HELD_BYTES_MAX (16 * MIB)
#define SAMPLE_BYTES (32 * MIB)
#define FLOWS_MAX 65536
#define SAMPLED_MAX 1024
#define OPENING_PACKETS 64
#define NO_FEED (-1)

struct flow {
    gint64 key;
    struct endpoint to;
    int feed;
    const struct protocol *protocol; /* NULL until a packet is recognised. */
    uint64_t strays;                 /* Packets seen while it was nobody's. */
    GByteArray *held;                /* The first of them. */
    const char *looks;               /* Like what. */
    struct channel_sample sample;
    size_t opening;      /* Of `native`: how many more of its first packets to sample. */
    bool shares_session; /* With another flow: they are lines, or else two senders. */
};

struct flows {
    const struct flow_sink *sink;
    const struct protocol *protocol;
    int forced_feed;
    uint64_t *foreign;
    GHashTable *table;
    struct flow *last;
    size_t held_bytes;
    GPtrArray *channels; /* The flows whose protocols do not name theirs, as they were met. */
    GPtrArray *senders;  /* The flows of `native`. */
    GByteArray *waiting; /* Every packet since a sample was begun. */
    struct lineage *lineage;
};

static void free_flow(void *pointer)
{
    struct flow *flow = pointer;
    g_byte_array_unref(flow->held);
    sample_clear(&flow->sample);
    g_free(flow);
}

struct flows *flows_new(const struct flow_sink *sink, const struct protocol *protocol, int feed,
                        uint64_t foreign[FOREIGN_COUNT])
{
    struct flows *flows = g_new(struct flows, 1);
    *flows = (struct flows){sink,
                            protocol,
                            feed,
                            foreign,
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_flow),
                            .channels = g_ptr_array_new(),
                            .senders = g_ptr_array_new(),
                            .waiting = g_byte_array_new()};
    return flows;
}

void flows_free(struct flows *flows)
{
    g_clear_pointer(&flows->lineage, lineage_free);
    g_byte_array_unref(flows->waiting);
    g_ptr_array_unref(flows->channels);
    g_ptr_array_unref(flows->senders);
    g_hash_table_unref(flows->table);
    g_free(flows);
}

static void keep_packet(GByteArray *list, const struct packet *packet)
{
    g_byte_array_append(list, (const guint8 *)packet, sizeof *packet);
    g_byte_array_append(list, packet->bytes, packet->length);
}

static bool next_packet(const GByteArray *list, size_t *at, struct packet *packet)
{
    if (*at == list->len)
        return false;
    memcpy(packet, list->data + *at, sizeof *packet);
    packet->bytes = list->data + *at + sizeof *packet;
    *at += sizeof *packet + packet->length;
    return true;
}

static bool is_of(const struct plant_feed *feed, const struct protocol *protocol)
{
    return strcmp(feed->protocol, protocol->name) == 0;
}

static int feed_with_line(const struct plant *plant, const struct flow *flow)
{
    for (size_t f = plant->feed_count; f-- > 0;) {
        const struct plant_feed *feed = &plant->feeds[f];
        for (size_t l = 0; l < feed->line_count; l++)
            if (feed->lines[l].address == flow->to.address &&
                feed->lines[l].port == flow->to.port && is_of(feed, flow->protocol))
                return (int)f;
    }
    return NO_FEED;
}

/* Named for the protocol, or else for the address. */
static int add_own_feed(const struct flows *flows, const struct flow *flow, bool by_address,
                        struct endpoint line, struct error *err)
{
    const struct flow_sink *sink = flows->sink;
    int own = plant_find_feed(sink->plant, flow->protocol->name);
    by_address |= own >= 0 && !is_of(&sink->plant->feeds[own], flow->protocol);
    if (!by_address && own >= 0 && !line.port)
        return own;
    g_autofree char *name =
        g_strdup_printf("%s-%s", flow->protocol->name, endpoint_format(flow->to).text);
    return sink->add_feed(sink->context,
                          by_address ? g_strdelimit(name, ".:", '-') : flow->protocol->name,
                          flow->protocol, line, err);
}

/* Another site's capture has other addresses, but where one feed has the protocol it is that one's.
 */
static int choose_feed(const struct flows *flows, const struct flow *flow, struct error *err)
{
    const struct plant *plant = flows->sink->plant;
    int chosen = flows->forced_feed >= 0 ? flows->forced_feed : feed_with_line(plant, flow);
    if (chosen >= 0)
        return chosen;
    size_t candidates = 0;
    for (size_t f = 0; f < plant->feed_count; f++) {
        const struct plant_feed *feed = &plant->feeds[f];
        if (is_of(feed, flow->protocol) &&
            (feed->line_count || strcmp(feed->name, flow->protocol->name) != 0)) {
            chosen = (int)f;
            candidates++;
        }
    }
    return candidates == 1 ? chosen : add_own_feed(flows, flow, false, (struct endpoint){0}, err);
}

/* The heaviest verdict on the flow from the flows that go to a feed. */
static enum likeness likeness_to_flows(const struct flows *flows, const struct flow *flow, int feed)
{
    enum likeness likeness = LIKE_UNKNOWN;
    for (size_t c = 0; c < flows->channels->len; c++) {
        const struct flow *other = flows->channels->pdata[c];
        if (other->feed == feed) {
            enum likeness one = sample_likeness(&flow->sample, &other->sample);
            likeness = MAX(likeness, one);
        }
    }
    return likeness;
}

/* The protocol's own feed goes to the first channel. */
static bool is_own_feed_taken(const struct flows *flows, const struct flow *flow,
                              const struct ledger *ledger)
{
    int own = plant_find_feed(flows->sink->plant, flow->protocol->name);
    bool taken =
        own >= 0 && (flows->sink->plant->feeds[own].line_count || ledger->feeds[own].run_count);
    for (size_t c = 0; c < flows->channels->len; c++)
        taken |= own >= 0 && ((const struct flow *)flows->channels->pdata[c])->feed == own;
    return taken;
}

/* Senders that chose the same session get a feed each, with their groups, for the next load. */
static int choose_sender(const struct flows *flows, const struct flow *flow, struct error *err)
{
    const struct flow_sink *sink = flows->sink;
    int twin = NO_FEED;
    bool has_rival = false;
    for (size_t s = 0; s < flows->senders->len; s++) {
        const struct flow *other = flows->senders->pdata[s];
        if (other->feed == NO_FEED ||
            memcmp(other->sample.session, flow->sample.session, SESSION_SIZE) != 0)
            continue;
        enum likeness likeness = sample_likeness(&flow->sample, &other->sample);
        twin = likeness == LIKE_SAME ? other->feed : twin;
        has_rival |= likeness == LIKE_OTHER;
        if (likeness == LIKE_OTHER &&
            sink->add_feed(sink->context, sink->plant->feeds[other->feed].name, flow->protocol,
                           other->to, err) < 0)
            return NO_FEED;
    }
    if (!has_rival)
        return twin >= 0 ? twin : choose_feed(flows, flow, err);
    return twin >= 0 ? sink->add_feed(sink->context, sink->plant->feeds[twin].name, flow->protocol,
                                      flow->to, err)
                     : add_own_feed(flows, flow, true, flow->to, err);
}

static int choose_channel(const struct flows *flows, const struct flow *flow,
                          const struct ledger *ledger, struct error *err)
{
    const struct flow_sink *sink = flows->sink;
    const struct plant *plant = sink->plant;
    if (flow->shares_session)
        return choose_sender(flows, flow, err);
    if (flows->forced_feed >= 0) {
        if (likeness_to_flows(flows, flow, flows->forced_feed) != LIKE_OTHER)
            return flows->forced_feed;
        error_set(err,
                  "%s is another channel than the groups before it, and a feed is one channel; "
                  "leave --feed out, or split the capture",
                  endpoint_format(flow->to).text);
        return NO_FEED;
    }
    int doubtful = NO_FEED, stored = NO_FEED;
    for (int f = 0; f < (int)plant->feed_count; f++) {
        if (!is_of(&plant->feeds[f], flow->protocol))
            continue;
        enum likeness likeness = likeness_to_flows(flows, flow, f);
        if (likeness == LIKE_SAME)
            return sink->add_feed(sink->context, plant->feeds[f].name, flow->protocol, flow->to,
                                  err);
        if (likeness == LIKE_UNKNOWN)
            likeness = sample_likeness_to_feed(&flow->sample, &ledger->feeds[f]);
        if (likeness == LIKE_MAYBE)
            likeness = sample_likeness_to_journal(&flow->sample, plant, f);
        stored = likeness == LIKE_SAME ? f : stored;
        doubtful = likeness == LIKE_MAYBE ? f : doubtful;
    }
    if (stored >= 0)
        return sink->add_feed(sink->context, plant->feeds[stored].name, flow->protocol, flow->to,
                              err);
    if (doubtful < 0)
        return add_own_feed(flows, flow, is_own_feed_taken(flows, flow, ledger),
                            flow->sample.marks ? flow->to : (struct endpoint){0}, err);
    const char *name = plant->feeds[doubtful].name;
    error_set(err,
              "%s has numbers and times that the feed %s has too. If it is that channel, give "
              "--feed %s; if not, --protocol %s --feed with a new name",
              endpoint_format(flow->to).text, name, name, flow->protocol->name);
    return NO_FEED;
}

/* A flow's first packets may be damaged, or heartbeats; they count once we know whose they are. */
static bool claim(struct flows *flows, struct flow *flow, int feed, struct error *err)
{
    const struct flow_sink *sink = flows->sink;
    if (feed < 0 || !sink->prepare(sink->context, flow->protocol, err))
        return false;
    flow->feed = feed;
    struct packet packet;
    for (size_t at = 0; next_packet(flow->held, &at, &packet); flows->foreign[FOREIGN_NO_FEED]--)
        if (!sink->take(sink->taker, feed, &packet, err))
            return false;
    return true;
}

static const char *appearance(const struct datagram *datagram)
{
    const struct protocol *protocol = protocol_recognise(datagram->payload, datagram->size);
    struct envelope envelope;
    if (protocol)
        return protocol->name;
    if (datagram->size >= 40 && datagram->payload[0] == 1 && datagram->payload[3] == 0x80)
        return "IEX-TP but not TOPS, DEEP or DEEP+";
    if (mold_open(datagram->payload, datagram->size, &envelope) == COUNT_STORED &&
        envelope_adds_up(&envelope, true))
        return "MoldUDP64 of an unknown protocol";
    return datagram->fault == COUNT_STORED ? "an unknown protocol" : "truncated or fragmented";
}

static struct flow *find_flow(struct flows *flows, const struct datagram *datagram)
{
    gint64 key = (gint64)datagram->to.port << 32 | datagram->to.address;
    if (LIKELY(flows->last && flows->last->key == key))
        return flows->last;
    struct flow *flow = g_hash_table_lookup(flows->table, &key);
    if (!flow && (g_hash_table_size(flows->table) < FLOWS_MAX ||
                  protocol_recognise(datagram->payload, datagram->size))) {
        flow = g_new(struct flow, 1);
        *flow = (struct flow){key, datagram->to, NO_FEED, .held = g_byte_array_new(),
                              .looks = appearance(datagram)};
        g_hash_table_insert(flows->table, &flow->key, flow);
    }
    return flows->last = flow;
}

ALWAYS_INLINE bool deliver(struct flows *flows, struct flow *flow, const struct packet *packet,
                           struct error *err)
{
    if (LIKELY(flow->feed != NO_FEED))
        return flows->sink->take(flows->sink->taker, flow->feed, packet, err);
    flows->foreign[FOREIGN_NO_FEED]++;
    flow->strays++;
    if (flow->protocol || (flows->held_bytes += sizeof *packet + packet->length) <= HELD_BYTES_MAX)
        keep_packet(flow->held, packet);
    return true;
}

static bool holds_much(const struct flow *flow)
{
    return flow->feed == NO_FEED && flow->held->len > HELD_BYTES_MAX;
}

/* A flow that has had only heartbeats waits for a later sample, unless there will be none. */
static bool end_sample(struct flows *flows, bool is_last, struct error *err)
{
    const struct ledger *ledger = NULL;
    for (size_t c = 0; c < flows->channels->len; c++)
        sample_finish(&((struct flow *)flows->channels->pdata[c])->sample);
    for (size_t c = 0; c < flows->channels->len; c++) {
        struct flow *flow = flows->channels->pdata[c];
        if (flow->feed != NO_FEED || (!flow->sample.marks && !is_last && !holds_much(flow)))
            continue;
        if ((!ledger && !(ledger = flows->sink->ledger(flows->sink->context, err))) ||
            !claim(flows, flow, choose_channel(flows, flow, ledger, err), err))
            return false;
    }
    for (size_t c = 0; c < flows->channels->len; c++)
        sample_clear(&((struct flow *)flows->channels->pdata[c])->sample);
    struct packet packet;
    struct datagram datagram = {0};
    for (size_t at = 0; next_packet(flows->waiting, &at, &packet);) {
        packet_parse(&packet, &datagram);
        if (!deliver(flows, find_flow(flows, &datagram), &packet, err))
            return false;
    }
    g_byte_array_set_size(flows->waiting, 0);
    return true;
}

static bool is_channel(const struct flow *flow)
{
    return flow->shares_session ||
           (flow->protocol && flow->protocol->hides_channel && flow->to.port);
}

/* Makes channels of a new `native` flow and any earlier one with its session. */
static void meet_sender(struct flows *flows, struct flow *flow, const struct datagram *datagram)
{
    memcpy(flow->sample.session, datagram->payload, MOLD_SESSION_SIZE);
    flow->opening = OPENING_PACKETS;
    for (size_t s = 0; s < flows->senders->len; s++) {
        struct flow *other = flows->senders->pdata[s];
        if (memcmp(other->sample.session, flow->sample.session, SESSION_SIZE) != 0)
            continue;
        if (!other->shares_session)
            g_ptr_array_add(flows->channels, other);
        flow->shares_session = other->shares_session = true;
    }
    g_ptr_array_add(flows->senders, flow);
    if (!flows->lineage)
        flows->lineage = lineage_new(flows->sink->plant);
}

static bool recognise(struct flows *flows, struct flow *flow, const struct datagram *datagram,
                      struct error *err)
{
    const struct protocol *protocol = protocol_recognise(datagram->payload, datagram->size);
    if (!protocol || (flows->protocol && protocol != flows->protocol))
        return true;
    flow->protocol = protocol;
    if (protocol == &native_protocol && flows->forced_feed < 0 && flow->to.port &&
        flows->senders->len < SAMPLED_MAX / 2)
        meet_sender(flows, flow, datagram);
    if (!is_channel(flow))
        return claim(flows, flow, choose_feed(flows, flow, err), err);
    if (flows->channels->len >= SAMPLED_MAX)
        return error_set(err, "there are more than %d groups of CTA and UTP; split the capture",
                         SAMPLED_MAX);
    g_ptr_array_add(flows->channels, flow);
    if (!flows->lineage)
        flows->lineage = lineage_new(flows->sink->plant);
    int feed = flows->forced_feed < 0 ? feed_with_line(flows->sink->plant, flow) : NO_FEED;
    return feed < 0 || claim(flows, flow, feed, err);
}

bool flows_add(struct flows *flows, const struct packet *packet, struct error *err)
{
    struct datagram datagram;
    enum foreign foreign = packet_parse(packet, &datagram);
    struct flow *flow = foreign == NOT_FOREIGN ? find_flow(flows, &datagram) : NULL;
    if (UNLIKELY(!flow)) {
        flows->foreign[foreign == NOT_FOREIGN ? FOREIGN_NO_FEED : foreign]++;
        return true;
    }
    if (UNLIKELY(!flow->protocol) && !recognise(flows, flow, &datagram, err))
        return false;
    bool is_sampling = flows->waiting->len;
    if (UNLIKELY(flow->opening) && !flow->shares_session) {
        flow->opening--;
        sample_add(&flow->sample, flows->lineage, flow->protocol, packet);
    }
    if (UNLIKELY(is_sampling || flow->feed == NO_FEED) && is_channel(flow))
        is_sampling |=
            sample_add(&flow->sample, flows->lineage, flow->protocol, packet) || holds_much(flow);
    if (LIKELY(!is_sampling))
        return deliver(flows, flow, packet, err);
    keep_packet(flows->waiting, packet);
    return flows->waiting->len < SAMPLE_BYTES || end_sample(flows, false, err);
}

bool flows_end(struct flows *flows, struct error *err)
{
    return end_sample(flows, true, err);
}

static int busier_first(const void *left, const void *right)
{
    const struct flow *a = left, *b = right;
    return (a->strays < b->strays) - (a->strays > b->strays);
}

void flows_describe_strays(const struct flows *flows, GString *text)
{
    g_autoptr(GList) list = g_list_sort(g_hash_table_get_values(flows->table), busier_first);
    size_t shown = 0;
    for (const GList *item = list; item && shown < 4; item = item->next, shown++) {
        const struct flow *flow = item->data;
        if (flow->feed == NO_FEED)
            g_string_append_printf(text, ", %" PRIu64 " UDP to %s (%s)", flow->strays,
                                   endpoint_format(flow->to).text, flow->looks);
    }
}
