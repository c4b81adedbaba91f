#include "store/disk/sym_file.h"

#include "base/checksum.h"
#include "base/log.h"
#include "store/disk/column_layout.h"

#define GROWTH_WARNING 100000

static char *copy_path_of(const char *root)
{
    g_autofree char *side = side_of(root);
    return g_build_filename(side, DOMAIN_NAME, NULL);
}

static bool begins_with(const struct enumeration *whole, const struct enumeration *start)
{
    return start->stored <= whole->stored &&
           whole->checksums[start->stored] == start->checksums[start->stored];
}

static bool contradicts_copy(const char *path, const char *copy_path, struct error *err)
{
    return error_set(err,
                     "%s has lost or changed symbols since tickd wrote it. Copy %s over it, or "
                     "remove that copy if the database was enumerated anew on purpose",
                     path, copy_path);
}

static void add_name(struct sym_file *sym, symbol_id symbol)
{
    struct sym_entry *entry = (struct sym_entry *)sym->entries.data + symbol;
    if (!entry->listing)
        *entry = (struct sym_entry){sym->names->len, 1};
    g_array_append_val(sym->names, symbol);
    sym->crc = crc32c(sym->crc, symbol_text(symbol), symbol_length(symbol) + 1);
}

/* A date that cannot be listed may have tables. */
static bool has_stored_dates(const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->entries->len; i++) {
        const struct catalog_entry *entry = catalog_entry(catalog, i);
        const struct segment *segment = catalog->segments->pdata[entry->segment];
        g_autofree char *path = g_build_filename(segment->path, entry->name, NULL);
        struct error why;
        g_autoptr(GPtrArray) names = directory_list(path, NULL, &why);
        if (names ? names->len > 0 : why.system_code != ENOTDIR)
            return true;
    }
    return false;
}

static bool choose_names(struct sym_file *sym, const struct catalog *catalog,
                         const struct enumeration *file, const struct enumeration *copy,
                         struct error *err)
{
    bool is_lost = !file && (err->system_code == ENOENT || sym->stamp.size < OBJECT_HEADER_BYTES);
    const struct enumeration *names = file;
    if (copy && !(file && begins_with(file, copy))) {
        if (!is_lost && !(file && begins_with(copy, file)))
            return contradicts_copy(sym->path, sym->copy_path, err);
        log_warning("%s was lost or cut short; restoring it from %s", sym->path, sym->copy_path);
        names = copy;
    } else if (!file && (!is_lost || has_stored_dates(catalog))) {
        return error_prefix(err, "new codes would change the symbols of the dates already stored");
    } else if (file && file->is_cut) {
        return error_set(err, "%s is cut short; restore it", sym->path);
    }
    for (size_t i = 0; names && i < names->stored; i++)
        add_name(sym, names->domain->ids[i]);
    sym->known = sym->names->len;
    sym->stored = file && names == file ? file->stored : UINT32_MAX;
    sym->copied = copy ? copy->stored : UINT32_MAX;
    return true;
}

bool sym_file_open(struct sym_file *sym, const struct catalog *catalog, struct error *err)
{
    *sym = (struct sym_file){.path = g_build_filename(catalog->root, DOMAIN_NAME, NULL),
                             .copy_path = copy_path_of(catalog->root),
                             .names = g_array_new(false, false, sizeof(symbol_id)),
                             .listing = 1,
                             .used = g_array_new(false, false, sizeof(uint32_t))};
    sym->stamp = path_stamp(sym->path);
    if (!spill_reserve(&sym->entries, SYMBOLS_MAX * sizeof(struct sym_entry), err))
        return false;
    struct enumeration *copy = enumeration_read(sym->copy_path, NULL, err);
    struct enumeration *file = enumeration_read(sym->path, NULL, err);
    bool ok = choose_names(sym, catalog, file, copy, err);
    enumeration_free(copy);
    enumeration_free(file);
    return ok;
}

void sym_file_start_listing(struct sym_file *sym)
{
    sym->listing++;
    g_array_set_size(sym->used, 0);
}

void sym_file_list(struct sym_file *sym, symbol_id symbol)
{
    struct sym_entry *entry = (struct sym_entry *)sym->entries.data + symbol;
    if (!entry->listing)
        add_name(sym, symbol);
    entry->listing = sym->listing;
    g_array_append_val(sym->used, entry->code);
}

static bool replace(const struct sym_file *sym, const char *path, const char *scratch_directory,
                    struct error *err)
{
    g_autofree char *scratch = g_build_filename(scratch_directory, DOMAIN_NAME, NULL);
    return names_write(scratch, (symbol_id *)sym->names->data, sym->names->len, NULL, err) &&
           fs_rename(scratch, path, 0, err);
}

bool sym_file_save(struct sym_file *sym, const char *scratch_directory, struct error *err)
{
    if (!file_stamps_equal(path_stamp(sym->path), sym->stamp))
        return error_set(err, "another program changed %s during the merge", sym->path);
    uint32_t added = sym->names->len - sym->known;
    if (added > GROWTH_WARNING)
        log_warning("%s grows by %u symbols, which every reader must load for ever; declare "
                    "columns of one-off values as strings",
                    sym->path, added);
    if ((sym->stored != sym->names->len && !replace(sym, sym->path, scratch_directory, err)) ||
        (sym->copied != sym->names->len && !replace(sym, sym->copy_path, scratch_directory, err)))
        return false;
    sym->known = sym->stored = sym->copied = sym->names->len;
    sym->stamp = path_stamp(sym->path);
    return true;
}

void sym_file_close(struct sym_file *sym)
{
    g_free(sym->path);
    g_free(sym->copy_path);
    g_clear_pointer(&sym->names, g_array_unref);
    g_clear_pointer(&sym->used, g_array_unref);
    spill_free(&sym->entries);
}

bool sym_file_verify(const char *root, struct error *err)
{
    g_autofree char *path = g_build_filename(root, DOMAIN_NAME, NULL);
    g_autofree char *copy_path = copy_path_of(root);
    struct enumeration *copy = enumeration_read(copy_path, NULL, err);
    if (!copy)
        return err->system_code == ENOENT;
    struct enumeration *file = enumeration_read(path, NULL, err);
    bool ok = (file && begins_with(file, copy)) || contradicts_copy(path, copy_path, err);
    enumeration_free(copy);
    enumeration_free(file);
    return ok;
}
