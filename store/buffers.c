#include "store/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#ifdef __SANITIZE_ADDRESS__
#define LARGE SIZE_MAX /* Lets the sanitizer watch every block. */
#else
#define LARGE (64 * KIB)
#endif
#define HUGE_PAGE (2 * MIB)
#define SPARES_MAX 512
/* As a day grows, its queries outgrow one size after another. */
#define SPARE_AGE_MAX_NS (30 * NS_PER_SECOND)

/* Oldest first. */
static struct spare {
    void *block;
    size_t size;
    int64_t given_ns;
} spares[SPARES_MAX];
static size_t spare_count, spare_bytes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

size_t buffer_size(size_t bytes)
{
    if (bytes <= 128 || LARGE == SIZE_MAX)
        return align_up(bytes, 16);
    /* Four sizes to each power of two. */
    return align_up(bytes, (size_t)1 << (61 - __builtin_clzll(bytes)));
}

/* Each thread keeps the small blocks that it frees: a small query makes hundreds of values, and
 * malloc's own cache holds only seven of a size. */
#define SMALL_BYTES_MAX (LARGE == SIZE_MAX ? 0 : MIB)
#define SMALL_SIZES 48

static _Thread_local struct small_blocks {
    void *firsts[SMALL_SIZES]; /* Each block begins with the address of the next. */
    size_t bytes;
    bool is_registered;
} small;
static pthread_key_t small_key; /* Only for its destructor. */

static void **small_list(size_t size)
{
    int shift = 61 - __builtin_clzll(size);
    return &small.firsts[size <= 128 ? size / 16 : (size_t)(shift - 4) * 4 + (size >> shift)];
}

static void free_small_blocks(void *unused)
{
    (void)unused;
    for (size_t list = 0; list < SMALL_SIZES; list++)
        for (void *block; (block = small.firsts[list]); free(block))
            small.firsts[list] = *(void **)block;
    small = (struct small_blocks){0};
}

__attribute__((constructor)) static void make_small_key(void)
{
    pthread_key_create(&small_key, free_small_blocks);
}

static void *take_small(size_t size)
{
    void **list = small.bytes ? small_list(size) : NULL, *block = list ? *list : NULL;
    if (!block)
        return malloc(size);
    *list = *(void **)block;
    small.bytes -= size;
    return block;
}

static void give_small(void *block, size_t size)
{
    if (small.bytes + size > SMALL_BYTES_MAX) {
        free(block);
        return;
    }
    if (!small.is_registered)
        small.is_registered = pthread_setspecific(small_key, &small) == 0;
    void **list = small_list(size);
    *(void **)block = *list;
    *list = block;
    small.bytes += size;
}

static size_t spare_bytes_max(void)
{
    static size_t most;
    if (!most)
        most = MIN((size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 6, 16 * GIB);
    return most;
}

static struct spare remove_spare(size_t index)
{
    struct spare spare = spares[index];
    memmove(&spares[index], &spares[index + 1], (--spare_count - index) * sizeof spare);
    spare_bytes -= spare.size;
    return spare;
}

static void drop_spares(int64_t now)
{
    while (spare_count == SPARES_MAX || spare_bytes > spare_bytes_max() ||
           (spare_count && now - spares->given_ns > SPARE_AGE_MAX_NS)) {
        struct spare oldest = remove_spare(0);
        munmap(oldest.block, oldest.size);
    }
}

void buffers_expire(void)
{
    pthread_mutex_lock(&lock);
    drop_spares(clock_read_ns(CLOCK_MONOTONIC_COARSE));
    pthread_mutex_unlock(&lock);
}

void *buffer_take(size_t size)
{
    if (size < LARGE)
        return take_small(size);
    void *block = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = spare_count; i-- > 0 && !block;)
        if (spares[i].size == size)
            block = remove_spare(i).block;
    pthread_mutex_unlock(&lock);
    if (block)
        return block;
    block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(block, size, MADV_HUGEPAGE);
    return block;
}

void buffer_give(void *block, size_t size)
{
    if (size < LARGE) {
        give_small(block, size);
        return;
    }
    pthread_mutex_lock(&lock);
    int64_t now = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    spares[spare_count++] = (struct spare){block, size, now};
    spare_bytes += size;
    drop_spares(now);
    pthread_mutex_unlock(&lock);
}
