#include "store/disk/pins.h"

#include <fcntl.h>
#include <unistd.h>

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

uint64_t pins_oldest(struct pins *pins, uint64_t current)
{
    /* The kernel names any one lock in the range, so ask again below it. */
    while (current > 0) {
        struct flock lock = {.l_type = F_WRLCK, .l_len = current};
        if (fcntl(pins->fd, F_OFD_GETLK, &lock) != 0)
            return 0;
        if (lock.l_type == F_UNLCK)
            break;
        current = lock.l_start;
    }
    return current;
}
