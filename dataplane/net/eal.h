/* dataplane/net/eal.h - DPDK's start-up. It makes no file but telemetry's socket, and opens no
 * device unasked. */
#pragma once

#include "base/error.h"

/* Once in a process. Only PCI devices need hugepages. */
MUST_USE bool eal_start(size_t memory, bool hugepages, struct error *err);

/* For each thread that allocates or frees mbufs. */
void eal_enter_thread(void);

/* Returns once DPDK's own thread has finished what it is doing, and what is waiting for it. */
void eal_wait_for_callbacks(void);

/* Says why a DPDK call gave `code`, in the driver's own words if it logged any. */
void eal_format_error(struct error *err, int code, const char *format, ...) PRINTF(3, 4);
#define eal_error(err, code, ...) (eal_format_error(err, code, __VA_ARGS__), error_result())
