/* ctl/gateway/request.c - the steps of a request that both protocols take. */
#include "base/clock.h"
#include "ctl/gateway/client.h"
#include "store/formats/print.h"

void client_set_running(struct client *client, const char *request, size_t length)
{
    pthread_mutex_lock(&client->lock);
    if (request) {
        length = MIN(length, sizeof client->request - 1);
        *(char *)mempcpy(client->request, request, length) = 0;
    }
    if (!request)
        client->cancelled = false;
    client->running_ns = request ? clock_steady_ns() : 0;
    pthread_mutex_unlock(&client->lock);
}

void client_note_request(struct client *client, struct value *request)
{
    const char *text = request->chars;
    size_t length = request->count;
    if (request->type != TYPE_CHAR) {
        struct output *literal = output_in_memory();
        print_literal(literal, request, sizeof client->request);
        text = literal->start;
        length = output_held(literal);
    }
    client_set_running(client, text, length);
    if (length != strlen(GAPS_INQUIRY) || memcmp(text, GAPS_INQUIRY, length) != 0)
        access_audit(client, "query", text, length, NULL); /* tickctl asks that after each. */
}

void client_end_request(struct client *client)
{
    struct gateway_board *board = client->gateway->options->board;
    if (board && client->running_ns)
        histogram_add_shared(&board->request_times, clock_steady_ns() - client->running_ns);
    client_set_running(client, NULL, 0);
    client->queries++;
    client->gateway->queries++;
}

void client_count_failure(struct client *client, const char *cause)
{
    client->failures++;
    client->gateway->failures++;
    access_audit(client, "failure", NULL, 0, cause);
}

bool client_within_limits(struct client *client, void (*body)(void *context), void *context,
                          struct query_error *error)
{
    const struct gateway_limits *limits = &client->gateway->limits;
    struct statement statement = {.time_limit_ns = limits->query_time_ns,
                                  .memory_limit = limits->query_memory,
                                  .cancelled = &client->cancelled};
    return statement_run(&statement, body, context, error);
}

static bool may_read(void *client, const char *table)
{
    return client_may_read(client, table);
}

static bool sees_symbol(void *client, const char *symbol)
{
    return shard_choice_has(((struct client *)client)->shard, symbol);
}

void client_replace_session(struct client *client, struct session *session)
{
    pthread_mutex_lock(&client->lock);
    struct session *old = client->session;
    client->session = session;
    pthread_mutex_unlock(&client->lock);
    if (old)
        session_free(old);
}

void client_open_session(struct client *client)
{
    const struct gateway *gateway = client->gateway;
    struct session_options options = {
        .database = gateway->options->database,
        .view = client->view,
        .time_limit_ns = gateway->limits.query_time_ns,
        .memory_limit = gateway->limits.query_memory,
        .library = gateway->library,
        .user = client->user,
        .functions = (const struct host_function *)gateway->functions->data,
        .function_count = gateway->functions->len,
        .may_read = may_read,
        .sees_symbol = client->shard.sharding ? sees_symbol : NULL,
        .write_to_handle = client->http ? NULL : kdb_write_to_handle,
        .host = client,
    };
    client_replace_session(client, session_new(&options));
    client_note_stall(client, false);
}
