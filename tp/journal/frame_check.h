/* tp/journal/frame_check.h - whether a frame from a file is safe to read.
 *
 * A checksum shows that the bytes are those that were written, not that they fit this plant's
 * schema or came from a sound program. The ring's frames are our own, and are not checked. */
#pragma once

#include "tp/journal/frame.h"

/* For a frame of a sane size: every record, row and cell lies within it, and every number that
 * readers use as an index is in range. Rows of a later schema than `schema` pass unread. */
bool frame_is_sound(const struct frame *frame, const struct schema *schema);
