/* ctl/bridges/session_file.h - DIR/mqtt/NAME.json, which has what a broker cannot be asked about a
 * subscribing bridge's session: whose it is, and its subscriptions.
 *
 * Version 2: {"version", "directory": the inode of DIR, "subscriptions": {filter: true}}.
 * Version 1 lacks "directory". */
#pragma once

#include "ctl/bridges/bridge.h"

/* Adds the keys of `wanted`, and gives all the subscriptions that the bridge has ever made. Fails
 * in a copy of the directory, which would take the original's messages. */
MUST_USE json_t *session_file_claim(const struct bridge *bridge, json_t *wanted, struct error *err);
