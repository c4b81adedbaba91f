#include "ctl/bridges/broker.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <mqtt_protocol.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"

#define KEEPALIVE_SECONDS 10
#define GREETING_NS (10 * NS_PER_SECOND)
#define READ_BYTES_MAX (16 * MIB) /* In one call, so that large messages are not hoarded. */

struct broker {
    struct mosquitto *client;
    struct broker_session session;
    bool is_v5, is_greeted, kept_session;
    uint32_t packet_max; /* The broker's, or 0. */
    bool may_have_input; /* That poll() would not see, inside TLS. */
    size_t events, bytes;
    GHashTable *subscribing; /* Filters by packet id. */
    struct error refusal;    /* What a callback heard, which says more than the library's code. */
};

struct address {
    char host[256];
    int port;
};

static bool uses_tls(const struct broker_options *options)
{
    return options->tls == MQTT_TLS_ON || options->ca || options->certificate;
}

/* The text is not repeated in the error, as it may hold a password. */
static bool parse_address(const struct broker_options *options, struct address *address,
                          struct error *err)
{
    g_autofree char *uri = g_strconcat("mqtt://", options->connect, NULL), *host = NULL;
    if (strpbrk(options->connect, "@/?#") ||
        !g_uri_split_network(uri, G_URI_FLAGS_NONE, NULL, &host, &address->port, NULL) || !*host ||
        !address->port || g_strlcpy(address->host, host, sizeof address->host) > 255)
        return error_set(err, "a broker's address is HOST or HOST:PORT, with no scheme or user");
    if (address->port < 0)
        address->port = uses_tls(options) ? 8883 : 1883;
    return true;
}

static bool is_loopback(const char *host)
{
    return !strcmp(host, "localhost") || !strcmp(host, "::1") ||
           (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
}

bool broker_check(const struct broker_options *options, const void **blamed, struct error *err)
{
    *blamed = &options->connect;
    struct address address;
    if (!parse_address(options, &address, err))
        return false;
    if (options->password && options->password_file)
        return error_set(err, "give password or password_file, not both");
    bool has_password = options->password || options->password_file;
    if (has_password && !options->user)
        return error_set(err, "a password needs a user");
    if (has_password && options->tls == MQTT_TLS_AUTO && !uses_tls(options) &&
        !is_loopback(address.host))
        return error_set(err, "the password would cross the network in the clear; give 'tls: true' "
                              "or 'ca', or else 'tls: false'");
    if (!options->certificate != !options->key)
        return error_set(err, "give both certificate and key, or neither");
    const char *const *files[] = {&options->password_file, &options->ca, &options->certificate,
                                  &options->key};
    for (size_t f = 0; f < COUNT_OF(files); f++)
        if (*blamed = files[f], *files[f] && access(*files[f], R_OK) != 0)
            return error_system(err, "cannot read %s", *files[f]);
    return true;
}

/* Callbacks */

#define refuse(broker, ...) \
    (void)(*(broker)->refusal.text || error_set(&(broker)->refusal, __VA_ARGS__))

static void on_log(struct mosquitto *client, void *context, int level, const char *text)
{
    (void)client;
    struct broker *broker = context;
    if (level == MOSQ_LOG_ERR)
        refuse(broker, "%s", text);
}

/* The library would clear the flag of a message that the broker cannot retain, and say nothing. */
static void take_terms(struct broker *broker, const mosquitto_property *terms)
{
    uint8_t most_qos = 2, can_retain = true;
    uint32_t expiry = UINT32_MAX;
    mosquitto_property_read_byte(terms, MQTT_PROP_MAXIMUM_QOS, &most_qos, false);
    mosquitto_property_read_byte(terms, MQTT_PROP_RETAIN_AVAILABLE, &can_retain, false);
    mosquitto_property_read_int32(terms, MQTT_PROP_MAXIMUM_PACKET_SIZE, &broker->packet_max, false);
    mosquitto_property_read_int32(terms, MQTT_PROP_SESSION_EXPIRY_INTERVAL, &expiry, false);
    if (!most_qos)
        refuse(broker, "it allows only QoS 0, at which messages are lost unseen");
    if (!can_retain && broker->session.retains)
        refuse(broker, "it retains no messages; take 'retain' out of the bridge");
    if (expiry != UINT32_MAX && broker->session.on_message)
        log_warning("the broker keeps the messages of %s for only %" PRIu32 " s of an outage",
                    broker->session.client_id, expiry);
}

static void on_connect(struct mosquitto *client, void *context, int reason, int flags,
                       const mosquitto_property *terms)
{
    (void)client;
    struct broker *broker = context;
    broker->is_greeted = !reason;
    broker->kept_session = flags & 1;
    if (reason == MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION)
        refuse(broker, "it does not speak MQTT 5; give it 'version: 3.1.1'");
    else if (reason)
        refuse(broker, "it refuses the connection: %s",
               broker->is_v5 ? mosquitto_reason_string(reason) : mosquitto_connack_string(reason));
    else
        take_terms(broker, terms);
}

static void on_disconnect(struct mosquitto *client, void *context, int reason)
{
    (void)client;
    struct broker *broker = context;
    if (reason >= MQTT_RC_UNSPECIFIED)
        refuse(broker, "it has hung up: %s", mosquitto_reason_string(reason));
    else if (reason == MOSQ_ERR_KEEPALIVE)
        refuse(broker, "it has not answered for %d seconds", KEEPALIVE_SECONDS);
}

static void on_subscribe(struct mosquitto *client, void *context, int id, int count,
                         const int *granted)
{
    (void)client;
    struct broker *broker = context;
    const char *filter = g_hash_table_lookup(broker->subscribing, GINT_TO_POINTER(id));
    if (filter && (count != 1 || granted[0] != 1))
        refuse(broker, "it refuses a subscription to %s at QoS 1", filter);
    else
        g_hash_table_remove(broker->subscribing, GINT_TO_POINTER(id));
}

static void on_message(struct mosquitto *client, void *context,
                       const struct mosquitto_message *message)
{
    (void)client;
    struct broker *broker = context;
    broker->events++;
    broker->bytes += message->payloadlen;
    if (broker->session.on_message)
        broker->session.on_message(broker->session.context, message);
}

static void on_publish(struct mosquitto *client, void *context, int id, int reason,
                       const mosquitto_property *properties)
{
    (void)client, (void)properties;
    struct broker *broker = context;
    broker->events++;
    if (broker->session.on_acknowledged)
        broker->session.on_acknowledged(broker->session.context, id, reason);
}

/* The library would otherwise ask the terminal for an encrypted key's password. */
static int give_no_password(char *buffer, int size, int is_writing, void *context)
{
    (void)size, (void)is_writing, (void)context;
    return *buffer = 0;
}

static bool went_well(const struct broker *broker, int code, struct error *err)
{
    if (*broker->refusal.text)
        return error_set(err, "%s", broker->refusal.text);
    if (code == MOSQ_ERR_SUCCESS)
        return true;
    if (code == MOSQ_ERR_CONN_LOST || code == MOSQ_ERR_NO_CONN)
        return error_set(err, "it has closed the connection%s",
                         broker->is_greeted ? "" : " at once; does that port want TLS, or none?");
    return error_set(err, "%s",
                     code == MOSQ_ERR_ERRNO ? strerror(errno) : mosquitto_strerror(code));
}

/* Connecting */

static bool secure(struct broker *broker, const struct broker_options *options, struct error *err)
{
    struct mosquitto *client = broker->client;
    g_autofree char *stored = NULL;
    if (options->password_file && !(stored = fs_read_text(options->password_file, 64 * KIB, err)))
        return false;
    if (stored)
        stored[strcspn(stored, "\r\n")] = 0;
    int code = mosquitto_username_pw_set(client, options->user, stored ?: options->password);
    if (!code && uses_tls(options) && !options->ca)
        code = mosquitto_int_option(client, MOSQ_OPT_TLS_USE_OS_CERTS, true);
    if (!code && uses_tls(options))
        code = mosquitto_tls_set(client, options->ca, options->ca ? NULL : "/etc/ssl/certs",
                                 options->certificate, options->key, give_no_password);
    return went_well(broker, code, err);
}

static bool dial(struct broker *broker, const struct address *address, struct error *err)
{
    struct mosquitto *client = broker->client;
    int window = broker->session.window;
    mosquitto_threaded_set(client, true);
    mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION,
                         broker->is_v5 ? MQTT_PROTOCOL_V5 : MQTT_PROTOCOL_V311);
    mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, true);
    mosquitto_int_option(client, MOSQ_OPT_RECEIVE_MAXIMUM, window);
    mosquitto_int_option(client, MOSQ_OPT_SEND_MAXIMUM, window);
    mosquitto_log_callback_set(client, on_log);
    mosquitto_connect_v5_callback_set(client, on_connect);
    mosquitto_disconnect_callback_set(client, on_disconnect);
    mosquitto_subscribe_callback_set(client, on_subscribe);
    mosquitto_message_callback_set(client, on_message);
    mosquitto_publish_v5_callback_set(client, on_publish);

    mosquitto_property *properties = NULL;
    if (broker->is_v5 && broker->session.on_message)
        mosquitto_property_add_int32(&properties, MQTT_PROP_SESSION_EXPIRY_INTERVAL, UINT32_MAX);
    bool ok = went_well(broker,
                        mosquitto_connect_bind_v5(client, address->host, address->port,
                                                  KEEPALIVE_SECONDS, NULL, properties),
                        err);
    mosquitto_property_free_all(&properties);
    for (int64_t began = clock_steady_ns(); ok && !broker->is_greeted;)
        ok = broker_write(broker, err) && broker_read(broker, 100, 1, err) &&
             (clock_steady_ns() - began < GREETING_NS || error_set(err, "it does not answer"));
    mosquitto_log_callback_set(client, NULL); /* It would word a line for every packet. */
    return ok;
}

struct broker *broker_connect(const struct broker_options *options,
                              const struct broker_session *session, struct error *err)
{
    static gsize is_initialised;
    if (g_once_init_enter(&is_initialised)) {
        mosquitto_lib_init();
        g_once_init_leave(&is_initialised, true);
    }
    struct broker *broker = g_new0(struct broker, 1);
    broker->session = *session;
    broker->is_v5 = options->version == MQTT_VERSION_5;
    broker->subscribing = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    broker->client = mosquitto_new(session->client_id, !session->on_message, broker);
    struct address address;
    if ((broker->client || error_system(err, "cannot make a client")) &&
        parse_address(options, &address, err) && secure(broker, options, err) &&
        dial(broker, &address, err))
        return broker;
    broker_close(broker, false);
    return NULL;
}

bool broker_kept_session(const struct broker *broker)
{
    return broker->kept_session;
}

void broker_close(struct broker *broker, bool politely)
{
    if (!broker)
        return;
    if (politely && mosquitto_disconnect(broker->client) == MOSQ_ERR_SUCCESS)
        mosquitto_loop_write(broker->client, 1);
    mosquitto_destroy(broker->client);
    g_hash_table_unref(broker->subscribing);
    g_free(broker);
}

/* Talking */

bool broker_subscribe(struct broker *broker, const char *filter, bool with_retained,
                      struct error *err)
{
    int id, flags = with_retained ? MQTT_SUB_OPT_SEND_RETAIN_NEW : MQTT_SUB_OPT_SEND_RETAIN_NEVER;
    if (!went_well(broker, mosquitto_subscribe_v5(broker->client, &id, filter, 1, flags, NULL),
                   err))
        return false;
    g_hash_table_insert(broker->subscribing, GINT_TO_POINTER(id), g_strdup(filter));
    return true;
}

bool broker_unsubscribe(struct broker *broker, const char *filter, struct error *err)
{
    return went_well(broker, mosquitto_unsubscribe(broker->client, NULL, filter), err);
}

bool broker_is_subscribed(const struct broker *broker)
{
    return !g_hash_table_size(broker->subscribing);
}

/* The library counts two bytes short, and a broker hangs up on a packet that is too large. */
static size_t publish_packet_size(const char *topic, size_t payload_size)
{
    size_t rest = 2 + strlen(topic) + 2 + 1 + payload_size; /* With an id and no properties. */
    return 1 + (g_bit_storage(rest) + 6) / 7 + rest;
}

int broker_publish(struct broker *broker, const char *topic, const void *payload, size_t size,
                   struct error *err)
{
    if (broker->packet_max && publish_packet_size(topic, size) > broker->packet_max)
        return error_set(err, "it is over the broker's %" PRIu32 " bytes", broker->packet_max), 0;
    int id, code = mosquitto_publish(broker->client, &id, topic, MIN(size, INT_MAX), payload, 1,
                                     broker->session.retains);
    if (went_well(broker, code, err))
        return id;
    if (code == MOSQ_ERR_INVAL)
        error_set(err, "its topic is empty or longer than 65,535 bytes");
    return code == MOSQ_ERR_INVAL || code == MOSQ_ERR_MALFORMED_UTF8 ||
                   code == MOSQ_ERR_PAYLOAD_SIZE || code == MOSQ_ERR_OVERSIZE_PACKET
               ? 0
               : -1;
}

/* The library writes each packet by itself, so the cork is what makes them one segment. */
bool broker_write(struct broker *broker, struct error *err)
{
    if (!went_well(broker, mosquitto_loop_misc(broker->client), err))
        return false;
    if (!mosquitto_want_write(broker->client))
        return true;
    int fd = mosquitto_socket(broker->client);
    setsockopt(fd, IPPROTO_TCP, TCP_CORK, &(int){true}, sizeof(int));
    if (!went_well(broker, mosquitto_loop_write(broker->client, 1), err))
        return false;
    setsockopt(fd, IPPROTO_TCP, TCP_CORK, &(int){false}, sizeof(int));
    return true;
}

bool broker_read(struct broker *broker, int wait_ms, size_t most, struct error *err)
{
    struct pollfd event = {mosquitto_socket(broker->client),
                           POLLIN | (mosquitto_want_write(broker->client) ? POLLOUT : 0), 0};
    if (event.fd >= 0 && !broker->may_have_input && poll(&event, 1, wait_ms) <= 0)
        return true;
    broker->events = broker->bytes = 0;
    do {
        size_t before = broker->events;
        if (!went_well(broker, mosquitto_loop_read(broker->client, 1), err))
            return false;
        broker->may_have_input = broker->events != before;
    } while (broker->may_have_input && broker->events < most && broker->bytes < READ_BYTES_MAX);
    return true;
}
