/* store/formats/taq.h - the files of NYSE's Daily TAQ: their fields, and the column for each. */
#pragma once

#include "store/schema.h"

/* Its times are this zone's, whatever the plant's. */
#define TAQ_ZONE "America/New_York"

enum taq_kind { TAQ_QUOTES, TAQ_TRADES, TAQ_MASTER, TAQ_KIND_COUNT };

struct taq_field {
    const char *heading, *column;
    const char *other_heading; /* Of another edition, or NULL. Case and punctuation vary too. */
};

struct taq_file {
    const char *file_prefix; /* The date follows. */
    const char *table;
    const char *telltales[2]; /* Columns whose headings together identify the file. */
    size_t field_count;
    const struct taq_field *fields; /* In the file's order. */
};
extern const struct taq_file taq_files[TAQ_KIND_COUNT];

/* Declares the table `master`, which a plant gains when it first loads such a file. */
extern const char taq_master_schema[];
