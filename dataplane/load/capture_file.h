/* dataplane/load/capture_file.h - packets from a pcap or pcapng file, a bare ITCH file, or a file
 * that is one UDP payload. What a file is comes from its first bytes, never its name. */
#pragma once

#include "base/input.h"
#include "dataplane/net/packet.h"

struct capture_file;

bool is_capture(const struct input *input);

/* Borrows `input`. */
MUST_USE struct capture_file *capture_file_open(struct input *input, struct error *err);
/* For a look at a pcap's first packets, with no check of the rest. NULL for any other file. */
struct capture_file *capture_file_glance(struct input *input);
void capture_file_close(struct capture_file *file);

/* The date of the file's bare times of day: `given`, unless that is null. Else a null if the
 * packets have capture times to go by, else the date in the file's name. Call it before the first
 * packet is read. Fails if the file is nothing but such times, and has no date. */
MUST_USE bool capture_file_date(struct capture_file *file, int32_t given, int32_t *date,
                                struct error *err);

/* The packet is valid until the next call. Gives false at the end; `cut` then says where and why
 * the file broke off, or is "". */
bool capture_file_next(struct capture_file *file, struct packet *packet, struct error *cut);
