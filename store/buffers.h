/* store/buffers.h - memory for values. Large blocks are kept for the next query, because faulting
 * their pages in again would cost more than most queries do. Threads: any. */
#pragma once

#include "base/base.h"

/* The size of the block that a request for `bytes` gets. */
size_t buffer_size(size_t bytes);
/* `size` comes from buffer_size(). NULL when there is no memory. Large blocks start on a page. */
MUST_USE void *buffer_take(size_t size);
void buffer_give(void *block, size_t size);
/* Frees the large blocks that have long gone unused, as giving one back also does. */
void buffers_expire(void);
