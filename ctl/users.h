/* ctl/users.h - who may connect, and to do what: DIR/users.json, which `tickctl user` edits.
 *
 *   {"version": 1, "users": {NAME: GRANT...}}
 *
 * A grant has "hash" (Argon2id) or "network" (CIDR), and the roles: "read" and "publish", each true
 * or a list of tables, and "admin". "digest" names a hash that the password goes through first, for
 * users imported from kdb+. Without the file everyone may do everything, on loopback only. */
#pragma once

#include <jansson.h>
#include <netinet/in.h>

#include "base/error.h"

#define USER_NAME_MAX 63

/* Gives the object of grants, or NULL in `*users` if there is no file. */
MUST_USE bool users_read(const char *directory, json_t **users, struct error *err);
MUST_USE bool users_write(const char *directory, json_t *users, struct error *err);

/* A JSON string for "hash". Slow by design. */
MUST_USE json_t *password_hash(const char *password, struct error *err);
bool password_matches(const json_t *grant, const char *password);

/* IPv4 is held as IPv6 maps it. */
struct network {
    struct in6_addr address;
    unsigned bits;
};
MUST_USE bool network_parse(const char *text, struct network *network);
bool network_holds(const struct network *network, const struct in6_addr *address);
bool address_is_loopback(const struct in6_addr *address);

bool grant_is_admin(const json_t *grant);
bool grant_allows(const json_t *grant, const char *role, const char *table);
