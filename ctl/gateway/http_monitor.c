#include "ctl/gateway/http_monitor.h"

#include "base/control.h"
#include "ctl/gateway/http.h"
#include "ctl/gateway/monitor.h"
#include "ctl/metrics/metrics.h"
#include "ctl/metrics/trends.h"
#include "ctl/web/page.h"
#include "store/formats/atom_text.h"
#include "tp/ledger/gaps.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define ROWS_SHOWN 50 /* Of the clients, and of the gaps. */

static void release_json(void *json)
{
    json_decref(json);
}

static json_t *held(json_t *json)
{
    hold_new(release_json, json, NULL);
    return json;
}

static void send_json(struct client *client, json_t *json)
{
    char *text = json_dumps(held(json), JSON_COMPACT);
    hold_new(free, text, NULL);
    http_send(client, HTTP_STATUS_OK, "application/json", text);
}

/* Gives NULL, having told the client why. */
static json_t *fetch_status(struct client *client, int64_t since)
{
    struct error err;
    json_t *status = status_fetch(client->gateway->options->directory, since, &err);
    if (!status)
        http_send_error(client, HTTP_STATUS_SERVICE_UNAVAILABLE, "the supervisor does not answer");
    return status ? held(status) : NULL;
}

/* A problem's words can name paths and tables, so they are for administrators. */
static void answer_health(struct client *client)
{
    const json_t *status = fetch_status(client, STATUS_NO_TRENDS);
    if (!status)
        return;
    const json_t *problems = json_object_get(status, "problems");
    GString *lines = g_string_new(json_array_size(problems) ? "unhealthy\n" : "ok\n");
    for (size_t p = 0; client_is_admin(client) && p < json_array_size(problems); p++) {
        for (const char *c = json_string_value(json_array_get(problems, p)); *c; c++)
            g_string_append_c(lines, g_ascii_iscntrl(*c) ? '?' : *c);
        g_string_append_c(lines, '\n');
    }
    char *text = g_string_free(lines, false);
    hold_new(g_free, text, NULL);
    http_send(client, json_array_size(problems) ? HTTP_STATUS_SERVICE_UNAVAILABLE : HTTP_STATUS_OK,
              PLAIN_TEXT, text);
}

/* The labels name every table. They hold no path or error, so a scraper need not be an admin. */
static void answer_metrics(struct client *client)
{
    if (!client_is_admin(client) && !json_is_true(json_object_get(client->grant, "read")))
        return http_send_error(client, HTTP_STATUS_FORBIDDEN,
                               "access: this takes the role read, on all tables");
    const json_t *status = fetch_status(client, STATUS_NO_TRENDS);
    if (!status)
        return;
    char *text = metrics_as_text(status);
    hold_new(g_free, text, NULL);
    http_send(client, HTTP_STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", text);
}

static void answer_figures(struct client *client)
{
    guint64 since = 0;
    if (!g_ascii_string_to_unsigned(http_parameter(client->http, "since") ?: "0", 10, 0, INT64_MAX,
                                    &since, NULL))
        return http_send_error(client, HTTP_STATUS_BAD_REQUEST, "since is a moment's beat, or 0");
    json_t *status = fetch_status(client, since);
    if (status)
        send_json(client,
                  json_pack("{sO s{s[II] s[II]}}", "status", status, "thresholds", "p95Ns",
                            (json_int_t)LAG_P95_WARN_NS, (json_int_t)LAG_P95_BAD_NS, "maxNs",
                            (json_int_t)LAG_WORST_WARN_NS, (json_int_t)LAG_WORST_BAD_NS));
}

static json_t *latest_gaps(const struct live *live)
{
    struct error err;
    size_t count = 0;
    g_autofree struct gap *gaps = gaps_list(live->plant, live->ledger, &count, &err);
    json_t *rows = json_array();
    for (size_t g = count; gaps && g-- > 0 && json_array_size(rows) < ROWS_SHOWN;) {
        char time[ATOM_TEXT_MAX];
        *atom_text_data(time, TYPE_TIMESTAMP, &gaps[g].time) = 0;
        json_array_append_new(rows, json_pack("{ss ss si sI sI ss}", "time", time, "feed",
                                              live->plant->feeds[gaps[g].feed].name, "run",
                                              gaps[g].run, "fromSeq", (json_int_t)gaps[g].from,
                                              "toSeq", (json_int_t)gaps[g].to, "reason",
                                              range_state_names[gaps[g].reason]));
    }
    return rows;
}

/* Those that have run the longest, then those furthest behind, then the busiest. */
static int compare_clients(const void *first, const void *second)
{
    static const char *const keys[] = {"runningMs", "lagBytes", "unsentBytes", "queries"};
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        json_int_t a = json_integer_value(json_object_get(*(json_t *const *)first, keys[k]));
        json_int_t b = json_integer_value(json_object_get(*(json_t *const *)second, keys[k]));
        if (a != b)
            return a < b ? 1 : -1;
    }
    return 0;
}

static json_t *notable_clients(const struct gateway_options *options)
{
    struct error err;
    json_auto_t *clients = json_array();
    for (size_t g = 0; g <= options->peer_count; g++) {
        json_auto_t *reply = control_ask(options->directory, gateway_role(g),
                                         json_pack("{ss}", "command", "clients"), &err);
        json_array_extend(clients, json_object_get(reply, "clients"));
    }
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (size_t c = 0; c < json_array_size(clients); c++)
        g_ptr_array_add(all, json_array_get(clients, c));
    g_ptr_array_sort(all, compare_clients);
    json_t *rows = json_array();
    for (size_t c = 0; c < MIN(all->len, ROWS_SHOWN); c++)
        json_array_append(rows, all->pdata[c]);
    return rows;
}

struct lists {
    struct client *client;
    json_t *gaps;
};

static void list_gaps(void *context)
{
    struct lists *lists = context;
    lists->gaps = latest_gaps(monitor_hold_plant(lists->client->gateway->monitor));
}

static void answer_lists(struct client *client)
{
    struct lists lists = {client, NULL};
    struct query_error error;
    if (!protect(list_gaps, &lists, &error))
        return http_send_error(client, HTTP_STATUS_SERVICE_UNAVAILABLE, error.text);
    send_json(client, json_pack("{so so}", "gaps", lists.gaps, "clients",
                                notable_clients(client->gateway->options)));
}

static bool answer_file(struct client *client, const char *name)
{
    const struct page_file *file = page_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    if (!file->name)
        return false;
    /* Scripts, styles and requests are the plant's own, and no other page may frame this one. */
    client->http->more_headers =
        "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'\r\nReferrer-Policy: same-origin\r\n";
    http_send(client, HTTP_STATUS_OK,
              g_str_has_suffix(name, ".html")  ? "text/html; charset=utf-8"
              : g_str_has_suffix(name, ".css") ? "text/css; charset=utf-8"
              : g_str_has_suffix(name, ".svg") ? "image/svg+xml"
                                               : "text/javascript; charset=utf-8",
              (const char *)file->text);
    return true;
}

bool http_monitor_route(struct client *client, const char *path)
{
    static const struct {
        const char *path;
        void (*answer)(struct client *client);
        bool is_for_admins;
    } routes[] = {{"/healthz", answer_health, false},
                  {"/metrics", answer_metrics, false},
                  {"/page/figures", answer_figures, true},
                  {"/page/lists", answer_lists, true}};
    if (!client->gateway->monitor)
        return false;
    for (size_t r = 0; r < COUNT_OF(routes); r++) {
        if (strcmp(path, routes[r].path) != 0)
            continue;
        if (routes[r].is_for_admins && !client_is_admin(client))
            http_send_error(client, HTTP_STATUS_FORBIDDEN, "access: this takes the role admin");
        else
            routes[r].answer(client);
        return true;
    }
    if (strcmp(path, "/") == 0)
        return answer_file(client, "index.html");
    return g_str_has_prefix(path, "/page/") && answer_file(client, path + strlen("/page/"));
}
