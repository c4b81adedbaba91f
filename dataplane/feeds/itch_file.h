/* dataplane/feeds/itch_file.h - a bare ITCH file, which is a u16 length and a message over and
 * over, as the MoldUDP64 packets that could have carried it.
 *
 * Messages are numbered from 1. The session stands for the date and the first message, so that a
 * copy of the file, whole or cut short, is the same run. A length of 0 means the type's own. */
#pragma once

#include "base/input.h"
#include "dataplane/net/packet.h"

struct itch_file;

bool is_itch_file(const struct input *input);
/* Also as Nasdaq names its files: 12302019.NASDAQ_ITCH50, S123019-v50.txt. Null for none. */
int32_t itch_date_in_name(const char *path);

/* Borrows `input`. End it with g_free(). */
struct itch_file *itch_file_new(struct input *input);

/* As capture_file_next(). A packet's time is its first message's on `date`, or now if that is null.
 */
bool itch_file_next(struct itch_file *file, int32_t date, struct packet *packet, struct error *cut);
