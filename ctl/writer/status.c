/* ctl/writer/status.c - the writer's part of the plant's status, read from its files and board. */
#include <inttypes.h>

#include "base/json_values.h"
#include "ctl/writer/writer.h"
#include "store/disk/storage.h"

#define DISK_LOW_PERCENT 5

/* End of day needs room for a second copy of the parts. */
static void watch_space(const char *directory, struct disk_space space, uint64_t part_bytes,
                        json_t *warnings)
{
    bool is_low = space.free < space.total / 100 * DISK_LOW_PERCENT;
    if (!is_low && space.free >= part_bytes)
        return;
    g_autofree char *text = g_strdup_printf("the disk of %s has only %" PRIu64
                                            " MB free, and end of day needs %" PRIu64 " MB",
                                            directory, space.free / MIB, part_bytes / MIB);
    json_array_append_new(warnings, json_of_text(text));
}

/* Over a long history the list takes a while to make, and the supervisor must stay quick. */
static json_t *list_without_parted(const char *directory, uint64_t version)
{
    static json_t *list;
    static uint64_t listed_version;
    static int64_t good_until;
    int64_t began = clock_steady_ns();
    if (!list || version != listed_version || began >= good_until) {
        g_autofree char *root = g_build_filename(directory, "hdb", NULL);
        json_decref(list);
        list = hdb_without_parted(root);
        listed_version = version;
        good_until = began + (clock_steady_ns() - began) * 100;
    }
    return json_incref(list);
}

json_t *writer_status(const char *directory, const struct writer_board *board, json_t *problems,
                      json_t *warnings)
{
    for (size_t duty = 0; board && duty < DUTY_COUNT; duty++)
        if (board->problems[duty][0])
            json_array_append_new(problems, json_of_text(board->problems[duty]));
    struct error err;
    g_autoptr(held_manifest) manifest = manifest_read(directory, &err);
    if (!manifest) {
        json_array_append_new(problems, json_of_text(err.text));
        return json_object();
    }
    uint64_t rows = 0, bytes = 0;
    for (size_t i = 0; i < manifest->parts->len; i++) {
        rows += manifest_part(manifest, i)->rows;
        bytes += manifest_part(manifest, i)->bytes;
    }
    struct disk_space space = storage_space(directory);
    watch_space(directory, space, bytes, warnings);
    return json_pack("{sI si sI sI si sb sI so}", "position", manifest->position, "parts",
                     manifest->parts->len, "partRows", rows, "partBytes", bytes, "closedDates",
                     manifest->closed->len, "merging", board && board->is_merging, "diskFreeBytes",
                     space.free, "withoutParted",
                     list_without_parted(directory, manifest->history_version));
}
