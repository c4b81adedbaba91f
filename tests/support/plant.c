#include "tests/support/plant.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static bool is_ready(struct test_plant *plant)
{
    const char *log = read_file(plant->log), *line = strstr(log, "ready port=");
    siginfo_t ended = {0};
    waitid(P_PID, plant->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid)
        fail_msg("tickd ended before it was ready:\n%s", read_file(plant->log));
    plant->port = line ? strtol(line + strlen("ready port="), NULL, 10) : 0;
    return line != NULL;
}

struct test_plant plant_start(const char *format, ...)
{
    static int started;
    va_list args;
    va_start(args, format);
    g_autofree char *arguments = g_strdup_vprintf(format, args);
    va_end(args);
    write_file("small.yaml", SMALL_MEMORY);
    struct test_plant plant = {.log = text_of("tickd-%d.log", ++started)};
    plant.pid = process_start(plant.log, "tickd -c small.yaml --db db --port 0 %s", arguments);
    wait_until(is_ready(&plant));
    return plant;
}

void plant_stop(struct test_plant plant)
{
    if (process_stop(plant.pid, SIGTERM) != 0)
        fail_msg("tickd did not stop cleanly:\n%s", read_file(plant.log));
}

void plant_kill(struct test_plant plant)
{
    kill(-plant.pid, SIGKILL);
    assert_int_equal(process_stop(plant.pid, 0), 128 + SIGKILL);
}

static json_t *member(json_t *parent, const char *step)
{
    if (!json_is_array(parent))
        return json_object_get(parent, step);
    if (g_ascii_isdigit(*step))
        return json_array_get(parent, strtol(step, NULL, 10));
    for (size_t i = 0; i < json_array_size(parent); i++) {
        json_t *item = json_array_get(parent, i), *name = json_object_get(item, "name");
        if (!g_strcmp0(json_string_value(name ? name : json_object_get(item, "role")), step))
            return item;
    }
    return NULL;
}

static json_t *status_field(const char *path)
{
    json_auto_t *status = json_loads(run("tickctl status --db db --json").out, 0, NULL);
    g_auto(GStrv) steps = g_strsplit(path, ".", -1);
    json_t *field = status;
    for (char **step = steps; *step; step++)
        field = member(field, *step);
    return json_incref(field);
}

int64_t status_number(const char *path)
{
    json_auto_t *field = status_field(path);
    if (!json_is_integer(field) && g_str_has_suffix(path, ".pid"))
        return INT32_MIN; /* To kill(), -1 means every process. */
    return json_is_boolean(field)   ? json_is_true(field)
           : json_is_integer(field) ? json_integer_value(field)
                                    : -1;
}

char *status_string(const char *path)
{
    json_auto_t *field = status_field(path);
    return text_of("%s", json_is_string(field) ? json_string_value(field) : "");
}

char *query_rows(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *query = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *quoted = g_shell_quote(query);
    char *rows = strchrnul(run_ok("tickctl query --db db --format csv %s", quoted), '\n');
    size_t length = strlen(rows);
    return text_of("%.*s", (int)(length < 2 ? 0 : length - 2), rows + (length > 0));
}

void await_derived(struct test_plant plant)
{
    for (gint64 deadline = g_get_monotonic_time() + 60 * G_TIME_SPAN_SECOND;; g_usleep(20000)) {
        json_auto_t *tables = status_field("derived");
        bool are_settled = json_array_size(tables);
        for (size_t t = 0; t < json_array_size(tables); t++)
            are_settled &= json_is_true(json_object_get(json_array_get(tables, t), "settled"));
        if (are_settled)
            return;
        if (g_get_monotonic_time() > deadline)
            fail_msg("not settled: %s\n%s", json_dumps(tables, 0), read_file(plant.log));
    }
}

const char *rollover_at(time_t instant)
{
    char time_of_day[16];
    strftime(time_of_day, sizeof time_of_day, "%T", gmtime(&instant));
    return text_of("zone: UTC\nrollover: '%s'\n", time_of_day);
}
