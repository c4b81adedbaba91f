#include "dataplane/load/merge.h"

#include "dataplane/feeds/protocol.h"

#define LOOK_PACKETS 1000
#define OPEN_MAX 16

static void find_start(struct file_start *start)
{
    struct error ignored;
    struct input *input =
        strcmp(start->path, "-") != 0 && g_file_test(start->path, G_FILE_TEST_IS_REGULAR)
            ? input_open(start->path, &ignored)
            : NULL;
    struct capture_file *file = input ? capture_file_glance(input) : NULL;
    struct packet packet;
    for (size_t n = 0; file && n < LOOK_PACKETS && capture_file_next(file, &packet, &ignored);
         n++) {
        struct datagram datagram;
        struct envelope envelope;
        const struct protocol *protocol = packet_parse(&packet, &datagram) == NOT_FOREIGN
                                              ? protocol_recognise(datagram.payload, datagram.size)
                                              : NULL;
        if (!protocol || protocol->open(datagram.payload, datagram.size, &envelope) != COUNT_STORED)
            continue;
        g_autofree char *session = g_base64_encode(envelope.session, SESSION_SIZE);
        if (!protocol->hides_channel)
            start->stream = g_strconcat(protocol->name, session, NULL);
        start->to = datagram.to;
        start->time = packet.time;
        break;
    }
    capture_file_close(file);
    if (input)
        input_close(input);
}

static int sooner(const void *left, const void *right)
{
    const struct file_start *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static void clear_start(void *start)
{
    g_free(((struct file_start *)start)->stream);
}

GPtrArray *merge_plan(char **paths)
{
    GPtrArray *plan = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) lined = g_hash_table_new(NULL, NULL);
    for (char **path = paths; *path; path++) {
        struct file_start start = {.path = *path};
        if (paths[1])
            find_start(&start);
        GArray *files = g_array_append_vals(g_array_new(false, false, sizeof start), &start, 1);
        g_array_set_clear_func(files, clear_start);
        g_ptr_array_add(plan, files);
        GArray *first = start.stream ? g_hash_table_lookup(firsts, start.stream) : NULL;
        struct endpoint to = g_array_index(first ?: files, struct file_start, 0).to;
        if (start.stream && !first)
            g_hash_table_insert(firsts, start.stream, files);
        if (to.address != start.to.address || to.port != start.to.port)
            g_hash_table_add(lined, first);
    }
    for (size_t p = 0; p < plan->len; p++) {
        GArray *files = plan->pdata[p];
        struct file_start start = g_array_index(files, struct file_start, 0);
        GArray *first = start.stream ? g_hash_table_lookup(firsts, start.stream) : NULL;
        if (first == files || !g_hash_table_contains(lined, first))
            continue;
        start.stream = NULL;
        g_array_append_val(first, start);
        g_array_set_size(files, 0);
    }
    for (size_t p = 0; p < plan->len; p++)
        g_array_sort(plan->pdata[p], sooner);
    return plan;
}

struct reading {
    struct input *own_input;
    struct capture_file *file;
    struct packet packet; /* Its next. */
};

struct merge {
    const GArray *files;
    size_t opened, count;
    struct reading readings[OPEN_MAX];
    struct reading *given; /* It has to move on before it is compared. May be NULL. */
};

static void end_reading(struct merge *merge, struct reading *reading)
{
    capture_file_close(reading->file);
    if (reading->own_input)
        input_close(reading->own_input);
    *reading = merge->readings[--merge->count];
}

struct merge *merge_open(struct input *first, const GArray *files, int32_t *date, struct error *err)
{
    struct merge *merge = g_new(struct merge, 1);
    *merge =
        (struct merge){files, 1, 1, {{.file = capture_file_open(first, err)}}, merge->readings};
    if (merge->given->file && capture_file_date(merge->given->file, *date, date, err))
        return merge;
    merge_close(merge);
    return NULL;
}

void merge_close(struct merge *merge)
{
    while (merge && merge->count)
        end_reading(merge, merge->readings);
    g_free(merge);
}

static bool open_next(struct merge *merge, const char *path, struct error *err)
{
    struct reading *reading = merge->given = &merge->readings[merge->count++];
    merge->opened++;
    *reading = (struct reading){.own_input = input_open(path, err)};
    return reading->own_input && (reading->file = capture_file_open(reading->own_input, err));
}

bool merge_next(struct merge *merge, struct packet *packet, GPtrArray *cuts, struct error *err)
{
    for (*err->text = 0;;) {
        struct error cut;
        if (merge->given && !capture_file_next(merge->given->file, &merge->given->packet, &cut)) {
            if (*cut.text)
                g_ptr_array_add(cuts, g_strdup(cut.text));
            end_reading(merge, merge->given);
        }
        struct reading *soonest = merge->count ? merge->readings : NULL;
        for (size_t r = 1; r < merge->count; r++)
            soonest = merge->readings[r].packet.time < soonest->packet.time ? &merge->readings[r]
                                                                            : soonest;
        const struct file_start *next =
            merge->opened < merge->files->len && merge->count < OPEN_MAX
                ? &g_array_index(merge->files, struct file_start, merge->opened)
                : NULL;
        if (LIKELY(!next || (soonest && soonest->packet.time < next->time))) {
            if ((merge->given = soonest))
                *packet = soonest->packet;
            return soonest;
        }
        if (!open_next(merge, next->path, err))
            return false;
    }
}
