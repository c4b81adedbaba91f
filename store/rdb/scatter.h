/* store/rdb/scatter.h - from packed rows to columns. Private to the RDB. */
#pragma once

#include "base/base.h"

/* A chunk's memory is cold, and has too many columns for the CPU to see the pattern. So each is
 * fetched this many rows before it is written. */
#define SCATTER_AHEAD 192

/* Copies the cell at `offset` of each row to consecutive values at `column`. */
void scatter_column(uint8_t *column, const uint8_t *const *rows, size_t count, size_t offset,
                    size_t width);

/* The same for `run` neighbouring one-byte cells, 8 at most, as TAQ's flags are. Reads 8 bytes of
 * each row, which the frame's end marker makes safe. */
void scatter_bytes(uint8_t *const *columns, size_t run, const uint8_t *const *rows, size_t count,
                   size_t offset);
