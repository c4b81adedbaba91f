#include "store/disk/tiers.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/disk/file_image.h"
#include "store/disk/hdb.h"
#include "store/disk/joined.h"
#include "store/disk/ordering.h"
#include "store/disk/pins.h"

/* Opened when first read, and shared by the generations that name it. Counted by g_rc_box. */
struct shared_part {
    struct part_entry entry;
    struct part *_Atomic part;
};

/* One generation of the manifest. */
struct pin {
    struct tiers *tiers;
    struct manifest *manifest;
    size_t users;
    GPtrArray *parts; /* Of shared_part: by table, date and lateness, and then in order. */
};

struct tiers {
    char *directory;
    struct pins pins;
    struct database *history;
    struct ordering *ordering;
    pthread_mutex_t lock; /* For all below, for `users` and for opening parts. */
    struct pin *newest;
    struct file_stamp stamp; /* Of the file that `newest` came from. */
    int manifest_fd;         /* Open, so that no later manifest can have the same inode. */
};

static void clear_shared(void *shared)
{
    part_close(((struct shared_part *)shared)->part);
}

static void drop_shared(void *shared)
{
    g_rc_box_release_full(shared, clear_shared);
}

static int by_stream(const void *left, const void *right)
{
    const struct part_entry *a = *(void *const *)left, *b = *(void *const *)right;
    return a->table != b->table ? (a->table < b->table ? -1 : 1)
           : a->date != b->date ? (a->date < b->date ? -1 : 1)
                                : a->late - b->late;
}

static struct pin *pin_new(struct tiers *tiers, struct manifest *manifest)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; tiers->newest && i < tiers->newest->parts->len; i++) {
        struct shared_part *shared = tiers->newest->parts->pdata[i];
        g_hash_table_insert(known, &shared->entry.serial, shared);
    }
    struct pin *pin = g_new(struct pin, 1);
    *pin = (struct pin){tiers, manifest, 0, g_ptr_array_new_with_free_func(drop_shared)};
    for (size_t i = 0; i < manifest->parts->len; i++) {
        struct shared_part fresh = {.entry = *manifest_part(manifest, i)};
        struct shared_part *shared = g_hash_table_lookup(known, &fresh.entry.serial);
        g_ptr_array_add(pin->parts,
                        shared ? g_rc_box_acquire(shared) : g_rc_box_dup(sizeof fresh, &fresh));
    }
    g_ptr_array_sort(pin->parts, by_stream);
    return pin;
}

static void free_if_unused(struct pin *pin)
{
    if (pin && pin->users == 0 && pin != pin->tiers->newest) {
        g_ptr_array_free(pin->parts, true);
        manifest_release(pin->manifest);
        g_free(pin);
    }
}

/* Of the manifest or, without one, a copy. */
static struct file_stamp current_stamp(const struct tiers *tiers)
{
    struct stat info;
    for (size_t i = 0; i < MANIFEST_FILES; i++)
        if (fstatat(tiers->pins.fd, manifest_names[i], &info, 0) == 0)
            return file_stamp_of(&info);
    return (struct file_stamp){0};
}

/* A merge or a text load gives rows other places. A writedown does not, nor does joining parts. */
static uint64_t epoch_of(const struct manifest *manifest)
{
    return (manifest->history_version << 32) + json_object_size(manifest->loads);
}

static bool read_again(struct tiers *tiers, struct error *err)
{
    if (tiers->manifest_fd >= 0)
        close(tiers->manifest_fd);
    tiers->manifest_fd = openat(tiers->pins.fd, MANIFEST_NAME, O_RDONLY | O_CLOEXEC);
    struct file_stamp stamp = current_stamp(tiers);
    struct manifest *manifest = manifest_read(tiers->directory, err);
    if (!manifest)
        return false;
    tiers->stamp = stamp;
    struct pin *old = tiers->newest;
    if (old && old->manifest->generation == manifest->generation) {
        manifest_release(manifest);
        return true;
    }
    if (old && epoch_of(old->manifest) != epoch_of(manifest))
        ordering_forget(tiers->ordering);
    tiers->newest = pin_new(tiers, manifest);
    free_if_unused(old);
    return true;
}

static void unuse(struct pin *pin)
{
    if (--pin->users == 0)
        pins_drop(&pin->tiers->pins, pin->manifest->generation);
    free_if_unused(pin);
}

static struct pin *pin_newest(struct tiers *tiers, struct error *err)
{
    do {
        struct pin *pin = tiers->newest;
        if (!pin)
            continue;
        if (pin->users == 0 && !pins_take(&tiers->pins, pin->manifest->generation, err))
            return NULL;
        pin->users++;
        if (file_stamps_equal(tiers->stamp, current_stamp(tiers)))
            return pin;
        unuse(pin);
    } while (read_again(tiers, err));
    return NULL;
}

struct pin *tiers_pin(struct tiers *tiers, struct error *err)
{
    pthread_mutex_lock(&tiers->lock);
    struct pin *pin = pin_newest(tiers, err);
    pthread_mutex_unlock(&tiers->lock);
    return pin;
}

const struct manifest *pin_manifest(const struct pin *pin)
{
    return pin->manifest;
}

void pin_release(struct pin *pin)
{
    if (!pin)
        return;
    struct tiers *tiers = pin->tiers;
    pthread_mutex_lock(&tiers->lock);
    unuse(pin);
    pthread_mutex_unlock(&tiers->lock);
}

struct tiers *tiers_open(const char *directory, struct error *err)
{
    struct tiers *tiers = g_new(struct tiers, 1);
    *tiers = (struct tiers){.directory = g_strdup(directory),
                            .ordering = ordering_new(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .manifest_fd = -1};
    g_autofree char *root = g_build_filename(directory, "hdb", NULL);
    if (pins_open(&tiers->pins, directory, err) && (tiers->history = hdb_open_history(root, err)))
        return tiers;
    tiers_close(tiers);
    return NULL;
}

void tiers_close(struct tiers *tiers)
{
    if (!tiers)
        return;
    free_if_unused(g_steal_pointer(&tiers->newest));
    ordering_free(tiers->ordering);
    if (tiers->history)
        tiers->history->close(tiers->history);
    if (tiers->manifest_fd >= 0)
        close(tiers->manifest_fd);
    pins_close(&tiers->pins);
    g_free(tiers->directory);
    g_free(tiers);
}

struct tiered_snapshot {
    struct snapshot snapshot;
    struct snapshot_sources sources;
    struct snapshot *history;
    pthread_mutex_t lock;
    struct tiered_table *tables[];
};

struct tiered_table {
    struct stored_table table;
    struct tiered_snapshot *owner;
    struct stored_table *history;
    struct shared_part **parts;
    size_t part_count;
    struct rdb_rows *live; /* May be NULL. */
    bool is_derived;
    int32_t first_open_date; /* No earlier one has parts or live rows. */
    int32_t dates[];
};

/* The index at which the date is, or would go. */
static size_t date_index(const int32_t *dates, size_t count, int32_t date)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (dates[middle] < date)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_date(struct tiered_table *table, int32_t date)
{
    table->first_open_date = MIN(table->first_open_date, date);
    size_t count = table->table.partition_count, at = date_index(table->dates, count, date);
    if (at < count && table->dates[at] == date)
        return;
    memmove(table->dates + at + 1, table->dates + at, (count - at) * sizeof date);
    table->dates[at] = date;
    table->table.partition_count++;
}

static struct part *open_shared(struct tiered_table *table, struct shared_part *shared,
                                struct error *err)
{
    struct tiers *tiers = table->owner->sources.pin->tiers;
    if (shared->part)
        return shared->part;
    pthread_mutex_lock(&tiers->lock);
    if (!shared->part)
        shared->part =
            part_entry_open(tiers->directory, &shared->entry, table->owner->sources.schema, err);
    struct part *part = shared->part;
    pthread_mutex_unlock(&tiers->lock);
    return part;
}

/* Leaves `*rows` NULL if there are none. */
static bool open_stream(struct tiered_table *table, int32_t date, bool late,
                        struct partition **rows, bool *is_captured, struct error *err)
{
    g_autofree struct partition **pieces = g_new(struct partition *, table->part_count + 1);
    size_t count = 0;
    for (size_t i = 0; i < table->part_count; i++) {
        struct shared_part *shared = table->parts[i];
        if (shared->entry.date != date || shared->entry.late != late)
            continue;
        struct part *part = open_shared(table, shared, err);
        if (!part)
            return false;
        pieces[count++] = part_rows(part);
        *is_captured |= !shared->entry.loaded;
    }
    for (size_t i = 0; table->live && i < table->live->stream_count; i++) {
        struct rdb_stream *stream = &table->live->streams[i];
        if (stream->date == date && stream->late == late) {
            pieces[count++] = &stream->partition;
            *is_captured = true;
        }
    }
    *rows = count ? partition_join(pieces, count) : NULL;
    return true;
}

/* A live day still answers while some of the history is away, unless the plant has closed it. */
static bool is_live_day(const struct tiered_snapshot *owner, int32_t date, bool has_open_rows)
{
    return hdb_date_is_guessed(owner->history, date) && date >= clock_now() / NS_PER_DAY - 1 &&
           (has_open_rows || date >= owner->sources.today) &&
           !manifest_closed(owner->sources.pin->manifest, date);
}

static void release_any(struct partition *partition)
{
    if (partition)
        partition->release(partition);
}

static struct partition *open_rows(struct stored_table *stored, size_t index, bool in_order,
                                   struct error *err)
{
    struct tiered_table *table = (struct tiered_table *)stored;
    struct stored_table *history = table->history;
    const struct pin *pin = table->owner->sources.pin;
    if (table->dates[index] < table->first_open_date &&
        !is_live_day(table->owner, table->dates[index], false) &&
        history->partition_values[index] == table->dates[index])
        return history->open(history, index, err);
    struct date_rows rows = {.def = stored->def,
                             .date = table->dates[index],
                             .epoch = epoch_of(pin->manifest),
                             .trusts_revs = table->is_derived};
    size_t at = date_index(history->partition_values, history->partition_count, rows.date);
    bool is_closed = at < history->partition_count && history->partition_values[at] == rows.date;
    bool is_captured = false;
    bool ok = open_stream(table, rows.date, false, &rows.on_time, &is_captured, err) &&
              open_stream(table, rows.date, true, &rows.late, &(bool){false}, err);
    is_closed = is_closed && !is_live_day(table->owner, rows.date, rows.on_time);
    if (!ok || (is_closed && !(rows.history = history->open(history, at, err)))) {
        release_any(rows.on_time);
        release_any(rows.late);
        return NULL;
    }
    if (is_closed && is_captured && hdb_partition_yields_to_capture(rows.history))
        release_any(g_steal_pointer(&rows.history));
    return in_order
               ? ordering_apply(pin->tiers->ordering, rows, err)
               : partition_join((struct partition *[]){rows.history, rows.on_time, rows.late}, 3);
}

static struct partition *open_date(struct stored_table *stored, size_t index, struct error *err)
{
    return open_rows(stored, index, true, err);
}

static struct partition *open_versions(struct stored_table *stored, size_t index, struct error *err)
{
    return open_rows(stored, index, false, err);
}

static struct tiered_table *table_new(struct tiered_snapshot *owner, struct stored_table *history,
                                      size_t number, struct error *err)
{
    struct snapshot_sources *sources = &owner->sources;
    uint64_t from = sources->pin->manifest->position;
    struct rdb_rows *live = NULL;
    if (sources->rdb && sources->position > from &&
        !(live = rdb_view_rows(sources->rdb, number, &sources->schema->tables[number], from,
                               sources->position, err)))
        return NULL;
    struct shared_part **parts = (void *)sources->pin->parts->pdata;
    size_t first = 0, end = sources->pin->parts->len, streams = live ? live->stream_count : 0;
    while (first < end && parts[first]->entry.table < number)
        first++;
    while (end > first && parts[end - 1]->entry.table > number)
        end--;

    struct tiered_table *table = g_malloc(
        sizeof *table + (history->partition_count + end - first + streams) * sizeof(int32_t));
    *table = (struct tiered_table){*history,
                                   owner,
                                   history,
                                   first < end ? parts + first : NULL,
                                   end - first,
                                   live,
                                   sources->is_derived[number],
                                   INT32_MAX};
    table->table.open = open_date;
    table->table.open_versions = open_versions;
    table->table.partition_values = table->dates;
    if (history->partition_count)
        memcpy(table->dates, history->partition_values, history->partition_count * sizeof(int32_t));
    size_t *count = &table->table.partition_count;
    while (*count && is_live_day(owner, table->dates[*count - 1], false))
        --*count;
    for (size_t i = first; i < end; i++)
        add_date(table, parts[i]->entry.date);
    for (size_t i = 0; i < streams; i++)
        add_date(table, live->streams[i].date);
    return table;
}

static struct stored_table *snapshot_table(struct snapshot *snapshot, size_t index,
                                           struct error *err)
{
    struct tiered_snapshot *tiered = (struct tiered_snapshot *)snapshot;
    struct stored_table *history = tiered->history->table(tiered->history, index, err);
    int number = schema_find_table(tiered->sources.schema, snapshot->table_names[index]);
    if (!history || number < 0)
        return history;
    pthread_mutex_lock(&tiered->lock);
    if (!tiered->tables[index])
        tiered->tables[index] = table_new(tiered, history, number, err);
    struct tiered_table *table = tiered->tables[index];
    pthread_mutex_unlock(&tiered->lock);
    return table ? &table->table : NULL;
}

static void snapshot_release(struct snapshot *snapshot)
{
    struct tiered_snapshot *tiered = (struct tiered_snapshot *)snapshot;
    for (size_t i = 0; i < snapshot->table_count; i++) {
        if (tiered->tables[i] && tiered->tables[i]->live)
            rdb_rows_free(tiered->tables[i]->live);
        g_free(tiered->tables[i]);
    }
    tiered->history->release(tiered->history);
    g_free(tiered);
}

struct snapshot *tiers_snapshot(struct snapshot_sources sources, struct error *err)
{
    struct snapshot *history = hdb_snapshot_at(
        sources.pin->tiers->history, sources.pin->manifest->history_version, sources.schema, err);
    if (!history)
        return NULL;
    struct tiered_snapshot *tiered =
        g_malloc0(sizeof *tiered + history->table_count * sizeof *tiered->tables);
    *tiered = (struct tiered_snapshot){
        .snapshot = {.position = MAX(sources.position, sources.pin->manifest->position),
                     .current_date = NULL_INT,
                     .table_count = history->table_count,
                     .table_names = history->table_names,
                     .table = snapshot_table,
                     .release = snapshot_release},
        .sources = sources,
        .history = history,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return &tiered->snapshot;
}
