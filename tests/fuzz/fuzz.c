#include "tests/fuzz/fuzz.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "base/threads.h"
#include "store/builtin_tables.h"
#include "store/formats/ipc.h"

const struct fuzz_target *const fuzz_targets[] = {
    &fuzz_iex,     &fuzz_itch,    &fuzz_cta,    &fuzz_utp,   &fuzz_native, &fuzz_capture,
    &fuzz_ipc,     &fuzz_update,  &fuzz_tplog,  &fuzz_query, &fuzz_column, &fuzz_part,
    &fuzz_journal, &fuzz_packing, &fuzz_schema, &fuzz_text,  NULL};

static const char more_tables[] =
    "every:([]time:`timestamp$();sym:`$();b:`boolean$();g:`guid$();x:`byte$();h:`short$();"
    "i:`int$();j:`long$();e:`real$();f:`float$();c:`char$();m:`month$();d:`date$();"
    "z:`datetime$();n:`timespan$();u:`minute$();v:`second$();t:`time$())\n"
    "keyed:([time:`timespan$();sym:`$()]note:();tags:0#enlist`$();levels:0#enlist`float$())\n";

struct plant *fuzz_plant;
static GPtrArray *seeds;

void fuzz_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: it is not so that %s\n", file, line, what);
    abort();
}

void fuzz_begin(const char *directory)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* An input touches a little of many regions. */
    threads_set_count(1);
    log_set_threshold(LOG_LEVEL_ERROR);
    struct error err;
    struct schema *builtins = schema_of_builtins(BUILTINS_ALL);
    struct schema *more = schema_parse(more_tables, "fuzz.c", &err);
    struct schema *schema = more ? schema_extend(builtins, more, &err) : NULL;
    if (!schema || !(fuzz_plant = plant_new(directory, CALENDAR_ZONE_DEFAULT, 0, schema, &err)))
        g_error("%s", err.text);
    schema_free(builtins);
    schema_free(more);
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
    g_autofree char *path = plant_path(fuzz_plant, name), *folder = g_path_get_dirname(path);
    remove(path);
    require(!data ||
            (g_mkdir_with_parents(folder, 0700) == 0 &&
             g_file_set_contents_full(path, data, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL)));
    return g_intern_string(path);
}

GBytes *pieces_next(struct pieces *pieces)
{
    const uint8_t *at = pieces->at;
    if (at >= pieces->end)
        return NULL;
    const uint8_t *mark = memmem(at, pieces->end - at, PIECE_MARK, strlen(PIECE_MARK));
    pieces->at = mark ? mark + strlen(PIECE_MARK) : pieces->end;
    return g_bytes_new(at, (mark ?: pieces->end) - at);
}

void piece_add(GByteArray *input, const void *data, size_t size)
{
    g_byte_array_append(input, data, size);
    g_byte_array_append(input, (const uint8_t *)PIECE_MARK, strlen(PIECE_MARK));
}

GPtrArray *seeds_of(const struct fuzz_target *target)
{
    GPtrArray *outer = seeds;
    GPtrArray *sown = seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    target->sow();
    seeds = outer;
    return sown;
}

void seed_add(const void *data, size_t size)
{
    if (size)
        g_ptr_array_add(seeds, g_bytes_new(data, MIN(size, SEED_MAX)));
}

void for_each_file(const char *pattern, void (*take)(const char *path))
{
    glob_t found = {0};
    glob(text_of(SOURCE_DIR "/%s", pattern), GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (g_file_test(found.gl_pathv[i], G_FILE_TEST_IS_REGULAR))
            take(found.gl_pathv[i]);
    globfree(&found);
}

void seed_file(const char *path)
{
    g_autofree char *bytes = NULL;
    size_t size;
    require(g_file_get_contents(path, &bytes, &size, NULL));
    seed_add(bytes, size);
}

GBytes *object_of(const char *query)
{
    struct session *session = session_new(&(struct session_options){0});
    struct query_error error;
    struct value *value = session_evaluate(session, query, strlen(query), &error);
    if (!value)
        g_error("%s: %s", query, error.text);
    size_t mark = pool_mark();
    struct value *message = ipc_to_bytes(value);
    GBytes *object =
        g_bytes_new(message->bytes + IPC_HEADER_SIZE, message->count - IPC_HEADER_SIZE);
    pool_drain(mark);
    value_release(value);
    session_free(session);
    return object;
}
