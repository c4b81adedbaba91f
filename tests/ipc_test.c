#include "store/formats/ipc.h"
#include "tests/support/support.h"

static GByteArray *from_hex(const char *hex)
{
    GByteArray *bytes = g_byte_array_new();
    for (; hex[0] && hex[1]; hex += 2) {
        uint8_t byte = g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
        g_byte_array_append(bytes, &byte, 1);
    }
    return bytes;
}

/* Calls `check` with the fields of each row, and gives the number of rows. */
static size_t for_each_vector(const char *name, void (*check)(char **fields))
{
    g_auto(GStrv) lines = g_strsplit(read_file(reference_path(name)), "\n", 0);
    size_t count = 0;
    for (char **line = lines + 1; *line && **line; line++, count++) {
        g_auto(GStrv) fields = g_strsplit(*line, "\t", 0);
        check(fields);
    }
    return count;
}

static void check_compressed(char **fields)
{
    g_autoptr(GByteArray) packed = from_hex(fields[2]), plain = from_hex(fields[3]);
    size_t size;
    assert_ok(ipc_expanded_size(packed->data, packed->len, MIB, &size, err));
    assert_int_equal(size, plain->len);
    g_autofree uint8_t *out = g_malloc(size);
    assert_ok(ipc_expand(packed->data, packed->len, out, size - IPC_HEADER_SIZE, err));
    assert_memory_equal(out, plain->data + IPC_HEADER_SIZE, size - IPC_HEADER_SIZE);
    assert_int_equal(ipc_compress(plain->data, size, out, size), packed->len);
    assert_memory_equal(out, packed->data, packed->len);
}

static void real_compressed_messages_expand_and_compress_to_the_same_bytes(void **state)
{
    assert_int_equal(for_each_vector("kdb/ipc/compressed.tsv", check_compressed), 8);
}

struct trip {
    const GByteArray *message;
    GByteArray *again;
};

static void decode_and_encode(void *context)
{
    struct trip *trip = context;
    struct value *bytes =
        ipc_to_bytes(ipc_decode_message(trip->message->data, trip->message->len, MIB));
    g_byte_array_append(trip->again, bytes->bytes, bytes->count);
}

/* Gives the message encoded again, or NULL and an error. */
static GByteArray *round_trip(const GByteArray *message, struct query_error *error)
{
    struct trip trip = {message, g_byte_array_new()};
    size_t mark = pool_mark();
    if (!protect(decode_and_encode, &trip, error))
        g_clear_pointer(&trip.again, g_byte_array_unref);
    pool_drain(mark);
    return trip.again;
}

static void assert_becomes(const GByteArray *message, const GByteArray *expected)
{
    struct query_error error;
    g_autoptr(GByteArray) again = round_trip(message, &error);
    if (!again) {
        assert_int_equal(expected->data[IPC_HEADER_SIZE], 0x80);
        assert_string_equal(error.text, expected->data + IPC_HEADER_SIZE + 1);
        return;
    }
    assert_int_equal(again->len, expected->len);
    assert_memory_equal(again->data + 2, expected->data + 2, expected->len - 2);
}

static void check_plain(char **fields)
{
    g_autoptr(GByteArray) message = from_hex(fields[2]);
    assert_becomes(message, message);
}

static void check_expanded(char **fields)
{
    g_autoptr(GByteArray) packed = from_hex(fields[2]), plain = from_hex(fields[3]);
    assert_becomes(packed, plain);
}

static void real_messages_decode_and_encode_to_the_same_bytes(void **state)
{
    assert_int_equal(for_each_vector("kdb/ipc/vectors.tsv", check_plain), 131);
    for_each_vector("kdb/ipc/compressed.tsv", check_expanded);
}

static void big_endian_messages_mean_the_same(void **state)
{
    g_autoptr(GByteArray) big = from_hex("0000000000000028000000000003"
                                         "fb0102"
                                         "0600000000020000000100000002"
                                         "f73ff8000000000000");
    g_autoptr(GByteArray) little = from_hex("0100000028000000000003000000"
                                            "fb0201"
                                            "0600020000000100000002000000"
                                            "f7000000000000f83f");
    assert_becomes(big, little);
}

static void check_damaged(char **fields)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(fields[2]));
    for (int turn = 0; turn < 100; turn++) {
        g_autoptr(GByteArray) message = from_hex(fields[2]);
        bool cut = turn % 4 == 0;
        int place = g_rand_int_range(random, IPC_HEADER_SIZE, message->len);
        if (cut)
            store_u32(g_byte_array_set_size(message, place)->data + 4, place);
        else
            message->data[place] = g_rand_int(random);
        struct query_error error;
        g_autoptr(GByteArray) again = round_trip(message, &error);
        if (again)
            assert_becomes(again, again);
        assert_false(cut && again);
    }
}

static void damaged_messages_give_an_error_or_a_sound_value(void **state)
{
    for_each_vector("kdb/ipc/vectors.tsv", check_damaged);
    for_each_vector("kdb/ipc/compressed.tsv", check_damaged);
}

static void assert_refused(const char *hex, const char *cause)
{
    g_autoptr(GByteArray) message = from_hex(hex);
    store_u32(message->data + 4, message->len);
    struct query_error error;
    assert_null(round_trip(message, &error));
    assert_contains(error.text, cause);
}

static void lying_lengths_deep_nesting_and_bombs_are_refused(void **state)
{
    assert_refused("01000000000000000700ffffff7f00", "needs more than the 1 bytes");
    assert_refused("01000000000000000000ffffffff", "negative count");
    assert_refused("0100000000000000ff0100", "1 bytes follow");
    assert_refused("0100010000000000ffffff7f0000", "cannot expand");
    g_autoptr(GString) deep = g_string_new("0100000000000000");
    g_autoptr(GString) bomb = g_string_new("010001000000000000002000");
    for (int i = 0; i < 50000; i++) {
        g_string_append(deep, "000001000000");
        g_string_append(bomb, "ff");
    }
    assert_refused(deep->str, "nest at most 200");
    assert_refused(bomb->str, "the most is 1048576");
}

static void long_symbol_vectors_survive(void **state)
{
    size_t mark = pool_mark();
    struct value *symbols = vector_new(TYPE_SYMBOL, 30000);
    for (int i = 0; i < symbols->count; i++)
        symbols->symbols[i] = symbol_of(text_of("%.*d", i % 12, i * 7 % 6000));
    struct value *bytes = ipc_to_bytes(symbols);
    assert_true(value_match(ipc_decode_message(bytes->bytes, bytes->count, 0), symbols));
    pool_drain(mark);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(real_compressed_messages_expand_and_compress_to_the_same_bytes),
        scratch_test(real_messages_decode_and_encode_to_the_same_bytes),
        scratch_test(big_endian_messages_mean_the_same),
        scratch_test(damaged_messages_give_an_error_or_a_sound_value),
        scratch_test(lying_lengths_deep_nesting_and_bombs_are_refused),
        scratch_test(long_symbol_vectors_survive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
