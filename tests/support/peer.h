/* tests/support/peer.h - a kdb+ client of a test's plant. What it hears is given as q text. */
#pragma once

#include "ctl/kdb_client.h"
#include "tests/support/plant.h"

struct kdb_client *peer_connect(int port);

/* A sync query. An error is a quote and its text. */
char *peer_ask(struct kdb_client *peer, const char *format, ...) PRINTF(2, 3);
/* Evaluates the text here, and sends its value: ("f";x;y) is a call. The first is sync. */
char *peer_call(struct kdb_client *peer, const char *format, ...) PRINTF(2, 3);
void peer_post(struct kdb_client *peer, const char *format, ...) PRINTF(2, 3);

/* The next message pushed, to end with value_release(). NULL if the server has hung up. */
struct value *peer_receive(struct kdb_client *peer);
/* That message, as `x` in the expression. */
char *peer_hear(struct kdb_client *peer, const char *expression);

/* A table for these: its `size` numbers the rows that peer_publish() sends. */
#define TICK_SCHEMA "trade:([]time:`timespan$();sym:`g#`symbol$();price:`float$();size:`long$())\n"
/* One .u.upd of the rows numbered from `first`, whose symbols go round S0 to S9. False if the
 * connection fails. Any thread. */
bool peer_publish(struct kdb_client *peer, enum ipc_kind kind, int64_t first, int64_t count);
/* Fails unless the message is rows numbered from `*next`, which moves on. Others give false. */
bool peer_check_rows(struct value *message, int64_t *next);

/* A thread that publishes numbered rows, a few to a message, until it is stopped or cut off. */
struct flood;
struct flood *flood_start(int port, enum ipc_kind kind);
/* The rows sent so far, which for sync calls are those acknowledged. */
int64_t flood_rows(const struct flood *flood);
int64_t flood_stop(struct flood *flood);

#define NOTE_SCHEMA "note:([]time:`timestamp$();sym:`symbol$();text:();levels:();n:`int$())\n"
/* With both schemas, in a zone where it is now about noon, so that no test meets midnight. */
struct test_plant noon_plant_start(const char *more_config);
