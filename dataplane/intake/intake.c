#include "dataplane/intake/source.h"
#include "tp/publish/feed_revisions.h"

/* A frame has records for each source, so with many it has to be longer to be worth them. */
#define ROOM_FOR_A_SOURCE (2 * KIB)
#define ROOM_MAX (512 * KIB)

static void bind_decoders(struct intake *intake)
{
    const struct schema *schema = *intake->schema;
    intake->schema_version = schema->version;
    for (struct decoder *decoder = intake->decoders; decoder < intake->decoders + PROTOCOL_COUNT;
         decoder++) {
        decoder->schema = schema;
        decoder->protocol->bind(decoder);
    }
}

static void reserve(struct region *region, size_t size)
{
    struct error err;
    if (!region_create_private(region, size, &err))
        g_error("%s", err.text); /* As when any other allocation fails. */
}

static void free_source(void *pointer)
{
    struct source *source = pointer;
    region_close(&source->memory);
}

struct intake *intake_new(const struct schema *_Atomic const *schema,
                          const struct calendar *calendar, struct ledger *ledger, struct ring *ring)
{
    struct intake *intake = g_aligned_alloc0(1, sizeof *intake, CACHE_LINE);
    intake->schema = schema;
    intake->calendar = calendar;
    intake->ledger = ledger;
    intake->ring = ring;
    intake->sources = g_ptr_array_new_with_free_func(free_source);
    intake->room = BUILDER_FULL;
    hold_open(&intake->hold);
    reserve(&intake->source_memory, SOURCES_MAX * sizeof(struct source));
    builder_reset(&intake->builder);
    for (size_t p = 0; p < PROTOCOL_COUNT; p++)
        intake->decoders[p] = (struct decoder){
            .protocol = protocols[p],
            .calendar = calendar,
            .builder = &intake->builder,
            .is_derived = intake->is_derived,
            .state = g_malloc0(protocols[p]->state_size),
            .day.date = NULL_INT,
        };
    bind_decoders(intake);
    return intake;
}

void intake_set_revisions(struct intake *intake, struct feed_revisions *revisions)
{
    intake->revisions = revisions;
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    for (size_t p = 0; p < PROTOCOL_COUNT; p++)
        g_free(intake->decoders[p].state);
    g_ptr_array_unref(intake->sources);
    hold_close(&intake->hold);
    region_close(&intake->source_memory);
    g_aligned_free(intake);
}

/* With lines that are not known. */
static struct arbiter_setup plain_setup(struct source *source)
{
    return (struct arbiter_setup){
        .hold = &source->intake->hold,
        .hold_ns = source->report ? LOAD_HOLD_NS : (struct feed_options){FEED_DEFAULTS}.hold_ns,
        .is_load = source->report != NULL,
        .figures = &source->own_figures,
        .ledger = source->ledger,
        .judge = source_judge_offer,
        .context = source,
    };
}

void source_set_lines(struct source *source, const struct feed_options *options,
                      struct feed_figures *figures, struct recovery_channel *recovery)
{
    struct arbiter_setup setup = plain_setup(source);
    setup.hold_ns = options->hold_ns;
    setup.figures = figures;
    setup.recovery = recovery;
    arbiter_init(&source->arbiter, &setup);
    source_change_lines(source, options);
}

void source_change_lines(struct source *source, const struct feed_options *options)
{
    struct arbiter_setup *setup = &source->arbiter.setup;
    unsigned grouped = 0;
    for (size_t l = 0; l < options->line_count; l++)
        grouped |= (options->lines[l].group.port != 0) << l;
    source->arbiter.grouped_lines = grouped;
    setup->line_count = grouped + 1 == 1U << options->line_count ? options->line_count : 0;
    source->counted_line = options->line_count > 1 || setup->recovery ? LINE_SEVERAL : 0;
    setup->figures->started = clock_now();
}

void source_restart(struct source *source)
{
    struct arbiter_setup setup = plain_setup(source);
    arbiter_init(&source->arbiter, &setup);
    source->sequence = source->unnumbered = (struct sequence){0};
    source->date = source->judged_date = NULL_INT;
    if (source->report && source->decoder.protocol->begin_load)
        source->decoder.protocol->begin_load(&source->decoder);
}

void source_set_date(struct source *source, int32_t date)
{
    source->decoder.given_date = date;
}

void source_set_plant(struct source *source, const struct plant *plant)
{
    for (size_t t = 0; t < plant->schema->table_count; t++)
        source->intake->is_derived[t] = plant->derived[t].query != NULL;
}

const struct decoder *source_decoder(const struct source *source)
{
    return &source->decoder;
}

void source_select(struct source *source, const struct selection *selection, bool keeps_raw)
{
    __atomic_store_n(&source->decoder.selection, selection, __ATOMIC_RELEASE);
    source->keeps_raw = keeps_raw;
}

void intake_restore(struct intake *intake, const struct kept *kept)
{
    for (size_t s = 0; s < intake->sources->len; s++) {
        struct source *source = intake->sources->pdata[s];
        if (source->decoder.protocol->restore)
            source->decoder.protocol->restore(&source->decoder, kept);
    }
}

static void open_decoder(struct source *source)
{
    struct decoder *decoder = &source->decoder;
    if (decoder->protocol->memory_size)
        reserve(&source->memory, decoder->protocol->memory_size);
    decoder->memory = source->memory.base;
    decoder->counts = source->counts;
    decoder->given_date = NULL_INT;
    decoder->feed = source->feed;
    decoder->is_load = source->report != NULL;
}

/* A feed's load is its first source, and may be running by the time that its lines are added. */
static void meet_first_source(struct source *source)
{
    const GPtrArray *sources = source->intake->sources;
    for (size_t s = 0; s < sources->len && !source->decoder.feed_memory; s++) {
        struct source *first = sources->pdata[s];
        if (first->feed != source->feed || first->decoder.protocol != source->decoder.protocol)
            continue;
        source->decoder.feed_memory = first->memory.base;
        if (first->report && !source->report && source->decoder.protocol->lacks)
            first->live_memory = source->memory.base;
    }
}

struct source *intake_source(struct intake *intake, uint16_t feed, const struct protocol *protocol,
                             struct tally *report)
{
    assert(intake->sources->len < SOURCES_MAX);
    struct source *source = (struct source *)intake->source_memory.base + intake->sources->len;
    for (size_t p = 0; p < PROTOCOL_COUNT; p++)
        if (protocols[p] == protocol)
            source->decoder = intake->decoders[p];
    source->ledger = &intake->ledger->feeds[feed];
    source->report = report;
    source->feed = feed;
    source->intake = intake;
    source->counted_line = report ? LINE_LOAD : 0;
    source->seq_mask = UINT64_MAX;
    source->time_max = NULL_LONG;
    open_decoder(source);
    meet_first_source(source);
    source_restart(source);
    g_ptr_array_add(intake->sources, source);
    return source;
}

void intake_list_source(struct intake *intake, struct source *source)
{
    if (!intake->listed_count && (*intake->schema)->version != intake->schema_version)
        bind_decoders(intake);
    intake->listed[intake->listed_count++] = source;
    intake->room = MIN(intake->room + ROOM_FOR_A_SOURCE, ROOM_MAX);
    source->listed = true;
    if (source->load_records != intake->load_records)
        source->verdict.last = 0;
    source->load_records = intake->load_records;
    source->decoder.schema = intake->decoders[0].schema;
}

bool intake_commit(struct intake *intake)
{
    struct builder *builder = &intake->builder;
    if (intake->listed_count) {
        intake_finish_frame(intake);
        while (intake->listed_count)
            intake->listed[--intake->listed_count]->listed = false;
    }
    while (builder->bytes + intake->appended < builder->frame) {
        struct frame *frame = (struct frame *)(builder->bytes + intake->appended);
        if (!intake->is_numbered && !feed_revisions_number(intake->revisions, frame))
            return false;
        ledger_note_tables(intake->ledger, frame);
        uint64_t position = ring_append(intake->ring, frame);
        if ((intake->is_numbered = !position))
            return false;
        intake->position = position;
        intake->appended += frame->size;
    }
    intake->appended = intake->fetched = 0;
    intake->room = BUILDER_FULL;
    builder_reset(builder);
    return true;
}

uint64_t intake_position(const struct intake *intake)
{
    return intake->position;
}
