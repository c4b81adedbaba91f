#include "tp/subscribe/interests.h"

#include "store/symbols.h"

/* Most rows miss when few symbols are wanted, and in a sparse table a miss is one probe. */
#define BITS_MIN 8

static struct interest *find(const struct interests *interests, uint64_t key, const char *text,
                             size_t length)
{
    for (size_t at = interests_home(interests, key), mask = ((size_t)1 << interests->bits) - 1;;
         at++) {
        struct interest *interest = &interests->slots[at & mask];
        if (!interest->is_used ||
            (interest->key == key && (!interest->text || (!strncmp(interest->text, text, length) &&
                                                          !interest->text[length]))))
            return interest;
    }
}

struct interest *interests_find(const struct interests *interests, const char *text, size_t length)
{
    return find(interests, symbol_key(text, length), text, length);
}

static size_t slot_count(const struct interests *interests)
{
    return interests->slots ? (size_t)1 << interests->bits : 0;
}

/* Leaves the slots a quarter full at most, counting `more`. */
static void rebuild(struct interests *interests, size_t more)
{
    struct interests old = *interests;
    interests->bits = MAX(g_bit_storage(old.wanted + more) + 2, BITS_MIN);
    interests->slots = g_new0(struct interest, (size_t)1 << interests->bits);
    interests->used = old.wanted;
    for (size_t at = 0; at < slot_count(&old); at++) {
        const struct interest *interest = &old.slots[at];
        if (interest->count)
            *find(interests, interest->key, interest->text,
                  interest->text ? strlen(interest->text) : 0) = *interest;
        else
            g_free(interest->text);
    }
    g_free(old.slots);
}

/* `many` has room for the next power of two. */
static void add_tap(struct interest *interest, struct tap *tap)
{
    if (interest->count == 1) {
        interest->many = g_memdup2((struct tap *[]){interest->one, tap}, 2 * sizeof(struct tap *));
    } else if (interest->count) {
        if (!(interest->count & (interest->count - 1)))
            interest->many = g_renew(struct tap *, interest->many, 2 * (size_t)interest->count);
        interest->many[interest->count] = tap;
    } else {
        interest->one = tap;
    }
    interest->count++;
}

static void remove_tap(struct interest *interest, const struct tap *tap)
{
    if (!--interest->count)
        return;
    struct tap **many = interest->many;
    for (uint32_t i = 0; i < interest->count; i++)
        many[i] = many[i] == tap ? many[interest->count] : many[i];
    if (interest->count == 1) {
        interest->one = many[0];
        g_free(many);
    }
}

void interests_add(struct interests *interests, GBytes *symbols, struct tap *tap)
{
    size_t more = 0;
    FOR_EACH_SYMBOL (symbol, symbols)
        more++;
    if (2 * (interests->used + more) > slot_count(interests))
        rebuild(interests, more);
    FOR_EACH_SYMBOL (symbol, symbols) {
        size_t length = strlen(symbol);
        uint64_t key = symbol_key(symbol, length);
        struct interest *interest = find(interests, key, symbol, length);
        if (!interest->is_used) {
            *interest = (struct interest){key, length > sizeof key ? g_strdup(symbol) : NULL,
                                          .is_used = true};
            interests->used++;
        }
        interests->wanted += !interest->count;
        add_tap(interest, tap);
    }
}

void interests_remove(struct interests *interests, GBytes *symbols, const struct tap *tap)
{
    FOR_EACH_SYMBOL (symbol, symbols) {
        struct interest *interest = interests_find(interests, symbol, strlen(symbol));
        remove_tap(interest, tap);
        interests->wanted -= !interest->count;
    }
    if (!interests->wanted)
        interests_clear(interests);
}

void interests_clear(struct interests *interests)
{
    for (size_t at = 0; at < slot_count(interests); at++) {
        g_free(interests->slots[at].text);
        if (interests->slots[at].count > 1)
            g_free(interests->slots[at].many);
    }
    g_free(interests->slots);
    *interests = (struct interests){0};
}
