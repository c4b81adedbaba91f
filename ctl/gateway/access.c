#include "ctl/gateway/access.h"

#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <sodium.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "ctl/gateway/client.h"
#include "store/formats/atom_text.h"

/* Each check of a password takes 64 MB and a core for a while, so a flood of them is bounded. */
#define CHECKS_AT_ONCE 2
#define CHECKS_WAITING_MAX 64
#define AUDITED_TEXT_MAX (16 * KIB)

struct access {
    const char *directory, *audit_path;
    _Atomic int audit_fd;
    _Atomic bool audit_is_failing;
    sem_t checks;
    uint8_t key[crypto_generichash_KEYBYTES];

    pthread_mutex_t lock;
    json_t *users;       /* Replaced, never changed. */
    GHashTable *proven;  /* Keyed digests of the hashes and passwords that have matched. */
    GHashTable *in_hand; /* Likewise, borrowed, of those that are being checked. */
};

static const char crowded[] = "too many passwords are being checked", later[] = "being checked";

static json_t *current_users(struct access *access)
{
    pthread_mutex_lock(&access->lock);
    json_t *users = json_incref(access->users);
    pthread_mutex_unlock(&access->lock);
    return users;
}

bool access_has_users(struct access *access)
{
    json_auto_t *users = current_users(access);
    return users;
}

static bool open_audit_log(struct access *access, struct error *err)
{
    g_autofree char *path = access->audit_path
                                ? g_strdup(access->audit_path)
                                : g_build_filename(access->directory, "audit.log", NULL);
    access->audit_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return access->audit_fd >= 0 || error_system(err, "cannot open the audit log %s", path);
}

bool access_reload(struct access *access, struct error *err)
{
    json_auto_t *users = NULL;
    if (access->directory && !users_read(access->directory, &users, err))
        return false;
    if (!users && access_has_users(access))
        return error_set(err, "%s/users.json has gone; restart tickd to let everyone in again",
                         access->directory);
    if (access->audit_fd < 0 && (users || access->audit_path) && !open_audit_log(access, err))
        return false;
    pthread_mutex_lock(&access->lock);
    json_t *old = access->users;
    access->users = users;
    users = old;
    pthread_mutex_unlock(&access->lock);
    return true;
}

struct access *access_open(const char *directory, const char *audit_path, struct error *err)
{
    struct access *access = g_new(struct access, 1);
    *access =
        (struct access){.directory = directory,
                        .audit_path = audit_path,
                        .audit_fd = -1,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .in_hand = g_hash_table_new(g_str_hash, g_str_equal),
                        .proven = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    sem_init(&access->checks, 0, CHECKS_AT_ONCE);
    if ((sodium_init() >= 0 || error_set(err, "cannot start libsodium")) &&
        access_reload(access, err)) {
        randombytes_buf(access->key, sizeof access->key);
        return access;
    }
    access_close(access);
    return NULL;
}

void access_close(struct access *access)
{
    if (!access)
        return;
    if (access->audit_fd >= 0)
        close(access->audit_fd);
    json_decref(access->users);
    g_hash_table_unref(access->proven);
    g_hash_table_unref(access->in_hand);
    g_free(access);
}

/* Gives why not, or NULL. A password that has matched is known at once the next time, so a
 * thousand clients of one user cost one check. */
static const char *check_password(const struct client *client, const json_t *grant,
                                  const char *user, const char *password)
{
    struct access *access = client->gateway->access;
    g_autofree char *all =
        g_strjoin(":", json_string_value(json_object_get(grant, "hash")), user, password, NULL);
    uint8_t digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)all, strlen(all), access->key,
                       sizeof access->key);
    g_autofree char *proof = g_base64_encode(digest, sizeof digest);

    pthread_mutex_lock(&access->lock);
    bool is_proven = g_hash_table_contains(access->proven, proof);
    const char *delay = g_hash_table_contains(access->in_hand, proof)              ? later
                        : g_hash_table_size(access->in_hand) >= CHECKS_WAITING_MAX ? crowded
                                                                                   : NULL;
    if (!is_proven && !delay)
        g_hash_table_add(access->in_hand, proof);
    pthread_mutex_unlock(&access->lock);
    if (is_proven || delay)
        return is_proven ? NULL : delay;

    while (sem_wait(&access->checks) != 0)
        ;
    bool matches = !client->finished && password_matches(grant, password);
    sem_post(&access->checks);
    pthread_mutex_lock(&access->lock);
    g_hash_table_remove(access->in_hand, proof);
    if (matches)
        g_hash_table_add(access->proven, g_steal_pointer(&proof));
    pthread_mutex_unlock(&access->lock);
    return matches ? NULL : "wrong password";
}

/* Gives why not, or else the name of the grant: the user's, or the narrowest network's. */
static const char *find_grant(struct client *client, json_t *users, const char *user,
                              const char *password, const char **found)
{
    const json_t *own = json_object_get(users, user), *decoy = NULL;
    if (*password && json_object_get(own, "hash")) {
        *found = user;
        return check_password(client, own, user, password);
    }
    struct network network, narrowest = {0};
    const char *name;
    json_t *grant;
    json_object_foreach(users, name, grant)
    {
        const char *cidr = json_string_value(json_object_get(grant, "network"));
        if (!cidr)
            decoy = grant;
        else if (network_parse(cidr, &network) && network.bits >= narrowest.bits &&
                 network_holds(&network, &client->peer))
            *found = name, narrowest = network;
    }
    if (*found)
        return NULL;
    if (!*password)
        return "no password, and its network has no grant";
    /* So that a refusal is the same, and takes as long, whether or not the user exists. */
    g_autofree char *tried = g_strconcat(user, ":", password, NULL);
    const char *delay = decoy ? check_password(client, decoy, tried, "") : NULL;
    return delay == later || delay == crowded ? delay : "unknown user";
}

enum login access_log_in(struct client *client, const char *credentials)
{
    const char *colon = strchrnul(credentials, ':'), *name = NULL;
    g_autofree char *user = g_strndup(credentials, colon - credentials);
    json_auto_t *users = current_users(client->gateway->access);
    const char *refusal = users ? find_grant(client, users, user, colon + !!*colon, &name) : NULL;
    if (refusal == later)
        return LOGIN_LATER;

    pthread_mutex_lock(&client->lock);
    g_strlcpy(client->user, name && !refusal ? name : user, sizeof client->user);
    json_decref(client->grant);
    client->grant = refusal ? json_object()
                    : name  ? json_incref(json_object_get(users, name))
                            : NULL;
    client->has_logged_in = !refusal;
    if (!refusal && !access_is_current(client))
        refusal = "the users changed meanwhile";
    pthread_mutex_unlock(&client->lock);

    if (refusal) {
        client->gateway->refused++;
        log_warning(CLIENT ": user %s is refused: %s", CLIENT_OF(client), client->user, refusal);
    }
    if (refusal || !client->http)
        access_audit(client, "login", NULL, 0, refusal);
    return refusal == crowded ? LOGIN_CROWDED : refusal ? LOGIN_REFUSED : LOGIN_GRANTED;
}

bool access_is_current(const struct client *client)
{
    json_auto_t *users = current_users(client->gateway->access);
    return !users || !client->has_logged_in ||
           json_equal(json_object_get(users, client->user), client->grant);
}

static json_t *audited_text(const char *text, size_t length)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, MIN(length, AUDITED_TEXT_MAX)) : NULL;
    return valid ? json_string(valid) : NULL;
}

void access_audit(const struct client *client, const char *event, const char *text, size_t length,
                  const char *failure)
{
    struct access *access = client->gateway->access;
    if (access->audit_fd < 0)
        return;
    char now[ATOM_TEXT_MAX];
    *atom_text_data(now, TYPE_TIMESTAMP, &(int64_t){clock_now()}) = 0;
    json_auto_t *entry =
        json_pack("{ss ss sI so ss so* so*}", "time", now, "event", event, "client",
                  (json_int_t)client->id, "user", audited_text(client->user, strlen(client->user)),
                  "address", client->address, "text", audited_text(text, length), "error",
                  audited_text(failure, failure ? strlen(failure) : 0));
    g_autofree char *line = json_dumps(entry, JSON_COMPACT);
    ssize_t size = strlen(line) + 1;
    line[size - 1] = '\n';
    bool failed = write(access->audit_fd, line, size) != size;
    if (!atomic_exchange(&access->audit_is_failing, failed) && failed)
        log_error("cannot write to the audit log; is its disk full?");
}

bool client_is_admin(const struct client *client)
{
    return !client->grant || grant_is_admin(client->grant);
}

bool client_may_read(const struct client *client, const char *table)
{
    return !client->grant || grant_allows(client->grant, "read", table);
}

bool client_may_publish(const struct client *client, const char *table)
{
    return !client->is_read_only &&
           (!client->grant || grant_allows(client->grant, "publish", table));
}
