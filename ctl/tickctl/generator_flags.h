/* ctl/tickctl/generator_flags.h - the flags that `gen` and `demo` share. */
#pragma once

#include <argp.h>

#include "dataplane/send/market.h"

struct generator_flags {
    struct market_options market;
    double speedup; /* Market seconds to a real one. 0: as fast as possible. */
};

/* The date is today's in the default time zone. */
struct generator_flags generator_flags_default(void);

/* A child parser. Its input is a `struct generator_flags` that already holds the defaults. */
extern const struct argp generator_argp;
