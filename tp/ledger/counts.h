/* tp/ledger/counts.h - what becomes of a feed's messages: each one received is counted exactly
 * once, as stored, duplicate, ignored or rejected. The numbers are in the journal; add only at the
 * end. */
#pragma once

enum fate { FATE_NONE, FATE_STORED, FATE_DUPLICATE, FATE_IGNORED, FATE_REJECTED, FATE_COUNT };

/* clang-format off */
#define COUNTS(X) /* tag, fate, name */ \
    X(STORED,          STORED,    "stored") \
    X(DUPLICATE,       DUPLICATE, "duplicate") \
    X(ROWS,            NONE,      "rows") \
    X(PACKETS,         NONE,      "packets") \
    X(HEARTBEATS,      NONE,      "heartbeats") \
    X(NO_ROW,          IGNORED,   "noRow")         /* A kind of message that makes none. */ \
    X(NO_TABLE,        IGNORED,   "noTable")       /* The schema leaves its table out. */ \
    X(TRUNCATED,       REJECTED,  "truncated")     /* Fewer bytes than IP or UDP says. */ \
    X(FRAGMENT,        REJECTED,  "fragment") \
    X(BAD_CHECKSUM,    REJECTED,  "badChecksum")   /* As the NIC reports. */ \
    X(BAD_HEADER,      REJECTED,  "badHeader")     /* Too short, or not this protocol. */ \
    X(BAD_LENGTH,      REJECTED,  "badLength")     /* The messages do not add up to the packet. */ \
    X(BAD_MESSAGE,     REJECTED,  "badMessage")    /* Not the length that its kind has. */ \
    X(BAD_TIME,        REJECTED,  "badTime") \
    X(BAD_SYMBOL,      REJECTED,  "badSymbol") \
    X(BAD_VALUE,       REJECTED,  "badValue")      /* Does not fit its column. */ \
    X(UNKNOWN_TABLE,   REJECTED,  "unknownTable") \
    X(SCHEMA_MISMATCH, REJECTED,  "schemaMismatch") \
    X(RELAYED,         IGNORED,   "relayed")       /* Passed on to subscribers, and in no table. */ \
    X(FILTERED,        IGNORED,   "filtered")      /* By the feed's message filter. */ \
    X(UNLISTED,        IGNORED,   "unlisted")      /* Not in the feed's symbol list. */ \
    X(UNKNOWN_ORDER,   IGNORED,   "unknownOrder")  /* It made no row, and changed no book. */ \
    X(UNKNOWN_ORDER_ROWS, NONE,   "unknownOrderRows") /* Such a message that did make one. */ \
    X(UNNAMED,         NONE,      "unnamed")       /* Messages stored under a name like #123. */ \
    X(DOUBTFUL_QUOTES, NONE,      "doubtfulQuotes") /* From a book that may be wrong. */ \
    X(UNFIT_ROWS,      NONE,      "unfitRows")     /* Left out, of a message that made others. */ \
    X(BOOK_FULL,       NONE,      "bookFull")      /* Orders and levels that a book had no room for. */ \
    X(WILD,            REJECTED,  "wildNumber")    /* The packets around it belie its number or session. */ \
    X(STRAY_ADDS,      NONE,      "strayAdds")     /* Orders with no shares, or an id that is in use. */ \
    X(LATE,            NONE,      "late")          /* Of those stored: fills of a gap, and backfill. */ \
    X(DERIVED,         IGNORED,   "derived")       /* A copy of rows that this plant derives itself. */ \
    X(UNPRICED,        NONE,      "unpriced")      /* Executions whose trade waits for their order. */ \
    X(PRICED_LATE,     NONE,      "pricedLate")    /* Those of them that have had it since. */
/* clang-format on */

#define COUNT_TAG(TAG, FATE, NAME) COUNT_##TAG,
enum count { COUNTS(COUNT_TAG) COUNT_KINDS };

struct count_info {
    enum fate fate;
    const char *name;
};
extern const struct count_info count_info[COUNT_KINDS];
