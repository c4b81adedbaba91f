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

#include "store/disk/manifest.h"

struct pins {
    int fd;
};

MUST_USE bool pins_open(struct pins *pins, const char *directory, struct error *err);
void pins_close(struct pins *pins);

MUST_USE bool pins_take(struct pins *pins, uint64_t generation, struct error *err);
void pins_drop(struct pins *pins, uint64_t generation);

/* For long work that needs none of the RDB's rows, and so must not keep its pool full: gives the
 * current manifest, whose files stay until pins_close(). */
MUST_USE struct manifest *pins_keep_files(struct pins *pins, const char *directory,
                                          struct error *err);

/* The oldest generation whose rows, or whose files, anyone else pins; or `current`. */
uint64_t pins_oldest_rows(struct pins *pins, uint64_t current);
uint64_t pins_oldest_files(struct pins *pins, uint64_t current);
