/* store/query/executor/changes.h - where a key changes within a block, found by as little reading
 * as the indexes allow. */
#pragma once

#include "store/query/executor/program.h"

/* If the key changes only when some rounding of `time` does, such as 5 xbar time.minute, gives that
 * rounding. Otherwise NULL. */
const struct step *stairs_of(const struct source *source, const struct step *key);

/* Sets changes[i] wherever the key may differ from that of the row before, and leaves the rest.
 * Gives false only if it is the same all through the block. */
bool mark_changes(struct runner *runner, const struct step *key, const struct step *stairs,
                  uint8_t *changes);
