/* store/disk/part.c - serves a mapped part as a slice. */
#include "store/disk/part.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "store/disk/arrangement.h"
#include "store/disk/lazy_blocks.h"
#include "store/disk/part_format.h"

#define VERIFY_PIECE (8 * MIB)

/* Kept small and apart from the header, as a one-symbol query visits every column of every part. */
struct column_state {
    struct column column;
    _Atomic bool has_names, is_checked;
};

struct part {
    struct slice slice;
    struct slice *only_slice;
    struct partition partition;
    char *path;
    uint8_t *bytes;
    size_t size, column_count;
    const struct part_header *header;
    const struct part_column *entries;
    const uint32_t *places;
    struct column_state *columns;
    struct symbol_run *runs;     /* Made with the names of `sym`. */
    struct lazy_blocks compared; /* With their checksums: each column, and then the places. */
    pthread_mutex_t lock;
};

static bool damaged(const struct part *part, const char *what, struct error *err)
{
    error_format(err, EBADMSG, "%s is damaged (%s); run tickctl verify --repair", part->path, what);
    return false;
}

static bool is_intact(const struct part *part, const struct part_section *section)
{
    return crc32c(0, part->bytes + section->offset, section->size) == section->crc;
}

static bool read_runs(struct part *part, const struct domain *domain, struct error *err)
{
    const struct part_section *section = &part->header->run_ends;
    if (section->size != domain->count * sizeof(uint32_t) || !is_intact(part, section))
        return damaged(part, "its index", err);
    const uint32_t *ends = (const void *)(part->bytes + section->offset);
    bool rise = domain->count && ends[domain->count - 1] == part->slice.rows;
    for (uint32_t code = 0; rise && code < domain->count; code++)
        rise = ends[code] > (code ? ends[code - 1] : 0);
    if (!rise)
        return damaged(part, "its index", err);
    part->runs = g_new(struct symbol_run, domain->count);
    for (uint32_t code = 0, first = 0; code < domain->count; first = ends[code++])
        part->runs[code] = (struct symbol_run){domain->ids[code], first, ends[code] - first};
    return true;
}

static bool append_names(struct domain *domain, const char *text, size_t total)
{
    struct symbol_name names[256];
    symbol_id ids[COUNT_OF(names)];
    for (size_t done = 0, count; (count = MIN(total - done, COUNT_OF(names))); done += count) {
        for (size_t i = 0; i < count; text += names[i++].length + 1)
            names[i] = (struct symbol_name){text, strlen(text)};
        symbols_intern(names, count, ids);
        for (size_t i = 0; i < count; i++) {
            if (ids[i] == SYMBOL_NONE)
                return false;
            domain_append(domain, ids[i]);
        }
    }
    return true;
}

static bool read_names(struct part *part, size_t index, struct error *err)
{
    const struct part_column *entry = &part->entries[index];
    const char *name = (const char *)part->bytes + entry->names.offset;
    size_t ends = 0;
    for (size_t at = 0; at < entry->names.size; at++)
        ends += !name[at];
    if (ends < entry->name_count || !is_intact(part, &entry->names))
        return damaged(part, entry->name, err);
    struct domain *domain = domain_new(entry->name_count);
    bool ok = domain || error_set(err, "no memory for the symbols of %s", part->path);
    ok = ok && (append_names(domain, name, entry->name_count) ||
                error_set(err, "too many symbols to read %s", part->path));
    if (!ok || (index == COLUMN_SYM && !read_runs(part, domain, err))) {
        domain_free(domain);
        return false;
    }
    part->columns[index].column.domain = domain;
    atomic_store_explicit(&part->columns[index].has_names, true, memory_order_release);
    return true;
}

static bool need_names(struct part *part, size_t index, struct error *err)
{
    if (atomic_load_explicit(&part->columns[index].has_names, memory_order_acquire))
        return true;
    pthread_mutex_lock(&part->lock);
    bool ok = part->columns[index].has_names || read_names(part, index, err);
    pthread_mutex_unlock(&part->lock);
    return ok;
}

static bool codes_are_below(const uint8_t *codes, size_t count, uint32_t limit)
{
    uint32_t beyond = 0;
    size_t i = 0;
    for (; i + 16 <= count; i += 16) /* A fixed count is what the compiler turns into vectors. */
        for (size_t lane = 0; lane < 16; lane++)
            beyond |= load_u32(codes + (i + lane) * sizeof limit) >= limit;
    for (; i < count; i++)
        beyond |= load_u32(codes + i * sizeof limit) >= limit;
    return !beyond;
}

static bool rows_are_sound(const struct part_column *entry, const struct column *column,
                           size_t first, size_t count)
{
    if (column->form == FORM_CODES32)
        return codes_are_below((const uint8_t *)column->data + first * sizeof(uint32_t), count,
                               entry->name_count);
    for (size_t row = first; row < first + count; row++) {
        const struct list_cell *cell = (const struct list_cell *)column->data + row;
        int type = abs(cell->type);
        if (!(type_is_simple(type) || (!type && !cell->count)) ||
            (cell->type < 0 && cell->count != 1) || cell->offset > entry->items.size ||
            cell->count * type_width(type) > entry->items.size - cell->offset ||
            (type == TYPE_SYMBOL &&
             !codes_are_below(column->items + cell->offset, cell->count, entry->name_count)))
            return false;
    }
    return true;
}

static bool part_column_rows(struct slice *slice, size_t index, uint32_t first, uint32_t count,
                             struct column *out, struct error *err)
{
    struct part *part = (struct part *)slice;
    if (index >= part->column_count) {
        *out = (struct column){.form = FORM_ABSENT};
        return true;
    }
    struct column_state *state = &part->columns[index];
    if (!atomic_load_explicit(&state->is_checked, memory_order_acquire)) {
        if (!need_names(part, index, err))
            return false;
        if (!rows_are_sound(&part->entries[index], &state->column, first, count))
            return damaged(part, part->entries[index].name, err);
        if (count == slice->rows)
            atomic_store_explicit(&state->is_checked, true, memory_order_release);
    }
    *out = state->column;
    out->is_whole = atomic_load_explicit(&state->is_checked, memory_order_acquire);
    return true;
}

static bool part_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    return part_column_rows(slice, index, 0, slice->rows, out, err);
}

static bool part_runs(struct slice *slice, const struct symbol_run **runs, size_t *count,
                      struct error *err)
{
    struct part *part = (struct part *)slice;
    if (!need_names(part, COLUMN_SYM, err))
        return false;
    *runs = part->runs;
    *count = part->columns[COLUMN_SYM].column.domain->count;
    return true;
}

static bool part_run(struct slice *slice, symbol_id symbol, struct symbol_run *run,
                     struct error *err)
{
    struct part *part = (struct part *)slice;
    if (!need_names(part, COLUMN_SYM, err))
        return false;
    uint32_t code = domain_code(part->columns[COLUMN_SYM].column.domain, symbol);
    *run = code == SYMBOL_NONE ? (struct symbol_run){symbol, 0, 0} : part->runs[code];
    return true;
}

static bool part_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                        int64_t *places, struct error *err)
{
    const struct part *part = (struct part *)slice;
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t place = part->places[first + (rows ? rows[i] : i)];
        places[i] = place;
        highest = MAX(highest, place);
    }
    return highest < slice->rows || damaged(part, "its order of rows", err);
}

static bool compare_with_checksum(void *context, size_t index, struct error *err)
{
    const struct part *part = context;
    if (index == part->column_count)
        return is_intact(part, &part->header->places) || damaged(part, "its order of rows", err);
    const struct part_column *entry = &part->entries[index];
    return (is_intact(part, &entry->values) && is_intact(part, &entry->items)) ||
           damaged(part, entry->name, err);
}

static bool part_check(struct slice *slice, size_t index, struct error *err)
{
    struct part *part = (struct part *)slice;
    size_t at = MIN(index, part->column_count);
    return (at == part->column_count && index != CHECK_PLACES) ||
           lazy_blocks_need(&part->compared, at, at + 1, err);
}

static const struct slice_ops part_ops = {
    .column = part_column,
    .column_rows = part_column_rows,
    .runs = part_runs,
    .run = part_run,
    .places = part_places,
    .check = part_check,
};

static bool map_file(struct part *part, struct error *err)
{
    int fd = open(part->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(err, "cannot open %s", part->path);
    struct stat info;
    bool ok = fstat(fd, &info) == 0 || error_system(err, "cannot read %s", part->path);
    ok = ok && ((size_t)info.st_size >= part_head_size(0) || damaged(part, "cut short", err));
    void *bytes = ok ? mmap(NULL, info.st_size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    ok = ok && (bytes != MAP_FAILED || error_system(err, "cannot map %s", part->path));
    close(fd);
    if (ok) {
        part->header = (void *)(part->bytes = bytes);
        part->entries = (const void *)(part->header + 1);
        part->size = info.st_size;
    }
    return ok;
}

static bool lies_within(const struct part *part, const struct part_section *section, size_t least)
{
    return section->offset % sizeof(int64_t) == 0 && section->offset <= part->size &&
           section->size <= part->size - section->offset && section->size >= least;
}

static bool layout_is_sound(const struct part *part)
{
    const struct part_header *header = part->header;
    size_t rows = header->rows;
    bool sound = rows && rows <= PART_ROWS_MAX && header->column_count > COLUMN_SYM &&
                 !header->table[SCHEMA_NAME_MAX] && lies_within(part, &header->run_ends, 0) &&
                 lies_within(part, &header->places, rows * sizeof *part->places);
    for (size_t i = 0; sound && i < header->column_count; i++) {
        const struct part_column *entry = &part->entries[i];
        if (entry->name[SCHEMA_NAME_MAX] || !(entry->is_list || type_is_simple(entry->type)))
            return false;
        size_t width = entry->is_list ? sizeof(struct list_cell) : type_width(entry->type);
        sound = (!entry->is_absent || !entry->values.size) &&
                lies_within(part, &entry->values, entry->is_absent ? 0 : rows * width) &&
                lies_within(part, &entry->items, 0) && lies_within(part, &entry->names, 0);
    }
    return sound;
}

static bool check_header(const struct part *part, struct error *err)
{
    const struct part_header *header = part->header;
    if (memcmp(header->magic, PART_MAGIC, sizeof header->magic) != 0)
        return damaged(part, "its header", err);
    if (header->version != PART_VERSION)
        return error_set(err, "%s is in format %u, which needs a later tickd", part->path,
                         header->version);
    size_t size = part_head_size(header->column_count);
    if (size > part->size ||
        crc32c(0, part->bytes + PART_CHECKED_FROM, size - PART_CHECKED_FROM) != header->crc)
        return damaged(part, "its header", err);
    if (header->file_size > part->size)
        return damaged(part, "cut short", err);
    return layout_is_sound(part) || damaged(part, "its header", err);
}

static void keep(struct partition *partition)
{
    (void)partition;
}

struct part *part_open(const char *path, struct error *err)
{
    struct part *part = g_new0(struct part, 1);
    part->path = g_strdup(path);
    pthread_mutex_init(&part->lock, NULL);
    if (!map_file(part, err) || !check_header(part, err)) {
        part_close(part);
        return NULL;
    }
    const struct part_header *header = part->header;
    part->places = (const void *)(part->bytes + header->places.offset);
    part->column_count = header->column_count;
    lazy_blocks_init(&part->compared, part->column_count + 1, compare_with_checksum, part);
    part->columns = g_new0(struct column_state, part->column_count);
    for (size_t i = 0; i < part->column_count; i++) {
        const struct part_column *entry = &part->entries[i];
        enum column_form form = entry->is_absent             ? FORM_ABSENT
                                : entry->is_list             ? FORM_LISTS
                                : entry->type == TYPE_SYMBOL ? FORM_CODES32
                                                             : FORM_PLAIN;
        part->columns[i].column = (struct column){
            .form = form,
            .data = part->bytes + entry->values.offset,
            .items = part->bytes + entry->items.offset,
            .is_mapped = form != FORM_ABSENT,
        };
        part->columns[i].is_checked = form == FORM_ABSENT || form == FORM_PLAIN;
    }
    part->slice = (struct slice){
        .ops = &part_ops,
        .rows = header->rows,
        .tier = TIER_PARTS,
        .index = INDEX_PARTED,
        .shard = -1,
        .time_min = header->time_min,
        .time_max = header->time_max,
        .place_max = header->rows - 1,
        .times_rise_by_symbol = header->times_rise_by_symbol,
    };
    part->only_slice = &part->slice;
    part->partition = (struct partition){
        .rows = header->rows, .slice_count = 1, .slices = &part->only_slice, .release = keep};
    return part;
}

void part_close(struct part *part)
{
    if (!part)
        return;
    for (size_t i = 0; i < part->column_count; i++)
        domain_free((struct domain *)part->columns[i].column.domain);
    if (part->bytes)
        munmap(part->bytes, part->size);
    pthread_mutex_destroy(&part->lock);
    lazy_blocks_free(&part->compared);
    g_free(part->columns);
    g_free(part->runs);
    g_free(part->path);
    g_free(part);
}

void part_rest(const struct part *part)
{
    madvise(part->bytes, part->size, MADV_DONTNEED);
}

struct partition *part_rows(struct part *part)
{
    return &part->partition;
}

struct part_label part_label(const struct part *part)
{
    return (struct part_label){part->header->date, part->header->from, part->header->to};
}

bool part_matches(const struct part *part, const struct table_def *def, struct error *err)
{
    bool ok =
        strcmp(part->header->table, def->name) == 0 && part->column_count <= def->column_count;
    for (size_t i = 0; ok && i < part->column_count; i++)
        ok = strcmp(part->entries[i].name, def->columns[i].name) == 0 &&
             part->entries[i].type == def->columns[i].type &&
             part->entries[i].is_list == def->columns[i].is_list;
    return ok || error_set(err, "%s does not have the columns of this plant's table %s", part->path,
                           def->name);
}

/* Lets go of the pages behind it, so that checking a day does not leave the day resident. */
static bool verify_section(const struct part *part, const struct part_section *section)
{
    uint32_t crc = 0;
    for (uint64_t at = section->offset, end = at + section->size; at < end; at += VERIFY_PIECE) {
        uint64_t size = MIN(VERIFY_PIECE, end - at), page = align_down(at, sysconf(_SC_PAGESIZE));
        crc = crc32c(crc, part->bytes + at, size);
        madvise(part->bytes + page, at + size - page, MADV_DONTNEED);
    }
    return crc == section->crc;
}

bool part_verify(const struct part *part, struct error *err)
{
    if (!verify_section(part, &part->header->run_ends) ||
        !verify_section(part, &part->header->places))
        return damaged(part, "its index", err);
    for (size_t i = 0; i < part->column_count; i++) {
        const struct part_column *entry = &part->entries[i];
        if (!verify_section(part, &entry->values) || !verify_section(part, &entry->items) ||
            !verify_section(part, &entry->names))
            return damaged(part, entry->name, err);
    }
    return true;
}
