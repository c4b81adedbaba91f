#include "ctl/bridges/receipts.h"

#define XXH_INLINE_ALL
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/fs.h"

#define RECEIPTS_FORMAT 1

struct slot {
    uint64_t number, receipt;
};

struct receipts {
    struct file file;
    uint64_t count, written;
    struct slot slots[1 + RECEIPTS_KEPT];
    uint64_t by_id[UINT16_MAX + 1];
};

static size_t slot_of(uint64_t number)
{
    return 1 + number % RECEIPTS_KEPT;
}

uint64_t receipt_of(uint16_t id, const void *topic_and_payload, size_t size)
{
    return XXH3_64bits(topic_and_payload, size) << 16 | id;
}

static bool load(struct receipts *receipts, uint64_t plant_id, struct error *err)
{
    struct slot header = {RECEIPTS_FORMAT, plant_id};
    if (pread(receipts->file.fd, receipts->slots, sizeof receipts->slots, 0) < 0)
        return error_system(err, "cannot read %s", receipts->file.path);
    if (memcmp(receipts->slots, &header, sizeof header) == 0)
        return true;
    memset(receipts->slots, 0, sizeof receipts->slots);
    receipts->slots[0] = header;
    /* At its full size, so that a later sync has no metadata to write. */
    return file_write(&receipts->file, receipts->slots, sizeof receipts->slots, 0, err);
}

struct receipts *receipts_open(const char *path, uint64_t plant_id, uint64_t held,
                               struct error *err)
{
    struct receipts *receipts = g_new0(struct receipts, 1);
    if (!file_open(&receipts->file, path, O_RDWR | O_CREAT, err) || !load(receipts, plant_id, err))
        return receipts_close(receipts), NULL;
    receipts->count = receipts->written = held;
    for (uint64_t number = held - MIN(held, RECEIPTS_KEPT) + 1; number <= held; number++) {
        uint64_t receipt = receipts_get(receipts, number);
        receipts->by_id[(uint16_t)receipt] = receipt;
    }
    return receipts;
}

void receipts_close(struct receipts *receipts)
{
    if (receipts)
        file_close(&receipts->file);
    g_free(receipts);
}

bool receipts_hold(const struct receipts *receipts, uint64_t receipt)
{
    return (uint16_t)receipt && receipts->by_id[(uint16_t)receipt] == receipt;
}

uint64_t receipts_get(const struct receipts *receipts, uint64_t number)
{
    const struct slot *slot = &receipts->slots[slot_of(number)];
    return slot->number == number ? slot->receipt : 0;
}

void receipts_add(struct receipts *receipts, uint64_t receipt)
{
    receipts->count++;
    receipts->slots[slot_of(receipts->count)] = (struct slot){receipts->count, receipt};
}

bool receipts_write(struct receipts *receipts, struct error *err)
{
    if (receipts->written == receipts->count)
        return true;
    while (receipts->written < receipts->count) {
        size_t first = slot_of(receipts->written + 1);
        size_t count = MIN(receipts->count - receipts->written, COUNT_OF(receipts->slots) - first);
        if (!file_write(&receipts->file, &receipts->slots[first], count * sizeof(struct slot),
                        first * sizeof(struct slot), err))
            return false;
        receipts->written += count;
    }
    return file_sync(&receipts->file, err);
}
