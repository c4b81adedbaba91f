/* tests/fuzz/wire.c - kdb+'s serialized objects: messages, updates and tickerplant logs. */
#include "base/clock.h"
#include "store/formats/ipc.h"
#include "tests/fuzz/fuzz.h"
#include "tp/journal/frame_check.h"
#include "tp/publish/publisher.h"
#include "tp/publish/tplog.h"

#define NOW INT64_C(837266400000000000)
#define EXPANDED_MAX MIB

/* Messages */

struct message {
    const uint8_t *bytes;
    size_t size;
    struct value *value;
};

static void decode(void *context)
{
    struct message *message = context;
    message->value = value_retain(ipc_decode_message(message->bytes, message->size, EXPANDED_MAX));
}

static void compress_and_expand(const uint8_t *message, size_t size)
{
    struct error err;
    g_autofree uint8_t *packed = g_malloc(size), *body = g_malloc(size - IPC_HEADER_SIZE);
    size_t packed_size = ipc_compress(message, size, packed, size);
    require(!packed_size || (ipc_expand(packed, packed_size, body, size - IPC_HEADER_SIZE, &err) &&
                             memcmp(body, message + IPC_HEADER_SIZE, size - IPC_HEADER_SIZE) == 0));
}

static void run_ipc(const uint8_t *data, size_t size)
{
    if (size <= IPC_HEADER_SIZE)
        return;
    g_autofree uint8_t *bytes = g_memdup2(data, size);
    store_u32(bytes + 4, bytes[0] ? size : __builtin_bswap32(size));
    struct message message = {bytes, size, NULL};
    struct statement limits = {.memory_limit = 32 * EXPANDED_MAX};
    struct query_error error;
    size_t mark = pool_mark();
    if (statement_run(&limits, decode, &message, &error)) {
        pool_drain(mark);
        struct session *session = fuzz_session(NULL);
        read_value(session_call(session, message.value, &error));
        session_free(session);
        read_value(message.value);
    }
    if (bytes[0] == 1 && !bytes[2])
        compress_and_expand(bytes, size);
}

static const char *const calls[] = {
    "(`.u.upd;`trade;`sym`price`size!(`IBM;1.5;100))",
    "(`.u.upd;`bbo;([]date:2026.07.13 2026.07.14;time:0D10 0D11;sym:`A`longerthan8;bid:1 2f))",
    ("(\".u.upd\";`every;(`A;1b;0Ng;0x01;1h;1i;1;1e;1f;\"c\";2020.01m;2020.01.01;0Nz;0D1;10:00;"
     "10:00:00;10:00:00.000))"),
    "(`upd;`every;([]time:2026.07.13D14 0Np;sym:(\"ab\";\"c\");h:1 2;i:1 2h;e:1 2;n:10:00 11:00))",
    "(`upd;`keyed;(09:30 09:31;`A`B;(\"text\";1 2 3);(`a`longerthan8;`$());(1 2f;enlist 3f)))",
    "(`upd;`keyed;([time:0D10 0D11;sym:`A`B]note:\"ab\";levels:(1 2;3 4i)))",
    "({x+y};1;2 3)",
    "(+/;`s#1 2 3)",
    "(`a`b!(1;\"x\");{x+y}[;1];(neg;'[neg;abs]);1000#1 2)",
    "\"1+1\"",
};

static void sow_hex(const char *path)
{
    g_auto(GStrv) fields = g_strsplit_set(read_file(path), "\t\n", -1);
    for (char **field = fields; *field; field++) {
        const char *hex = *field + (g_str_has_prefix(*field, "0x") ? 2 : 0);
        size_t size = strlen(hex) / 2;
        if (size <= IPC_HEADER_SIZE || strspn(hex, "0123456789abcdef") != strlen(hex))
            continue;
        g_autofree uint8_t *bytes = g_malloc(size);
        for (size_t i = 0; i < size; i++)
            bytes[i] = g_ascii_xdigit_value(hex[2 * i]) << 4 | g_ascii_xdigit_value(hex[2 * i + 1]);
        seed_add(bytes, size);
    }
}

/* Each call, after a header of 8 bytes or none. */
static void sow_calls(const char *header)
{
    for (size_t c = 0; c < COUNT_OF(calls); c++) {
        g_autoptr(GByteArray) seed = g_bytes_unref_to_array(object_of(calls[c]));
        if (header)
            g_byte_array_prepend(seed, (const uint8_t *)header, IPC_HEADER_SIZE);
        seed_add(seed->data, seed->len);
        if (!header || *header != 1)
            continue;
        g_autofree uint8_t *packed = g_malloc(seed->len);
        ipc_header_write(seed->data, IPC_SYNC, seed->len);
        seed_add(packed, ipc_compress(seed->data, seed->len, packed, seed->len));
    }
}

static void sow_ipc(void)
{
    sow_calls("\1\0\0\0\0\0\0");
    for_each_file(REFERENCE "kdb/ipc/*.tsv", sow_hex);
}

const struct fuzz_target fuzz_ipc = {"ipc", run_ipc, sow_ipc};

/* Updates. These stand in for tp/link.c, so that a publisher needs no running plant. */

static uint64_t rows_pushed;

const struct plant *link_plant(struct link *link)
{
    return fuzz_plant;
}

int64_t link_now(struct link *link)
{
    return NOW;
}

bool link_has_feed_clock(const struct link *link)
{
    return false;
}

uint64_t link_push(struct link *link, struct builder *builder, uint32_t schema_version,
                   const _Atomic bool *stopping, struct error *err)
{
    const struct frame *frame = (const struct frame *)builder->bytes;
    builder_finish(builder, schema_version, NOW);
    require(frame_is_sound(frame, fuzz_plant->schema));
    rows_pushed += read_frame(frame);
    builder_reset(builder);
    return 1;
}

uint64_t link_push_numbered(struct link *link, struct builder *builder, uint32_t schema_version,
                            const _Atomic bool *stopping, struct error *err)
{
    return link_push(link, builder, schema_version, stopping, err);
}

/* A batch is stored whole or not at all. */
static void publish(const uint8_t *call, size_t size, bool is_logged)
{
    static struct publisher *publisher;
    publisher = publisher ?: publisher_new(NULL, 0, false);
    const struct schema *schema = publisher_begin(publisher, NULL)->schema;
    struct update *update = publisher_update(publisher);
    struct error err;
    if (!update_open(update, call, size))
        return;
    enum count fate = update_check(update, schema, is_logged, &err);
    struct placing placing = {is_logged ? 9690 : NULL_INT, .keeps_recv_time = is_logged};
    rows_pushed = 0;
    if (fate == COUNT_STORED)
        publisher_add(publisher, &placing);
    else
        publisher_count(publisher, fate, call, size);
    require(publisher_commit(publisher, &err));
    require(rows_pushed == (fate == COUNT_STORED ? update->rows : 0));
}

static void run_update(const uint8_t *data, size_t size)
{
    publish(data, size, false);
}

static void sow_update(void)
{
    sow_calls(NULL);
}

const struct fuzz_target fuzz_update = {"update", run_update, sow_update};

static void run_tplog(const uint8_t *data, size_t size)
{
    struct error err;
    struct tplog *log = tplog_open(fuzz_file("log", data, size), &err);
    if (!log)
        return;
    for (const uint8_t *message; (message = tplog_next(log, &size, &err));) {
        g_autofree uint8_t *exact = g_memdup2(message, size);
        publish(exact, size, true);
    }
    tplog_close(log);
}

static void sow_tplog(void)
{
    sow_calls(TPLOG_HEADER);
    for_each_file(REFERENCE "kdb/tplog/*/*", seed_file);
}

const struct fuzz_target fuzz_tplog = {"tplog", run_tplog, sow_tplog};
