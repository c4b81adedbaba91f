/* base/checksum.h - CRC-32C, the checksum of every format of ours. */
#pragma once

#include <isa-l/crc.h>

#include "base/base.h"

/* Continues `crc`, which is 0 at the start. */
static inline uint32_t crc32c(uint32_t crc, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += GIB) /* ISA-L takes an int. */
        crc = ~crc32_iscsi((unsigned char *)data + done, MIN(size - done, GIB), ~crc);
    return crc;
}
