/* What each path answers. */
#include "ctl/gateway/http.h"

#include <inttypes.h>

#include "ctl/gateway/http_monitor.h"
#include "ctl/start_text.h"
#include "ctl/status.h"
#include "store/formats/atom_text.h"
#include "store/formats/print.h"

enum format { AS_JSON, AS_CSV, AS_PARQUET, FORMAT_COUNT };
static const char *const format_names[] = {"json", "csv", "parquet"};
static const char *const content_types[] = {"application/json", "text/csv; charset=utf-8",
                                            "application/vnd.apache.parquet"};

static void report_failure(struct client *client, const struct query_error *error)
{
    client_count_failure(client, error->text);
    http_send_error(client,
                    strcmp(error->name, "access") == 0 ? HTTP_STATUS_FORBIDDEN
                                                       : HTTP_STATUS_BAD_REQUEST,
                    error->text);
}

/* A mistyped `sym` would otherwise give every symbol. Scripts add `_` to get past caches. */
static bool check_parameters(struct client *client, const char *const *known)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, client->http->parameters);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);) {
        if (g_strv_contains(known, name) || strcmp(name, "_") == 0)
            continue;
        char *names = g_strjoinv(", ", (char **)known);
        char *text = g_strdup_printf("there is no parameter %.100s, only %s", (char *)name, names);
        g_free(names);
        hold_new(g_free, text, NULL);
        http_send_error(client, HTTP_STATUS_BAD_REQUEST, text);
        return false;
    }
    return true;
}

/* Each request has a session of its own. Gives a reference to release, or NULL. */
static struct value *evaluate(struct client *client, struct value *request,
                              struct query_error *error)
{
    client_open_session(client);
    client->is_read_only = client->http->parser.method != HTTP_POST;
    tick_begin_request(client);
    client_note_request(client, request);
    return session_call(client->session, request, error);
}

/* Queries */

struct download {
    struct client *client;
    enum format format;
    struct value *result;
    struct output *out;
    struct query_error error;
    const char *data; /* These two are what stdio is handing over. */
    size_t size;
};

static void send_piece(void *context, const void *data, size_t size)
{
    struct download *download = context;
    struct client *client = download->client;
    if (download->out->drained == size)
        http_send_head(client, HTTP_STATUS_OK, content_types[download->format], -1);
    char length[ATOM_TEXT_MAX];
    if (client->http->is_chunked)
        output_write(&client->out, length, sprintf(length, "%zx\r\n", size));
    output_write(&client->out, data, size);
    if (client->http->is_chunked)
        output_string(&client->out, "\r\n");
}

static void pass_on(void *context)
{
    struct download *download = context;
    output_write(download->out, download->data, download->size);
}

/* An error must not unwind through stdio. */
static ssize_t write_from_stdio(void *context, const char *data, size_t size)
{
    struct download *download = context;
    download->data = data;
    download->size = size;
    return protect(pass_on, download, &download->error) ? (ssize_t)size : 0;
}

static void close_file(void *file)
{
    fclose(file);
}

static void warn_of_gaps(struct client *client)
{
    const struct value *gaps = session_gaps(client->session);
    g_autofree char *warning = gaps_warning(gaps);
    g_autofree char *escaped = warning ? g_strescape(warning, NULL) : NULL;
    if (!warning)
        return;
    char *headers = g_strdup_printf("Tickd-Gaps: %" PRId64 "\r\nWarning: 199 tickd \"%s\"\r\n",
                                    gaps->count, escaped);
    hold_new(g_free, headers, NULL);
    client->http->more_headers = headers;
}

static void send_result(void *context)
{
    struct download *download = context;
    struct output *out = download->out;
    warn_of_gaps(download->client);
    if (download->format == AS_JSON) {
        print_json(out, download->result);
    } else if (download->format == AS_CSV) {
        print_guarded_csv(out, download->result);
    } else {
        FILE *file = fopencookie(download, "w", (cookie_io_functions_t){.write = write_from_stdio});
        if (!file)
            raise_error("wsfull", "out of memory");
        setbuf(file, NULL);
        hold_new(close_file, file, NULL);
        print_parquet(file, download->result);
    }
    struct client *client = download->client;
    if (!out->drained) {
        size_t size = output_held(out);
        http_send_head(client, HTTP_STATUS_OK, content_types[download->format], size);
        out->drained = size;
        output_write(&client->out, out->start, size);
        return;
    }
    output_flush(out);
    if (client->http->is_chunked)
        output_string(&client->out, "0\r\n\r\n");
}

static enum format format_wanted(const struct http *http)
{
    const char *named = http_parameter(http, "format"), *accept = http_header(http, "accept");
    for (enum format format = 0; format < FORMAT_COUNT; format++)
        if (named ? g_ascii_strcasecmp(named, format_names[format]) == 0
                  : accept && strstr(accept, format_names[format]))
            return format;
    return named ? FORMAT_COUNT : AS_JSON;
}

static void answer_query(struct client *client)
{
    const struct http *http = client->http;
    if (!check_parameters(client, (const char *[]){"q", "format", NULL}))
        return;
    const char *text = http_parameter(http, "q");
    struct download download = {.client = client, .format = format_wanted(http)};
    if (download.format == FORMAT_COUNT)
        return http_send_error(client, HTTP_STATUS_BAD_REQUEST, "format is json, csv or parquet");
    if (!text == !http->body->len)
        return http_send_error(client, HTTP_STATUS_BAD_REQUEST,
                               "give the query either as ?q= or as the body of a POST");
    download.out = output_in_memory();
    download.out->drain = send_piece;
    download.out->context = &download;
    struct query_error error;
    download.result = evaluate(
        client, text ? string_from(text) : vector_from(TYPE_CHAR, http->body->str, http->body->len),
        &error);
    tick_finish(client); /* Only /subscribe may push. */
    bool ok = download.result && client_within_limits(client, send_result, &download, &error);
    client->http->more_headers = NULL;
    value_release(download.result);
    client_end_request(client);
    if (!ok && download.out->drained)
        raise_again(*download.error.text ? &download.error : &error);
    if (!ok)
        report_failure(client, &error);
}

/* Events */

static void write_id(struct output *out, int64_t position)
{
    output_string(out, "id: ");
    out->at = integer_text(output_room(out, ATOM_TEXT_MAX), position);
    output_string(out, "\n\n");
}

/* The events are (`upd; table; rows), (`.u.pos; position), and others that are named by theirs. */
static void write_event(struct output *out, struct value *message)
{
    const char *name = symbol_text(value_item(message, 0)->symbols[0]);
    struct value *first = value_item(message, 1);
    if (strcmp(name, ".u.pos") == 0)
        return write_id(out, first->longs[0]);
    bool has_rows = message->count == 3 && value_item(message, 2)->type == VALUE_TABLE;
    const char *event = has_rows ? symbol_text(first->symbols[0]) : name;
    output_string(out, "event: ");
    print_harmless(out, event, strlen(event));
    output_string(out, "\ndata: ");
    print_json(out,
               has_rows ? value_item(message, 2) : value_slice(message, 1, message->count - 1));
    output_char(out, '\n');
}

/* A list with commas between. Nothing gives the null atom, which means all. */
static struct value *symbols_of(const char *text)
{
    if (!text || !*text)
        return atom_symbol(SYMBOL_NULL);
    struct value *symbols = vector_new(TYPE_SYMBOL, strlen(text));
    symbols->count = 0;
    for (size_t length; *text; text += length + (text[length] == ','))
        symbols->symbols[symbols->count++] = symbol_from(text, length = strcspn(text, ","));
    return symbols;
}

static void answer_subscribe(struct client *client)
{
    struct http *http = client->http;
    if (!check_parameters(client, (const char *[]){"table", "sym", "from", NULL}))
        return;
    const char *from = http_header(http, "last-event-id") ?: http_parameter(http, "from");
    struct value *start = from ? start_from_text(from) : NULL;
    if (from && !start)
        return http_send_error(client, HTTP_STATUS_BAD_REQUEST, "from takes " START_TEXT_FORMS);
    struct value *tables = symbols_of(http_parameter(http, "table"));
    struct value *symbols = symbols_of(http_parameter(http, "sym"));
    client->reword = write_event;
    struct query_error error;
    struct value *result =
        evaluate(client,
                 from ? list_of(string_from(".u.subFrom"), tables, symbols, start)
                      : list_of(string_from(".u.sub"), tables, symbols),
                 &error);
    value_release(result);
    client_end_request(client);
    if (!result)
        return report_failure(client, &error);
    http->is_streaming = true;
    http_send_head(client, HTTP_STATUS_OK, "text/event-stream", -1);
    if (start && start->type == -TYPE_LONG) /* A stream may break before its first rows. */
        write_id(&client->out, subscription_position(client->tick.subscription));
}

static void answer_status(struct client *client)
{
    if (!client_is_admin(client))
        return http_send_error(client, HTTP_STATUS_FORBIDDEN, "access: this takes the role admin");
    struct error err;
    json_t *status = status_fetch(client->gateway->options->directory, STATUS_NO_TRENDS, &err);
    if (!status)
        return http_send_error(client, HTTP_STATUS_SERVICE_UNAVAILABLE, err.text);
    bool is_healthy = json_is_true(json_object_get(status, "healthy"));
    char *text = json_dumps(status, 0);
    json_decref(status);
    hold_new(free, text, NULL);
    http_send(client, is_healthy ? HTTP_STATUS_OK : HTTP_STATUS_SERVICE_UNAVAILABLE,
              "application/json", text);
}

static void refuse_method(struct client *client, const char *allowed)
{
    client->http->more_headers = allowed;
    http_send_error(client, HTTP_STATUS_METHOD_NOT_ALLOWED, "use GET, or POST to /query");
}

void http_route(struct client *client, const char *path)
{
    unsigned method = client->http->parser.method;
    bool is_query = strcmp(path, "/query") == 0, is_stream = strcmp(path, "/subscribe") == 0;
    bool is_allowed =
        method == HTTP_GET || (is_query ? method == HTTP_POST : !is_stream && method == HTTP_HEAD);
    if (!is_allowed)
        refuse_method(client, is_query    ? "Allow: GET, POST\r\n"
                              : is_stream ? "Allow: GET\r\n"
                                          : "Allow: GET, HEAD\r\n");
    else if ((is_query || is_stream) && http_may_be_forged(client->http))
        http_send_error(client, HTTP_STATUS_FORBIDDEN,
                        "this may come from a page of another origin; use POST or TLS, or add the "
                        "header Tickd-Request: 1");
    else if (is_query)
        answer_query(client);
    else if (is_stream)
        answer_subscribe(client);
    else if (strcmp(path, "/status") == 0)
        answer_status(client);
    else if (!http_monitor_route(client, path))
        http_send_error(client, HTTP_STATUS_NOT_FOUND,
                        "there are /, /query, /subscribe, /status, /metrics and /healthz");
}
