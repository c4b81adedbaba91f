#include "ctl/gateway/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

#define RECORD_MAX (16 * KIB)

/* OpenSSL wants a write that blocked repeated whole, but a caller may come back with its bytes in
 * other pieces. So we keep the record, and count it off against those bytes once it has gone. */
struct tls {
    pthread_mutex_t lock;
    SSL *ssl;
    const char *failure;
    bool has_ended;      /* After a fatal error, SSL_shutdown() is not allowed. */
    size_t blocked_size; /* Of `blocked`, until it has gone. */
    size_t owed;         /* How much of it the caller has yet to be told is sent. */
    uint8_t blocked[RECORD_MAX];
};

static const char *first_reason(void)
{
    unsigned long code = ERR_get_error();
    return ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
}

SSL_CTX *tls_identity_load(const char *certificate, const char *key, struct error *err)
{
    SSL_CTX *identity = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_min_proto_version(identity, TLS1_2_VERSION);
    SSL_CTX_set_options(identity, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(identity, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(identity, true); /* A record then takes one read, and not two. */
    SSL_CTX_set_session_cache_mode(identity, SSL_SESS_CACHE_OFF); /* Tickets cost no memory. */
    SSL_CTX_set_default_passwd_cb_userdata(identity, "");         /* Never prompt. */
    bool has_certificate = SSL_CTX_use_certificate_chain_file(identity, certificate) == 1;
    if (has_certificate && SSL_CTX_use_PrivateKey_file(identity, key, SSL_FILETYPE_PEM) == 1 &&
        SSL_CTX_check_private_key(identity) == 1)
        return identity;
    error_set(err, "cannot use %s for TLS (%s); give a PEM certificate and its unencrypted key",
              has_certificate ? key : certificate, first_reason() ?: "unknown cause");
    SSL_CTX_free(identity);
    return NULL;
}

void tls_identity_free(SSL_CTX *identity)
{
    SSL_CTX_free(identity);
}

struct tls *tls_accept(SSL_CTX *identity, int fd)
{
    struct tls *tls = g_new0(struct tls, 1);
    pthread_mutex_init(&tls->lock, NULL);
    if (!(tls->ssl = SSL_new(identity)))
        g_error("no memory for TLS");
    fcntl(fd, F_SETFL, O_NONBLOCK);
    SSL_set_fd(tls->ssl, fd);
    SSL_set_accept_state(tls->ssl);
    return tls;
}

void tls_end(struct tls *tls)
{
    if (!tls)
        return;
    if (!tls->has_ended && !tls->blocked_size && SSL_is_init_finished(tls->ssl))
        SSL_shutdown(tls->ssl);
    tls->has_ended = true;
}

void tls_free(struct tls *tls)
{
    if (tls)
        SSL_free(tls->ssl);
    g_free(tls);
}

static ssize_t outcome(struct tls *tls, int result)
{
    int error = SSL_get_error(tls->ssl, result);
    if (error == SSL_ERROR_SSL)
        tls->failure = first_reason();
    tls->has_ended |= error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL;
    errno = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? EAGAIN : EPIPE;
    return result > 0 ? result : -1;
}

static ssize_t send_record(struct tls *tls, const void *data, size_t size)
{
    ERR_clear_error();
    if (tls->blocked_size && outcome(tls, SSL_write(tls->ssl, tls->blocked, tls->blocked_size)) < 0)
        return -1;
    tls->blocked_size = 0;
    if (tls->owed) {
        size = MIN(size, tls->owed);
        tls->owed -= size;
        return size;
    }
    size = MIN(size, RECORD_MAX);
    ssize_t sent = outcome(tls, SSL_write(tls->ssl, data, size));
    if (sent >= 0 || errno != EAGAIN)
        return sent;
    /* Owning up to one byte binds the caller to the rest; it might drop a message not yet begun. */
    memcpy(tls->blocked, data, size);
    tls->blocked_size = size;
    tls->owed = MAX(size - 1, 1);
    return size > 1 ? 1 : -1;
}

/* OpenSSL writes each record by itself. Corked, they leave in full segments. */
static void cork(const struct tls *tls, int is_corked)
{
    setsockopt(SSL_get_fd(tls->ssl), IPPROTO_TCP, TCP_CORK, &is_corked, sizeof is_corked);
}

ssize_t tls_send(struct tls *tls, const void *data, size_t size)
{
    size_t done = 0;
    pthread_mutex_lock(&tls->lock);
    bool is_long = size > 2 * RECORD_MAX;
    if (is_long)
        cork(tls, true);
    for (ssize_t sent; done < size; done += sent)
        if ((sent = send_record(tls, (const char *)data + done, size - done)) < 0)
            break;
    if (is_long)
        cork(tls, false);
    pthread_mutex_unlock(&tls->lock);
    return done || !size ? (ssize_t)done : -1;
}

ssize_t tls_receive(struct tls *tls, void *data, size_t size)
{
    pthread_mutex_lock(&tls->lock);
    ERR_clear_error();
    ssize_t got = outcome(tls, SSL_read(tls->ssl, data, MIN(size, RECORD_MAX)));
    pthread_mutex_unlock(&tls->lock);
    return got;
}

bool tls_has_input(struct tls *tls)
{
    pthread_mutex_lock(&tls->lock);
    bool has_input = SSL_has_pending(tls->ssl);
    pthread_mutex_unlock(&tls->lock);
    return has_input;
}

const char *tls_failure(const struct tls *tls)
{
    return tls->failure;
}
