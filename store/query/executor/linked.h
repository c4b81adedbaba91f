/* store/query/executor/linked.h - finding some symbols' rows in slices that lie in order of
 * arrival. Each link followed is a cache miss that waits for the last, so where several symbols
 * have many rows it is quicker to read all of the slice's symbol codes. */
#pragma once

#include "store/query/executor/source.h"

struct sieve {
    const struct source *source;
    const struct value *symbols; /* Distinct. */
    struct code_flags *flags;    /* For each domain met. */
};

/* On the statement's thread, for each linked slice that will be sifted. */
void sieve_prepare(struct sieve *sieve, struct slice *slice);
/* The wanted rows, rising, with `count`, `rows` and `symbol` set. `room` holds all of the slice's.
 * `were_many` carries a guess from one slice to the next. */
struct span sieve_rows(const struct sieve *sieve, struct slice *slice, uint32_t *room,
                       bool *were_many);
/* Of distinct rows, all below `extent`. */
void sort_rows(uint32_t *rows, size_t count, size_t extent);
