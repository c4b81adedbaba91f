/* tp/subscribe/delivery.c - messages to one subscriber: at once, or kept until it reads. */
#include "base/log.h"
#include "store/formats/ipc.h"
#include "tp/subscribe/subscription_private.h"

#define UNSENT_MAX (256 * KIB)

/* Under the subscription's lock. Gives how much the client took. */
static size_t offer(struct subscription *subscription, const char *data, size_t size)
{
    if (subscription->paused || subscription->ended)
        return 0;
    ssize_t sent = subscription->sink.send(subscription->sink.context, data, size);
    if (sent < 0) {
        subscription->ending = subscription->ended = true;
        subscription->sink.close(subscription->sink.context);
    }
    return MAX(sent, 0);
}

bool subscription_send_unsent(struct subscription *subscription)
{
    struct output *unsent = &subscription->unsent;
    size_t left = output_held(unsent) - subscription->sent;
    size_t sent = left ? offer(subscription, unsent->start + subscription->sent, left) : 0;
    subscription->sent += sent;
    if (sent == left || subscription->ended) {
        output_free(unsent);
        subscription->sent = 0;
        subscription->is_waiting = false;
    }
    return sent;
}

static void reword(void *context)
{
    struct parcel *parcel = context;
    for (size_t at = 0, size; at < parcel->size; at += size) {
        const uint8_t *message = (const uint8_t *)parcel->messages + at;
        size_t mark = pool_mark();
        size = load_u32(message + 4);
        parcel->reword(&parcel->reworded, ipc_decode_message(message, size, size));
        pool_drain(mark);
    }
}

static void reword_for(struct subscription *subscription, struct parcel *parcel)
{
    struct query_error error;
    parcel->reword = subscription->sink.reword;
    output_clear(&parcel->reworded);
    if (protect(reword, parcel, &error))
        return;
    log_warning("%s: its subscription ends: %s", subscription->sink.name, error.text);
    subscription->ending = true;
    parcel->reword = NULL;
    output_clear(&parcel->reworded);
}

void subscription_deliver_parcel(struct subscription *subscription, struct parcel *parcel)
{
    bool is_reworded = subscription->sink.reword;
    if (is_reworded && parcel->reword != subscription->sink.reword)
        reword_for(subscription, parcel);
    const char *messages = is_reworded ? parcel->reworded.start : parcel->messages;
    size_t size = is_reworded ? output_held(&parcel->reworded) : parcel->size;
    g_mutex_lock(&subscription->lock);
    if (subscription->is_waiting)
        subscription_send_unsent(subscription);
    size_t sent = subscription->is_waiting || !size ? 0 : offer(subscription, messages, size);
    if (sent < size && !subscription->ended) {
        output_write(&subscription->unsent, messages + sent, size - sent);
        if (!atomic_exchange(&subscription->is_waiting, true))
            bell_ring(&subscription->hub->tender_bell);
    }
    g_mutex_unlock(&subscription->lock);
}

void subscription_deliver(struct subscription *subscription, const char *messages, size_t size)
{
    struct parcel parcel = {messages, .size = size};
    subscription_deliver_parcel(subscription, &parcel);
    output_free(&parcel.reworded);
}

/* What has been sent from a buffer that never empties counts too, as it is still held. */
bool subscription_is_congested(struct subscription *subscription)
{
    if (!subscription->is_waiting)
        return subscription->ending;
    g_mutex_lock(&subscription->lock);
    size_t held = output_held(&subscription->unsent);
    g_mutex_unlock(&subscription->lock);
    return held > UNSENT_MAX;
}
