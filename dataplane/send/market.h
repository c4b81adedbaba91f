/* dataplane/send/market.h - a made-up stock market: the quotes and trades that `tickctl gen` sends.
 *
 * The rows depend on the options alone. A session runs from 09:30 to 16:00, and the next one is on
 * the next weekday. Each second's rows are spread evenly over it. Threads: one to a market. */
#pragma once

#include "base/error.h"
#include "store/types.h"

#define MARKET_SYMBOLS_MAX 10000000
#define MARKET_RATE_MAX 1000000000
#define MARKET_SESSION_SECONDS 23400
#define MARKET_SYMBOL_SIZE 8 /* Padded with NULs, of which there is at least one. */

struct market_options {
    uint32_t bbo, trades; /* In each market second. */
    uint64_t seconds;     /* 0: endless. */
    uint32_t symbols;     /* The nth is picked 1/n as often as the first. */
    uint64_t seed;
    int32_t date; /* Of the first session. */
};

/* The built-in schema's tables, column for column, without recvTime. */
struct __attribute__((packed)) market_bbo {
    int64_t time;
    char sym[MARKET_SYMBOL_SIZE];
    char ex;
    double bid;
    int32_t bsize;
    double ask;
    int32_t asize;
    char cond;
    int64_t seq;
    char nationalBBOIndicator, finraBBOIndicator, finraADFMpidIndicator, corr, source;
    char retailInterestIndicator, shortSaleRestrictionIndicator, LULDBBOIndicator;
    char SIPGeneratedMessageIdentifier, nationalBBOLULDIndicator;
    int64_t participantTimestamp, FINRAADFTimestamp;
    char FINRAADFMarketParticipantQuoteIndicator, securityStatusIndicator;
};

struct __attribute__((packed)) market_trade {
    int64_t time;
    char sym[MARKET_SYMBOL_SIZE];
    char ex;
    char cond[MARKET_SYMBOL_SIZE];
    double size, price;
    char stop[MARKET_SYMBOL_SIZE];
    int16_t corr;
    int64_t seq, tradeId;
    char source;
    char tradeReportingFacility[MARKET_SYMBOL_SIZE];
    int64_t participantTimestamp, tradeReportingFacilityTRFTimestamp;
    uint8_t tradeThroughExemptIndicator;
};

enum market_table { MARKET_BBO, MARKET_TRADE, MARKET_TABLE_COUNT };

struct market_row {
    enum market_table table;
    int32_t date;
    int64_t offset_ns; /* Market time since the start; nights and weekends take none. */
    union {
        struct market_bbo bbo;
        struct market_trade trade;
        uint8_t bytes[sizeof(struct market_trade)];
    };
};

/* The two structs above, for code that walks their columns. */
struct market_layout {
    const char *name;
    size_t row_size, column_count;
    const struct market_column {
        const char *name;
        enum type type;
        size_t offset;
    } * columns;
};
extern const struct market_layout market_layouts[MARKET_TABLE_COUNT];

struct market;

MUST_USE struct market *market_new(const struct market_options *options, struct error *err);
void market_free(struct market *market);

/* The next row in time order, or false at the end. */
bool market_next(struct market *market, struct market_row *row);
