#include "tests/support/history.h"

#include <unistd.h>

#include "store/disk/hdb.h"
#include "store/disk/splay.h"
#include "store/formats/ipc.h"
#include "store/formats/print.h"

void save_value(const char *path, const struct value *value)
{
    size_t mark = pool_mark();
    struct output *out = output_in_memory();
    output_string(out, "\xff\x01");
    ipc_encode(out, value);
    g_autofree char *directory = g_path_get_dirname(path);
    g_mkdir_with_parents(directory, 0700);
    assert_true(g_file_set_contents_full(path, out->start, output_held(out), 0, 0600, NULL));
    pool_drain(mark);
}

void save_q(const char *path, const char *expression)
{
    struct session *session = session_new(&(struct session_options){0});
    struct query_error error;
    struct value *value = session_evaluate(session, expression, strlen(expression), &error);
    if (!value)
        fail_msg("%s: %s", expression, error.text);
    save_value(path, value);
    value_release(value);
    session_free(session);
}

struct saved_table {
    struct splay_slice view;
    struct slice *slice;
    struct partition partition, *pointer;
};

static struct merge_input open_saved(struct saved_table *saved, const struct table_def *def)
{
    if (access(text_of("in/%s", def->name), F_OK) != 0)
        return (struct merge_input){0};
    struct splay *splay;
    assert_ok(splay = splay_open((struct splay_place){"in", .table = def->name}, NULL, err));
    unlink(splay_path(splay));
    splay_slice_init(&saved->view, splay, def, NULL);
    saved->slice = &saved->view.slice;
    saved->partition = (struct partition){saved->slice->rows, 1, &saved->slice, .in_order = true};
    saved->pointer = &saved->partition;
    return (struct merge_input){&saved->pointer, 1, .only_late = access("in/.late", F_OK) == 0};
}

const char *merge_saved(const struct hdb_settings *settings, const char *schema_text,
                        const char *date)
{
    struct schema *schema;
    assert_ok(schema = schema_parse(schema_text, "schema", err));
    g_autofree struct saved_table *saved = g_new0(struct saved_table, schema->table_count);
    g_autofree struct merge_input *inputs = g_new(struct merge_input, schema->table_count);
    for (size_t i = 0; i < schema->table_count; i++)
        inputs[i] = open_saved(&saved[i], &schema->tables[i]);
    struct merge_request request = {.schema = schema, .inputs = inputs};
    assert_true(date_parse(date, &request.date));
    assert_ok(hdb_last_version(settings->root, &request.version, err));
    request.version++;
    struct error failure;
    bool ok = hdb_merge(settings, &request, 1, &(struct merge_report){0}, &failure);
    for (size_t i = 0; i < schema->table_count; i++)
        splay_close(saved[i].view.splay);
    schema_free(schema);
    return ok ? NULL : text_of("%s", failure.text);
}

void merge_q(const struct hdb_settings *settings, const char *schema, const char *date,
             const char *table, const char *expression)
{
    save_q(text_of("in/%s", table), expression);
    const char *failure = merge_saved(settings, schema, date);
    if (failure)
        fail_msg("%s", failure);
}

char *answer(struct database *database, const char *query)
{
    struct session *session = session_new(&(struct session_options){.database = database});
    struct query_error error;
    struct value *value = session_evaluate(session, query, strlen(query), &error);
    size_t mark = pool_mark();
    struct output *out = output_in_memory();
    if (value)
        print_csv(out, value);
    else
        output_string(out, error.text);
    char *text = text_of("%.*s", (int)output_held(out), out->start);
    pool_drain(mark);
    value_release(value);
    session_free(session);
    return g_strchomp(g_strdelimit(text, "\n", ' '));
}

char *answer_at(const char *root, const char *query)
{
    struct error err;
    struct database *database = hdb_open(root, &err);
    if (!database)
        return text_of("%s", err.text);
    char *text = answer(database, query);
    database->close(database);
    return text;
}

char *problems_of(const char *root)
{
    json_auto_t *problems = json_array();
    hdb_verify(root, VERSION_LATEST, NULL_INT, problems);
    char *text = text_of("%s", "");
    for (size_t i = 0; i < json_array_size(problems); i++)
        text = text_of("%s%s\n", text, json_string_value(json_array_get(problems, i)));
    return text;
}

void damage_file(const char *path, long offset)
{
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    bytes[offset < 0 ? (long)size + offset : offset]++;
    assert_true(
        g_file_set_contents_full(path, bytes, size, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
}
