/* Each symbol's price is a random walk, pulled towards an anchor that it reaches at the close.
 * Whatever is too slow to draw for each row is drawn at the start, into tables of 256. */
#include "dataplane/send/market.h"

#include <glib.h>
#include <math.h>

#include "base/clock.h"

#define OPEN_NS (9 * NS_PER_HOUR + 30 * NS_PER_MINUTE)
#define DRAWS 256
#define DRAW_STEP UINT64_C(0x9e3779b97f4a7c15)
#define DAY_VOLATILITY 0.0375
#define DAY_DRIFT 0.0004
#define TICK_VOLATILITY_MAX 0.0003

struct listing {
    alignas(CACHE_LINE) char name[MARKET_SYMBOL_SIZE];
    double cents;
    float anchor, first_cents;
    float volatility, seconds_per_tick;
    int32_t bid, ask; /* The latest quote, in cents. */
    int64_t trades;
};

/* Walker's alias method: a slot gives its own symbol below `threshold`, else `other`. */
struct alias {
    uint32_t threshold, other;
};

/* One table's rows within the second. Times are nanoseconds with 32 bits of fraction. */
struct stream {
    uint64_t time, step;
    uint32_t left;
    int64_t seq;
};

struct market {
    struct market_options options;
    uint64_t random, seconds_begun;
    int32_t date;
    int64_t second_ns, second_offset_ns;
    float per_second_left;
    struct stream quotes, trades;
    struct listing *listings;
    struct alias *aliases;
    float normals[DRAWS];
    int32_t lots[DRAWS];
    struct market_bbo quote_forms[DRAWS];
    struct market_trade trade_forms[DRAWS];
};

/* clang-format off */
static const struct { char name[MARKET_SYMBOL_SIZE]; float price; } familiar[] = {
    {"AAPL", 228.1f}, {"NVDA", 131.4f}, {"MSFT", 415.2f}, {"SPY", 587.6f},  {"AMZN", 197.9f},
    {"TSLA", 251.5f}, {"GOOG", 172.3f}, {"QQQ", 503.7f},  {"BRK.B", 456.2f}, {"IBM", 214.8f},
    {"META", 572.4f}, {"XOM", 117.3f},  {"JPM", 238.5f},  {"AMD", 141.9f},  {"INTC", 23.2f},
    {"WMT", 84.6f},   {"F", 10.7f},     {"PFE", 26.4f},   {"BAC", 45.1f},   {"T", 22.3f},
    {"CSCO", 57.8f},  {"ORCL", 183.2f}, {"DIS", 101.6f},  {"V", 306.9f},    {"KO", 63.4f},
    {"UNH", 592.1f},  {"HD", 404.3f},   {"NFLX", 722.8f}, {"LLY", 701.5f},  {"RTX", 121.7f},
    {"EBAY", 61.9f},  {"YUM", 135.6f},  {"CAT", 387.2f},  {"ZM", 81.3f},    {"GE", 178.4f},
    {"BF.B", 41.5f},  {"PEP", 163.8f},  {"MRK", 99.2f},   {"VZ", 41.1f},    {"JNJ", 154.7f},
    {"SNAP", 11.2f},  {"DELL", 134.9f}, {"UBER", 71.6f},  {"GS", 589.3f},   {"WFC", 72.8f},
    {"HPQ", 36.9f},   {"NOK", 4.5f},    {"LCID", 2.2f},   {"AIG", 75.4f},   {"CVX", 158.1f},
    {"DNA", 0.3f},
};

#define BBO(NAME, TYPE) {#NAME, TYPE_##TYPE, offsetof(struct market_bbo, NAME)}
static const struct market_column bbo_columns[] = {
    BBO(time, TIMESPAN), BBO(sym, SYMBOL), BBO(ex, CHAR), BBO(bid, FLOAT), BBO(bsize, INT),
    BBO(ask, FLOAT), BBO(asize, INT), BBO(cond, CHAR), BBO(seq, LONG),
    BBO(nationalBBOIndicator, CHAR), BBO(finraBBOIndicator, CHAR),
    BBO(finraADFMpidIndicator, CHAR), BBO(corr, CHAR), BBO(source, CHAR),
    BBO(retailInterestIndicator, CHAR), BBO(shortSaleRestrictionIndicator, CHAR),
    BBO(LULDBBOIndicator, CHAR), BBO(SIPGeneratedMessageIdentifier, CHAR),
    BBO(nationalBBOLULDIndicator, CHAR), BBO(participantTimestamp, TIMESPAN),
    BBO(FINRAADFTimestamp, TIMESPAN), BBO(FINRAADFMarketParticipantQuoteIndicator, CHAR),
    BBO(securityStatusIndicator, CHAR),
};

#define TRADE(NAME, TYPE) {#NAME, TYPE_##TYPE, offsetof(struct market_trade, NAME)}
static const struct market_column trade_columns[] = {
    TRADE(time, TIMESPAN), TRADE(sym, SYMBOL), TRADE(ex, CHAR), TRADE(cond, SYMBOL),
    TRADE(size, FLOAT), TRADE(price, FLOAT), TRADE(stop, SYMBOL), TRADE(corr, SHORT),
    TRADE(seq, LONG), TRADE(tradeId, LONG), TRADE(source, CHAR),
    TRADE(tradeReportingFacility, SYMBOL), TRADE(participantTimestamp, TIMESPAN),
    TRADE(tradeReportingFacilityTRFTimestamp, TIMESPAN),
    TRADE(tradeThroughExemptIndicator, BOOLEAN),
};
/* clang-format on */

const struct market_layout market_layouts[MARKET_TABLE_COUNT] = {
    [MARKET_BBO] = {"bbo", sizeof(struct market_bbo), COUNT_OF(bbo_columns), bbo_columns},
    [MARKET_TRADE] = {"trade", sizeof(struct market_trade), COUNT_OF(trade_columns), trade_columns},
};

/* SplitMix64. */
ALWAYS_INLINE uint64_t draw(uint64_t *state)
{
    uint64_t bits = *state += DRAW_STEP;
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static double draw_uniform(uint64_t *state)
{
    return (double)(draw(state) >> 11) * 0x1p-53;
}

/* A sum of uniforms needs no libm, whose last bits differ between machines. */
static double draw_normal(uint64_t *state)
{
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += draw_uniform(state);
    return sum;
}

static char draw_letter(uint64_t *state, const char *letters)
{
    return letters[draw(state) % strlen(letters)];
}

/* Every name of four letters in a scattered order, then those of five. */
static void invent_name(uint64_t number, char *name)
{
    const uint64_t short_names = 26 * 26 * 26 * 26;
    int length = number < short_names ? 4 : 5;
    number *= 7368787; /* A prime, so that no name comes twice. */
    for (int i = 0; i < length; i++, number /= 26)
        name[i] = 'A' + number % 26;
}

static bool is_familiar(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(familiar); i++)
        if (load_u64(familiar[i].name) == load_u64(name))
            return true;
    return false;
}

static void list_symbols(struct market *market, double total_weight)
{
    double rate = (double)market->options.bbo + market->options.trades;
    uint64_t invented = 1, random = 0; /* A symbol starts at the same price whatever the seed. */
    for (size_t i = 0; i < market->options.symbols; i++) {
        struct listing *listing = &market->listings[i];
        if (i < COUNT_OF(familiar)) {
            memcpy(listing->name, familiar[i].name, MARKET_SYMBOL_SIZE);
            listing->first_cents = familiar[i].price * 100;
        } else {
            do
                invent_name(invented++, listing->name);
            while (is_familiar(listing->name));
            double level = draw_uniform(&random);
            listing->first_cents = 100 + 40000 * level * level * level;
        }
        listing->cents = listing->anchor = listing->first_cents;
        listing->bid = listing->cents;
        listing->ask = listing->bid + 1;
        listing->seconds_per_tick = (i + 1) * total_weight / rate;
        listing->volatility =
            fmin(TICK_VOLATILITY_MAX,
                 DAY_VOLATILITY * sqrt((double)listing->seconds_per_tick / MARKET_SESSION_SECONDS));
    }
}

/* The weights fall with the number, so the rarest slots are topped up from the last common symbol
 * that has any to spare. */
static void build_aliases(struct market *market, double total_weight)
{
    uint32_t count = market->options.symbols;
    double scale = count / total_weight;
    uint32_t giver = MAX((uint32_t)scale, 1) - 1, first_rare = giver + 1;
    double spare = scale / (giver + 1);
    for (uint32_t i = 0; i < count; i++)
        market->aliases[i] = (struct alias){0, i};
    for (uint32_t i = first_rare; i < count; i++) {
        double weight = scale / (i + 1);
        market->aliases[i] = (struct alias){weight * UINT32_MAX, giver};
        for (spare -= 1 - weight; spare < 1 && giver > 0; giver--) {
            market->aliases[giver] = (struct alias){fmax(spare, 0) * UINT32_MAX, giver - 1};
            spare = scale / giver - (1 - spare);
        }
    }
}

static void draw_quote_form(uint64_t *random, struct market_bbo *form)
{
    form->ex = draw_letter(random, "NNNTTTTPPZZKKJYVUBAHX");
    form->cond = draw_letter(random, "RRRRRRRRRRRRROYAB");
    form->nationalBBOIndicator = draw_letter(random, "AAAAGTU");
    form->finraBBOIndicator = draw_letter(random, "AAAB");
    form->finraADFMpidIndicator = draw_letter(random, "0001");
    form->corr = draw_letter(random, "AAAAAAAB");
    form->source = draw_letter(random, "CN");
    form->retailInterestIndicator = draw_letter(random, "ABC");
    form->shortSaleRestrictionIndicator = draw_letter(random, "0000000ACDE");
    form->LULDBBOIndicator = draw_letter(random, "AB");
    form->SIPGeneratedMessageIdentifier = draw_letter(random, "ES");
    form->nationalBBOLULDIndicator = draw_letter(random, "AAAAABCD");
    form->FINRAADFMarketParticipantQuoteIndicator = draw_letter(random, "012");
    form->securityStatusIndicator = draw_letter(random, "TTTTTTGI");
}

static void draw_trade_form(uint64_t *random, struct market_trade *form)
{
    static const char conditions[][MARKET_SYMBOL_SIZE] = {"R", "R", "R",  "R", "R", "F",
                                                          "F", "I", "FI", "I", "W", "4B"};
    form->ex = draw_letter(random, "DDDDDDNNTTTPPZKJYVU");
    memcpy(form->cond, conditions[draw(random) % COUNT_OF(conditions)], MARKET_SYMBOL_SIZE);
    form->stop[0] = draw_letter(random, "NNNNNNNNNNNNNNNY");
    form->corr = draw(random) % 64 == 0;
    form->source = draw_letter(random, "CN");
    form->tradeReportingFacility[0] = draw_letter(random, "QQQNB");
    form->tradeThroughExemptIndicator = form->cond[0] == 'F';
}

static void draw_tables(struct market *market)
{
    for (size_t i = 0; i < DRAWS; i++) {
        /* In opposite pairs, or prices would drift. */
        double normal = fmin(fabs(draw_normal(&market->random)), 2);
        market->normals[i] = i % 2 ? -market->normals[i - 1] : normal;
        double size = draw_uniform(&market->random);
        market->lots[i] = 1 + (int32_t)(99 * size * size * size);
        draw_quote_form(&market->random, &market->quote_forms[i]);
        draw_trade_form(&market->random, &market->trade_forms[i]);
    }
}

struct market *market_new(const struct market_options *options, struct error *err)
{
    assert(options->symbols >= 1 && options->symbols <= MARKET_SYMBOLS_MAX);
    if (!options->bbo && !options->trades) {
        error_set(err, "there is nothing to generate: give --bbo or --trades a rate above 0");
        return NULL;
    }
    struct market *market = g_new0(struct market, 1);
    market->options = *options;
    market->date = options->date;
    market->random = options->seed;
    market->random = draw(&market->random) + options->date;
    market->listings = g_aligned_alloc0(options->symbols, sizeof(struct listing), CACHE_LINE);
    market->aliases = g_new(struct alias, options->symbols);
    double total_weight = 0;
    for (uint32_t i = 1; i <= options->symbols; i++)
        total_weight += 1.0 / i;
    list_symbols(market, total_weight);
    build_aliases(market, total_weight);
    draw_tables(market);
    return market;
}

void market_free(struct market *market)
{
    if (!market)
        return;
    g_aligned_free(market->listings);
    g_free(market->aliases);
    g_free(market);
}

/* Neighbours in the list move together with a correlation of 0.5, and all others with 0.1. */
static void begin_session(struct market *market)
{
    double common = draw_normal(&market->random), before = draw_normal(&market->random);
    for (size_t i = 0; i < market->options.symbols; i++) {
        struct listing *listing = &market->listings[i];
        double after = draw_normal(&market->random), own = draw_normal(&market->random);
        double move = DAY_DRIFT +
                      DAY_VOLATILITY * (sqrt(0.1) * (common + own) + sqrt(0.4) * (before + after));
        double ratio = listing->anchor * (1 + move) / listing->first_cents;
        listing->anchor *= ratio > 3 || ratio < 1.0 / 3 ? 1 - move : 1 + move;
        listing->trades = 0;
        before = after;
    }
    market->quotes.seq = market->trades.seq = 0;
}

static void begin_stream(struct stream *stream, uint32_t rate, double phase)
{
    stream->left = rate;
    stream->step = rate ? ((uint64_t)NS_PER_SECOND << 32) / rate : 0;
    stream->time = rate ? (uint64_t)(stream->step * phase) : UINT64_MAX;
}

static NEVER_INLINE bool begin_second(struct market *market)
{
    uint64_t number = market->seconds_begun, second = number % MARKET_SESSION_SECONDS;
    if (number && number == market->options.seconds)
        return false;
    if (number && !second) {
        do
            market->date++;
        while ((market->date % 7 + 7) % 7 < 2); /* Date 0 was a Saturday. */
    }
    if (!second)
        begin_session(market);
    market->seconds_begun++;
    market->second_offset_ns = number * NS_PER_SECOND;
    market->second_ns = OPEN_NS + second * NS_PER_SECOND;
    market->per_second_left = 1.0f / (MARKET_SESSION_SECONDS - second);
    begin_stream(&market->quotes, market->options.bbo, 0);
    begin_stream(&market->trades, market->options.trades, 0.618);
    return true;
}

/* Gives the row's time of day. */
ALWAYS_INLINE int64_t advance(struct market *market, struct stream *stream, struct market_row *row)
{
    int64_t ns = stream->time >> 32;
    stream->time = --stream->left ? stream->time + stream->step : UINT64_MAX;
    stream->seq++;
    row->date = market->date;
    row->offset_ns = market->second_offset_ns + ns;
    return market->second_ns + ns;
}

ALWAYS_INLINE uint32_t slot_of(const struct market *market, uint64_t bits)
{
    return (bits >> 32) * market->options.symbols >> 32;
}

ALWAYS_INLINE struct listing *listing_of(const struct market *market, uint64_t bits)
{
    uint32_t slot = slot_of(market, bits);
    struct alias alias = market->aliases[slot];
    uint32_t own = -(uint32_t)((uint32_t)bits < alias.threshold); /* No branch to mispredict. */
    return &market->listings[(slot & own) | (alias.other & ~own)];
}

/* A row takes two draws, so those of later rows are known, and their symbols can be fetched. */
ALWAYS_INLINE uint64_t draw_of_later_row(const struct market *market, uint64_t rows)
{
    return draw(&(uint64_t){market->random + 2 * rows * DRAW_STEP});
}

ALWAYS_INLINE struct listing *move_a_price(struct market *market, uint8_t step)
{
    __builtin_prefetch(&market->aliases[slot_of(market, draw_of_later_row(market, 4))]);
    __builtin_prefetch(listing_of(market, draw_of_later_row(market, 2)), 1);
    struct listing *listing = listing_of(market, draw(&market->random));
    float pull = MIN(listing->seconds_per_tick * market->per_second_left, 1.0f);
    listing->cents += listing->cents * (listing->volatility * market->normals[step]) +
                      (listing->anchor - listing->cents) * pull;
    return listing;
}

ALWAYS_INLINE void make_quote(struct market *market, struct market_row *row, uint64_t bits)
{
    struct listing *listing = move_a_price(market, bits);
    int32_t cents = listing->cents, widest = 2 + cents / 4096;
    listing->bid = cents - ((bits >> 8 & 15) * widest >> 4);
    listing->ask = cents + 1 + ((bits >> 12 & 15) * widest >> 4);
    struct market_bbo *bbo = &row->bbo;
    *bbo = market->quote_forms[(uint8_t)(bits >> 16)];
    int64_t time = advance(market, &market->quotes, row);
    row->table = MARKET_BBO;
    bbo->time = time;
    memcpy(bbo->sym, listing->name, MARKET_SYMBOL_SIZE);
    bbo->bid = listing->bid / 100.0;
    bbo->ask = listing->ask / 100.0;
    bbo->bsize = market->lots[(uint8_t)(bits >> 24)];
    bbo->asize = market->lots[(uint8_t)(bits >> 32)];
    bbo->seq = market->quotes.seq;
    bbo->participantTimestamp = time - 20 * NS_PER_US - (int64_t)(bits >> 46);
    bbo->FINRAADFTimestamp = time - (int64_t)(bits >> 50);
}

static void make_trade(struct market *market, struct market_row *row, uint64_t bits)
{
    struct listing *listing = move_a_price(market, bits);
    struct market_trade *trade = &row->trade;
    *trade = market->trade_forms[(uint8_t)(bits >> 16)];
    int64_t time = advance(market, &market->trades, row);
    row->table = MARKET_TRADE;
    trade->time = time;
    memcpy(trade->sym, listing->name, MARKET_SYMBOL_SIZE);
    if (!market->options.bbo) {
        listing->bid = listing->cents;
        listing->ask = listing->bid + 1;
    }
    int halves = (bits >> 8 & 255) * 3 >> 8; /* At the bid, the middle or the ask. */
    trade->price = (2 * listing->bid + halves * (listing->ask - listing->bid)) / 200.0;
    bool odd_lot = trade->cond[0] == 'I' || trade->cond[1] == 'I';
    trade->size = market->lots[(uint8_t)(bits >> 24)] * (odd_lot ? 1 : 100);
    trade->seq = market->trades.seq;
    trade->tradeId = ++listing->trades;
    trade->participantTimestamp = time - 20 * NS_PER_US - (int64_t)(bits >> 46);
    trade->tradeReportingFacilityTRFTimestamp = time - (int64_t)(bits >> 50);
}

bool market_next(struct market *market, struct market_row *row)
{
    if (UNLIKELY(!(market->quotes.left | market->trades.left)) && !begin_second(market))
        return false;
    uint64_t bits = draw(&market->random);
    if (market->quotes.time <= market->trades.time)
        make_quote(market, row, bits);
    else
        make_trade(market, row, bits);
    return true;
}
