#include "store/disk/change_alert.h"

#include <errno.h>
#include <glib.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"

#define CHANGES \
    (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF)
#define WATCHES_MIN 8000
#define WATCHES_SHARE 8 /* The user's other programs draw on the same allowance. */
#define SLOW_NS (60 * NS_PER_SECOND)
#define ZFS_MAGIC 0x2fc12fc1
/* Closing a watcher takes the kernel milliseconds, which a process of one query should not pay. */
#define POLLS_UNWATCHED 3

struct change_alert {
    GMutex lock;
    int fd, last_watch, watches_max;
    uint64_t polls;
    int64_t expires, slow_expires;
    _Atomic uint64_t epoch, slow_epoch;
};

struct change_alert *change_alert_new(void)
{
    struct change_alert *alert = g_new(struct change_alert, 1);
    *alert =
        (struct change_alert){.fd = -1, .epoch = EPOCH_NEVER + 1, .slow_epoch = EPOCH_NEVER + 1};
    g_mutex_init(&alert->lock);
    return alert;
}

static void stop_watching(struct change_alert *alert)
{
    if (alert->fd >= 0)
        close(alert->fd);
    alert->fd = -1;
    alert->last_watch = 0;
}

void change_alert_free(struct change_alert *alert)
{
    stop_watching(alert);
    g_mutex_clear(&alert->lock);
    g_free(alert);
}

static void start_watching(struct change_alert *alert)
{
    alert->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    alert->watches_max =
        MAX(WATCHES_MIN, kernel_setting("fs/inotify/max_user_watches", 0) / WATCHES_SHARE);
}

uint64_t change_alert_poll(struct change_alert *alert)
{
    g_mutex_lock(&alert->lock);
    int64_t now = clock_steady_ns();
    if (now > alert->slow_expires && alert->last_watch >= alert->watches_max)
        stop_watching(alert);
    bool changed = alert->fd < 0 || now > alert->slow_expires;
    if (alert->fd < 0 && ++alert->polls > POLLS_UNWATCHED)
        start_watching(alert);
    for (char events[4 * KIB]; alert->fd >= 0 && read(alert->fd, events, sizeof events) > 0;)
        changed = true;
    alert->slow_epoch += changed;
    alert->epoch += changed || now > alert->expires;
    if (now > alert->expires)
        alert->expires = now + NS_PER_SECOND;
    if (now > alert->slow_expires)
        alert->slow_expires = now + SLOW_NS;
    uint64_t epoch = alert->epoch;
    g_mutex_unlock(&alert->lock);
    return epoch;
}

uint64_t change_alert_epoch(const struct change_alert *alert)
{
    return alert->epoch;
}

uint64_t change_alert_slow_epoch(const struct change_alert *alert)
{
    return alert->slow_epoch;
}

void change_alert_doubt(struct change_alert *alert)
{
    alert->slow_epoch++;
}

bool change_alert_is_local(const char *path)
{
    static const uint32_t LOCAL[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     ZFS_MAGIC};
    struct statfs info;
    if (statfs(path, &info) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(LOCAL); i++)
        if ((uint32_t)info.f_type == LOCAL[i])
            return true;
    return false;
}

bool change_alert_watch(struct change_alert *alert, const char *path)
{
    g_mutex_lock(&alert->lock);
    bool has_room = alert->fd >= 0 && alert->last_watch < alert->watches_max;
    int watch = has_room ? inotify_add_watch(alert->fd, path, CHANGES) : -1;
    bool is_missing = has_room && watch < 0 && errno == ENOENT;
    alert->last_watch = MAX(alert->last_watch, watch);
    g_mutex_unlock(&alert->lock);
    g_autofree char *parent = is_missing ? g_path_get_dirname(path) : NULL;
    return watch >= 0 || (parent && strcmp(parent, path) != 0 && change_alert_watch(alert, parent));
}
