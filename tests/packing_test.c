/* The journal's packed stripes: that they lose no bit, and what damage and power cuts cost. */
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/fake_fs.h"
#include "tests/support/plant.h"
#include "tp/journal/builder.h"
#include "tp/journal/cursor.h"
#include "tp/journal/journal.h"
#include "tp/journal/lane.h"
#include "tp/journal/stripe.h"

#define SCHEMA                                                                                 \
    "a:([]time:`timespan$();sym:`$();ex:`char$();price:`float$();size:`int$();id:`guid$();c:`" \
    "char$())\n"                                                                               \
    "b:([]time:`timespan$();sym:`$();note:())"
#define STRIDE 13

static uint64_t random_bits(GRand *random)
{
    return (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
}

static uint64_t bits_of(double value)
{
    return load_u64(&value);
}

/* Gives the packed size. */
static size_t assert_lane_comes_back(const uint64_t *values, size_t count, struct lane lane)
{
    uint8_t rows[LANE_ROWS_MAX * STRIDE], back[sizeof rows], packed[LANE_ROOM];
    uint32_t offsets[LANE_ROWS_MAX];
    memset(rows, 0xa5, sizeof rows);
    memset(packed, 0xff, sizeof packed);
    for (size_t i = 0; i < count; i++)
        memcpy(rows + (offsets[i] = i * STRIDE), &values[i], lane.width);
    const uint8_t *end = NULL;
    for (int way = 0; way < 4; way++) {
        lane_avoids_pext = way & 1;
        end = lane_pack(packed, lane, rows, offsets, count);
        lane_avoids_pext = way & 2;
        const uint8_t *from = packed;
        memset(back, 0xa5, sizeof back);
        assert_int_equal(lane_unpack(&from, end - 1, back, offsets, count), 0);
        assert_int_equal(lane_unpack(&from, end, back, offsets, count), lane.width);
        assert_ptr_equal(from, end);
        assert_memory_equal(back, rows, sizeof rows);
    }
    lane_avoids_pext = false;
    return end - packed;
}

static void every_lane_comes_back_bit_for_bit(void **state)
{
    const double odd[] = {NAN,    -NAN,      INFINITY,          -0.0, 0x1p-1074, 1e300,
                          0x1p52, 0.1 + 0.2, __builtin_nans("")};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint64_t values[LANE_ROWS_MAX];
    for (int round = 0; round < 3000; round++) {
        size_t count = g_rand_int_range(random, 1, LANE_ROWS_MAX + 1);
        uint64_t base = random_bits(random), mask = round % 4 ? UINT64_MAX : random_bits(random);
        mask = mask >> g_rand_int_range(random, 0, 64) << g_rand_int_range(random, 0, 9);
        bool is_float = round % 3 == 0;
        double scale = pow(10, round % 11);
        for (size_t i = 0; i < count; i++)
            values[i] = is_float ? bits_of((int32_t)g_rand_int(random) / scale)
                                 : base + (random_bits(random) & mask);
        if (is_float && round % 2)
            values[g_rand_int_range(random, 0, count)] = load_u64(&odd[round / 6 % COUNT_OF(odd)]);
        assert_lane_comes_back(
            values, count, (struct lane){is_float || round % 2 ? 8 : 1 + round / 2 % 8, is_float});
    }
    for (size_t i = 0; i < LANE_ROWS_MAX; i++)
        values[i] = bits_of((22810 + i) / 100.0);
    assert_int_equal(assert_lane_comes_back(values, LANE_ROWS_MAX, (struct lane){8, true}),
                     LANE_HEAD_SIZE + LANE_ROWS_MAX);
}

struct rig {
    struct plant *plant;
    struct journal *journal;
    GRand *random;
    GByteArray *sent; /* Every frame, by its position less JOURNAL_START. */
};

static struct rig new_rig(uint32_t seed)
{
    struct rig rig = {.random = g_rand_new_with_seed(seed), .sent = g_byte_array_new()};
    struct ring_options options = {RING_SIZE_MIN, HUGEPAGES_OFF, .node = NODE_ANY};
    struct schema *schema;
    assert_ok((schema = schema_parse(SCHEMA, "test", err)) &&
              (rig.plant = plant_new("db", "UTC", 0, schema, err)) && plant_save(rig.plant, err) &&
              (rig.journal = journal_open(rig.plant, &options, 0, err)));
    return rig;
}

static void end_rig(struct rig *rig)
{
    journal_close(rig->journal);
    ring_remove(rig->plant);
    plant_free(rig->plant);
    g_rand_free(rig->random);
    g_byte_array_unref(rig->sent);
}

static void add_rows(struct rig *rig, struct builder *builder, size_t table, size_t count)
{
    const struct table_def *def = &rig->plant->schema->tables[table];
    struct row_shape shape = {.table = table};
    for (size_t c = 0; c < def->column_count; c++)
        row_shape_add(&shape, def, c);
    builder_open_block(builder, &shape, 9000, false);
    for (size_t i = 0; i < count; i++, builder->end += shape.stride, builder->block->count++) {
        uint32_t draw = g_rand_int(rig->random);
        memset(builder->end, 0, shape.stride);
        store_u64(builder->end, rig->sent->len + i);
        builder->end[ROW_SYM_OFFSET] = 'A' + draw % 26;
        if (table == 0)
            store_u64(builder->end + 17, bits_of(draw % 100000 / 100.0));
    }
    builder_close_block(builder);
}

/* Frames of both tables and of other records, with `noise` bytes that cannot be packed. */
static void append(struct rig *rig, size_t bytes, size_t records, size_t noise)
{
    static struct builder builder;
    for (size_t end = rig->sent->len + bytes; rig->sent->len < end;) {
        builder_reset(&builder);
        for (size_t r = 0; r < records; r++)
            add_rows(rig, &builder, r % 2, g_rand_int_range(rig->random, 1, 300));
        uint8_t *other = builder_record(&builder, 200, 0, 0, 8 + noise);
        for (size_t at = 8; at < 8 + noise; at += 4)
            store_u32(other + at, g_rand_int(rig->random));
        builder_finish(&builder, rig->plant->schema->version, 0);
        struct frame *frame = (struct frame *)builder.bytes;
        frame->stamp = (JOURNAL_START + rig->sent->len) ^ rig->plant->id;
        assert_true(ring_append(journal_ring(rig->journal), frame));
        g_byte_array_append(rig->sent, builder.bytes, frame->size);
    }
}

static bool flush(struct rig *rig, struct error *err)
{
    while (ring_backlog(journal_ring(rig->journal)))
        if (!journal_flush(rig->journal, err))
            return false;
    return true;
}

/* Whatever the files give must be what was sent. Gives the bytes missing from `from` to `to`. */
static size_t count_missing(const struct rig *rig, uint64_t from, uint64_t to)
{
    struct cursor *cursor = cursor_new(rig->plant, NULL, true, from);
    struct frames frames;
    struct error err;
    size_t found = 0;
    for (enum cursor_result result; (result = cursor_read(cursor, &frames, &err)) != CURSOR_END;) {
        assert_int_not_equal(result, CURSOR_FAILED);
        if (result != CURSOR_FRAMES || frames.from >= to)
            continue;
        size_t size = MIN(frames.to, to) - frames.from;
        assert_int_equal(memcmp(frames.bytes, rig->sent->data + frames.from - JOURNAL_START, size),
                         0);
        found += size;
    }
    cursor_free(cursor);
    return to - from - found;
}

static uint64_t end_of(const struct rig *rig)
{
    return JOURNAL_START + rig->sent->len;
}

static size_t bytes_on_disk(const struct rig *rig)
{
    g_autofree char *path = segment_path(rig->plant, JOURNAL_START);
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    return info.st_blocks * S_BLKSIZE;
}

static void only_a_backlog_is_packed_and_a_cursor_starts_anywhere_in_it(void **state)
{
    struct rig rig = new_rig(2);
    for (int i = 0; i < 5; i++) {
        append(&rig, MIB / 2, 3, 16);
        assert_ok(flush(&rig, err));
    }
    size_t plain = rig.sent->len;
    assert_true(bytes_on_disk(&rig) >= plain);
    append(&rig, 3 * MIB, 3, 16);
    uint64_t middle = end_of(&rig);
    append(&rig, 3 * MIB, 250, 16); /* Frames longer than a stripe. */
    assert_ok(flush(&rig, err));
    assert_true(bytes_on_disk(&rig) - plain < (rig.sent->len - plain) / 2);
    append(&rig, 3 * MIB, 0, 50000);
    append(&rig, 2 * MIB, 1, 0);
    assert_ok(journal_stop(rig.journal, err));
    assert_int_equal(count_missing(&rig, JOURNAL_START, end_of(&rig)), 0);
    assert_int_equal(count_missing(&rig, middle, end_of(&rig)), 0);
    assert_int_equal(segment_clean_end(rig.plant, JOURNAL_START), end_of(&rig) + FRAME_UNIT);
    run_ok("tickctl backup --db db copy && cmp db/journal/* copy/journal/* && "
           "test $(du -sk copy/journal | cut -f1) -le $(du -sk db/journal | awk '{print $1+99}')");
    end_rig(&rig);
}

static void flip_byte(int fd, off_t offset)
{
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 1 << offset % 8;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

static void a_flipped_byte_costs_two_pieces_at_most_and_a_cut_what_follows(void **state)
{
    struct rig rig = new_rig(3);
    append(&rig, 2 * MIB + 99999, 2, 16);
    assert_ok(journal_stop(rig.journal, err));
    g_autofree char *path = segment_path(rig.plant, JOURNAL_START);
    int fd = open(path, O_RDWR);
    struct stripe_head head;
    assert_int_equal(pread(fd, &head, sizeof head, STRIPE_SIZE), sizeof head);
    size_t costly = 0, frame_most = 16 * KIB;
    for (size_t at = 0; at < head.ends[1]; at += at < sizeof head + 48 ? 1 : 61) {
        flip_byte(fd, STRIPE_SIZE + at);
        size_t missing = count_missing(&rig, JOURNAL_START, end_of(&rig));
        assert_true(missing <=
                    (at < offsetof(struct stripe_head, ends) ? 0 : 2 * (PIECE_SIZE + frame_most)));
        costly += missing > 0;
        flip_byte(fd, STRIPE_SIZE + at);
    }
    assert_true(costly > 100);
    flip_byte(fd, offsetof(struct segment_header, ring_token));
    assert_int_equal(count_missing(&rig, JOURNAL_START, end_of(&rig)), 0);
    assert_int_equal(ftruncate(fd, STRIPE_SIZE + head.ends[7] + 9), 0);
    assert_in_range(count_missing(&rig, JOURNAL_START, STRIPE_SIZE + 8 * PIECE_SIZE), 0,
                    frame_most);
    close(fd);
    end_rig(&rig);
}

/* The call that fails may leave a stripe in part, which the next try packs again or writes plain.
 */
static bool survives(enum fault fault, uint64_t call)
{
    run_ok("mkdir -p db/run");
    fake_fs_start("db", call);
    struct rig rig = new_rig(call);
    fake_fs_plan(fault, call);
    struct error failure;
    bool ok = true;
    for (int i = 0; i < 2 && (ok || fault != FAULT_POWER); i++) {
        append(&rig, 2 * MIB + MIB / 4, 3, 16);
        ok = journal_flush(rig.journal, &failure);
    }
    bool has_struck = fake_fs_has_struck();
    if (fault != FAULT_POWER) {
        fake_fs_plan(FAULT_NONE, 0);
        assert_ok(flush(&rig, err));
    }
    uint64_t durable = journal_ring(rig.journal)->header->durable;
    journal_close(g_steal_pointer(&rig.journal));
    fake_fs_plan(FAULT_NONE, 0);
    ring_remove(rig.plant);
    fake_fs_reboot();
    assert_int_equal(count_missing(&rig, JOURNAL_START, durable), 0);
    fake_fs_stop();
    end_rig(&rig);
    run_ok("rm -r db");
    return has_struck;
}

static void what_was_durable_outlives_a_failure_at_any_call(void **state)
{
    for (enum fault fault = FAULT_ONCE; fault <= FAULT_POWER; fault++) {
        uint64_t call = 0;
        while (survives(fault, call))
            call++;
        assert_true(call >= 6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_lane_comes_back_bit_for_bit),
        scratch_test(only_a_backlog_is_packed_and_a_cursor_starts_anywhere_in_it),
        scratch_test(a_flipped_byte_costs_two_pieces_at_most_and_a_cut_what_follows),
        scratch_test(what_was_durable_outlives_a_failure_at_any_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
