/* tests/support/broker.h - a real mosquitto on loopback, in the test's directory, and its clients.
 */
#pragma once

#include "tests/support/support.h"

struct test_broker {
    GPid pid;
    int port;
    int holder; /* A socket that keeps the port ours while the broker is down. */
};

/* It keeps sessions on disk, queues without limit and logs to broker.log. `more` is lines of its
 * config, which come after its listener. */
struct test_broker broker_start(const char *more);
/* By SIGTERM, so that it saves its sessions. */
void broker_pause(struct test_broker *broker);
void broker_resume(struct test_broker *broker);
void broker_stop(struct test_broker broker);

/* A message for each line, at QoS 1. */
void broker_send(struct test_broker broker, const char *topic, const char *lines);
/* A persistent subscriber that writes "topic payload" lines to the file `heard`. */
GPid broker_listen(struct test_broker broker, const char *filter);
void broker_stop_listener(GPid listener);
