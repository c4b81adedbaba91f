/* store/query/operators.c - `?` and `!`, whose arguments decide which of many things they mean. */
#include <inttypes.h>
#include <stdatomic.h>

#include "store/formats/ipc.h"
#include "store/query/builtins.h"
#include "store/query/casts.h"
#include "store/query/index.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"
#include "store/query/run.h"

/* SplitMix64. Each call of `?` draws its seed from the session's own sequence. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static int64_t random_below(uint64_t *state, uint64_t bound)
{
    return (unsigned __int128)next_random(state) * bound >> 64;
}

static struct value *deal(uint64_t *state, int64_t count, int64_t bound)
{
    if (count > bound)
        raise_error("length", "cannot deal %" PRId64 " different items from %" PRId64, count,
                    bound);
    if (count < bound / 4) { /* Draw with repeats until enough differ. */
        struct value *dealt = vector_new(TYPE_LONG, 0);
        while (dealt->count < count) {
            struct value *more = vector_new(TYPE_LONG, count - dealt->count);
            for (int64_t i = 0; i < more->count; i++)
                more->longs[i] = random_below(state, bound);
            dealt = call1("distinct", join(dealt, more));
        }
        return dealt;
    }
    struct value *deck = range(0, bound);
    for (int64_t i = 0; i < count; i++) {
        int64_t other = i + random_below(state, bound - i), card = deck->longs[other];
        deck->longs[other] = deck->longs[i];
        deck->longs[i] = card;
    }
    return value_slice(deck, 0, count);
}

static struct value *roll_longs(uint64_t *state, int64_t n, int64_t bound)
{
    if (n < 0)
        return deal(state, -n, bound);
    struct value *longs = vector_new(TYPE_LONG, n);
    for (int64_t i = 0; i < n; i++)
        longs->longs[i] = random_below(state, bound);
    return longs;
}

/* n?`3 gives symbols of three letters from a to p. */
static struct value *roll_symbols(uint64_t *state, int64_t n, const char *length)
{
    if (length[0] < '1' || length[0] > '8' || length[1])
        raise_error("domain", "random symbols have `1 to `8 letters");
    int letters = length[0] - '0';
    struct value *codes = roll_longs(state, n, INT64_C(1) << 4 * letters);
    struct value *symbols = vector_new(TYPE_SYMBOL, codes->count);
    for (int64_t i = 0; i < codes->count; i++) {
        char text[8];
        for (int at = 0; at < letters; at++)
            text[at] = (char)('a' + (codes->longs[i] >> 4 * at & 15));
        symbols->symbols[i] = symbol_from(text, letters);
    }
    return symbols;
}

static struct value *roll(int64_t n, struct value *x)
{
    uint64_t seed = atomic_fetch_add(&evaluation.run->session->seed, 1), state = next_random(&seed);
    if (has_items(x))
        return gather(x, roll_longs(&state, n, x->count));
    if (!is_atom(x))
        raise_error("type", "cannot choose at random from a %s", value_kind(x));
    enum type type = item_type(x), storage = type_info[type].storage;
    if (type == TYPE_SYMBOL)
        return roll_symbols(&state, n, symbol_text(x->symbols[0]));
    if (type == TYPE_CHAR)
        return roll(n, string_from("abcdefghijklmnopqrstuvwxyz"));
    if (storage == TYPE_FLOAT || storage == TYPE_REAL) {
        struct value *floats = vector_new(TYPE_FLOAT, n < 0 ? -n : n);
        for (int64_t i = 0; i < floats->count; i++)
            floats->floats[i] = (double)(next_random(&state) >> 11) * 0x1p-53 * float_at(x, 0);
        return cast_to(type, floats);
    }
    int64_t bound = type == TYPE_GUID ? 0 : integer_at(x, 0);
    if (bound < 0)
        raise_error("domain", "random numbers need a bound that is not negative");
    if (bound && type != TYPE_BOOLEAN)
        return cast_to(type, roll_longs(&state, n, bound));
    struct value *any = vector_new(type, n < 0 ? -n : n); /* A bound of zero means any value. */
    for (size_t i = 0; i < any->count * type_width(type); i++)
        any->bytes[i] = next_random(&state) & (type == TYPE_BOOLEAN ? 1 : UINT8_MAX);
    return any;
}

static struct value *call_query(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)self;
    if (count > 3)
        return functional_select(arguments, count);
    struct value *x = loaded(arguments[0]), *y = loaded(arguments[1]);
    if (count == 3 && x->type == VALUE_TABLE)
        return functional_select(
            (struct value *[]){index_at(x, y), list_new(0), list_new(0), arguments[2]}, 4);
    if (count == 3)
        return choose(x, y, loaded(arguments[2]));
    if (x->type == VALUE_DICT)
        return index_at(x->keys, find_any(x->values, y));
    if (has_items(x))
        return find_any(x, y);
    if (x->type == -TYPE_SYMBOL)
        raise_error("nyi", "enumerations are not supported: use plain symbols");
    if (is_atom(x) && is_whole(x) && integer_at(x, 0) == NULL_LONG)
        return roll(has_items(y) ? -y->count : -as_count(y, "the count to permute"), y);
    return roll(as_count(x, "the left of ?"), y);
}

/* By the negated number that calls them, as in -8!x. */
static const char *const internal_functions[] = {
    [3] = ".Q.s1", [5] = "parse", [6] = "eval",   [8] = "-8!",   [9] = "-9!",
    [15] = "md5",  [22] = "-22!", [24] = "reval", [27] = "-27!", [105] = "-105!"};

bool is_internal_function(int64_t code)
{
    return code < 0 && code > -(int64_t)COUNT_OF(internal_functions) && internal_functions[-code];
}

static struct value *internal_function(int64_t code, struct value *x)
{
    if (code == NULL_LONG)
        raise_error("nyi", "0N! is not supported: %s", unsupported_reason("show"));
    if (!is_internal_function(code))
        raise_error("nyi", "%" PRId64 "! is not supported", code);
    return call1(internal_functions[-code], x);
}

static struct value *serialize(struct value *x)
{
    return ipc_to_bytes(x);
}

static struct value *deserialize(struct value *x)
{
    if (x->type != TYPE_BYTE)
        raise_error("type", "-9! needs bytes, not a %s", value_kind(x));
    return ipc_decode_message(x->bytes, x->count, IPC_MESSAGE_MAX);
}

static struct value *call_bang(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)self;
    if (count == 4)
        return functional_update(arguments);
    if (count == 3)
        return projection_new(builtin_named("!"),
                              (struct value *[]){arguments[0], arguments[1], arguments[2], &elided},
                              4);
    struct value *x = loaded(arguments[0]), *y = loaded(arguments[1]);
    if (!is_atom(x) || !is_whole(x))
        return dict_new(x, y);
    if (integer_at(x, 0) < 0)
        return internal_function(integer_at(x, 0), y);
    if (y->type == -TYPE_SYMBOL)
        return call2("xkey", take(integer_at(x, 0), call1("cols", y)), y);
    if (y->type != VALUE_TABLE && !is_keyed_table(y))
        raise_error("type", "n! keys a table, not a %s; enlist both sides for a dictionary of one",
                    value_kind(y));
    return table_key(table_unkey(y), integer_at(x, 0));
}

static struct value *key(struct value *x)
{
    if (x->type == VALUE_DICT)
        return x->keys;
    if (is_vector(x))
        return atom_symbol(symbol_of(type_info[x->type].name));
    if (is_atom(x) && is_whole(x))
        return call1("til", x);
    if (x->type != -TYPE_SYMBOL)
        raise_error("type", "key does not apply to a %s", value_kind(x));
    struct value *named = global_find(x->symbols[0], SYMBOL_NULL);
    return !named ? list_new(0) : named->type == VALUE_DICT ? named->keys : x;
}

BUILTINS(operator_builtins) = {
    {"?", .call = call_query, .rank = 2, .rank_max = 6, .flags = TAKES_STORED},
    {"!", .call = call_bang, .rank = 2, .rank_max = 4, .flags = TAKES_STORED},
    {"-8!", .unary = serialize},
    {"-9!", .unary = deserialize},
    {"-22!", .rank = 1, .source = "{count -8!x}"},
    {"key", .unary = key},
    {0},
};
