/* store/disk/change_alert.h - spares a quick query from asking after each of its files.
 *
 * What was watched, and then found unchanged, may be trusted for as long as the epoch stays the
 * same. It moves on when the kernel reports a change, and each second for those that it cannot
 * report, such as another host's. The slow epoch, which is for files whose changes it does report,
 * waits a minute instead. Threads: any. */
#pragma once

#include "base/base.h"

#define EPOCH_NEVER 0

struct change_alert;

struct change_alert *change_alert_new(void);
void change_alert_free(struct change_alert *alert);

/* Takes in what has happened, and gives the epoch. */
uint64_t change_alert_poll(struct change_alert *alert);
/* The epoch as of the last poll. */
uint64_t change_alert_epoch(const struct change_alert *alert);
uint64_t change_alert_slow_epoch(const struct change_alert *alert);
/* Moves the slow epoch on, for a change that was found by other means. */
void change_alert_doubt(struct change_alert *alert);
/* Whether the path is on a kind of file system that only this kernel changes. */
bool change_alert_is_local(const char *path);
/* A file, a directory with its files, or a name that may appear. False if it cannot be watched. */
bool change_alert_watch(struct change_alert *alert, const char *path);
