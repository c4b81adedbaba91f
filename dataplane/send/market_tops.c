#include "dataplane/send/market_tops.h"

#include <math.h>

#include "base/clock.h"
#include "dataplane/feeds/iex_tp.h"

#define CHANNEL 1

void market_tops_session(uint32_t id, uint8_t session[SESSION_SIZE])
{
    store_u64(session, id | (uint64_t)CHANNEL << 32);
    store_u64(session + 8, IEX_TOPS_1_6);
}

size_t market_tops_message(const struct market_row *row, int64_t instant,
                           uint8_t message[TOPS_MESSAGE_MAX])
{
    bool is_quote = row->table == MARKET_BBO;
    message[0] = is_quote ? 'Q' : 'T';
    message[1] = 0;
    store_i64(message + 2, instant + UNIX_NS_AT_2000);
    for (size_t i = 0; i < MARKET_SYMBOL_SIZE; i++)
        message[10 + i] = row->bbo.sym[i] ? row->bbo.sym[i] : ' ';
    store_u32(message + 18, is_quote ? row->bbo.bsize : ceil(row->trade.size));
    store_i64(message + 22,
              llround((is_quote ? row->bbo.bid : row->trade.price) * IEX_PRICE_SCALE));
    store_i64(message + 30,
              is_quote ? llround(row->bbo.ask * IEX_PRICE_SCALE) : row->trade.tradeId);
    store_u32(message + 38, is_quote ? row->bbo.asize : 0);
    return is_quote ? 42 : 38;
}
