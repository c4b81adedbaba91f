/* Compressed data is groups of a flag byte and eight items, lowest bit first. A 0 bit is a literal
 * byte. A 1 bit is a key and a length less 2: copy from where a pair of bytes whose XOR is that
 * key was last seen. Pairs inside a copy, after its first, are not noted. */
#include "store/formats/ipc_frame.h"

#define COMPRESSED_HEADER_SIZE (IPC_HEADER_SIZE + 4)
#define COPY_MAX (2 + 255)
#define GROUP_SIZE_MAX (1 + 8 * 2)

static uint32_t size_at(const uint8_t *message, size_t offset)
{
    return message[0] ? load_u32(message + offset) : load_be32(message + offset);
}

bool ipc_header_read(const uint8_t *bytes, struct ipc_header *header, struct error *err)
{
    if (bytes[0] > 1 || bytes[1] > IPC_RESPONSE || bytes[2] > 1)
        return error_set(err, "not a kdb+ message: it begins with bytes %02x %02x %02x", bytes[0],
                         bytes[1], bytes[2]);
    *header = (struct ipc_header){!bytes[0], bytes[2], bytes[1], size_at(bytes, 4)};
    if (bytes[3] || header->size > IPC_MESSAGE_MAX)
        return error_set(err, "limit: a message cannot be larger than 2 GB");
    if (header->size <= IPC_HEADER_SIZE)
        return error_set(err, "a message claims a length of only %zu bytes", header->size);
    return true;
}

void ipc_header_write(uint8_t *bytes, enum ipc_kind kind, size_t size)
{
    assert(size <= IPC_MESSAGE_MAX);
    store_u32(bytes, 1 | kind << 8);
    store_u32(bytes + 4, size);
}

bool ipc_expanded_size(const uint8_t *message, size_t size, size_t limit, size_t *expanded,
                       struct error *err)
{
    if (size <= COMPRESSED_HEADER_SIZE)
        return error_set(err, "a compressed message of %zu bytes is cut short", size);
    *expanded = size_at(message, IPC_HEADER_SIZE);
    if (*expanded <= IPC_HEADER_SIZE || *expanded > size * COPY_MAX / 2)
        return error_set(err,
                         "a compressed message of %zu bytes cannot expand to the %zu it claims",
                         size, *expanded);
    if (*expanded > limit)
        return error_set(err, "limit: a compressed message expands to %zu bytes; the most is %zu",
                         *expanded, limit);
    return true;
}

ALWAYS_INLINE void copy_forwards(uint8_t *body, size_t to, size_t from, size_t length, size_t size)
{
    if (to - from >= 8 && size - to >= length + 8)
        for (size_t i = 0; i < length; i += 8)
            store_u64(body + to + i, load_u64(body + from + i));
    else
        for (size_t i = 0; i < length; i++)
            body[to + i] = body[from + i];
}

bool ipc_expand(const uint8_t *message, size_t size, uint8_t *body, size_t body_size,
                struct error *err)
{
    uint32_t seen[256] = {0};
    size_t in = COMPRESSED_HEADER_SIZE, out = 0;
    bool after_literal = false;
    for (unsigned flags = 1; out < body_size; flags >>= 1) {
        if (flags == 1 && in < size)
            flags = 0x100 | message[in++];
        bool is_copy = flags & 1;
        if (in + is_copy >= size)
            return error_set(err, "compressed data ends after %zu of %zu bytes", out, body_size);
        size_t length = 1;
        if (is_copy) {
            size_t from = seen[message[in++]];
            length = 2 + message[in++];
            if (from >= out || length > body_size - out)
                return error_set(err, "compressed data is damaged at byte %zu", in - 2);
            copy_forwards(body, out, from, length, body_size);
        } else {
            body[out] = message[in++];
        }
        if (after_literal)
            seen[body[out - 1] ^ body[out]] = out - 1;
        if (is_copy)
            seen[body[out] ^ body[out + 1]] = out;
        after_literal = !is_copy;
        out += length;
    }
    return true;
}

size_t ipc_compress(const uint8_t *message, size_t size, uint8_t *out, size_t room)
{
    uint32_t seen[256] = {0};
    size_t at = IPC_HEADER_SIZE, used = COMPRESSED_HEADER_SIZE;
    bool after_literal = false;
    while (at < size) {
        if (used + GROUP_SIZE_MAX > room)
            return 0;
        uint8_t *flags = &out[used++];
        *flags = 0;
        for (int item = 0; item < 8 && at < size; item++) {
            uint8_t key = at + 2 < size ? message[at] ^ message[at + 1] : 0;
            size_t from = at + 2 < size ? seen[key] : 0;
            if (after_literal)
                seen[message[at - 1] ^ message[at]] = at - 1;
            after_literal = !from || message[from] != message[at];
            if (after_literal) {
                out[used++] = message[at++];
                continue;
            }
            size_t length = 2, longest = MIN(COPY_MAX, size - at);
            while (length < longest && message[from + length] == message[at + length])
                length++;
            seen[key] = at;
            *flags |= 1 << item;
            out[used++] = key;
            out[used++] = length - 2;
            at += length;
        }
    }
    ipc_header_write(out, message[1], used);
    out[2] = 1;
    store_u32(out + IPC_HEADER_SIZE, size);
    return used;
}
