/* store/formats/ipc.h - values as kdb+ serializes them. Failures raise, as in store/statement.h.
 *
 * Bytes that are no object raise 'badmsg, and bytes that end too soon 'truncated. No length is
 * believed before its bytes are seen, and nesting stops at VALUE_DEPTH_MAX.
 *
 * A decoded function is not yet bound to our code. A lambda's parts are (text; ::; namespace), and
 * a primitive has no `builtin` and the parts (its name; its code). */
#pragma once

#include "store/formats/ipc_frame.h"
#include "store/formats/output.h"

/* One object from the front of `data`. An error object is raised as the error that it carries. */
struct value *ipc_decode(const uint8_t *data, size_t size, bool big_endian, size_t *used);
/* A whole message, which may be compressed and then expands to `limit` bytes at most. */
struct value *ipc_decode_message(const uint8_t *message, size_t size, size_t limit);

/* All three write little-endian. A message past IPC_MESSAGE_MAX raises before any is written. */
void ipc_encode(struct output *out, const struct value *value);
void ipc_encode_message(struct output *out, enum ipc_kind kind, const struct value *value);
void ipc_encode_error(struct output *out, const char *text);

/* An async message, as a byte vector. */
struct value *ipc_to_bytes(const struct value *value);
