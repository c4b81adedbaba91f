#include "store/disk/change_alert.h"

#include <errno.h>
#include <glib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/clock.h"

#define CHANGES \
    (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF)
#define WATCHES_MAX 8000 /* The user's other programs draw on the same allowance. */
/* Closing a watcher takes the kernel milliseconds, which a process of one query should not pay. */
#define POLLS_UNWATCHED 3

struct change_alert {
    GMutex lock;
    int fd, last_watch;
    uint64_t polls;
    int64_t expires;
    _Atomic uint64_t epoch;
};

struct change_alert *change_alert_new(void)
{
    struct change_alert *alert = g_new(struct change_alert, 1);
    *alert = (struct change_alert){.fd = -1, .epoch = EPOCH_NEVER + 1};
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

uint64_t change_alert_poll(struct change_alert *alert)
{
    g_mutex_lock(&alert->lock);
    int64_t now = clock_steady_ns();
    bool changed = alert->fd < 0 || now > alert->expires;
    if (now > alert->expires && alert->last_watch >= WATCHES_MAX)
        stop_watching(alert);
    if (alert->fd < 0 && ++alert->polls > POLLS_UNWATCHED)
        alert->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    for (char events[4 * KIB]; alert->fd >= 0 && read(alert->fd, events, sizeof events) > 0;)
        changed = true;
    if (now > alert->expires)
        alert->expires = now + NS_PER_SECOND;
    alert->epoch += changed;
    uint64_t epoch = alert->epoch;
    g_mutex_unlock(&alert->lock);
    return epoch;
}

uint64_t change_alert_epoch(const struct change_alert *alert)
{
    return alert->epoch;
}

bool change_alert_watch(struct change_alert *alert, const char *path)
{
    g_mutex_lock(&alert->lock);
    bool has_room = alert->fd >= 0 && alert->last_watch < WATCHES_MAX;
    int watch = has_room ? inotify_add_watch(alert->fd, path, CHANGES) : -1;
    bool is_missing = has_room && watch < 0 && errno == ENOENT;
    alert->last_watch = MAX(alert->last_watch, watch);
    g_mutex_unlock(&alert->lock);
    g_autofree char *parent = is_missing ? g_path_get_dirname(path) : NULL;
    return watch >= 0 || (parent && strcmp(parent, path) != 0 && change_alert_watch(alert, parent));
}
