#include "ctl/users.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sodium.h>
#include <unistd.h>

#include "base/fs.h"

#define USERS_VERSION 1
#define USERS_FILE_MAX (16 * MIB)

static bool is_role(const json_t *role)
{
    for (size_t i = 0; i < json_array_size(role); i++)
        if (!json_is_string(json_array_get(role, i)))
            return false;
    return !role || json_is_boolean(role) || json_is_array(role);
}

static bool check_grant(const char *name, json_t *grant, struct error *err)
{
    const char *hash = NULL, *cidr = NULL, *digest = NULL;
    json_t *read = NULL, *publish = NULL;
    int admin;
    json_error_t error;
    if (json_unpack_ex(grant, &error, JSON_STRICT, "{s?s s?s s?s s?o s?o s?b}", "hash", &hash,
                       "network", &cidr, "digest", &digest, "read", &read, "publish", &publish,
                       "admin", &admin) != 0)
        return error_set(err, "%s: %s", name, error.text);
    struct network network;
    if (!hash == !cidr || (cidr && !network_parse(cidr, &network)))
        return error_set(err, "%s needs either a hash or a network such as 10.1.0.0/16", name);
    return (is_role(read) && is_role(publish)) ||
           error_set(err, "%s: read and publish are each true or a list of tables", name);
}

static bool parse_users(const char *text, json_t **users, struct error *err)
{
    json_error_t error;
    json_auto_t *file = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!file)
        return error_set(err, "line %d: %s", error.line, error.text);
    json_t *grants = json_object_get(file, "users"), *grant;
    if (json_integer_value(json_object_get(file, "version")) != USERS_VERSION ||
        !json_is_object(grants))
        return error_set(err, "not a users file of version %d", USERS_VERSION);
    const char *name;
    json_object_foreach(grants, name, grant)
    {
        if (!check_grant(name, grant, err))
            return false;
    }
    *users = json_incref(grants);
    return true;
}

bool users_read(const char *directory, json_t **users, struct error *err)
{
    g_autofree char *path = g_build_filename(directory, "users.json", NULL);
    *users = NULL;
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT)
        return true;
    g_autofree char *text = fs_read_text(path, USERS_FILE_MAX, err);
    return text && (parse_users(text, users, err) || error_prefix(err, "%s", path));
}

bool users_write(const char *directory, json_t *users, struct error *err)
{
    g_autofree char *path = g_build_filename(directory, "users.json", NULL);
    json_auto_t *file = json_pack("{si sO}", "version", USERS_VERSION, "users", users);
    g_autofree char *text = json_dumps(file, JSON_INDENT(2));
    return fs_replace(path, text, strlen(text), err);
}

json_t *password_hash(const char *password, struct error *err)
{
    char hash[crypto_pwhash_STRBYTES];
    if (sodium_init() >= 0 &&
        crypto_pwhash_str(hash, password, strlen(password), crypto_pwhash_OPSLIMIT_INTERACTIVE,
                          crypto_pwhash_MEMLIMIT_INTERACTIVE) == 0)
        return json_string(hash);
    error_system(err, "cannot hash the password");
    return NULL;
}

bool password_matches(const json_t *grant, const char *password)
{
    const char *hash = json_string_value(json_object_get(grant, "hash"));
    const char *digest = json_string_value(json_object_get(grant, "digest"));
    g_autofree char *text =
        digest ? g_compute_checksum_for_string(
                     strcmp(digest, "md5") == 0 ? G_CHECKSUM_MD5 : G_CHECKSUM_SHA1, password, -1)
               : g_strdup(password);
    return hash && sodium_init() >= 0 && crypto_pwhash_str_verify(hash, text, strlen(text)) == 0;
}

bool network_parse(const char *text, struct network *network)
{
    const char *slash = strchrnul(text, '/');
    g_autofree char *host = g_strndup(text, slash - text);
    *network = (struct network){.address.s6_addr = {[10] = 0xff, 0xff}};
    bool is_v4 = inet_pton(AF_INET, host, &network->address.s6_addr[12]) == 1;
    guint64 most = is_v4 ? 32 : 128, bits = most;
    if ((!is_v4 && inet_pton(AF_INET6, host, &network->address) != 1) ||
        (*slash && !g_ascii_string_to_unsigned(slash + 1, 10, 0, most, &bits, NULL)))
        return false;
    network->bits = 128 - most + bits;
    return true;
}

bool network_holds(const struct network *network, const struct in6_addr *address)
{
    for (unsigned bit = 0; bit < network->bits; bit++)
        if ((network->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

bool grant_is_admin(const json_t *grant)
{
    return json_is_true(json_object_get(grant, "admin"));
}

bool grant_allows(const json_t *grant, const char *role, const char *table)
{
    const json_t *tables = json_object_get(grant, role);
    for (size_t i = 0; i < json_array_size(tables); i++)
        if (strcmp(json_string_value(json_array_get(tables, i)), table) == 0)
            return true;
    return json_is_true(tables) || grant_is_admin(grant);
}
