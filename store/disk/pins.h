/* store/disk/pins.h - which generations of the manifest are still being read.
 *
 * A pin is a read lock on byte `generation` of the plant's directory itself. The kernel drops it
 * with the process, and it needs no running plant and no writable file.
 *
 *     reader: pin, then check that the generation is still current
 *     writer: replace the manifest, then look for pins
 *
 * Locks belong to one `struct pins`, which does not count them. */
#pragma once

#include "base/error.h"

struct pins {
    int fd;
};

MUST_USE bool pins_open(struct pins *pins, const char *directory, struct error *err);
void pins_close(struct pins *pins);

MUST_USE bool pins_take(struct pins *pins, uint64_t generation, struct error *err);
void pins_drop(struct pins *pins, uint64_t generation);

/* The oldest generation that anyone else pins, or `current`. */
uint64_t pins_oldest(struct pins *pins, uint64_t current);
