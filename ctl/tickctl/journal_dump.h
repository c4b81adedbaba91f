/* ctl/tickctl/journal_dump.h - a frame's records, as lines for people or as one line of JSON. */
#pragma once

#include <jansson.h>

#include "tp/journal/frame.h"
#include "tp/plant.h"

void journal_dump_frame(const struct plant *plant, uint64_t position, const struct frame *frame,
                        bool with_rows, bool json);

/* The block's row as an object of texts, and a raw packet with its feed, line and addresses. */
json_t *journal_row_values(const struct table_def *table, const struct row_block *block,
                           size_t index);
json_t *journal_packet(const struct plant *plant, const struct packet_record *record);
