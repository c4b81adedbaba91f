/* ctl/kdb_client.h - a blocking connection to a tickd or kdb+ port. */
#pragma once

#include "store/value.h"

struct kdb_client;

/* `address` is PORT, HOST:PORT or HOST:PORT:USER:PASSWORD, as q's hopen takes it. */
MUST_USE struct kdb_client *kdb_connect(const char *address, struct error *err);
void kdb_close(struct kdb_client *client);

/* A sync call. It runs in a statement (store/statement.h) and raises the server's error as its own.
 * A signal makes it look at the statement's limits while it waits. */
struct value *kdb_call(struct kdb_client *client, const struct value *request);

/* Whether a call ended without its reply, after which the connection is of no use. */
bool kdb_is_broken(const struct kdb_client *client);
