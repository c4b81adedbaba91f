#include "dataplane/load/restore.h"

#include <errno.h>

#include "dataplane/load/merge.h"
#include "dataplane/load/preview.h"

struct pass {
    const struct reread *reread;
    struct left_out *left_out;
    struct link *link; /* NULL in the survey. */
    struct preview *preview;
    bool ok;
    struct error *err;
};

static void read_frame(void *context, const struct frame *frame)
{
    struct pass *pass = context;
    pass->ok = pass->ok && (pass->link ? left_out_add(pass->left_out, pass->link, frame, pass->err)
                                       : left_out_survey(pass->left_out, frame, pass->err));
}

static bool take(void *context, uint16_t feed, const struct packet *packet, struct error *err)
{
    (void)err;
    struct pass *pass = context;
    preview_add(pass->preview, feed, packet);
    return pass->ok;
}

static bool read_capture(struct pass *pass, struct loaded_capture capture, struct error *err)
{
    const struct reread *reread = pass->reread;
    const char *path = g_array_index(capture.files, struct file_start, 0).path;
    if (strcmp(path, "-") == 0 || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return error_format(err, ENOTSUP, "%s cannot be read twice, so load it from a file", path),
               false;
    struct input *input = input_open(path, err);
    if (!input)
        return false;
    struct flow_sink sink = reread->sink;
    sink.taker = pass;
    sink.take = take;
    uint64_t foreign[FOREIGN_COUNT] = {0}, count = 0;
    g_autoptr(GPtrArray) cuts = g_ptr_array_new_with_free_func(g_free);
    struct flows *flows = flows_new(&sink, reread->options->protocol, reread->forced_feed, foreign);
    int32_t date = reread->options->date ? *reread->options->date : NULL_INT;
    struct merge *merge = merge_open(input, capture.files, &date, err);
    bool ok = merge;
    preview_begin_file(pass->preview, date);
    for (struct packet packet;
         ok && count < capture.packets && merge_next(merge, &packet, cuts, err);) {
        ok = flows_add(flows, &packet, err);
        if (++count % PROGRESS_PACKETS == 0 && reread->options->progress)
            reread->options->progress(input, count);
    }
    if ((ok = ok && !*err->text && flows_end(flows, err)))
        preview_end_file(pass->preview);
    merge_close(merge);
    flows_free(flows);
    input_close(input);
    return ok && pass->ok;
}

static bool read_all(const struct reread *reread, struct left_out *left_out, struct link *link,
                     struct error *err)
{
    struct pass pass = {reread, left_out, link, .ok = true, .err = err};
    struct region ledger = {0};
    bool ok = ledger_create(&ledger, err) &&
              (pass.preview = preview_new(reread->sink.plant, ledger.base, reread->selection, err));
    if (ok)
        preview_show_frames(pass.preview, read_frame, &pass);
    for (size_t c = 0; ok && c < reread->captures->len; c++)
        ok = read_capture(&pass, g_array_index(reread->captures, struct loaded_capture, c), err);
    preview_free(pass.preview);
    region_close(&ledger);
    return ok;
}

bool restore_rows(const struct reread *reread, struct link *link, struct left_out_counts *counts,
                  struct error *err)
{
    struct left_out *left_out = left_out_new(reread->sink.plant, reread->dates, err);
    bool ok = left_out && read_all(reread, left_out, NULL, err) &&
              left_out_end_survey(left_out, counts, err) &&
              (!link || !counts->missing ||
               (read_all(reread, left_out, link, err) && left_out_end_adding(left_out, link, err)));
    left_out_free(left_out);
    return ok;
}
