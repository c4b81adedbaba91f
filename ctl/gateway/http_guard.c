/* ctl/gateway/http_guard.c - whether a request is let in: its host, its origin and its user. */
#include "ctl/gateway/http.h"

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

/* A link from another site may open the page, which holds no data and cannot be framed. */
static bool is_for_the_page(const struct http *http)
{
    return http->parser.method != HTTP_POST && strcmp(http->path, "/") == 0;
}

static enum login log_in(struct client *client)
{
    const char *given = http_header(client->http, "authorization");
    gsize size = 0;
    g_autofree guchar *bytes = given && g_ascii_strncasecmp(given, "Basic ", strlen("Basic ")) == 0
                                   ? g_base64_decode(given + strlen("Basic "), &size)
                                   : NULL;
    g_autofree char *credentials = g_strndup(bytes ? (const char *)bytes : "", size);
    return access_log_in(client, credentials);
}

static enum login refuse(struct client *client, const char *cause)
{
    client->gateway->refused++;
    access_audit(client, "login", client->http->url->str, client->http->url->len, cause);
    http_send_error(client, HTTP_STATUS_FORBIDDEN, cause);
    return LOGIN_REFUSED;
}

enum login http_admit(struct client *client)
{
    const struct http *http = client->http;
    const char *host = http_header(http, "host");
    if (!host || !is_our_host(client, host))
        return refuse(
            client, "the Host header is not this server's; add the name to 'hosts' in the config");
    if (!is_same_origin(http, host) && !is_for_the_page(http))
        return refuse(client, "a page from another origin may not call");
    enum login login = log_in(client);
    if (login == LOGIN_REFUSED)
        http_send_error(client, HTTP_STATUS_UNAUTHORIZED, "a user and password are needed");
    if (login == LOGIN_CROWDED)
        http_send_error(client, HTTP_STATUS_TOO_MANY_REQUESTS,
                        "limit: too many passwords are being checked; try again");
    return login;
}
