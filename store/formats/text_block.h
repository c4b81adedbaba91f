/* store/formats/text_block.h - some whole lines of a text file, parsed into columns.
 * Threads: one to a parser, and any number of parsers to a layout. */
#pragma once

#include <glib.h>

#include "store/formats/text_layout.h"

#define BLOCK_FAULTS_MAX 10

struct text_fault {
    size_t line; /* From 0, the block's first. */
    char *text;  /* Continues "FILE line N". */
};

/* Zeroed is empty. It keeps its memory from one use to the next. */
struct text_block {
    size_t rows, lines;
    int32_t *dates;
    struct text_column {
        void *data;     /* NULL where the file lacks the column. Symbols are ids. */
        GString *items; /* Of a list. */
    } * columns;
    size_t column_count, capacity;

    size_t bad_lines;
    struct text_fault faults[BLOCK_FAULTS_MAX]; /* The first of them. */
    int64_t trailer_rows;                       /* What TAQ's END lines count, or -1. */
};

void text_block_clear(struct text_block *block);

struct text_parser;
struct text_parser *text_parser_new(const struct text_layout *layout);
void text_parser_free(struct text_parser *parser);

/* The text is padded, ends in a newline, and is overwritten. Bad lines are left out. */
void text_parse(struct text_parser *parser, char *text, size_t size, struct text_block *block);
