#include "ctl/gateway/operator.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/control.h"
#include "base/json_values.h"
#include "base/log.h"
#include "ctl/status.h"
#include "store/formats/atom_text.h"

struct operator_desk {
    struct gateway *gateway;
    GStrv function_files;
    int stop_fd;
    GThread *thread;
};

static json_t *describe_client(struct client *client)
{
    char since[ATOM_TEXT_MAX];
    *atom_text_data(since, TYPE_TIMESTAMP, &client->connected_at) = 0;
    pthread_mutex_lock(&client->lock);
    const char *state = client->running_ns          ? "running"
                        : client->unsent_size       ? "sending"
                        : client->tick.subscription ? "subscribed"
                        : client->has_logged_in     ? "idle"
                                                    : "connecting";
    int64_t running_ms = (clock_steady_ns() - client->running_ns) / NS_PER_MS;
    json_t *row = json_pack(
        "{sI so ss ss ss ss so sI sI sI so}", "id", (json_int_t)client->id, "user",
        json_of_text(client->user), "address", client->address, "view",
        client->view == VIEW_HISTORY ? "history" : "day", "connected", since, "state", state,
        "runningMs", client->running_ns ? json_integer(running_ms) : json_null(), "queries",
        (json_int_t)client->queries, "failures", (json_int_t)client->failures, "unsentBytes",
        (json_int_t)client->unsent_size, "query", json_of_text(client->request));
    const struct subscription *subscription = client->tick.subscription;
    json_object_update_new(
        row, json_pack("{ss sb so}", "protocol", client->is_http ? "http" : "kdb", "tls",
                       client->tls != NULL, "lagBytes",
                       subscription ? json_integer(subscription_lag(subscription)) : json_null()));
    pthread_mutex_unlock(&client->lock);
    return row;
}

static json_t *list_clients(struct gateway *gateway)
{
    json_t *rows = json_array();
    pthread_mutex_lock(&gateway->lock);
    for (GList *link = gateway->clients.head; link; link = link->next)
        json_array_append_new(rows, describe_client(link->data));
    pthread_mutex_unlock(&gateway->lock);
    return json_pack("{so}", "clients", rows);
}

static json_t *report_status(struct gateway *gateway)
{
    pthread_mutex_lock(&gateway->lock);
    json_int_t clients = gateway->clients.length;
    pthread_mutex_unlock(&gateway->lock);
    return json_pack("{sI sI sI sI sI sI}", "clients", clients, "refusedClients",
                     (json_int_t)gateway->refused, "queries", (json_int_t)gateway->queries,
                     "failures", (json_int_t)gateway->failures, "asyncFailures",
                     (json_int_t)gateway->async_failures, "bufferedBytes",
                     (json_int_t)gateway->buffered);
}

static json_t *kill_client(struct gateway *gateway, const json_t *request)
{
    uint64_t id = json_integer_value(json_object_get(request, "id"));
    bool disconnect = json_is_true(json_object_get(request, "disconnect"));
    json_t *reply = NULL;
    pthread_mutex_lock(&gateway->lock);
    for (GList *link = gateway->clients.head; link && !reply; link = link->next) {
        struct client *client = link->data;
        if (client->id != id)
            continue;
        bool stopped = client_cancel(client);
        if (disconnect)
            client_disconnect(client);
        if (stopped || disconnect)
            log_info("client %" PRIu64 " (%s): the operator %s", id, client->address,
                     disconnect ? "disconnected it" : "stopped its query");
        pthread_mutex_lock(&client->lock);
        access_audit(client, "kill", NULL, 0, NULL);
        pthread_mutex_unlock(&client->lock);
        reply = json_pack("{sb}", "stopped", stopped);
    }
    pthread_mutex_unlock(&gateway->lock);
    return reply ?: json_object();
}

static json_t *reload_users(struct gateway *gateway, struct error *err)
{
    if (!access_reload(gateway->access, err))
        return NULL;
    pthread_mutex_lock(&gateway->lock);
    for (GList *link = gateway->clients.head; link; link = link->next) {
        struct client *client = link->data;
        pthread_mutex_lock(&client->lock);
        bool is_current = access_is_current(client);
        if (!is_current)
            access_audit(client, "revoke", NULL, 0, NULL);
        pthread_mutex_unlock(&client->lock);
        if (is_current)
            continue;
        log_info(CLIENT ": disconnected, as its access has changed", CLIENT_OF(client));
        client_disconnect(client);
    }
    pthread_mutex_unlock(&gateway->lock);
    return json_object();
}

static json_t *reload_functions(struct operator_desk *desk, const json_t *named, struct error *err)
{
    size_t count = named ? json_array_size(named) : g_strv_length(desk->function_files);
    g_auto(GStrv) files = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        files[i] = g_strdup(named ? json_string_value(json_array_get(named, i)) ?: ""
                                  : desk->function_files[i]);
    if (!library_load(desk->gateway->library, (const char *const *)files, count, err))
        return NULL;
    g_strfreev(desk->function_files);
    desk->function_files = g_steal_pointer(&files);
    log_info("reloaded %zu files of functions", count);
    return json_pack("{sI}", "files", (json_int_t)count);
}

static json_t *obey(struct operator_desk *desk, const json_t *request, struct error *err)
{
    const char *command = json_string_value(json_object_get(request, "command"));
    if (strcmp(command, "status") == 0)
        return report_status(desk->gateway);
    if (strcmp(command, "clients") == 0)
        return list_clients(desk->gateway);
    if (strcmp(command, "kill") == 0)
        return kill_client(desk->gateway, request);
    if (strcmp(command, "users") == 0)
        return reload_users(desk->gateway, err);
    if (strcmp(command, "reload") == 0)
        return reload_functions(desk, json_object_get(request, "files"), err);
    error_set(err, "the gateway has no command '%s'", command);
    return NULL;
}

static void *attend(void *context)
{
    struct operator_desk *desk = context;
    struct pollfd watched[] = {{desk->gateway->options->control_fd, POLLIN, 0},
                               {desk->stop_fd, POLLIN, 0}};
    while (!watched[1].revents) {
        if (poll(watched, COUNT_OF(watched), -1) <= 0 || !watched[0].revents)
            continue;
        int caller;
        json_t *request = control_accept(watched[0].fd, &caller);
        if (!request) {
            clock_sleep_ns(10 * NS_PER_MS); /* Lest it spin while descriptors are short. */
            continue;
        }
        struct error err;
        json_t *reply = obey(desk, request, &err);
        if (reply)
            control_reply(caller, reply, NULL);
        else
            control_reply_error(caller, &err);
        json_decref(request);
    }
    return NULL;
}

struct operator_desk *operator_desk_open(struct gateway *gateway)
{
    const struct gateway_options *options = gateway->options;
    struct operator_desk *desk = g_new(struct operator_desk, 1);
    desk->gateway = gateway;
    desk->function_files = g_new0(char *, options->function_file_count + 1);
    for (size_t i = 0; i < options->function_file_count; i++)
        desk->function_files[i] = g_strdup(options->function_files[i]);
    desk->stop_fd = eventfd(0, EFD_CLOEXEC);
    desk->thread = g_thread_new("operator", attend, desk);
    return desk;
}

void operator_desk_close(struct operator_desk *desk)
{
    eventfd_write(desk->stop_fd, 1);
    g_thread_join(desk->thread);
    close(desk->stop_fd);
    g_strfreev(desk->function_files);
    g_free(desk);
}
