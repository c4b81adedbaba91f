/* Parts, the manifest and pins as files: their formats, and what damage to them does. */
#include "base/checksum.h"
#include "base/fs.h"
#include "store/disk/joined.h"
#include "store/disk/part_format.h"
#include "store/disk/pins.h"
#include "store/walk.h"
#include "tests/support/support.h"

#define SCHEMA "t:([]time:`timespan$();sym:`$();tags:0#enlist `$();id:`guid$();later:`short$())"
#define ROWS 4
#define DATE 9000

static bool sample_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    static const int64_t times[ROWS] = {30, 10, 20, 40};
    static const struct list_cell tags[ROWS] = {
        {0, 2, TYPE_SYMBOL}, {8, 0, TYPE_SYMBOL}, {4, 1, TYPE_SYMBOL}, {0, 1, TYPE_SYMBOL}};
    static const char ids[ROWS][16] = {"first", "second", "third", "fourth"};
    static symbol_id symbols[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        symbols[i] = symbol_of((const char *[]){"b", "a/x", "b", ""}[i]);
    *out = (struct column[]){{.form = FORM_PLAIN, .data = times},
                             {.form = FORM_CODES32, .data = symbols},
                             {.form = FORM_LISTS, .data = tags, .items = (uint8_t *)symbols},
                             {.form = FORM_PLAIN, .data = ids},
                             {.form = FORM_ABSENT}}[index];
    return true;
}

static struct schema *sample_schema(void)
{
    static struct schema *schema;
    if (!schema)
        assert_ok(schema = schema_parse(SCHEMA, "test", err));
    return schema;
}

static void write_sample(const char *path)
{
    struct slice slice = {&(struct slice_ops){.column = sample_column}, .rows = ROWS};
    struct partition rows = {ROWS, 1, &(struct slice *){&slice}, .in_order = true};
    assert_ok(
        part_write(path, sample_schema()->tables, &rows, (struct part_label){DATE, 1, 2}, err));
}

/* NULL if it cannot be read. */
static const char *describe(struct part *part)
{
    struct slice *slice = part_rows(part)->slices[0];
    struct column columns[5];
    struct error err;
    int64_t places[ROWS];
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (!slice->ops->column(slice, i, &columns[i], &err))
            return NULL;
    if (!slice->ops->places(slice, 0, NULL, ROWS, places, &err))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t row = 0; row < ROWS; row++) {
        const struct list_cell *tags = (const struct list_cell *)columns[2].data + row;
        g_string_append_printf(text, "%d %d `%s %.16s", (int)places[row],
                               (int)((const int64_t *)columns[0].data)[row],
                               symbol_text(column_symbol_at(&columns[1], row)),
                               (const char *)columns[3].data + 16 * row);
        for (size_t i = 0; tags->type == TYPE_SYMBOL && i < tags->count; i++) {
            uint32_t code = load_u32(columns[2].items + tags->offset + 4 * i);
            g_string_append_printf(text, " `%s", symbol_text(column_symbol(&columns[2], code)));
        }
        g_string_append_c(text, ';');
    }
    assert_int_equal(columns[4].form, FORM_ABSENT);
    return text_of("%s", text->str);
}

#define SAMPLE "3 40 ` fourth `b;1 10 `a/x second;0 30 `b first `b `a/x;2 20 `b third `a/x;"

static void a_part_is_sorted_by_symbol_and_keeps_each_place(void **state)
{
    write_sample("p");
    struct part *part;
    assert_ok(part = part_open("p", err));
    assert_ok(part_verify(part, err) && part_matches(part, sample_schema()->tables, err));
    assert_string_equal(describe(part), SAMPLE);
    const struct slice *slice = part_rows(part)->slices[0];
    assert_true(slice->time_min == 10 && slice->time_max == 40 && !slice->times_rise_by_symbol);
    assert_int_equal(part_label(part).date, DATE);
    part_close(part);
}

static void joined_parts_are_the_part_that_their_rows_would_have_made(void **state)
{
    write_sample("p");
    struct part *part;
    assert_ok(part = part_open("p", err));
    struct partition *thrice = partition_join(
        (struct partition *[]){part_rows(part), part_rows(part), part_rows(part)}, 3);
    struct part_label label = part_label(part);
    assert_ok(part_write("sorted", sample_schema()->tables, thrice, label, err) &&
              part_join("joined", sample_schema()->tables, (struct part *[]){part, part, part}, 3,
                        label, err));
    run_ok("cmp sorted joined");
    thrice->release(thrice);
    part_close(part);
}

/* If these change, the files of earlier releases need a migration. */
static void the_formats_are_those_of_the_first_release(void **state)
{
    write_sample("p");
    assert_contains(run_ok("sha1sum p"), "d60244d5f547ab9cb5f65a11b8249aebb1da455e");
    write_file(
        MANIFEST_NAME,
        "tickd manifest 1 c5e5046f\n"
        "{\"generation\":7,\"position\":8192,\"historyVersion\":2,\"nextSerial\":6,"
        "\"rolledTo\":9001,\"parts\":[{\"serial\":5,\"from\":-1,\"to\":-1,\"bytes\":99,\"rows\":4,"
        "\"table\":1,\"date\":9000,\"late\":true,\"loaded\":true}],\"closed\":[{\"date\":"
        "8999,\"unverifiedFrom\":4096,\"awaitsCommand\":true}],\"loads\":{\"ab\":\"x.csv\"}}"
        "\n[]\n");
    g_autoptr(held_manifest) manifest = NULL;
    assert_ok(manifest = manifest_read(".", err));
    assert_true(manifest->position == 8192 && manifest_part(manifest, 0)->from == UINT64_MAX);
    assert_int_equal(manifest_closed(manifest, 8999)->unverified_from, 4096);
    g_autofree char *text = manifest_text(manifest);
    assert_string_equal(text, read_file(MANIFEST_NAME));
}

static void a_flipped_byte_is_found_or_harmless_and_never_crashes_a_reader(void **state)
{
    write_sample("p");
    size_t size, found = 0;
    g_autofree char *bytes = fs_read("p", MIB, &size, &(struct error){0});
    for (size_t at = 0; at < size; at++) {
        bytes[at] ^= 0x41;
        assert_true(
            g_file_set_contents_full("q", bytes, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
        bytes[at] ^= 0x41;
        struct error err;
        struct part *part = part_open("q", &err);
        const char *rows = part ? describe(part) : NULL;
        if (part && part_verify(part, &err))
            assert_string_equal(rows, SAMPLE);
        else
            found += g_str_has_prefix(err.text, "q is");
        part_close(part);
    }
    assert_true(found > size / 2);
    run_ok("truncate -s -1 p");
    struct error err;
    assert_null(part_open("p", &err));
    assert_contains(err.text, "cut short");
}

static void a_header_that_passes_its_checksum_is_not_believed(void **state)
{
    write_sample("p");
    size_t size, head = part_head_size(5), refused = 0;
    g_autofree char *bytes = fs_read("p", MIB, &size, &(struct error){0});
    for (size_t at = PART_CHECKED_FROM + 2; at < head; at += 4) {
        bytes[at] ^= 0x41;
        ((struct part_header *)bytes)->crc =
            crc32c(0, bytes + PART_CHECKED_FROM, head - PART_CHECKED_FROM);
        assert_true(
            g_file_set_contents_full("q", bytes, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
        bytes[at] ^= 0x41;
        struct error err;
        struct part *part = part_open("q", &err);
        if (part && part_matches(part, sample_schema()->tables, &err) && part_verify(part, &err))
            assert_string_equal(describe(part) ?: SAMPLE, SAMPLE);
        refused += !part;
        part_close(part);
    }
    assert_true(refused > 4 * 15); /* Both halves of each section's offset and size. */
}

static void commit(size_t generations)
{
    assert_ok(fs_make_directory("parts", err));
    while (generations--) {
        g_autoptr(held_manifest) old = NULL;
        assert_ok(old = manifest_read(".", err));
        g_autoptr(held_manifest) next = manifest_next(old);
        assert_ok(manifest_write(next, ".", err));
    }
}

static void a_lost_manifest_is_read_from_a_copy_and_losing_all_is_never_a_new_plant(void **state)
{
    commit(2);
    run_ok("sed -i s/position/posiiton/ manifest");
    commit(1);
    run_ok("rm manifest");
    commit(1);
    assert_contains(read_file("manifest"), "\"generation\":4,");
    run_ok("rm -r manifest parts");
    commit(1);
    assert_contains(read_file("manifest"), "\"generation\":5,");
    run_ok("rm manifest parts/catalog && truncate -s 20 .stored");
    struct error err;
    assert_null(manifest_read(".", &err));
    run_ok("rm .stored && touch parts/2026.07.13-000000.part");
    assert_null(manifest_read(".", &err));
    assert_contains(err.text, "restore a backup");
}

static void the_writer_sees_the_oldest_pin_until_its_holder_is_gone(void **state)
{
    struct pins writer, query, backup;
    assert_ok(pins_open(&writer, ".", err) && pins_open(&query, ".", err) &&
              pins_open(&backup, ".", err));
    commit(2);
    g_autoptr(held_manifest) manifest = NULL;
    assert_ok(manifest = pins_keep_files(&backup, ".", err));
    assert_ok(pins_take(&query, 7, err) && pins_take(&query, 4, err));
    assert_int_equal(pins_oldest_rows(&writer, 9), 4);
    assert_int_equal(pins_oldest_files(&writer, 9), 2);
    pins_drop(&query, 4);
    pins_close(&backup);
    assert_int_equal(pins_oldest_files(&writer, 9), 7);
    pins_close(&query);
    assert_int_equal(pins_oldest_files(&writer, 9), 9);
    pins_close(&writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_part_is_sorted_by_symbol_and_keeps_each_place),
        scratch_test(joined_parts_are_the_part_that_their_rows_would_have_made),
        scratch_test(the_formats_are_those_of_the_first_release),
        scratch_test(a_flipped_byte_is_found_or_harmless_and_never_crashes_a_reader),
        scratch_test(a_header_that_passes_its_checksum_is_not_believed),
        scratch_test(a_lost_manifest_is_read_from_a_copy_and_losing_all_is_never_a_new_plant),
        scratch_test(the_writer_sees_the_oldest_pin_until_its_holder_is_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
