/* ctl/gateway/tls.h - TLS on a non-blocking socket, behind the manners of send() and recv().
 * For ctl/gateway/ only. Threads: one may send while another receives. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct ssl_ctx_st;
struct tls;

/* Both files are PEM. */
MUST_USE struct ssl_ctx_st *tls_identity_load(const char *certificate, const char *key,
                                              struct error *err);
void tls_identity_free(struct ssl_ctx_st *identity);

/* Makes `fd` non-blocking. The handshake happens within the first receives. */
struct tls *tls_accept(struct ssl_ctx_st *identity, int fd);
/* Tells the client that it has had all. Both accept NULL, and no other thread may be sending. */
void tls_end(struct tls *tls);
void tls_free(struct tls *tls);

/* Both give -1 with errno EAGAIN when they would wait. What a send leaves must be offered next. */
ssize_t tls_send(struct tls *tls, const void *data, size_t size);
ssize_t tls_receive(struct tls *tls, void *data, size_t size);
/* Whether a receive has bytes that have left the socket. */
bool tls_has_input(struct tls *tls);
/* Why the last receive failed, or NULL if the client only left. */
const char *tls_failure(const struct tls *tls);
