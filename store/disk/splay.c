#include "store/disk/splay.h"

#include <inttypes.h>
#include <unistd.h>

#include "store/disk/column_layout.h"
#include "store/disk/saved_object.h"
#include "store/disk/widening.h"

struct domains {
    GMutex lock;
    GHashTable *by_path;
    bool changed;
};

struct splay_column {
    struct column whole; /* In its own type, once `whole.is_whole`. Written under the lock. */
    const char *name;
    bool is_key;
    struct column_file *_Atomic file;
    struct enumeration *_Atomic symbols;
    struct widening *widened[TYPE_TIMESPAN + 1];
};

struct splay {
    GRecMutex lock; /* For opening. What is open is read without it. */
    char *root, *path, *listing_path;
    struct file_stamp listing_stamp; /* Of `.d`, or of the flat file. */
    struct date_view view;
    struct file_opener *opener;
    struct domains *domains;
    size_t column_count;
    struct splay_column *columns;
    GHashTable *by_name;
    uint32_t rows;
    bool is_parted, is_as_recorded;
    struct table_record *record;
    struct enumeration *own_symbols;
    struct symbol_run *runs;
    char *runs_missing; /* Why a stale domain file leaves some out, or NULL. */
    struct domain *_Atomic run_numbers;
};

static void free_enumeration(void *enumeration)
{
    enumeration_free(enumeration);
}

struct domains *domains_new(void)
{
    struct domains *domains = g_new0(struct domains, 1);
    g_mutex_init(&domains->lock);
    domains->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_enumeration);
    return domains;
}

static gboolean domain_is_stale(void *path, void *symbols, void *unused)
{
    (void)unused;
    return !file_stamps_equal(path_stamp(path), ((struct enumeration *)symbols)->stamp);
}

bool domains_refresh(struct domains *domains)
{
    g_mutex_lock(&domains->lock);
    bool changed = g_hash_table_foreach_remove(domains->by_path, domain_is_stale, NULL);
    changed |= domains->changed;
    domains->changed = false;
    g_mutex_unlock(&domains->lock);
    return changed;
}

void domains_free(struct domains *domains)
{
    g_hash_table_unref(domains->by_path);
    g_mutex_clear(&domains->lock);
    g_free(domains);
}

/* Looks at the file again, because kdb+ extends it just before it writes a column. */
static struct enumeration *domains_get(struct domains *domains, const char *path, struct error *err)
{
    g_mutex_lock(&domains->lock);
    struct enumeration *symbols = g_hash_table_lookup(domains->by_path, path);
    if (!symbols || domain_is_stale(symbols->path, symbols, NULL)) {
        domains->changed |= g_hash_table_remove(domains->by_path, path);
        if ((symbols = enumeration_read(path, NULL, err)))
            g_hash_table_insert(domains->by_path, symbols->path, symbols);
    }
    if (symbols)
        enumeration_retain(symbols);
    g_mutex_unlock(&domains->lock);
    return symbols;
}

static bool check_files(struct splay *splay, struct column_file *file, bool always,
                        struct error *err)
{
    for (size_t i = 0; splay->record && i < COLUMN_FILES_MAX; i++) {
        struct file_image *image = column_file_image(file, i);
        if (image && !table_record_check(splay->record, image, always, err))
            return false;
    }
    return true;
}

static struct column_file *open_file(struct splay *splay, const char *name, struct error *err)
{
    g_autofree char *path = g_strconcat(splay->path, "/", name, NULL);
    if (strchr(name, '/')) {
        error_set(err, "%s names a column outside its directory", splay->listing_path);
        return NULL;
    }
    struct column_file *file = column_file_open_with(path, splay->opener, err);
    if (!file || check_files(splay, file, splay->view.opener.scratch_directory, err))
        return file;
    column_file_close(file);
    return NULL;
}

static struct column_file *file_of(struct splay *splay, struct splay_column *column,
                                   struct error *err)
{
    if (column->file)
        return column->file;
    g_rec_mutex_lock(&splay->lock);
    if (!column->file)
        column->file = open_file(splay, column->name, err);
    struct column_file *file = column->file;
    g_rec_mutex_unlock(&splay->lock);
    return file;
}

static struct enumeration *find_symbols(struct splay *splay, struct splay_column *column,
                                        struct error *err)
{
    g_autofree char *path =
        g_build_filename(splay->root, column_file_shape(column->file)->domain_name, NULL);
    struct enumeration *symbols = domains_get(splay->domains, path, err);
    if (!splay->record || !table_record_file(splay->record, column->name) ||
        (symbols && table_record_agrees(splay->record, symbols)))
        return symbols;
    enumeration_free(symbols);
    /* Only an undamaged column is sure to use none of the codes that the record leaves out. */
    if (!check_files(splay, column->file, true, err) ||
        (!splay->own_symbols && !(splay->own_symbols = table_record_symbols(splay->record, err))))
        return NULL;
    return enumeration_retain(splay->own_symbols);
}

static struct enumeration *symbols_of(struct splay *splay, struct splay_column *column,
                                      struct error *err)
{
    if (column->symbols)
        return column->symbols;
    g_rec_mutex_lock(&splay->lock);
    if (!column->symbols)
        column->symbols = find_symbols(splay, column, err);
    struct enumeration *symbols = column->symbols;
    g_rec_mutex_unlock(&splay->lock);
    return symbols;
}

static struct splay_column *add_column(struct splay *splay, symbol_id name)
{
    struct splay_column *column = &splay->columns[splay->column_count++];
    column->name = symbol_text(name);
    g_hash_table_insert(splay->by_name, (char *)column->name, column);
    return column;
}

static bool read_flat(struct splay *splay, struct error *err)
{
    struct file_image image;
    g_autofree struct held_column **held = NULL;
    size_t count;
    splay->listing_path = g_strdup(splay->path);
    if (!file_image_open(&image, splay->path, NULL, err))
        return false;
    splay->listing_stamp = image.stamp;
    bool ok = (saved_object_is_table(&image) || error_set(err, "%s is not a table", splay->path)) &&
              saved_object_read(&image, &held, &count, err);
    file_image_close(&image);
    if (!ok)
        return false;
    splay->columns = g_new0(struct splay_column, count);
    for (size_t i = 0; i < count; i++) {
        struct splay_column *column = add_column(splay, symbol_of(held[i]->name));
        column->is_key = held[i]->is_key;
        column->file = column_file_holding(held[i]);
    }
    return true;
}

static bool is_missing(struct splay *splay, const char *path)
{
    int fd = splay->opener ? splay->opener->open(splay->opener, path) : -1;
    if (fd >= 0)
        close(fd);
    return splay->opener && fd < 0 && errno == ENOENT;
}

static bool read_listing(struct splay *splay, struct error *err)
{
    splay->listing_path = g_strconcat(splay->path, "/.d", NULL);
    struct enumeration *names = enumeration_read(splay->listing_path, splay->opener, err);
    if (!names && splay->record && err->system_code == ENOENT)
        return error_set(err, "%s is gone. " TABLE_RECORD_ADVICE, splay->listing_path);
    if (!names)
        return is_missing(splay, splay->path) && !is_missing(splay, splay->view.data);
    splay->listing_stamp = names->stamp;
    splay->columns = g_new0(struct splay_column, names->stored);
    for (size_t i = 0; i < names->stored; i++)
        add_column(splay, names->domain->ids[i]);
    bool sound = names->stored && !names->is_cut && !names->has_repeats;
    enumeration_free(names);
    return sound || error_set(err, "%s is damaged or cut short", splay->listing_path);
}

/* A column's length comes from its file's size, so one alone could be cut short unnoticed. */
static bool count_rows(struct splay *splay, struct error *err)
{
    uint64_t rows = 0;
    size_t opened = 0;
    for (size_t i = 0; i < splay->column_count && opened < 2; i++) {
        struct error later;
        struct column_file *file = file_of(splay, &splay->columns[i], i ? &later : err);
        if (file)
            rows = MAX(rows, column_file_shape(file)->rows);
        opened += file != NULL;
    }
    splay->rows = rows;
    if (rows > UINT32_MAX)
        return error_set(err, "%s has more than %u rows, the most for one directory", splay->path,
                         UINT32_MAX);
    return opened || !splay->column_count;
}

static void find_index(struct splay *splay)
{
    struct error ignored; /* It comes again for the queries that need the column. */
    struct splay_column *sym = g_hash_table_lookup(splay->by_name, "sym");
    struct splay_column *time = g_hash_table_lookup(splay->by_name, "time");
    if (!sym || !file_of(splay, sym, &ignored))
        return;
    const struct column_shape *shape = column_file_shape(sym->file);
    splay->is_as_recorded = splay->record && splay->record->header.rows == splay->rows && time &&
                            file_of(splay, time, &ignored);
    splay->is_parted = splay->is_as_recorded || (shape->attribute == 'p' && shape->domain_name &&
                                                 shape->rows == splay->rows);
}

struct splay *splay_open(struct splay_place place, struct domains *domains, struct error *err)
{
    struct splay *splay = g_new0(struct splay, 1);
    g_rec_mutex_init(&splay->lock);
    splay->root = g_strdup(place.root);
    splay->domains = domains;
    splay->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    if (place.segment) {
        date_view_init(&splay->view, place.segment, place.date, place.version);
        splay->view.opener.scratch_directory = place.scratch_directory;
        splay->opener = &splay->view.opener;
        g_autofree char *path = g_build_filename(splay->view.index, place.table, NULL);
        struct error ignored; /* The table is whole without it, and `tickctl verify` tells. */
        splay->record = table_record_read(path, splay->opener, &ignored);
    }
    splay->path =
        g_build_filename(place.segment ? splay->view.data : place.root, place.table, NULL);
    bool is_flat = !place.segment && !g_file_test(splay->path, G_FILE_TEST_IS_DIR);
    if (!(is_flat ? read_flat : read_listing)(splay, err) || !count_rows(splay, err)) {
        splay_close(splay);
        return NULL;
    }
    find_index(splay);
    return splay;
}

void splay_close(struct splay *splay)
{
    if (!splay)
        return;
    for (struct splay_column *c = splay->columns; c && c < splay->columns + splay->column_count;
         c++) {
        for (size_t type = 0; type < COUNT_OF(c->widened); type++)
            widening_free(c->widened[type]);
        column_file_close(c->file);
        enumeration_free(c->symbols);
    }
    g_free(splay->columns);
    g_hash_table_unref(splay->by_name);
    table_record_free(splay->record);
    enumeration_free(splay->own_symbols);
    g_free(splay->runs);
    g_free(splay->runs_missing);
    domain_free(splay->run_numbers);
    date_view_clear(&splay->view);
    g_free(splay->root);
    g_free(splay->path);
    g_free(splay->listing_path);
    g_rec_mutex_clear(&splay->lock);
    g_free(splay);
}

const char *splay_path(const struct splay *splay)
{
    return splay->path;
}

size_t splay_column_count(const struct splay *splay)
{
    return splay->column_count;
}

const char *splay_column_name(const struct splay *splay, size_t index)
{
    return splay->columns[index].name;
}

bool splay_describe(struct splay *splay, size_t index, struct column_def *def, struct error *err)
{
    struct splay_column *column = &splay->columns[index];
    *def = (struct column_def){.name = (char *)column->name, .is_list = true};
    struct column_file *file = file_of(splay, column, err);
    if (!file)
        return false;
    const struct column_shape *shape = column_file_shape(file);
    *def = (struct column_def){def->name, shape->type, shape->is_list, column->is_key,
                               shape->attribute};
    return true;
}

const struct table_record *splay_record(const struct splay *splay)
{
    return splay->record;
}

static bool path_is_current(const char *path, struct file_stamp stamp, bool *has_links)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return file_stamps_equal((struct file_stamp){0}, stamp);
    *has_links |= !S_ISREG(info.st_mode) || info.st_nlink > 1;
    return file_stamps_equal(S_ISLNK(info.st_mode) ? path_stamp(path) : file_stamp_of(&info),
                             stamp);
}

static bool image_is_current(const struct file_image *image, bool *has_links)
{
    return !image || path_is_current(image->path, image->stamp, has_links);
}

bool splay_is_current(struct splay *splay, bool *has_links)
{
    if (!path_is_current(splay->column_count ? splay->listing_path : splay->path,
                         splay->listing_stamp, has_links) ||
        !image_is_current(splay->record ? &splay->record->image : NULL, has_links))
        return false;
    for (size_t i = 0; i < splay->column_count; i++) {
        struct column_file *file = splay->columns[i].file;
        for (size_t which = 0; file && which < COLUMN_FILES_MAX; which++)
            if (!image_is_current(column_file_image(file, which), has_links))
                return false;
    }
    return true;
}

struct splay_size splay_measure(struct splay *splay)
{
    g_rec_mutex_lock(&splay->lock);
    struct splay_size size = {
        .mappings = splay->record ? file_image_mappings(&splay->record->image) : 0,
        .memory = 2 * KIB + splay->column_count * sizeof *splay->columns +
                  (splay->record ? file_image_memory(&splay->record->image) : 0) +
                  (splay->run_numbers ? splay->run_numbers->count * 32 : 0) +
                  (splay->own_symbols ? splay->own_symbols->stored * 24 : 0)};
    for (size_t i = 0; i < splay->column_count; i++) {
        struct splay_column *column = &splay->columns[i];
        if (!column->file)
            continue;
        size.files++;
        size.mappings += column_file_shape(column->file)->is_list;
        for (size_t which = 0; which < COLUMN_FILES_MAX; which++)
            if (column_file_image(column->file, which))
                size.mappings += file_image_mappings(column_file_image(column->file, which));
        size.memory += KIB + column_file_memory(column->file);
        for (size_t type = 0; type < COUNT_OF(column->widened); type++) {
            size.mappings += column->widened[type] != NULL;
            size.memory += column->widened[type] ? widening_memory(column->widened[type]) : 0;
        }
    }
    g_rec_mutex_unlock(&splay->lock);
    return size;
}

static bool read_absent(struct splay *splay, const char *name, struct column *out,
                        struct error *err)
{
    *out = (struct column){.form = FORM_ABSENT};
    return !splay->record || !table_record_file(splay->record, name) ||
           error_set(err, "%s no longer lists the column %s. " TABLE_RECORD_ADVICE,
                     splay->listing_path, name);
}

static bool read_converted(struct splay *splay, struct splay_column *column,
                           const struct column_def *def, uint32_t first, uint32_t count,
                           struct column *out, struct error *err)
{
    const struct column_shape *shape = column_file_shape(column->file);
    if (shape->is_list || def->is_list || !type_widens(shape->type, def->type))
        return error_set(err, "%s/%s holds %s, but the table's column now holds %s", splay->path,
                         column->name, shape->is_list ? "lists" : type_info[shape->type].name,
                         def->is_list ? "lists" : type_info[def->type].name);
    g_rec_mutex_lock(&splay->lock);
    if (!column->widened[def->type])
        column->widened[def->type] = widening_new(column->file, def->type, err);
    struct widening *widening = column->widened[def->type];
    g_rec_mutex_unlock(&splay->lock);
    return widening && widening_read(widening, first, count, out, err);
}

static bool read_rows(struct splay_slice *self, size_t index, uint32_t first, uint32_t count,
                      struct column *out, struct error *err)
{
    const struct column_def *def = &self->def->columns[index];
    struct splay *splay = self->splay;
    struct splay_column *column = g_hash_table_lookup(splay->by_name, def->name);
    if (!column)
        return read_absent(splay, def->name, out, err);
    struct column_file *file = file_of(splay, column, err);
    if (!file)
        return false;
    const struct column_shape *shape = column_file_shape(file);
    if (shape->rows != splay->rows)
        return error_set(err, "%s/%s has %" PRIu64 " rows, but its table has %u", splay->path,
                         column->name, shape->rows, splay->rows);
    if (shape->is_list != def->is_list || (!def->is_list && shape->type != def->type))
        return read_converted(splay, column, def, first, count, out, err);
    if ((shape->domain_name && !symbols_of(splay, column, err)) ||
        !column_file_read(file, column->symbols, first, count, out, err))
        return false;
    if (out->is_whole && index < self->whole_count) {
        g_rec_mutex_lock(&splay->lock);
        if (!column->whole.is_whole)
            column->whole = *out;
        g_rec_mutex_unlock(&splay->lock);
        self->wholes[index] = &column->whole;
    }
    return true;
}

static bool slice_column_rows(struct slice *slice, size_t index, uint32_t first, uint32_t count,
                              struct column *out, struct error *err)
{
    struct splay_slice *self = (struct splay_slice *)slice;
    const struct column *whole = index < self->whole_count ? self->wholes[index] : NULL;
    if (whole) {
        *out = *whole;
        return true;
    }
    bool ok = read_rows(self, index, first, count, out, err);
    if (!self->may_have_grown)
        self->may_have_grown = true;
    return ok;
}

static bool slice_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    return slice_column_rows(slice, index, 0, slice->rows, out, err);
}

static bool load_runs(struct splay *splay, struct error *err)
{
    struct splay_column *sym = g_hash_table_lookup(splay->by_name, "sym");
    const struct enumeration *symbols = symbols_of(splay, sym, err);
    g_autofree struct symbol_run *runs = NULL;
    size_t count = 0;
    bool is_whole = true;
    if (!symbols)
        return false;
    if (splay->is_as_recorded) {
        const struct record_run *kept = splay->record->runs;
        runs = g_new(struct symbol_run, splay->record->header.run_count);
        for (uint32_t first = 0; count < splay->record->header.run_count;
             first += kept[count++].count)
            runs[count] = (struct symbol_run){symbols->domain->ids[kept[count].code], first,
                                              kept[count].count};
    } else if (!column_file_runs(sym->file, symbols, &runs, &count, &is_whole, err)) {
        return false;
    }
    struct domain *numbers = domain_new(count);
    if (!numbers)
        return error_set(err, "no memory for the index of %s", splay->path);
    for (size_t i = 0; i < count; i++) {
        domain_append(numbers, runs[i].symbol);
        if (domain_code(numbers, runs[i].symbol) == i)
            continue;
        domain_free(numbers);
        return error_set(err, "%s/sym has p#, but by %s the rows of `%s are in two places",
                         splay->path, symbols->path, symbol_text(runs[i].symbol));
    }
    splay->runs = g_steal_pointer(&runs);
    splay->runs_missing = is_whole ? NULL : g_strdup(err->text);
    splay->run_numbers = numbers;
    return true;
}

static bool need_runs(struct slice *slice, struct error *err)
{
    struct splay_slice *self = (struct splay_slice *)slice;
    struct splay *splay = self->splay;
    if (splay->run_numbers)
        return true;
    g_rec_mutex_lock(&splay->lock);
    bool ok = splay->run_numbers || load_runs(splay, err);
    g_rec_mutex_unlock(&splay->lock);
    self->may_have_grown = true;
    return ok;
}

static bool has_every_run(const struct splay *splay, struct error *err)
{
    return !splay->runs_missing || error_set(err, "%s", splay->runs_missing);
}

static bool slice_runs(struct slice *slice, const struct symbol_run **runs, size_t *count,
                       struct error *err)
{
    struct splay *splay = ((struct splay_slice *)slice)->splay;
    if (!need_runs(slice, err))
        return false;
    *runs = splay->runs;
    *count = splay->run_numbers->count;
    return has_every_run(splay, err);
}

static bool slice_run(struct slice *slice, symbol_id symbol, struct symbol_run *run,
                      struct error *err)
{
    struct splay *splay = ((struct splay_slice *)slice)->splay;
    if (!need_runs(slice, err))
        return false;
    uint32_t number = domain_code(splay->run_numbers, symbol);
    *run = number != SYMBOL_NONE ? splay->runs[number] : (struct symbol_run){.symbol = symbol};
    return number != SYMBOL_NONE || has_every_run(splay, err);
}

static bool slice_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                         int64_t *places, struct error *err)
{
    (void)err;
    for (size_t i = 0; i < count; i++)
        places[i] = slice->place_min + first + (rows ? rows[i] : i);
    return true;
}

static const struct slice_ops splay_ops = {.column = slice_column,
                                           .column_rows = slice_column_rows,
                                           .runs = slice_runs,
                                           .run = slice_run,
                                           .places = slice_places};

void splay_slice_init(struct splay_slice *slice, struct splay *splay, const struct table_def *def,
                      void *wholes)
{
    const struct splay_column *time = g_hash_table_lookup(splay->by_name, "time");
    int time_index = table_find_column(def, "time"), sym_index = table_find_column(def, "sym");
    bool has_times = splay->is_as_recorded && time_index >= 0 &&
                     def->columns[time_index].type == column_file_shape(time->file)->type;
    bool has_symbols = sym_index >= 0 && def->columns[sym_index].type == TYPE_SYMBOL &&
                       !def->columns[sym_index].is_list;
    *slice = (struct splay_slice){
        .slice = {.ops = &splay_ops,
                  .rows = splay->rows,
                  .tier = TIER_HDB,
                  .index = splay->is_parted && has_symbols ? INDEX_PARTED : INDEX_NONE,
                  .shard = -1,
                  .time_min = has_times ? splay->record->header.time_min : INT64_MIN,
                  .time_max = has_times ? splay->record->header.time_max : INT64_MAX,
                  .place_max = (int64_t)splay->rows - 1,
                  .places_rise = true,
                  .times_rise_by_symbol = has_times},
        .splay = splay,
        .def = def,
        .may_have_grown = true,
        .whole_count = wholes ? def->column_count : 0,
        .wholes = wholes};
}
