/* base/input.h - a user's file as a stream of bytes, whether plain, gzip, zstd or xz. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define INPUT_PEEK_MAX 4096

struct input;

/* `path` may be a pipe, or "-" for standard input. */
MUST_USE struct input *input_open(const char *path, struct error *err);
void input_close(struct input *input);

/* The stream's first bytes, up to INPUT_PEEK_MAX, which input_read() still delivers. */
const uint8_t *input_head(const struct input *input, size_t *size);

/* Fills the buffer, short only before the end or an error. Gives 0 at the end, and -1 on an error,
 * whose system_code is ENODATA if the file is merely cut short. */
ssize_t input_read(struct input *input, void *buffer, size_t size, struct error *err);

/* A compressed file's checksum comes after its data. This reads ahead to it, where the file can be
 * read twice, for a caller that cannot take back what it has used. A file cut short passes. */
MUST_USE bool input_verify(const struct input *input, struct error *err);

const char *input_path(const struct input *input);
/* How much of the file has been read, from 0 to 1; 0 for a pipe. */
double input_progress(const struct input *input);
