/* perf/packing_bench.c - how small and how fast the journal's packing is, beside LZ4 and zstd on
 * the same bytes.
 *
 * Usage: ./dev bench packing [DIR...]
 *
 * It takes the first 128 MB of each plant's journal, or of a generated one. Times are the thread's
 * own, and the median of five. */
#include <glib.h>
#include <lz4.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "tp/journal/cursor.h"
#include "tp/journal/piece.h"

#define SAMPLE_MAX (128 * MIB)
#define ROOM (2 * PIECE_SIZE)
#define TURNS 5

enum method { LANES, LZ4, ZSTD, METHODS };

struct sample {
    struct plant *plant;
    struct ring ring;
    uint64_t end, rows;
};

static void must(bool ok, const char *what)
{
    if (ok)
        return;
    fprintf(stderr, "%s\n", what);
    exit(1);
}

static struct sample read_sample(const char *directory)
{
    struct error err;
    struct sample sample = {plant_read(directory, &err),
                            {.bytes = g_malloc0(2 * SAMPLE_MAX), .size = 2 * SAMPLE_MAX},
                            JOURNAL_START,
                            0};
    must(sample.plant, err.text);
    struct cursor *cursor = cursor_new(sample.plant, NULL, true, JOURNAL_START);
    for (struct frames frames;
         sample.end < SAMPLE_MAX && cursor_read(cursor, &frames, &err) == CURSOR_FRAMES &&
         frames.from == sample.end;
         sample.end = frames.to) {
        memcpy(sample.ring.bytes + frames.from, frames.bytes, frames.to - frames.from);
        FOR_EACH_FRAME (position, &frames)
            FOR_EACH_RECORD (record, frames_at(&frames, position))
                sample.rows += record->kind == RECORD_ROWS ? record_block(record).count : 0;
    }
    cursor_free(cursor);
    must(sample.rows && sample.end >= 2 * PIECE_SIZE, "the journal is too short");
    return sample;
}

static size_t pack(enum method method, const struct sample *sample, uint64_t position,
                   uint64_t *frame, char *to)
{
    const char *piece = (const char *)sample->ring.bytes + position;
    return method == LANES ? piece_pack(&sample->ring, sample->plant->schema, position, frame,
                                        (uint8_t *)to, ROOM)
           : method == LZ4 ? (size_t)LZ4_compress_default(piece, to, PIECE_SIZE, ROOM)
                           : ZSTD_compress(to, ROOM, piece, PIECE_SIZE, 1);
}

static bool unpack(enum method method, const char *from, size_t size, char *piece)
{
    return method == LANES ? piece_unpack((const uint8_t *)from, size, (uint8_t *)piece)
           : method == LZ4 ? LZ4_decompress_safe(from, piece, size, PIECE_SIZE) == PIECE_SIZE
                           : ZSTD_decompress(piece, PIECE_SIZE, from, size) == PIECE_SIZE;
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static double median(int64_t *times)
{
    qsort(times, TURNS, sizeof *times, by_value);
    size_t middle = TURNS / 2;
    return times[middle];
}

static void measure(enum method method, const struct sample *sample)
{
    static const char *const names[] = {"tickd", "LZ4", "zstd -1"};
    static char packed[ROOM + PIECE_SLACK], piece[PIECE_SIZE + PIECE_SLACK];
    int64_t packing[TURNS] = {0}, unpacking[TURNS] = {0};
    uint64_t end = align_down(sample->end, PIECE_SIZE), bytes = 0;
    for (size_t turn = 0; turn < TURNS; turn++)
        for (uint64_t at = PIECE_SIZE, frame = JOURNAL_START; at < end; at += PIECE_SIZE) {
            int64_t began = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
            size_t size = pack(method, sample, at, &frame, packed);
            int64_t middle = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
            bool ok = unpack(method, packed, size, piece);
            unpacking[turn] += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - middle;
            packing[turn] += middle - began;
            must(ok && memcmp(piece, sample->ring.bytes + at, PIECE_SIZE) == 0, "a piece changed");
            bytes += turn ? 0 : size;
        }
    double plain = end - PIECE_SIZE;
    printf("  %-8s %5.1f bytes a row; packs %5.0f MB/s, unpacks %5.0f MB/s\n", names[method],
           bytes / plain * sample->end / sample->rows, plain * 1e3 / median(packing),
           plain * 1e3 / median(unpacking));
}

static void compare(const char *title, const char *directory)
{
    struct sample sample = read_sample(directory);
    printf("%s: %.1f bytes a row\n", title, (double)sample.end / sample.rows);
    for (enum method method = 0; method < METHODS; method++)
        measure(method, &sample);
    g_free(sample.ring.bytes);
    plant_free(sample.plant);
}

static void run(const char *command)
{
    int status;
    must(g_spawn_command_line_sync(command, NULL, NULL, &status, NULL) && !status, command);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        compare(argv[i], argv[i]);
    if (argc > 1)
        return 0;
    run("build/tickctl gen --pcap build/packing.pcap --bbo 100000 --trades 0 --symbols 8000 "
        "--seconds 10");
    run("build/tickctl load --db build/packing build/packing.pcap");
    compare("Generated quotes", "build/packing");
    struct error err;
    must(fs_remove("build/packing", &err) && fs_remove("build/packing.pcap", &err), err.text);
    return 0;
}
