/* ctl/gateway/kdb.c - kdb+'s side of a connection: the handshake, requests and replies. */
#include "base/clock.h"
#include "base/log.h"
#include "ctl/gateway/client.h"
#include "store/formats/ipc.h"

#define CAPABILITY 3 /* Every type and compression, but no message over 2 GB. */
#define HANDSHAKE_MAX KIB
#define FAILURES_ALWAYS_LOGGED 20

struct exchange {
    struct client *client;
    struct ipc_header header;
    struct value *request, *result;
    struct query_error error;
};

/* PyKX asks what a name is with a lambda in k. This is the same question in q. */
static struct value *without_k(struct value *request)
{
    const struct value *text =
        request->type == TYPE_ANY && request->count == 2 ? request->items[0] : NULL;
    if (!text || text->type != TYPE_CHAR || text->count < 2 || memcmp(text->chars, "k)", 2) != 0 ||
        !memmem(text->chars, text->count, "_pykx_ctx_marker", strlen("_pykx_ctx_marker")))
        return request;
    return list_of(
        string_from("{name:$[10h=type x;x;string x];"
                    "if[1=sum name=\".\";"
                    "$[(name~\".q\")or count key`$name;:`$\"_pykx_ctx_marker\";name:1_name]];"
                    "$[99h<type v:value name;`$\"_pykx_fn_marker\";v]}"),
        request->items[1]);
}

static void decode_request(void *context)
{
    struct exchange *exchange = context;
    struct client *client = exchange->client;
    exchange->request =
        ipc_decode_message(client->input + client->input_first, exchange->header.size,
                           client->gateway->limits.message_size);
    client_note_request(client, exchange->request);
    exchange->request = without_k(exchange->request);
}

static void send_result(void *context)
{
    struct exchange *exchange = context;
    ipc_encode_message(&exchange->client->out, IPC_RESPONSE, exchange->result);
    output_flush(&exchange->client->out);
}

static void send_error(void *context)
{
    struct exchange *exchange = context;
    ipc_encode_error(&exchange->client->out, exchange->error.text);
    output_flush(&exchange->client->out);
}

static bool within_limits(struct exchange *exchange, void (*body)(void *context))
{
    return client_within_limits(exchange->client, body, exchange, &exchange->error);
}

/* Nobody hears of an async failure but the log. A flood of them is logged once a second. */
static void log_async_failure(struct client *client, const char *cause)
{
    client->gateway->async_failures++;
    int64_t now = clock_steady_ns();
    if (++client->async_failures > FAILURES_ALWAYS_LOGGED && now < client->next_failure_logged_ns)
        return;
    client->next_failure_logged_ns = now + NS_PER_SECOND;
    client->async_failures_logged = client->async_failures;
    log_warning(CLIENT ": async call %s failed (%" PRIu64 " so far): %s", CLIENT_OF(client),
                client->request, client->async_failures, cause);
}

/* False if the connection cannot go on. */
static bool report_failure(struct exchange *exchange)
{
    struct client *client = exchange->client;
    client_count_failure(client, exchange->error.text);
    if (exchange->header.kind != IPC_SYNC) {
        log_async_failure(client, exchange->error.text);
        return true;
    }
    if (client->out.drained) {
        log_warning(CLIENT ": cut off within a reply: %s", CLIENT_OF(client), exchange->error.text);
        return false;
    }
    output_clear(&client->out);
    struct query_error ignored;
    return protect(send_error, exchange, &ignored);
}

static bool answer(struct exchange *exchange)
{
    struct client *client = exchange->client;
    size_t mark = pool_mark();
    client->is_async = exchange->header.kind != IPC_SYNC;
    tick_begin_request(client);
    client_set_running(client, "", 0);
    bool ok = within_limits(exchange, decode_request);
    if (ok) {
        exchange->result = session_call(client->session, exchange->request, &exchange->error);
        tick_end_request(client);
        ok = exchange->result && (client->is_async || within_limits(exchange, send_result));
        value_release(exchange->result);
    }
    pool_drain(mark);
    client_end_request(client);
    return ok || report_failure(exchange);
}

/* After a run of .u.upd, of which only the last can need an answer. */
static bool answer_updates(struct exchange *exchange)
{
    struct client *client = exchange->client;
    bool is_sync = exchange->header.kind == IPC_SYNC;
    client_note_stall(client, false);
    if (is_sync && !client_prepare_reply(client))
        return false;
    if (*exchange->error.text) {
        client_set_running(client, ".u.upd", strlen(".u.upd"));
        client_set_running(client, NULL, 0);
        return report_failure(exchange);
    }
    exchange->result = &generic_null;
    return !is_sync || protect(send_result, exchange, &exchange->error);
}

static enum step take_request(struct client *client)
{
    size_t skipped = MIN(client->input_to_skip, client->input_end - client->input_first);
    client->input_to_skip -= skipped;
    client->input_first += skipped;
    size_t held = client->input_end - client->input_first;
    if (held < IPC_HEADER_SIZE)
        return STEP_WANTS_MORE;

    struct exchange exchange;
    exchange.client = client;
    client_begin_reply(client);
    client->input_to_skip = tick_take_updates(client, client->input + client->input_first, held,
                                              &exchange.header.kind, &exchange.error);
    if (client->input_to_skip)
        return answer_updates(&exchange) ? STEP_DONE : STEP_FAILED;
    struct error err;
    if (!ipc_header_read(client->input + client->input_first, &exchange.header, &err) ||
        (exchange.header.kind == IPC_RESPONSE && !error_set(&err, "it sent a reply unasked"))) {
        log_warning(CLIENT ": disconnected: %s", CLIENT_OF(client), err.text);
        return STEP_FAILED;
    }
    size_t size = exchange.header.size, most = client->gateway->limits.message_size;
    if (size <= most && held < size)
        return STEP_WANTS_MORE;
    client_note_stall(client, false);
    client->input_to_skip = size;
    if (exchange.header.kind == IPC_SYNC && !client_prepare_reply(client))
        return STEP_FAILED;
    if (size <= most)
        return answer(&exchange) ? STEP_DONE : STEP_FAILED;
    client_set_running(client, "", 0);
    client_set_running(client, NULL, 0);
    snprintf(exchange.error.text, sizeof exchange.error.text,
             "limit: the request has %zu bytes and the most is %zu", size, most);
    return report_failure(&exchange) ? STEP_DONE : STEP_FAILED;
}

/* "user:password", a capability byte that the oldest clients leave out, and a NUL. */
static enum step take_handshake(struct client *client)
{
    size_t held = MIN(client->input_end, HANDSHAKE_MAX), length = 0;
    const uint8_t *text = client->input;
    while (length < held && text[length] >= ' ')
        length++;
    size_t nul = length + (length < held && text[length]);
    if (nul >= held && held < HANDSHAKE_MAX)
        return STEP_WANTS_MORE;
    /* This also turns away HTTP, by which a web page could otherwise send a request. */
    if (nul >= held || text[nul]) {
        log_warning(CLIENT ": disconnected: it does not speak kdb+ IPC", CLIENT_OF(client));
        return STEP_FAILED;
    }
    uint8_t capability = MIN(text[length], CAPABILITY);
    g_autofree char *credentials = g_strndup((const char *)text, length);
    enum login login = access_log_in(client, credentials);
    explicit_bzero(credentials, length);
    if (login == LOGIN_LATER)
        return STEP_LATER;
    explicit_bzero(client->input, length);
    client->input_first = nul + 1;
    if (login != LOGIN_GRANTED)
        return STEP_FAILED;
    client_open_session(client);
    return client_send_some(client, &capability, 1) == 1 ? STEP_DONE : STEP_FAILED;
}

enum step kdb_take(struct client *client)
{
    return client->session ? take_request(client) : take_handshake(client);
}

/* neg[.z.w] */

static void send_async(void *context)
{
    struct exchange *exchange = context;
    ipc_encode_message(&exchange->client->out, IPC_ASYNC, exchange->result);
    output_flush(&exchange->client->out);
}

void kdb_write_to_handle(void *host, int64_t handle, struct value *message)
{
    struct client *client = host;
    if (handle != -client_handle(client))
        raise_error("nyi", "a query can write only to neg[.z.w]: it has no console, files or other "
                           "connections, and cannot wait for its caller");
    if (message == &generic_null) /* That only flushes. */
        return;
    struct exchange exchange = {client, .result = message};
    if (!client_prepare_reply(client)) {
        client_disconnect(client);
        raise_error("wsfull", "no memory to keep the reply");
    }
    bool ok = protect(send_async, &exchange, &exchange.error);
    if (!ok && client->out.drained) {
        log_warning(CLIENT ": cut off within a message: %s", CLIENT_OF(client),
                    exchange.error.text);
        client_disconnect(client);
    }
    output_clear(&client->out);
    client->out.drained = 0;
    if (!ok)
        raise_again(&exchange.error);
}
