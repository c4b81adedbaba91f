/* ctl/gateway/http.c - reading a request. */
#include "ctl/gateway/http.h"

#include "base/log.h"

#define BODY_MAX QUERY_TEXT_MAX

/* Parsing */

static void keep_header(struct http *http)
{
    if (!http->is_in_value)
        return;
    char *name = g_ascii_strdown(http->name->str, -1), *value = g_strstrip(http->value->str);
    const char *before = g_hash_table_lookup(http->headers, name);
    g_hash_table_insert(http->headers, name,
                        before ? g_strconcat(before, ", ", value, NULL) : g_strdup(value));
    g_string_truncate(http->name, 0);
    g_string_truncate(http->value, 0);
    http->is_in_value = false;
}

static int on_url(http_parser *parser, const char *text, size_t size)
{
    g_string_append_len(((struct http *)parser->data)->url, text, size);
    return 0;
}

static int on_name(http_parser *parser, const char *text, size_t size)
{
    keep_header(parser->data);
    g_string_append_len(((struct http *)parser->data)->name, text, size);
    return 0;
}

static int on_value(http_parser *parser, const char *text, size_t size)
{
    struct http *http = parser->data;
    http->is_in_value = true;
    g_string_append_len(http->value, text, size);
    return 0;
}

static int on_head(http_parser *parser)
{
    struct http *http = parser->data;
    keep_header(http);
    http->has_head = true;
    parser->upgrade = false;
    http_parser_pause(parser, true);
    return 0;
}

static int on_body(http_parser *parser, const char *text, size_t size)
{
    g_string_append_len(((struct http *)parser->data)->body, text, size);
    return 0;
}

static int on_end(http_parser *parser)
{
    ((struct http *)parser->data)->is_whole = true;
    http_parser_pause(parser, true);
    return 0;
}

static const http_parser_settings callbacks = {
    .on_url = on_url,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

struct http *http_new(void)
{
    struct http *http = g_new(struct http, 1);
    *http = (struct http){
        .parser.data = http,
        .url = g_string_new(""),
        .body = g_string_new(""),
        .name = g_string_new(""),
        .value = g_string_new(""),
        .headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    http_parser_init(&http->parser, HTTP_REQUEST);
    return http;
}

void http_free(struct client *client)
{
    struct http *http = client->http;
    if (!http)
        return;
    client->gateway->buffered -= http->reserved;
    g_string_free(http->url, true);
    g_string_free(http->body, true);
    g_string_free(http->name, true);
    g_string_free(http->value, true);
    g_free(http->path);
    g_free(http->query);
    g_hash_table_unref(http->headers);
    if (http->parameters)
        g_hash_table_unref(http->parameters);
    g_free(http);
}

const char *http_header(const struct http *http, const char *name)
{
    return g_hash_table_lookup(http->headers, name);
}

const char *http_parameter(const struct http *http, const char *name)
{
    return g_hash_table_lookup(http->parameters, name);
}

/* Answering */

static void refuse_size(void *context)
{
    struct client *client = context;
    client->http->is_whole = false;
    http_send_error(client, HTTP_STATUS_PAYLOAD_TOO_LARGE,
                    "limit: the query is over 16 MB, or the memory for requests is full");
}

static char *part_of_url(const char *url, const struct http_parser_url *parts, int field)
{
    return g_strndup(url + parts->field_data[field].off, parts->field_data[field].len);
}

/* A proxy may send the whole URL, whose host then stands for the header. http_parser_parse_url()
 * counts in 16 bits, so it gets no query. */
static bool split_url(struct http *http)
{
    const char *url = http->url->str;
    size_t length = strcspn(url, "?");
    struct http_parser_url parts = {0};
    if (length > UINT16_MAX || http_parser_parse_url(url, length, false, &parts) != 0)
        return false;
    http->path = parts.field_set & 1 << UF_PATH ? part_of_url(url, &parts, UF_PATH) : g_strdup("/");
    http->query = g_strdup(url + length + !!url[length]);
    if (parts.field_set & 1 << UF_HOST) {
        const char *host = strstr(url, "//") + 2;
        g_hash_table_insert(http->headers, g_strdup("host"), g_strndup(host, strcspn(host, "/?")));
    }
    return true;
}

/* On the head alone, so that neither a stranger's body nor one that is too long is ever held. */
static void admit(void *context)
{
    struct client *client = context;
    struct http *http = client->http;
    if (!http->path && !split_url(http))
        return http_send_error(client, HTTP_STATUS_BAD_REQUEST, "the URL cannot be read");
    if (http_admit(client) != LOGIN_GRANTED)
        return;
    if (http->parser.flags & F_CONTENTLENGTH && http->parser.content_length > BODY_MAX)
        return refuse_size(client);
    if (g_ascii_strcasecmp(http_header(http, "content-encoding") ?: "identity", "identity") != 0)
        return http_send_error(client, HTTP_STATUS_UNSUPPORTED_MEDIA_TYPE,
                               "send the query as it is, with no Content-Encoding");
    http->is_admitted = true;
    if (http->parser.http_minor &&
        g_ascii_strcasecmp(http_header(http, "expect") ?: "", "100-continue") == 0)
        output_string(&client->out, "HTTP/1.1 100 Continue\r\n\r\n");
}

/* curl -d calls any body a form, so its first name decides: no query begins with those. */
static bool is_form(const struct http *http)
{
    return g_str_has_prefix(http_header(http, "content-type") ?: "",
                            "application/x-www-form-urlencoded") &&
           (g_str_has_prefix(http->body->str, "q=") ||
            g_str_has_prefix(http->body->str, "format="));
}

static void answer(void *context)
{
    struct client *client = context;
    struct http *http = client->http;
    GString *pairs = g_string_new(http->query);
    if (is_form(http)) {
        g_string_append_printf(pairs, "%s%s", pairs->len ? "&" : "", http->body->str);
        g_string_truncate(http->body, 0);
    }
    http->parameters = g_uri_parse_params(pairs->str, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
    g_string_free(pairs, true);
    if (http->parameters)
        http_route(client, http->path);
    else
        http_send_error(client, HTTP_STATUS_BAD_REQUEST,
                        "the parameters are not NAME=VALUE pairs; write % as %25, & as %26");
}

static void refuse_garbage(void *context)
{
    struct client *client = context;
    enum http_errno cause = HTTP_PARSER_ERRNO(&client->http->parser);
    http_send_error(client,
                    cause == HPE_HEADER_OVERFLOW ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                                 : HTTP_STATUS_BAD_REQUEST,
                    http_errno_description(cause));
}

static void flush(void *client)
{
    output_flush(&((struct client *)client)->out);
}

static enum step attempt(struct client *client, void (*body)(void *client))
{
    struct query_error error;
    size_t mark = pool_mark();
    client_begin_reply(client);
    client->is_cut_short = !protect(body, client, &error) || !protect(flush, client, &error);
    pool_drain(mark);
    if (client->is_cut_short)
        log_warning(CLIENT ": cut off within a reply: %s", CLIENT_OF(client), error.text);
    return client->is_cut_short ? STEP_FAILED : STEP_DONE;
}

enum step http_take(struct client *client)
{
    struct http *http = client->http;
    if (http->has_head && !http->is_admitted) {
        enum step step = attempt(client, admit);
        return step == STEP_DONE && !http->is_admitted && !client->is_closing ? STEP_LATER : step;
    }
    size_t held = client->input_end - client->input_first;
    if (!held || http->is_streaming) {
        client->input_first = client->input_end;
        return STEP_WANTS_MORE;
    }
    http_parser_pause(&http->parser, false);
    client->input_first += http_parser_execute(
        &http->parser, &callbacks, (const char *)client->input + client->input_first, held);
    enum http_errno outcome = HTTP_PARSER_ERRNO(&http->parser);
    if (outcome != HPE_OK && outcome != HPE_PAUSED)
        return attempt(client, refuse_garbage);
    if (http->body->len > BODY_MAX ||
        !gateway_reserve(client->gateway, http->body->len - http->reserved, http->body->len))
        return attempt(client, refuse_size);
    http->reserved = http->body->len;
    if (!http->is_whole)
        return STEP_DONE;
    enum step step = attempt(client, answer);
    if (!http->is_streaming) {
        http_free(client);
        client->http = http_new();
    }
    return step;
}
