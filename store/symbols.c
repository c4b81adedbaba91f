#include "store/symbols.h"

#define XXH_INLINE_ALL
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <xxhash.h>

#define TEXT_MAX ((size_t)UINT32_MAX)

struct slot {
    uint32_t hash;
    symbol_id id;
};

/* Text and offsets are reserved whole and never move, which is why reading needs no lock. */
static struct {
    pthread_mutex_t lock;
    char *text;
    uint32_t *starts; /* One more than there are symbols. */
    _Atomic uint32_t count;
    struct slot *slots;
    size_t mask;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER, .count = 1};

static void *reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static bool make_room(size_t length)
{
    if (!table.text)
        table.text = reserve(TEXT_MAX);
    if (!table.starts && (table.starts = reserve((SYMBOLS_MAX + 1) * sizeof *table.starts)))
        table.starts[1] = 1;
    if (!table.text || !table.starts || table.count == SYMBOLS_MAX ||
        length >= TEXT_MAX - table.starts[table.count])
        return false;
    if (table.count <= table.mask / 2)
        return true;

    size_t mask = table.mask ? table.mask * 4 + 3 : 4095;
    struct slot *slots = calloc(mask + 1, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; table.slots && i <= table.mask; i++) {
        if (!table.slots[i].id)
            continue;
        size_t at = table.slots[i].hash & mask;
        while (slots[at].id)
            at = (at + 1) & mask;
        slots[at] = table.slots[i];
    }
    free(table.slots);
    table.slots = slots;
    table.mask = mask;
    return true;
}

static struct slot *find(const char *text, size_t length, uint32_t hash)
{
    for (size_t at = hash & table.mask;; at = (at + 1) & table.mask) {
        struct slot *slot = &table.slots[at];
        if (!slot->id || (slot->hash == hash && symbol_length(slot->id) == length &&
                          memcmp(symbol_text(slot->id), text, length) == 0))
            return slot;
    }
}

static symbol_id add(const char *text, size_t length, uint32_t hash)
{
    if (!make_room(length))
        return SYMBOL_NONE;
    symbol_id id = table.count;
    memcpy(table.text + table.starts[id], text, length);
    table.starts[id + 1] = table.starts[id] + length + 1;
    *find(text, length, hash) = (struct slot){hash, id};
    atomic_store_explicit(&table.count, id + 1, memory_order_release);
    return id;
}

static symbol_id look_up(const char *text, size_t length, bool may_add)
{
    if (length == 0)
        return SYMBOL_NULL;
    uint32_t hash = XXH3_64bits(text, length);
    pthread_mutex_lock(&table.lock);
    symbol_id id = table.slots ? find(text, length, hash)->id : SYMBOL_NULL;
    if (!id)
        id = may_add ? add(text, length, hash) : SYMBOL_NONE;
    pthread_mutex_unlock(&table.lock);
    return id;
}

symbol_id symbol_intern(const char *text, size_t length)
{
    return look_up(text, length, true);
}

enum { NAMES_AT_ONCE = 64 };

static void intern_some(const struct symbol_name *names, size_t count, symbol_id *ids)
{
    uint32_t hashes[NAMES_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        hashes[i] = XXH3_64bits(names[i].text, names[i].length);
    /* It is held for a moment, which is less than sleeping takes. */
    int tries = 2000;
    while (tries && pthread_mutex_trylock(&table.lock) != 0) {
        __builtin_ia32_pause();
        tries--;
    }
    if (!tries)
        pthread_mutex_lock(&table.lock);
    for (size_t i = 0; table.slots && i < count; i++)
        __builtin_prefetch(&table.slots[hashes[i] & table.mask]);
    for (size_t i = 0; table.slots && i < count; i++)
        __builtin_prefetch(symbol_text(table.slots[hashes[i] & table.mask].id));
    for (size_t i = 0; i < count; i++) {
        struct symbol_name name = names[i];
        ids[i] =
            name.length && table.slots ? find(name.text, name.length, hashes[i])->id : SYMBOL_NULL;
        if (name.length && !ids[i])
            ids[i] = add(name.text, name.length, hashes[i]);
    }
    pthread_mutex_unlock(&table.lock);
}

void symbols_intern(const struct symbol_name *names, size_t count, symbol_id *ids)
{
    for (size_t done = 0; done < count; done += NAMES_AT_ONCE)
        intern_some(names + done, MIN(count - done, NAMES_AT_ONCE), ids + done);
}

symbol_id symbol_find(const char *text, size_t length)
{
    return look_up(text, length, false);
}

symbol_id symbol_of(const char *text)
{
    /* Each statement asks again for the same names, which stay at the same addresses. */
    static _Thread_local symbol_id recent[256];
    symbol_id *known = &recent[(uintptr_t)text * UINT64_C(0x9e3779b97f4a7c15) >> 56];
    if (strcmp(symbol_text(*known), text) == 0)
        return *known;
    symbol_id id = symbol_intern(text, strlen(text));
    *known = id == SYMBOL_NONE ? SYMBOL_NULL : id;
    return id;
}

const char *symbol_text(symbol_id id)
{
    return id ? table.text + table.starts[id] : "";
}

size_t symbol_length(symbol_id id)
{
    return id ? table.starts[id + 1] - table.starts[id] - 1 : 0;
}

uint32_t symbol_count(void)
{
    return atomic_load_explicit(&table.count, memory_order_acquire);
}

uint64_t symbol_key(const char *text, size_t length)
{
    uint64_t key = 0;
    if (length > sizeof key)
        return XXH3_64bits(text, length) << 9 | 0x100;
    memcpy(&key, text, length);
    return key;
}

struct domain *domain_new(uint32_t capacity)
{
    struct domain *domain = capacity <= SYMBOLS_MAX ? calloc(1, sizeof *domain) : NULL;
    if (!domain)
        return NULL;
    domain->capacity = capacity;
    for (domain->mask = 3; domain->mask < capacity * 2;)
        domain->mask = domain->mask * 2 + 1;
    domain->ids = calloc(capacity + 1, sizeof *domain->ids);
    domain->slots = calloc(domain->mask + 1, sizeof *domain->slots);
    if (domain->ids && domain->slots)
        return domain;
    domain_free(domain);
    return NULL;
}

void domain_free(struct domain *domain)
{
    if (domain) {
        free(domain->ids);
        free(domain->slots);
    }
    free(domain);
}

/* Ids are dense, so the first probe is the id itself and neighbours share a page. */
static uint32_t *domain_slot(const struct domain *domain, symbol_id id, uint32_t *found)
{
    uint32_t step = (id * UINT64_C(0x9e3779b97f4a7c15)) >> 32 | 1;
    for (uint32_t at = id;; at += step) {
        uint32_t *slot = &domain->slots[at & domain->mask];
        *found = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (!*found || domain->ids[*found - 1] == id)
            return slot;
    }
}

void domain_append(struct domain *domain, symbol_id id)
{
    uint32_t code = atomic_load_explicit(&domain->count, memory_order_relaxed), found;
    assert(code < domain->capacity);
    domain->ids[code] = id;
    atomic_store_explicit(&domain->count, code + 1, memory_order_release);
    uint32_t *slot = domain_slot(domain, id, &found);
    if (!found)
        __atomic_store_n(slot, code + 1, __ATOMIC_RELEASE);
}

uint32_t domain_code(const struct domain *domain, symbol_id id)
{
    uint32_t found;
    domain_slot(domain, id, &found);
    return found - 1;
}
