/* tp/derived/outlet.h - a derived table's rows on their way to the journal, and the mark that goes
 * with them. It runs in a statement. Threads: one. */
#pragma once

#include "store/value.h"
#include "tp/derived/derived.h"
#include "tp/publish/publisher.h"

/* The two numbers of a derived table's run in the ledger. */
enum {
    MARK_RESUME,  /* Every row before this position has had its effect; or see UNFILLED. */
    MARK_REACHED, /* The instant before which it has published all that it was given. */
};

/* Until the first fill, MARK_RESUME is this bit and the position at which the table began, or 0. */
#define UNFILLED (UINT64_C(1) << 62)

/* 0 until the first fill. */
static inline uint64_t filled_to(const struct numbering *numbering)
{
    return numbering->mark[MARK_RESUME] & UNFILLED ? 0 : numbering->mark[MARK_RESUME];
}

struct outlet {
    const struct table_def *def;
    struct publisher *publisher;
    struct numbering *numbering;
    struct derived_board *board;
    struct link *link;
    bool has_rows;   /* Since the last commit. */
    int64_t sent_ns; /* When it last had any. */
};

/* `rows` has the table's columns. */
void outlet_send(struct outlet *outlet, int32_t date, struct value *rows);
/* Queues what was sent, and then the mark. A `resume` of 0 leaves MARK_RESUME as it is. */
void outlet_commit(struct outlet *outlet, uint64_t resume, int64_t reached);
