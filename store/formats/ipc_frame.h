/* store/formats/ipc_frame.h - a kdb+ IPC message as bytes: its header and its compression.
 *
 * Header: 0 u8 1 if little-endian | 1 u8 kind | 2 u8 1 if compressed | 3 zero | 4 i32 whole size
 * A compressed message goes on with the i32 whole size of the plain one. Threads: any. */
#pragma once

#include "base/error.h"

#define IPC_HEADER_SIZE 8
#define IPC_MESSAGE_MAX ((size_t)INT32_MAX)

enum ipc_kind { IPC_ASYNC, IPC_SYNC, IPC_RESPONSE };

struct ipc_header {
    bool big_endian, compressed;
    enum ipc_kind kind;
    size_t size; /* Of the whole message: more than IPC_HEADER_SIZE. */
};

MUST_USE bool ipc_header_read(const uint8_t *bytes, struct ipc_header *header, struct error *err);
/* Little-endian and plain. */
void ipc_header_write(uint8_t *bytes, enum ipc_kind kind, size_t size);

/* The size, header included, that a compressed message says it expands to. Refuses a claim above
 * `limit`, or more than its bytes could give. */
MUST_USE bool ipc_expanded_size(const uint8_t *message, size_t size, size_t limit, size_t *expanded,
                                struct error *err);
/* Expands what follows the header into `body`, which has that size less IPC_HEADER_SIZE. */
MUST_USE bool ipc_expand(const uint8_t *message, size_t size, uint8_t *body, size_t body_size,
                         struct error *err);

/* Compresses a plain little-endian message to the bytes that kdb+ would send, and gives their
 * size, or 0 if they need about `room` or more. */
size_t ipc_compress(const uint8_t *message, size_t size, uint8_t *out, size_t room);
