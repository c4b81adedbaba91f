#include "tp/ledger/kept.h"

#include <sys/mman.h>

#include "base/fs.h"
#include "tp/plant.h"

#define FILE_VERSION 1
#define FILE_SIZE_MAX (64 * GIB)
#define ROOM_MIN 64
#define FETCH_AHEAD 16

struct file_head {
    char magic[8];
    uint32_t version, crc;
};
static const char magic[8] = "tickdkpt";

struct kept {
    bool has_changed;
    struct kept_set sets[FEEDS_MAX][KEPT_SETS]; /* Those with no room do not exist. */
};

void kept_free(struct kept *kept)
{
    for (size_t feed = 0; kept && feed < FEEDS_MAX; feed++)
        for (size_t s = 0; s < KEPT_SETS; s++)
            g_free(kept->sets[feed][s].entries);
    g_free(kept);
}

/* From the low bits, so that one table's entries, taken in order, do not pile up in a smaller. */
static size_t home_of(const struct kept_set *set, const struct kept_entry *entry)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    unsigned __int128 product = (unsigned __int128)(entry->key + entry->space * odd) * odd;
    return ((uint64_t)(product >> 64) ^ (uint64_t)product) & (set->room - 1);
}

/* Moves back the entries that would otherwise be cut off from their homes. */
static void vacate(struct kept_set *set, size_t hole)
{
    size_t mask = set->room - 1;
    for (size_t at = (hole + 1) & mask; set->entries[at].value; at = (at + 1) & mask) {
        if (((at - home_of(set, &set->entries[at])) & mask) >= ((at - hole) & mask)) {
            set->entries[hole] = set->entries[at];
            hole = at;
        }
    }
    set->entries[hole].value = 0;
    set->count--;
}

static void put(struct kept_set *set, const struct kept_entry *entry)
{
    size_t at = home_of(set, entry);
    while (set->entries[at].value &&
           (set->entries[at].key != entry->key || set->entries[at].space != entry->space))
        at = (at + 1) & (set->room - 1);
    if (entry->value) {
        set->count += !set->entries[at].value;
        set->entries[at] = *entry;
    } else if (set->entries[at].value) {
        vacate(set, at);
    }
}

static void put_all(struct kept_set *set, const struct kept_entry *entries, size_t count)
{
    for (size_t i = 0; i < count + FETCH_AHEAD; i++) {
        if (i < count)
            __builtin_prefetch(&set->entries[home_of(set, &entries[i])], 1);
        if (i >= FETCH_AHEAD)
            put(set, &entries[i - FETCH_AHEAD]);
    }
}

static void make_room(struct kept_set *set, size_t more)
{
    struct kept_set old = *set;
    for (set->room = MAX(set->room, ROOM_MIN); set->room < 2 * (old.count + more);)
        set->room *= 2;
    if (set->room == old.room)
        return;
    set->entries = g_new0(struct kept_entry, set->room);
    uintptr_t start = (uintptr_t)set->entries;
    if (set->room * sizeof *set->entries >= 4 * MIB)
        madvise((void *)align_up(start, 2 * MIB), set->room * sizeof *set->entries - 2 * MIB,
                MADV_HUGEPAGE);
    set->count = 0;
    for (size_t at = 0; at < old.room; at++)
        if (old.entries[at].value)
            put(set, &old.entries[at]);
    g_free(old.entries);
}

void kept_apply(struct kept *kept, const struct record *record)
{
    const struct kept_record *changes = (const struct kept_record *)record;
    if (record->kind != RECORD_KEPT || record->subject >= FEEDS_MAX || record->detail >= KEPT_SETS)
        return;
    struct kept_set *set = &kept->sets[record->subject][record->detail];
    if (changes->flags & KEPT_CLEARS) {
        g_free(set->entries);
        *set = (struct kept_set){.is_broken = changes->flags & KEPT_BROKEN};
    } else {
        set->is_broken |= !set->room || changes->serial != set->serial + 1;
    }
    set->serial = changes->serial;
    memcpy(set->head, changes->head, sizeof set->head);
    size_t count = (record->size - sizeof *changes) / sizeof *changes->entries;
    make_room(set, count);
    put_all(set, changes->entries, count);
    kept->has_changed = true;
}

const struct kept_set *kept_find(const struct kept *kept, uint16_t feed, uint8_t set)
{
    return kept->sets[feed][set].room ? &kept->sets[feed][set] : NULL;
}

static size_t saved_size(const struct kept_set *set)
{
    size_t size = sizeof(struct kept_record) + set->count * sizeof *set->entries;
    return set->room ? align_up(size, 8) : 0;
}

static void save_set(const struct kept_set *set, size_t feed, size_t number, struct kept_record *to)
{
    *to = (struct kept_record){{RECORD_KEPT, number, feed, saved_size(set)},
                               set->serial,
                               .flags = KEPT_CLEARS | (set->is_broken ? KEPT_BROKEN : 0)};
    memcpy(to->head, set->head, sizeof to->head);
    for (size_t at = 0, count = 0; count < set->count; at++) {
        to->entries[count] = set->entries[at];
        count += set->entries[at].value != 0;
    }
}

GBytes *kept_save_changed(struct kept *kept)
{
    if (!kept->has_changed)
        return NULL;
    kept->has_changed = false;
    size_t size = sizeof(struct file_head), at = size;
    for (size_t feed = 0; feed < FEEDS_MAX; feed++)
        for (size_t s = 0; s < KEPT_SETS; s++)
            size += saved_size(&kept->sets[feed][s]);
    uint8_t *bytes = g_malloc0(size);
    for (size_t feed = 0; feed < FEEDS_MAX; feed++)
        for (size_t s = 0; s < KEPT_SETS; at += saved_size(&kept->sets[feed][s++]))
            if (kept->sets[feed][s].room)
                save_set(&kept->sets[feed][s], feed, s, (struct kept_record *)(bytes + at));
    struct file_head *head = (struct file_head *)bytes;
    memcpy(head->magic, magic, sizeof magic);
    head->version = FILE_VERSION;
    head->crc = crc32c(0, head + 1, size - sizeof *head);
    return g_bytes_new_take(bytes, size);
}

static bool read_file(struct kept *kept, const char *path, struct error *err)
{
    size_t size;
    g_autofree char *bytes = fs_read(path, FILE_SIZE_MAX, &size, err);
    const struct file_head *head = (const struct file_head *)bytes;
    if (!bytes)
        return false;
    if (size < sizeof *head || memcmp(head->magic, magic, sizeof magic) != 0 ||
        head->crc != crc32c(0, head + 1, size - sizeof *head))
        return error_set(err, "%s is damaged", path);
    if (head->version != FILE_VERSION)
        return error_set(err, "%s is in format %u, which needs a later tickd", path, head->version);
    for (const struct record *record = (const struct record *)(head + 1);
         (const char *)record < bytes + size; record = record_next(record))
        kept_apply(kept, record);
    return true;
}

struct kept *kept_read(const char *directory, const struct manifest *manifest, struct error *fault)
{
    struct kept *kept = g_new0(struct kept, 1);
    g_autofree char *path = manifest_kept_path(directory, manifest);
    *fault->text = 0;
    /* After a fault the next writedown replaces the file. */
    kept->has_changed = path && !read_file(kept, path, fault);
    return kept;
}
