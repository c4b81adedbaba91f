/* store/disk/enumeration.c - reads the lists of names of column_file.h. */
#include <glib.h>

#include "base/checksum.h"
#include "store/disk/column_file.h"
#include "store/disk/column_layout.h"

struct enumeration *enumeration_new(const char *path, const symbol_id *names, size_t count,
                                    struct error *err)
{
    struct domain *domain = count < SYMBOLS_MAX ? domain_new(count + 1) : NULL;
    if (!domain) {
        error_set(err, "no room for the %zu symbols of %s", count, path);
        return NULL;
    }
    struct enumeration *made = g_new(struct enumeration, 1);
    *made = (struct enumeration){.domain = domain,
                                 .stored = count,
                                 .checksums = g_new0(uint32_t, count + 1),
                                 .path = g_strdup(path)};
    for (size_t i = 0; i < count; i++) {
        made->has_repeats |= domain_code(domain, names[i]) != SYMBOL_NONE;
        domain_append(domain, names[i]);
        made->checksums[i + 1] =
            crc32c(made->checksums[i], symbol_text(names[i]), symbol_length(names[i]) + 1);
    }
    if (domain_code(domain, SYMBOL_NULL) == SYMBOL_NONE)
        domain_append(domain, SYMBOL_NULL);
    return made;
}

/* The header's count is often stale. A last name with no end is being written, or was cut: leaving
 * it out fails just the rows that use it. */
static bool parse_names(struct file_image *image, GArray *names, struct error *err)
{
    if (!file_image_load(image, 0, MAX(image->size, OBJECT_HEADER_BYTES), err))
        return false;
    if (image->bytes[0] != MAGIC_OBJECT || image->bytes[1] != 1 || image->bytes[2] != TYPE_SYMBOL)
        return error_set(err, "%s is not a list of names in kdb+'s format", image->path);
    const char *at = (char *)image->bytes + OBJECT_HEADER_BYTES;
    const char *end = (char *)image->bytes + image->size;
    for (const char *nul; (nul = memchr(at, 0, end - at)); at = nul + 1) {
        symbol_id id = symbol_intern(at, nul - at);
        if (id == SYMBOL_NONE)
            return error_set(err, "%s holds more symbols than a process can", image->path);
        g_array_append_val(names, id);
    }
    return true;
}

struct enumeration *enumeration_read(const char *path, struct file_opener *opener,
                                     struct error *err)
{
    struct file_image image;
    if (!file_image_open(&image, path, opener, err))
        return NULL;
    g_autoptr(GArray) names = g_array_new(false, false, sizeof(symbol_id));
    struct enumeration *read = NULL;
    if (parse_names(&image, names, err))
        read = enumeration_new(path, (symbol_id *)names->data, names->len, err);
    if (read) {
        read->stamp = image.stamp;
        read->is_cut = load_u32(image.bytes + 4) > names->len ||
                       (image.size > OBJECT_HEADER_BYTES && image.bytes[image.size - 1]);
    }
    file_image_close(&image);
    return read;
}

struct enumeration *enumeration_retain(struct enumeration *enumeration)
{
    enumeration->other_owners++;
    return enumeration;
}

void enumeration_free(struct enumeration *enumeration)
{
    if (!enumeration || enumeration->other_owners-- > 0)
        return;
    domain_free(enumeration->domain);
    g_free(enumeration->checksums);
    g_free(enumeration->path);
    g_free(enumeration);
}
