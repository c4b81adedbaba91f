#include "store/disk/table_record.h"

#include <unistd.h>

#include "base/checksum.h"
#include "store/disk/column_layout.h"
#include "store/disk/spill.h"

#define RECORD_MAGIC "tickdidx"
#define RECORD_VERSION 1
#define CHECKED_FROM offsetof(struct record_header, rows)
#define CHECK_STEP (16 * MIB)

bool table_record_write(const char *path, const struct table_record *record,
                        const symbol_id *symbols, struct error *err)
{
    struct record_header header = record->header;
    memcpy(header.magic, RECORD_MAGIC, sizeof header.magic);
    header.version = RECORD_VERSION;
    g_autoptr(GString) bytes = g_string_new_len((char *)&header, sizeof header);
    g_string_append_len(bytes, (char *)record->files, header.file_count * sizeof *record->files);
    g_string_append_len(bytes, (char *)record->runs, header.run_count * sizeof *record->runs);
    g_string_append_len(bytes, (char *)record->codes, header.symbol_count * sizeof *record->codes);
    for (size_t i = 0; i < header.file_count; i++)
        g_string_append_c(g_string_append(bytes, record->file_names[i]), 0);
    for (size_t i = 0; i < header.symbol_count; i++)
        g_string_append_c(g_string_append(bytes, symbol_text(symbols[record->codes[i]])), 0);
    store_u32(bytes->str + offsetof(struct record_header, crc),
              crc32c(0, bytes->str + CHECKED_FROM, bytes->len - CHECKED_FROM));
    struct file_stream stream;
    if (!file_stream_open(&stream, path, 0, err))
        return false;
    file_stream_write(&stream, bytes->str, bytes->len);
    return file_stream_finish(&stream, NULL, err);
}

static bool parse(struct table_record *record, struct error *err)
{
    struct file_image *image = &record->image;
    struct record_header *header = &record->header;
    if (image->blocks || image->size <= sizeof *header || image->bytes[image->size - 1])
        return error_set(err, "%s is damaged", image->path);
    memcpy(header, image->bytes, sizeof *header);
    if (memcmp(header->magic, RECORD_MAGIC, sizeof header->magic) != 0 ||
        header->crc != crc32c(0, image->bytes + CHECKED_FROM, image->size - CHECKED_FROM))
        return error_set(err, "%s is damaged", image->path);
    if (header->version != RECORD_VERSION)
        return error_set(err, "%s has format %u, from a newer tickd", image->path, header->version);
    record->files = (struct record_file *)(image->bytes + sizeof *header);
    record->runs = (struct record_run *)(record->files + header->file_count);
    record->codes = (uint32_t *)(record->runs + header->run_count);
    record->texts = (char *)(record->codes + header->symbol_count);
    record->file_names = g_new(const char *, header->file_count);
    for (size_t i = 0; i < header->file_count; i++) {
        record->file_names[i] = record->texts;
        record->texts += strlen(record->texts) + 1;
    }
    return true;
}

struct table_record *table_record_read(const char *path, struct file_opener *opener,
                                       struct error *err)
{
    struct table_record *record = g_new0(struct table_record, 1);
    if (file_image_open(&record->image, path, opener, err) && parse(record, err))
        return record;
    table_record_free(record);
    return NULL;
}

void table_record_free(struct table_record *record)
{
    if (!record)
        return;
    file_image_close(&record->image);
    g_free(record->file_names);
    g_free(record);
}

bool table_record_is_parted(const char *path)
{
    struct record_header header;
    int fd = file_open_plainly(NULL, path);
    bool is_parted =
        fd >= 0 && read(fd, &header, sizeof header) == sizeof header && header.is_parted;
    if (fd >= 0)
        close(fd);
    return is_parted;
}

const struct record_file *table_record_file(const struct table_record *record, const char *name)
{
    for (size_t i = 0; i < record->header.file_count; i++)
        if (strcmp(record->file_names[i], name) == 0)
            return &record->files[i];
    return NULL;
}

static uint32_t checksum(const uint8_t *bytes, size_t size, bool is_mapped)
{
    uint32_t crc = 0;
    for (size_t done = 0; done < size; done += CHECK_STEP) {
        crc = crc32c(crc, bytes + done, MIN(CHECK_STEP, size - done));
        if (is_mapped && size > CHECK_STEP)
            pages_drop(bytes + done, MIN(CHECK_STEP, size - done));
    }
    return crc;
}

bool table_record_check(const struct table_record *record, struct file_image *image, bool always,
                        struct error *err)
{
    const char *name = strrchr(image->path, '/') + 1;
    const struct record_file *file = table_record_file(record, name);
    if (!file || (file->size == image->stamp.size &&
                  ((!always && file->modified_ns == image->stamp.modified_ns) ||
                   file->crc == checksum(image->stored, file->size, true))))
        return true;
    size_t codes_size = record->header.rows * sizeof(int64_t);
    if (strcmp(name, "sym") == 0 && !record->header.is_parted && file->size != image->stamp.size &&
        file_image_load(image, PAGE_BYTES, codes_size, err) &&
        checksum(image->bytes + PAGE_BYTES, codes_size, file_image_is_mapped(image)) ==
            record->header.codes_crc)
        return true;
    return error_set(err, "%s is not as tickd wrote it: its checksum differs. " TABLE_RECORD_ADVICE,
                     image->path);
}

bool table_record_agrees(const struct table_record *record, const struct enumeration *symbols)
{
    return record->header.sym_count <= symbols->stored &&
           symbols->checksums[record->header.sym_count] == record->header.sym_crc;
}

struct enumeration *table_record_symbols(const struct table_record *record, struct error *err)
{
    size_t count = record->header.sym_count;
    g_autofree symbol_id *names = g_new(symbol_id, count + 1);
    symbol_id unused = symbol_of("\x01unused"); /* No row has these codes. */
    for (size_t code = 0; code < count; code++)
        names[code] = unused;
    const char *text = record->texts;
    for (size_t i = 0; i < record->header.symbol_count; i++, text += strlen(text) + 1) {
        if ((names[record->codes[i]] = symbol_of(text)) == SYMBOL_NONE) {
            error_set(err, "%s holds more symbols than a process can", record->image.path);
            return NULL;
        }
    }
    struct enumeration *symbols = enumeration_new(record->image.path, names, count, err);
    if (symbols)
        symbols->has_repeats = false;
    return symbols;
}
