/* ctl/tickctl/journal_dump.h - a frame's records, as lines for people or as one line of JSON. */
#pragma once

#include "tp/frame.h"
#include "tp/plant.h"

void journal_dump_frame(const struct plant *plant, uint64_t position, const struct frame *frame,
                        bool with_rows, bool json);
