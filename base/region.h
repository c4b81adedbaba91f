/* base/region.h - memory reserved once, at start: shared through a descriptor, or private.
 *
 * A shared region has no name, so it goes with its last user and a killed run leaves nothing. */
#pragma once

#include "base/error.h"

#define HUGEPAGE_SIZE (2 * MIB)
#define NODE_ANY (-1)

/* Zeroed means none. Pages read as zero, and cost nothing until they are touched. */
struct region {
    void *base;
    size_t size;
    int fd;
};

enum hugepages { HUGEPAGES_AUTO, HUGEPAGES_ON, HUGEPAGES_OFF };

MUST_USE bool region_create(struct region *region, const char *name, size_t size, bool huge,
                            struct error *err);
/* Maps another process's region read-only, or writable. Takes `fd`, also on failure. */
MUST_USE bool region_attach(struct region *region, int fd, bool writable, struct error *err);
/* For this process alone, on transparent hugepages where the kernel has them. */
MUST_USE bool region_create_private(struct region *region, size_t size, struct error *err);
void region_close(struct region *region);

/* A lock that says "this process is using the region". The kernel drops it with the process, and
 * with any descriptor of the region that the process closes. */
void region_hold(const struct region *region);
void region_let_go(const struct region *region);
bool region_is_held_by_another(const struct region *region);

/* Addresses to map over, or NULL. A file's hugepages are mapped whole only where they are aligned.
 */
void *memory_reserve_aligned(size_t size, size_t unit);
/* Asks for the pages, huge if possible, on a NUMA node, and faults them in, so that no poll step
 * has to. */
MUST_USE bool memory_prefault(void *base, size_t size, int node, struct error *err);

/* Says how many hugepages `size` bytes need, how many are free, and how to get more. */
void hugepages_explain(size_t size, struct error *err);
size_t hugepages_reserved(void);
