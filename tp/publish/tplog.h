/* tp/publish/tplog.h - reads a kdb+ tickerplant's log: a header, then one object for each message,
 * with no lengths or checksums. Threads: one. */
#pragma once

#include "base/input.h"

#define TPLOG_HEADER "\xff\x01\0\0\0\0\0\0"
#define TPLOG_HEADER_SIZE 8

bool is_tplog(const struct input *input);

struct tplog;

/* The file may be compressed. */
MUST_USE struct tplog *tplog_open(const char *path, struct error *err);
void tplog_close(struct tplog *log);

/* The next message, valid until the next call, or NULL. `cut` is then left alone if the log ended
 * cleanly, and otherwise says where it is torn or damaged. */
const uint8_t *tplog_next(struct tplog *log, size_t *size, struct error *cut);
/* Of the message last given, in the file as expanded. */
uint64_t tplog_offset(const struct tplog *log);
double tplog_progress(const struct tplog *log);
