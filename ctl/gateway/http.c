/* Reading a request, deciding whether to let it in, and the head of the reply. */
#include "ctl/gateway/http.h"

#include <inttypes.h>

#include "base/json_values.h"
#include "base/log.h"
#include "ctl/status.h"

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

/* Replying */

static char *head_of(struct client *client, int status, const char *content_type, int64_t size)
{
    struct http *http = client->http;
    http->is_chunked = size < 0 && !http->is_streaming && http->parser.http_minor > 0;
    bool is_last = (size < 0 && !http->is_chunked) || !http->is_whole ||
                   !http_should_keep_alive(&http->parser);
    client->is_closing = is_last && !http->is_streaming;
    g_autofree char *length = g_strdup_printf("Content-Length: %" PRId64 "\r\n", size);
    return g_strdup_printf(
        "HTTP/1.1 %d %s\r\nContent-Type: %s\r\n%s%s%s%s%sCache-Control: no-store\r\n"
        "X-Content-Type-Options: nosniff\r\nCross-Origin-Resource-Policy: same-origin\r\n\r\n",
        status, http_status_str(status), content_type, size >= 0 ? length : "",
        http->is_chunked ? "Transfer-Encoding: chunked\r\n" : "",
        is_last ? "Connection: close\r\n" : "",
        status == HTTP_STATUS_UNAUTHORIZED ? "WWW-Authenticate: Basic realm=\"tickd\"\r\n" : "",
        http->more_headers ?: "");
}

static void send_and_free(struct client *client, char *text)
{
    hold_new(g_free, text, NULL);
    client_write(client, text, strlen(text));
}

void http_send_head(struct client *client, int status, const char *content_type, int64_t size)
{
    send_and_free(client, head_of(client, status, content_type, size));
}

void http_send(struct client *client, int status, const char *content_type, const char *text)
{
    http_send_head(client, status, content_type, strlen(text));
    if (client->http->parser.method != HTTP_HEAD)
        client_write(client, text, strlen(text));
}

void http_send_error(struct client *client, int status, const char *text)
{
    json_t *body = json_pack("{so}", "error", json_of_text(text));
    char *line = json_dumps(body, 0), *whole = g_strconcat(line, "\n", NULL);
    json_decref(body);
    free(line);
    hold_new(g_free, whole, NULL);
    http_send(client, status, "application/json", whole);
}

/* Admitting */

/* A page that points its own name at our address would otherwise count as the same origin. */
static bool is_our_host(const struct client *client, const char *host)
{
    const struct gateway_options *options = client->gateway->options;
    bool is_bracketed = *host == '[';
    size_t length = strcspn(host + is_bracketed, is_bracketed ? "]" : ":");
    g_autofree char *name = g_ascii_strdown(host + is_bracketed, length);
    struct network literal;
    if (strchr(host, ','))
        return false;
    if (network_parse(name, &literal) && literal.bits == 128 &&
        (network_holds(&literal, &client->local) || address_is_loopback(&literal.address)))
        return true;
    for (size_t i = 0; i < options->host_count; i++)
        if (g_ascii_strcasecmp(name, options->hosts[i]) == 0)
            return true;
    return strcmp(name, "localhost") == 0 || g_ascii_strcasecmp(name, g_get_host_name()) == 0;
}

/* `url` is what Origin or Referer says, or NULL. */
static bool is_from_host(const char *url, const char *host)
{
    if (!url)
        return true;
    const char *rest = g_str_has_prefix(url, "http://")    ? url + strlen("http://")
                       : g_str_has_prefix(url, "https://") ? url + strlen("https://")
                                                           : "";
    return *rest && strcspn(rest, "/") == strlen(host) &&
           g_ascii_strncasecmp(rest, host, strlen(host)) == 0;
}

static bool is_same_origin(const struct http *http, const char *host)
{
    const char *site = http_header(http, "sec-fetch-site");
    return (!site || strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0) &&
           is_from_host(http_header(http, "origin"), host) &&
           is_from_host(http_header(http, "referer"), host);
}

/* Over plain HTTP a browser sends no Sec-Fetch-Site, a GET has no Origin, and a page can withhold
 * the Referer. But it can neither change User-Agent nor add a header without our consent. */
bool http_may_be_forged(const struct http *http)
{
    const char *agent = http_header(http, "user-agent");
    return agent && g_str_has_prefix(agent, "Mozilla/") && !strstr(agent, "PowerShell/") &&
           http->parser.method != HTTP_POST && !http_header(http, "sec-fetch-site") &&
           !http_header(http, "origin") && !http_header(http, "referer") &&
           !http_header(http, "tickd-request");
}

static bool log_in(struct client *client)
{
    const char *given = http_header(client->http, "authorization");
    gsize size = 0;
    g_autofree guchar *bytes = given && g_ascii_strncasecmp(given, "Basic ", strlen("Basic ")) == 0
                                   ? g_base64_decode(given + strlen("Basic "), &size)
                                   : NULL;
    g_autofree char *credentials = g_strndup(bytes ? (const char *)bytes : "", size);
    return access_log_in(client, credentials);
}

static void refuse(struct client *client, int status, const char *cause)
{
    client->gateway->refused++;
    access_audit(client, "login", client->http->url->str, client->http->url->len, cause);
    http_send_error(client, status, cause);
}

/* On the head alone, so that a stranger's body is never held. */
static void admit(void *context)
{
    struct client *client = context;
    struct http *http = client->http;
    const char *host = http_header(http, "host");
    if (!host || !is_our_host(client, host))
        return refuse(
            client, HTTP_STATUS_FORBIDDEN,
            "the Host header is not this server's; add the name to 'hosts' in the config");
    if (!is_same_origin(http, host))
        return refuse(client, HTTP_STATUS_FORBIDDEN, "a page from another origin may not call");
    if (!log_in(client))
        return http_send_error(client, HTTP_STATUS_UNAUTHORIZED, "a user and password are needed");
    http->is_admitted = true;
    if (http_header(http, "expect"))
        send_and_free(client, g_strdup("HTTP/1.1 100 Continue\r\n\r\n"));
}

/* curl -d calls any body a form, so its first name decides. No query begins so: neither is defined.
 */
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
    char *path = http->url->str, *query = strchrnul(path, '?');
    GString *pairs = g_string_new(query + !!*query);
    if (is_form(http)) {
        g_string_append_printf(pairs, "%s%s", pairs->len ? "&" : "", http->body->str);
        g_string_truncate(http->body, 0);
    }
    http->parameters = g_uri_parse_params(pairs->str, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
    g_string_free(pairs, true);
    *query = 0;
    if (http->parameters)
        http_route(client, path);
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

static void refuse_size(void *client)
{
    ((struct client *)client)->http->is_whole = false;
    http_send_error(client, HTTP_STATUS_PAYLOAD_TOO_LARGE,
                    "limit: the query is over 16 MB, or the memory for requests is full");
}

static enum step attempt(struct client *client, void (*body)(void *client))
{
    struct query_error error;
    size_t mark = pool_mark();
    client_begin_reply(client);
    bool ok = protect(body, client, &error);
    pool_drain(mark);
    if (!ok)
        log_warning(CLIENT ": cut off within a reply: %s", CLIENT_OF(client), error.text);
    return ok ? STEP_DONE : STEP_FAILED;
}

enum step http_take(struct client *client)
{
    struct http *http = client->http;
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
    if (http->has_head && !http->is_admitted)
        return attempt(client, admit);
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
