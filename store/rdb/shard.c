#include "store/rdb/shard.h"

#include <glib.h>

#include "base/clock.h"
#include "store/rdb/batch.h"

#define STREAM_SLOTS (1 << 20)

/* Kept for the life of the shard, so that all shards count a stream's rows alike. */
struct stream {
    uint64_t key;
    uint64_t rows; /* In all shards. */
    struct open_chunk chunk;
};

struct lane {
    struct stream *stream;
    int32_t date;
    bool late, listed;
    struct batch batch;
};

#define TRANSITS_MAX 256

struct shard {
    struct rdb rdb;
    struct rdb_shard_state *state;
    struct rdb_chunk *chunks;
    uint32_t index, shard_count;
    struct sharding sharding;
    struct interner interner;

    const _Atomic uint64_t *release;
    uint64_t released;
    uint32_t *free_chunks, free_count;
    struct stream **owners; /* By chunk. */

    uint32_t resume_row; /* Where a stalled shard_add() had got to. */
    uint32_t waiting_count;
    uint16_t waiting[SCHEMA_TABLES_MAX]; /* The tables whose lanes may hold rows. */
    struct lane *lanes;                  /* By table. */
    struct stream *streams;              /* In order of first use. */
    uint32_t *stream_slots, stream_count;

    uint32_t picked; /* Rows since the last shard_meter(). */
    uint32_t transit_count;
    int64_t last_arrived;
    struct transit {
        struct meter *meter;
        int64_t sent;
    } transits[TRANSITS_MAX];
};

struct shard *shard_new(const struct rdb *rdb, uint32_t index, const struct sharding *sharding,
                        const _Atomic uint64_t *release, struct error *err)
{
    struct rdb_header *header = rdb_header(rdb);
    struct shard *shard = g_new(struct shard, 1);
    *shard = (struct shard){
        .rdb = *rdb,
        .state = &header->shards[index],
        .chunks = rdb_chunks(rdb, index),
        .index = index,
        .shard_count = header->shard_count,
        .sharding = *sharding,
        .release = release,
        .free_chunks = g_new0(uint32_t, header->chunks_per_shard),
        .owners = g_new0(struct stream *, header->chunks_per_shard),
        .lanes = g_new0(struct lane, SCHEMA_TABLES_MAX),
        .streams = g_new0(struct stream, STREAM_SLOTS / 2),
        .stream_slots = g_new0(uint32_t, STREAM_SLOTS),
    };
    if (interner_open(&shard->interner, rdb_dictionary(rdb, index), err))
        return shard;
    shard_free(shard);
    return NULL;
}

void shard_free(struct shard *shard)
{
    if (!shard)
        return;
    interner_close(&shard->interner);
    g_free(shard->free_chunks);
    g_free(shard->owners);
    g_free(shard->lanes);
    g_free(shard->streams);
    g_free(shard->stream_slots);
    g_free(shard);
}

void shard_reclaim(struct shard *shard)
{
    uint64_t release = shard->release ? *shard->release : 0;
    if (LIKELY(release <= shard->released))
        return;
    shard->released = MIN(release, shard->state->position);
    for (uint32_t c = 0, touched = shard->state->chunks_touched; c < touched; c++) {
        struct rdb_chunk *entry = &shard->chunks[c];
        if (!entry->first_position || entry->last_position >= shard->released)
            continue;
        entry->first_position = 0;
        if (shard->owners[c]->chunk.entry == entry)
            shard->owners[c]->chunk.entry = NULL;
        shard->free_chunks[shard->free_count++] = c;
        shard->state->chunks_used--;
    }
}

static bool open_chunk(struct shard *shard, struct lane *lane)
{
    shard_reclaim(shard);
    if (!shard->free_count &&
        shard->state->chunks_touched == rdb_header(&shard->rdb)->chunks_per_shard)
        return false;
    uint32_t c = shard->free_count ? shard->free_chunks[--shard->free_count]
                                   : shard->state->chunks_touched++;
    shard->state->chunks_used++;
    shard->owners[c] = lane->stream;

    const struct batch *batch = &lane->batch;
    struct rdb_chunk *entry = &shard->chunks[c];
    uint8_t *memory = rdb_chunk_memory(&shard->rdb, shard->index, c);
    memset(memory, 0, sizeof(struct chunk_head));
    entry->rows = 0;
    entry->last_position = batch->positions[batch->done];
    entry->time_min = INT64_MAX;
    entry->time_max = INT64_MIN;
    entry->times_fall = false;
    entry->first_ordinal = batch->ordinals[batch->done];
    entry->date = lane->date;
    entry->late = lane->late;
    __atomic_store_n(&entry->table, lane - shard->lanes, __ATOMIC_RELEASE);
    entry->column_count = batch->table->column_count;
    entry->first_position = batch->positions[batch->done]; /* OPENED */
    lane->stream->chunk = (struct open_chunk){entry, memory, batch->layout.items};
    return true;
}

/* Empties the lane into chunks. */
static enum rdb_stall drain(struct shard *shard, struct lane *lane)
{
    struct batch *batch = &lane->batch;
    while (batch->done < batch->count) {
        struct open_chunk *chunk = &lane->stream->chunk;
        size_t count = chunk->entry ? batch_fitting(batch, chunk) : 0;
        if (!count && !open_chunk(shard, lane))
            return STALL_POOL;
        if (count && !batch_store(batch, count, chunk, &shard->interner))
            return STALL_SYMBOLS;
        uint64_t rows = atomic_load_explicit(&shard->state->rows, memory_order_relaxed);
        atomic_store_explicit(&shard->state->rows, rows + count, memory_order_relaxed);
    }
    batch->done = batch->count = 0;
    return STALL_NONE;
}

/* Publishes as much as is whole, so that a stalled shard's chunks can be written down and freed. */
static bool settle(struct shard *shard, uint64_t position, enum rdb_stall stall)
{
    size_t kept = 0;
    for (size_t i = 0; i < shard->waiting_count; i++) {
        struct lane *lane = &shard->lanes[shard->waiting[i]];
        enum rdb_stall cause = drain(shard, lane);
        lane->listed = cause != STALL_NONE;
        if (!cause)
            continue;
        stall = cause;
        position = MIN(position, lane->batch.positions[lane->batch.done]);
        shard->waiting[kept++] = shard->waiting[i];
    }
    shard->waiting_count = kept;
    atomic_store_explicit(&shard->state->position, position, memory_order_release); /* APPLIED */
    if (shard->state->stall != stall)
        shard->state->stall = stall;
    return !stall;
}

static void end_transits(struct shard *shard)
{
    int64_t now = clock_now();
    for (const struct transit *each = shard->transits;
         each < shard->transits + shard->transit_count; each++) {
        histogram_add(&each->meter->lag, now - each->sent);
        counter_add(each->meter->batches, 1);
    }
    shard->transit_count = 0;
    atomic_store_explicit(&shard->state->delay_ns, now - shard->last_arrived, memory_order_relaxed);
}

void shard_meter(struct shard *shard, const struct row_block *block, int64_t sent, int64_t arrived)
{
    uint64_t rows = shard->picked;
    shard->picked = 0;
    if (!rows || arrived < rdb_header(&shard->rdb)->metered_since)
        return;
    if (shard->transit_count == TRANSITS_MAX)
        end_transits(shard);
    struct meter *meter = &shard->state->meters[block->table];
    counter_add(meter->rows, rows);
    counter_add(meter->bytes, rows * block->stride);
    /* A row with a string is a block to itself, but no batch. */
    struct transit *next = &shard->transits[shard->transit_count];
    if (!shard->transit_count || next[-1].meter != meter || next[-1].sent != sent)
        shard->transits[shard->transit_count++] = (struct transit){meter, sent};
    shard->last_arrived = arrived;
}

bool shard_publish(struct shard *shard, uint64_t position)
{
    bool published = settle(shard, position, STALL_NONE);
    if (shard->transit_count)
        end_transits(shard);
    return published;
}

static struct stream *find_stream(struct shard *shard, const struct row_block *block)
{
    uint64_t key = (uint64_t)(uint32_t)block->date << 32 | block->table << 1 | block->late;
    for (size_t at = interner_hash(key) >> 32;; at++) {
        uint32_t *slot = &shard->stream_slots[at % STREAM_SLOTS];
        if (!*slot && shard->stream_count == STREAM_SLOTS / 2)
            return NULL;
        if (!*slot) {
            shard->streams[shard->stream_count].key = key;
            *slot = ++shard->stream_count;
        }
        if (shard->streams[*slot - 1].key == key)
            return &shard->streams[*slot - 1];
    }
}

static bool has_shape(const struct batch *batch, const struct table_def *table,
                      const struct row_block *block)
{
    bool same = batch->table == table && batch->word_count == block->word_count;
    for (size_t w = 0; same && w < block->word_count; w++)
        same = batch->columns.words[w] == block->columns[w];
    return same;
}

/* Makes the lane ready to take rows of this block. */
static enum rdb_stall aim(struct shard *shard, struct lane *lane, const struct table_def *table,
                          const struct row_block *block)
{
    bool shaped = has_shape(&lane->batch, table, block);
    if (LIKELY(shaped && lane->date == block->date && lane->late == block->late))
        return STALL_NONE;
    enum rdb_stall stall = drain(shard, lane);
    struct stream *stream = stall ? NULL : find_stream(shard, block);
    if (!stream)
        return stall ? stall : STALL_SYMBOLS;
    lane->stream = stream;
    lane->date = block->date;
    lane->late = block->late;
    if (!shaped)
        batch_shape(&lane->batch, table, block, shard->shard_count > 1);
    return STALL_NONE;
}

ALWAYS_INLINE uint32_t owner_among(const struct sharding *sharding, uint32_t count,
                                   const uint8_t *row)
{
    uint64_t cell = load_u64(row + ROW_SYM_OFFSET);
    bool is_long = UNLIKELY(cell_is_long_symbol(cell));
    if (sharding->by_letter)
        return sharding->shard_of[is_long ? row[cell_offset(cell)] : cell & 0xff];
    uint64_t hash = interner_hash(is_long ? interner_long_key(row, cell) : cell);
    return (hash >> 24 & 0xffff) * count >> 16; /* Not the bits that pick its slot. */
}

ALWAYS_INLINE uint32_t owner_of(const struct shard *shard, const uint8_t *row)
{
    return owner_among(&shard->sharding, shard->shard_count, row);
}

size_t sharding_owner(const struct sharding *sharding, size_t shard_count, const char *symbol)
{
    size_t length = strlen(symbol), end = ROW_SYM_OFFSET + sizeof(uint64_t);
    g_autofree uint8_t *row = g_malloc0(end + length);
    store_u64(row + ROW_SYM_OFFSET, cell_of_symbol(symbol, length, row, &end));
    return owner_among(sharding, shard_count, row);
}

bool shard_choice_has(struct shard_choice choice, const char *symbol)
{
    return !choice.sharding ||
           sharding_owner(choice.sharding, choice.count, symbol) == choice.index;
}

bool shard_choice_has_row(struct shard_choice choice, const uint8_t *row)
{
    return !choice.sharding || owner_among(choice.sharding, choice.count, row) == choice.index;
}

/* Takes this shard's rows from block rows [from, to), for which the batch has room. */
static void pick(struct shard *shard, struct lane *lane, const struct row_block *block, size_t from,
                 size_t to, uint64_t frame_position)
{
    struct batch *batch = &lane->batch;
    size_t count = batch->count, stride = block->stride;
    uint64_t ordinal = lane->stream->rows;
    const uint8_t *row = block->rows + from * stride, *end = block->rows + to * stride;
    for (bool alone = shard->shard_count == 1; alone && row < end; row += stride, count++) {
        batch->rows[count] = row;
        batch->ordinals[count] = ordinal++;
        batch->positions[count] = frame_position;
    }
    for (; row < end; row += stride) {
        batch->rows[count] = row;
        batch->ordinals[count] = ordinal++;
        batch->positions[count] = frame_position;
        count += owner_of(shard, row) == shard->index; /* No branch to mispredict. */
    }
    shard->picked += count - batch->count;
    batch->count = count;
    lane->stream->rows = ordinal;
}

bool shard_add(struct shard *shard, const struct schema *schema, const struct row_block *block,
               uint64_t frame_position)
{
    struct lane *lane = &shard->lanes[block->table];
    if (!lane->listed)
        shard->waiting[shard->waiting_count++] = block->table;
    lane->listed = true;

    enum rdb_stall stall = aim(shard, lane, &schema->tables[block->table], block);
    while (!stall && shard->resume_row < block->count) {
        size_t from = shard->resume_row;
        size_t to = MIN(block->count, from + BATCH_ROWS - lane->batch.count);
        if (lane->batch.count > BATCH_ROWS - 16) {
            stall = drain(shard, lane);
        } else {
            pick(shard, lane, block, from, to, frame_position);
            shard->resume_row = to;
        }
    }
    if (stall)
        return settle(shard, frame_position, stall);
    shard->resume_row = 0;
    return true;
}
