/* tests/fuzz/fuzz.h - each of our parsers as a function of some bytes, which aborts on a fault.
 *
 * `./dev fuzz` gives them to libFuzzer, and fuzz_test.c gives them their seeds. A target mends its
 * input's lengths and checksums, since a fuzzer would seldom get past those. */
#pragma once

#include "store/query/query.h"
#include "tests/support/support.h"
#include "tp/journal/frame.h"
#include "tp/ledger/ledger.h"

struct fuzz_target {
    const char *name;
    void (*run)(const uint8_t *data, size_t size);
    void (*sow)(void); /* Calls seed_add(). */
};

extern const struct fuzz_target fuzz_iex, fuzz_itch, fuzz_cta, fuzz_utp, fuzz_native, fuzz_capture,
    fuzz_ipc, fuzz_update, fuzz_tplog, fuzz_query, fuzz_column, fuzz_part, fuzz_journal,
    fuzz_packing, fuzz_schema, fuzz_text;
extern const struct fuzz_target *const fuzz_targets[]; /* Ends with NULL. */

/* Before all else. Files go in `directory`. */
void fuzz_begin(const char *directory);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *what, const char *file, int line);

/* Has every built-in table, and `every` and `keyed`, with columns of each kind. */
extern struct plant *fuzz_plant;

/* Writes a file in the directory, or removes it if `data` is NULL. Gives its path, for good. */
const char *fuzz_file(const char *name, const void *data, size_t size);

/* An input of several pieces has this between them, which survives edits better than a length. */
#define PIECE_MARK "\xfe|\xfd|"

struct pieces {
    const uint8_t *at, *end;
};
/* A copy of the next one's own size, so that the sanitizer sees any read past it, or NULL. */
GBytes *pieces_next(struct pieces *pieces);
void piece_add(GByteArray *input, const void *data, size_t size);

/* Seeds */

#define SEED_MAX (8 * KIB)

/* Of GBytes. */
GPtrArray *seeds_of(const struct fuzz_target *target);
/* Cuts it to SEED_MAX. */
void seed_add(const void *data, size_t size);
/* Calls `take` for each file of the checkout, or of the reference data beside it, that matches. */
#define REFERENCE "../shared/"
void for_each_file(const char *pattern, void (*take)(const char *path));
void seed_file(const char *path);
/* The serialized form of what a query gives. */
GBytes *object_of(const char *query);

/* Readers, which use all that a parser gave */

void read_partition(const struct table_def *def, struct partition *rows);
/* Prints and serializes it, and releases it. Accepts NULL. */
void read_value(struct value *value);
struct session *fuzz_session(struct database *database);
/* Puts the frame in a shard, and reads its rows back. Gives how many it has. */
uint64_t read_frame(const struct frame *frame);
/* If set, read_frame() adds each frame to it as a piece. */
extern GByteArray *frames_read;
