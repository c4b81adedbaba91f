/* ctl/tickd/supervisor.h - starts the plant's processes, restarts any that dies, and answers for
 * the plant on DIR/run/tickd.sock. It has one thread, so that it can fork. */
#pragma once

#include "ctl/tickd/config.h"

/* Runs until SIGTERM or SIGINT. False if the plant could not start, or stop cleanly. */
MUST_USE bool supervise(const struct config *config, struct error *err);
