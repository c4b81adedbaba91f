/* dataplane/send/native_sender.h - rows of any table as `native` packets. Threads: one. */
#pragma once

#include "dataplane/feeds/mold.h"
#include "dataplane/send/line_sender.h"

#define NATIVE_GROUP_DEFAULT ((struct endpoint){0xefff0001, 30001}) /* 239.255.0.1 */

struct native_sender;

/* Borrows `sender` and `schema`. Numbers from 1; the same rows should have the same `session`, so
 * that sending them twice stores them once, and other rows another. */
struct native_sender *native_sender_new(struct sender *sender, const struct schema *schema,
                                        struct endpoint to, uint64_t session);
/* The same in two steps, between which more lines or faults can be asked for. */
struct line_sender_options native_line(struct endpoint to, uint64_t session);
struct native_sender *native_sender_on_lines(struct sender *sender, const struct schema *schema,
                                             const struct line_sender_options *options);
struct line_sender *native_sender_lines(const struct native_sender *native);
void native_sender_free(struct native_sender *native);

/* `row` is packed as in store/rows.h, with every column of the table but recvTime. `time` is the
 * instant of sending, for a capture file. A packet goes out when it is full. */
MUST_USE bool native_sender_add(struct native_sender *native, size_t table, int32_t date,
                                const uint8_t *row, int64_t time, struct error *err);
/* Sends the packet in hand, and all that the sender has queued. */
MUST_USE bool native_sender_flush(struct native_sender *native, struct error *err);
/* The same, and then the end of the session, from which a plant learns of any loss at the end. */
MUST_USE bool native_sender_end(struct native_sender *native, struct error *err);
uint64_t native_sender_packets(const struct native_sender *native);
