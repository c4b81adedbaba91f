/* ctl/tickctl/sending.h - what `gen` and `replay` share: where packets go, their pace, and Ctrl-C.
 */
#pragma once

#include <argp.h>

#include "dataplane/send/sender.h"

struct outlet_flags {
    enum sender_kind kind;
    const char *target; /* NULL if none was given. */
    struct endpoint to; /* Port 0 if it was not given. */
    bool is_ipc;        /* `target` is a port that takes .u.upd, and `kind` means nothing. */
};

/* A child parser for --pcap, --iface, --memif, --connect and --to. */
extern const struct argp outlet_argp;

/* After this, SIGINT and SIGTERM only set what stop_requested() gives. */
void stop_on_signals(void);
bool stop_requested(void);

struct pace {
    int64_t began_ns, now_ns; /* Both on the steady clock; `now_ns` may be stale. */
};

struct pace pace_begin(void);
/* Whether it is too early for what is due so long after the beginning. */
bool pace_is_early(struct pace *pace, int64_t offset_ns);
void pace_wait(struct pace *pace, int64_t offset_ns);
