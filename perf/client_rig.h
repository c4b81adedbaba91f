/* perf/client_rig.h - a real tickd in a scratch directory, and raw connections to it. Any failure
 * ends the program. $TICKD names another build to time. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "store/formats/ipc.h"

#define INBOX_BYTES (4 * MIB)

extern char *rig_directory;

void require(bool ok, const char *what);

void rig_open(void);
void rig_write(const char *name, const char *text);
/* With sym.q and tickd.yaml of the directory. Gives the status, to end with json_decref(). */
json_t *rig_start_plant(void);
int rig_port(const json_t *status, const char *kind, size_t index);
void rig_write_down(void);
double rig_gateway_megabytes(void); /* Of private memory. */
void rig_close(void);

/* A loopback socket, and its port. */
int listen_anywhere(int *port);
int dial(int port);
int dial_plant(int port);
void send_all(int fd, const void *bytes, size_t size);
size_t read_message(int fd, uint8_t *inbox);
struct value *sync_message(struct value *request);
struct value *ask(int fd, struct value *request);

/* Sorts the samples. */
double quantile(double *samples, size_t count, double share);
