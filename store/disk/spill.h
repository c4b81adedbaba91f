/* store/disk/spill.h - an array that may be larger than the memory budget. A small one is ordinary
 * memory; a large one maps an unnamed file, which the kernel can write out and a crash removes. */
#pragma once

#include "base/error.h"

/* Zeroed, apart from `directory`, means empty. */
struct spill {
    const char *directory; /* NULL keeps it in memory at any size. */
    void *data;
    size_t size;
    bool in_file;
    int fd;
};

/* Grows to at least `size` bytes, and may move. New bytes are zero. */
MUST_USE bool spill_reserve(struct spill *spill, size_t size, struct error *err);
/* Takes a file's pages out of this process until they are next touched. */
void spill_rest(const struct spill *spill);
void spill_free(struct spill *spill);

/* The same for any mapping of a file that holds no private changes. */
void pages_drop(const void *data, size_t size);
