#include "tests/support/peer.h"

#include "base/clock.h"
#include "store/formats/ipc.h"
#include "tests/support/answers.h"

#define PATIENCE_MS 60000
#define FLOOD_BATCH 20

struct exchange {
    struct kdb_client *peer;
    enum ipc_kind kind;
    struct value *request, *result;
    int64_t first, count;
};

struct kdb_client *peer_connect(int port)
{
    struct kdb_client *peer;
    assert_ok(peer = kdb_connect(text_of("127.0.0.1:%d", port), err));
    return peer;
}

static void send_request(void *context)
{
    struct exchange *exchange = context;
    if (exchange->kind == IPC_SYNC) {
        exchange->result = value_retain(kdb_call(exchange->peer, exchange->request));
        return;
    }
    struct value *bytes = ipc_to_bytes(exchange->request);
    kdb_send(exchange->peer, bytes->data, bytes->count);
}

static char *exchange_text(struct kdb_client *peer, enum ipc_kind kind, bool is_value,
                           const char *format, va_list args)
{
    g_autofree char *text = g_strdup_vprintf(format, args);
    struct session *session = session_with((struct session_options){0});
    size_t mark = pool_mark();
    struct exchange exchange = {peer, kind,
                                .request = is_value ? result_of(session, text) : string_from(text)};
    if (!exchange.request)
        fail_msg("%s: %s", text, last_error.text);
    if (is_value)
        pool_adopt(exchange.request);
    struct error err;
    bool ok = kdb_try(send_request, &exchange, &err);
    pool_drain(mark);
    session_free(session);
    return !ok ? text_of("'%s", err.text) : exchange.result ? describe(exchange.result) : "";
}

char *peer_ask(struct kdb_client *peer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *answer = exchange_text(peer, IPC_SYNC, false, format, args);
    va_end(args);
    return answer;
}

char *peer_call(struct kdb_client *peer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *answer = exchange_text(peer, IPC_SYNC, true, format, args);
    va_end(args);
    return answer;
}

void peer_post(struct kdb_client *peer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *failure = exchange_text(peer, IPC_ASYNC, true, format, args);
    va_end(args);
    assert_string_equal(failure, "");
}

static void receive(void *context)
{
    struct exchange *exchange = context;
    struct ipc_header header;
    const uint8_t *bytes = kdb_receive(exchange->peer, &header);
    exchange->result = value_retain(ipc_decode_message(bytes, header.size, header.size));
}

struct value *peer_receive(struct kdb_client *peer)
{
    struct exchange exchange = {.peer = peer};
    struct error err;
    if (!kdb_has_input(peer, PATIENCE_MS))
        fail_msg("no message came");
    if (!kdb_try(receive, &exchange, &err))
        assert_contains(err.text, "closed the connection");
    return exchange.result;
}

char *peer_hear(struct kdb_client *peer, const char *expression)
{
    struct value *message = peer_receive(peer);
    assert_non_null(message);
    struct session *session = session_with((struct session_options){0});
    session_set(session, "x", message);
    value_release(message);
    char *answer = ask(session, expression);
    session_free(session);
    return answer;
}

static void publish(void *context)
{
    struct exchange *exchange = context;
    struct value *symbols = vector_new(TYPE_SYMBOL, exchange->count);
    struct value *prices = vector_new(TYPE_FLOAT, exchange->count);
    struct value *sizes = vector_new(TYPE_LONG, exchange->count);
    for (int64_t i = 0; i < exchange->count; i++) {
        sizes->longs[i] = exchange->first + i;
        prices->floats[i] = sizes->longs[i] / 4.0;
        symbols->symbols[i] = symbol_of((char[]){'S', '0' + sizes->longs[i] % 10, 0});
    }
    exchange->request = list_of(string_from(".u.upd"), atom_symbol(symbol_of("trade")),
                                list_of(symbols, prices, sizes));
    send_request(exchange);
    value_release(exchange->result);
}

bool peer_publish(struct kdb_client *peer, enum ipc_kind kind, int64_t first, int64_t count)
{
    struct error err;
    return kdb_try(publish, &(struct exchange){peer, kind, .first = first, count}, &err);
}

bool peer_check_rows(struct value *message, int64_t *next)
{
    if (message->items[0]->symbols[0] != symbol_of("upd"))
        return false;
    struct value *rows = message->items[2];
    struct value *columns = rows->type == VALUE_TABLE ? rows->columns : rows;
    struct value *sizes = columns->items[columns->count - 1];
    assert_true(sizes->count > 0);
    for (int64_t i = 0; i < sizes->count; i++, ++*next)
        if (sizes->longs[i] != *next)
            fail_msg("row %ld came in place of %ld", sizes->longs[i], *next);
    return true;
}

struct flood {
    struct kdb_client *peer;
    enum ipc_kind kind;
    GThread *thread;
    _Atomic bool stopping;
    _Atomic int64_t rows;
};

static void *pour(void *context)
{
    struct flood *flood = context;
    while (!flood->stopping && peer_publish(flood->peer, flood->kind, flood->rows, FLOOD_BATCH)) {
        flood->rows += FLOOD_BATCH;
        g_usleep(100);
    }
    if (flood->stopping)
        peer_publish(flood->peer, IPC_SYNC, 0, 0);
    return NULL;
}

struct flood *flood_start(int port, enum ipc_kind kind)
{
    struct flood *flood = g_new(struct flood, 1);
    *flood = (struct flood){peer_connect(port), .kind = kind};
    flood->thread = g_thread_new("flood", pour, flood);
    return flood;
}

int64_t flood_rows(const struct flood *flood)
{
    return flood->rows;
}

int64_t flood_stop(struct flood *flood)
{
    flood->stopping = true;
    g_thread_join(flood->thread);
    kdb_close(flood->peer);
    int64_t rows = flood->rows;
    g_free(flood);
    return rows;
}

struct test_plant noon_plant_start(const char *more_config)
{
    int hour = clock_now() / NS_PER_HOUR % 24;
    write_file("sym.q", TICK_SCHEMA NOTE_SCHEMA);
    write_file("tickd.yaml", text_of(SMALL_MEMORY "zone: Etc/GMT%+d\n%s", hour - 12, more_config));
    return plant_start("-c tickd.yaml --schema sym.q");
}
