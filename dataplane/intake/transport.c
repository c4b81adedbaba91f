#include "dataplane/intake/transport.h"

#include "base/clock.h"
#include "dataplane/feeds/mold.h"

static void write_mold_header(uint8_t *payload, const struct envelope *envelope, uint64_t offset)
{
    (void)offset;
    memcpy(payload, envelope->session, MOLD_SESSION_SIZE);
    store_be64(payload + MOLD_SEQ, envelope->first_seq);
    store_be16(payload + MOLD_COUNT, envelope->ends ? MOLD_END_OF_SESSION : envelope->count);
}

/* A header alone, with the first number wanted and how many. */
static size_t write_mold_request(uint8_t *bytes, const struct request *request)
{
    memcpy(bytes, request->session, MOLD_SESSION_SIZE);
    store_be64(bytes + MOLD_SEQ, request->from);
    store_be16(bytes + MOLD_COUNT, request->to - request->from + 1);
    return MOLD_HEADER;
}

static bool read_mold_request(const uint8_t *bytes, size_t size, size_t index,
                              struct request *request)
{
    if (index || size != MOLD_HEADER)
        return false;
    uint64_t from = load_be64(bytes + MOLD_SEQ);
    *request = (struct request){.from = from, .to = from + load_be16(bytes + MOLD_COUNT) - 1};
    memcpy(request->session, bytes, MOLD_SESSION_SIZE);
    return true;
}

const struct transport mold_transport = {
    .header_size = MOLD_HEADER,
    .big_endian_lengths = true,
    .request_most = 1000,
    .replies_once = true,
    .write_header = write_mold_header,
    .write_request = write_mold_request,
    .read_request = read_mold_request,
};

/* An IEX-TP session is 0 u32 session | 4 u32 channel | 8 u16 protocol. */
enum { IEX_VERSION = 1, IEX_BY_SEQUENCE = 1 };

struct __attribute__((packed)) iex_header {
    uint8_t version, reserved;
    uint16_t protocol;
    uint32_t channel, session;
    uint16_t payload_size, count;
    uint64_t stream_offset, first_seq, send_time;
};

struct __attribute__((packed)) iex_request {
    uint8_t version, type;
    uint16_t protocol;
    uint32_t channel, session, range_count;
    struct __attribute__((packed)) {
        uint64_t first, last;
    } ranges[];
};

static void write_iex_header(uint8_t *payload, const struct envelope *envelope, uint64_t offset)
{
    *(struct iex_header *)payload = (struct iex_header){
        .version = IEX_VERSION,
        .protocol = load_u16(envelope->session + 8),
        .channel = load_u32(envelope->session + 4),
        .session = load_u32(envelope->session),
        .payload_size = envelope->size,
        .count = envelope->count,
        .stream_offset = offset,
        .first_seq = envelope->first_seq,
        .send_time = envelope->time + UNIX_NS_AT_2000,
    };
}

static size_t write_iex_request(uint8_t *bytes, const struct request *request)
{
    struct iex_request *out = (struct iex_request *)bytes;
    const uint8_t *session = request->session;
    *out = (struct iex_request){IEX_VERSION,           IEX_BY_SEQUENCE,   load_u16(session + 8),
                                load_u32(session + 4), load_u32(session), 1};
    out->ranges[0].first = request->from;
    out->ranges[0].last = request->to;
    return sizeof *out + sizeof *out->ranges;
}

static bool read_iex_request(const uint8_t *bytes, size_t size, size_t index,
                             struct request *request)
{
    const struct iex_request *in = (const struct iex_request *)bytes;
    if (size < sizeof *in + (index + 1) * sizeof *in->ranges || in->version != IEX_VERSION ||
        in->type != IEX_BY_SEQUENCE || index >= in->range_count)
        return false;
    *request = (struct request){.from = in->ranges[index].first, .to = in->ranges[index].last};
    store_u32(request->session, in->session);
    store_u32(request->session + 4, in->channel);
    store_u16(request->session + 8, in->protocol);
    return true;
}

const struct transport iex_transport = {
    .header_size = sizeof(struct iex_header),
    .request_most = 1000,
    .write_header = write_iex_header,
    .write_request = write_iex_request,
    .read_request = read_iex_request,
};

const struct transport *transport_of(const struct protocol *protocol)
{
    if (protocol == &iex_protocol)
        return &iex_transport;
    return strcmp(protocol->name, "cta") != 0 ? &mold_transport : NULL;
}
