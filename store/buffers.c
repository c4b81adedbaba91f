#include "store/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#define LARGE SIZE_MAX /* Lets the sanitizer watch every block. */
#else
#define LARGE (64 * KIB)
#endif
#define HUGE_PAGE (2 * MIB)
#define SPARES_MAX 512

/* Oldest first. */
static struct spare {
    void *block;
    size_t size;
} spares[SPARES_MAX];
static size_t spare_count, spare_bytes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

size_t buffer_size(size_t bytes)
{
    if (bytes < LARGE)
        return align_up(bytes, 16);
    /* Four sizes to each power of two. */
    return align_up(bytes, (size_t)1 << (61 - __builtin_clzll(bytes)));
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

void *buffer_take(size_t size)
{
    if (size < LARGE)
        return malloc(size);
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
        free(block);
        return;
    }
    pthread_mutex_lock(&lock);
    spares[spare_count++] = (struct spare){block, size};
    spare_bytes += size;
    while (spare_count == SPARES_MAX || spare_bytes > spare_bytes_max()) {
        struct spare oldest = remove_spare(0);
        munmap(oldest.block, oldest.size);
    }
    pthread_mutex_unlock(&lock);
}
