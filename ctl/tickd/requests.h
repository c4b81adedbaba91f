/* ctl/tickd/requests.h - the supervisor's answers on its control socket.
 *
 *   attach  the RDB's index and pool and the ledger, or no descriptor while capture is starting
 *   load    the inlets, and for each feed the number of the one that takes it
 *   status  see ctl/status.h
 *   flags   those of its command line that decide what the plant needs of the host
 *   reload  extends the schema from the text in "schema", or else takes the config again
 *   stop    as SIGTERM */
#pragma once

#include "ctl/tickd/process.h"

/* Replies and closes `client`, but holds the reply to a reload that is accepted. */
void answer_request(struct site *site, const struct process *processes, json_t *request,
                    int client);
void release_replies(struct site *site);
