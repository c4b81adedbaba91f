/* store/disk/table_write.h - writes rows, in their order, as one splayed table with its record. */
#pragma once

#include "store/disk/row_order.h"
#include "store/disk/sym_file.h"

struct table_write {
    const struct table_def *def;
    const struct row_order *order;
    size_t first_symbol, end_symbol; /* The part of the order to write. */
    /* Slices from this one on have only the first `new_columns` of the definition. */
    size_t first_new_slice, new_columns;
    struct sym_file *sym;
    const char *data_directory, *index_directory; /* Of the date. */
    uint32_t pieces;
    int gzip_level;
    bool in_parallel;
};

struct table_written {
    uint64_t rows, bytes;
    bool lacks_parted;
};

/* Syncs all but the two directories that it is given. */
MUST_USE bool table_write(const struct table_write *job, struct table_written *written,
                          struct error *err);
