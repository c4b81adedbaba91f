/* ctl/gateway/http.h - the gateway's HTTP side. It shares the connections, workers and limits of
 * the kdb+ side. For ctl/gateway/ only. */
#pragma once

#include <http_parser.h>

#include "ctl/gateway/client.h"

/* One connection's request in hand. */
struct http {
    http_parser parser;
    GString *url, *body, *name, *value;
    char *path, *query;     /* Of the URL, once the head is whole. */
    GHashTable *headers;    /* By lower-case name. */
    GHashTable *parameters; /* Those of the URL, decoded. */
    bool is_in_value, has_head, is_admitted, is_whole;
    bool is_streaming; /* Events are going out, and nothing more is read. */
    size_t reserved;   /* Of the gateway's buffer memory. */

    const char *more_headers; /* Whole lines for the reply's head, or NULL. */
    bool is_chunked;
};

struct http *http_new(void);
void http_free(struct client *client);

/* Parses what has come, and answers a request once it is whole. */
enum step http_take(struct client *client);

/* Both give NULL for what was not sent. */
const char *http_header(const struct http *http, const char *name);
const char *http_parameter(const struct http *http, const char *name);

/* Replies, unless it gives LOGIN_GRANTED or LOGIN_LATER. */
enum login http_admit(struct client *client);
/* Whether a page of another origin may have made a browser send it, and hidden the fact. */
bool http_may_be_forged(const struct http *http);

/* All three write to the client's `out`, and raise if it has gone. A size of -1 is unknown. */
void http_send_head(struct client *client, int status, const char *content_type, int64_t size);
void http_send(struct client *client, int status, const char *content_type, const char *text);
void http_send_error(struct client *client, int status, const char *text);
/* For a plain connection that there is no room for, just before it is closed. */
void http_turn_away(int fd);

/* Answers an admitted, whole request. Raises only if the connection cannot go on. */
void http_route(struct client *client, const char *path);
