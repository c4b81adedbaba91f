/* dataplane/send/market_tops.h - the made-up market as IEX TOPS 1.6 messages, with what those can
 * hold: time, symbol, prices, whole sizes and a trade's id. */
#pragma once

#include "dataplane/send/market.h"
#include "tp/journal/frame.h"

#define TOPS_MESSAGE_MAX 42

/* `session` becomes that of struct envelope. */
void market_tops_session(uint32_t id, uint8_t session[SESSION_SIZE]);
/* Gives the size. */
size_t market_tops_message(const struct market_row *row, int64_t instant,
                           uint8_t message[TOPS_MESSAGE_MAX]);
