#include "ctl/tickd/requests.h"

#include <signal.h>
#include <unistd.h>

#include "base/control.h"
#include "base/json_values.h"
#include "ctl/metrics/trends.h"
#include "ctl/tickd/reload.h"

static void answer_attach(const struct site *site, const struct process *capture, int client)
{
    struct control_fds memory = {capture->ready ? 3 : 0,
                                 {site->rdb.index.fd, site->rdb.pool.fd, site->ledger.fd}};
    control_reply(client, json_pack("{sb}", "feedClock", site->config->clock == CLOCK_KIND_FEED),
                  &memory);
}

static void answer_load(const struct site *site, int client)
{
    json_t *inlets = json_array();
    for (size_t f = 0; f < site->plant->feed_count; f++)
        json_array_append_new(inlets, json_integer(receiver_of_feed(&site->config->capture,
                                                                    site->plant->feeds[f].name)));
    control_reply(client, json_pack("{so}", "inlets", inlets),
                  &(struct control_fds){1, {site->inlets.fd}});
}

static void answer_status(const struct site *site, const struct process *processes,
                          const json_t *request, int client)
{
    json_t *list = json_pack("[{ss si}]", "role", "supervisor", "pid", getpid());
    for (const struct process *process = processes; process < processes + ROLE_COUNT; process++)
        if (role_is_wanted(site->config, process - processes))
            json_array_append_new(
                list,
                json_pack("{ss so sb si so* so*}", "role", process->role->name, "pid",
                          process->pid ? json_integer(process->pid) : json_null(), "ready",
                          process->ready, "restarts", process->restarts, "failure",
                          process->pid ? NULL : json_of_text(process->failure->text), "startupNs",
                          process->ready ? json_integer(process->startup_ns) : NULL));
    json_t *ports = json_array(), *http_ports = json_array();
    for (size_t l = 0; l < site->config->listener_count; l++)
        json_array_append_new(site->config->listeners[l].protocol == GATEWAY_HTTP ? http_ports
                                                                                  : ports,
                              json_integer(site->ports[l]));

    struct live live = site_live(site);
    struct running_plant running = {&site->config->capture,
                                    site->board.base,
                                    site->pool_is_huge,
                                    list,
                                    ports,
                                    site->trends,
                                    site->config->writer.is_basic};
    json_t *report = status_report(&live, &running);
    json_object_set_new(report, "httpListeners", http_ports);
    const json_t *since = json_object_get(request, "since");
    if (since)
        json_object_set_new(report, "trends",
                            trends_since(site->trends, json_integer_value(since)));
    control_reply(client, report, NULL);
    ring_close(&live.ring);
}

static void answer_flags(const struct flags *flags, int client)
{
    g_autofree char *path = flags->config ? g_canonicalize_filename(flags->config, NULL) : NULL;
    struct endpoint_text group = endpoint_format(flags->group);
    control_reply(client,
                  json_pack("{ss* ss* ss* ss* ss* si si si si}", "config", path, "protocol",
                            flags->protocol, "memif", flags->memif, "iface", flags->iface, "group",
                            flags->group.port ? group.text : NULL, "port", flags->port, "httpPort",
                            flags->http_port, "shards", flags->shards, "driver", flags->driver),
                  NULL);
}

static void answer_reload(struct site *site, const struct process *capture, const json_t *request,
                          int client)
{
    struct error err;
    const char *schema = json_string_value(json_object_get(request, "schema"));
    json_t *reply = !capture->ready ? NULL
                    : json_is_true(json_object_get(request, "forLoad"))
                        ? reload_for_load(site, request, &err)
                        : reload_plant(site, schema, &err);
    if (reply)
        return (void)g_array_append_vals(site->held_replies, &(struct held_reply){client, reply},
                                         1);
    if (!capture->ready)
        error_set(&err, "capture is restarting; try again");
    control_reply_error(client, &err);
}

void release_replies(struct site *site)
{
    const struct held_reply *held = (const struct held_reply *)site->held_replies->data;
    for (guint r = 0; r < site->held_replies->len; r++)
        control_reply(held[r].client, held[r].reply, NULL);
    g_array_set_size(site->held_replies, 0);
}

void answer_request(struct site *site, const struct process *processes, json_t *request, int client)
{
    const char *command = json_string_value(json_object_get(request, "command"));
    const struct process *capture = &processes[ROLE_CAPTURE];
    struct error err;
    if (strcmp(command, "attach") == 0)
        return answer_attach(site, capture, client);
    if (strcmp(command, "load") == 0)
        return answer_load(site, client);
    if (strcmp(command, "queues") == 0)
        return control_reply(client, json_object(), &(struct control_fds){1, {site->queues.fd}});
    if (strcmp(command, "status") == 0)
        return answer_status(site, processes, request, client);
    if (strcmp(command, "flags") == 0)
        return answer_flags(&site->config->flags, client);
    if (strcmp(command, "reload") == 0)
        return answer_reload(site, capture, request, client);
    if (strcmp(command, "stop") == 0 && raise(SIGTERM) == 0)
        return control_reply(client, json_object(), NULL);
    error_set(&err, "tickd has no command '%s'", command);
    control_reply_error(client, &err);
}
