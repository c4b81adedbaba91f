/* ctl/gateway/access.h - logging in, and the audit log. For ctl/gateway/ only. Threads: any. */
#pragma once

#include "ctl/users.h"

struct access;
struct client;

/* `directory` may be NULL, for a gateway with no plant. */
MUST_USE struct access *access_open(const char *directory, const char *audit_path,
                                    struct error *err);
void access_close(struct access *access);

bool access_has_users(struct access *access);
/* Reads the users file again. Once there have been users, a missing file is an error. */
MUST_USE bool access_reload(struct access *access, struct error *err);

enum login {
    LOGIN_GRANTED,
    LOGIN_REFUSED,
    LOGIN_CROWDED, /* Refused unheard, as too many passwords are being checked. */
    LOGIN_LATER,   /* The same password is being checked for another client: ask again. */
};

/* Sets the client's user and grant from "user:password". */
enum login access_log_in(struct client *client, const char *credentials);
/* Whether its grant is still what the users file says. Hold the client's lock. */
bool access_is_current(const struct client *client);

/* Adds a line to the audit log, if there is one. `text` and `failure` may be NULL. */
void access_audit(const struct client *client, const char *event, const char *text, size_t length,
                  const char *failure);
