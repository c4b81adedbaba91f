/* ctl/status.h - the report behind `tickctl status`, and the verdict on the plant's health. */
#pragma once

#include "ctl/engine/engine.h"
#include "ctl/gateway/board.h"
#include "ctl/gateways.h"
#include "ctl/writer/writer.h"
#include "dataplane/capture.h"
#include "tp/live.h"

/* Shared by the plant's processes for as long as the supervisor lives. */
struct board {
    struct capture_board capture;
    struct writer_board writer;
    struct gateway_board gateways[GATEWAYS_MAX];
    struct engine_board engine;
};

struct running_plant {
    const struct capture_options *options;
    const struct board *board;
    bool pool_is_huge;
    json_t *processes, *listeners; /* Taken by the report. */
    const struct trends *trends;
    bool is_basic;
};

/* `running` is NULL if no plant runs. While capture starts, `live` may lack its ring or RDB. */
json_t *status_report(const struct live *live, const struct running_plant *running);

/* Asks the supervisor for its report. Unless `since` is STATUS_NO_TRENDS, that has `trends` too:
 * the moments after that beat (ctl/metrics/trends.h). */
MUST_USE json_t *status_fetch(const char *directory, int64_t since, struct error *err);
#define STATUS_NO_TRENDS (-1)

/* Rule 4's five counts, the reasons behind them, and packets, heartbeats and rows. */
json_t *status_of_tally(const struct tally *tally);
