/* tp/journal/frame.h - the journal's unit: a checksummed frame of records. Format version 1.
 *
 * A position counts bytes of journal, so a frame's position and size give the next one's. All is
 * little-endian. A frame is a multiple of 64 bytes and a record of 8; a zero record ends the list.
 * Readers skip records of kinds that they do not know. */
#pragma once

#include "base/checksum.h"
#include "store/rows.h"

#define JOURNAL_FORMAT 1
#define JOURNAL_START 4096 /* The position of a new plant's first frame. */
#define FRAME_UNIT 64
#define FRAME_MAX (2 * MIB)

enum frame_kind {
    FRAME_DATA,
    FRAME_PAD,  /* Covers a reservation that a crash left unfinished. Its content means nothing. */
    FRAME_STOP, /* The last frame before a clean stop. */
};

struct frame {
    /* The position XOR the plant's random id, so that neither an earlier lap of the ring nor bytes
     * from the network pass for a frame. Stored last, which finishes the frame. Edge FINISHED. */
    uint64_t stamp;
    uint32_t crc; /* Of everything after this field. */
    uint32_t size;
    uint32_t schema_version;
    uint32_t kind;
    int64_t time; /* When its last packet arrived. */
};

enum record_kind {
    RECORD_END,
    RECORD_ROWS,
    RECORD_SPAN,
    RECORD_COUNTS,
    RECORD_RAW,
    RECORD_QUEUED,
    RECORD_MARK,
    RECORD_RELAYED, /* A rows_record that only subscribers get. */
    RECORD_NOTICE,
    RECORD_KEPT, /* In tp/ledger/kept.h. */
    RECORD_PACKET,
};

struct record {
    uint8_t kind;
    uint8_t detail;
    uint16_t subject; /* A table's number for rows, else a feed's. */
    uint32_t size;
};

#define ROWS_LATE 0x80 /* In `detail`, whose other bits count the words of `columns`. */
struct rows_record {
    struct record record;
    int32_t date;
    uint16_t count, stride;
    uint64_t columns[]; /* Then the rows. */
};

#define SESSION_SIZE 16
/* In place of a line's number. */
#define LINE_LOAD 0xff     /* From a capture file. */
#define LINE_SEVERAL 0xfe  /* From any of the feed's lines. */
#define LINE_RECOVERY 0xfd /* From a retransmission server. */

/* What became of a range of sequence numbers. `detail` is an enum range_state. */
struct span_record {
    struct record record;
    uint32_t run;
    uint8_t line;
    uint8_t skipped; /* The range_state of any numbers between the run's highest and `from`. */
    uint8_t
        begins_run; /* Then the run takes over what was filed under the one before by mistake. */
    uint8_t stands_apart; /* Its source did not come straight on from the number before. */
    uint8_t session[SESSION_SIZE];
    uint64_t from, to; /* Inclusive. from = to + 1 only says that numbers up to `to` exist. */
    int64_t first_time, time_min, time_max; /* Of the messages; nulls if none had a time. */
};

/* `detail` is the line. */
struct counts_record {
    struct record record;
    int32_t date;         /* Of the messages. */
    int32_t arrival_date; /* In UTC. */
    int64_t time_max;     /* Of the rows stored, or null. */
    struct count_entry {
        uint32_t count; /* An enum count. */
        uint32_t amount;
    } entries[];
};

#define RAW_LINK_IPC 0xffff /* No packet, but a kdb+ call, in pieces if it is long. */

/* A packet that was rejected, whole or in part. `detail` is the enum count that says why. */
struct raw_record {
    struct record record;
    int64_t time;
    uint32_t length;
    uint16_t link; /* An enum link_type: which headers `bytes` begins with. */
    uint8_t line, unused;
    uint8_t bytes[];
};

/* A packet of a feed with raw capture, as it arrived. `detail` is the line. */
struct packet_record {
    struct record record;
    int64_t time;
    int32_t given_date; /* Of a load's bare times of day, or null. */
    uint32_t length;
    uint16_t link, unused[3];
    uint8_t bytes[];
};
static_assert(sizeof(struct packet_record) == 32, "this is stored");

/* Where the frame ended in the queue that it came by, whose number is `subject`. */
struct queued_record {
    struct record record;
    uint64_t token, end;
};

/* A source's own note of how far a run has got. */
struct mark_record {
    struct record record;
    uint32_t run, unused;
    uint64_t mark[2];
};

enum notice_kind {
    NOTICE_DAY_END, /* The date was closed by hand, or by an upstream. */
    NOTICE_LOADED,  /* Rows of the table `subject` went straight to parts. */
    NOTICE_ROLLED,  /* The derived tables have published all that was open before this date. */
};

/* `detail` is an enum notice_kind. */
struct notice_record {
    struct record record;
    int32_t date;
    uint32_t unused;
    uint64_t rows, id; /* As in tp/loaded.h. */
};

static_assert(sizeof(struct queued_record) == 24 && sizeof(struct mark_record) == 32 &&
                  sizeof(struct notice_record) == 32,
              "these are stored");
static_assert(sizeof(struct frame) == 32 && sizeof(struct rows_record) == 16 &&
                  sizeof(struct span_record) == 72 && sizeof(struct counts_record) == 24 &&
                  sizeof(struct raw_record) == 24,
              "these are stored");

static inline bool frame_size_is_sane(uint64_t size)
{
    return size >= FRAME_UNIT && size <= FRAME_MAX && size % FRAME_UNIT == 0;
}

static inline uint32_t frame_checksum(const struct frame *frame)
{
    return crc32c(0, &frame->size, frame->size - offsetof(struct frame, size));
}

static inline const struct record *frame_first_record(const struct frame *frame)
{
    static const struct record end = {RECORD_END};
    return frame->kind == FRAME_DATA ? (const struct record *)(frame + 1) : &end;
}

static inline const struct record *record_next(const struct record *record)
{
    return (const struct record *)((const char *)record + record->size);
}

#define FOR_EACH_RECORD(each, frame)                                                      \
    for (const struct record *each = frame_first_record(frame); each->kind != RECORD_END; \
         each = record_next(each))

static inline struct row_block record_block(const struct record *record)
{
    const struct rows_record *rows = (const struct rows_record *)record;
    uint32_t words = record->detail & ~ROWS_LATE;
    return (struct row_block){
        .table = record->subject,
        .stride = rows->stride,
        .late = record->detail & ROWS_LATE,
        .date = rows->date,
        .count = rows->count,
        .word_count = words,
        .columns = rows->columns,
        .rows = (const uint8_t *)(rows->columns + words),
    };
}
