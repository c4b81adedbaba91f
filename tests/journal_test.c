/* The ring, the files and the cursor, through crashes and damage. */
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/packets.h"
#include "tests/support/plant.h"
#include "tp/journal/builder.h"
#include "tp/journal/cursor.h"
#include "tp/journal/journal.h"
#include "tp/shard_task.h"

struct rig {
    struct plant *plant;
    struct journal *journal;
    struct ring *ring;
};

static void open_journal(struct rig *rig)
{
    struct ring_options options = {RING_SIZE_MIN, HUGEPAGES_OFF, .node = NODE_ANY};
    assert_ok(rig->journal = journal_open(rig->plant, &options, 0, err));
    rig->ring = journal_ring(rig->journal);
}

static struct rig new_rig(void)
{
    struct rig rig;
    assert_ok((rig.plant = plant_new("db", "UTC", 0, schema_builtin(), err)) &&
              plant_save(rig.plant, err));
    open_journal(&rig);
    return rig;
}

static void end_rig(struct rig *rig)
{
    journal_close(rig->journal);
    plant_free(rig->plant);
}

/* A frame is known by its time. Gives the position after it, or 0. */
static uint64_t append(struct ring *ring, int64_t mark, size_t size)
{
    g_autofree struct builder *builder = aligned_alloc(CACHE_LINE, sizeof *builder);
    builder_reset(builder);
    uint8_t *record = builder_record(builder, 200, 0, 0, size);
    memset(record + sizeof(struct record), mark, size - sizeof(struct record));
    builder_finish(builder, 1, mark);
    return ring_append(ring, (struct frame *)builder->bytes);
}

static void flush(struct rig *rig)
{
    while (ring_backlog(rig->ring))
        assert_ok(journal_flush(rig->journal, err));
}

/* The marks from the start, with "lost" for a loss. */
static char *read_marks(const struct plant *plant, const struct ring *ring, bool abandoned)
{
    struct cursor *cursor = cursor_new(plant, ring, abandoned, JOURNAL_START);
    g_autoptr(GString) marks = g_string_new(NULL);
    struct frames frames;
    struct error err;
    for (enum cursor_result result; (result = cursor_read(cursor, &frames, &err)) != CURSOR_END;) {
        assert_int_not_equal(result, CURSOR_FAILED);
        if (result == CURSOR_LOST) {
            g_string_append(marks, " lost");
            continue;
        }
        FOR_EACH_FRAME (position, &frames)
            if (frames_at(&frames, position)->kind == FRAME_DATA)
                g_string_append_printf(marks, " %d", (int)frames_at(&frames, position)->time);
    }
    cursor_free(cursor);
    return text_of("%s", marks->str + (marks->len > 0));
}

static void the_checksum_is_crc32c(void **state)
{
    assert_int_equal(crc32c(crc32c(0, "1234", 4), "56789", 5), 0xe3069283);
}

static void recovery_skips_an_unfinished_reservation_and_keeps_what_follows(void **state)
{
    struct rig rig = new_rig();
    append(rig.ring, 1, 100);
    rig.ring->header->reserved += FRAME_MAX + 640;
    append(rig.ring, 2, 100);
    rig.ring->header->reserved += 64;
    assert_string_equal(read_marks(rig.plant, rig.ring, false), "1");
    assert_string_equal(read_marks(rig.plant, rig.ring, true), "1 2");
    journal_close(rig.journal);
    open_journal(&rig);
    append(rig.ring, 3, 100);
    assert_ok(journal_stop(rig.journal, err));
    assert_string_equal(read_marks(rig.plant, NULL, true), "1 2 3");
    end_rig(&rig);
}

static void the_ring_never_overwrites_what_is_not_on_disk(void **state)
{
    struct rig rig = new_rig();
    char *expected = "";
    for (int mark = 1, refusals = 0; refusals < 3; mark++) {
        if (!append(rig.ring, mark, 300000 + mark)) {
            assert_true(ring_backlog(rig.ring) > RING_SIZE_MIN - 400000);
            refusals++;
            flush(&rig);
            continue;
        }
        expected = text_of("%s %d", expected, mark);
    }
    assert_string_equal(read_marks(rig.plant, rig.ring, false), expected + 1); /* Lapped twice. */
    end_rig(&rig);
}

static void publishers_wait_for_shards_that_lag_but_not_for_ones_that_are_stuck(void **state)
{
    struct rig rig = new_rig();
    struct shard_pace pace = {0};
    uint64_t end = 0;
    for (int mark = 0; mark < 50; mark++, flush(&rig))
        end = append(rig.ring, mark, 100000);
    const struct {
        uint64_t position;
        int seconds;
        bool waits;
    } steps[] = {{4096, 100, true},
                 {4096, 102, true},
                 {4096, 104, false},
                 {8192, 105, true},
                 {end, 106, false}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        shard_pace_note(&pace, rig.ring, steps[i].position, steps[i].seconds * NS_PER_SECOND);
        assert_int_equal(ring_is_crowded(rig.ring), steps[i].waits);
    }
    end_rig(&rig);
}

static void a_frame_that_passes_its_checksum_but_makes_no_sense_is_lost_alone(void **state)
{
    static const struct {
        struct record record;
        int32_t date;
        uint16_t count, stride;
        uint64_t columns, time, sym;
    } wrong[] = {
        {{RECORD_ROWS, 1, 0, 40}, 9000, 1, 16, 3, 0, 'A'}, /* But this one is right. */
        {{RECORD_ROWS, 1, 0, 0}, 9000, 1, 16, 3, 0, 'A'},
        {{RECORD_ROWS, 1, 0, 4000}, 9000, 1, 16, 3, 0, 'A'},
        {{RECORD_ROWS, 1, 7, 40}, 9000, 1, 16, 3, 0, 'A'},
        {{RECORD_ROWS, 1, 0, 40}, 9000, 2, 16, 3, 0, 'A'},
        {{RECORD_ROWS, 1, 0, 40}, 9000, 1, 16, 7, 0, 'A'},
        {{RECORD_ROWS, 1, 0, 40}, 9000, 1, 16, 3, 0, 0x1000000900},
        {{RECORD_COUNTS, 0, FEEDS_MAX, 40}, 9000, 0, 0, 0, 0, 0},
        {{RECORD_SPAN, 1, 0, 40}, 1, 0, 0, 0, 0, 0},
    };
    struct rig rig = new_rig();
    g_autofree struct builder *builder = aligned_alloc(CACHE_LINE, sizeof *builder);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        builder_reset(builder);
        memcpy(builder_record(builder, RECORD_ROWS, 0, 0, sizeof *wrong), &wrong[i], sizeof *wrong);
        builder_finish(builder, rig.plant->schema->version, 0);
        ring_append(rig.ring, (struct frame *)builder->bytes);
        append(rig.ring, i + 1, 100);
    }
    assert_ok(journal_stop(rig.journal, err));
    assert_string_equal(read_marks(rig.plant, NULL, true),
                        "0 1 lost 2 lost 3 lost 4 lost 5 lost 6 lost 7 lost 8 lost 9");
    end_rig(&rig);
}

static void no_position_is_used_twice_after_a_power_cut(void **state)
{
    struct rig rig = new_rig();
    append(rig.ring, 1, 100);
    flush(&rig);
    uint64_t seen = append(rig.ring, 2, 100);
    journal_close(rig.journal);
    ring_remove(rig.plant);
    open_journal(&rig);
    assert_true(append(rig.ring, 3, 100) > seen + RING_SIZE_MAX);
    assert_string_equal(read_marks(rig.plant, rig.ring, false), "1 lost 3");
    end_rig(&rig);
}

static void a_copy_of_the_directory_does_not_take_its_ring(void **state)
{
    struct rig rig = new_rig(), copy;
    append(rig.ring, 1, 100);
    run_ok("cp -a db copy");
    assert_ok(copy.plant = plant_read("copy", err));
    open_journal(&copy);
    assert_string_equal(read_marks(copy.plant, copy.ring, false), "lost");
    assert_ok(journal_stop(copy.journal, err));
    end_rig(&copy);
    journal_close(rig.journal);
    open_journal(&rig);
    assert_string_equal(read_marks(rig.plant, rig.ring, false), "1");
    end_rig(&rig);
}

static void flip_byte(const char *path, off_t offset)
{
    int fd = open(path, O_RDWR);
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

static void a_flipped_byte_anywhere_costs_only_its_frame(void **state)
{
    struct rig rig = new_rig();
    for (int mark = 1; mark <= 3; mark++)
        append(rig.ring, mark, 80);
    assert_ok(journal_stop(rig.journal, err));
    g_autofree char *path = segment_path(rig.plant, JOURNAL_START);
    static const char *const outcomes[] = {"lost 2 3", "1 lost 3", "1 2 lost", "1 2 3 lost"};
    for (off_t offset = 0; offset < DISK_BLOCK + 3 * 128 + 64;
         offset = offset == 63 ? DISK_BLOCK : offset + 1) {
        flip_byte(path, offset);
        assert_string_equal(read_marks(rig.plant, NULL, true),
                            offset < DISK_BLOCK ? "1 2 3" : outcomes[(offset - DISK_BLOCK) / 128]);
        flip_byte(path, offset);
    }
    end_rig(&rig);
}

static void a_missing_file_is_a_loss_and_not_an_end(void **state)
{
    struct rig rig = new_rig();
    for (int mark = 1; mark <= 3; mark++) {
        append(rig.ring, mark, 100);
        assert_ok(journal_stop(rig.journal, err));
        journal_close(rig.journal);
        open_journal(&rig);
    }
    run_ok("rm $(ls db/journal/* | sed -n 2p)");
    assert_string_equal(read_marks(rig.plant, rig.ring, false), "1 lost 3");
    run_ok("rm $(ls db/journal/* | sed -n 1p)");
    assert_string_equal(read_marks(rig.plant, rig.ring, false), "lost 3");
    end_rig(&rig);
}

/* Loads quotes 1 to 30, ten to a frame, and leaves them only in the journal. */
static const char *journal_thirty_quotes(void)
{
    struct test_plant plant = plant_start("--mode basic");
    for (uint64_t part = 0; part < 3; part++) {
        struct pcap_writer pcap = pcap_begin(text_of("part%d", (int)part), (struct pcap_style){0});
        pcap_add(&pcap, numbered_quotes(1, 1 + part * 10, 10, TEN_O_CLOCK));
        pcap_end(&pcap);
    }
    run_ok("tickctl load --db db part0 part1 part2");
    plant_stop(plant);
    assert_contains(run_ok("tickctl journal check --db db"), "with 30 rows");
    return g_strchomp(run_ok("ls db/journal/*"));
}

/* In the first file, a frame's position is also its offset. */
static long frame_of_quotes(int nth)
{
    return strtol(
        run_ok("tickctl journal dump --db db | grep -B1 table=bbo | grep data | sed -n %dp", nth),
        NULL, 10);
}

/* It need not be the next with rows, since one of counts alone can come between. */
static long frame_after(long position)
{
    return strtol(run_ok("tickctl journal dump --db db | awk '$1 + 0 > %ld'", position), NULL, 10);
}

static void a_plant_starts_on_a_damaged_journal_and_names_what_it_lost(void **state)
{
    const char *file = journal_thirty_quotes();
    long second = frame_of_quotes(2), next = frame_after(second);
    flip_byte(file, second + 200);
    run_ok("cp %s damaged", file);
    struct test_plant plant = plant_start("--mode basic");
    assert_contains(read_file(plant.log),
                    text_of("journal positions %ld to %ld are lost", second, next));
    assert_string_equal(query_rows("exec (count i;first seq;last seq) from bbo"), "20\n1\n30");
    assert_string_equal(query_rows("select fromSeq, toSeq, reason from gaps"), "11,20,damaged");
    struct outcome check = run("tickctl journal check --db db");
    assert_int_equal(check.status, 1);
    assert_contains(check.err, text_of("is damaged at byte %ld", second));

    assert_contains(run_ok("tickctl load --db db part1"), "10 stored");
    assert_string_equal(query_rows("(til 30)~-1+exec seq from bbo"), "1");
    assert_string_equal(query_rows("count gaps"), "0");
    plant_stop(plant);
    run_ok("cmp %s damaged", file);
}

static void a_plant_starts_on_a_journal_cut_in_mid_frame(void **state)
{
    const char *file = journal_thirty_quotes();
    long third = frame_of_quotes(3);
    run_ok("truncate -s %ld %s", third + 200, file);
    assert_contains(run("tickctl query --db db 'count bbo'").err,
                    text_of("journal positions from %ld on are lost", third));
    struct test_plant plant = plant_start("--mode basic");
    assert_contains(read_file(plant.log), text_of("is cut short at byte %ld", third));
    assert_string_equal(query_rows("count bbo"), "20");
    assert_contains(run_ok("tickctl load --db db part1 part2"), "10 stored");
    assert_string_equal(query_rows("count bbo"), "30");
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_is_crc32c),
        scratch_test(recovery_skips_an_unfinished_reservation_and_keeps_what_follows),
        scratch_test(the_ring_never_overwrites_what_is_not_on_disk),
        scratch_test(publishers_wait_for_shards_that_lag_but_not_for_ones_that_are_stuck),
        scratch_test(a_frame_that_passes_its_checksum_but_makes_no_sense_is_lost_alone),
        scratch_test(no_position_is_used_twice_after_a_power_cut),
        scratch_test(a_copy_of_the_directory_does_not_take_its_ring),
        scratch_test(a_flipped_byte_anywhere_costs_only_its_frame),
        scratch_test(a_missing_file_is_a_loss_and_not_an_end),
        scratch_test(a_plant_starts_on_a_damaged_journal_and_names_what_it_lost),
        scratch_test(a_plant_starts_on_a_journal_cut_in_mid_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
