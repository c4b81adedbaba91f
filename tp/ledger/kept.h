/* tp/ledger/kept.h - state that rows cannot rebuild, such as books and symbol directories.
 *
 * A feed keeps up to KEPT_SETS sets. Each is a few words, its head, and a map whose meaning only
 * its decoder knows. Changes are journalled in the frame of the messages that made them. The writer
 * follows them, and a writedown saves all sets in the file that the manifest then names:
 *
 *     "tickdkpt" | u32 version | u32 CRC-32C of the rest | for each set, a record that clears it
 *
 * Threads: one. */
#pragma once

#include <glib.h>

#include "store/disk/manifest.h"
#include "tp/journal/frame.h"

#define KEPT_SETS 5
#define KEPT_HEAD_WORDS 4

struct __attribute__((packed)) kept_entry {
    uint32_t space; /* With `key`, what the value is of. */
    uint64_t key;
    uint64_t value; /* 0 removes the entry. */
};

enum { KEPT_CLEARS = 1, KEPT_BROKEN = 2 };

/* RECORD_KEPT. `subject` is the feed, and `detail` the set. Padding follows the entries. */
struct kept_record {
    struct record record;
    uint32_t serial; /* One more than the set's last record's, unless this one clears the set. */
    uint32_t flags;
    uint64_t head[KEPT_HEAD_WORDS];
    struct kept_entry entries[];
};
static_assert(sizeof(struct kept_record) == 48 && sizeof(struct kept_entry) == 20, "stored");

struct kept_set {
    uint32_t serial;
    bool is_broken; /* Some of its changes were lost with part of the journal. */
    uint64_t head[KEPT_HEAD_WORDS];
    size_t count, room;
    struct kept_entry
        *entries; /* A hash table: `room`, a power of two, with 0 as the unused's value. */
};

struct kept;

/* As of the manifest's position. If its file cannot be read, `fault` says why and the result is
 * empty: the rows do not depend on it. Otherwise `fault` is "". */
struct kept *kept_read(const char *directory, const struct manifest *manifest, struct error *fault);
void kept_free(struct kept *kept);

/* Ignores other kinds of record. */
void kept_apply(struct kept *kept, const struct record *record);
/* NULL if there is none. */
const struct kept_set *kept_find(const struct kept *kept, uint16_t feed, uint8_t set);

/* The file's content, or NULL if nothing has been applied since the last call or kept_read(). */
GBytes *kept_save_changed(struct kept *kept);
