/* store/disk/part_output.h - a part's file as it is written, section after section, for
 * part_write.c and part_join.c. */
#pragma once

#include <glib.h>

#include "store/disk/file_stream.h"
#include "store/disk/part.h"
#include "store/disk/part_format.h"

struct part_output {
    struct file_stream stream;
    struct part_header *header;
    struct part_column *columns; /* Named and typed already. */
    uint64_t section_start;
};

MUST_USE bool part_output_open(struct part_output *output, const char *path,
                               const struct table_def *def, uint32_t rows, struct part_label label,
                               struct error *err);
/* Makes a section of all that was written to the stream since the one before. */
void part_output_end_section(struct part_output *output, struct part_section *section);
void part_output_section(struct part_output *output, const void *data, size_t size,
                         struct part_section *section);
/* `symbols` is of symbol_id, by code. */
void part_output_names(struct part_output *output, const GArray *symbols,
                       struct part_column *entry);
/* If `ok`, writes the header. Closes the file either way. */
MUST_USE bool part_output_finish(struct part_output *output, bool ok, bool syncs,
                                 struct error *err);
