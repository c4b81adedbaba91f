/* tests/fuzz/packing.c - the journal's packed pieces. Whatever is packed must come back the same,
 * and a damaged piece must be read within its bounds.
 *
 * An input is a `struct recipe`, then bytes that are repeated to make the rows. */
#include "tests/fuzz/fuzz.h"
#include "tp/journal/lane.h"
#include "tp/journal/piece.h"

struct recipe {
    uint8_t table, stride, rows_in_a_record, avoids_pext;
    uint64_t columns;
    struct {
        uint16_t at;
        uint8_t bits, cuts;
    } damage[4];
} __attribute__((packed));

static alignas(CACHE_LINE) uint8_t ring_bytes[FRAME_MAX];
static uint8_t packed[2 * PIECE_SIZE], unpacked[PIECE_SIZE + PIECE_SLACK];

/* One frame, which goes on past the second piece. */
static void fill_ring(const struct recipe *recipe, const uint8_t *bytes, size_t size)
{
    size_t at = sizeof(struct frame), used = 0;
    for (size_t r = 0; at < 2 * PIECE_SIZE; r++) {
        struct rows_record *rows = (struct rows_record *)(ring_bytes + at);
        size_t head = sizeof *rows + sizeof recipe->columns, stride = recipe->stride + r % 2;
        size_t body = align_up(stride * recipe->rows_in_a_record, 8);
        *rows = (struct rows_record){.stride = stride, .count = recipe->rows_in_a_record};
        rows->record = (struct record){
            .size = head + body, .kind = RECORD_ROWS, .subject = recipe->table, .detail = 1};
        rows->columns[0] = recipe->columns;
        for (size_t i = 0; i < body; i++, used = used + 1 < size ? used + 1 : 0)
            ring_bytes[at + head + i] = bytes[used];
        at += head + body;
    }
    *(struct frame *)ring_bytes = (struct frame){.size = at, .kind = FRAME_DATA};
}

static void run_packing(const uint8_t *data, size_t size)
{
    struct recipe recipe;
    if (size <= sizeof recipe)
        return;
    memcpy(&recipe, data, sizeof recipe);
    lane_avoids_pext = recipe.avoids_pext & 1;
    fill_ring(&recipe, data + sizeof recipe, size - sizeof recipe);
    struct ring ring = {.bytes = ring_bytes, .size = sizeof ring_bytes};
    size = piece_pack(&ring, fuzz_plant->schema, PIECE_SIZE, &(uint64_t){0}, packed, sizeof packed);
    if (!size)
        return;
    require(piece_unpack(packed, size, unpacked));
    require(memcmp(unpacked, ring_bytes + PIECE_SIZE, PIECE_SIZE) == 0);

    for (size_t d = 0; d < COUNT_OF(recipe.damage); d++) {
        packed[recipe.damage[d].at % size] ^= recipe.damage[d].bits;
        size -= MIN(recipe.damage[d].cuts, size - 1);
    }
    g_autofree uint8_t *damaged = memcpy(g_malloc0(size + PIECE_SLACK), packed, size);
    (void)!piece_unpack(damaged, size, unpacked);
}

static void sow_packing(void)
{
    static const double prices[] = {101.25, 101.26, 0.0001, -3, 1e15, 99.5};
    for (uint8_t table = 0; table < 3; table++) {
        struct recipe recipe = {table, 47,         40 * (table + 1),
                                table, UINT64_MAX, {{50 * table, 1, 0}}};
        g_autoptr(GByteArray) input = g_byte_array_new();
        g_byte_array_append(input, (const uint8_t *)&recipe, sizeof recipe);
        g_byte_array_append(input, (const uint8_t *)prices, sizeof prices >> table);
        seed_add(input->data, input->len);
    }
}

const struct fuzz_target fuzz_packing = {"packing", run_packing, sow_packing};
