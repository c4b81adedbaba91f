/* store/symbols.h - symbols inside one process, and the stored numberings that map onto them.
 *
 * A `symbol_id` stands for a text for the life of the process, so equal ids mean equal text. Ids
 * are dense, in order of first use, and never stored. A column holds codes of its own `domain`:
 * a shard's dictionary, a part's, or a kdb+ sym file.
 * Threads: any. Reading takes no lock. */
#pragma once

#include "base/base.h"

typedef uint32_t symbol_id;

#define SYMBOL_NULL ((symbol_id)0) /* The empty text. */
#define SYMBOL_NONE UINT32_MAX
#define SYMBOLS_MAX (UINT32_C(1) << 26)

/* `text` holds no NUL. Gives SYMBOL_NONE past SYMBOLS_MAX symbols or 4 GB of text. */
symbol_id symbol_intern(const char *text, size_t length);
/* The same for many, which is quicker: they take the lock once and wait for memory together. */
struct symbol_name {
    const char *text;
    size_t length;
};
void symbols_intern(const struct symbol_name *names, size_t count, symbol_id *ids);
symbol_id symbol_find(const char *text, size_t length); /* SYMBOL_NONE if it is not one yet. */
symbol_id symbol_of(const char *text);
const char *symbol_text(symbol_id id); /* NUL-terminated. */
size_t symbol_length(symbol_id id);
uint32_t symbol_count(void);

/* For tables that are searched by a row's cell (store/rows.h): a short symbol's cell, or a long
 * one's hash, which is no such cell. */
uint64_t symbol_key(const char *text, size_t length);

struct domain {
    symbol_id *ids; /* By code. */
    _Atomic uint32_t count;
    uint32_t capacity, mask;
    uint32_t *slots; /* From id to code + 1. */
};

/* Untouched capacity costs no memory. NULL when there is none. */
MUST_USE struct domain *domain_new(uint32_t capacity);
void domain_free(struct domain *domain);
/* Gives the next code to `id`. One thread at a time, but beside any number of readers. */
void domain_append(struct domain *domain, symbol_id id);
/* The first code of `id`, or SYMBOL_NONE. */
uint32_t domain_code(const struct domain *domain, symbol_id id);
