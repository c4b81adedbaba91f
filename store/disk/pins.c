#include "store/disk/pins.h"

#include <fcntl.h>
#include <unistd.h>

#define FILES_ONLY (UINT64_C(1) << 62) /* Added to the generation. */

bool pins_open(struct pins *pins, const char *directory, struct error *err)
{
    pins->fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return pins->fd >= 0 || error_system(err, "cannot open %s", directory);
}

void pins_close(struct pins *pins)
{
    if (pins->fd >= 0)
        close(pins->fd);
    pins->fd = -1;
}

static int set_lock(struct pins *pins, short type, uint64_t generation)
{
    struct flock lock = {.l_type = type, .l_start = generation, .l_len = 1};
    return fcntl(pins->fd, F_OFD_SETLK, &lock);
}

bool pins_take(struct pins *pins, uint64_t generation, struct error *err)
{
    return set_lock(pins, F_RDLCK, generation) == 0 || error_system(err, "cannot pin a snapshot");
}

void pins_drop(struct pins *pins, uint64_t generation)
{
    set_lock(pins, F_UNLCK, generation);
}

struct manifest *pins_keep_files(struct pins *pins, const char *directory, struct error *err)
{
    for (uint64_t pinned = UINT64_MAX;;) {
        g_autoptr(held_manifest) manifest = manifest_read(directory, err);
        if (!manifest || manifest->generation == pinned)
            return g_steal_pointer(&manifest);
        if (pinned != UINT64_MAX)
            pins_drop(pins, FILES_ONLY + pinned);
        if (!pins_take(pins, FILES_ONLY + (pinned = manifest->generation), err))
            return NULL;
    }
}

/* The kernel names any one lock in the range, so ask again below it. */
static uint64_t oldest_from(struct pins *pins, uint64_t base, uint64_t current)
{
    while (current > 0) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = base, .l_len = current};
        if (fcntl(pins->fd, F_OFD_GETLK, &lock) != 0)
            return 0;
        if (lock.l_type == F_UNLCK)
            break;
        current = MAX((uint64_t)lock.l_start, base) - base;
    }
    return current;
}

uint64_t pins_oldest_rows(struct pins *pins, uint64_t current)
{
    return oldest_from(pins, 0, current);
}

uint64_t pins_oldest_files(struct pins *pins, uint64_t current)
{
    return oldest_from(pins, FILES_ONLY, pins_oldest_rows(pins, current));
}
