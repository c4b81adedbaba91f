#include "store/formats/ipc_frame.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(real_compressed_messages_expand_and_compress_to_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
