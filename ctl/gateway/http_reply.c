/* ctl/gateway/http_reply.c - the head of a reply, and replies that are all there at once. */
#include <sys/socket.h>
#include <time.h>

#include "base/json_values.h"
#include "ctl/gateway/http.h"

static void write_headers_for(struct output *out, int status)
{
    if (status == HTTP_STATUS_UNAUTHORIZED)
        output_string(out, "WWW-Authenticate: Basic realm=\"tickd\"\r\n");
    if (status == HTTP_STATUS_TOO_MANY_REQUESTS)
        output_string(out, "Retry-After: 1\r\n");
}

void http_send_head(struct client *client, int status, const char *content_type, int64_t size)
{
    enum { LINE_MAX_SIZE = 128 };
    struct http *http = client->http;
    struct output *out = &client->out;
    http->is_chunked = size < 0 && !http->is_streaming && http->parser.http_minor > 0;
    bool is_last = (size < 0 && !http->is_chunked) || !http->is_whole ||
                   !http_should_keep_alive(&http->parser);
    client->is_closing = is_last && !http->is_streaming;
    client->has_more_to_send = !http->is_whole || client->input_first != client->input_end;

    char *at = output_room(out, 3 * LINE_MAX_SIZE);
    at += snprintf(at, LINE_MAX_SIZE, "HTTP/1.1 %d %s\r\n", status, http_status_str(status));
    at += strftime(at, LINE_MAX_SIZE, "Date: %a, %d %b %Y %T GMT\r\n",
                   gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    if (size >= 0)
        at += snprintf(at, LINE_MAX_SIZE, "Content-Length: %" PRId64 "\r\n", size);
    out->at = at;
    if (http->is_chunked)
        output_string(out, "Transfer-Encoding: chunked\r\n");
    if (is_last || !http->parser.http_minor)
        output_string(out, is_last ? "Connection: close\r\n" : "Connection: keep-alive\r\n");
    write_headers_for(out, status);
    output_string(out, http->more_headers ?: "");
    output_string(out, "Content-Type: ");
    output_string(out, content_type);
    output_string(out, "\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
                       "Cross-Origin-Resource-Policy: same-origin\r\n\r\n");
}

void http_send(struct client *client, int status, const char *content_type, const char *text)
{
    http_send_head(client, status, content_type, strlen(text));
    if (client->http->parser.method != HTTP_HEAD)
        output_string(&client->out, text);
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

void http_turn_away(int fd)
{
    static const char reply[] =
        "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
        "Content-Length: 52\r\nRetry-After: 1\r\nConnection: close\r\n\r\n"
        "{\"error\": \"limit: the server has too many clients\"}\n";
    send(fd, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR); /* So that the reply's end comes before any reset. */
}
